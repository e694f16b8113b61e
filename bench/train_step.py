"""Times the training step or Wan's VAE in Brume and in diffusers in turn, and prints a Markdown table."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from peer_step import SETTINGS, parse_job

BENCH = Path(__file__).resolve().parent


@dataclass
class Result:
    seconds: list[float]  # of each step
    peak_bytes: int
    timed_out_after: float | None = None
    start: float | None = None  # seconds from launch to the first step
    tflop: float = 0  # that a step needs


def measure(command: list[str], environment: dict[str, str], limit: float) -> tuple[str, int, bool]:
    """The standard output, the peak resident memory, and whether the time ran out."""
    with subprocess.Popen(
        ["timeout", str(limit), *command], env=os.environ | environment, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    code = os.waitstatus_to_exitcode(status)
    if code not in (0, 124):
        raise SystemExit(f"{' '.join(command)} ended with status {code}")
    return output, usage.ru_maxrss * 1024, code == 124


def run_steps(args: argparse.Namespace, command: list[str], environment: dict[str, str]) -> Result:
    """Runs a program that prints the seconds of each step."""
    job = [
        f"--{key}={getattr(args, key)}" for key in ("task", "resolution", "width", "frames", "batch", "steps")
    ]
    output, peak, timed_out = measure(command + job, environment, args.limit)
    seconds = [float(line.removeprefix("step")) for line in output.splitlines() if line.startswith("step")]
    return Result(seconds, peak, args.limit if timed_out else None)


def run_peer(args: argparse.Namespace, name: str) -> Result:
    command = [sys.executable, str(BENCH / "peer_step.py"), args.model, name, f"--lora-rank={args.lora_rank}"]
    return run_steps(args, command, SETTINGS[name].environment())


def run_brume(args: argparse.Namespace, weights: str) -> Result:
    if args.task != "train":
        program = str(Path(args.brume).with_name("step_bench"))
        return run_steps(args, [program, args.model, "--hardware=native", f"--weights={weights}"], {})
    is_video = "WanPipeline" in Path(args.model, "model_index.json").read_text()
    preset = "wan-t2v-1.3b" if is_video else "sd15"
    with tempfile.TemporaryDirectory() as folder:
        options = {
            "pretrained_model_name_or_path": args.model,
            "dataset_type": "synthetic",
            "weights_dtype": weights,
            "lora_rank": args.lora_rank,
            "resolution": args.resolution,
            "per_device_batch_size": args.batch,
            "max_train_steps": args.steps,
            "checkpoint_every": -1,
            "save_model": False,
            "remat_policy": "none",
            "output_dir": folder,
            "run_name": "run",
        }
        if is_video:
            options |= {"height": args.resolution, "width": args.width, "num_frames": args.frames}
        launched = time.time()
        command = [args.brume, "train", preset, *(f"{key}={value}" for key, value in options.items())]
        _, peak, _ = measure(command, {}, args.limit)
        metrics = Path(folder, "run/metrics.jsonl")
        steps = [json.loads(line) for line in metrics.read_text().splitlines()]
        seconds = [step["perf/step_time_seconds"] for step in steps]
        start = metrics.stat().st_mtime - sum(seconds) - launched
        return Result(seconds, peak, start=start, tflop=steps[0]["perf/per_device_tflops"])


def measure_peak(args: argparse.Namespace) -> list[float]:
    """In GFLOP/s. There is none for AVX-512 without bfloat16 products."""
    done = subprocess.run(Path(args.brume).with_name("cpu_peak"), capture_output=True, text=True, check=False)
    return [float(word) for word in done.stdout.split()]


def row(name: str, results: list[Result], ours: float) -> str:
    steady = [seconds for result in results for seconds in result.seconds[1:]]
    memory = f"{max(result.peak_bytes for result in results) / 1e9:.1f}"
    first = f"{results[0].seconds[0]:.1f}" if results[0].seconds else f"over {results[0].timed_out_after:.0f}"
    start = "" if results[0].start is None else f"{results[0].start:.1f}"
    if not steady:
        return f"| {name} | unfinished | | | {first} | {start} |"
    median = statistics.median(steady)
    return f"| {name} | {median:.3g} | {median / ours:.2f} | {memory} | {first} | {start} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a diffusers folder")
    parser.add_argument("--brume", default=str(BENCH.parent / "build/bin/brume"))
    parser.add_argument("--peers", nargs="*", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument(
        "--weights", nargs="+", default=["bfloat16", "float32"], help="Brume's. Ratios are to the first."
    )
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--limit", type=float, default=900, help="seconds for each run")
    args = parse_job(parser)

    results: dict[str, list[Result]] = {}
    peaks: list[float] = []
    for _ in range(args.rounds):
        peaks += measure_peak(args)
        for weights in args.weights:
            results.setdefault(f"Brume, {weights} weights", []).append(run_brume(args, weights))
            peaks += measure_peak(args)
        for name in args.peers:
            results.setdefault(f"diffusers, {name}", []).append(run_peer(args, name))

    first = next(iter(results.values()))
    ours = statistics.median(seconds for result in first for seconds in result.seconds[1:])
    tflop = first[0].tflop
    if tflop:
        print(f"A step needs {tflop:.3g} TFLOP, which Brume does at {1000 * tflop / ours:.0f} GFLOP/s.")
    if tflop and peaks:
        peak = statistics.mean(peaks)
        print(
            f"That is {1000 * tflop / ours / peak:.0%} of the peak, which was {peak:.0f} GFLOP/s around it."
        )
    print()
    print("| Setting | Seconds a step | Ratio | Peak GB | First step | Launch to first step |")
    print("|---|---|---|---|---|---|")
    for name, runs in results.items():
        print(row(name, runs, ours))


if __name__ == "__main__":
    main()
