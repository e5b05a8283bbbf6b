"""Count the kinds of row: those with the same group, controls and label.

A game treats all rows of a kind alike. So one example of each, with the weight of them all, is a
population small enough for the in-memory readers, and has the same groups, classes and cells.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_ext.inputs.classes import Classes, read_classes
from fairness_shap_ext.inputs.columns import one_column
from fairness_shap_ext.inputs.crowds import Crowds
from fairness_shap_ext.inputs.people import read_people
from fairness_shap_ext.inputs.table import Indices, Table
from fairness_shap_ext.integrations.dask.partitions import Partitions, Roles, reduced, stacked
from fairness_shap_ext.shapley.problem import Floats

Kind = tuple[Any, ...]

MAX_KINDS = 50_000
SPREAD_ROWS = 2_000


@dataclass(frozen=True)
class Census:
    """Every array has an entry for each kind."""

    kinds: list[Kind]
    examples: pd.DataFrame
    sizes: Floats  # rows
    mass: Floats  # the sum of their weights
    squares: Floats  # of the weights, summed
    heaviest: float  # weight of any row
    spread: pd.DataFrame  # a few rows from every partition, to try a model on

    @property
    def n_rows(self) -> int:
        return int(self.sizes.sum())

    def crowds(self, roles: Roles, classes: Classes) -> tuple[Crowds, Classes]:
        """A row for each kind, and the model's `classes` matched to their labels."""
        table, given = roles.table(self.examples)
        people = replace(read_people(table, **given), weights=self.mass)
        concentration = self.squares / np.where(self.mass > 0, self.mass, 1) ** 2
        labelled = read_classes(classes.values, len(classes.values), people.labels, None)
        return (
            Crowds(
                **vars(people),
                sizes=self.sizes,
                concentration=concentration,
                heaviest=self.heaviest,
            ),
            replace(classes, of_row=labelled.of_row),
        )


@dataclass(frozen=True)
class Register:
    """What a worker needs to find a number for each row: that of its kind, cell or stratum."""

    roles: Roles
    numbers: dict[Kind, int]

    def read(self, frame: pd.DataFrame) -> tuple[Indices, Floats]:
        """Each row's number and weight."""
        codes, kinds, _, weights = _kinds_in(frame, self.roles)
        if any(kind not in self.numbers for kind in kinds):
            raise ValueError(
                "X gave other rows when it was computed again. Give random steps such as sample "
                "a random_state, or persist X."
            )
        return np.array([self.numbers[kind] for kind in kinds], np.intp)[codes], weights


def take_census(partitions: Partitions) -> Census:
    n_spread = ceil(SPREAD_ROWS / partitions.joined.npartitions)
    parts = partitions.each(_census, partitions.roles, n_spread)
    census: Census | None = reduced(parts, _merge_censuses).compute()
    if census is None:
        raise ValueError("X has 0 rows. Pass at least one.")
    return census


@contextmanager
def without_repeated_warning() -> Iterator[None]:
    """For weighing a game a second time, when its empty strata have been reported."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No rows for", UserWarning)
        yield


def read_weights(table: Table, sample_weight: Any) -> Floats:
    """At their own scale. In one partition they may all be 0."""
    if sample_weight is None:
        return np.ones(table.n_rows)
    column = pd.Series(one_column(sample_weight, table, "sample_weight")[0])
    if column.hasnans or (column != 0).any():
        read_people(table, sample_weight=sample_weight)  # refuses what is no weight
    weights: Floats = column.to_numpy(np.float64)
    return weights


def _census(frame: pd.DataFrame, _: int, roles: Roles, n_spread: int) -> Census:
    codes, kinds, examples, weights = _kinds_in(frame, roles)
    sizes, mass, squares = np.array([np.bincount(codes, weights**power) for power in range(3)])
    spread = np.linspace(0, len(frame) - 1, min(n_spread, len(frame))).astype(np.intp)
    heaviest = float(weights.max())
    return Census(kinds, frame.take(examples), sizes, mass, squares, heaviest, frame.take(spread))


def _merge_censuses(parts: list[Census]) -> Census:
    numbers: dict[Kind, int] = {}
    codes = [numbers.setdefault(kind, len(numbers)) for part in parts for kind in part.kinds]
    _require_few(len(numbers))

    def summed(field: str) -> Any:
        return np.bincount(codes, np.concatenate([getattr(part, field) for part in parts]))

    return Census(
        kinds=list(numbers),
        examples=stacked([p.examples for p in parts]).take(np.unique(codes, return_index=True)[1]),
        sizes=summed("sizes"),
        mass=summed("mass"),
        squares=summed("squares"),
        heaviest=max(part.heaviest for part in parts),
        spread=stacked([part.spread for part in parts]),
    )


def _kinds_in(frame: pd.DataFrame, roles: Roles) -> tuple[Indices, list[Kind], Indices, Floats]:
    """Each row's position among the kinds; the kinds; a row of each; each row's weight."""
    table, given = roles.table(frame)
    weights = read_weights(table, given.pop("sample_weight"))
    people = read_people(table, **given)
    parts = [part for part in (people.groups, people.controls, people.labels) if part is not None]
    joint = (weights > 0).astype(np.intp)  # a row of weight 0 brings no group into being
    for part in parts:
        joint = joint * (len(part.values) + 1) + part.codes + 1
    codes, distinct = pd.factorize(joint)
    _require_few(len(distinct))
    examples = np.empty(len(distinct), np.intp)
    examples[codes] = np.arange(len(codes))
    columns = [map([*part.values, None].__getitem__, part.codes[examples]) for part in parts]
    return (
        codes,
        list(zip((weights[examples] > 0).tolist(), *columns, strict=True)),
        examples,
        weights,
    )


def _require_few(n_kinds: int) -> None:
    if n_kinds > MAX_KINDS:
        raise ValueError(
            f"The groups, controls and labels make over {MAX_KINDS:,} combinations, which is the "
            "limit on Dask. Check that y holds classes, or merge rare groups and controls."
        )
