"""diffusers reads what Brume writes, Brume reads what diffusers writes, and both compute the same."""

import json
import os

import diffusers
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

VAE = "stabilityai/sd-vae-ft-mse"
PROMPT = "a close-up of a tabby cat"


def relative_error(actual, expected):
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()


def load_pipeline(folder, **options):
    pipeline = diffusers.StableDiffusionPipeline.from_pretrained(folder, **options)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def assert_same_picture(brume, folder, pipeline, size, steps, **options):
    latents = torch.randn(1, 4, size // 8, size // 8, generator=torch.Generator().manual_seed(0))
    save_file({"latents": latents}, folder / "noise.safetensors")
    shared = {"prompt": PROMPT, "negative_prompt": "blurry", "num_inference_steps": steps}
    files = {"initial_latents": "noise.safetensors", "output": "ours.png"}
    brume("generate", "sd15", activations_dtype="float32", **shared, **files, **options)
    theirs = pipeline(height=size, width=size, latents=latents, **shared).images[0]
    difference = np.abs(np.asarray(Image.open(folder / "ours.png"), int) - np.asarray(theirs, int))
    print(f"levels of 255 apart: {difference.mean():.4f} on average, {difference.max()} at most")
    assert difference.max() <= 1


@pytest.mark.parametrize("weights", ["float32", "bfloat16"])
def test_diffusers_draws_the_same_picture_from_a_trained_model(brume, tmp_path, tiny_model, photos, weights):
    run = {"pretrained_model_name_or_path": tiny_model, "resolution": 64}
    training = {"max_train_steps": 3, "learning_rate": 1e-3, "train_text_encoder": True, "ema_decay": 0.9}
    brume("train", "sd15", train_data_dir=photos, weights_dtype=weights, **run, **training)
    pipeline = load_pipeline(tmp_path / "runs/sd15/model", dtype=torch.float32)
    assert_same_picture(brume, tmp_path, pipeline, size=64, steps=10, **run)


@pytest.mark.parametrize(
    "saving", [{}, {"max_shard_size": "40KB"}, {"variant": "fp16", "max_shard_size": "40KB"}]
)
def test_a_folder_that_diffusers_saved_loads(brume, tmp_path, tiny_model, saving):
    variant = saving.get("variant")
    pipeline = load_pipeline(tiny_model, dtype=torch.float16 if variant else torch.float32)
    pipeline.scheduler = diffusers.DPMSolverMultistepScheduler.from_config(pipeline.scheduler.config)
    pipeline.save_pretrained(tmp_path / "saved", **saving)
    pipeline = load_pipeline(tmp_path / "saved", variant=variant, dtype=torch.float32)
    assert_same_picture(brume, tmp_path, pipeline, size=64, steps=10, pretrained_model_name_or_path="saved")


def test_a_dumped_step_replays_in_diffusers_with_the_published_vae(brume, tmp_path, tiny_model, photos):
    options = {"vae": VAE, "resolution": 256, "per_device_batch_size": 2, "activations_dtype": "float32"}
    brume(
        "train",
        "sd15",
        pretrained_model_name_or_path=tiny_model,
        train_data_dir=photos,
        max_train_steps=1,
        cache_latents_text_encoder_outputs=False,
        dump_dir="dump",
        **options,
    )
    step = load_file(tmp_path / "dump/step-0.safetensors")
    captions = [
        sample["caption"] for sample in json.loads((tmp_path / "dump/step-0.json").read_text())["samples"]
    ]
    pipeline = load_pipeline(tiny_model, vae=diffusers.AutoencoderKL.from_pretrained(VAE))
    with torch.no_grad():
        text, _ = pipeline.encode_prompt(captions, "cpu", 1, do_classifier_free_guidance=False)
        posterior = pipeline.vae.encode(step["pixels"]).latent_dist
        prediction = pipeline.unet(step["noisy_latents"], step["timesteps"], text).sample
    noisy = pipeline.scheduler.add_noise(step["latents"], step["noise"], step["timesteps"].long())
    assert relative_error(step["text"], text) < 1e-4
    assert relative_error(step["noisy_latents"], noisy) < 1e-5
    assert relative_error(step["prediction"], prediction) < 1e-4
    assert relative_error(step["latents"] / pipeline.vae.config.scaling_factor, posterior.mean) < 1e-3


@pytest.mark.skipif("BRUME_FULL_MODEL" not in os.environ, reason="BRUME_FULL_MODEL names no SD 1.5 folder")
def test_a_full_size_model_fine_tunes_on_photographs(brume, tmp_path, photos):
    run = {"pretrained_model_name_or_path": os.environ["BRUME_FULL_MODEL"]}
    brume("train", "sd15", vae=VAE, train_data_dir=photos, max_train_steps=4, checkpoint_every=-1, **run)
    assert_same_picture(
        brume, tmp_path, load_pipeline(tmp_path / "runs/sd15/model"), size=512, steps=3, **run
    )
