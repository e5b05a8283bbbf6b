"""Decide which columns play together."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairness_shap_ext.inputs.features import Features
from fairness_shap_ext.inputs.table import Indices, Table

FeatureGroups = Mapping[str, Sequence[str | int]] | Literal["auto"] | None
MAX_PLAYERS = 10_000
_SEPARATOR = re.compile(r"[_=:.\[]+")


@dataclass(frozen=True)
class Players:
    names: list[str]  # in the order of their first columns in X
    of_column: Indices  # (pool columns,) the player that each belongs to

    def __len__(self) -> int:
        return len(self.names)


def read_players(feature_groups: FeatureGroups, table: Table, features: Features) -> Players:
    """Group the model's columns; `feature_groups` names or counts columns as X does."""
    labels = table.labels
    if isinstance(feature_groups, Mapping):
        groups = _given_groups(feature_groups, table)
    elif feature_groups is None:
        groups = []
    elif isinstance(feature_groups, str) and feature_groups == "auto":
        groups = list(_one_hot_blocks(features, labels))
    else:
        raise TypeError(
            f"feature_groups is {feature_groups!r}. Pass {{player: [columns]}} or 'auto'."
        )
    first_of = {column: min(columns) for _, columns in groups for column in columns}
    name_of = dict(enumerate(labels)) | {min(columns): name for name, columns in groups}
    firsts, of_column = np.unique(
        [first_of.get(column, column) for column in features.columns], return_inverse=True
    )
    if len(firsts) > MAX_PLAYERS:
        raise ValueError(
            f"{table.argument} makes {len(firsts):,} players; the limit is {MAX_PLAYERS:,}. Join "
            "columns with feature_groups, or pass the raw columns with the whole Pipeline."
        )
    names = [name_of[first] for first in firsts]
    if len(set(names)) < len(names):
        clash = next(name for name in names if names.count(name) > 1)
        raise ValueError(
            f"feature_groups makes two players named {clash!r}. Rename the group, or add the "
            "column of that name to it."
        )
    return Players(names, of_column)


def _given_groups(feature_groups: Mapping[str, Any], table: Table) -> list[tuple[str, list[int]]]:
    groups = []
    owner: dict[int, str] = {}
    for name, members in feature_groups.items():
        listed = list(members) if pd.api.types.is_list_like(members) else [members]
        columns = [table.position(member, f"feature_groups[{name!r}]") for member in listed]
        if not columns:
            raise ValueError(f"feature_groups[{name!r}] is empty. List its columns, or remove it.")
        for column in columns:
            if owner.setdefault(column, name) != name:
                raise ValueError(
                    f"feature_groups puts {table.labels[column]!r} in both {owner[column]!r} and "
                    f"{name!r}. A column can belong to one player only."
                )
        groups.append((str(name), columns))
    return groups


def _one_hot_blocks(features: Features, labels: list[str]) -> Iterator[tuple[str, list[int]]]:
    """Find 0/1 columns of which at most one is ever set.

    Exclusion can be chance, so a block must also share a prefix, or be a run of neighbours of
    which exactly one is always set.
    """
    flags = {
        column: flag
        for position, column in enumerate(features.columns)
        if (flag := _as_flag(features.pool.column(position))) is not None
    }
    by_prefix: dict[str, list[int]] = {}
    for column in sorted(flags):
        for cut in _SEPARATOR.finditer(labels[column], 1):
            by_prefix.setdefault(labels[column][: cut.start()], []).append(column)
    # Widest first; of two prefixes that cover the same columns, the longer makes the better name.
    for prefix, block in sorted(by_prefix.items(), key=lambda item: (-len(item[1]), -len(item[0]))):
        free = len(block) > 1 and all(column in flags for column in block)
        if free and np.sum([flags[column] for column in block], axis=0).max() <= 1:
            yield (f"{prefix} (one-hot)" if prefix in labels else prefix), block
            for column in block:
                del flags[column]

    for start in sorted(flags):
        stop, covered = start, np.zeros(features.pool.n_rows, bool)
        while stop in flags and not covered.all() and not (covered & flags[stop]).any():
            covered |= flags[stop]
            stop += 1
        if covered.all() and stop - start > 1:
            yield f"{labels[start]}..{labels[stop - 1]}", list(range(start, stop))
            for column in range(start, stop):
                del flags[column]


def _as_flag(column: Any) -> NDArray[np.bool_] | None:
    values = pd.Series(column).infer_objects()
    if not pd.api.types.is_numeric_dtype(values):
        return None
    numbers = values.to_numpy(np.float64, na_value=np.nan)
    flag: NDArray[np.bool_] = numbers == 1
    return flag if (flag | (numbers == 0)).all() else None
