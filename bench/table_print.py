"""Judges the measurements against the targets, and prints them as Markdown."""

import os
import statistics
from dataclasses import dataclass, replace

from table_rows import ENOUGH_OF_THE_PEAK, FLOOR, Row
from table_runs import Measurement, Results, has, processor
from table_sides import BRUME, OPENVINO, PYTORCH, SDCPP, Side, multiplies_bfloat16, sides_of

HEADINGS = [
    "Job",
    "Size",
    "Brume, s",
    "PyTorch's best, s",
    "Ratio (by the clock)",
    "Target",
    "Share of the peak",
]
HEADINGS += ["Brume, GB", "PyTorch, GB", "OpenVINO, s", "stable-diffusion.cpp, s", "Result"]

Entry = tuple[Side, Measurement]


@dataclass
class Standing:
    row: Row
    results: Results
    by_clock: bool = False  # compares plain seconds, whatever the peak was

    def timed(self, program: str) -> list[Entry]:
        """The fastest first."""
        sides = [side for side in sides_of(self.row) if side.program == program]
        found = [(side, self.results.newest.get((self.row.job, side.name))) for side in sides]
        entries = [(side, measured) for side, measured in found if measured and measured.seconds]
        return sorted(entries, key=lambda entry: entry[1].cost())

    def cost(self, program: str) -> float | None:
        return next((m.typical()[0] if self.by_clock else m.cost() for _, m in self.timed(program)), None)

    def time_cell(self, program: str) -> str:
        for side, measured in self.timed(program):
            label = {BRUME: f", {side.precision}", PYTORCH: f", {side.setting}"}
            seconds, peak = measured.typical()
            return f"{seconds:.3g}{f' at {peak:.0f}' if peak else ''}{label.get(program, '')}"
        sides = [side for side in sides_of(self.row) if side.program == program]
        if any(side.refusal for side in sides):
            return "cannot load it"
        if any((self.row.job, side.name) in self.results.newest for side in sides):
            return "failed"
        return "not run" if sides else ""

    def ratio(self) -> float | None:
        ours, theirs = self.cost(BRUME), self.cost(PYTORCH)
        return theirs / ours if ours and theirs else None

    def share(self) -> float:
        """Zero if it is unknown. Where Brume does not count the operations, PyTorch's count is taken."""
        ours = self.timed(BRUME)
        is_peak_of_other_type = has("avx512_bf16") and not multiplies_bfloat16(self.row)
        if not ours or not all(ours[0][1].peaks) or is_peak_of_other_type:
            return 0
        best = ours[0][1]
        tflop = best.tflop or max((measured.tflop for _, measured in self.timed(PYTORCH)), default=0)
        return 1000 * tflop / best.cost()

    def memory(self) -> tuple[int, int]:
        """Each side's least, at the precision that PyTorch ran in. Zero if it is unknown."""
        precision = next(side.precision for side in sides_of(self.row) if side.program == PYTORCH)

        def least(program: str) -> int:
            return min(
                (m.peak_bytes for side, m in self.timed(program) if side.precision == precision), default=0
            )

        return least(BRUME), least(PYTORCH)

    def not_run(self) -> list[str]:
        sides = [side for side in sides_of(self.row) if side.program != BRUME and not side.refusal]
        return [side.name for side in sides if (self.row.job, side.name) not in self.results.newest]

    def shortfalls(self) -> list[str]:
        row, share, ratio, ours = self.row, self.share(), self.ratio() or 0, self.cost(BRUME) or 0
        short = []
        if row.is_untuned or share < ENOUGH_OF_THE_PEAK:
            if row.job.task == "train" and not row.is_untuned and ratio < FLOOR[0] and share < FLOOR[1]:
                short.append("speed, below the floor")
            elif ratio < row.ratio:
                short.append("speed")
            short += [f"behind {other}" for other in (OPENVINO, SDCPP) if 0 < (self.cost(other) or 0) <= ours]
        our_bytes, their_bytes = self.memory()
        if row.memory and our_bytes > row.memory * their_bytes:
            short.append("memory")
        return short

    def verdict(self) -> str:
        ratio = self.ratio()
        if not ratio:
            return ""
        short = self.shortfalls()
        if short != replace(self, by_clock=True).shortfalls():
            return "unsure, since the peak moved"
        if short:
            return "short: " + "; ".join(short)
        met = "met" if ratio >= self.row.ratio else "met by the share"
        return f"{met}, so far" if self.not_run() or not all(self.memory()) else met

    def cells(self) -> list[str]:
        row, ratio, share = self.row, self.ratio(), self.share()
        return [
            row.title,
            row.job.size(),
            self.time_cell(BRUME),
            self.time_cell(PYTORCH),
            f"{ratio:.2f} ({replace(self, by_clock=True).ratio():.2f})" if ratio else "",
            f"{row.ratio:g}",
            f"{share:.0%}" if share else "",
            *(f"{size / 1e9:.1f}" if size else "" for size in self.memory()),
            self.time_cell(OPENVINO),
            self.time_cell(SDCPP),
            self.verdict(),
        ]

    def notes(self) -> list[str]:
        notes = []
        for side in sides_of(self.row):
            measured = self.results.newest.get((self.row.job, side.name))
            if side.refusal:
                notes.append(f"{side.program} {side.refusal}.")
            elif measured and measured.problem:
                notes.append(f"`{side.name}` failed on `{self.row.name}`: {measured.problem}")
        return notes


def markdown(rows: list[Row], results: Results, reduced: bool) -> str:
    standings = [Standing(row, results) for row in rows]
    ours = [m for each in standings if not each.row.job.one_thread for _, m in each.timed(BRUME)]
    peaks = [peak for measured in ours for peak in measured.peaks if peak]
    cores = f"{len(os.sched_getaffinity(0))} cores of {processor('model name')}"
    units = "with" if has("avx512_bf16") else "without"
    peak = f", at a peak of {statistics.median(peaks):.0f} GFLOP/s" if peaks else ""
    sizes = " The sizes are reduced from those that the targets were set for." if reduced else ""

    table = [HEADINGS, ["---"] * len(HEADINGS), *(standing.cells() for standing in standings)]
    notes = [
        '"8 at 40" is 8 seconds while the peak was 40 GFLOP/s. Ratios are of the products of the two.',
        "Memory is the peak resident, with both sides in PyTorch's precision.",
    ]
    notes += [note for standing in standings for note in standing.notes()]
    if missing := sorted({f"`{name}`" for standing in standings for name in standing.not_run()}):
        notes.append(f'Not run on every row, which is what "so far" means: {", ".join(missing)}.')
    lines = [f"{cores}, {units} bfloat16 products{peak}.{sizes}", ""]
    lines += [f"| {' | '.join(cells)} |" for cells in table]
    return "\n".join([*lines, "", *(f"- {note}" for note in dict.fromkeys(notes))])
