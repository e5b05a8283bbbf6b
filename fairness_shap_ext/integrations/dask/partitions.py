"""Line a Dask DataFrame up with the arguments that describe its rows, and reduce its partitions."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import dask.dataframe as dd
import pandas as pd
from dask.delayed import delayed

from fairness_shap_ext.inputs.dask_collections import is_dask
from fairness_shap_ext.inputs.messages import listing
from fairness_shap_ext.inputs.table import PandasTable, Table, as_table

_FAN_IN = 4
_CHUNK_VALUES, _CHUNK_ROWS = 2**23, 2**19


@dataclass(frozen=True)
class Roles:
    """What the numbered columns of a joined partition are: X's, and then other collections'."""

    metas: dict[str, Any]  # an empty Series or frame for each collection, by argument
    named: dict[str, Any]  # the arguments that name columns of X, or are None

    def split(self, frame: pd.DataFrame) -> dict[str, Any]:
        """Each argument, as the in-memory readers take it."""
        given, start = dict(self.named), 0
        for argument, meta in self.metas.items():
            if isinstance(meta, pd.Series):
                given[argument], start = frame.iloc[:, start].rename(meta.name), start + 1
            else:
                stop = start + meta.shape[1]
                given[argument] = frame.iloc[:, start:stop].set_axis(meta.columns, axis=1)
                start = stop
        return given

    def table(self, frame: pd.DataFrame) -> tuple[Table, dict[str, Any]]:
        """X, and the other arguments."""
        given = self.split(frame)
        return as_table(given.pop("X")), given


class Partitions:
    """Several collections side by side, which are only ever computed a partition at a time."""

    def __init__(self, collections: Mapping[str, Any], named: Mapping[str, Any]) -> None:
        (first, lead), *others = collections.items()
        for argument, collection in collections.items():
            if not isinstance(collection, dd.DataFrame | dd.Series):
                raise TypeError(
                    f"{argument} is a {type(collection).__name__}; expected a Dask Series or "
                    "DataFrame. On Dask, every argument with a value for each row is one."
                )
        for argument, collection in others:
            if collection.npartitions != lead.npartitions:
                raise ValueError(
                    f"{argument} has {collection.npartitions:,} partitions but {first} has "
                    f"{lead.npartitions:,}. Take both from the same Dask DataFrame."
                )
        self.roles = Roles({name: c._meta for name, c in collections.items()}, dict(named))
        join = partial(_join, self.roles)
        # As one collection, so that the optimiser cannot partition its parts differently.
        self.joined = dd.map_partitions(  # type: ignore[no-untyped-call]
            join,
            *collections.values(),
            meta=join(*self.roles.metas.values()),
            enforce_metadata=False,
        )

    @classmethod
    def of(cls, X: Any, **described: Any) -> "Partitions":
        """X, with arguments that name its columns or are partitioned as it is."""
        if not isinstance(X, dd.DataFrame):
            raise TypeError(
                f"X is a Dask {type(X).__name__}; expected a Dask DataFrame. Convert it, for "
                "example with dask.dataframe.from_dask_array."
            )
        named = {name: given for name, given in described.items() if not is_dask(given)}
        for argument, given in named.items():
            if given is not None:
                _require_names(given, PandasTable(X._meta), argument)
        attached = {name: given for name, given in described.items() if is_dask(given)}
        return cls({"X": _with_known_categories(X), **attached}, named)

    def each(self, work: Callable[..., Any], *shared: Any) -> list[Any]:
        """The lazy ``work(partition, its number, *shared)``, or None where it has no rows."""
        shared = tuple(delayed(argument, traverse=False) for argument in shared)
        parts = enumerate(self.joined.to_delayed())
        return [_task(_unless_empty, work, part, number, *shared) for number, part in parts]


def reduced(parts: list[Any], combine: Callable[[list[Any]], Any]) -> Any:
    """Combine lazy results in a fixed tree, so that rounding does not depend on the workers."""
    while len(parts) > 1:
        batches = (parts[start : start + _FAN_IN] for start in range(0, len(parts), _FAN_IN))
        parts = [_task(_without_empty, combine, *batch) for batch in batches]
    return parts[0]


def chunks(frame: pd.DataFrame, width: int) -> Iterator[pd.DataFrame]:
    """Views small enough that a partition of any size needs little memory beside itself."""
    size = max(min(_CHUNK_VALUES // width, _CHUNK_ROWS), 1)
    return (frame.iloc[start : start + size] for start in range(0, len(frame), size))


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True)


def _task(wrapper: Callable[..., Any], work: Callable[..., Any], *arguments: Any) -> Any:
    """Named for `work`, since the scheduler estimates a task's cost from others of its name."""
    return delayed(wrapper)(work, *arguments, dask_key_name=f"{work.__name__}-{uuid4().hex}")


def _unless_empty(work: Callable[..., Any], frame: pd.DataFrame, *rest: Any) -> Any:
    return work(frame, *rest) if len(frame) else None


def _without_empty(combine: Callable[[list[Any]], Any], *parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    return combine(present) if present else None


def _join(roles: Roles, *parts: Any) -> pd.DataFrame:
    index, frames = parts[0].index, []
    for (argument, meta), part in zip(roles.metas.items(), parts, strict=True):
        if len(part) != len(index) or (len(index) and not part.index.equals(index)):
            raise ValueError(
                f"A partition of {argument} has other rows than that of {next(iter(roles.metas))}. "
                "Take both from the same Dask DataFrame."
            )
        if not len(index):
            part = meta  # an empty partition may have any dtypes, or no columns
        elif isinstance(meta, pd.DataFrame) and not part.columns.equals(meta.columns):
            part = part[meta.columns]
        frames.append(part.reset_index(drop=True))
    joined = pd.concat(frames, axis=1, ignore_index=True)
    # Dask marks missing text with NA, but an encoder fitted in pandas knows only NaN.
    for column, dtype in joined.dtypes.items():
        if isinstance(dtype, pd.StringDtype) and dtype.na_value is pd.NA:
            joined[column] = joined[column].astype("str")
    return joined.set_axis(index)


def _require_names(given: Any, table: Table, argument: str) -> None:
    # A list of numbers could be read as values, by a partition with as many rows.
    is_list = isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)
    names = given if is_list else [given]
    if not 0 < len(names) <= table.n_columns or not isinstance(names[0], str | int):
        raise TypeError(
            f"{argument} is a {type(given).__name__} in memory, but X is a Dask DataFrame. Pass "
            "the name of a column of X, or a Dask Series from the same frame."
        )
    for name in names:
        table.position(name, argument)


def _with_known_categories(X: Any) -> Any:
    """Give every partition the lists that ``X.compute()`` would have, as a model may read codes."""
    lists = category_lists(X._meta)
    if not lists:
        return X
    if unknown := [name for name in lists if not X[name].cat.known]:
        listed = [delayed(_lists_in)(part) for part in X[unknown].to_delayed()]
        lists |= reduced(listed, _all_categories).compute() or {}
    relist = partial(with_categories, lists)
    return X.map_partitions(relist, meta=relist(X._meta), enforce_metadata=False)


def category_lists(frame: pd.DataFrame) -> dict[Hashable, Any]:
    return {
        name: dtype.categories
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype)
    }


def with_categories(lists: Mapping[Hashable, Any], frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name in filter(frame.__contains__, lists):
        column = frame[name].astype("category")
        frame[name] = column.cat.set_categories(lists[name])
        if len(lost := column[frame[name].isna()].dropna()):
            raise ValueError(
                f"Column {name!r} holds {listing(lost.unique())} in some partitions, but Dask's "
                "list of its categories does not, as when it is taken from the first partition. "
                f"Clear it with X[{name!r}] = X[{name!r}].cat.as_unknown()."
            )
    return frame


def _lists_in(frame: pd.DataFrame) -> dict[Hashable, Any] | None:
    lists = {name: column.astype("category").cat.categories for name, column in frame.items()}
    return lists if len(frame) else None


def _all_categories(parts: list[dict[Hashable, Any]]) -> dict[Hashable, Any]:
    def union(lists: list[Any]) -> Any:
        first, *rest = [categories for categories in lists if len(categories)] or lists
        return first.append(rest).unique()

    return {name: union([part[name] for part in parts]) for name in parts[0]}
