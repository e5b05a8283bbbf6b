"""Reduce rows to a small table of weighted counts, which add over any split of the rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_ext.inputs.dask_collections import is_dask, on_dask
from fairness_shap_ext.inputs.people import Levels
from fairness_shap_ext.inputs.table import Indices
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
    """Count some rows. Faults that only all rows can show are left to the measure."""
    if any(map(is_dask, (y, y_pred, sensitive_features, sample_weight))):
        counts: Counts = on_dask("measuring").count(y, y_pred, sensitive_features, sample_weight)
        return counts
    rows = Rows(y, "y") if isinstance(y, pd.Series) else Rows(y_pred, "y_pred")
    decisions, weights = rows.labels(y_pred, "y_pred"), rows.weights(sample_weight)
    truth = None if y is None else rows.labels(y, "y")
    if sensitive_features is None:
        groups, title = Levels(np.zeros(len(decisions.codes), np.intp), [_EVERYONE]), None
    else:
        groups = rows.groups(sensitive_features, weights)
        title = groups.title
    labels = _in_order([*decisions.values, *(truth.values if truth else ())])

    def recoded(levels: Levels) -> Indices:
        if levels.values == labels:
            return levels.codes
        return np.asarray(_positions(levels.values, labels)[levels.codes])

    given = recoded(decisions)
    decided = _tally(groups, given, len(labels), weights)
    actual = correct = np.zeros_like(decided)
    if truth is not None:
        true = recoded(truth)
        # One pass counts both, with the right decisions in a second set of columns.
        both = _tally(groups, true + len(labels) * (true == given), 2 * len(labels), weights)
        wrong, correct = np.hsplit(both, 2)
        actual = wrong + correct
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


def _tally(groups: Levels, columns: Indices, n_columns: int, weights: Floats | None) -> Floats:
    if groups.membership is not None:
        shares = groups.membership.T * (1 if weights is None else weights)
        return np.reshape([np.bincount(columns, s, n_columns) for s in shares], (-1, n_columns))
    cells = groups.codes + 1  # rows of no known group fill a spare line
    cells *= n_columns
    cells += columns
    sums = np.bincount(cells, weights, (len(groups.values) + 1) * n_columns)
    return sums.reshape(-1, n_columns)[1:].astype(np.float64)


def _in_order(values: Iterable[Any]) -> list[Any]:
    distinct = list(dict.fromkeys(values))
    try:
        return sorted(distinct)
    except TypeError:
        return sorted(distinct, key=repr)


def _positions(values: list[Any], among: list[Any]) -> Any:
    position = {value: number for number, value in enumerate(among)}
    return np.array([position[value] for value in values], np.intp)
