"""diffusers loads what `brume export` writes, with every key used and every tensor the same."""

import os
import shutil
import subprocess

import diffusers
import pytest
import torch
from conftest import FIXTURES
from diffusers.loaders import single_file_utils as single_files
from safetensors.torch import load_file, save_file

FAMILIES = ["sd1", "sd2", "sdxl", "flux"]
WAN = ["../wan/t2v", "../wan/i2v"]
FLUX_WIDTH = 3072
NETWORKS = ["unet", "transformer", "vae", "text_encoder", "text_encoder_2", "image_encoder"]


def export(source, destination, *flags):
    command = [os.environ["BRUME"], "export", source, destination, *flags]
    subprocess.run(command, check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    return destination


def load(folder, **options):
    return diffusers.DiffusionPipeline.from_pretrained(folder, **options)


def weights_of(pipeline):
    return {
        f"{name}.{key}": tensor
        for name in NETWORKS
        if pipeline.components.get(name) is not None
        for key, tensor in pipeline.components[name].state_dict().items()
    }


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def stored_in(folder):
    return {
        f"{file.parent.name}.{key.removeprefix('text_model.')}": tensor
        for file in folder.glob("*/*.safetensors")
        for key, tensor in load_file(file).items()
    }


@pytest.mark.parametrize("family", FAMILIES + WAN)
def test_folders_go_both_ways(tmp_path, family):
    original = load(FIXTURES / family)
    original.save_pretrained(tmp_path / "theirs", max_shard_size="100KB")
    ours = export(tmp_path / "theirs", tmp_path / "ours")
    assert_identical(stored_in(ours), stored_in(tmp_path / "theirs"))
    assert_identical(weights_of(load(ours)), weights_of(original))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_types_round_as_in_pytorch(tmp_path, dtype):
    ours = export(FIXTURES / "sdxl", tmp_path / "ours", "--dtype", dtype)
    expected = {key: tensor.to(getattr(torch, dtype)) for key, tensor in stored_in(FIXTURES / "sdxl").items()}
    assert_identical(stored_in(ours), expected)
    assert load(ours).vae.config.force_upcast


@pytest.mark.parametrize("family", ["sd1", "sd2", "sdxl"])
def test_from_single_file_uses_every_key(tmp_path, family):
    original = load(FIXTURES / family)
    file = export(FIXTURES / family, tmp_path / "ours.safetensors")
    settings = tmp_path / "settings"
    shutil.copytree(FIXTURES / family, settings, ignore=shutil.ignore_patterns("*.safetensors"))
    original.unet.save_config(settings / "unet")  # diffusers' conversion needs the defaults spelt out
    loaded = type(original).from_single_file(str(file), config=str(settings), local_files_only=True)
    assert_identical(weights_of(loaded), weights_of(original))

    unused = ("logit_scale", "cond_stage_model.model.text_projection")
    stored = sum(tensor.numel() for key, tensor in load_file(file).items() if not key.endswith(unused))
    assert stored == sum(tensor.numel() for tensor in weights_of(loaded).values())


def test_fluxs_transformer_loads_from_its_single_file(tmp_path, monkeypatch):
    folder = FIXTURES / "flux/transformer"
    original = diffusers.FluxTransformer2DModel.from_pretrained(folder)
    file = export(FIXTURES / "flux", tmp_path / "ours.safetensors")
    split = torch.split

    def split_at_tiny_width(tensor, sizes, dim):  # diffusers cuts `linear1` at the published width
        return split(tensor, [size // FLUX_WIDTH * original.inner_dim for size in sizes], dim)

    monkeypatch.setattr(torch, "split", split_at_tiny_width)
    loaded = type(original).from_single_file(str(file), config=str(folder), local_files_only=True)
    assert_identical(loaded.state_dict(), original.state_dict())
    assert sum(tensor.numel() for tensor in load_file(file).values()) == loaded.num_parameters()


@pytest.mark.parametrize("family", WAN)
def test_diffusers_loads_wans_networks_under_their_makers_names(tmp_path, family):
    original = load(FIXTURES / family)
    file = export(FIXTURES / family, tmp_path / "ours.safetensors")
    folder = export(FIXTURES / family, tmp_path / "original", "--format", "original")
    assert_identical(load_file(folder / "diffusion_pytorch_model.safetensors"), load_file(file))
    assert_identical(
        single_files.convert_wan_transformer_to_diffusers(load_file(file)), original.transformer.state_dict()
    )
    config = str(FIXTURES / family / "transformer")
    loaded = type(original.transformer).from_single_file(str(file), config=config, local_files_only=True)
    assert_identical(loaded.state_dict(), original.transformer.state_dict())
    assert_identical(weights_of(load(export(folder, tmp_path / "back"))), weights_of(original))


def test_wans_vae_goes_both_ways_at_its_published_depth(tmp_path):
    model = shutil.copytree(FIXTURES / WAN[0], tmp_path / "model")
    config = diffusers.AutoencoderKLWan.load_config(model / "vae") | {"dim_mult": [1, 2, 4, 4]}
    vae = diffusers.AutoencoderKLWan.from_config(config)
    expected = {key: tensor.normal_() for key, tensor in vae.state_dict().items()}
    vae.save_pretrained(model / "vae")
    file = export(model, tmp_path / "original", "--format", "original") / "Wan2.1_VAE.pth"
    tensors = torch.load(file, weights_only=True)
    assert_identical(single_files.convert_wan_vae_to_diffusers(dict(tensors)), expected)
    torch.save(tensors, file)
    assert_identical(load(export(file.parent, tmp_path / "back")).vae.state_dict(), expected)


def test_wans_sensitive_weights_are_not_rounded(tmp_path):
    ours = stored_in(export(FIXTURES / WAN[1], tmp_path / "ours", "--dtype", "bfloat16"))
    kept = ("time_embedder", "scale_shift_table", "gamma")
    expected = {
        key: tensor if any(word in key for word in kept) else tensor.bfloat16()
        for key, tensor in stored_in(FIXTURES / WAN[1]).items()
    }
    assert_identical(ours, expected)
    loaded = load(tmp_path / "ours", torch_dtype=torch.bfloat16).transformer.scale_shift_table
    assert_identical(loaded.data, expected["transformer.scale_shift_table"])


@pytest.mark.parametrize("family", FAMILIES + WAN)
def test_configurations_are_rebuilt_from_a_pickle(tmp_path, family):
    tensors = load_file(export(FIXTURES / family, tmp_path / "ours.safetensors"))
    torch.save({"state_dict": tensors, "global_step": 7}, tmp_path / "theirs.ckpt")
    folder = export(tmp_path / "theirs.ckpt", tmp_path / "back", "--base", FIXTURES / family)
    assert_identical(weights_of(load(folder)), weights_of(load(FIXTURES / family)))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_folder_of_pickles_is_read(tmp_path, family):
    original = load(FIXTURES / family)
    original.save_pretrained(tmp_path / "theirs", safe_serialization=False, max_shard_size="100KB")
    for name in ("text_encoder", "text_encoder_2"):  # transformers no longer writes pickles
        if name in original.components:
            for file in (tmp_path / "theirs" / name).glob("model*"):
                file.unlink()
            torch.save(
                original.components[name].state_dict(), tmp_path / "theirs" / name / "pytorch_model.bin"
            )
    assert not list((tmp_path / "theirs").rglob("*.safetensors"))
    assert_identical(weights_of(load(export(tmp_path / "theirs", tmp_path / "ours"))), weights_of(original))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
@pytest.mark.parametrize("scale", [None, 0.3])
@pytest.mark.parametrize("family", ["flux", WAN[1]])
def test_float8_is_widened_as_in_pytorch(tmp_path, dtype, scale, family):
    tensors = load_file(export(FIXTURES / family, tmp_path / "ours.safetensors"))
    narrow = {}
    for key in [key for key in tensors if tensors[key].ndim == 2]:
        narrow[key] = (tensors[key] / (scale or 1)).to(dtype)
        tensors[key] = narrow[key].float() * (scale or 1)
        if scale:
            narrow[key.removesuffix("weight") + "scale_weight"] = torch.tensor(scale)
            narrow["scaled_fp8"] = torch.zeros(2, dtype=dtype)
    save_file(tensors | narrow, tmp_path / "narrow.safetensors")
    flags = ["--base", FIXTURES / family, "--dtype", "float32"]
    assert_identical(
        load_file(export(tmp_path / "narrow.safetensors", tmp_path / "wide.safetensors", *flags)), tensors
    )
