"""The flags of each command. Nothing heavy is imported here, so that help is instant."""

import argparse
import codecs
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from fairness_shap_ext.cli.errors import PROGRAM, Exit, say

_GAMES = [
    "demographic_parity",
    "equalized_odds",
    "equal_opportunity",
    "conditional_demographic_parity",
]
_COLUMNS: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}
_MODEL = "--model model.json --data loans.csv"
_EXAMPLES = {
    "audit": [
        f"{_MODEL} --target approved --sensitive sex --out report",
        "--scores score --threshold 0.6 --data loans.xlsx --sensitive sex race --out report",
        f"{_MODEL} --sensitive sex --max-gap 0.05 --out report",
    ],
    "explain": [
        f"{_MODEL} --sensitive sex --output decision --plot gap.png",
        f"{_MODEL} --target approved --sensitive sex --game equalized_odds --out values.csv",
    ],
    "mitigate": [f"{_MODEL} --target approved --sensitive sex --bound 0.02 --out repair.json"],
    "predict": [
        "--model model.json --repair repair.json --data new.csv --keep id --out new-ok.csv"
    ],
    "demo": ["--out fairness-demo"],
}
_EXIT_CODES = (
    "exit codes:\n  0 done, 1 unexpected failure, 2 bad input, 3 gap over --max-gap, "
    "130 interrupted"
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(formatter_class=layout, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        say(f"error: {message}. See {self.prog} --help.")
        self.exit(Exit.BAD_INPUT)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog=PROGRAM,
        description="Find the features that make a classifier unfair, and repair it.",
        epilog=_epilog({name: lines[:1] for name, lines in _EXAMPLES.items()}),
    )
    commands = parser.add_subparsers(
        title="commands", dest="command", required=True, metavar="COMMAND"
    )
    for name, summary, add_flags in (
        ("audit", "write a report of disparity, its drivers and the alternatives", _audit),
        ("explain", "split the gap between groups among the model's features", _explain),
        ("mitigate", "fit a repair that closes the gap, and save it", _mitigate),
        ("predict", "write each row's decision under a saved repair", _predict),
        ("demo", "audit a model of synthetic lending data, offline", _demo),
    ):
        command = commands.add_parser(
            name,
            help=summary,
            usage=f"%(prog)s {_USAGES[name]} [options]",
            prog=f"{PROGRAM} {name}",
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=_epilog({name: _EXAMPLES[name]}),
        )
        add_flags(command)
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
    return parser


_USAGES = {
    "audit": "(--model FILE | --scores COLUMN) --data FILE --sensitive COLUMN --out DIR",
    "explain": "--model FILE --data FILE --sensitive COLUMN",
    "mitigate": "--model FILE --data FILE --target COLUMN --sensitive COLUMN --out FILE",
    "predict": "--model FILE --repair FILE --data FILE --out FILE",
    "demo": "[--out DIR]",
}


def _audit(command: argparse.ArgumentParser) -> None:
    flag = command.add_argument
    flag("--out", type=_path, required=True, metavar="DIR", help="the folder for the report")
    flag(
        "--max-gap",
        type=_share,
        metavar="GAP",
        help="exit with 3 if two groups' rates differ by more, or 2 if some cannot be compared",
    )
    flag("--bound", type=_share, metavar="GAP", help="the alternative's gap (default: 0.02)")
    flag("--min-share", type=_share, metavar="SHARE", help="mark smaller groups (default: 0.02)")
    flag("--min-count", type=int, metavar="N", help="withhold figures of fewer rows (default: 5)")
    flag("--confidence", type=_share, metavar="LEVEL", help="of the intervals (default: 0.95)")
    _shapley(command)
    _model(command, or_scores=True)
    _data(command)
    _people(command, _GAMES)


def _explain(command: argparse.ArgumentParser) -> None:
    flag = command.add_argument
    flag("--out", type=_ending(".csv", ".json"), metavar="FILE", help="a new .csv or .json file")
    flag("--plot", type=_ending(".png", ".svg", ".pdf"), metavar="FILE", help="a new picture")
    flag(
        "--output",
        choices=["probability", "decision", "margin"],
        help="the scale to explain (default: probability)",
    )
    flag("--confidence", type=_share, metavar="LEVEL", help="add intervals for sampling people")
    flag("--tolerance", type=_share, metavar="ERROR", help="of the computation (default: 0.0005)")
    flag("--max-evals", type=int, metavar="N", help="the most rows and hybrid rows to score")
    _shapley(command)
    _model(command)
    _data(command)
    _people(command, [*_GAMES, "accuracy"], need_groups=False)


def _mitigate(command: argparse.ArgumentParser) -> None:
    flag = command.add_argument
    flag("--out", type=_path, required=True, metavar="FILE", help="a new file for the repair")
    limit = command.add_mutually_exclusive_group().add_argument
    limit("--bound", type=_share, metavar="GAP", help="between any two groups (default: 0.02)")
    limit("--min-ratio", type=_share, metavar="RATIO", help="lowest selection rate over highest")
    flag("--output", choices=["decision", "probability"], help="what is bounded (default: first)")
    flag("--confidence", type=_share, metavar="LEVEL", help="tighten the bound by sampling error")
    flag("--keep-rate", action="store_true", help="keep the overall selection rate")
    flag("--read-group", action="store_true", help="let the repair read each person's group")
    flag("--allow-memorized", action="store_true", help="accept a near perfect model")
    _model(command)
    _data(command)
    _people(command, _GAMES, need_target=True)


def _predict(command: argparse.ArgumentParser) -> None:
    flag = command.add_argument
    flag("--repair", type=_path, required=True, metavar="FILE", help="the file that mitigate wrote")
    flag("--out", type=_ending(".csv"), required=True, metavar="FILE", help="a new .csv file")
    flag("--keep", **_COLUMNS, help="columns to copy to the output, such as an identifier")
    _groups(command.add_argument_group("for a repair made with --read-group"), required=False)
    _model(command)
    _data(command)


def _demo(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--out",
        type=_path,
        default=Path("fairness-demo"),
        metavar="DIR",
        help="the folder for the report (default: %(default)s)",
    )


def _shapley(command: argparse.ArgumentParser) -> None:
    flag = command.add_argument
    flag(
        "--reference",
        nargs="+",
        metavar="GROUP",
        help="the group that the others are compared with: a value for each sensitive column",
    )
    flag(
        "--feature-group",
        nargs="+",
        action="append",
        metavar=("NAME", "COLUMN"),
        help="explain these columns as one; may be repeated; 'auto' finds one-hot blocks",
    )
    flag("--jobs", type=int, metavar="N", help="threads (default: all cores)")
    flag("--no-progress", dest="progress", action="store_false", help="show no progress bar")


def _model(command: argparse.ArgumentParser, or_scores: bool = False) -> None:
    group = command.add_argument_group("the model")
    source = group.add_mutually_exclusive_group(required=True) if or_scores else group
    source.add_argument(
        "--model",
        type=_path,
        required=not or_scores,
        metavar="FILE",
        help="XGBoost (.json, .ubj), LightGBM (.txt), CatBoost (.cbm), .skops or .keras; "
        "with --allow-code, exported torch (.pt2), .pkl or .joblib",
    )
    if or_scores:
        source.add_argument("--scores", metavar="COLUMN", help="scores to audit, with no model")
    flag = group.add_argument
    flag("--features", **_COLUMNS, help="its columns in order, if the model has no names for them")
    flag(
        "--returns",
        choices=["probabilities", "logits", "margins"],
        help="what a network returns, where its last layer does not tell",
    )
    flag("--classes", nargs="+", metavar="LABEL", help="names for its classes, in their order")
    flag(
        "--allow-code",
        action="store_true",
        help="load a model file that can RUN ANY CODE on this machine; only if you trust it",
    )
    flag(
        "--trust-type",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="types in a .skops file that you have checked",
    )


def _data(command: argparse.ArgumentParser) -> None:
    flag = command.add_argument_group("the data").add_argument
    flag("--data", type=_path, required=True, metavar="FILE", help="CSV, TSV, Parquet or Excel")
    flag("--sheet", metavar="NAME", help="the workbook's sheet (default: the one with the columns)")
    flag("--encoding", type=_encoding, default="utf-8", metavar="NAME", help="(default: utf-8)")
    flag("--decimal", choices=["point", "comma"], help="settles numbers such as 1,234")
    flag(
        "--missing",
        nargs="+",
        metavar="TEXT",
        help="what marks a missing value besides an empty cell (default: NA, NaN, NULL and such)",
    )
    flag("--text", **_COLUMNS, help="columns to give the model as text, as they are written")


def _people(
    command: argparse.ArgumentParser,
    games: list[str],
    need_groups: bool = True,
    need_target: bool = False,
) -> None:
    section = command.add_argument_group("the comparison")
    _groups(section, required=need_groups)
    flag = section.add_argument
    flag("--target", required=need_target, metavar="COLUMN", help="the true labels")
    flag("--positive-label", metavar="LABEL", help="the favourable class (default: the last)")
    flag("--threshold", type=float, metavar="CUT", help="decide for the second class above this")
    flag(
        "--game",
        type=lambda name: name.replace("-", "_").replace("equalised", "equalized"),
        choices=games,
        default=games[0],
        metavar="NAME",
        help=f"{', '.join(games)} (default: the first)",
    )
    flag("--control", **_COLUMNS, help="legitimate factors, within which groups are compared")
    flag("--weight", metavar="COLUMN", help="each row's weight")
    flag("--seed", type=int, default=0, metavar="N", help="(default: 0)")


def _groups(section: Any, required: bool) -> None:
    flag = section.add_mutually_exclusive_group(required=required).add_argument
    flag("--sensitive", **_COLUMNS, help="each row's group; several mean their intersections")
    flag("--group-probabilities", **_COLUMNS, help="or each group's probability, a column each")


def _epilog(examples: dict[str, list[str]]) -> str:
    lines = [f"  {PROGRAM} {name} {line}" for name, lines in examples.items() for line in lines]
    return "\n".join(["examples:", *lines, "", _EXIT_CODES])


def _path(text: str) -> Path:
    try:
        return Path(text).expanduser()
    except RuntimeError:  # a name such as Excel's "~$loans.xlsx" means no home folder
        return Path(text)


def _ending(*suffixes: str) -> Callable[[str], Path]:
    def path(text: str) -> Path:
        if Path(text).suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"{text!r} must end in {' or '.join(suffixes)}")
        return _path(text)

    return path


def _share(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1, such as 0.05")


def _encoding(name: str) -> str:
    try:
        "".encode(codecs.lookup(name).name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not an encoding, such as cp1252") from None
    return name
