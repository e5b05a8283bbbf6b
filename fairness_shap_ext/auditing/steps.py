"""What the optional steps of an audit share: their inputs, and a way to give up or remark."""

from __future__ import annotations

import inspect
import re
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fairness_shap_ext.auditing.decisions import Decisions
from fairness_shap_ext.auditing.findings import Alternatives, Drivers, Refit
from fairness_shap_ext.auditing.gaps import GameRows
from fairness_shap_ext.auditing.groupings import Grouping
from fairness_shap_ext.explanation.subject import Subject
from fairness_shap_ext.games import Game
from fairness_shap_ext.inputs.messages import SETTINGS_LOCK, warn
from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.problem import Floats

if TYPE_CHECKING:
    from fairness_shap_ext.auditing.reasons import Reasons

_FEWEST_ROWS = 100


class Skipped(Exception):
    """A step cannot be done. The message tells the report's reader why."""


@dataclass
class Investigation:
    """What the steps found, or why they were skipped."""

    drivers: Drivers | None = None
    refit: Refit | None = None
    alternatives: Alternatives | None = None
    reasons: Reasons | None = None
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Case:
    """A model and its measured decisions."""

    model: Any  # as the user gave it
    subject: Subject
    decisions: Decisions
    groupings: list[Grouping]
    game: Game
    rows: GameRows
    threshold: float | None
    seed: int

    @cached_property
    def _shuffled(self) -> Indices:
        """Any first part of this order holds each group and label in proportion."""
        labels, groups = self.decisions.classes.of_row, self.decisions.groups
        if labels is None:
            raise Skipped("It needs the true outcomes, which were not given.")
        rng = np.random.default_rng(self.seed)
        rows = rng.permutation(np.flatnonzero(self.decisions.weights))
        if len(rows) < _FEWEST_ROWS:
            raise Skipped(f"It needs {_FEWEST_ROWS} rows or more, so that some can be held out.")
        cells = ((groups.codes + 1) * len(self.decisions.classes.values) + labels)[rows]
        order, sizes = np.argsort(cells, kind="stable"), np.bincount(cells)
        cells = cells[order]
        ranks = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[cells]
        return rows[order[np.argsort((ranks + 0.5) / sizes[cells], kind="stable")]]

    def split(self, most_fitted: int, most_held_out: int) -> tuple[Indices, Indices]:
        """Rows to fit on, and other rows to measure on: half each, up to the limits."""
        rows = self._shuffled
        n_fitted = min(len(rows) // 2, most_fitted)
        return np.sort(rows[:n_fitted]), np.sort(rows[n_fitted : n_fitted + most_held_out])

    def correct(self, decided: Floats, rows: Indices) -> Floats:
        """Whether each of these rows' decisions matches its label."""
        labels = self.decisions.classes.of_row
        assert labels is not None
        return decided[np.arange(len(rows)), labels[rows]]


def first_sentence(message: object) -> str:
    """The finding, without the advice to a programmer that follows it."""
    return re.split(r"(?<=\.) (?=[A-Z])", str(message), maxsplit=1)[0]


@contextmanager
def remarks(notes: list[str]) -> Iterator[None]:
    """Put this library's warnings in the report, where its reader will see them."""
    others: dict[str, tuple[Any, ...]] = {}

    def sort(message: Any, category: Any, filename: str, line: int, *_: Any) -> None:
        if not _from_this_library():
            others.setdefault(str(message), (message, category, filename, line))
        elif (note := first_sentence(message)) not in notes:
            notes.append(note)

    try:
        with SETTINGS_LOCK, warnings.catch_warnings(action="always", category=UserWarning):
            warnings.showwarning = sort  # type: ignore[assignment]
            yield
    finally:
        for other in others.values():  # now under the user's own filters
            warnings.warn_explicit(*other)


def _from_this_library() -> bool:
    """A model's own warning may quote a row."""
    return any(
        frame.f_code is warn.__code__ for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
