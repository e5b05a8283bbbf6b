"""Reduce a game to cells of rows, and two small matrices over the cells' mean outputs."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from fairness_shap_ext.games.definitions import Game, Labels, Stratum
from fairness_shap_ext.inputs.classes import Classes
from fairness_shap_ext.inputs.messages import listing, warn
from fairness_shap_ext.inputs.people import Levels, People, find
from fairness_shap_ext.inputs.table import Indices

MAX_CONTRASTS = 5_000


@dataclass(frozen=True)
class GameWeights:
    """``gaps = contrasts @ rates @ (cells @ outputs).ravel()``, for outputs (rows, classes).

    A cell is a set of rows that the game treats alike. A rate is one group's mean within one
    stratum; strata are the outer order and groups the inner. Where groups are probabilities, a row
    is shared among several cells.
    """

    cells: sparse.csr_array  # (cells, rows); each row of it sums to 1
    cell_mass: NDArray[np.float64]  # (cells,) the sum of their sample weights
    rates: sparse.csr_array  # (strata * groups, cells * classes)
    sizes: Indices  # (strata, groups) rows; the expected number where groups are probabilities
    mass: NDArray[np.float64]  # (strata, groups) sample weight
    contrasts: sparse.csr_array  # (contrasts, strata * groups); empty where undefined
    strata: list[str]
    groups: list[str]
    contrast_names: list[str]
    n_unknown: int

    @property
    def defined(self) -> NDArray[np.bool_]:
        """Which contrasts have rows on both sides."""
        return np.asarray(np.diff(self.contrasts.indptr) > 0)


def weigh(game: Game, people: People, classes: Classes, reference: Any = None) -> GameWeights:
    groups, controls = _groups_and_controls(game, people)
    own_strata = _own_strata(game, classes)
    shape = (len(controls.values) * len(own_strata), len(groups.values))
    if (
        not 0 < shape[0] * shape[1] <= 2 * MAX_CONTRASTS
        or shape[0] * (shape[1] - 1) > MAX_CONTRASTS
    ):
        raise ValueError(
            f"The game {game.name!r} has {shape[0]:,} strata of {shape[1]:,} groups; expected "
            f"1 to {MAX_CONTRASTS:,} contrasts. Use fewer groups or coarser controls."
        )
    n_classes = len(classes.values)
    reads = [_reads(stratum, people.n_rows, n_classes) for stratum in own_strata]
    known = (groups.codes >= 0) & (controls.codes >= 0)
    rows = np.flatnonzero(known & np.any([read >= 0 for read in reads], axis=0))
    if not len(rows):
        raise ValueError(
            f"No row has a known group and belongs to a stratum of {game.name!r}. "
            "Check y, positive_label, sensitive_features and control_features."
        )
    rows, group_of_row, shares = groups.members(rows)
    cell_of_row = _refine(controls.codes[rows] * shape[1] + group_of_row, reads, rows, n_classes)
    weights = shares if people.weights is None else shares * people.weights[rows]
    cell_mass = np.bincount(cell_of_row, weights).astype(np.float64)
    cell_sizes = np.bincount(cell_of_row, shares)
    cells = sparse.csr_array(
        (weights / cell_mass[cell_of_row], (cell_of_row, rows)), (len(cell_mass), people.n_rows)
    )

    # Every row of a cell has the same group, control and classes read, so any one speaks for it.
    example = np.empty(len(cell_mass), np.intp)
    example[cell_of_row] = np.arange(len(rows))
    cell_reads = np.array([read[rows[example]] for read in reads])  # (own strata, cells)
    stratum, cell = np.nonzero(cell_reads >= 0)
    rate = (controls.codes[rows[example]][cell] * len(reads) + stratum) * shape[1]
    rate += group_of_row[example][cell]
    mass = np.bincount(rate, cell_mass[cell], shape[0] * shape[1]).astype(np.float64)
    sizes = np.maximum(np.bincount(rate, cell_sizes[cell], len(mass)).round(), mass > 0)
    rates = sparse.csr_array(
        (cell_mass[cell] / mass[rate], (rate, cell * n_classes + cell_reads[stratum, cell])),
        (len(mass), len(cell_mass) * n_classes),
    )

    strata = _stratum_names(controls, own_strata)
    sides = _sides(groups, reference) if game.compares_groups else [(game.name, 0, [])]
    counted = known if people.weights is None else known | (people.weights == 0)
    result = GameWeights(
        cells=cells,
        cell_mass=cell_mass,
        rates=rates,
        sizes=sizes.astype(np.intp).reshape(shape),
        mass=mass.reshape(shape),
        contrasts=_contrasts(sides, mass.reshape(shape)),
        strata=strata,
        groups=groups.names,
        contrast_names=[_within(side[0], name) for name, side in product(strata, sides)],
        n_unknown=int((~counted).sum()),
    )
    _warn_of_empty_sides(result)
    return result


def _own_strata(game: Game, classes: Classes) -> list[Stratum]:
    given: object = game.strata(Labels(classes, game.name))
    strata: list[Any] = list(given) if isinstance(given, Iterable) else [given]
    for stratum in strata:
        if not isinstance(stratum, Stratum):
            raise TypeError(
                f"The game {game.name!r} gave a {type(stratum).__name__} as a stratum. "
                "Make its strata method yield Stratum objects."
            )
    return strata


def _groups_and_controls(game: Game, people: People) -> tuple[Levels, Levels]:
    counted = np.ones(people.n_rows, bool) if people.weights is None else people.weights > 0
    everyone = Levels(counted.astype(np.intp) - 1, ["all"])
    if not game.compares_groups:
        return everyone, Levels(everyone.codes, [None])
    if people.groups is None:
        raise ValueError(
            f"The game {game.name!r} compares groups. Pass sensitive_features: a column's name, "
            "or one group for each row."
        )
    if len(people.groups.values) < 2:
        found = f"only the group {listing(people.groups.values)}" if people.groups.values else ""
        raise ValueError(
            f"sensitive_features holds {found or 'no known group'}. "
            "Pass rows from at least two groups."
        )
    people.groups.require_informative()
    if people.controls is None and game.needs_controls:
        raise ValueError(
            f"The game {game.name!r} compares groups within strata of legitimate factors. "
            "Pass control_features."
        )
    return people.groups, people.controls or Levels(everyone.codes, [None])


def _reads(stratum: Stratum, n_rows: int, n_classes: int) -> NDArray[np.int16]:
    """The class that each row reads in this stratum, or -1 outside it."""
    reads = np.asarray(stratum.reads)
    if (
        reads.shape not in ((), (n_rows,))
        or reads.dtype.kind not in "iu"
        or not 0 <= reads.min() <= reads.max() < n_classes
    ):
        raise ValueError(
            f"Stratum {stratum.name!r} reads {reads!r}. Give the position of a class, from 0 to "
            f"{n_classes - 1}: one for all rows, or one for each of the {n_rows:,} rows."
        )
    inside = np.ones(n_rows, bool) if stratum.rows is None else np.asarray(stratum.rows)
    if inside.shape != (n_rows,) or inside.dtype != bool:
        raise ValueError(
            f"Stratum {stratum.name!r} has rows of shape {inside.shape} and type {inside.dtype}. "
            f"Give True or False for each of the {n_rows:,} rows."
        )
    return np.where(inside, reads.astype(np.int16), np.int16(-1))


def _refine(
    codes: Indices, reads: list[NDArray[np.int16]], rows: Indices, n_classes: int
) -> Indices:
    """Number the distinct combinations of `codes` and the classes that `rows` read."""
    for read in reads:
        codes = pd.factorize(codes * (n_classes + 1) + read[rows] + 1, sort=True)[0]
    return codes


def _stratum_names(controls: Levels, strata: list[Stratum]) -> list[str]:
    own = [str(stratum.name) for stratum in strata]
    if len(set(own)) < len(own):
        raise ValueError(f"The game's strata are named {listing(own)}. Give each its own name.")
    if controls.values == [None]:
        return own
    title = controls.title or "control"
    return [
        ", ".join(filter(None, [f"{title} = {control}", name]))
        for control, name in product(controls.names, own)
    ]


def _within(name: str, stratum: str) -> str:
    if not stratum:
        return name
    is_class = stratum.startswith("class ") and " = " not in stratum  # a control may be so named
    return f"{name} {'for' if is_class else 'among'} {stratum}"


def _sides(groups: Levels, reference: Any) -> list[tuple[str, int, list[int]]]:
    """Each comparison's name, its group, and the groups pooled on its other side."""
    names, everyone = groups.names, range(len(groups.values))
    if reference is None and len(names) > 2:
        return [(f"{names[g]} - rest", g, [h for h in everyone if h != g]) for g in everyone]
    if isinstance(reference, str) and reference not in groups.values and reference in names:
        reference = groups.values[names.index(reference)]  # an interval or a date, as it is shown
    base = 1 if reference is None else find(reference, groups.values, "reference", "groups")
    return [(f"{names[g]} - {names[base]}", g, [base]) for g in everyone if g != base]


def _contrasts(
    sides: list[tuple[str, int, list[int]]], mass: NDArray[np.float64]
) -> sparse.csr_array:
    own, other = np.zeros((2, len(sides), mass.shape[1]))
    for position, (_, group, others) in enumerate(sides):
        own[position, group] = other[position, others] = 1
    blocks = []
    for in_stratum in mass:
        pooled = other @ in_stratum
        defined = (own @ in_stratum > 0) & ((pooled > 0) | ~other.any(axis=1))
        block = own - other * in_stratum / np.where(pooled > 0, pooled, 1)[:, None]
        blocks.append(sparse.coo_array(block * defined[:, None]))
    return sparse.block_diag(blocks, format="csr")


def _warn_of_empty_sides(weights: GameWeights) -> None:
    if weights.defined.all():
        return
    undefined = [weights.contrast_names[c] for c in np.flatnonzero(~weights.defined)]
    empty = [
        _within(weights.groups[g], weights.strata[s]) for s, g in np.argwhere(weights.mass == 0)
    ]
    warn(f"No rows for {listing(empty)}, so these contrasts are NaN: {listing(undefined)}.")
