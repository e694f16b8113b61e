"""diffusers reads what Brume writes, Brume reads what diffusers writes, and both compute the same."""

import json
import os
import shutil

import diffusers
import huggingface_hub
import numpy as np
import oracle
import pytest
import torch
import transformers
from conftest import FIXTURES
from PIL import Image
from safetensors.torch import load_file, save_file

VAE = "stabilityai/sd-vae-ft-mse"
T5 = "google/flan-t5-small"
PROMPT = "a close-up of a tabby cat"


def relative_error(actual, expected):
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()


def load_pipeline(folder, **options):
    pipeline = diffusers.DiffusionPipeline.from_pretrained(folder, **options)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def assert_same_picture(brume, folder, pipeline, size, steps, sampling=None, **options):
    latents = torch.randn(1, 4, size // 8, size // 8, generator=torch.Generator().manual_seed(0))
    save_file({"latents": latents}, folder / "noise.safetensors")
    shared = {"prompt": PROMPT, "num_inference_steps": steps, "guidance_scale": 4} | (sampling or {})
    if oracle.is_flux(pipeline):
        latents = pipeline._pack_latents(latents, *latents.shape)
    else:
        shared.setdefault("negative_prompt", "blurry")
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
    if not oracle.is_flux(pipeline):
        pipeline.scheduler = diffusers.DPMSolverMultistepScheduler.from_config(pipeline.scheduler.config)
    pipeline.save_pretrained(tmp_path / "saved", **saving)
    pipeline = load_pipeline(tmp_path / "saved", variant=variant, dtype=torch.float32)
    assert_same_picture(brume, tmp_path, pipeline, size=64, steps=10, pretrained_model_name_or_path="saved")


def test_unipc_draws_the_same_picture(brume, tmp_path, tiny_model):
    pipeline = load_pipeline(tiny_model)
    flow = {"use_flow_sigmas": True, "prediction_type": "flow_prediction"} if oracle.is_flux(pipeline) else {}
    pipeline.scheduler = diffusers.UniPCMultistepScheduler.from_config(pipeline.scheduler.config, **flow)
    assert_same_picture(
        brume, tmp_path, pipeline, 64, 10, pretrained_model_name_or_path=tiny_model, sampler="unipc"
    )


@pytest.mark.parametrize("model", ["sd1", "sdxl"])
def test_clip_skip_counts_as_in_diffusers(brume, tmp_path, model):
    # diffusers leaves the negative prompt's layers in, so this compares without guidance.
    pipeline = load_pipeline(FIXTURES / model)
    if model == "sd1":  # diffusers looks for the final norm where transformers 4 had it
        object.__setattr__(pipeline.text_encoder, "text_model", pipeline.text_encoder)
    sampling = {"clip_skip": 1, "guidance_scale": 1}
    assert_same_picture(
        brume, tmp_path, pipeline, 64, 5, sampling, pretrained_model_name_or_path=FIXTURES / model
    )


def test_a_trained_lora_draws_the_same_picture_in_diffusers(brume, tmp_path, tiny_model, photos):
    run = {"pretrained_model_name_or_path": tiny_model, "resolution": 64}
    lora = {"lora_rank": 4, "lora_alpha": 3, "learning_rate": 3e-3, "text_encoder_learning_rate": 3e-3}
    brume("train", "sd15", train_data_dir=photos, max_train_steps=5, train_text_encoder=True, **run, **lora)
    pipeline = load_pipeline(tiny_model)
    pipeline.load_lora_weights(tmp_path / "runs/sd15/lora.safetensors")
    assert_same_picture(brume, tmp_path, pipeline, size=64, steps=10, **run)


def test_dreambooths_steps_replay_in_diffusers(brume, tmp_path, tiny_model, photos):
    subject = {"instance_data_dir": photos, "instance_prompt": "a sks cat", "class_prompt": "a cat"}
    prior = {"num_class_images": 2, "num_inference_steps": 2, "prior_loss_weight": 0.5}
    rates = {"learning_rate": 1e-3, "text_encoder_learning_rate": 1e-3, "train_text_encoder": True}
    run = {"pretrained_model_name_or_path": tiny_model, "resolution": 64, "activations_dtype": "float32"}
    brume("train", "sd15", max_train_steps=3, dump_dir="dump", **subject, **prior, **rates, **run)
    ours = [json.loads(line) for line in (tmp_path / "runs/sd15/metrics.jsonl").read_text().splitlines()]

    def weights_of(pipeline):
        parts = [oracle.denoiser_name(pipeline), "text_encoder"]
        parts += ["text_encoder_2"] if isinstance(pipeline, diffusers.StableDiffusionXLPipeline) else []
        return [weight for part in parts for weight in getattr(pipeline, part).parameters()]

    def joined(pipeline):
        return torch.cat([weight.detach().flatten() for weight in weights_of(pipeline)])

    pipeline = load_pipeline(tiny_model)
    before = joined(pipeline)
    optimizer = torch.optim.AdamW(weights_of(pipeline), lr=1e-3)
    for number, record in enumerate(ours):
        step = load_file(tmp_path / f"dump/step-{number}.safetensors")
        conditioning = step | oracle.encode_text(pipeline, step)
        losses, _ = oracle.sample_losses(
            pipeline, step["latents"], step["noise"], step["timesteps"], conditioning
        )
        loss = losses[0] + 0.5 * losses[1]
        optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(weights_of(pipeline), 1)
        optimizer.step()
        assert record["learning/loss"] == pytest.approx(loss.item(), rel=1e-4)
        assert record["learning/grad_norm"] == pytest.approx(norm.item(), rel=1e-4)
    error = relative_error(
        joined(load_pipeline(tmp_path / "runs/sd15/model")) - before, joined(pipeline) - before
    )
    print(f"the weights' changes differ by {error:.1e}")
    assert error < 0.01


def test_t5_agrees_with_transformers_on_published_weights(brume, tmp_path, photos):
    model = shutil.copytree(FIXTURES / "flux", tmp_path / "model", ignore=shutil.ignore_patterns("t*r_2"))
    files = ["config.json", "model.safetensors", "spiece.model", "tokenizer*.json", "special_tokens_map.json"]
    published = huggingface_hub.snapshot_download(T5, allow_patterns=files)
    for part in ("text_encoder_2", "tokenizer_2"):
        (model / part).symlink_to(published)
    config = model / "transformer/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"joint_attention_dim": 512}))
    run = {"train_data_dir": photos, "resolution": 32, "per_device_batch_size": 4, "max_train_steps": 1}
    for name, types, tolerance in [("exact", {}, 1e-4), ("int8", {"frozen_weights_dtype": "int8"}, 0.05)]:
        options = {"run_name": name, "dump_dir": name, "activations_dtype": "float32", **types, **run}
        brume("train", "flux-dev", pretrained_model_name_or_path=model, train_new_flux=True, **options)
        samples = json.loads((tmp_path / name / "step-0.json").read_text())["samples"]
        captions = [sample["caption"] for sample in samples]
        tokens = transformers.AutoTokenizer.from_pretrained(T5)(
            captions, padding="max_length", max_length=512, return_tensors="pt"
        )
        with torch.no_grad():
            t5 = transformers.T5EncoderModel.from_pretrained(T5)
            theirs = t5(tokens.input_ids).last_hidden_state
            expected = t5.double()(tokens.input_ids).last_hidden_state
        error = relative_error(load_file(tmp_path / name / "step-0.safetensors")["text"], expected)
        print(f"{name}: {error:.1e} from float64; transformers: {relative_error(theirs, expected):.1e}")
        assert error < tolerance


@pytest.mark.parametrize("tiny_model", ["sd1", "sd2"], indirect=True)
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
