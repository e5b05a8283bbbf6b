"""Match X and the background to the columns that the model reads."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairness_shap_ext.inputs.messages import listing
from fairness_shap_ext.inputs.table import Table, as_table


@dataclass(frozen=True)
class Features:
    """The rows that hybrids are made of, with the model's columns in the model's order."""

    pool: Table  # the rows of X, then those of the background unless that is X
    n_rows: int  # of X
    columns: list[int]  # where each column of the pool stands in X

    @property
    def background_is_x(self) -> bool:
        return self.pool.n_rows == self.n_rows


def read_features(table: Table, background: Any, columns: list[int]) -> Features:
    pool = table.only(columns)
    if background is not None and background is not table.native:
        other = as_table(background, "background")
        stacked = pool.stack(other.only(_background_columns(other, table, columns)))
        if not _halves_agree(stacked, pool.n_rows):
            pool = stacked
    return Features(pool, table.n_rows, columns)


def model_columns(
    table: Table,
    names: Sequence[Hashable] | None,
    width: int | None,
    described: Sequence[Collection[int]] = (),
) -> list[int]:
    """Find the model's columns; `described` lists sets of columns that it may not read."""
    if names is not None and table.names is not None:
        found = _by_name([str(name) for name in names], table)
        if None not in found:
            return [position for position in found if position is not None]
        if table.names != list(range(table.n_columns)):  # pandas' default labels name nothing
            absent = [name for name, position in zip(names, found, strict=True) if position is None]
            raise ValueError(
                f"{table.argument} lacks the model's columns {listing(absent)}. It has "
                f"{listing(table.names)}. Pass the columns that the model was fitted on."
            )
    for dropped in ((), *described):
        if width is None or table.n_columns - len(dropped) == width:
            return [position for position in range(table.n_columns) if position not in dropped]
    raise ValueError(
        f"{table.argument} has {table.n_columns:,} columns but the model was fitted on "
        f"{width:,}. Pass those columns, in the same order."
    )


def _by_name(names: Sequence[str], table: Table) -> list[int | None]:
    exact = {label: position for position, label in enumerate(table.labels)}
    # LightGBM stores a space in a name as an underscore.
    positions = {label.replace(" ", "_"): position for label, position in exact.items()} | exact
    return [positions.get(name) for name in names]


def _background_columns(background: Table, table: Table, columns: list[int]) -> list[int]:
    if background.names is not None and table.names is not None:
        labels = table.labels
        names = [labels[position] for position in columns]
        found = _by_name(names, background)
        if None in found:
            absent = [name for name, position in zip(names, found, strict=True) if position is None]
            raise ValueError(
                f"background lacks the columns {listing(absent)}. It has "
                f"{listing(background.names)}. Give it the same columns as {table.argument}."
            )
        return [position for position in found if position is not None]
    if background.n_columns == table.n_columns:
        return columns
    if background.n_columns == len(columns):
        return list(range(len(columns)))
    raise ValueError(
        f"background has {background.n_columns:,} columns but {table.argument} has "
        f"{table.n_columns:,}. Give it the same columns as {table.argument}."
    )


def _halves_agree(stacked: Table, n_rows: int) -> bool:
    """A copy of X is X, so that sample weights apply to it too."""
    return stacked.n_rows == 2 * n_rows and all(
        np.array_equal(keys[:n_rows], keys[n_rows:])
        for keys in map(stacked.keys, range(stacked.n_columns))
    )
