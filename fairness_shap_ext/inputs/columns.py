"""Read an argument that gives a value for each row of X, or names columns of X that do."""

import sys
from collections.abc import Mapping, Sized
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from fairness_shap_ext.inputs.dtypes import plain_column
from fairness_shap_ext.inputs.soft_groups import SoftGroups
from fairness_shap_ext.inputs.table import Table, as_table


def read_columns(
    given: Any, table: Table, argument: str, *, may_list_names: bool = True
) -> tuple[list[Any], list[str], tuple[int, ...]]:
    """The columns in `given`, their names if any, and their positions if they are X's own."""
    if isinstance(given, SoftGroups):
        raise TypeError(
            f"{argument} is a SoftGroups, which can only be the whole of sensitive_features. "
            "Pass one value for each row."
        )
    if _is_name(given):
        named = [given]
    else:
        named = list(given) if may_list_names and _lists_columns(given, table) else []
    if named:
        positions = tuple(table.position(name, argument) for name in named)
        labels = table.labels
        columns = [_with_missing(table.column(j)) for j in positions]
        return columns, [labels[j] for j in positions], positions

    if isinstance(given, Mapping) and given:
        # One by one, since pandas would align Series on their indexes.
        pairs = [
            (name, one_column(values, table, f"{argument}[{name!r}]")[0])
            for name, values in given.items()
        ]
    else:
        if isinstance(given, pd.Series | pd.DataFrame):
            require_same_order(given.index, table, argument)
        pairs = _named_columns(given, table, argument)
    names = [name for name, _ in pairs if isinstance(name, str) and name]
    return [column for _, column in pairs], names if len(names) == len(pairs) else [], ()


def one_column(given: Any, table: Table, argument: str) -> tuple[Any, tuple[int, ...]]:
    columns, _, positions = read_columns(given, table, argument, may_list_names=False)
    if len(columns) != 1:
        raise ValueError(f"{argument} has {len(columns)} columns. Pass one value for each row.")
    return columns[0], positions


def _named_columns(given: Any, table: Table, argument: str) -> list[tuple[Any, Any]]:
    is_scalar = getattr(given, "shape", None) == ()
    if is_scalar or not hasattr(given, "__len__") or isinstance(given, set | frozenset):
        raise TypeError(
            f"{argument} is a {type(given).__name__}. Pass an array, list or Series with one "
            f"value for each row of {table.argument}, or the name of a column."
        )
    require_length(given, table, argument)
    if isinstance(given, pd.Index):
        return [(name, pd.Series(given.get_level_values(j))) for j, name in enumerate(given.names)]
    if isinstance(given, list | tuple | range | pd.Series | np.ma.MaskedArray):
        return list(pd.DataFrame(given).items())
    if isinstance(given, pd.api.extensions.ExtensionArray):
        return [(None, pd.Series(given))]
    if (pa := sys.modules.get("pyarrow")) and isinstance(given, pa.Array):
        given = pa.chunked_array([given])  # narwhals reads only these
    series = nw.from_native(given, allow_series=True, pass_through=True)
    if isinstance(series, nw.Series):
        return [(series.name, plain_column(series))]
    if len(getattr(given, "shape", ())) == 1:
        given = np.asarray(given)[:, None]
    own = as_table(given, argument)
    names = own.names or [None] * own.n_columns
    return [(name, _with_missing(own.column(j))) for j, name in enumerate(names)]


def require_length(given: Sized, table: Table, argument: str) -> None:
    if len(given) != table.n_rows:
        raise ValueError(
            f"{argument} has {len(given):,} rows but {table.argument} has {table.n_rows:,}. "
            f"Pass one value for each row of {table.argument}."
        )


def _with_missing(column: Any) -> Any:
    """NumPy writes NaN as "nan" in an array of text."""
    if isinstance(column, np.ndarray) and column.dtype.kind == "U":
        missing = column == "nan"
        return pd.Series(column).mask(missing) if missing.any() else column
    return column


def _is_name(given: Any) -> bool:
    return isinstance(given, str | int | np.integer) and not isinstance(given, bool)


def _lists_columns(given: Any, table: Table) -> bool:
    """Whether a list names columns of X, and does not give a value for each row."""
    if not isinstance(given, list | tuple) or len(given) > table.n_columns:
        return False
    if not all(map(_is_name, given)) or len(set(given)) < len(given):
        return False
    return len(given) != table.n_rows or all(item in table.labels for item in given)


def require_same_order(theirs: "pd.Index[Any]", table: Table, argument: str) -> None:
    if isinstance(table.native, pd.DataFrame):
        ours = table.native.index
        comparable = len(ours) == len(theirs) and ours.nlevels == theirs.nlevels
        shuffled = comparable and not ours.equals(theirs) and theirs.isin(ours).all()
        if shuffled and ours.isin(theirs).all():
            raise ValueError(
                f"{argument} has the index labels of {table.argument} in another order, so its "
                f"rows would be mismatched. Pass {argument}.loc[{table.argument}.index], or "
                f"{argument}.to_numpy() to match by position."
            )
