"""Rows together with their groups, for a model that reads the group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_ext.inputs.people import Levels
from fairness_shap_ext.inputs.table import Indices, Table


@dataclass(frozen=True)
class GroupedRows:
    """What the predictors of a `Model` that reads the group are given."""

    rows: Any
    groups: Levels

    def __len__(self) -> int:
        return len(self.groups.codes)


class GroupedTable(Table):
    """A table whose last column is the group. It only serves rows to a model."""

    def __init__(self, table: Table, groups: Levels) -> None:
        super().__init__(table.native, None)
        self.n_columns += 1
        self._table = table
        self._groups = groups

    def column(self, position: int) -> Any:
        return (
            self._groups.codes if position == self.n_columns - 1 else self._table.column(position)
        )

    def _column_keys(self, position: int) -> Any:
        return self._groups.keys if position == self.n_columns - 1 else self._table.keys(position)

    def take(self, rows: Indices) -> GroupedRows:
        return GroupedRows(self._table.take(rows), self._groups_of(rows))

    def mix(self, sources: Sequence[Indices]) -> GroupedRows:
        return GroupedRows(self._table.mix(sources[:-1]), self._groups_of(sources[-1]))

    def _groups_of(self, rows: Indices) -> Levels:
        groups = self._groups
        if groups.membership is None:
            return replace(groups, codes=groups.codes[rows])
        # A model that takes only labels must not mistake the likeliest group for a known one.
        membership = groups.membership[rows]
        codes = np.where(membership.max(axis=1) == 1, groups.codes[rows], -1)
        return replace(groups, codes=codes, membership=membership)


def follows(keys: Any, others: Any) -> bool:
    """Whether rows that agree on `others` always agree on `keys`."""
    codes = pd.factorize(others)[0]
    example = np.empty(codes.max() + 1, keys.dtype)
    example[codes] = keys
    return bool((example[codes] == keys).all())
