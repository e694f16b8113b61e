"""What the table runs, how a run is measured, and the file that keeps the measurements."""

import json
import os
import statistics
import subprocess
import threading
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
LAUNCH_STEPS = 20


def processor(key: str) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(key)), "")


def has(instructions: str) -> bool:
    return instructions in processor("flags").split()


@dataclass(frozen=True)
class Job:
    model: str  # of table_inputs.py
    task: str  # train, launch, or a pass as Brume's metrics_file names it
    height: int
    width: int
    frames: int = 1
    batch: int = 1
    tokens: int = 0  # of text, if not the model's usual number
    lora_rank: int = 0
    one_thread: bool = False
    only_avx2: bool = False

    def is_video(self) -> bool:
        return self.model.startswith("wan")

    def cold_steps(self) -> int:
        """PyTorch's heap still grows in its second step, the first beside the optimiser's state."""
        return 2 if self.task == "train" else 1

    def size(self) -> str:
        if self.task == "encode_text":
            return f"{self.tokens} tokens"
        pixels = f"{self.height} x {self.width}" + (f" x {self.frames}" if self.frames > 1 else "")
        batch = f", batch {self.batch}" if self.batch > 1 else ""
        return pixels + batch + (f", {self.tokens} tokens of text" if self.tokens else "")

    def environment(self) -> dict[str, str]:
        threads = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1")
        avx2 = {
            "ONEDNN_MAX_CPU_ISA": "AVX2",
            "MKL_ENABLE_INSTRUCTIONS": "AVX2",
            "ATEN_CPU_CAPABILITY": "avx2",
        }
        return (threads if self.one_thread else {}) | (avx2 if self.only_avx2 else {})


@dataclass
class Measurement:
    seconds: list[float] = field(default_factory=list)  # of each warm step
    peak_bytes: int = 0  # resident
    tflop: float = 0  # that a step needs, if this side counts them
    peaks: list[float] = field(default_factory=list)  # the processor's GFLOP/s during each, or 0
    problem: str = ""  # why it has no seconds

    def typical(self) -> tuple[float, float]:
        """The seconds and the peak of the median step."""
        steps = sorted(zip(self.seconds, self.peaks, strict=True), key=lambda step: step[0] * (step[1] or 1))
        return steps[(len(steps) - 1) // 2]

    def cost(self) -> float:
        """The GFLOP that the cores could have done in that step, or its seconds if they have no peak."""
        seconds, peak = self.typical()
        return seconds * (peak or 1)


class RunError(Exception):
    pass


class Watched:
    """A program, and the time at which each line of its output came."""

    def __init__(self, command: list[str | Path], **options: Any) -> None:
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", **options
        )
        self.lines: list[tuple[float, str]] = []
        self.reader = threading.Thread(
            target=lambda: self.lines.extend((time.monotonic(), line) for line in self.process.stdout or [])
        )
        self.reader.start()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.reader.join()


@dataclass(frozen=True)
class Ended:
    lines: list[tuple[float, str]]
    samples: list[tuple[float, float]]  # of cpu_peak, which has none for AVX-512 without bfloat16 products
    at: float
    seconds: float
    peak_bytes: int

    def measured(self, steps: list[tuple[float, float]], tflop: float = 0) -> Measurement:
        """Each step is its end and its seconds."""

        def peak(end: float, seconds: float) -> float:
            during = [gflops for at, gflops in self.samples if end - max(seconds, 0.2) <= at <= end]
            return statistics.mean(during or [0])

        peaks = [peak(*step) for step in steps]
        return Measurement([seconds for _, seconds in steps], self.peak_bytes, tflop, peaks)

    def as_a_whole(self) -> Measurement:
        return self.measured([(self.at, self.seconds)])


@dataclass(frozen=True)
class Run:
    """One side's turn at a job."""

    job: Job
    steps: int  # with the cold ones
    inputs: Path  # the folder of the models and the data
    scratch: Path  # an empty folder
    brume: Path
    example: Path | None
    limit: float  # seconds for each program

    def execute(self, command: list[str | Path], environment: dict[str, str] | None = None) -> Ended:
        variables = {**os.environ, "HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or each peer would compile all that it imports
        variables |= self.job.environment() | (environment or {})
        sampling = variables | {"OMP_PROC_BIND": "true", "OMP_WAIT_POLICY": "passive"}
        # One thread shares its core with the sampler, which would otherwise time an idle one.
        pinned = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))] if self.job.one_thread else []
        sampler = Watched([*pinned, self.brume.with_name("cpu_peak")], env=sampling)
        started = time.monotonic()
        job = Watched([*pinned, *command], env=variables, cwd=self.scratch)
        timer = threading.Timer(self.limit, job.process.kill)
        timer.start()
        try:
            _, status, usage = os.wait4(job.process.pid, 0)  # which alone gives this child's own peak
            seconds = time.monotonic() - started
        finally:
            timer.cancel()
            sampler.stop()
            job.stop()
        output = "".join(line for _, line in job.lines)
        code, peak = os.waitstatus_to_exitcode(status), usage.ru_maxrss * 1024
        if code == 0:
            samples = [(at, float(line)) for at, line in sampler.lines]
            return Ended(job.lines, samples, started + seconds, seconds, peak)
        (self.inputs / "last-failure.log").write_text(output)
        if seconds >= self.limit:
            raise RunError(f"it took over {self.limit:.0f} s")
        if code < 0:
            raise RunError(f"signal {-code} ended it, with {peak / 1e9:.1f} GB resident")
        raise RunError(output.strip().rpartition("\n")[2][:200] or f"it ended with status {code}")


class Results:
    """A JSON line for each measurement. The newest of a job and a side is the one that counts."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.newest: dict[tuple[Job, str], Measurement] = {}
        for entry in map(json.loads, file.read_text().splitlines() if file.exists() else []):
            self.newest[Job(**entry["job"]), entry["side"]] = Measurement(**entry["measured"])

    def add(self, job: Job, side: str, measured: Measurement) -> None:
        self.newest[job, side] = measured
        entry = {"at": time.strftime("%F %T"), "side": side, "job": asdict(job), "measured": asdict(measured)}
        with self.file.open("a") as lines:
            print(json.dumps(entry), file=lines)
