"""Recognise a base model by its answers on made-up rows, which hold nobody's data."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from fairness_shap_ext.inputs.table import Table
from fairness_shap_ext.mitigation.encoding import FEWEST_ROWS
from fairness_shap_ext.models.scoring import Scorer
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.standin import agree

_ROWS = 256
_SAMPLE = 5_000
_TIMES = ("date", "datetime", "datetime64")


@dataclass(frozen=True)
class _Column:
    name: str | int
    dtype: str  # pandas' name for it, or narwhals' outside pandas and NumPy
    values: list[Any]  # times are ISO text
    is_time: bool
    categories: list[Any] | None


@dataclass(frozen=True)
class Fingerprint:
    library: str  # of the rows
    columns: list[_Column]
    scores: Floats

    def require_match(self, scorer: Scorer) -> None:
        try:
            matches = agree(scorer.scores(_rows(self.library, self.columns)), self.scores)
            cause = "its scores differ"
        except Exception as error:  # another model may fail in any way on this one's rows
            matches, cause = False, f"it fails on that model's rows: {error}"
        if not matches:
            raise ValueError(
                f"estimator is not the model that this repair was fitted to ({cause}). "
                "Pass that model, or fit a new repair."
            )


def take_fingerprint(scorer: Scorer, pool: Table) -> Fingerprint:
    random = np.random.default_rng(0)
    sample = random.permutation(pool.n_rows)[:_SAMPLE]
    frame = (
        None if isinstance(pool.native, np.ndarray | pd.DataFrame) else nw.from_native(pool.native)
    )
    columns = []
    for position, name in enumerate(pool.names or range(pool.n_columns)):
        series = pd.Series(pool.column(position)).iloc[sample]
        dtype: Any = series.dtype if frame is None else frame.schema[name]
        if isinstance(pool.native, np.ndarray):
            dtype = pool.native.dtype
        listed = getattr(dtype, "categories", None)
        is_time = pd.api.types.infer_dtype(series) in _TIMES
        values = [_plain(v) for v in _typical(series, random)]
        categories = None if listed is None else [*map(_plain, listed)]
        kind = str(dtype) if frame is None else type(dtype).__name__
        columns.append(_Column(_plain(name), kind, values, is_time, categories))
    library = type(pool.native).__module__.partition(".")[0] if frame is not None else "pandas"
    library = "numpy" if isinstance(pool.native, np.ndarray) else library
    return Fingerprint(library, columns, scorer.scores(_rows(library, columns)).astype(np.float64))


def _typical(series: Any, random: np.random.Generator) -> list[Any]:
    """Values that many rows share, or else the means of a few neighbouring ones."""
    known = series.dropna()
    if known.empty:
        return [None] * _ROWS
    if not all(map(pd.api.types.is_hashable, known.iloc[:1])):
        known = known.map(str)
    common = known[known.map(known.value_counts()).astype(int).to_numpy() >= FEWEST_ROWS]
    numbers = known.infer_objects()
    if 2 * len(common) < len(known) and numbers.dtype.kind in "iufM":
        ordered = numbers.sort_values()
        starts = random.integers(max(len(ordered) - FEWEST_ROWS + 1, 1), size=_ROWS)
        means = [ordered.iloc[start : start + FEWEST_ROWS].mean() for start in starts]
        return [*map(round, means)] if numbers.dtype.kind in "iu" else means
    if common.empty and pd.api.types.infer_dtype(known) == "string" and known.nunique() > 20:
        return [""] * _ROWS  # names or identifiers
    return list(
        (known if common.empty else common).sample(_ROWS, replace=True, random_state=random)
    )


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else str(value)


def _rows(library: str, columns: list[_Column]) -> Any:
    if library == "numpy":
        cells = [[np.nan if v is None else v for v in column.values] for column in columns]
        return np.array(cells, columns[0].dtype).T.copy()
    if library == "pandas":
        return pd.DataFrame({column.name: _pandas_column(column) for column in columns})
    if library not in ("polars", "pyarrow"):
        raise ValueError(f"Rows of {library!r} cannot be rebuilt. Fit on NumPy, pandas or Polars.")
    series = {str(column.name): _narwhals_column(column, library) for column in columns}
    return nw.from_dict(series, backend=nw.Implementation.from_string(library)).to_native()


def _values(column: _Column) -> list[Any]:
    return (
        list(pd.to_datetime(column.values, format="ISO8601")) if column.is_time else column.values
    )


def _pandas_column(column: _Column) -> Any:
    if column.categories is not None:
        return pd.Categorical(column.values, column.categories)
    if column.is_time and column.dtype.startswith("datetime64"):
        times = pd.to_datetime(column.values, format="ISO8601", utc="," in column.dtype)
        return pd.Series(times.floor("s")).astype(column.dtype)
    return pd.Series(_values(column), dtype=column.dtype)


def _narwhals_column(column: _Column, library: str) -> Any:
    dtype = getattr(nw, column.dtype) if column.categories is None else nw.Enum(column.categories)
    backend = nw.Implementation.from_string(library)
    return nw.new_series(str(column.name), _values(column), backend=backend).cast(dtype)
