"""Reproduce both papers. Writes tables.md and the pictures; run it again to resume."""

import argparse
from importlib import import_module
from pathlib import Path

import matplotlib

from benchmarks.reproduce.page import table
from benchmarks.reproduce.plan import FULL, QUICK
from benchmarks.reproduce.runs import Runs

PARTS = ("tables", "explanations", "stability", "study")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.reproduce", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=f"{', '.join(PARTS)}; default all")
    parser.add_argument("--quick", action="store_true", help="small runs on synthetic data")
    parser.add_argument("--out", type=Path, default=Path("reproduction"), help="the output folder")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; default one for each core")
    arguments = parser.parse_args()
    if unknown := [part for part in arguments.parts if part not in PARTS]:
        parser.error(f"unknown part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    if not arguments.jobs:
        parser.error("--jobs is 0; pass 1 or more")
    matplotlib.use("agg")

    # Apart, so that a quick run never overwrites the tables of a full one.
    folder = arguments.out / "quick" if arguments.quick else arguments.out
    plan = QUICK if arguments.quick else FULL
    sections = ["Quick mode, on synthetic data. Do not quote these figures.\n"] * arguments.quick
    minutes = {}
    for part in arguments.parts or PARTS:
        runs = Runs(folder / "runs", arguments.jobs)
        sections += import_module(f"benchmarks.reproduce.{part}").report(plan, runs, folder)
        minutes[part] = runs.cpu_seconds / 60
    minutes["all"] = sum(minutes.values())
    sections.append(table("CPU minutes", [*minutes], [[f"{m:.1f}" for m in minutes.values()]]))
    (folder / "tables.md").write_text("\n".join(sections), encoding="utf-8")
    print(f"Wrote {folder / 'tables.md'}, and the pictures beside it.")


if __name__ == "__main__":
    main()
