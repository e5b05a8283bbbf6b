"""One view of arrays and data frames, which builds hybrid rows in the user's own type."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from fairness_shap_ext.inputs.dask_collections import refuse_dask
from fairness_shap_ext.inputs.dtypes import in_common_dtype, plain_column, stack_series
from fairness_shap_ext.inputs.messages import listing

Indices = NDArray[np.intp]

_TILE = 16  # columns


class Table(ABC):
    """Rows by columns. `native` is never written to, and never handed to a model."""

    argument = "X"  # what messages call it

    def __init__(self, native: Any, names: Sequence[Hashable] | None) -> None:
        self.native = native
        self.n_rows, self.n_columns = (int(size) for size in native.shape)
        self.names = None if names is None else list(names)
        self._keys: dict[int, NDArray[Any]] = {}

    @abstractmethod
    def column(self, position: int) -> Any:
        """One column, as a NumPy array or a pandas Series."""

    def select(self, positions: Sequence[int]) -> Table:
        """These columns, in this order."""
        raise NotImplementedError

    @abstractmethod
    def take(self, rows: Indices) -> Any:
        """A fresh copy of these rows, in the user's type."""

    def slice(self, start: int, stop: int) -> Any:
        """A view of these rows, for code that only reads them."""
        return self.native[start:stop]

    @abstractmethod
    def mix(self, sources: Sequence[Indices]) -> Any:
        """Hybrid rows in the user's type: column j is taken from the rows ``sources[j]``."""

    def stack(self, other: Table) -> Table:
        """These rows, then those of `other`, whose columns are in the same order."""
        raise NotImplementedError

    def only(self, positions: Sequence[int]) -> Table:
        """As `select`, with no copy where nothing would change."""
        return self if list(positions) == [*range(self.n_columns)] else self.select(positions)

    @property
    def labels(self) -> list[str]:
        """Column names as shown to people."""
        if self.names is None:
            return [f"x{position}" for position in range(self.n_columns)]
        return [str(name) for name in self.names]

    def position(self, column: Any, argument: str) -> int:
        """Find a column by name, or else by position."""
        if self.names is not None and column in self.names:
            return self.names.index(column)
        is_position = isinstance(column, int | np.integer) and not isinstance(column, bool)
        if is_position and 0 <= column < self.n_columns:
            return int(column)
        advice = (
            f"It has {self.n_columns} unnamed columns: give a position, or pass feature_names."
            if self.names is None
            else f"Choose from {listing(self.names)}."
        )
        raise ValueError(
            f"{argument} names {column!r}, which is not a column of {self.argument}. {advice}"
        )

    def keys(self, position: int) -> NDArray[Any]:
        """Integers that are equal only where the column's values are."""
        if position not in self._keys:
            self._keys[position] = self._column_keys(position)
        return self._keys[position]

    def _column_keys(self, position: int) -> NDArray[Any]:
        return _keys(self.column(position))

    def _stacked_series(self, other: Table) -> list[Any]:
        return [
            stack_series(_series(self, position), _series(other, position), label)
            for position, label in enumerate(self.labels)
        ]

    def _names_at(self, positions: Sequence[int]) -> list[Hashable] | None:
        return None if self.names is None else [self.names[position] for position in positions]


class ArrayTable(Table):
    def column(self, position: int) -> Any:
        return self.native[:, position]

    def select(self, positions: Sequence[int]) -> Table:
        return ArrayTable(self.native[:, positions], self._names_at(positions))

    def take(self, rows: Indices) -> Any:
        whole = self.native  # NumPy's faster `take` would first copy all of any other layout
        return whole.take(rows, 0) if whole.flags.c_contiguous else whole[rows].copy("C")

    def mix(self, sources: Sequence[Indices]) -> Any:
        hybrids = np.empty((len(sources[0]), self.n_columns), self.native.dtype)
        # Gathering into rows and turning a tile at a time keeps the writes within the cache.
        tile = np.empty((min(_TILE, self.n_columns), len(hybrids)), self.native.dtype)
        for first in range(0, self.n_columns, _TILE):
            block = sources[first : first + _TILE]
            for offset, rows in enumerate(block):
                tile[offset] = self.native[:, first + offset][rows]
            hybrids[:, first : first + _TILE] = tile[: len(block)].T
        return hybrids

    def stack(self, other: Table) -> Table:
        is_alike = isinstance(other, ArrayTable) and other.native.dtype == self.native.dtype
        if is_alike or self.native.dtype.kind not in "biuf":
            return ArrayTable(np.vstack([self.native, np.asarray(other.native)]), self.names)
        return ArrayTable(np.column_stack(self._stacked_series(other)), self.names)


class PandasTable(Table):
    def __init__(self, native: Any) -> None:
        super().__init__(native, native.columns)

    def column(self, position: int) -> Any:
        return self.native.iloc[:, position]

    def select(self, positions: Sequence[int]) -> Table:
        return PandasTable(self.native.iloc[:, list(positions)])

    def slice(self, start: int, stop: int) -> Any:
        return self.native.iloc[start:stop]

    def take(self, rows: Indices) -> Any:
        taken = self.native.take(rows).reset_index(drop=True)
        # pandas answers a request for every row with a view, which `.array` can write through.
        return taken.copy() if len(rows) == self.n_rows else taken

    def mix(self, sources: Sequence[Indices]) -> Any:
        hybrids = []
        for array, rows in zip(self._arrays, sources, strict=True):
            taken = array.take(rows)
            # A bare array of objects would have its dtype guessed anew.
            is_objects = array.dtype == object
            hybrids.append(pd.Series(taken, dtype=object, copy=False) if is_objects else taken)
        return self._frame(hybrids)

    @cached_property
    def _arrays(self) -> list[Any]:
        columns = (column for _, column in self.native.items())
        return [c.to_numpy() if isinstance(c.dtype, np.dtype) else c.array for c in columns]

    def stack(self, other: Table) -> Table:
        return PandasTable(self._frame(self._stacked_series(other)))

    def _frame(self, columns: list[Any]) -> Any:
        return pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(
            self.native.columns, axis=1
        )


class NarwhalsTable(Table):
    """Polars, PyArrow and any other eager frame."""

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        super().__init__(frame.to_native(), frame.columns)
        self._frame = frame

    def column(self, position: int) -> Any:
        return plain_column(self._frame[:, position])

    def _column_keys(self, position: int) -> NDArray[Any]:
        keys, series = super()._column_keys(position), self._frame[:, position]
        if series.dtype.is_float() and series.null_count():  # NumPy spells null and NaN alike
            return np.where(series.is_null().to_numpy(), -1, pd.factorize(keys)[0])
        return keys

    def select(self, positions: Sequence[int]) -> Table:
        return NarwhalsTable(self._frame[:, list(positions)])

    def take(self, rows: Indices) -> Any:
        return self._frame[rows].to_native()

    def mix(self, sources: Sequence[Indices]) -> Any:
        columns = zip(self._frame.iter_columns(), sources, strict=True)
        hybrids = {column.name: column[rows] for column, rows in columns}
        return nw.from_dict(hybrids, backend=self._frame.implementation).to_native()

    def stack(self, other: Table) -> Table:
        backend = self._frame.implementation
        ours, theirs = {}, {}
        for position in range(self.n_columns):
            column = self._frame[:, position]
            if isinstance(other, NarwhalsTable) and other._frame.implementation is backend:
                added = other._frame[:, position].alias(column.name)
            else:
                values = _series(other, position).astype(object)
                added = nw.new_series(
                    column.name, values.where(values.notna(), None).tolist(), backend=backend
                )
            ours[column.name], theirs[column.name] = in_common_dtype(column, added)
        halves = [nw.from_dict(half, backend=backend) for half in (ours, theirs)]
        return NarwhalsTable(nw.concat(halves))


def as_table(data: Any, argument: str = "X", names: Sequence[Hashable] | None = None) -> Table:
    """Check `data` and wrap it; `names` name the columns of an array."""
    table = _wrap(data, argument)
    table.argument = argument
    if table.n_rows == 0 or table.n_columns == 0:
        raise ValueError(
            f"{argument} has {table.n_rows:,} rows and {table.n_columns:,} columns. "
            "Pass at least one of each."
        )
    if names is not None:
        names = [names] if isinstance(names, str) else list(names)
        if len(names) != table.n_columns:
            raise ValueError(
                f"feature_names has {len(names):,} names but {argument} has "
                f"{table.n_columns:,} columns. Pass one name for each column."
            )
        if table.names is not None and table.names != names:
            raise ValueError(
                f"feature_names is {listing(names)} but the columns of {argument} are already "
                f"named {listing(table.names)}. Leave feature_names out, or rename the columns."
            )
        table.names = list(names)
    repeated = [name for name, count in Counter(table.labels).items() if count > 1]
    if repeated:
        raise ValueError(
            f"{argument} has several columns named {listing(repeated)}. Give each its own name."
        )
    return table


def _wrap(data: Any, argument: str) -> Table:
    if isinstance(data, pd.DataFrame):
        return PandasTable(data)
    refuse_dask(data, argument)
    if sparse.issparse(data):
        raise TypeError(
            f"{argument} is a sparse matrix; expected an array or a data frame. Pass the raw "
            f"frame with the whole Pipeline, or {argument}.toarray() if absent entries mean zero."
        )
    if (pa := sys.modules.get("pyarrow")) and isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])  # as an array it would lose its column names
    # narwhals takes longer to turn an array down than a model does to score a row.
    frame = data if isinstance(data, np.ndarray) else nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return NarwhalsTable(frame)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{argument} is a lazy frame. Collect it first.")
    if (torch := sys.modules.get("torch")) and isinstance(data, torch.Tensor):
        data = data.detach().cpu()
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(
            f"{argument} has rows of different lengths ({error}). Give every row each column."
        ) from error
    if not array.dtype.isnative:  # pandas and Numba read only this machine's byte order
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind == "U" and not isinstance(data, np.ndarray):
        array = np.asarray(data, dtype=object)  # or numbers beside text would turn into text
    if array.ndim != 2:
        raise ValueError(
            f"{argument} is a {type(data).__name__} of shape {array.shape}. "
            "Pass a 2-D array or a data frame, with one row for each person."
        )
    return ArrayTable(array, None)


def _keys(column: Any) -> NDArray[Any]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        if column.dtype.itemsize > 8:
            return np.unique(column, return_inverse=True)[1]
        return np.asarray(column).view(f"i{column.dtype.itemsize}")  # so that NaN equals NaN
    try:
        codes: NDArray[np.intp] = pd.factorize(column)[0]
    except (TypeError, NotImplementedError):  # lists and the like: every row counts as distinct
        return np.arange(len(column))
    if column.dtype == object:  # encoders tell None from NaN
        missing = np.flatnonzero(codes < 0)
        codes[missing] -= np.array([v is None for v in np.asarray(column)[missing]], dtype=bool)
    return codes


def _series(table: Table, position: int) -> Any:
    column = table.column(position)
    return column if isinstance(column, pd.Series) else pd.Series(column).infer_objects()
