"""What plots and printed tables share: which values to show, with what digits, in what words."""

from __future__ import annotations

import math
import textwrap
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from collections.abc import Sequence

    from fairness_shap_ext.explanation.result import FairnessExplanation

NOT_CONVERGED = "Not converged: some standard errors exceed the tolerance. Raise max_evals."
UNDEFINED = "Undefined, as one side has no rows"
SOFT_GROUPS = "Groups are probabilities, so rates are estimates and gaps may be understated"
Z_95 = 1.96

GAMES = {
    "demographic_parity": "Demographic parity",
    "equalized_odds": "Equalised odds",
    "equal_opportunity": "Equal opportunity",
    "conditional_demographic_parity": "Conditional demographic parity",
    "accuracy": "Accuracy",
}
_SCALES = {  # each is followed by a class
    "probability": ("mean predicted probability", "of"),
    "decision": ("share of decisions", "for"),
    "margin": ("mean margin (raw score)", "of"),
}


@dataclass(frozen=True)
class Rows:
    """The features to show, then one row for the sum of any others."""

    names: list[str]
    values: NDArray[np.float64]  # (contrasts, rows)
    errors: NDArray[np.float64]  # NaN for the sum, whose error needs covariances that are not kept
    decimals: int
    intervals: NDArray[np.float64] | None = None  # (contrasts, rows, 2); NaN for the sum


def feature_rows(
    e: FairnessExplanation,
    contrasts: Sequence[int],
    limit: int,
    order: Sequence[int] | None = None,
) -> Rows:
    """Keep the first `limit` features of `order` (default: largest first) and sum the rest."""
    picked = list(contrasts)
    values, errors = e.values[picked], e.std_error[picked]
    if order is None:
        sizes = np.nan_to_num(np.abs(values)).max(axis=0, initial=0)
        order = np.argsort(-sizes, kind="stable").tolist()
    kept = list(order[:limit])
    rest = sorted(set(range(len(e.feature_names))) - set(kept))
    if len(rest) == 1:  # a sum of one would take the same room and hide the name
        kept, rest = kept + rest, []
    names = [e.feature_names[j] for j in kept]
    shown, errors = values[:, kept], errors[:, kept]
    if rest:
        names.append(f"{len(rest):,} other features")
        shown = np.column_stack([shown, values[:, rest].sum(axis=1)])
        errors = np.column_stack([errors, np.full(len(picked), np.nan)])
    noise = float(np.nan_to_num(errors).max(initial=0))
    places = decimals(np.column_stack([shown, e.total[picked]]), noise)
    if e.interval is None:
        return Rows(names, shown, errors, places)
    intervals = np.full((*shown.shape, 2), np.nan)
    intervals[:, : len(kept)] = e.interval[picked][:, kept]
    return Rows(names, shown, errors, places, intervals)


def largest_contrasts(e: FairnessExplanation, contrasts: Sequence[int], limit: int) -> list[int]:
    """Return the `limit` contrasts with the largest gaps, in their own order."""
    sizes = np.nan_to_num(np.abs(e.total), nan=-1)
    return sorted(sorted(contrasts, key=lambda c: -sizes[c])[:limit])


def decimals(values: NDArray[np.float64], noise: float = 0) -> int:
    """Choose four to six decimals by size, and up to two more to tell a row's values apart."""
    largest = np.nan_to_num(np.abs(values), posinf=0).max(initial=0) or 1
    fewest = min(max(3 - math.floor(math.log10(largest)), 4), 6)
    rows = np.sort(values).tolist()
    neighbours = [(a, b) for row in rows for a, b in pairwise(row) if b - a > max(noise, 1e-12)]
    for places in (fewest, fewest + 1):
        if all(number(a, places) != number(b, places) for a, b in neighbours):
            return places
    return fewest + 2


def number(value: float, places: int, *, signed: bool = True) -> str:
    """Format a value so that only an exact zero reads as zero."""
    if math.isnan(value):
        return "undefined"
    if value == 0:
        return "0"
    sign = "+" if signed else ""
    return f"{value:{sign}.1e}" if abs(value) < 10**-places else f"{value:{sign}.{places}f}"


def game(e: FairnessExplanation) -> str:
    """Name the game; a user's own name is kept as it is."""
    return GAMES.get(e.game, e.game)


def scale(e: FairnessExplanation) -> str:
    """Say what a group's rate measures."""
    measure, preposition = _SCALES[e.output]
    # These two read each row's own class, whatever the positive label is.
    if e.game in ("accuracy", "equalized_odds"):
        return f"{measure} {preposition} the true class"
    return f"{measure} {preposition} the class compared" if e.output == "decision" else measure


def shorten(text: str, width: int) -> str:
    """Fit text on one line, cutting the middle because related names differ at their ends."""
    text = "".join(char if char.isprintable() else " " for char in text)
    if len(text) <= width:
        return text
    tail = (width - 3) // 2
    return f"{text[: width - 3 - tail]}...{text[-tail:]}"


def title(e: FairnessExplanation, contrasts: list[int]) -> str:
    """Name the game, and the contrast if there is just one."""
    if len(contrasts) != 1 or e.contrasts[contrasts[0]] == e.game:
        return game(e)
    return f"{game(e)}: {e.contrasts[contrasts[0]]}"


def intervals(e: FairnessExplanation) -> str:
    """Say what the intervals of `e` cover, and what they leave out."""
    assert e.confidence is not None
    text = f"{100 * e.confidence:g}% confidence intervals for the sampling of people"
    return f"{text}, without Monte Carlo error" if (e.std_error > 0).any() else text


def caption(e: FairnessExplanation, *, error_bars: bool) -> list[str]:
    """Return the lines that a reader needs beside any plot of `e`."""
    lines = [f"Positive label: {e.positive_label}"]
    if e.decision_rule:
        lines.append(f"Decision rule: {e.decision_rule}")
    if e.soft_groups:
        lines.append(SOFT_GROUPS)
    if error_bars and e.confidence is not None:
        lines.append(f"Error bars: {intervals(e)}")
    elif error_bars:
        lines.append(f"Error bars: 95% Monte Carlo intervals ({Z_95} standard errors)")
    if not e.converged:
        lines.append(NOT_CONVERGED)
    return lines


def wrap(text: str, width: int, lines: int = 2) -> str:
    """Wrap at words where that fits in `lines`, and anywhere where it does not."""
    text = shorten(text, width * lines)
    parts = textwrap.wrap(text, width)
    if len(parts) > lines:
        parts = [text[start : start + width] for start in range(0, len(text), width)]
    return "\n".join(parts)
