"""Checkpoints that the real Orbax writes, ControlNets, and the shortcuts of MaxDiffusion's Wan sampler."""

import cv2
import diffusers
import ml_dtypes
import oracle
import pytest
import tensorstore
import torch
from conftest import FIXTURES
from maxdiffusion_trees import write_checkpoint
from PIL import Image
from safetensors.torch import load_file, save_file
from skimage import data
from test_diffusers import load_pipeline, relative_error
from tiny_models import tiny_controlnet

WAN = FIXTURES.parent / "wan"
CHECKPOINTS = {
    "sd1": (FIXTURES / "sd1", {}),
    "sd2": (FIXTURES / "sd2", {}),
    "sdxl": (FIXTURES / "sdxl", {"dtype": ml_dtypes.bfloat16}),
    "flux": (FIXTURES / "flux", {}),
    "flux-earlier": (FIXTURES / "flux", {"scan_layers": False}),
    "t2v": (WAN / "t2v", {"save_optimizer": True}),
    "t2v-unscanned": (WAN / "t2v", {"scan_layers": False}),
    "i2v": (WAN / "i2v", {"dtype": ml_dtypes.bfloat16}),
}


def load(folder):
    return oracle.load_wan(folder) if (folder / "tokenizer/spiece.model").exists() else load_pipeline(folder)


def assert_same_weights(exported, model, parts, rounded=False):
    ours, theirs = load(exported), load(model)
    for part in parts:
        found = getattr(ours, part).state_dict()
        for name, values in getattr(theirs, part).state_dict().items():
            assert torch.equal(found[name].float(), values.bfloat16().float() if rounded else values), name


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_an_orbax_checkpoint_exports_to_the_weights_that_it_was_made_of(brume, tmp_path, name):
    model, how = CHECKPOINTS[name]
    write_checkpoint(model, tmp_path / "run/checkpoints", 7, **how)
    base = [] if name.startswith("sd") else ["--base", model]  # SD's checkpoints name their own
    brume("export", "run", "exported", *base)
    parts = [state.name.removesuffix("_state") for state in tmp_path.glob("run/checkpoints/7/*_state")]
    parts = ["transformer" if part in ("flux", "wan") else part for part in parts]
    assert_same_weights(tmp_path / "exported", model, parts, rounded="dtype" in how)


def test_an_index_of_many_levels_is_read(brume, tmp_path):
    write_checkpoint(WAN / "t2v", tmp_path / "flat", 7, scan_layers=False)
    flat = tensorstore.KvStore.open(
        {"driver": "ocdbt", "base": f"file://{tmp_path}/flat/7/wan_state/"}
    ).result()
    spec = {"driver": "ocdbt", "base": f"file://{tmp_path}/deep/7/wan_state/"}
    deep = tensorstore.KvStore.open(spec | {"config": {"max_decoded_node_bytes": 400}}).result()
    for key in flat.list().result():
        deep[key] = flat[key]
    assert tensorstore.ocdbt.dump(deep.base).result()["versions"][-1]["root_height"] > 1
    brume("export", "deep", "exported", "--base", WAN / "t2v")
    assert_same_weights(tmp_path / "exported", WAN / "t2v", ["transformer"])


@pytest.mark.parametrize(("name", "canny"), [("sd1", False), ("sdxl", True)])
def test_a_controlnet_steers_as_in_diffusers(brume, tmp_path, name, canny):
    plain = load_pipeline(FIXTURES / name)
    controlnet = tiny_controlnet(plain.unet)
    controlnet.save_pretrained(tmp_path / "controlnet")
    picture = data.astronaut()[:192, 128:384]
    Image.fromarray(picture).save(tmp_path / "picture.png")
    noise = torch.randn(1, 4, 24, 32)
    save_file({"latents": noise}, tmp_path / "noise.safetensors")
    shared = {"prompt": "a red circle", "num_inference_steps": 3, "guidance_scale": 4}
    shared["controlnet_conditioning_scale"] = 0.7
    brume(
        "generate",
        "sd15",
        pretrained_model_name_or_path=FIXTURES / name,
        activations_dtype="float32",
        controlnet_model_name_or_path="controlnet",
        controlnet_image="picture.png",
        controlnet_canny=canny,
        initial_latents="noise.safetensors",
        output="ours.safetensors",
        **shared,
    )
    pipeline = diffusers.AutoPipelineForText2Image.from_pipe(plain, controlnet=controlnet)
    image = Image.fromarray(cv2.Canny(picture, 100, 200) if canny else picture).convert("RGB")
    theirs = pipeline(image=image, latents=noise, output_type="latent", **shared).images
    image.paste(tuple(255 - level for level in image.getpixel((99, 99))), (99, 99, 100, 100))
    of_one_pixel = relative_error(
        pipeline(image=image, latents=noise, output_type="latent", **shared).images, theirs
    )
    assert relative_error(load_file(tmp_path / "ours.safetensors")["latents"], theirs) < of_one_pixel / 2


STEPS = 12


def with_cached_guidance(transformer):
    """Steps 5 to 8 estimate the prediction without the prompt, which the pipeline asks for second."""
    forward, seen = transformer.forward, []

    def cached(**inputs):
        step, is_unprompted = divmod(len(seen), 2)
        if is_unprompted and 5 <= step <= 8:
            gap = torch.fft.rfft2(seen[9] - seen[8])
            rows, columns = gap.shape[-2:]
            low = (torch.fft.fftfreq(rows, 1 / rows).abs() < rows // 4)[:, None] & (
                torch.arange(columns) < columns // 4
            )
            boost = 1 + 0.2 * (low if step < STEPS // 2 else ~low)
            seen.append(seen[-1] + torch.fft.irfft2(gap * boost))
        else:
            seen.append(forward(**inputs)[0])
        return (seen[-1],)

    transformer.forward = cached


def with_skipped_blocks(transformer):
    """With ratios of 0.97, a third step in a row would pass the threshold of 0.12."""
    blocks, changes = transformer.blocks, []

    class Skipping(torch.nn.Module):
        def forward(self, tokens, *conditions):
            if len(changes) // 2 in (2, 3, 5, 6, 8, 9, 11):
                changes.append(changes[-2])
                return tokens + changes[-1]
            after = tokens
            for block in blocks:
                after = block(after, *conditions)
            changes.append(after - tokens)
            return after

    transformer.blocks = torch.nn.ModuleList([Skipping()])


@pytest.mark.parametrize(
    ("options", "patch"),
    [
        ({"use_cfg_cache": True}, with_cached_guidance),
        ({"use_magcache": True, "mag_ratios_base": [0.97] * 10, "magcache_K": 5}, with_skipped_blocks),
    ],
)
def test_wans_shortcuts_follow_their_papers(brume, tmp_path, options, patch):
    pipeline = oracle.load_wan(WAN / "t2v")
    noise = torch.randn(1, pipeline.transformer.config.in_channels, 2, 12, 16)
    save_file({"latents": noise}, tmp_path / "noise.safetensors")
    shared = {"prompt": "a red square", "negative_prompt": "blue", "num_inference_steps": STEPS}
    shared |= {"height": 96, "width": 128, "num_frames": 5, "max_sequence_length": 48, "guidance_scale": 5}
    files = {"initial_latents": "noise.safetensors", "output": "ours.safetensors"}
    model = {"pretrained_model_name_or_path": WAN / "t2v", "activations_dtype": "float32"}
    brume("generate", "wan-t2v-1.3b", **model, **shared, **files, **options)
    ours = load_file(tmp_path / "ours.safetensors")["latents"]
    exact = pipeline(latents=noise, output_type="latent", **shared).frames
    patch(pipeline.transformer)
    theirs = pipeline(latents=noise, output_type="latent", **shared).frames
    assert relative_error(ours, theirs) < min(1e-4, relative_error(ours, exact) / 20)
