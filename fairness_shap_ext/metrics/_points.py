"""Rows as points in a space, where identical rows with the same decision are one point."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairness_shap_ext.inputs.table import Indices, Table
from fairness_shap_ext.shapley.problem import Floats

_BUCKETS = 16  # the most one-hot columns that a text column takes in a sketch
_NUMERIC = ("integer", "floating", "mixed-integer-float", "boolean", "decimal")


@dataclass(frozen=True)
class Space:
    """The squared distance is that of the scaled numbers, plus 2 for each code that differs."""

    numbers: Floats  # (rows, numeric columns)
    scale: Floats  # (numeric columns,)
    centre: Floats  # (numeric columns,)
    codes: NDArray[np.int32]  # (rows, other columns)
    n_codes: list[int]

    @property
    def n_dimensions(self) -> int:
        """Of a sketch."""
        return len(self.scale) + sum(min(count, _BUCKETS) for count in self.n_codes)

    def sketch(self, rows: Indices) -> Floats:
        """Coordinates that give the distances, or less where a column has many codes."""
        points = np.zeros((len(rows), self.n_dimensions))
        start = len(self.scale)
        np.multiply(self.numbers[rows] - self.centre, self.scale, out=points[:, :start])
        for column, count in enumerate(self.n_codes):
            points[np.arange(len(rows)), start + self.codes[rows, column] % _BUCKETS] = 1
            start += min(count, _BUCKETS)
        return points


def read_space(table: Table, standardize: bool) -> Space:
    codes: list[Any] = []
    if isinstance(table.native, np.ndarray) and table.native.dtype.kind in "biuf":
        numbers = np.ascontiguousarray(table.native, np.float64)
    else:
        columns = []
        for position in range(table.n_columns):
            column = _as_numbers(pd.Series(table.column(position), copy=False))
            if column is None:
                codes.append(pd.factorize(table.keys(position))[0])
            else:
                columns.append(column)
        numbers = np.empty((table.n_rows, len(columns)))
        for start in range(0, table.n_rows if columns else 0, 4_096):  # turned within the cache
            numbers[start : start + 4_096].T[:] = [c[start : start + 4_096] for c in columns]
    with np.errstate(invalid="ignore", over="ignore"):
        centre = numbers.mean(axis=0)
    if len(gappy := np.flatnonzero(~np.isfinite(centre))):
        numbers = numbers.copy()
    for position in gappy.tolist():
        column = numbers[:, position]
        if np.isinf(column).any():
            raise ValueError("X has infinite values, which have no distance. Clip them first.")
        missing = np.isnan(column)
        column[missing] = centre[position] = 0 if missing.all() else column[~missing].mean()
        codes.append(missing)
    scale = np.ones(len(centre))
    if standardize:
        blocks = np.array_split(numbers, len(numbers) // 4_096 + 1)
        spread = np.sqrt(sum(((b - centre) ** 2).sum(axis=0) for b in blocks) / len(numbers))
        scale /= np.where(spread > 0, spread, 1)
    stacked = np.array(codes, np.int32).reshape(len(codes), table.n_rows).T.copy()
    return Space(numbers, scale, centre, stacked, [int(column.max()) + 1 for column in codes])


def _as_numbers(column: Any) -> Floats | None:
    """Times count in days. Categories are never numbers, whatever they are named."""
    kind = pd.api.types.infer_dtype(column)
    if kind in ("date", "datetime", "datetime64"):
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    elif kind not in _NUMERIC:
        return None
    return np.asarray(column.to_numpy(np.float64, na_value=np.nan))


def distinct(space: Space, decisions: Indices) -> tuple[Indices, Indices]:
    """A row that stands for each point, and the point of each row."""
    point = decisions
    for column in (*space.numbers.T, *space.codes.T):
        codes, values = pd.factorize(column)
        point, points = pd.factorize(point * len(values) + codes)
        if len(points) == len(point):
            break
    example = np.empty(len(points), np.intp)
    example[point] = np.arange(len(point))
    return example, point
