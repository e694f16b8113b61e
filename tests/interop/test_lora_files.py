"""LoRA files pass between Brume, diffusers and PEFT with the same change to every weight."""

import logging

import diffusers
import numpy as np
import peft
import pytest
import torch
from conftest import FIXTURES
from PIL import Image
from safetensors.torch import load_file, save_file
from test_export import FAMILIES, FLUX_WIDTH, WAN, export, load, weights_of

PRESETS = {"sd1": "sd15", "sd2": "sd21", "sdxl": "sdxl", "flux": "flux-dev"}
LAYOUTS = {"everywhere": [], "peft": ["--format", "peft"], "kohya": ["--format", "kohya"]}


@pytest.fixture(autouse=True)
def no_unused_keys(caplog):
    """The libraries only warn of the keys that they skip or miss."""
    loggers = [logging.getLogger(name) for name in ("diffusers", "transformers")]
    for logger in loggers:
        logger.addHandler(caplog.handler)
    yield
    for logger in loggers:
        logger.removeHandler(caplog.handler)
    messages = [record.getMessage().lower() for record in caplog.get_records("call")]
    assert not [
        text
        for text in messages
        if any(word in text for word in ("unexpected keys", "missing keys", "unsupported keys"))
    ]


def adaptable_parts(pipeline):
    parts = {name: pipeline.components[name] for name in pipeline._lora_loadable_modules}
    return {name: network for name, network in parts.items() if network is not None}


def at_published_width(up, width):
    """diffusers cuts Flux's `linear1` at the published width, so each piece is padded to that."""
    pieces = up.split([width] * 3 + [4 * width])
    return torch.cat(
        [
            torch.nn.functional.pad(piece, (0, 0, 0, len(piece) // width * FLUX_WIDTH - len(piece)))
            for piece in pieces
        ]
    )


def with_lora(family, file):
    pipeline = load(FIXTURES / family)
    tensors = load_file(file) if file.suffix == ".safetensors" else {}
    fused = [key for key in tensors if key.endswith("linear1.lora_up.weight")]
    if not fused:
        pipeline.load_lora_weights(file.parent, weight_name=file.name)
        return pipeline
    tensors |= {key: at_published_width(tensors[key], pipeline.transformer.inner_dim) for key in fused}
    tensors = pipeline.lora_state_dict(tensors)
    for key in tensors:
        if key.startswith("transformer.single_") and key.endswith("lora_B.weight"):
            layer = pipeline.transformer.get_submodule(
                key.removeprefix("transformer.").removesuffix(".lora_B.weight")
            )
            tensors[key] = tensors[key][: layer.out_features]
    pipeline.load_lora_weights(tensors)
    return pipeline


def changes_in(pipeline):
    """What the pipeline's adapters add to its weights, by their names in `weights_of`."""
    return {
        f"{part}.{name}.weight": layer.get_delta_weight(layer.active_adapters[0]).detach()
        for part, network in adaptable_parts(pipeline).items()
        for name, layer in network.named_modules()
        if isinstance(layer, peft.tuners.lora.LoraLayer)
    }


def changes_by_merging(family, file, folder):
    before = weights_of(load(FIXTURES / family))
    after = weights_of(load(export(file, folder, "--base", FIXTURES / family)))
    return {key: after[key] - before[key] for key in before}


def assert_same_changes(actual, expected):
    actual, expected = (
        {key: value for key, value in side.items() if value.any()} for side in (actual, expected)
    )
    assert expected
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=3e-7)


def varied_config(network, wanted=lambda name: True, **settings):
    """Ranks and alphas differ from layer to layer."""
    names = [
        name
        for name, layer in network.named_modules()
        if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d) and name != "text_projection" and wanted(name)
    ]
    return peft.LoraConfig(
        r=2,
        lora_alpha=3,
        target_modules=names,
        rank_pattern={f"^{name}": 3 for name in names[1::3]},
        alpha_pattern={f"^{name}": 0.5 for name in names[2::5]},
        init_lora_weights=False,
        **settings,
    )


def save_with_diffusers(family, folder, wanted=lambda name: True, **saving):
    """Adapts every network at random, and gives the changes."""
    torch.manual_seed(0)
    pipeline = load(FIXTURES / family)
    for part, network in adaptable_parts(pipeline).items():
        config = varied_config(network, wanted)
        network.add_adapter(config)
        saving[f"{part}_lora_layers"] = peft.get_peft_model_state_dict(network)
        if saving.get("safe_serialization", True):
            saving[f"{part}_lora_adapter_metadata"] = config.to_dict()
    pipeline.save_lora_weights(folder, **saving)
    return changes_in(pipeline)


@pytest.mark.parametrize("family", FAMILIES)
def test_diffusers_draws_our_picture_from_a_trained_lora(brume, tmp_path, photos, family):
    run = {"pretrained_model_name_or_path": FIXTURES / family, "resolution": 64, "run_name": "a"}
    run |= {"weights_dtype": "float32", "activations_dtype": "float32", "frozen_weights_dtype": "float32"}
    training = {"lora_rank": 2, "lora_alpha": 3, "learning_rate": 0.02, "train_text_encoder": True}
    brume("train", PRESETS[family], train_data_dir=photos, max_train_steps=3, **run, **training)
    latents = torch.randn(1, 4, 8, 8, generator=torch.Generator().manual_seed(0))
    save_file({"latents": latents}, tmp_path / "noise.safetensors")
    shared = {"prompt": "a tabby cat", "num_inference_steps": 3, "guidance_scale": 3.5}
    shared |= {"max_sequence_length": 32} if family == "flux" else {"negative_prompt": "blurry"}
    brume(
        "generate", PRESETS[family], initial_latents="noise.safetensors", output="ours.png", **run, **shared
    )
    if family == "flux":
        latents = diffusers.FluxPipeline._pack_latents(latents, *latents.shape)

    def distance(pipeline):
        theirs = pipeline(height=64, width=64, latents=latents, **shared).images[0]
        return np.abs(np.asarray(Image.open(tmp_path / "ours.png"), int) - np.asarray(theirs, int)).max()

    assert distance(load(FIXTURES / family)) > 10
    merged = changes_by_merging(family, tmp_path / "runs/a", tmp_path / "merged")
    assert merged["text_encoder.encoder.layers.0.mlp.fc1.weight"].any()
    files = [
        export(tmp_path / "runs/a", tmp_path / f"{name}.safetensors", *LAYOUTS[name])
        for name in ("peft", "kohya")
    ]
    for file in [tmp_path / "runs/a/lora.safetensors", *files]:
        pipeline = with_lora(family, file)
        assert_same_changes(changes_in(pipeline), merged)
        assert distance(pipeline) <= 1


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_mixed_ranks_and_alphas_on_every_layer_survive_conversion(tmp_path, family, layout):
    expected = save_with_diffusers(family, tmp_path / "theirs")
    ours = export(
        tmp_path / "theirs", tmp_path / "ours.safetensors", "--base", FIXTURES / family, *LAYOUTS[layout]
    )
    assert_same_changes(changes_by_merging(family, ours, tmp_path / "merged"), expected)
    if (family, layout) == ("flux", "kohya"):  # diffusers drops the transformer's layers outside its blocks
        expected = {key: change for key, change in expected.items() if "_blocks." in key or "encoder." in key}
    assert_same_changes(changes_in(with_lora(family, ours)), expected)


@pytest.mark.parametrize("family", WAN)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_wans_layers_survive_conversion(tmp_path, family, layout):
    expected = save_with_diffusers(
        family, tmp_path / "theirs", lambda name: layout != "kohya" or "blocks." in name
    )
    ours = export(
        tmp_path / "theirs", tmp_path / "ours.safetensors", "--base", FIXTURES / family, *LAYOUTS[layout]
    )
    assert_same_changes(changes_by_merging(family, ours, tmp_path / "merged"), expected)
    assert_same_changes(changes_in(with_lora(family, ours)), expected)


@pytest.mark.parametrize("family", WAN)
def test_a_trained_lora_of_wan_has_its_strength_in_diffusers_and_by_comfyuis_rules(
    brume, tmp_path, photos, family
):
    model = {"pretrained_model_name_or_path": FIXTURES / family, "height": 32, "width": 32, "num_frames": 1}
    training = {"lora_rank": 2, "lora_alpha": 3, "learning_rate": 0.02, "max_train_steps": 3}
    brume("train", "wan-t2v-1.3b", train_data_dir=photos, run_name="a", **model, **training)
    file = tmp_path / "runs/a/lora.safetensors"
    assert_same_changes(
        changes_in(with_lora(family, file)), changes_by_merging(family, file, tmp_path / "merged")
    )

    # ComfyUI looks for each weight's name in the checkpoint after "diffusion_model.", and without an alpha
    # adds the factors' product.
    weights = load_file(export(FIXTURES / family, tmp_path / "before.safetensors"))
    lora = load_file(file)
    for key in weights:
        stem = "diffusion_model." + key.removesuffix(".weight")
        if f"{stem}.lora_B.weight" in lora:
            weights[key] += lora.pop(f"{stem}.lora_B.weight") @ lora.pop(f"{stem}.lora_A.weight")
    assert not lora
    merged = export(tmp_path / "runs/a", tmp_path / "after.safetensors", "--format", "single-file")
    torch.testing.assert_close(load_file(merged), weights)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_lora_for_text_to_video_applies_to_image_to_video(tmp_path, layout):
    text, image = WAN
    # diffusers' stand-ins for the image's layers have the rank of to_k, which must be the file's usual one.
    layers = ("blocks.0.attn2.to_k", "blocks.0.ffn.net.0.proj", "blocks.0.ffn.net.2")
    expected = save_with_diffusers(text, tmp_path / "theirs", lambda name: name in layers)
    ours = export(
        tmp_path / "theirs", tmp_path / "ours.safetensors", "--base", FIXTURES / image, *LAYOUTS[layout]
    )
    assert_same_changes(changes_by_merging(image, ours, tmp_path / "merged"), expected)
    assert_same_changes(changes_in(with_lora(image, ours)), expected)


@pytest.mark.parametrize(
    "sizes",
    [
        {"num_attention_heads": 12, "ffn_dim": 8960, "num_layers": 30},
        {},
        {"in_channels": 36, "image_dim": 1280, "added_kv_proj_dim": 5120},
    ],
)
def test_a_lora_for_a_published_wan_is_converted_without_its_base(tmp_path, sizes):
    with torch.device("meta"):
        transformer = diffusers.WanTransformer3DModel(**sizes)
    lora = {}
    for name, layer in transformer.named_modules():
        if isinstance(layer, torch.nn.Linear):
            lora[f"transformer.{name}.lora_A.weight"] = torch.randn(1, layer.in_features)
            lora[f"transformer.{name}.lora_B.weight"] = torch.randn(layer.out_features, 1)
    save_file(lora, tmp_path / "theirs.safetensors")
    ours = load_file(export(tmp_path / "theirs.safetensors", tmp_path / "ours.safetensors"))
    torch.testing.assert_close(diffusers.WanPipeline.lora_state_dict(ours), lora, rtol=0, atol=0)


@pytest.mark.parametrize("family", FAMILIES + WAN)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_lora_of_queries_and_values_alone_survives_conversion(tmp_path, family, layout):
    endings = ("to_q", "to_v", "q_proj", "v_proj")
    expected = save_with_diffusers(family, tmp_path / "theirs", lambda name: name.endswith(endings))
    ours = export(
        tmp_path / "theirs", tmp_path / "ours.safetensors", "--base", FIXTURES / family, *LAYOUTS[layout]
    )
    assert_same_changes(changes_in(with_lora(family, ours)), expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_pickle_without_alphas_has_the_strength_that_diffusers_gives_it(tmp_path, family):
    save_with_diffusers(family, tmp_path / "theirs", safe_serialization=False)
    file = tmp_path / "theirs/pytorch_lora_weights.bin"
    assert_same_changes(
        changes_by_merging(family, file, tmp_path / "merged"), changes_in(with_lora(family, file))
    )


@pytest.mark.parametrize(
    ("family", "part"),
    [("sd1", "unet"), ("sd2", "text_encoder"), ("flux", "transformer"), (WAN[1], "transformer")],
)
@pytest.mark.parametrize(("safetensors", "rslora"), [(True, False), (False, True)])
def test_a_folder_that_peft_saved_is_read_with_its_settings(tmp_path, family, part, safetensors, rslora):
    torch.manual_seed(0)
    pipeline = load(FIXTURES / family)
    network = pipeline.components[part]
    adapted = peft.get_peft_model(network, varied_config(network, use_rslora=rslora))
    adapted.save_pretrained(tmp_path / "theirs", safe_serialization=safetensors, save_embedding_layers=False)
    assert_same_changes(
        changes_by_merging(family, tmp_path / "theirs", tmp_path / "merged"), changes_in(pipeline)
    )


def test_kohyas_fused_layers_are_cut_as_diffusers_cuts_them(tmp_path):
    torch.manual_seed(0)
    lora = {}
    for key, weight in load_file(export(FIXTURES / "flux", tmp_path / "flux.safetensors")).items():
        if "_blocks." in key and weight.ndim == 2:
            stem = "lora_unet_" + key.removesuffix(".weight").replace(".", "_")
            rank = 2 + len(lora) % 5
            lora[f"{stem}.lora_down.weight"] = torch.randn(rank, weight.shape[1]) / 4
            lora[f"{stem}.lora_up.weight"] = torch.randn(weight.shape[0], rank) / 4
            lora[f"{stem}.alpha"] = torch.tensor(1.0 + len(lora) % 4)
    file = tmp_path / "theirs.safetensors"
    save_file(lora, file)
    assert_same_changes(
        changes_by_merging("flux", file, tmp_path / "merged"), changes_in(with_lora("flux", file))
    )
