"""Who runs each row: Brume, and every setting of the peers that can win on this processor."""

import importlib.util
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import peer_sdcpp
import table_brume
from peer_step import HUGE_PAGES, SETTINGS
from table_rows import Row
from table_runs import BENCH, LAUNCH_STEPS, Ended, Measurement, Run, has

BRUME, PYTORCH, OPENVINO, SDCPP = "Brume", "PyTorch", "OpenVINO", "stable-diffusion.cpp"
PACKAGES = {PYTORCH: "diffusers", OPENVINO: "openvino", SDCPP: "stable_diffusion_cpp"}


@dataclass(frozen=True)
class Side:
    program: str
    setting: str
    precision: str
    measure: Callable[[Run], Measurement]
    needs: tuple[str, ...] = ()  # models besides the job's
    refusal: str = ""  # why it cannot do this job

    @property
    def name(self) -> str:
        return f"{self.setting}-{self.precision}"

    def is_installed(self) -> bool:
        return self.program == BRUME or importlib.util.find_spec(PACKAGES[self.program]) is not None


def multiplies_bfloat16(row: Row) -> bool:
    return has("avx512_bf16") and not (row.only_float32 or row.job.only_avx2)


def run_script(run: Run, script: str, setting: str, environment: dict[str, str], *more: str) -> Ended:
    job = run.job
    sizes = {"task": job.task, "resolution": job.height, "width": job.width, "frames": job.frames}
    sizes |= {"batch": job.batch, "tokens": job.tokens, "lora-rank": job.lora_rank, "steps": run.steps}
    options = [f"--{key}={value}" for key, value in sizes.items()]
    return run.execute(
        [sys.executable, BENCH / script, run.inputs / job.model, setting, *options, *more], environment
    )


def steps_of(run: Run, ended: Ended) -> Measurement:
    def figures(word: str) -> list[tuple[float, float]]:
        return [
            (at, float(text)) for at, line in ended.lines for text in re.findall(rf"^{word} (\S+)$", line)
        ]

    return ended.measured(
        figures("step")[run.job.cold_steps() :], sum(tflop for _, tflop in figures("tflop"))
    )


def measure_pytorch(setting: str, run: Run) -> Measurement:
    return steps_of(run, run_script(run, "peer_step.py", setting, SETTINGS[setting].environment()))


def measure_example(precision: str, run: Run) -> Measurement:
    options = {
        "pretrained_model_name_or_path": run.inputs / run.job.model,
        "train_data_dir": run.inputs / "photos",
        "resolution": run.job.height,
        "train_batch_size": run.job.batch,
        "rank": run.job.lora_rank,
        "max_train_steps": LAUNCH_STEPS,
        "mixed_precision": "no" if precision == "float32" else "bf16",
    }
    script = [sys.executable, str(run.example)]
    environment = {"HF_HOME": str(run.scratch)}
    run.execute([*script, "--help"], environment)  # so that its imports are warm
    ended = run.execute([*script, *(f"--{key}={value}" for key, value in options.items())], environment)
    return ended.as_a_whole()


def measure_openvino(precision: str, run: Run) -> Measurement:
    run_script(run, "peer_openvino.py", precision, {}, "--convert")  # whose time and memory do not count
    return steps_of(run, run_script(run, "peer_openvino.py", precision, {"GLIBC_TUNABLES": HUGE_PAGES}))


def measure_sdcpp(setting: str, run: Run) -> Measurement:
    return steps_of(run, run_script(run, "peer_sdcpp.py", setting, {"GLIBC_TUNABLES": HUGE_PAGES}))


def pytorch_sides(row: Row, precision: str) -> list[Side]:
    if row.job.task == "launch":
        return [Side(PYTORCH, "example", precision, partial(measure_example, precision))]
    settings = {"stock": "stock"} if row.stock else {"eager": "tuned", "compiled": "compiled"}
    has_convolutions = row.job.model not in ("flux", "wan") and row.job.task != "encode_text"
    if has_convolutions and not row.stock:
        settings["contiguous"] = "contiguous"
    ending = "-float32" if precision == "float32" else ""
    return [
        Side(PYTORCH, name, precision, partial(measure_pytorch, setting + ending))
        for name, setting in settings.items()
    ]


def sides_of(row: Row) -> list[Side]:
    """In the order of their turns. Without bfloat16 units, the peers are far faster in float32."""
    precision = ("mixed" if row.stock else "bfloat16") if multiplies_bfloat16(row) else "float32"
    ours = dict.fromkeys([precision] if row.stock or row.only_float32 else ["bfloat16", precision])
    sides = [Side(BRUME, "brume", each, partial(table_brume.measure, each)) for each in ours]
    sides += pytorch_sides(row, precision)
    if row.job.task in ("train", "launch"):
        return sides
    sides.append(Side(OPENVINO, "openvino", precision, partial(measure_openvino, precision)))
    needs = tuple(file.partition("/")[0] for file in peer_sdcpp.FILES.get(row.job.model, {}).values())
    refusal = peer_sdcpp.REFUSALS.get(row.job.model, "")
    for name in peer_sdcpp.SETTINGS:
        setting, _, weights = f"sdcpp-{name}".rpartition("-")
        if weights != "bfloat16" or multiplies_bfloat16(row):
            sides.append(Side(SDCPP, setting, weights, partial(measure_sdcpp, name), needs, refusal))
    return sides
