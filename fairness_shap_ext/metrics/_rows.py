"""Read the arguments of a measure, each of which gives a value for every row."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_ext.inputs.columns import one_column, read_columns
from fairness_shap_ext.inputs.dask_collections import refuse_dask
from fairness_shap_ext.inputs.messages import listing, warn
from fairness_shap_ext.inputs.people import MAX_LEVELS, Levels, read_levels, read_people
from fairness_shap_ext.inputs.table import ArrayTable, Indices, PandasTable, Table
from fairness_shap_ext.shapley.problem import Floats


class Rows:
    """The rows of a measure's first argument, which its other arguments must match."""

    def __init__(self, first: Any, name: str) -> None:
        refuse_dask(first, name)
        if isinstance(first, str) or not hasattr(first, "__len__"):
            raise TypeError(f"{name} is a {type(first).__name__}. Pass one value for each row.")
        if not len(first):
            raise ValueError(f"{name} is empty. Pass at least one row.")
        self._table: Table = ArrayTable(np.empty((len(first), 0)), None)
        if isinstance(first, pd.Series | pd.DataFrame):  # others' indexes are checked against it
            self._table = PandasTable(pd.DataFrame(index=first.index))
        self._table.argument = name

    def weights(self, sample_weight: Any) -> Floats | None:
        """The weights at their own scale, which matters to smoothing and to sums of parts."""
        if sample_weight is None:
            return None
        self._require_values(sample_weight, "sample_weight")
        weights = read_people(self._table, sample_weight=sample_weight).weights
        if weights is None:  # they are all alike
            column = one_column(sample_weight, self._table, "sample_weight")[0]
            return np.asarray(column, np.float64)
        return weights

    def groups(self, sensitive_features: Any, weights: Floats | None) -> Levels:
        groups = _binary(sensitive_features) if self._is_plain(sensitive_features) else None
        if groups is None:
            self._require_values(sensitive_features, "sensitive_features")
            groups = read_levels(sensitive_features, self._table, "sensitive_features")
        if weights is not None and not weights.all():
            groups = groups.among(weights > 0)
        groups.require_informative()
        return groups

    def labels(self, given: Any, argument: str) -> Levels:
        """Class labels, in no set order. Scores are refused."""
        advice = f"Pass class labels, such as {argument}=scores > 0.5."
        columns = self._columns(given, argument)
        if len(columns) != 1:
            raise ValueError(f"{argument} has {len(columns)} columns, as scores do. {advice}")
        if binary := _binary(columns[0]):
            return binary
        codes, uniques = pd.factorize(columns[0])
        if missing := np.count_nonzero(codes < 0):
            raise ValueError(f"{argument} has {missing:,} missing labels. Drop those rows.")
        values = [v.item() if isinstance(v, np.generic) else v for v in uniques[:MAX_LEVELS]]
        if scores := [v for v in values if isinstance(v, Real) and v % 1 != 0]:
            raise ValueError(f"{argument} holds scores, such as {scores[0]:.3g}. {advice}")
        if len(uniques) > MAX_LEVELS:
            raise ValueError(f"{argument} has {len(uniques):,} distinct values. {advice}")
        return Levels(codes, [int(v) if isinstance(v, float) else v for v in values])

    def scores(self, given: Any) -> Floats:
        """(rows, columns). The probabilities of two classes are one column, the second's."""
        columns = self._columns(given, "scores")
        try:
            scores = np.column_stack([np.asarray(column, np.float64) for column in columns])
        except (TypeError, ValueError) as error:
            raise TypeError(f"scores is not numeric ({error}). Pass the model's scores.") from error
        if not np.isfinite(scores).all():
            bad = np.count_nonzero(~np.isfinite(scores))
            raise ValueError(f"scores has {bad:,} missing or infinite values. Drop those rows.")
        if len(columns) == 2 and np.abs(scores[:, 0] + scores[:, 1] - 1).max() < 1e-3:
            return scores[:, 1:]
        return scores

    def _is_plain(self, given: Any) -> bool:
        """The shared readers would find nothing to do, and take longer than a measure to see it."""
        is_numbers = type(given) is np.ndarray and given.dtype.kind in "biuf"
        return is_numbers and given.dtype.isnative and given.shape == (self._table.n_rows,)

    def _columns(self, given: Any, argument: str) -> list[Any]:
        if self._is_plain(given):
            return [given]
        self._require_values(given, argument)
        return read_columns(given, self._table, argument, may_list_names=False)[0]

    def _require_values(self, given: Any, argument: str) -> None:
        refuse_dask(given, argument)
        if given is None or isinstance(given, str | int):
            raise TypeError(
                f"{argument} is {given!r}. Pass one value for each row of {self._table.argument}; "
                "a measure has no frame in which to look up a column's name."
            )


def _binary(column: Any) -> Levels | None:
    """A column of zeros and ones is its own codes, and needs no hashing."""
    if not isinstance(column.dtype, np.dtype) or column.dtype.kind not in "biu":
        return None
    array = np.asarray(column)
    values = [array.min().item(), array.max().item()]
    return Levels(array.astype(np.intp, copy=False), values) if values == [0, 1] else None


def require_two(groups: Sequence[Any]) -> None:
    if len(groups) < 2:
        found = f"only the group {listing(groups)}" if groups else "no known group"
        raise ValueError(
            f"sensitive_features has {found}: any other is empty, missing or of weight 0. "
            "Pass rows of at least two groups."
        )


@dataclass(frozen=True)
class Sample:
    """One group's scores."""

    group: Any
    scores: Floats  # (rows, columns), or (rows,) in rising order once sorted
    weights: Floats | None

    def sorted(self) -> "Sample":
        if self.scores.shape[1] != 1:
            raise ValueError(
                f"scores has {self.scores.shape[1]} columns. Pass one score for each row, such "
                "as the probability of one class."
            )
        if self.weights is None:
            return Sample(self.group, np.sort(self.scores[:, 0]), None)
        order = np.argsort(self.scores[:, 0])
        return Sample(self.group, self.scores[order, 0], self.weights[order])


def read_samples(
    scores: Any, sensitive_features: Any, sample_weight: Any, *, may_be_soft: bool = True
) -> list[Sample]:
    rows = Rows(scores, "scores")
    numbers, weights = rows.scores(scores), rows.weights(sample_weight)
    groups = rows.groups(sensitive_features, weights)
    require_two(groups.values)
    if groups.membership is not None:
        if not may_be_soft:
            raise TypeError(
                "sensitive_features holds probabilities, but this measure needs each row's own "
                "group. Pass known groups, or use ks_statistic."
            )
        shares = groups.membership.T * (1 if weights is None else weights)
        return [
            Sample(group, numbers[share > 0], share[share > 0])
            for group, share in zip(groups.values, shares, strict=True)
        ]
    return [
        Sample(group, numbers.take(members, axis=0), None if weights is None else weights[members])
        for group, members in zip(groups.values, _members(groups), strict=True)
    ]


def warn_if_constant(samples: list[Sample]) -> None:
    first = samples[0].scores[0]
    if all((s.scores[-1] == first).all() and (s.scores == first).all() for s in samples):
        warn(
            f"The scores are constant, at {listing(np.ravel(first).tolist())}, so no group can "
            "differ from another. Check that they are the model's outputs."
        )


def _members(groups: Levels) -> list[Indices]:
    if len(groups.values) == 2:
        return [np.flatnonzero(groups.codes == code) for code in range(2)]
    order = np.argsort(groups.codes.astype(np.int16), kind="stable")  # a radix sort
    return np.split(order, np.cumsum(np.bincount(groups.codes + 1))[:-1])[1:]
