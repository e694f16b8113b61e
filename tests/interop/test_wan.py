"""Wan through the command line, against diffusers' pipelines and PyAV."""

import json

import av
import diffusers
import numpy as np
import oracle
import peft
import pytest
import torch
from conftest import FIXTURES
from PIL import Image, ImageOps
from safetensors.torch import load_file, save_file
from skimage import data
from test_diffusers import relative_error

MODELS = FIXTURES.parent / "wan"
SIZE = {"height": 32, "width": 48, "num_frames": 9}
SAMPLING = {"prompt": "a red square moves left", "negative_prompt": "blue", "num_inference_steps": 6}
FPS = 16


@pytest.fixture(params=["t2v", "i2v"])
def model(request):
    return MODELS / request.param


def photograph(width, height):
    return ImageOps.fit(Image.fromarray(data.chelsea()), (width, height), Image.Resampling.LANCZOS)


def read_video(file):
    """[frames, height, width, 3] in levels of 255."""
    with av.open(file) as video:
        assert video.streams.video[0].average_rate == FPS
        return np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]).astype(float)


@pytest.fixture
def videos(tmp_path):
    """A view that slides over a photograph, to either side."""
    folder = tmp_path / "videos"
    folder.mkdir()
    scene = np.asarray(photograph(SIZE["width"] + 2 * SIZE["num_frames"], SIZE["height"]))
    for way, order in [("left", 1), ("right", -1)]:
        (folder / f"{way}.txt").write_text(f"a cat moves {way}")
        with av.open(folder / f"{way}.mp4", "w") as video:
            stream = video.add_stream("libx264", FPS, width=SIZE["width"], height=SIZE["height"])
            for start in range(0, 2 * SIZE["num_frames"], 2)[::order]:
                view = np.ascontiguousarray(scene[:, start : start + SIZE["width"]])
                video.mux(stream.encode(av.VideoFrame.from_ndarray(view)))
            video.mux(stream.encode())
    return folder


@pytest.fixture
def generate(brume, tmp_path):
    """Has Brume write `output`, and gives what the pipeline makes of the same noise and settings."""

    def run(pipeline, output="ours.safetensors", picture=None, frames=SIZE["num_frames"], **options):
        size = (SIZE["width"], SIZE["height"])
        shape = (1, 3, (frames + 3) // 4, SIZE["height"] // 8, SIZE["width"] // 8)
        noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        save_file({"latents": noise}, tmp_path / "noise.safetensors")
        shared = SAMPLING | SIZE | {"num_frames": frames}
        theirs = {"output_type": "latent" if output.endswith(".safetensors") else "np"}
        if isinstance(pipeline, diffusers.WanImageToVideoPipeline):
            picture = picture or photograph(*size)
            picture.save(tmp_path / "first.png")
            options["image_url"] = "first.png"
            # Brume cuts a picture to the clip's shape, where the pipeline would stretch it.
            theirs["image"] = ImageOps.fit(picture, size, Image.Resampling.LANCZOS)
        files = {"initial_latents": "noise.safetensors", "output": output}
        brume("generate", "wan-t2v-1.3b", activations_dtype="float32", **shared, **files, **options)
        return pipeline(latents=noise, **shared, **theirs).frames

    return run


@pytest.fixture
def latents_error(generate, tmp_path):
    def run(pipeline, **options):
        theirs = generate(pipeline, weights_dtype="float32", **options)
        error = relative_error(load_file(tmp_path / "ours.safetensors")["latents"], theirs)
        print(f"the latents differ by {error:.1e}")
        return error

    return run


def test_unipc_is_the_default_sampler(latents_error, model):
    assert latents_error(oracle.load_wan(model), pretrained_model_name_or_path=model) < 1e-4


def test_euler_with_another_shift(latents_error, model):
    pipeline = oracle.load_wan(model, scheduler=diffusers.FlowMatchEulerDiscreteScheduler(shift=5))
    assert latents_error(pipeline, pretrained_model_name_or_path=model, sampler="euler", flow_shift=5) < 1e-4


def test_a_folder_that_diffusers_saved_loads(latents_error, tmp_path, model):
    pipeline = oracle.load_wan(model, scheduler=diffusers.FlowMatchEulerDiscreteScheduler(shift=2))
    pipeline.save_pretrained(tmp_path / "saved", max_shard_size="40KB")
    assert latents_error(pipeline, pretrained_model_name_or_path="saved") < 1e-4


# The last is resampled, which no two libraries do quite alike.
@pytest.mark.parametrize(("size", "tolerance"), [((80, 32), 1e-4), ((48, 60), 1e-4), ((288, 300), 0.01)])
def test_a_first_frame_of_another_shape(latents_error, size, tolerance):
    model, picture = MODELS / "i2v", photograph(*size)
    assert (
        latents_error(oracle.load_wan(model), picture=picture, pretrained_model_name_or_path=model)
        < tolerance
    )


def test_one_frame_is_a_picture(generate, tmp_path):
    run = {"pretrained_model_name_or_path": MODELS / "t2v", "weights_dtype": "float32"}
    theirs = generate(oracle.load_wan(MODELS / "t2v"), "ours.png", frames=1, **run)[0, 0] * 255
    assert np.abs(np.asarray(Image.open(tmp_path / "ours.png")) - theirs).max() < 0.6


def test_the_mp4_file_shows_the_pipelines_frames(generate, tmp_path, model):
    run = {"pretrained_model_name_or_path": model, "weights_dtype": "float32"}
    theirs = generate(oracle.load_wan(model), "ours.mp4", **run)[0] * 255
    ours = read_video(tmp_path / "ours.mp4")
    assert ours.shape == theirs.shape
    # Untrained weights draw noise, whose colours the file keeps only at half the resolution.
    brightness = np.abs((ours - theirs) @ [0.2126, 0.7152, 0.0722]).mean()
    colour = np.abs((ours - theirs).reshape(-1, 4, 8, 6, 8, 3).mean(axis=(2, 4))).mean()
    print(f"levels of 255 apart: {brightness:.2f} in brightness, {colour:.2f} in the colour of 8 x 8 blocks")
    assert brightness < 5
    assert colour < 3


@pytest.fixture
def train(brume, tmp_path, model, videos):
    """Takes three steps, and gives the dump and the metrics of each."""

    def run(**options):
        files = {"pretrained_model_name_or_path": model, "train_data_dir": videos, "dump_dir": "dump"}
        types = {"weights_dtype": "float32", "activations_dtype": "float32"}
        steps = {"max_train_steps": 3, "per_device_batch_size": 2, "learning_rate": 1e-3}
        brume("train", "wan-t2v-1.3b", run_name="wan", **files, **types, **steps, **SIZE, **options)
        records = (tmp_path / "runs/wan/metrics.jsonl").read_text().splitlines()
        assert len(records) == 3
        return [
            (load_file(tmp_path / f"dump/step-{number}.safetensors"), json.loads(record))
            for number, record in enumerate(records)
        ]

    return run


def replay(pipeline, steps):
    weights = [weight for weight in pipeline.transformer.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=1e-3, weight_decay=0)
    for step, record in steps:
        losses, prediction = oracle.sample_losses(
            pipeline, step["latents"], step["noise"], step["timesteps"], step
        )
        optimizer.zero_grad()
        losses.mean().backward()
        norm = torch.nn.utils.clip_grad_norm_(weights, 1)
        optimizer.step()
        assert relative_error(step["prediction"], prediction) < 1e-4
        assert record["learning/loss"] == pytest.approx(losses.mean().item(), rel=1e-4)
        assert record["learning/grad_norm"] == pytest.approx(norm.item(), rel=1e-4)


def assert_same_change(ours, theirs, model):
    def joined(pipeline):
        return torch.cat([weight.detach().flatten() for weight in pipeline.transformer.parameters()])

    before = joined(oracle.load_wan(model))
    error = relative_error(joined(ours) - before, joined(theirs) - before)
    print(f"the weights' changes differ by {error:.1e}")
    assert error < 0.01


@torch.no_grad()
def test_videos_are_encoded_as_by_the_pipeline(train, tmp_path, model, videos):
    step, _ = train(cache_latents_text_encoder_outputs=False)[0]
    samples = json.loads((tmp_path / "dump/step-0.json").read_text())["samples"]
    captions = [sample["caption"] for sample in samples]
    clips = np.stack([read_video(videos / f"{caption.split()[-1]}.mp4") for caption in captions])
    assert np.abs((step["pixels"].movedim(1, -1).numpy() + 1) * 127.5 - clips).mean() < 2

    pipeline = oracle.load_wan(model)
    expected = {"text": pipeline.encode_prompt(captions, max_sequence_length=oracle.WAN_TOKENS)[0]}
    if model.name == "i2v":
        expected |= oracle.condition_on(pipeline, step["pixels"][:, :, 0], SIZE["num_frames"])
    for name, values in expected.items():
        assert relative_error(step[name], values) < 1e-4, name

    posterior, config = pipeline.vae.encode(step["pixels"]).latent_dist, pipeline.vae.config
    latents = step["latents"].movedim(1, -1) * torch.tensor(config.latents_std) + torch.tensor(
        config.latents_mean
    )
    draws = (latents.movedim(-1, 1) - posterior.mean) / posterior.std
    assert draws.mean().item() == pytest.approx(0, abs=0.15)
    assert draws.std().item() == pytest.approx(1, abs=0.15)


def test_training_replays_in_diffusers_which_loads_the_result(train, latents_error, tmp_path, model):
    theirs = oracle.load_wan(model)
    replay(theirs, train())
    ours = oracle.load_wan(tmp_path / "runs/wan/model")
    assert_same_change(ours, theirs, model)
    assert latents_error(ours, pretrained_model_name_or_path=model, run_name="wan") < 1e-4


def test_a_loras_training_replays_in_diffusers_which_loads_the_result(train, latents_error, tmp_path, model):
    torch.manual_seed(0)
    theirs = oracle.load_wan(model)
    config = peft.LoraConfig(
        r=4, lora_alpha=3, target_modules=["to_q", "to_v", "add_v_proj", "ffn.net.0.proj"]
    )
    theirs.transformer.add_adapter(config)
    theirs.save_lora_weights(
        tmp_path / "start",
        transformer_lora_layers=peft.get_peft_model_state_dict(theirs.transformer),
        transformer_lora_adapter_metadata=config.to_dict(),
    )
    replay(theirs, train(lora_init="start"))
    ours = oracle.load_wan(model)
    ours.load_lora_weights(tmp_path / "runs/wan/lora.safetensors")
    assert latents_error(ours, pretrained_model_name_or_path=model, run_name="wan") < 1e-4
    for pipeline in (ours, theirs):
        pipeline.fuse_lora()
        pipeline.unload_lora_weights()
    assert_same_change(ours, theirs, model)
