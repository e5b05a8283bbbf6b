"""What is known of each row besides its features: group, controls, label and weight."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from numbers import Number
from operator import or_
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairness_shap_ext.inputs.columns import (
    one_column,
    read_columns,
    require_length,
    require_same_order,
)
from fairness_shap_ext.inputs.messages import listing
from fairness_shap_ext.inputs.soft_groups import SoftGroups
from fairness_shap_ext.inputs.table import Indices, Table

MAX_NUMERIC_LEVELS = 50
MAX_LEVELS = 1_000


@dataclass(frozen=True)
class Levels:
    """A categorical value for each row: a group, a control stratum or a label."""

    codes: Indices  # (rows,) positions in `values`; -1 where unknown
    values: list[Any]  # sorted; tuples where several columns intersect
    title: str = ""  # the column names, where they had any
    columns: tuple[int, ...] = ()  # the columns of X that were named
    # (rows, groups) probabilities, all 0 where unknown; None for labels. Where it is given,
    # `codes` holds only the likeliest group, which no rate may be taken from.
    membership: NDArray[np.float64] | None = None

    @property
    def names(self) -> list[str]:
        plain = [str(value) for value in self.values]
        return plain if len(set(plain)) == len(plain) else [repr(value) for value in self.values]

    @cached_property
    def is_certain(self) -> bool:
        """Whether `codes` say all that is known: there are no probabilities but 0 and 1."""
        return self.membership is None or bool(np.isin(self.membership, (0, 1)).all())

    @cached_property
    def keys(self) -> Indices:
        """Integers that are equal only for rows with the same level, or the same probabilities."""
        if self.is_certain:
            return self.codes
        frame = pd.DataFrame(self.membership)
        keys: Indices = frame.groupby(list(frame), sort=True).ngroup().to_numpy(np.intp)
        return keys

    def require_informative(self) -> None:
        """Refuse probabilities of two or more groups that tell nobody apart."""
        if self.membership is None or len(self.values) < 2:
            return
        if np.ptp(self.membership[self.codes >= 0], axis=0).max() < 1e-12:
            raise ValueError(
                "sensitive_features gives every row the same probabilities, so every gap would be "
                "0 whatever the model does. Pass probabilities that differ from person to person."
            )

    def members(self, rows: Indices) -> tuple[Indices, Indices, NDArray[np.float64]]:
        """Each pair of one of these known rows and a level it may be in, with the probability."""
        if self.membership is None:
            return rows, self.codes[rows], np.ones(len(rows))
        position, level = np.nonzero(self.membership[rows])
        return rows[position], level, self.membership[rows[position], level]

    def among(self, rows: NDArray[np.bool_]) -> "Levels":
        """The same levels with every other row unknown, less those that are then empty."""
        if self.membership is None:
            present, membership = np.unique(self.codes[rows & (self.codes >= 0)]), None
        else:
            present = np.flatnonzero(rows @ self.membership)
            membership = self.membership.take(present, axis=1) * rows[:, None]
        recode = np.full(len(self.values) + 1, -1)
        recode[present] = np.arange(len(present))
        codes = np.where(rows, recode[self.codes], -1)
        values = [self.values[code] for code in present]
        return replace(self, codes=codes, values=values, membership=membership)


@dataclass(frozen=True)
class People:
    """The checked arguments that describe the rows of X."""

    n_rows: int
    groups: Levels | None
    controls: Levels | None
    labels: Levels | None
    weights: NDArray[np.float64] | None  # None where all rows count alike

    @property
    def described(self) -> list[set[int]]:
        """Ever larger sets of the columns of X that were named as labels, groups and controls."""
        parts = (self.labels, self.groups, self.controls)
        return list(accumulate([set(part.columns) for part in parts if part], or_))


def read_people(
    table: Table,
    y: Any = None,
    sensitive_features: Any = None,
    control_features: Any = None,
    sample_weight: Any = None,
) -> People:
    weights = None if sample_weight is None else _read_weights(sample_weight, table)

    def levels(given: Any, argument: str) -> Levels | None:
        if given is None:
            return None
        found = read_levels(given, table, argument)
        # A row of weight 0 is a row repeated no times: it cannot bring a group into being.
        return found if weights is None or weights.all() else found.among(weights > 0)

    return People(
        table.n_rows,
        levels(sensitive_features, "sensitive_features"),
        levels(control_features, "control_features"),
        None if y is None else _read_labels(y, table),
        weights,
    )


def read_levels(given: Any, table: Table, argument: str) -> Levels:
    """Read one column or several; several mean their intersections."""
    if isinstance(given, SoftGroups) and argument == "sensitive_features":
        return _read_membership(given, table, argument)
    columns, names, positions = read_columns(given, table, argument)
    named_parts = [
        (_without_blanks(part), name)
        for column, name in zip(columns, names or [argument] * len(columns), strict=True)
        for part in _split_tuples(_factorize(column, argument), argument)
    ]
    parts = [part for part, _ in named_parts]
    for part, name in named_parts:
        if len(part.values) > MAX_NUMERIC_LEVELS and isinstance(part.values[0], Number):
            raise ValueError(
                f"{argument} is continuous: {name!r} has {len(part.values):,} distinct numbers, "
                f"and at most {MAX_NUMERIC_LEVELS} are taken as categories. "
                "Bin it first, for example with pandas.cut."
            )
        _require_one_spelling(part.values, argument)
    levels = parts[0] if len(parts) == 1 else _intersect(parts)
    _require_few(levels.values, argument)
    title = names[0] if len(names) == 1 else f"({', '.join(names)})" if names else ""
    return Levels(levels.codes, levels.values, title, positions)


def find(value: Any, among: Sequence[Any], argument: str, kind: str) -> int:
    """The position of `value`, matched by equality."""
    wanted = tuple(value) if isinstance(value, list) else value
    positions = {candidate: position for position, candidate in enumerate(among)}
    if isinstance(wanted, Hashable) and wanted in positions:
        return positions[wanted]
    raise ValueError(f"{argument} {value!r} is not one of the {kind}: {listing(among)}.")


def _read_membership(given: SoftGroups, table: Table, argument: str) -> Levels:
    """Groups are sorted and empty ones dropped, as they are for labels."""
    require_length(given, table, argument)
    if given.index is not None:
        require_same_order(given.index, table, argument)
    _require_few(given.names, argument)
    _require_one_spelling(given.names, argument)
    columns = _factorize(pd.Series(given.names, dtype=object), argument)
    membership = given.probabilities.take(np.argsort(columns.codes), axis=1)
    levels = Levels(membership.argmax(axis=1), columns.values, membership=membership)
    return levels.among(np.asarray(membership.any(axis=1)))


def _require_few(values: list[Any], argument: str) -> None:
    if len(values) > MAX_LEVELS:
        raise ValueError(
            f"{argument} has {len(values):,} distinct values; the limit is "
            f"{MAX_LEVELS:,}. Merge the rare ones, or pass fewer columns."
        )


def _split_tuples(levels: Levels, argument: str) -> list[Levels]:
    """A column of tuples is several columns, and each is checked as one."""
    lengths = {len(value) if isinstance(value, tuple) else 0 for value in levels.values}
    if len(lengths) != 1 or max(lengths) < 2:
        return [levels]
    parts = [_factorize(pd.Series(part), argument) for part in zip(*levels.values, strict=True)]
    return [Levels(np.append(part.codes, -1)[levels.codes], part.values) for part in parts]


def _without_blanks(levels: Levels) -> Levels:
    """Many CSV readers give a missing value as empty text."""
    blank = [code for code, v in enumerate(levels.values) if isinstance(v, str) and not v.strip()]
    return levels.among(~np.isin(levels.codes, blank)) if blank else levels


def _require_one_spelling(values: list[Any], argument: str) -> None:
    """A group split between two spellings would be compared with itself."""
    spellings: dict[str, list[str]] = {}
    for value in values:
        if isinstance(value, str):
            spellings.setdefault(value.strip().casefold(), []).append(value)
    if twins := [value for alike in spellings.values() if len(alike) > 1 for value in alike]:
        raise ValueError(
            f"{argument} has values that differ only in letter case or outer spaces: "
            f"{listing(twins)}. Spell each one way, for example with .str.strip().str.lower(), "
            "or rename them if they are meant to differ."
        )


def _read_labels(y: Any, table: Table) -> Levels:
    column, positions = one_column(y, table, "y")
    labels = _factorize(column, "y")
    if missing := int((labels.codes < 0).sum()):
        raise ValueError(f"y has {missing:,} missing labels. Drop those rows, or fill them in.")
    return Levels(labels.codes, labels.values, "y", positions)


def _read_weights(sample_weight: Any, table: Table) -> NDArray[np.float64] | None:
    if isinstance(sample_weight, int | np.integer):  # scikit-learn would give it to every row
        raise TypeError(
            f"sample_weight is the number {sample_weight}. Pass one weight for each row, or the "
            f"name of a column of {table.argument}."
        )
    column, _ = one_column(sample_weight, table, "sample_weight")
    try:
        weights: NDArray[np.float64] = pd.Series(column).to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise TypeError(f"sample_weight is not numeric ({error}). Pass numbers.") from error
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(bad):
        raise ValueError(
            f"sample_weight has {len(bad):,} negative, missing or infinite values, the first "
            f"being {weights[bad[0]]} at row {bad[0]:,}. Pass finite weights of 0 or more."
        )
    if not weights.any():
        raise ValueError("sample_weight is 0 for every row. Give some row a positive weight.")
    return None if (weights == weights[0]).all() else weights


def _factorize(column: Any, argument: str) -> Levels:
    if column.dtype.kind in "mM":
        column = pd.Series(column)  # NumPy's own times turn into integers below
    try:
        codes, uniques = pd.factorize(column)
    except TypeError as error:
        raise TypeError(
            f"{argument} holds values that cannot be categories ({error}). "
            "Pass one number or piece of text for each row."
        ) from error
    values = [value.item() if isinstance(value, np.generic) else value for value in list(uniques)]
    if all(isinstance(value, float) and value.is_integer() for value in values):
        values = [int(value) for value in values]  # a missing value turns whole numbers to floats
    try:
        order = sorted(range(len(values)), key=values.__getitem__)
    except TypeError:
        order = sorted(range(len(values)), key=lambda position: repr(values[position]))
    rank = np.append(np.argsort(order), -1).astype(np.intp)
    return Levels(rank[codes], [values[position] for position in order])


def _intersect(parts: list[Levels]) -> Levels:
    known = np.flatnonzero(np.all([part.codes >= 0 for part in parts], axis=0))
    joint = np.zeros(len(known), np.intp)
    for part in parts:
        joint = pd.factorize(joint * len(part.values) + part.codes[known], sort=True)[0]
    example = np.empty(joint.max(initial=-1) + 1, np.intp)
    example[joint] = known
    codes = np.full(len(parts[0].codes), -1)
    codes[known] = joint
    return Levels(codes, [tuple(part.values[part.codes[row]] for part in parts) for row in example])
