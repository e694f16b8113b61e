"""Times diffusers' training step or Wan's VAE on random tensors, and prints the seconds of each step."""

import argparse
import functools
import itertools
import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Task = Callable[[], tuple[Any, Any]]  # noises a batch, and gives the prediction and its target

HUGE_PAGES = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=100000000000"


@dataclass(frozen=True)
class Setting:
    weights: str
    autocast: bool = False
    tuned: bool = False  # channels last, the fused optimiser, huge pages and cuDNN's search
    compiled: bool = False

    def environment(self) -> dict[str, str]:
        return {"GLIBC_TUNABLES": HUGE_PAGES} if self.tuned else {}


SETTINGS = {
    "stock": Setting("float32", autocast=True),  # the example script with --mixed_precision=bf16
    "stock-float32": Setting("float32"),
    "tuned": Setting("bfloat16", tuned=True),
    "tuned-float32": Setting("float32", tuned=True),
    "tuned-mixed": Setting("float32", autocast=True, tuned=True),
    "compiled": Setting("bfloat16", tuned=True, compiled=True),
    "compiled-float32": Setting("float32", tuned=True, compiled=True),
    "compiled-mixed": Setting("float32", autocast=True, tuned=True, compiled=True),
}


# The layers that Brume adapts by default: those of attention, and the feed-forward ones.
LORA_TARGETS = (
    r".*blocks\..*\.(to_[qkv]|to_out\.0|add_._proj|to_add_out|net\.0\.proj|net\.2)|single.*\.proj_(mlp|out)"
)


def load_model(args: argparse.Namespace, setting: Setting, part: str) -> Any:
    # Imported here, so that the driver can read the settings without loading PyTorch.
    import diffusers
    import torch

    dtype = getattr(torch, setting.weights)
    folder = args.model / part
    usual = "UNet2DConditionModel" if part == "unet" else "FluxTransformer2DModel"
    kind = getattr(diffusers, json.loads((folder / "config.json").read_text()).get("_class_name", usual))
    if any(folder.glob("*.safetensors")):
        model = kind.from_pretrained(folder, dtype=dtype)
    else:
        with torch.device(args.device):
            model = kind.from_config(kind.load_config(folder))
    if args.lora_rank:
        from peft import LoraConfig

        model.requires_grad_(False)
        model.add_adapter(
            LoraConfig(r=args.lora_rank, lora_alpha=args.lora_rank, target_modules=LORA_TARGETS)
        )
    model.to(device=args.device, dtype=dtype)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Conv3d):
            layer.weight.data = laid_out(layer.weight.data, setting)
    return model


def laid_out(images: Any, setting: Setting) -> Any:
    import torch

    last = torch.channels_last if images.dim() == 4 else torch.channels_last_3d
    return images.to(memory_format=last) if setting.tuned else images


def unet_task(args: argparse.Namespace, setting: Setting, unet: Any, denoise: Any) -> Task:
    import torch
    from diffusers import DDPMScheduler

    scheduler = DDPMScheduler.from_pretrained(args.model, subfolder="scheduler")
    random = functools.partial(torch.randn, args.batch, dtype=unet.dtype, device=args.device)
    latents = random(unet.config.in_channels, args.resolution // 8, args.width // 8)
    text = random(77, unet.config.cross_attention_dim)
    added = {"text_embeds": random(1280), "time_ids": random(6)} if unet.config.addition_embed_type else None

    def task() -> tuple[Any, Any]:
        noise = torch.randn_like(latents)
        timesteps = torch.randint(scheduler.config.num_train_timesteps, (args.batch,), device=args.device)
        noisy = laid_out(scheduler.add_noise(latents, noise, timesteps), setting)
        return denoise(noisy, timesteps, text, added_cond_kwargs=added).sample, noise

    return task


def flux_task(args: argparse.Namespace, transformer: Any, denoise: Any) -> Task:
    import torch

    grid = (1, args.resolution // 16, args.width // 16)
    random = functools.partial(torch.randn, args.batch, dtype=transformer.dtype, device=args.device)
    latents = random(math.prod(grid), transformer.config.in_channels)
    conditioning = {
        "encoder_hidden_states": random(512, transformer.config.joint_attention_dim),
        "pooled_projections": random(transformer.config.pooled_projection_dim),
        "guidance": torch.ones(args.batch, device=args.device),
        "img_ids": torch.cartesian_prod(*(torch.arange(float(n), device=args.device) for n in grid)),
        "txt_ids": torch.zeros(512, 3, device=args.device),
    }

    def task() -> tuple[Any, Any]:
        noise = torch.randn_like(latents)
        times = random().sigmoid()
        noisy = torch.lerp(latents, noise, times.view(-1, 1, 1))
        return denoise(noisy, timestep=times, **conditioning).sample, noise - latents

    return task


def video_latents(args: argparse.Namespace) -> tuple[int, int, int]:
    return math.ceil(args.frames / 4), args.resolution // 8, args.width // 8


def wan_task(args: argparse.Namespace, transformer: Any, denoise: Any) -> Task:
    import torch

    random = functools.partial(torch.randn, args.batch, dtype=transformer.dtype, device=args.device)
    latents = random(transformer.config.in_channels, *video_latents(args))
    text = random(512, transformer.config.text_dim)

    def task() -> tuple[Any, Any]:
        noise = torch.randn_like(latents)
        times = random().sigmoid()
        noisy = torch.lerp(latents, noise, times.view(-1, 1, 1, 1, 1))
        return denoise(noisy, 1000 * times, text).sample, noise - latents

    return task


def vae_step(args: argparse.Namespace, setting: Setting) -> Callable[[], None]:
    import torch

    vae = load_model(args, setting, "vae").eval()
    encodes = args.task == "encode"
    if setting.compiled:
        (vae.encoder if encodes else vae.decoder).compile(dynamic=False)
    pixels = (3, args.frames, args.resolution, args.width)
    shape = pixels if encodes else (vae.config.z_dim, *video_latents(args))
    clip = laid_out(torch.randn(args.batch, *shape, dtype=vae.dtype, device=args.device), setting)

    def step() -> None:
        with torch.no_grad(), torch.autocast(args.device, torch.bfloat16, enabled=setting.autocast):
            (vae.encode if encodes else vae.decode)(clip)

    return step


def training_step(args: argparse.Namespace, setting: Setting) -> Callable[[], None]:
    import torch

    is_unet = (args.model / "unet").is_dir()
    model = load_model(args, setting, "unet" if is_unet else "transformer").train()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    print("weights", sum(weight.numel() for weight in weights))
    optimizer = torch.optim.AdamW(weights, lr=1e-5, fused=setting.tuned or None)
    denoise = torch.compile(model) if setting.compiled else model
    if is_unet:
        task = unet_task(args, setting, model, denoise)
    else:
        task = (flux_task if hasattr(model, "single_transformer_blocks") else wan_task)(args, model, denoise)

    def step() -> None:
        with torch.autocast(args.device, torch.bfloat16, enabled=setting.autocast):
            prediction, target = task()
        torch.nn.functional.mse_loss(prediction.float(), target.float()).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return step


def time_steps(args: argparse.Namespace) -> None:
    import torch

    setting, steps = SETTINGS[args.setting], args.steps
    torch.backends.cudnn.benchmark = setting.tuned
    step = (training_step if args.task == "train" else vae_step)(args, setting)
    if args.device == "cpu":
        for _ in range(steps):
            start = time.perf_counter()
            step()
            print("step", time.perf_counter() - start, flush=True)
        return
    # The host never waits for the card between steps.
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(steps + 1)]
    marks[0].record()
    for mark in marks[1:]:
        step()
        mark.record()
        if mark is marks[1]:
            torch.cuda.reset_peak_memory_stats()  # the first step tries out kernels with huge workspaces
    torch.cuda.synchronize()
    for before, after in itertools.pairwise(marks):
        print("step", before.elapsed_time(after) / 1000)
    print("bytes", torch.cuda.memory_stats()["requested_bytes.all.peak"])


def parse_job(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds the options that describe the job, which both sides share, and reads the command line."""
    parser.add_argument(
        "--task", choices=["train", "encode", "decode"], default="train", help="the last two are Wan's VAE"
    )
    parser.add_argument("--resolution", type=int, default=512)
    parser.add_argument("--width", type=int, help="if it is not the resolution")
    parser.add_argument("--frames", type=int, default=1)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--steps", type=int, default=4, help="the first is reported apart")
    parser.add_argument("--lora-rank", type=int, default=0)
    args = parser.parse_args()
    args.width = args.width or args.resolution
    return args


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a diffusers folder, which need not have weights")
    parser.add_argument("setting", choices=SETTINGS)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    time_steps(parse_job(parser))


if __name__ == "__main__":
    main()
