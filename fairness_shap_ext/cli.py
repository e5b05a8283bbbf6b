"""The command line."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="fairness-shap",
        description="Find the features that make a classifier unfair, and repair it.",
    )
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    summary = "explain and repair a model of synthetic lending data, offline"
    demo = commands.add_parser("demo", help=summary, description=f"{summary.capitalize()}.")
    demo.add_argument(
        "--out",
        type=Path,
        default=Path("fairness-demo"),
        metavar="DIR",
        help="the folder for its pictures (default: %(default)s)",
    )
    options = parser.parse_args(arguments)

    from fairness_shap_ext.demo import run_demo  # so that --help is quick

    try:
        run_demo(options.out.expanduser())
    except OSError as error:
        print(f"fairness-shap: {error}. Choose another folder with --out.", file=sys.stderr)
        return 1
    return 0
