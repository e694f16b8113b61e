"""diffusers loads what `brume export` writes, with every key used and every tensor the same."""

import os
import shutil
import subprocess
from pathlib import Path

import diffusers
import pytest
import torch
from diffusers.loaders import single_file_utils
from safetensors.torch import load_file, save_file

MODELS = Path(__file__).resolve().parents[1] / "fixtures/models"
NETWORKS = ["unet", "transformer", "vae", "text_encoder", "text_encoder_2"]


@pytest.fixture
def export(tmp_path):
    """Runs `brume export` into the test's folder, and returns what it wrote."""

    def run(source, name, *flags):
        command = [os.environ["BRUME"], "export", source, tmp_path / name, *flags]
        subprocess.run(command, check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
        return tmp_path / name

    return run


def load(folder, **options):
    return diffusers.DiffusionPipeline.from_pretrained(folder, **options)


def weights_of(pipeline):
    return {
        f"{name}.{key}": tensor
        for name in NETWORKS
        if name in pipeline.components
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


@pytest.mark.parametrize("family", ["sd1", "sd2", "sdxl", "flux"])
def test_folders_go_both_ways(export, tmp_path, family):
    original = load(MODELS / family)
    original.save_pretrained(tmp_path / "theirs", max_shard_size="100KB")
    ours = export(tmp_path / "theirs", "ours")
    assert_identical(stored_in(ours), stored_in(tmp_path / "theirs"))
    assert_identical(weights_of(load(ours)), weights_of(original))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_types_round_as_in_pytorch(export, dtype):
    ours = export(MODELS / "sdxl", "ours", "--dtype", dtype)
    expected = {key: tensor.to(getattr(torch, dtype)) for key, tensor in stored_in(MODELS / "sdxl").items()}
    assert_identical(stored_in(ours), expected)
    assert load(ours).vae.config.force_upcast


@pytest.mark.parametrize("family", ["sd1", "sd2", "sdxl"])
def test_from_single_file_uses_every_key(export, tmp_path, family):
    original = load(MODELS / family)
    file = export(MODELS / family, "ours.safetensors")
    settings = tmp_path / "settings"
    shutil.copytree(MODELS / family, settings, ignore=shutil.ignore_patterns("*.safetensors"))
    loaded = type(original).from_single_file(str(file), config=str(settings), local_files_only=True)
    assert_identical(weights_of(loaded), weights_of(original))

    unused = ("logit_scale", "cond_stage_model.model.text_projection")
    stored = sum(tensor.numel() for key, tensor in load_file(file).items() if not key.endswith(unused))
    assert stored == sum(tensor.numel() for tensor in weights_of(loaded).values())


def test_flux_has_the_names_and_order_of_black_forest_labs(export, tmp_path):
    original = diffusers.FluxTransformer2DModel.from_pretrained(MODELS / "flux/transformer")
    tensors = load_file(export(MODELS / "flux", "ours.safetensors"))

    # diffusers splits `linear1` at the published width, so each piece is padded to that.
    width = original.inner_dim
    for key in [key for key in tensors if ".linear1." in key]:
        padded = []
        for piece in tensors[key].split([width] * 3 + [4 * width]):
            padded.append(piece.new_zeros(len(piece) // width * 3072, *piece.shape[1:]))
            padded[-1][: len(piece)] = piece
        tensors[key] = torch.cat(padded)
    converted = single_file_utils.convert_flux_transformer_checkpoint_to_diffusers(tensors)
    assert not tensors
    expected = original.state_dict()
    assert_identical({key: tensor[: len(expected[key])] for key, tensor in converted.items()}, expected)


@pytest.mark.parametrize("family", ["sd1", "sd2", "sdxl", "flux"])
def test_configurations_are_rebuilt_from_a_pickle(export, tmp_path, family):
    tensors = load_file(export(MODELS / family, "ours.safetensors"))
    torch.save({"state_dict": tensors, "global_step": 7}, tmp_path / "theirs.ckpt")
    folder = export(tmp_path / "theirs.ckpt", "back", "--base", MODELS / family)
    assert_identical(weights_of(load(folder)), weights_of(load(MODELS / family)))


@pytest.mark.parametrize("family", ["sd1", "sdxl", "flux"])
@pytest.mark.parametrize("layout", ["peft", "kohya"])
def test_a_lora_changes_the_weights_alike_converted_or_merged(export, tmp_path, family, layout):
    torch.manual_seed(0)
    pipeline = load(MODELS / family)
    denoiser = "transformer" if family == "flux" else "unet"
    lora = {}
    for name, layer in pipeline.components[denoiser].named_modules():
        if name.endswith(("to_q", "to_k", "to_v", "to_out.0")):
            lora[f"{denoiser}.{name}.lora_A.weight"] = torch.randn(2, layer.in_features) / 4
            lora[f"{denoiser}.{name}.lora_B.weight"] = torch.randn(layer.out_features, 2) / 4
    save_file(lora, tmp_path / "lora.safetensors")
    expected = weights_of(pipeline)
    for key in [key for key in lora if "lora_A" in key]:
        weight = key.replace("lora_A.", "")
        expected[weight] = expected[weight] + 0.5 * lora[key.replace("lora_A", "lora_B")] @ lora[key]

    base = ["--base", MODELS / family]
    converted = export(tmp_path / "lora.safetensors", "converted.safetensors", "--format", layout, *base)
    merged = export(MODELS / family, "merged", "--lora", f"{converted}:0.5")
    torch.testing.assert_close(weights_of(load(merged)), expected)
