"""A digest of each row, equal only where a function could not tell two rows apart."""

import pickle
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairness_shap_ext.inputs.table import Table

KEY_BYTES = 20  # among a million million rows, the chance that any two collide is under 1e-24
_PIECE_VALUES = 2**18

Bytes = NDArray[np.uint8]  # (rows, bytes of each)


def digest(content: bytes) -> bytes:
    return blake2b(content, digest_size=KEY_BYTES).digest()


def row_keys(table: Table, salt: bytes) -> list[bytes]:
    """Keys depend on the values, the library, and the columns' names, types and categories.

    They depend on neither the index nor the other rows, and are the same in every process.
    """
    start = blake2b(digest(salt) + digest(_schema(table.native)), digest_size=KEY_BYTES)
    size = max(_PIECE_VALUES // table.n_columns, 1)
    keys = []
    for first in range(0, table.n_rows, size):
        rows = np.ascontiguousarray(np.hstack(list(_encoded(table.slice(first, first + size)))))
        for row in rows.view(f"V{rows.shape[1]}").ravel().tolist():
            state = start.copy()
            state.update(row)
            keys.append(state.digest())
    return keys


def _schema(rows: Any) -> bytes:
    parts: list[Any] = [type(rows).__module__.partition(".")[0]]
    if isinstance(rows, np.ndarray):
        parts += [rows.dtype.str, rows.shape[1]]
    elif isinstance(rows, pd.DataFrame):
        for name, dtype in rows.dtypes.items():
            parts += [repr(name), str(dtype)]
            if isinstance(dtype, pd.CategoricalDtype):  # a model may read the codes
                categories = digest(_objects(dtype.categories.tolist()).tobytes())
                parts += [dtype.ordered, str(dtype.categories.dtype), categories]
    else:
        for series in nw.from_native(rows).iter_columns():
            native = series.to_native()
            parts += [series.name, str(native.type if _is_arrow(series) else native.dtype)]
    return repr(parts).encode()


def _encoded(rows: Any) -> Iterator[Bytes]:
    if isinstance(rows, np.ndarray):
        is_plain = rows.dtype != object
        yield from [_raw(rows)] if is_plain else map(_objects, rows.T)
    elif isinstance(rows, pd.DataFrame):
        for _, column in rows.items():
            if isinstance(column.dtype, pd.CategoricalDtype):
                yield _raw(column.cat.codes.to_numpy())
            elif isinstance(column.dtype, np.dtype) and column.dtype != object:
                yield _raw(column.to_numpy())
            else:
                yield _objects(column.tolist())
    else:
        for series in nw.from_native(rows).iter_columns():
            yield from _encoded_series(series)


def _encoded_series(series: nw.Series[Any]) -> Iterator[Bytes]:
    dtype = series.dtype
    if dtype.is_integer() or dtype.is_float():
        yield _raw(series.is_null().to_numpy())
        yield _raw(series.fill_null(0).to_numpy())
    elif isinstance(dtype, nw.Datetime | nw.Duration):  # Python's own times lack nanoseconds
        yield _raw(series.to_numpy())
    else:
        yield _objects(series.to_list())
        if dtype == nw.Categorical and _is_arrow(series):
            yield _objects(series.to_native().combine_chunks().indices.to_pylist())


def _is_arrow(series: nw.Series[Any]) -> bool:
    return bool(series.implementation.is_pyarrow())


def _raw(values: NDArray[Any]) -> Bytes:
    return np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)


def _objects(values: Iterable[Any]) -> Bytes:
    """By pickle, since Python's equality takes 1 for 1.0 and True, and a repr may be cut short."""
    texts: dict[str, bytes] = {}
    digests = []
    for value in values:
        if type(value) is not str:
            digests.append(digest(_pickled(value)))
        elif value in texts:
            digests.append(texts[value])
        else:
            digests.append(texts.setdefault(value, digest(_pickled(value))))
    return np.frombuffer(b"".join(digests), np.uint8).reshape(-1, KEY_BYTES)


def _pickled(value: Any) -> bytes:
    try:
        return pickle.dumps(value, protocol=5)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise TypeError(
            f"The rows hold a {type(value).__name__}, which cannot be compared with earlier rows "
            f"({error}). Pass numbers, text, times or categories."
        ) from error
