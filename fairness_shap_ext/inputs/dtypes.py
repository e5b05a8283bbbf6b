"""Put a column of X and the same column of the background into one dtype, matching by value."""

from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

# A cast from one of these kinds to another would invent values, so it is refused.
_KINDS = {
    "string": "text",
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "boolean"), "numbers"),
    **dict.fromkeys(("date", "datetime", "datetime64"), "times"),
    **dict.fromkeys(("timedelta", "timedelta64"), "durations"),
}


def plain_column(series: nw.Series[Any]) -> Any:
    """A NumPy array where that holds the values faithfully, and otherwise a pandas Series."""
    series = _decoded(series)
    dtype = series.dtype
    if dtype.is_nested() or dtype == nw.Date:
        return pd.Series(series.to_list(), dtype=object)
    if dtype.is_integer() and series.null_count():
        whole, missing = series.fill_null(0).to_numpy(), series.is_null().to_numpy()
        return pd.Series(pd.arrays.IntegerArray(whole, missing))
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return pd.Series(series.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return series.to_numpy()


def _decoded(series: nw.Series[Any]) -> nw.Series[Any]:
    """Arrow's dictionary arrays hold values of any type, which narwhals does not report."""
    if series.dtype != nw.Categorical or not series.implementation.is_pyarrow():
        return series
    native = series.to_native()
    values: nw.Series[Any] = nw.from_native(native.cast(native.type.value_type), series_only=True)
    return values.alias(series.name)


def stack_series(ours: Any, theirs: Any, name: str) -> Any:
    """Join two columns by value, in the first one's dtype wherever that loses nothing."""
    if isinstance(theirs.dtype, pd.CategoricalDtype):
        theirs = pd.Series(np.asarray(theirs))
    if isinstance(ours.dtype, pd.CategoricalDtype):
        present = pd.Index(theirs.dropna().unique())
        unseen = present[~present.isin(ours.cat.categories)]
        if len(unseen):
            _require_same_kind(name, ours.cat.categories, unseen)
            ours = ours.cat.add_categories(unseen)
        codes = ours.cat.categories.get_indexer(theirs)
        theirs = pd.Series(pd.Categorical.from_codes(codes, dtype=ours.dtype))
    elif ours.dtype != theirs.dtype:
        _require_same_kind(name, ours, theirs)
        if theirs.isna().all() and ours.dtype.kind not in "biu":
            theirs = pd.Series(index=theirs.index, dtype=ours.dtype)
        elif ours.isna().all() and _kind(theirs) != "numbers":
            ours = pd.Series(index=ours.index, dtype=theirs.dtype)
        elif pd.api.types.is_numeric_dtype(ours):
            ours, theirs = _in_common_number_type(ours, pd.to_numeric(theirs))
        else:
            narrowed = theirs.astype(ours.dtype)
            if theirs.dtype.kind in "mM" and not narrowed.astype(theirs.dtype).equals(theirs):
                ours = ours.astype(theirs.dtype)  # the finer unit of time
            else:
                theirs = narrowed
    return pd.concat([ours, theirs], ignore_index=True)


def _in_common_number_type(ours: Any, theirs: Any) -> tuple[Any, Any]:
    nullable = not isinstance(ours.dtype, np.dtype)
    if nullable or not theirs.hasnans or ours.dtype.kind == "f":
        try:
            with np.errstate(over="ignore"):
                narrowed = theirs.astype(ours.dtype)
            if narrowed.astype(float).equals(theirs.astype(float)):
                return ours, narrowed
        except (TypeError, ValueError):
            pass  # pandas refuses the lossy casts that NumPy makes in silence
    wide = "Float64" if nullable else "float64"
    return ours.astype(wide), theirs.astype(wide)


def _kind(column: Any) -> str | None:
    present = pd.Series(column).dropna()
    if present.empty:
        return None
    kind = _KINDS.get(pd.api.types.infer_dtype(present))
    if kind == "times" and getattr(present.iloc[0], "tzinfo", None):
        return "times with a time zone"
    return kind


def _require_same_kind(name: str, ours: Any, theirs: Any) -> None:
    kinds = _kind(ours), _kind(theirs)
    if None not in kinds and kinds[0] != kinds[1]:
        raise TypeError(
            f"Column {name!r} holds {kinds[0]} in the rows to explain but {kinds[1]} in "
            "background. Prepare both in the same way."
        )


def in_common_dtype(
    ours: nw.Series[Any], theirs: nw.Series[Any]
) -> tuple[nw.Series[Any], nw.Series[Any]]:
    """As `stack_series`, for two columns of one other library; the caller joins them."""
    if ours.implementation.is_pyarrow():
        return _in_common_arrow_type(ours, theirs)
    return _in_common_dtype(ours, theirs)


def _in_common_arrow_type(
    ours: nw.Series[Any], theirs: nw.Series[Any]
) -> tuple[nw.Series[Any], nw.Series[Any]]:
    """Arrow has several types for each of narwhals', and joins only identical ones."""
    pa = nw.get_native_namespace(ours)
    original = ours.to_native().type
    if theirs.to_native().type == original and ours.dtype != nw.Categorical:
        return ours, theirs
    first, second = (s.to_native() for s in _in_common_dtype(_decoded(ours), _decoded(theirs)))
    joined = pa.chunked_array([*first.chunks, *second.cast(first.type).chunks], first.type)
    if pa.types.is_dictionary(original):
        # X's own dictionary comes first, so that its codes keep their meaning.
        known = ours.to_native().combine_chunks().dictionary.cast(first.type)
        coded = pa.concat_arrays([known, *joined.chunks]).dictionary_encode()[len(known) :]
        fits = len(coded.dictionary) <= 2 ** (original.index_type.bit_width - 1)
        codes = coded.indices.cast(original.index_type) if fits else coded.indices
        joined = pa.chunked_array(
            [pa.DictionaryArray.from_arrays(codes, coded.dictionary, ordered=original.ordered)]
        )
    whole = nw.from_native(joined, series_only=True).alias(ours.name)
    return whole[: len(ours)], whole[len(ours) :]


def _in_common_dtype(
    ours: nw.Series[Any], theirs: nw.Series[Any]
) -> tuple[nw.Series[Any], nw.Series[Any]]:
    if ours.dtype == theirs.dtype:
        return ours, theirs
    if theirs.null_count() == len(theirs):
        return ours, _nulls_like(ours, len(theirs))
    _require_same_kind(ours.name, plain_column(ours), plain_column(theirs))
    numeric = [s.dtype.is_numeric() or s.dtype == nw.Boolean for s in (ours, theirs)]
    if all(numeric):
        narrowed = _narrowed(theirs, ours, lambda s: s.cast(nw.Float64).to_numpy())
        if narrowed is not None:
            return ours, narrowed
        wide = nw.Int64 if ours.dtype.is_integer() and theirs.dtype.is_integer() else nw.Float64
        return ours.cast(wide), theirs.cast(wide)
    if ours.null_count() == len(ours) and (any(numeric) or ours.dtype == nw.Unknown):
        return _nulls_like(theirs, len(ours)), theirs
    if ours.dtype.is_temporal() and theirs.dtype.is_temporal():
        narrowed = _narrowed(theirs, ours, lambda s: s.cast(theirs.dtype).to_numpy())
        return (ours.cast(theirs.dtype), theirs) if narrowed is None else (ours, narrowed)
    dtype = ours.dtype
    if isinstance(dtype, nw.Enum):
        present = theirs.cast(nw.String).drop_nulls().unique(maintain_order=True).to_list()
        dtype = nw.Enum(dict.fromkeys([*dtype.categories, *present]))
        return ours.cast(nw.String).cast(dtype), theirs.cast(nw.String).cast(dtype)
    return ours, theirs.cast(dtype)


def _narrowed(
    series: nw.Series[Any], like: nw.Series[Any], values: Callable[[nw.Series[Any]], Any]
) -> nw.Series[Any] | None:
    """`series` in the dtype of `like`, or None if that changes its `values`."""
    try:
        narrowed = series.cast(like.dtype)
    except Exception:  # out of range; Polars' own errors share no other base with Arrow's
        return None
    return narrowed if np.array_equal(values(narrowed), values(series), equal_nan=True) else None


def _nulls_like(series: nw.Series[Any], length: int) -> nw.Series[Any]:
    nulls = [None] * length
    return nw.new_series(series.name, nulls, series.dtype, backend=series.implementation)
