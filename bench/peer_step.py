"""Times diffusers' training step or a pass of one network on random tensors, and prints the seconds."""

import argparse
import contextlib
import functools
import itertools
import json
import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HUGE_PAGES = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=100000000000"


@dataclass(frozen=True)
class Setting:
    weights: str
    autocast: bool = False
    tuned: bool = False  # channels last, the fused optimiser, huge pages and cuDNN's search
    compiled: bool = False
    contiguous: bool = False  # keeps channels first, though it is tuned

    def environment(self) -> dict[str, str]:
        return {"GLIBC_TUNABLES": HUGE_PAGES} if self.tuned else {}


SETTINGS = {
    "stock": Setting("float32", autocast=True),  # the example script with --mixed_precision=bf16
    "stock-float32": Setting("float32"),
    "tuned": Setting("bfloat16", tuned=True),
    "tuned-float32": Setting("float32", tuned=True),
    "tuned-mixed": Setting("float32", autocast=True, tuned=True),
    "contiguous": Setting("bfloat16", tuned=True, contiguous=True),
    "contiguous-float32": Setting("float32", tuned=True, contiguous=True),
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

    # Under autocast, the example scripts hold frozen weights in bfloat16.
    dtype = torch.bfloat16 if args.lora_rank and setting.autocast else getattr(torch, setting.weights)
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
    for weight in model.parameters():
        if args.lora_rank and weight.requires_grad:
            weight.data = weight.data.to(getattr(torch, setting.weights))
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Conv3d):
            layer.weight.data = laid_out(layer.weight.data, setting)
    return model


def laid_out(images: Any, setting: Setting) -> Any:
    import torch

    last = torch.channels_last if images.dim() == 4 else torch.channels_last_3d
    return images.to(memory_format=last) if setting.tuned and not setting.contiguous else images


def video_latents(args: argparse.Namespace) -> tuple[int, int, int]:
    return math.ceil(args.frames / 4), args.resolution // 8, args.width // 8


def family_of(args: argparse.Namespace) -> str:
    if (args.model / "unet").is_dir():
        return "unet"
    return "wan" if "WanTransformer" in (args.model / "transformer/config.json").read_text() else "flux"


def load_denoiser(args: argparse.Namespace, setting: Setting, batch: int) -> tuple[Any, Any, dict[str, Any]]:
    """The model, a batch of latents, and its other arguments but for the timesteps."""
    import torch

    family = family_of(args)
    model = load_model(args, setting, "unet" if family == "unet" else "transformer")
    config = model.config
    random = functools.partial(torch.randn, batch, dtype=model.dtype, device=args.device)
    if family == "unet":
        others = {"encoder_hidden_states": random(args.tokens or 77, config.cross_attention_dim)}
        if config.addition_embed_type:
            pooled = config.projection_class_embeddings_input_dim - 6 * config.addition_time_embed_dim
            others["added_cond_kwargs"] = {"text_embeds": random(pooled), "time_ids": random(6)}
        latents = random(config.in_channels, args.resolution // 8, args.width // 8)
        return model, laid_out(latents, setting), others
    tokens = args.tokens or 512
    if family == "wan":
        latents = random(config.in_channels, *video_latents(args))
        return model, latents, {"encoder_hidden_states": random(tokens, config.text_dim)}
    grid = (1, args.resolution // 16, args.width // 16)
    others = {
        "encoder_hidden_states": random(tokens, config.joint_attention_dim),
        "pooled_projections": random(config.pooled_projection_dim),
        "guidance": torch.ones(batch, device=args.device),
        "img_ids": torch.cartesian_prod(*(torch.arange(float(n), device=args.device) for n in grid)),
        "txt_ids": torch.zeros(tokens, 3, device=args.device),
    }
    return model, random(math.prod(grid), config.in_channels), others


@dataclass
class Pass:
    model: Any
    network: Any  # the part of it that is worth compiling
    run: Callable[..., Any]  # gives one tensor
    inputs: tuple[Any, ...]


def sampling_pass(args: argparse.Namespace, setting: Setting) -> Pass:
    import torch

    batch = args.batch * (1 if family_of(args) == "flux" else 2)  # with and without the prompt
    model, latents, others = load_denoiser(args, setting, batch)
    others["timestep"] = torch.full((batch,), 0.5, device=args.device)
    return Pass(model, model, lambda noisy, named: model(noisy, **named).sample, (latents, others))


def vae_pass(args: argparse.Namespace, setting: Setting) -> Pass:
    import torch

    vae = load_model(args, setting, "vae")
    is_video = family_of(args) == "wan"

    def random(channels: int, extent: tuple[int, ...]) -> tuple[Any]:
        shape = (args.batch, channels, *(extent if is_video else extent[1:]))
        return (laid_out(torch.randn(shape, dtype=vae.dtype, device=args.device), setting),)

    if args.task == "encode":
        pixels = random(3, (args.frames, args.resolution, args.width))
        return Pass(vae, vae.encoder, lambda x: vae.encode(x).latent_dist.parameters, pixels)
    latents = random(vae.config.z_dim if is_video else vae.config.latent_channels, video_latents(args))
    return Pass(vae, vae.decoder, lambda x: vae.decode(x).sample, latents)


def text_pass(args: argparse.Namespace, setting: Setting) -> Pass:
    import torch
    import transformers

    name = json.loads((args.model / "model_index.json").read_text())["text_encoder"][1]
    model = getattr(transformers, name).from_pretrained(args.model / "text_encoder", dtype=setting.weights)
    tokens = args.tokens or (77 if name.startswith("CLIP") else 512)
    ids = torch.randint(model.config.vocab_size, (args.batch, tokens), device=args.device)
    return Pass(model.to(args.device), model, lambda x: model(x).last_hidden_state, (ids,))


PASSES = {"denoise": sampling_pass, "encode": vae_pass, "decode": vae_pass, "encode_text": text_pass}


def forward_step(args: argparse.Namespace, setting: Setting) -> Callable[[], None]:
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    work = PASSES[args.task](args, setting)
    work.model.eval().requires_grad_(False)
    if setting.compiled:
        work.network.compile(dynamic=False, options={"freezing": True})  # which packs the weights ahead
    counters = [] if setting.compiled else [FlopCounterMode(display=False)]  # for the first step alone

    @torch.no_grad()
    @torch.autocast(args.device, torch.bfloat16, enabled=setting.autocast)
    def step() -> None:
        with counters.pop() if counters else contextlib.nullcontext() as counter:
            work.run(*work.inputs)
        if counter:
            print("tflop", counter.get_total_flops() / 1e12)

    return step


def training_step(args: argparse.Namespace, setting: Setting) -> Callable[[], None]:
    import torch
    from diffusers import DDPMScheduler

    model, latents, others = load_denoiser(args, setting, args.batch)
    weights = [weight for weight in model.train().parameters() if weight.requires_grad]
    print("weights", sum(weight.numel() for weight in weights))
    optimizer = torch.optim.AdamW(weights, lr=1e-5, fused=setting.tuned or None)
    denoise = torch.compile(model) if setting.compiled else model
    family = family_of(args)
    if family == "unet":
        scheduler = DDPMScheduler.from_pretrained(args.model, subfolder="scheduler")

    def noised(noise: Any) -> tuple[Any, Any, Any]:
        """The noisy latents, their timesteps, and what the model should predict."""
        if family == "unet":
            timesteps = torch.randint(scheduler.config.num_train_timesteps, (args.batch,), device=args.device)
            return laid_out(scheduler.add_noise(latents, noise, timesteps), setting), timesteps, noise
        times = torch.randn(args.batch, dtype=latents.dtype, device=args.device).sigmoid()
        noisy = torch.lerp(latents, noise, times.view(-1, *[1] * (latents.dim() - 1)))
        return noisy, 1000 * times if family == "wan" else times, noise - latents

    def step() -> None:
        with torch.autocast(args.device, torch.bfloat16, enabled=setting.autocast):
            noisy, timesteps, target = noised(torch.randn_like(latents))
            prediction = denoise(noisy, timestep=timesteps, **others).sample
        torch.nn.functional.mse_loss(prediction.float(), target.float()).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return step


def time_steps(args: argparse.Namespace) -> None:
    import torch

    setting, steps = SETTINGS[args.setting], args.steps
    torch.backends.cudnn.benchmark = setting.tuned
    step = (training_step if args.task == "train" else forward_step)(args, setting)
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


def parse_job(parser: argparse.ArgumentParser, settings: Collection[str]) -> argparse.Namespace:
    """Adds the options that describe the job, which all peers share, and reads the command line."""
    parser.add_argument("model", type=Path, help="a diffusers folder")
    parser.add_argument("setting", choices=settings)
    parser.add_argument("--task", choices=["train", *PASSES], default="train")
    parser.add_argument("--resolution", type=int, default=512)
    parser.add_argument("--width", type=int, help="if it is not the resolution")
    parser.add_argument("--frames", type=int, default=1)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--tokens", type=int, default=0, help="of text, if not the model's usual number")
    parser.add_argument("--steps", type=int, default=4, help="the first is reported apart")
    parser.add_argument("--lora-rank", type=int, default=0)
    args = parser.parse_args()
    args.width = args.width or args.resolution
    return args


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    time_steps(parse_job(parser, SETTINGS))


if __name__ == "__main__":
    main()
