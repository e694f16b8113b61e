"""An example of video training that takes minutes on a CPU: balls that move as their caption says.

make DIR          writes clips, a small Wan whose VAE is trained on them, and DIR/shapes.yml
describe FILE...  says what each generated clip shows
"""

import argparse
import itertools
import json
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from diffusers import AutoencoderKLWan, UniPCMultistepScheduler, WanPipeline, WanTransformer3DModel
from transformers import T5Tokenizer, UMT5Config, UMT5EncoderModel

SIDE, FRAMES, FPS, RADIUS = 32, 5, 4, 5
LATENTS = 6
COLOURS = {"red": (230, 40, 40), "green": (40, 210, 40), "blue": (50, 80, 250)}
WAYS = {"left": (0, -1), "right": (0, 1), "up": (-1, 0), "down": (1, 0)}
KINDS = list(itertools.product(COLOURS, WAYS))
PROMPTS = ["a {} ball moving {}".format(*kind) for kind in KINDS]


def draw(kind: tuple[str, ...], random: np.random.Generator) -> Any:
    """uint8 [frames, height, width, 3]"""
    colour, way = kind
    travel = np.array(WAYS[way]) * random.uniform(12, 16)
    room = SIDE / 2 - RADIUS - 1 - np.abs(travel) / 2
    centres = SIDE / 2 + random.uniform(-room, room) + np.linspace(-0.5, 0.5, FRAMES)[:, None] * travel
    offsets = np.indices((SIDE, SIDE))[None] + 0.5 - centres[:, :, None, None]
    distance = np.linalg.norm(offsets, axis=1)
    return (np.clip(RADIUS + 0.5 - distance, 0, 1)[..., None] * COLOURS[colour]).astype(np.uint8)


def write_clips(folder: Path, count: int, random: np.random.Generator) -> None:
    folder.mkdir(parents=True)
    for number in range(count):
        (folder / f"{number:04}.txt").write_text(PROMPTS[number % len(KINDS)])
        with av.open(str(folder / f"{number:04}.mp4"), "w") as file:
            stream: Any = file.add_stream("h264", FPS, {"crf": "10"})
            stream.cctx.width = stream.cctx.height = SIDE
            for pixels in draw(KINDS[number % len(KINDS)], random):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            file.mux(stream.encode())


def bypass(block: Any, last_layer: Any, shortcut: Any) -> None:
    """Makes a residual block add nothing, and skips computing that."""
    for weight in last_layer.parameters():
        weight.data.zero_()
    block.forward = lambda x, *_, **__: shortcut(x)


def trained_vae(steps: int, random: np.random.Generator) -> Any:
    def batch(size: int) -> Any:
        clips = [draw(KINDS[random.integers(len(KINDS))], random) for _ in range(size)]
        return torch.from_numpy(np.stack(clips)).permute(0, 4, 1, 2, 3) / 127.5 - 1

    sizes = {"base_dim": 16, "z_dim": LATENTS, "dim_mult": [1, 1], "num_res_blocks": 1}
    vae = AutoencoderKLWan(
        **sizes, temperal_downsample=[True], scale_factor_spatial=2, scale_factor_temporal=2
    )
    # Nearly linear, and without noise in its latents, it learns in a minute instead of hours.
    for layer in vae.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Conv3d):
            torch.nn.init.orthogonal_(layer.weight)
    vae.quant_conv.weight.data[LATENTS:], vae.quant_conv.bias.data[LATENTS:] = 0, -20
    for block in vae.modules():
        if hasattr(block, "conv_shortcut"):
            bypass(block, block.conv2, block.conv_shortcut)
        elif hasattr(block, "to_qkv"):
            bypass(block, block.proj, torch.nn.Identity())
    optimiser = torch.optim.Adam(vae.parameters(), betas=(0.9, 0.95), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 3e-3, steps, pct_start=0.1, cycle_momentum=False
    )
    for _ in range(steps):
        pixels = batch(3)
        # The decoder clamps, so a target at its edge would leave a black picture without a gradient.
        error = vae.decode(vae.encode(pixels).latent_dist.mode()).sample - 0.8 * pixels
        optimiser.zero_grad()
        error.square().mean().sqrt().backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        latents = vae.encode(batch(64)).latent_dist.sample().transpose(0, 1).flatten(1)
    vae.register_to_config(latents_mean=latents.mean(1).tolist(), latents_std=latents.std(1).tolist())
    return vae


def tokenizer() -> Any:
    pieces = ["<pad>", "</s>", "<unk>", *sorted({"\u2581" + word for word in " ".join(PROMPTS).split()})]
    return T5Tokenizer(vocab=[(piece, 0.0) for piece in pieces], extra_ids=0)


def make(folder: Path, vae_steps: int) -> None:
    random = np.random.default_rng(0)
    torch.manual_seed(0)
    write_clips(folder / "clips", 960, random)
    write_clips(folder / "held-out", 48, random)
    words = tokenizer()
    text = UMT5Config(vocab_size=len(words), d_model=64, d_kv=16, d_ff=64, num_layers=1, num_heads=4)
    sizes = {"num_attention_heads": 4, "attention_head_dim": 32, "ffn_dim": 384, "num_layers": 4}
    channels = {"in_channels": LATENTS, "out_channels": LATENTS, "patch_size": (1, 4, 4)}
    WanPipeline(
        tokenizer=words,
        text_encoder=UMT5EncoderModel(text),
        vae=trained_vae(vae_steps, random),
        scheduler=UniPCMultistepScheduler(
            prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3
        ),
        transformer=WanTransformer3DModel(**sizes, **channels, text_dim=64, freq_dim=64),
    ).save_pretrained(folder / "model")
    options = {
        "base": "wan-t2v-1.3b",
        "pretrained_model_name_or_path": str(folder / "model"),
        "train_data_dir": str(folder / "clips"),
        "eval_data_dir": str(folder / "held-out"),
        "resolution": SIDE,
        "num_frames": FRAMES,
        "fps": FPS,
        "max_caption_tokens": 16,
        "weights_dtype": "float32",
        "remat_policy": "none",
        "per_device_batch_size": 24,
        "max_train_steps": 2000,
        "learning_rate": 2e-3,
        "lr_schedule": "cosine",
        "warmup_steps_fraction": 0.05,
        "caption_dropout": 0.1,
        "eval_every": 500,
        "guidance_scale": 2,
        "num_images": 1,
        "sample_prompts": PROMPTS,
    }
    (folder / "shapes.yml").write_text(
        "".join(f"{key}: {json.dumps(value)}\n" for key, value in options.items())
    )


def describe(file: Path) -> str:
    """The colour of what a clip shows, and which way it moves."""
    with av.open(str(file)) as video:
        clip = np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]).astype(float)
    inside = clip.max(-1) > 110
    if not inside.any((1, 2)).all():
        return "nothing"
    places = [np.argwhere(frame) for frame in inside]
    travel = places[-1].mean(0) - places[0].mean(0)
    way = max(WAYS, key=lambda name: travel @ WAYS[name]) if np.abs(travel).max() > 6 else "nowhere"
    colour = list(COLOURS)[clip[inside].mean(0).argmax()]
    return f"a {colour} ball moving {way}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=["make", "describe"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--vae-steps", type=int, default=1000)
    args = parser.parse_args()
    for path in args.paths:
        if args.command == "make":
            make(path, args.vae_steps)
        else:
            print(f"{path}: {describe(path)}")


if __name__ == "__main__":
    main()
