"""Exit codes, and messages in the words of the command line."""

import re
import sys
from enum import IntEnum

PROGRAM = "fairness-shap"


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2  # argparse's own code
    GAP_EXCEEDED = 3
    INTERRUPTED = 130


class InputError(ValueError):
    """Bad input, already described in terms of flags."""


# Phrases come before the words that they contain.
_TRANSLATIONS = {
    r"adapt\(model, classes=\[(.*?)\]\)": r"--classes \1",
    r"adapt\(model, classes=\.\.\.\)": "--classes",
    r"adapt\(model, returns='logits'\), 'probabilities' or 'margins'": (
        "--returns logits, probabilities or margins"
    ),
    r"allow_memorized=True": "--allow-memorized",
    r"keep_rate=False": "leaving out --keep-rate",
    r"adding 'group' to inputs": "--read-group",
    r",? or pass it unfitted": "",
    r"(?:check it|See looser bounds) with frontier": "check it with the audit command",
    r",? for example with pandas\.cut": "",
    r"\b(output|threshold|bound|game|returns|confidence|tolerance)=": r"--\1 ",
    r"\b(positive_label|min_ratio|min_share|min_count|keep_rate|max_evals)\b=?": r"--\1 ",
    r"\bconstraints=": "--game ",
    r"\bsensitive_features\b": "--sensitive",
    r"\bcontrol_features\b": "--control",
    r"\bsample_weight\b": "--weight",
    r"\bfeature_groups\b": "--feature-group",
    r"\brandom_state\b=?": "--seed ",
    r"\bn_jobs\b=?": "--jobs ",
    r"^reference\b": "--reference",
    r"^estimator\b": "--model",
    r"\bfitted estimator\b": "model",
    r"\by\b": "--target",
    r"\bX\b": "--data",
}
_QUOTED = r"(?<!\w)'[^']*'(?!\w)"


def in_flags(message: str) -> str:
    """Reword one of the library's messages, leaving the user's quoted text as it is.

    >>> in_flags("sample_weight names 'y'. Pass positive_label.")
    "--weight names 'y'. Pass --positive-label."
    """
    for pattern, flag in _TRANSLATIONS.items():

        def translate(found: re.Match[str], flag: str = flag) -> str:
            if found["quoted"]:
                return found[0]
            reworded = found.expand(flag)
            if flag == r"--\1 ":
                reworded = reworded.replace("_", "-")
            return reworded if found[0].endswith("=") else reworded.rstrip()

        message = re.sub(f"{pattern}|(?P<quoted>{_QUOTED})", translate, message)
    return message


def first_line(error: BaseException) -> str:
    """Frameworks follow their reason with a native stack trace."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def is_interruption(error: BaseException | None) -> bool:
    """Numba wraps a KeyboardInterrupt, and DuckDB swaps it for an error with no context."""
    if error is None:
        return False
    is_duckdbs = isinstance(error, RuntimeError) and str(error) == "Query interrupted"
    return isinstance(error, KeyboardInterrupt) or is_duckdbs or is_interruption(error.__context__)


def say(message: str) -> None:
    """One line on the standard error, which no text from a file can break or colour."""
    line = "".join(letter if letter.isprintable() else " " for letter in message)
    print(f"{PROGRAM}: {line}", file=sys.stderr)
