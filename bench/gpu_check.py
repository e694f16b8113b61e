"""Tests the XLA engine on this machine's GPU, and times its training step beside diffusers'.

scripts/pack-gpu-check packs this script with all that it runs. Every failure is reported at the end.
"""

import argparse
import os
import re
import site
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
TEST_SHARDS = 8
WARM_UP_STEPS = 5


@dataclass(frozen=True)
class Row:
    model: str  # a folder of models/
    batch: int
    ours: str  # the type of the weights
    peers: tuple[str, ...]  # settings of peer_step.py
    resolution: int = 512
    frames: int = 1


ROWS = {
    "float32": [
        Row("sd15", 1, "float32", ("tuned-mixed",)),
        Row("sd15", 16, "float32", ("tuned-mixed", "compiled-mixed")),
    ],
    "bfloat16": [
        Row("sd15", 1, "bfloat16", ("tuned",)),
        Row("sd15", 16, "bfloat16", ("tuned", "compiled")),
    ],
    "large": [
        Row("sdxl", 2, "bfloat16", ("tuned", "compiled"), 1024),
        Row("flux", 1, "bfloat16", ("tuned", "compiled"), 1024),
    ],
    "video": [Row("wan", 1, "bfloat16", ("tuned", "compiled"), 640, 81)],
    "rehearsal": [Row("tiny", 2, "float32", ("tuned-float32",))],
}


@dataclass
class Check:
    args: argparse.Namespace
    cache: str
    deadline: float
    failures: list[str] = field(default_factory=list)

    def run(self, name: str, command: list[str], variables: dict[str, str]) -> str:
        """The command's output, which is also logged. A failure is noted and stops nothing else."""
        log = self.args.logs / f"{name.replace(' ', '-')}.log"
        started = time.monotonic()
        with log.open("w") as file:
            try:
                status = subprocess.run(
                    command,
                    env=os.environ | {"XDG_CACHE_HOME": self.cache} | variables,
                    stdout=file,
                    stderr=subprocess.STDOUT,
                    timeout=max(self.deadline - started, 0),
                    check=False,
                ).returncode
                problem = f"status {status}" if status else ""
            except (subprocess.TimeoutExpired, OSError) as error:
                problem = str(error)
        output = log.read_text(errors="replace")
        if problem:
            tests = sorted(set(re.findall(r"^\[  FAILED  \] ([\w/]+\.[\w/]+)", output, re.MULTILINE)))
            self.failures.append(f"{name}: {problem}; see {log}\n" + ("\n".join(tests) or output[-600:]))
        print(f"{name}: {'FAILED' if problem else 'done'} in {time.monotonic() - started:.0f} s", flush=True)
        return output

    def ours(self, name: str, program: str, arguments: list[str], **variables: str) -> str:
        # The plugin is found among this Python's packages.
        packages = [*os.environ.get("PYTHONPATH", "").split(":"), *site.getsitepackages()]
        libraries = [str(HERE / "lib"), *os.environ.get("LD_LIBRARY_PATH", "").split(":")]
        for key, folders in {"PYTHONPATH": packages, "LD_LIBRARY_PATH": libraries}.items():
            variables[key] = ":".join(filter(None, folders))
        return self.run(name, [str(HERE / "bin" / program), *arguments], variables)

    def test(self, shard: int) -> str:
        return self.ours(
            f"tests {shard}",
            "engine_tests",
            ["--gtest_filter=*xla*:Xla*"],
            BRUME_TEST_HARDWARE=self.args.hardware,
            GTEST_TOTAL_SHARDS=str(TEST_SHARDS),
            GTEST_SHARD_INDEX=str(shard),
            XLA_FLAGS="--xla_gpu_autotune_level=0",  # timing kernels for hundreds of shapes takes minutes
        )

    def step(self, row: Row, steps: int, memory: float) -> str:
        arguments = [*sizes(row, steps), f"--weights={row.ours}", f"--hardware={self.args.hardware}"]
        name = f"Brume {row.ours} {row.model} batch {row.batch} for {steps} steps"
        return self.ours(name, "step_bench", [*arguments, f"--memory-fraction={memory}"])

    def peer(self, row: Row, setting: str, steps: int) -> str:
        model, *rest = sizes(row, steps)
        device = "--device=cuda" if self.args.hardware == "gpu" else "--device=cpu"
        command = [sys.executable, str(HERE / "peer_step.py"), model, setting, device, *rest]
        variables = {"PYTHONPATH": str(HERE / "python"), "HF_HUB_OFFLINE": "1"}
        return self.run(
            f"diffusers {setting} {row.model} batch {row.batch} for {steps} steps", command, variables
        )


def sizes(row: Row, steps: int) -> list[str]:
    return [
        str(HERE / "models" / row.model),
        f"--batch={row.batch}",
        f"--resolution={row.resolution}",
        f"--frames={row.frames}",
        f"--steps={steps}",
    ]


def figures(output: str) -> tuple[float, float]:
    """Milliseconds a step, and gigabytes."""
    seconds = [float(text) for text in re.findall(r"^step (\S+)", output, re.MULTILINE)][WARM_UP_STEPS:]
    size = re.search(r"^bytes (\d+)", output, re.MULTILINE)
    return 1000 * statistics.median(seconds or [float("nan")]), float(size[1] if size else "nan") / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hardware", choices=["gpu", "cpu"], default="gpu", help="cpu is for rehearsing")
    parser.add_argument("--rows", choices=ROWS, default="float32", help="what to time")
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--limit", type=float, default=570, help="seconds for everything")
    parser.add_argument("--logs", type=Path, default=Path("gpu-check-logs"))
    args = parser.parse_args()
    args.logs.mkdir(parents=True, exist_ok=True)
    rows = ROWS[args.rows]

    table = ["| Model | Batch | Setting | ms a step | Ratio | GB |", "|---|---|---|---|---|---|"]
    with tempfile.TemporaryDirectory() as cache:
        check = Check(args, cache, time.monotonic() + args.limit)
        # Compilers fill their caches side by side. Brume's times kernels, so the tests wait for it.
        with ThreadPoolExecutor(max_workers=TEST_SHARDS + len(rows) * 2) as pool:
            for row in rows:
                for setting in row.peers:
                    if setting.startswith("compiled"):
                        pool.submit(check.peer, row, setting, 1)
            list(pool.map(lambda row: check.step(row, 0, 0.1), rows))
            list(pool.map(check.test, range(0 if args.no_tests else TEST_SHARDS)))
        # Then each is timed alone.
        for row in rows:
            results = {f"Brume, {row.ours} weights": figures(check.step(row, args.steps, 0.95))}
            results |= {
                f"diffusers, {name}": figures(check.peer(row, name, args.steps)) for name in row.peers
            }
            ours = next(iter(results.values()))[0]
            for name, (taken, size) in results.items():
                table.append(
                    f"| {row.model} | {row.batch} | {name} | {taken:.1f} | {taken / ours:.2f} | {size:.1f} |"
                )

    print("", *table, "", *check.failures, f"{len(check.failures)} failures", sep="\n")
    sys.exit(1 if check.failures else 0)


if __name__ == "__main__":
    main()
