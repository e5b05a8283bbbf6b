"""Recognise a base model by its answers on made-up rows, which hold nobody's data."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from fairness_shap_ext.inputs.table import Table
from fairness_shap_ext.mitigation.encoding import FEWEST_ROWS
from fairness_shap_ext.models.scoring import Scorer
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.standin import agree

_ROWS = 512
_MEANS = 256  # of a column's values
_MISSING = 32  # likewise
_RARE_CODES = 200  # rows
_SAMPLE = 20_000
_MIXES = 2, 256, 32  # batches of mixed rows, the sums stored of each, and the rows in a sum
# What JSON lacks is stored as [kind, text, ...].
_KINDS: dict[str, tuple[type, Callable[[str], Any]]] = {
    "date": (datetime.date, datetime.date.fromisoformat),
    "duration": (datetime.timedelta, pd.Timedelta),
    "decimal": (Decimal, Decimal),
}


@dataclass(frozen=True)
class _Column:
    name: Any
    dtype: str  # pandas' name for it, or narwhals' for Polars and PyArrow
    values: list[Any]
    order: list[Any] | None  # of ordered categories


@dataclass(frozen=True)
class Fingerprint:
    library: str  # of the rows
    columns: list[_Column]
    scores: Floats
    sums: Floats | None = None  # of the scores of many mixes of those rows, unless they are costly

    def require_match(self, scorer: Scorer) -> None:
        try:
            cells = self.library, self.columns
            matches = agree(scorer.scores(_rows(*cells)), self.scores) and (
                self.sums is None or agree(_sums_of_mixes(scorer, *cells), self.sums)
            )
            cause = "its scores differ"
        except Exception as error:  # another model may fail in any way on this one's rows
            matches, cause = False, f"it fails on that model's rows: {error}"
        if not matches:
            raise another_model(cause)


def another_model(cause: str) -> ValueError:
    return ValueError(
        f"estimator is not the model that this repair was fitted to ({cause}). "
        "Pass that model, or fit a new repair."
    )


def take_fingerprint(scorer: Scorer, pool: Table) -> Fingerprint:
    if isinstance(pool.native, np.ndarray):
        library, dtypes = "numpy", [pool.native.dtype] * pool.n_columns
    elif isinstance(pool.native, pd.DataFrame):
        library, dtypes = "pandas", list(pool.native.dtypes)
    else:
        frame = nw.from_native(pool.native)
        library, dtypes = str(frame.implementation), frame.schema.dtypes()
    random = np.random.default_rng(0)
    sample = random.permutation(pool.n_rows)[:_SAMPLE]
    columns = []
    try:
        for position, name in enumerate(pool.names or range(pool.n_columns)):
            dtype = dtypes[position]
            values = _typical(pd.Series(pool.column(position)).iloc[sample], random)
            order = None
            if getattr(dtype, "ordered", False) or isinstance(dtype, nw.Enum):
                used = set(values)  # the whole list might name people
                order = [_plain(category) for category in dtype.categories if category in used]
                values = values if order else [None] * _ROWS
            kind = type(dtype).__name__ if isinstance(dtype, nw.dtypes.DType) else str(dtype)
            columns.append(_Column(_plain(name), kind, [*map(_plain, values)], order))
        scores = scorer.scores(_rows(library, columns))
        is_costly = scorer.model.seconds_per_row * np.prod(_MIXES) > 1
        sums = None if is_costly else _sums_of_mixes(scorer, library, columns)
    except Exception as error:
        raise ValueError(
            "A saved repair recognises its estimator by the scores of made-up rows, and those "
            f"could not be scored ({error!r}). Let the estimator take any mix of common values, "
            "or pickle the mitigator instead."
        ) from error
    return Fingerprint(library, columns, scores.astype(np.float64), sums)


def _sums_of_mixes(scorer: Scorer, library: str, columns: list[_Column]) -> Floats:
    """These meet rare combinations of values, and add little to the file."""
    n_batches, n_sums, size = _MIXES
    random = np.random.RandomState(0)  # unlike a Generator's, its stream will never change
    sums = []
    for _ in range(n_batches):
        sources = random.randint(_ROWS, size=(len(columns), n_sums * size))
        scores = scorer.scores(_rows(library, columns, sources))
        sums.append(scores.reshape(n_sums, size, -1).sum(axis=1, dtype=np.float64))
    return np.concatenate(sums)


def _typical(series: Any, random: np.random.Generator) -> list[Any]:
    """Each value that several rows share, means of several neighbouring ones, and missing ones."""
    known = series[series.notna() & ~series.isin([np.inf, -np.inf])]
    if known.empty or not pd.api.types.is_hashable(known.iloc[0]):
        return [None] * _ROWS
    codes = pd.factorize(known)[0]
    is_common = np.bincount(codes)[codes] >= FEWEST_ROWS
    common, n_rare = known[is_common], np.count_nonzero(~is_common)
    # A few rare values may be codes, whose means would be no codes at all.
    means = _averaged(known) if n_rare > min(len(common), _RARE_CODES) else []
    if common.empty and not means:  # names or identifiers
        return ["" if isinstance(known.iloc[0], str) else None] * _ROWS
    # Among objects, an encoder tells None from NaN, and the file does not.
    has_gaps = series.isna().sum() >= FEWEST_ROWS and series.dtype != object
    values = [*[None] * (_MISSING * has_gaps), *means, *common.drop_duplicates()][:_ROWS]
    # The rest follow the column's own frequencies.
    n_common = (_ROWS - len(values)) * len(common) // (len(known) if means else len(common))
    values += [*common.iloc[random.integers(len(common), size=n_common)]]
    values += [means[row] for row in random.integers(len(means), size=_ROWS - len(values))]
    return [values[row] for row in random.permutation(_ROWS)]


def _averaged(known: Any) -> list[Any]:
    """From the lowest values to the highest. No two means share a row, which could reveal it."""
    is_date = pd.api.types.infer_dtype(known) == "date"
    ordered = pd.to_datetime(known) if is_date else known.infer_objects()
    if isinstance(known.iloc[0], Decimal):
        ordered = known.astype(float)
    if ordered.dtype.kind not in "iufmM":
        return []
    ordered = ordered.sort_values()
    count = min(len(ordered) // FEWEST_ROWS, _MEANS)
    starts = np.linspace(0, len(ordered) - FEWEST_ROWS, count).astype(np.intp)
    means = [ordered.iloc[start : start + FEWEST_ROWS].mean() for start in starts]
    if is_date:
        return [mean.date() for mean in means]
    return [*map(round, means)] if ordered.dtype.kind in "iu" else means


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, tuple):
        return ["tuple", *map(_plain, value)]
    if isinstance(value, datetime.datetime):
        return ["datetime", str(value), value.tzinfo and str(value.tzinfo)]
    if isinstance(value, pd.Interval):  # its ends may be infinite, which JSON lacks too
        whole = isinstance(value.left, int | np.integer)
        return ["interval", str(value.left), str(value.right), value.closed, whole]
    kind = next((kind for kind, (cls, _) in _KINDS.items() if isinstance(value, cls)), None)
    return str(value) if kind is None else [kind, str(value)]


def _restored(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    kind, *parts = value
    if kind == "tuple":
        return tuple(map(_restored, parts))
    if kind == "datetime":
        return pd.Timestamp(parts[0]).tz_convert(parts[1]) if parts[1] else pd.Timestamp(parts[0])
    if kind == "interval":
        return pd.Interval(*map(int if parts[3] else float, parts[:2]), parts[2])
    return _KINDS[kind][1](parts[0])


def _rows(library: str, columns: list[_Column], sources: Any = None) -> Any:
    """`sources` are, for each column, the positions of the values to take; default all in turn."""
    picks = zip(columns, [slice(None)] * len(columns) if sources is None else sources, strict=True)
    if library == "numpy":
        return np.column_stack([_numpy_column(c)[rows] for c, rows in picks])
    if library == "pandas":
        parts = {_restored(c.name): _pandas_column(c).iloc[rows] for c, rows in picks}
        return pd.DataFrame({name: part.reset_index(drop=True) for name, part in parts.items()})
    if library not in ("polars", "pyarrow"):
        raise ValueError(f"Rows of {library!r} cannot be rebuilt. Fit on NumPy, pandas or Polars.")
    return nw.from_dict({c.name: _narwhals_column(c, library)[r] for c, r in picks}).to_native()


def _numpy_column(column: _Column) -> Any:
    return np.array([np.nan if v is None else _restored(v) for v in column.values], column.dtype)


def _pandas_column(column: _Column) -> Any:
    dtype: Any = column.dtype
    if column.order is not None:
        dtype = pd.CategoricalDtype([*map(_restored, column.order)], ordered=True)
    return pd.Series([*map(_restored, column.values)], dtype=dtype)


def _narwhals_column(column: _Column, library: Any) -> Any:
    series = nw.new_series(column.name, [*map(_restored, column.values)], backend=library)
    if column.order is not None:
        return series.cast(nw.Enum(column.order))
    dtype = getattr(nw, column.dtype)
    has_options = dtype.is_nested() or dtype.is_decimal() or dtype.is_temporal()
    return series if has_options else series.cast(dtype)  # the values bring their own zone
