"""Times diffusers' training step on random tensors, and prints the seconds of each step."""

import argparse
import itertools
import time
from dataclasses import dataclass
from pathlib import Path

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


def time_steps(model: Path, setting: Setting, device: str, resolution: int, batch: int, steps: int) -> None:
    # Imported here, so that the driver can read the settings without loading PyTorch.
    import torch
    from diffusers import DDPMScheduler, UNet2DConditionModel

    dtype = getattr(torch, setting.weights)
    layout = torch.channels_last if setting.tuned else torch.contiguous_format
    torch.backends.cudnn.benchmark = setting.tuned
    scheduler = DDPMScheduler.from_pretrained(model, subfolder="scheduler")
    if any(model.glob("unet/*.safetensors")):
        unet = UNet2DConditionModel.from_pretrained(model, subfolder="unet", dtype=dtype)
    else:
        with torch.device(device):
            unet = UNet2DConditionModel.from_config(UNet2DConditionModel.load_config(model / "unet"))
    unet.to(device=device, dtype=dtype, memory_format=layout).train()
    optimizer = torch.optim.AdamW(unet.parameters(), lr=1e-5, fused=setting.tuned or None)
    denoise = torch.compile(unet) if setting.compiled else unet

    size = (batch, unet.config.in_channels, resolution // 8, resolution // 8)
    latents = torch.randn(size, dtype=dtype, device=device)
    text = torch.randn(batch, 77, unet.config.cross_attention_dim, dtype=dtype, device=device)

    def step() -> None:
        noise = torch.randn_like(latents)
        timesteps = torch.randint(scheduler.config.num_train_timesteps, (batch,), device=device)
        noisy = scheduler.add_noise(latents, noise, timesteps).contiguous(memory_format=layout)
        with torch.autocast(device, torch.bfloat16, enabled=setting.autocast):
            prediction = denoise(noisy, timesteps, text).sample
        torch.nn.functional.mse_loss(prediction.float(), noise.float()).backward()
        torch.nn.utils.clip_grad_norm_(unet.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    if device == "cpu":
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a diffusers folder, which need not have weights")
    parser.add_argument("setting", choices=SETTINGS)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--resolution", type=int, default=512)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--steps", type=int, default=4)
    args = parser.parse_args()
    time_steps(args.model, SETTINGS[args.setting], args.device, args.resolution, args.batch, args.steps)


if __name__ == "__main__":
    main()
