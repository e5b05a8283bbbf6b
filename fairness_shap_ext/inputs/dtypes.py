"""Put a column of X and the same column of the background into one dtype, matching by value."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd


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
        if pd.api.types.is_numeric_dtype(ours):
            ours, theirs = _in_common_number_type(ours, pd.to_numeric(theirs))
        else:
            theirs = theirs.astype(ours.dtype)
    return pd.concat([ours, theirs], ignore_index=True)


def _in_common_number_type(ours: Any, theirs: Any) -> tuple[Any, Any]:
    nullable = not isinstance(ours.dtype, np.dtype)
    if nullable or not theirs.hasnans or ours.dtype.kind == "f":
        try:
            narrowed = theirs.astype(ours.dtype)
            if narrowed.astype(float).equals(theirs.astype(float)):
                return ours, narrowed
        except (TypeError, ValueError):
            pass  # pandas refuses the lossy casts that NumPy makes in silence
    wide = "Float64" if nullable else "float64"
    return ours.astype(wide), theirs.astype(wide)


def _require_same_kind(name: str, ours: Any, theirs: Any) -> None:
    kinds = [pd.api.types.infer_dtype(values) for values in (ours, theirs)]
    if "empty" not in kinds and kinds.count("string") == 1 and "mixed" not in "".join(kinds):
        raise _mismatch(name, *kinds)


def in_common_dtype(
    ours: nw.Series[Any], theirs: nw.Series[Any]
) -> tuple[nw.Series[Any], nw.Series[Any]]:
    if ours.dtype == theirs.dtype or theirs.null_count() == len(theirs):
        return ours, theirs.cast(ours.dtype)
    numeric = [s.dtype.is_numeric() or s.dtype == nw.Boolean for s in (ours, theirs)]
    if all(numeric):
        narrowed = theirs.cast(ours.dtype) if ours.dtype.is_float() else None
        whole = ours.dtype.is_integer() and not theirs.dtype.is_float()
        if narrowed is not None and (narrowed.cast(nw.Float64) == theirs.cast(nw.Float64)).all():
            return ours, narrowed
        wide = nw.Int64 if whole else nw.Float64
        return ours.cast(wide), theirs.cast(wide)
    if any(numeric):
        raise _mismatch(ours.name, str(ours.dtype), str(theirs.dtype))
    dtype = ours.dtype
    if isinstance(dtype, nw.Enum):
        present = theirs.cast(nw.String).drop_nulls().unique(maintain_order=True).to_list()
        dtype = nw.Enum(dict.fromkeys([*dtype.categories, *present]))
        ours, theirs = ours.cast(nw.String), theirs.cast(nw.String)
    return ours.cast(dtype), theirs.cast(dtype)


def _mismatch(name: str, ours: str, theirs: str) -> TypeError:
    return TypeError(
        f"Column {name!r} holds {ours} values in X but {theirs} values in background. "
        "Prepare both in the same way."
    )
