"""A fairness bound as linear inequalities over the mean outputs of a game's cells."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from fairness_shap_ext.games import GameWeights
from fairness_shap_ext.inputs.crowds import Crowds
from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.problem import Floats

MAX_INEQUALITIES = 20_000
ROUNDING = 1e-12
RATE_SLACK = 0.001  # how far `keep_rate` lets the overall rate move, or one row if that is more


@dataclass(frozen=True)
class Bound:
    """``ratio * first - second <= slack``, for every ordered pair of rates in a stratum.

    A "gap" or "ratio" pairs two groups. fairlearn's "overall" pairs a group and its stratum.
    """

    kind: Literal["gap", "ratio", "overall"]
    slack: float
    ratio: float = 1.0

    def __str__(self) -> str:
        if self.kind == "overall":
            return f"the Moment's bound (ratio {self.ratio:g}, slack {self.slack:g})"
        return f"bound={self.slack:g}" if self.kind == "gap" else f"min_ratio={self.ratio:g}"


class Rates:
    """Each group's mean output in each stratum, and the overall mean of each class."""

    def __init__(
        self,
        game: GameWeights,
        weights: Floats,
        n_classes: int,
        positive: int,
        crowds: Crowds | None = None,
    ) -> None:
        """`crowds` are given where each row stands for many people."""
        self.game = game
        outside = weights.copy()
        outside[game.cells.indices] = 0
        rest = sparse.csr_array(outside[None] / (outside.sum() or 1))
        self.cells = sparse.vstack([game.cells, rest], format="csr")  # the last holds other rows
        inside = game.cell_mass / game.cell_mass.sum() * (weights.sum() - outside.sum())
        self.cell_shares = np.append(inside, outside.sum()) / weights.sum()
        heaviest = weights.max() if crowds is None else crowds.heaviest
        self.largest_share = float(heaviest / weights.sum())

        rate, column, share = sparse.find(game.rates)
        if n_classes == 2:  # a selection rate is the positive class's, whichever the game reads
            reads_positive = np.bincount(rate, column % 2 == positive, game.mass.size) > 0
            in_stratum = np.asarray(reads_positive.reshape(game.mass.shape).any(axis=1))
            column = column ^ ~in_stratum[rate // game.mass.shape[1]]
        shape = (game.mass.size, self.cells.shape[0] * n_classes)
        self.of_means = sparse.csr_array((share, (rate, column)), shape)
        self.overall = sparse.kron(
            self.cell_shares[None], sparse.eye_array(n_classes), format="csr"
        )
        # One over Kish's effective number of rows.
        self._concentration = np.ones(len(weights)) if crowds is None else crowds.concentration
        by_cell = self.cells.power(2) @ self._concentration
        self.sparsity = self.of_means.power(2) @ np.repeat(by_cell, n_classes)

    def means(self, outputs: Floats) -> Floats:
        return np.asarray(self.cells @ outputs).ravel()

    def of(self, outputs: Floats) -> Floats:
        """(strata, groups), with NaN where a group has no rows."""
        rates = (self.of_means @ self.means(outputs)).reshape(self.game.mass.shape)
        return np.where(self.game.mass > 0, rates, np.nan)

    def errors(self, sums: sparse.csr_array, outputs: Floats) -> Floats:
        """The standard errors of ``sums @ rates``, from one sample of people to the next.

        Rates that share rows move together, as where groups are probabilities. No error is 0 for
        want of rows.
        """
        shares, n_rows = self._of_outputs, len(outputs)
        rows = shares.indices // outputs.shape[1]
        centres = np.repeat(shares @ outputs.ravel(), np.diff(shares.indptr))
        pulls = shares.data * (outputs.ravel()[shares.indices] - centres)
        pulls *= np.sqrt(self._concentration[rows])
        by_row = sparse.csr_array((pulls, rows, shares.indptr), (shares.shape[0], n_rows))
        covariance = by_row @ by_row.T + sparse.diags_array(self.sparsity**2)
        return np.asarray(np.sqrt(((sums @ covariance) * sums).sum(axis=1)))

    @cached_property
    def _of_outputs(self) -> sparse.csr_array:
        """(rates, rows * classes)."""
        each_class = sparse.eye_array(self.overall.shape[0])
        return self.of_means @ sparse.kron(self.cells, each_class, format="csr")

    @cached_property
    def pairs(self) -> Indices:
        """(2, pairs): every ordered pair of rates that share a stratum."""
        present = [np.flatnonzero(mass) for mass in self.game.mass]
        count = sum(len(groups) * (len(groups) - 1) for groups in present)
        if not 0 < count <= MAX_INEQUALITIES:
            raise ValueError(
                f"The game has {count:,} ordered pairs of groups that share a stratum; a repair "
                f"takes 1 to {MAX_INEQUALITIES:,}. Use fewer groups, classes or controls."
            )
        starts = len(self.game.groups) * np.arange(len(present))
        by_stratum = (permutations(start + g, 2) for start, g in zip(starts, present, strict=True))
        return np.array([pair for pairs in by_stratum for pair in pairs]).T

    def differences(self, ratio: float = 1.0) -> sparse.csr_array:
        """(pairs, rates): ``ratio * first - second``."""
        each = sparse.eye_array(self.game.mass.size, format="csr")
        return ratio * each[self.pairs[0]] - each[self.pairs[1]]

    def gap(self, outputs: Floats) -> float:
        """The largest difference between two groups in one stratum."""
        first, second = self.of(outputs).ravel()[self.pairs]
        return float((first - second).max())

    def ratio(self, outputs: Floats) -> float:
        """The lowest ratio of two groups' rates in one stratum; 1 where both are 0."""
        first, second = self.of(outputs).ravel()[self.pairs]
        return float(np.divide(first, second, out=np.ones_like(first), where=second > 0).min())

    @property
    def names(self) -> list[str]:
        return [
            f"{group} among {stratum}" if stratum else group
            for stratum, group in product(self.game.strata, self.game.groups)
        ]


class Goal:
    """``matrix @ means <= limits``, less a margin for sampling error if asked."""

    def __init__(
        self,
        rates: Rates,
        bound: Bound,
        original: Floats,
        *,
        keep_rate: bool,
        confidence: float | None,
    ) -> None:
        self.rates = rates
        self.bound = bound
        self.keep_rate = keep_rate
        self.confidence = confidence
        self._over_rates = _inequalities(rates, bound)
        self.matrix = self._over_rates @ rates.of_means
        self.limits = np.full(self.matrix.shape[0], bound.slack)
        means = rates.means(original)
        self.overall = rates.overall @ means  # each class's rate under the original model
        # How far within each limit perfect parity lies: the scale on which a miss is judged.
        mass = rates.game.mass
        pooled = (mass * np.nan_to_num(rates.of(original))).sum(1) / np.maximum(mass.sum(1), 1e-300)
        self.pooled = np.repeat(pooled, mass.shape[1])
        self.room = np.maximum(self.limits - self._over_rates @ self.pooled, 1e-4)
        self.spare = self.room.copy()  # what a solver may give up and still have some left
        if keep_rate:
            slack = np.full(2 * len(self.overall), max(RATE_SLACK, rates.largest_share))
            self.matrix = sparse.vstack([self.matrix, rates.overall, -rates.overall], format="csr")
            self.limits = np.append(self.limits, slack + np.append(self.overall, -self.overall))
            self.room = np.append(self.room, slack)
            self.spare = np.append(self.spare, 0 * slack)

    @cached_property
    def on_free_classes(self) -> tuple[Floats, Floats]:
        """The matrix and limits for means without the first class, which is 1 less the rest."""
        by_class = self.matrix.toarray().reshape(len(self.limits), -1, len(self.overall))
        matrix = (by_class[..., 1:] - by_class[..., :1]).reshape(len(by_class), -1)
        return matrix, self.limits - by_class[..., 0].sum(axis=1)

    def tightened(self, by: Floats) -> "Goal":
        """A copy with lower limits, whose misses are judged on the same scale."""
        other = copy(self)
        other.limits = self.limits - by
        vars(other).pop("on_free_classes", None)
        return other

    def excess(self, outputs: Floats) -> Floats:
        """By how much each inequality is missed; at most 0 where it is met."""
        excess: Floats = self.matrix @ self.rates.means(outputs) - self.limits
        margins = self.margins(outputs)
        excess[: len(margins)] += margins
        return excess

    def miss(self, excess: Floats) -> float:
        """The largest excess, in units of its room."""
        return float(((excess - ROUNDING) / self.room).max())

    def is_clearly_missed(self, outputs: Floats) -> bool:
        """Whether the bound is missed by more than sampling error would usually explain."""
        count = self._over_rates.shape[0]
        excess = self.excess(outputs)[:count]
        matters = excess > self.room[:count] / 4
        if not matters.any():
            return False
        # One standard error for two groups, and more where there are more pairs to be unlucky.
        noise = ndtri(1 - 0.3 / count) * self.rates.errors(self._over_rates, outputs)
        return bool((matters & (excess > noise)).any())

    def margins(self, outputs: Floats) -> Floats:
        """What `confidence` holds back from each of the bound's inequalities."""
        if self.confidence is None:
            return np.zeros(0)
        return np.asarray(ndtri(self.confidence) * self.rates.errors(self._over_rates, outputs))

    def small_groups(self) -> list[str]:
        """Those where one person, or half the sampling error, outweighs the bound."""
        room = max(float(np.median(self.room[: self._over_rates.shape[0]])), 0.01)
        error = np.sqrt(self.pooled * (1 - self.pooled).clip(0) * self.rates.sparsity)
        small = np.flatnonzero(np.maximum(self.rates.sparsity, error / 2) > room)
        names, sizes = self.rates.names, self.rates.game.sizes.ravel()
        return [f"{names[rate]} ({sizes[rate]:,} rows)" for rate in small]


def _inequalities(rates: Rates, bound: Bound) -> sparse.csr_array:
    if bound.kind != "overall":
        return rates.differences(bound.ratio)
    mass = rates.game.mass
    each = sparse.eye_array(mass.size, format="csr")
    present = np.unique(rates.pairs)
    shares = mass / np.maximum(mass.sum(axis=1, keepdims=True), 1e-300)
    blocks = [sparse.coo_array(row) for row in shares[:, None]]
    pooled = sparse.block_diag(blocks, format="csr")[present // mass.shape[1]]
    sides = [(each[present], pooled), (pooled, each[present])]
    return sparse.vstack([bound.ratio * a - b for a, b in sides], format="csr")
