"""Times Brume and its peers in turn on this CPU, and prints a Markdown table against the targets.

Each measurement is kept at once, so the same command continues a table that was stopped.
It needs the packages of requirements.txt, and the programs `brume` and `cpu_peak`.
"""

import argparse
import fnmatch
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from table_print import markdown
from table_rows import Row, all_rows
from table_runs import BENCH, Measurement, Results, Run, RunError
from table_sides import Side, sides_of


def is_named(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatch(name, each) or name.startswith(f"{each}-") for each in patterns)


def read_options() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", default=["*"], help="names, their first words or patterns: sd15-full wan '*-lora'")
    add("--sides", nargs="+", default=["*"], help="likewise: brume-float32 eager stock openvino")
    add("--reduced", action="store_true", help="smaller pictures and clips, for slow processors")
    add("--steps", type=int, default=3, help="that are timed, after those that warm up")
    add("--again", action="store_true", help="measures anew what the results already hold")
    add("--list", action="store_true", help="only names the rows and their sides")
    add("--print", action="store_true", help="only prints the results so far")
    add("--work", type=path, default=BENCH.parent / "build/table", help="for the models, which take 9 GB")
    add("--results", type=path, help="unset: results.jsonl in that folder")
    add("--brume", type=path, default=BENCH.parent / "build/bin/brume", help="with cpu_peak beside it")
    add("--example", type=path, help="diffusers' examples/text_to_image/train_text_to_image_lora.py")
    add("--limit", type=float, default=3600, help="seconds for each run")
    args = parser.parse_args()

    rows = all_rows(args.reduced)
    sides = [side.name for row in rows for side in sides_of(row)]
    for patterns, names in ((args.rows, [row.name for row in rows]), (args.sides, sides)):
        for pattern in patterns:
            if not any(is_named(name, [pattern]) for name in names):
                parser.error(f"{pattern} names none of: {' '.join(dict.fromkeys(names))}")
    if args.steps < 1:
        parser.error("--steps must be at least 1")
    if args.example and not args.example.is_file():
        parser.error(f"{args.example} is not a file")
    return args


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def turns(args: argparse.Namespace, rows: list[Row], results: Results) -> list[tuple[Row, Side]]:
    """Rows that have a job and a side in common share its measurement."""
    done = set() if args.again else set(results.newest)
    chosen = []
    for row in rows:
        for side in sides_of(row):
            if side.refusal or (row.job, side.name) in done or not is_named(side.name, args.sides):
                continue
            if not side.is_installed():
                say(f"{row.name}: {side.name} is left out. Install {BENCH / 'requirements.txt'}.")
            elif side.setting == "example" and not args.example:
                say(f"{row.name}: {side.name} is left out. Give --example.")
            else:
                done.add((row.job, side.name))
                chosen.append((row, side))
    return chosen


def make_inputs(work: Path, chosen: list[tuple[Row, Side]]) -> None:
    names = {"photos", "clips", *(name for row, side in chosen for name in (row.job.model, *side.needs))}
    # In a process of its own, because a child's peak memory starts from its parent's.
    if missing := sorted(name for name in names if not (work / name).exists()):
        subprocess.run([sys.executable, BENCH / "table_inputs.py", work, *missing], check=True)


def measure(args: argparse.Namespace, row: Row, side: Side) -> Measurement:
    with tempfile.TemporaryDirectory(dir=args.work) as scratch:
        steps = row.job.cold_steps() + args.steps + row.more_steps
        run = Run(row.job, steps, args.work, Path(scratch), args.brume, args.example, args.limit)
        try:
            return side.measure(run)
        except RunError as error:
            return Measurement(problem=str(error))


def main() -> None:
    args = read_options()
    rows = [row for row in all_rows(args.reduced) if is_named(row.name, args.rows)]
    if args.list:
        for row in rows:
            print(f"{row.name}:", *(side.name for side in sides_of(row) if not side.refusal))
        return
    results = Results(args.results or args.work / "results.jsonl")
    chosen = [] if args.print else turns(args, rows, results)
    for program in (args.brume, args.brume.with_name("cpu_peak")):
        if chosen and not program.is_file():
            sys.exit(f"{program} is missing. Build the targets brume and cpu_peak, or give --brume.")
    if chosen:
        make_inputs(args.work, chosen)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for number, (row, side) in enumerate(chosen, 1):
            measured = measure(args, row, side)
            results.add(row.job, side.name, measured)
            outcome = measured.problem or "{:.4g} s at a peak of {:.0f} GFLOP/s".format(*measured.typical())
            say(f"{number}/{len(chosen)} {row.name}, {side.name}: {outcome}")
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command continues, and --print shows the table so far.")
    print(markdown(rows, results, args.reduced))


if __name__ == "__main__":
    main()
