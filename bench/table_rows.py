"""The rows of the table: their jobs, at full and at reduced size, and their targets."""

from dataclasses import dataclass, replace
from typing import Any

from table_runs import LAUNCH_STEPS, Job, has

LORA_RANK = 16
ENOUGH_OF_THE_PEAK = 0.8  # meets a target, whatever the ratio
FLOOR = (1.5, 0.7)  # no training row may be below both this ratio and this share of the peak


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    job: Job
    ratio: float  # the target
    memory: float | None = None  # the most, as a share of the peer's
    stock: bool = False  # float32 master weights, against the peer's stock setting
    only_float32: bool = False
    is_untuned: bool = False  # so that only its ratio counts
    more_steps: int = 0  # for steps so short that a few would be noisy


def all_rows(reduced: bool) -> list[Row]:
    def job(model: str, task: str, full: tuple[int, ...], small: tuple[int, ...], **more: Any) -> Job:
        height, width, *frames = small if reduced else full
        return Job(model, task, height, width, frames=max(frames, default=1), **more)

    sd15 = Job("sd15", "train", 512, 512)
    denoisers = {
        "SD 1.5": sd15,
        "SDXL": job("sdxl", "train", (1024, 1024), (512, 512)),
        "Flux": job("flux", "train", (512, 512), (256, 256), tokens=256 if reduced else 512),
        "Wan": Job("wan", "train", 256, 256, frames=17),
    }
    training = []
    for title, full in denoisers.items():
        lora = replace(full, lora_rank=LORA_RANK)
        training.append(Row(f"{full.model}-full", f"{title}, full training", full, 2, 1))
        training.append(Row(f"{full.model}-lora", f"{title}, LoRA", lora, 2, 0.75))
    small = Job("small", "train", 128, 128, batch=32)
    training.append(Row("small-full", "Small UNet, full training", small, 2, 1, more_steps=4))

    rows = []
    for row in training:
        title = f"{row.title}, float32 master weights"
        rows += [row, replace(row, name=f"{row.name}-master", title=title, ratio=3.5, stock=True)]
    for title, full in denoisers.items():
        # stable-diffusion.cpp gives Flux 256 tokens of text.
        step = replace(full, task="denoise", tokens=256 if full.model == "flux" else 0)
        rows.append(Row(f"{full.model}-sample", f"{title}, a sampling step", step, 2, 0.75))
    for task in ("encode", "decode"):
        picture = job("small", task, (512, 512), (256, 256))
        clip = job("wan-vae", task, (256, 256, 17), (96, 96, 9))
        rows.append(Row(f"sd15-{task}", f"SD's VAE {task}s", picture, 2))
        rows.append(Row(f"wan-{task}", f"Wan's VAE {task}s", clip, 2))
    rows += [
        Row("clip-text", "CLIP-L encodes", Job("sd15", "encode_text", 64, 64, tokens=77), 2, more_steps=8),
        Row("t5-text", "UMT5-XXL encodes", Job("wan-text", "encode_text", 32, 32, tokens=512), 2),
    ]
    launch = job("sd15", "launch", (512, 512), (128, 128), lora_rank=LORA_RANK)
    rows.append(Row("launch", f"SD 1.5, from launch to a LoRA of {LAUNCH_STEPS} steps", launch, 2.5, 0.75))

    lora = replace(sd15, lora_rank=LORA_RANK)
    bucket = job("sd15", "train", (448, 576), (192, 320), lora_rank=LORA_RANK)
    three = job("sd15", "train", (512, 512), (128, 128), batch=3, lora_rank=LORA_RANK)
    alone = job("sd15", "train", (512, 512), (128, 128), one_thread=True, lora_rank=LORA_RANK)
    long_clip = job("wan", "train", (256, 256, 81), (64, 80, 81), lora_rank=LORA_RANK)
    untuned = [
        Row("odd-bucket", "SD 1.5, LoRA, an odd bucket", bucket, 1),
        Row("odd-batch", "SD 1.5, LoRA, an odd batch", three, 1),
        Row("odd-clip", "Wan, LoRA, a long clip", long_clip, 1),
        Row("odd-float32", "SD 1.5, LoRA, float32", lora, 1, only_float32=True),
        Row("odd-thread", "SD 1.5, LoRA, one thread", alone, 1),
        Row("odd-avx2", "SD 1.5, LoRA, only AVX2", replace(lora, only_avx2=has("avx512f")), 1),
    ]
    return rows + [replace(row, is_untuned=True) for row in untuned]
