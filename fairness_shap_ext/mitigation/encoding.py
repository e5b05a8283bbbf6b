"""Turn the columns that a perturbation may read into numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_ext.inputs.grouped import follows
from fairness_shap_ext.inputs.people import Levels
from fairness_shap_ext.inputs.table import Indices, Table
from fairness_shap_ext.shapley.problem import Floats

MAX_CATEGORIES = 60
FEWEST_ROWS = 5  # a rarer value is never stored, so a saved repair names nobody
_GLANCE = 500
_TILE_ROWS = 256
_SAME = 0.999  # a correlation that rounding cannot break
_NUMBERS = ("integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty")
_TIMES = ("date", "datetime", "datetime64")


@dataclass(frozen=True)
class Inputs:
    """What a correction is given for some rows."""

    logits: Floats  # (rows, classes - 1), of the base model
    features: Floats  # (features, rows); NaN where missing, and codes for categories
    groups: Floats | None  # (rows, groups) membership, where the group is read

    def of(self, rows: Indices | slice) -> "Inputs":
        groups = None if self.groups is None else self.groups[rows]
        return Inputs(self.logits[rows], self.features[:, rows], groups)


@dataclass(frozen=True)
class Feature:
    column: int  # of X, as it was in fitting
    categories: list[str] | None  # None for numbers; any other text counts as missing


def describe_features(table: Table, columns: Sequence[int]) -> list[Feature]:
    features = []
    for column in columns:
        values, categories = table.column(column), None
        if _as_numbers(values) is None or (values.dtype == object and pd.isna(values).all()):
            codes, names = _as_text(values)
            counts = pd.Series(np.bincount(codes + 1, minlength=len(names) + 1)[1:], names)
            common = counts.groupby(level=0).sum().nlargest(MAX_CATEGORIES)
            categories = sorted(common.index[common >= FEWEST_ROWS])
        features.append(Feature(column, categories))
    return features


def encode(features: Sequence[Feature], table: Table, positions: Sequence[int]) -> Floats:
    """`positions` say where each feature stands in this table."""
    encoded = np.empty((len(features), table.n_rows))
    native = table.native
    is_numeric = isinstance(native, np.ndarray) and native.dtype.kind in "biuf"
    if is_numeric and all(feature.categories is None for feature in features):
        # Column by column, a wide array would be read from memory once for each.
        for start in range(0, table.n_rows, _TILE_ROWS):
            rows = slice(start, start + _TILE_ROWS)
            encoded[:, rows] = native[rows].take(np.asarray(positions, np.intp), axis=1).T
    else:
        _encode_columns(features, table, positions, encoded)
    encoded[np.isinf(encoded)] = np.nan
    return encoded


def _encode_columns(
    features: Sequence[Feature], table: Table, positions: Sequence[int], encoded: Floats
) -> None:
    for row, feature, position in zip(encoded, features, positions, strict=True):
        if feature.categories == []:  # no value was common enough to learn from
            row[:] = np.nan
            continue
        values = table.column(position)
        numbers = _as_numbers(values)
        is_text = feature.categories is not None
        may_mix = is_text and values.dtype == object  # a few of its rows may hold numbers alone
        if is_text == (numbers is not None) and not (may_mix or pd.isna(values).all()):
            raise TypeError(
                f"Column {table.labels[position]!r} holds {'numbers' if is_text else 'text'}, but "
                f"held {'text' if is_text else 'numbers'} in fitting. Prepare it in the same way."
            )
        if is_text:
            codes, names = _as_text(values)
            found = np.append(pd.Index(feature.categories, object).get_indexer(names), -1)
            row[:] = np.where(found < 0, np.nan, found)[codes]
        else:
            row[:] = np.nan if numbers is None else numbers


def gives_group_away(table: Table, column: int, groups: Levels) -> bool:
    """Whether the column only recodes the group, or the group can be read off it."""
    known = np.flatnonzero(groups.codes >= 0)
    if not groups.is_certain and _is_a_probability(table.column(column), groups, known):
        return True
    for rows in (known[:: len(known) // _GLANCE + 1], known):  # a glance clears most columns
        keys, codes = table.keys(column)[rows], groups.keys[rows]
        # Where no two rows have the same probabilities, any column would seem to recode them.
        recodes, reveals = groups.is_certain and follows(keys, codes), follows(codes, keys)
        if not (recodes or reveals):
            return False
    n_values = len(pd.unique(keys))
    # With few rows to a value, any column would seem to reveal the group.
    return n_values > 1 and (recodes or n_values * 2 * FEWEST_ROWS <= len(known))


def _is_a_probability(values: Any, groups: Levels, known: Indices) -> bool:
    """Whether the column repeats one group's probabilities, on any scale."""
    numbers, rows = _as_numbers(values), known[:: len(known) // _GLANCE + 1]
    if numbers is None or groups.membership is None:
        return False
    with np.errstate(all="ignore"):  # a constant or a missing value makes NaN, which is no match
        alike = np.corrcoef(numbers[rows], groups.membership[rows].T)[0, 1:]
    return bool((np.abs(alike) > _SAME).any())


def _as_numbers(values: Any) -> Floats | None:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return np.asarray(values)
    series = pd.Series(values)
    if isinstance(series.dtype, pd.CategoricalDtype):
        numbers = _as_numbers(series.cat.categories)
        return None if numbers is None else np.append(numbers, np.nan)[series.cat.codes]
    kind = pd.api.types.infer_dtype(series)
    if kind in _TIMES:
        series, kind = pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC"), "timedelta"
    if kind.startswith("timedelta"):
        series, kind = pd.to_timedelta(series).dt.total_seconds(), "floating"
    return series.to_numpy(np.float64, na_value=np.nan) if kind in _NUMBERS else None


def _as_text(values: Any) -> tuple[Any, list[str]]:
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:  # lists and the like
        codes, distinct = pd.factorize(pd.Series(values).map(str))
    return codes, [str(value) for value in distinct]
