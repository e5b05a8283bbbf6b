"""Reduce rows to a small table of weighted counts, which add over any split of the rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairness_shap_ext.inputs.people import Levels
from fairness_shap_ext.metrics._rows import Rows
from fairness_shap_ext.shapley.problem import Floats

_EVERYONE = "all rows"


@dataclass(frozen=True)
class Counts:
    """The weight of each group's rows, by label. Every array is (groups, labels)."""

    groups: list[Any]  # sorted
    labels: list[Any]  # sorted
    decided: Floats  # rows that were given the label
    actual: Floats  # rows that truly have it; 0 without true labels
    correct: Floats  # rows that have it and were given it
    title: str | None  # of the groups; None where all rows were counted as one


def count(y: Any, y_pred: Any, sensitive_features: Any, sample_weight: Any) -> Counts:
    """Count some rows. What only all rows can show, such as a lone group, is left to the measure."""
    rows = Rows(y_pred, "y_pred")
    decisions, weights = rows.labels(y_pred, "y_pred"), rows.weights(sample_weight)
    truth = None if y is None else rows.labels(y, "y")
    if sensitive_features is None:
        groups, title = Levels(np.zeros(len(decisions.codes), np.intp), [_EVERYONE]), None
    else:
        groups = rows.groups(sensitive_features, weights)
        title = groups.title
    labels = _in_order([*decisions.values, *(truth.values if truth else ())])
    first_cell = (groups.codes + 1) * len(labels)  # rows of no known group fill a spare line
    size = (len(groups.values) + 1) * len(labels)

    def cells(given: Levels) -> Any:
        return first_cell + _positions(given.values, labels)[given.codes]

    def tally(cell: Any, weight: Any) -> Floats:
        return np.bincount(cell, weight, size).reshape(-1, len(labels))[1:].astype(np.float64)

    decided_cells = cells(decisions)
    decided = tally(decided_cells, weights)
    actual = correct = np.zeros_like(decided)
    if truth is not None:
        true_cells = cells(truth)
        right = true_cells == decided_cells
        actual = tally(true_cells, weights)
        correct = tally(true_cells, right if weights is None else right * weights)
    return Counts(groups.values, labels, decided, actual, correct, title)


def total(parts: Sequence[Counts]) -> Counts:
    """The counts of all the parts' rows. A part may lack any group or label."""
    groups = _in_order(group for part in parts for group in part.groups)
    labels = _in_order(label for part in parts for label in part.labels)
    sums = np.zeros((3, len(groups), len(labels)))
    for part in parts:
        lines, columns = np.ix_(_positions(part.groups, groups), _positions(part.labels, labels))
        sums[:, lines, columns] += (part.decided, part.actual, part.correct)
    return Counts(groups, labels, sums[0], sums[1], sums[2], parts[0].title)


def _in_order(values: Iterable[Any]) -> list[Any]:
    distinct = list(dict.fromkeys(values))
    try:
        return sorted(distinct)
    except TypeError:
        return sorted(distinct, key=repr)


def _positions(values: list[Any], among: list[Any]) -> Any:
    position = {value: number for number, value in enumerate(among)}
    return np.array([position[value] for value in values], np.intp)
