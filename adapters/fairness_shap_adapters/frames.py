"""Turn rows, in whatever type the user holds them, into what a framework reads."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray
from scipy import sparse


def as_pandas(rows: Any) -> Any:
    """Any frame as a pandas frame whose columns may be replaced; an array as it is."""
    if isinstance(rows, pd.DataFrame):
        return rows.copy(deep=False)
    frame = rows if isinstance(rows, np.ndarray) else nw.from_native(rows, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return rows
    if all(dtype.is_numeric() for dtype in frame.schema.values()):  # needs no PyArrow
        return pd.DataFrame({column.name: column.to_numpy() for column in frame.iter_columns()})
    return frame.to_pandas()


def as_floats(
    rows: Any, dtype: DTypeLike = np.float64, categories: Mapping[int, Sequence[Any]] | None = None
) -> NDArray[np.floating]:
    """Rows as a float array, which may be a view, with NaN where a value is missing.

    A frame's columns in `categories` become positions in their list, or NaN if not listed.
    """
    rows = rows.toarray() if sparse.issparse(rows) else as_pandas(rows)
    if not isinstance(rows, pd.DataFrame):
        return np.asarray(rows, dtype)
    for position, listed in (categories or {}).items():
        column = rows.iloc[:, position].astype("category").cat
        found = pd.Index(listed).get_indexer(column.categories)
        rows.isetitem(position, np.append(np.where(found < 0, np.nan, found), np.nan)[column.codes])
    for position, held in enumerate(rows.dtypes):
        if isinstance(held, pd.CategoricalDtype):  # pandas cannot put NaN among integer categories
            rows.isetitem(position, np.asarray(rows.iloc[:, position]))
    return np.asarray(rows.to_numpy(dtype, na_value=np.nan))


def restore_numbers(frame: Any, positions: Iterable[int]) -> None:
    """Turn these categorical columns into their values, where a booster would read their codes."""
    for position in positions:
        column = frame.iloc[:, position]
        if not pd.api.types.is_numeric_dtype(column.cat.categories):
            raise TypeError(
                f"Column {column.name!r} holds text or other categories, but the model was fitted "
                "on numbers there. Encode it as it was in fitting."
            )
        frame.isetitem(position, np.asarray(column, np.float64))


def categorical_positions(frame: Any) -> list[int]:
    return [p for p, dtype in enumerate(frame.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
