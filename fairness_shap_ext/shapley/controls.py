"""Take out the noise that comes from which values of a player happened to be drawn.

Along a walk from x' to x, player j is credited with roughly ``h_j(x_j) - h_j(x'_j)``, times the
slope of the sigmoid between the two rows where the output is a probability. With each player's
values in a few bins, both forms are linear in a table h, and their true means follow from
histograms. So they serve as control variates. Each half of the replicates uses the tables that
least squares fits to the other half, which keeps every replicate unbiased.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.blackbox import Scores
from fairness_shap_ext.shapley.evaluator import Evaluator
from fairness_shap_ext.shapley.problem import Floats, Problem
from fairness_shap_ext.shapley.runtime import kernel
from fairness_shap_ext.shapley.trees.binning import search_bins

Codes = NDArray[np.uint8]

_BINS = 16
_MAX_VALUES = 2**22  # in the tally of draws; fewer bins keep it so
_EDGE_ROWS = 2_048  # that set the edges of the bins
_RIDGE = 0.5  # in walks; it keeps a bin that was seldom drawn from adding noise

# Rows fall into levels by their log-odds. Between two levels, the slope is that of the secant.
_LEVELS = np.arange(-3.5, 4)
_SLOPES = (
    4 * (expit(_LEVELS[:, None]) - expit(_LEVELS + 1e-4)) / (_LEVELS[:, None] - _LEVELS - 1e-4)
)


class Tally:
    """The credits of all walks so far, by replicate and cell."""

    def __init__(self, problem: Problem, model: Evaluator, key: Scores, n_replicates: int) -> None:
        n_cells, n_scores, n_players = problem.n_cells, problem.n_scores, problem.n_players
        n_bins = int(np.clip(_MAX_VALUES // (2 * n_replicates * n_cells * n_players), 1, _BINS))
        self._bins = bin_players(model, n_players, n_bins)
        self._levels = _levels(key)
        self.sums = np.zeros((n_replicates, n_cells, n_scores, n_players))
        # The last axis of each of these is the power of the slope.
        self._drawn = np.zeros((n_replicates, n_cells, n_players, n_bins, 2))
        self._pairs = np.zeros((2, n_players, n_bins, n_bins, 3))
        self._credits = np.zeros((2, n_players, n_scores, n_bins, 2))
        self._expected = self._true_means(problem, n_bins)

    def add(
        self, replicates: Indices, cells: Indices, rows: Indices, others: Indices, credits: Floats
    ) -> None:
        """Record walks from `others` to `rows`, whose `credits` are (walks, scores, players)."""
        slopes = _SLOPES[self._levels[rows], self._levels[others]]
        bins = self._bins.take(rows, axis=0), self._bins.take(others, axis=0)
        totals = self.sums, self._drawn, self._pairs, self._credits
        _add(replicates, cells, *bins, slopes, credits, *totals)

    def means(self, n_draws: int) -> Floats:
        """Each replicate's estimate, shaped as `sums`."""
        luck = (self._drawn / n_draws - self._expected).reshape(*self._drawn.shape[:3], -1)
        means = self.sums / n_draws
        for half in range(2):
            means[half::2] -= np.einsum("rcpb,pbs->rcsp", luck[half::2], self._tables(1 - half))
        return means

    def _tables(self, half: int) -> Floats:
        """The least-squares h: (players, bins * 2, scores)."""
        n_players, n_scores, n_bins, _ = self._credits.shape[1:]
        met = self._pairs[half] + self._pairs[half].swapaxes(1, 2)
        moments = np.eye(n_bins)[..., None] * met.sum(axis=2, keepdims=True) - met
        normal = moments[..., [[0, 1], [1, 2]]].swapaxes(2, 3).reshape(n_players, 2 * n_bins, -1)
        credits = self._credits[half].reshape(n_players, n_scores, -1).swapaxes(1, 2)
        return np.asarray(np.linalg.solve(normal + _RIDGE * np.eye(2 * n_bins), credits), float)

    def _true_means(self, problem: Problem, n_bins: int) -> Floats:
        """What one draw adds to `_drawn`, on average: (cells, players, bins, 2)."""

        def shares(rows: Indices, weights: Floats) -> Floats:
            result = np.zeros((len(_LEVELS), problem.n_players, n_bins))
            _histogram(rows, weights / weights.sum(), self._levels, self._bins, result)
            return result

        background = shares(problem.background, problem.background_weights)
        powers = _SLOPES[..., None] ** np.arange(2)
        against_background = np.einsum("abt,b->at", powers, background[:, 0].sum(axis=1))
        means = []
        for cell in (shares(*problem.cell(number)) for number in range(problem.n_cells)):
            against_cell = np.einsum("abt,a->bt", powers, cell[:, 0].sum(axis=1))
            means.append(
                np.tensordot(cell, against_background, (0, 0))
                - np.tensordot(background, against_cell, (0, 0))
            )
        return np.array(means)


def _levels(key: Scores) -> Codes:
    """A key that is not a probability makes levels that are useless, but harmless."""
    log_odds = logit(np.clip(key, 1e-3, 1 - 1e-3))
    # Hybrids lie nearer the middle than the rows do.
    return np.asarray(np.clip(0.8 * log_odds + len(_LEVELS) / 2, 0, len(_LEVELS) - 1), np.uint8)


def bin_players(model: Evaluator, n_players: int, n_bins: int) -> Codes:
    """(pool, players). Each column of a player subdivides the bins of those before it."""
    bins = np.zeros((n_players, model.n_rows), np.uint8)
    seen = set()
    for player, keys in model.column_keys():
        found = _bin(keys, n_bins)
        bins[player] = (
            _bin(bins[player] * np.intp(n_bins) + found, n_bins) if player in seen else found
        )
        seen.add(player)
    return np.ascontiguousarray(bins.T)


def _bin(keys: NDArray[np.integer], n_bins: int) -> Codes:
    """Runs of neighbouring keys. A common key does not crowd the rare ones into a single bin."""
    values = keys.astype(np.float64)
    upper, counts = np.unique(values[:: len(values) // _EDGE_ROWS + 1], return_counts=True)
    if len(upper) > n_bins:
        room = np.cumsum(np.sqrt(np.minimum(counts, counts.sum() / (2 * n_bins))))
        upper = upper[np.searchsorted(room, np.linspace(0, room[-1], n_bins + 1)[1:])]
    return search_bins(upper, values).astype(np.uint8)


@kernel
def _histogram(rows: Indices, weights: Floats, levels: Codes, bins: Codes, shares: Floats) -> None:
    for position in range(len(rows)):
        row = rows[position]
        for player in range(bins.shape[1]):
            shares[levels[row], player, bins[row, player]] += weights[position]


@kernel
def _add(
    replicates: Indices,
    cells: Indices,
    row_bins: Codes,
    other_bins: Codes,
    slopes: Floats,
    credits: Floats,
    sums: Floats,
    drawn: Floats,
    pairs: Floats,
    credits_by_bin: Floats,
) -> None:
    for walk in range(len(slopes)):
        replicate, cell, slope = np.uint64(replicates[walk]), np.uint64(cells[walk]), slopes[walk]
        half = replicate & np.uint64(1)
        for player in range(row_bins.shape[1]):
            ours, theirs = row_bins[walk, player], other_bins[walk, player]
            power = 1.0
            for term in range(2):
                drawn[replicate, cell, player, ours, term] += power
                drawn[replicate, cell, player, theirs, term] -= power
                pairs[half, player, ours, theirs, term] += power
                power *= slope
            pairs[half, player, ours, theirs, 2] += power
            for score in range(credits.shape[1]):
                credit = credits[walk, score, player]
                sums[replicate, cell, score, player] += credit
                for term in range(2):
                    credits_by_bin[half, player, score, ours, term] += credit
                    credits_by_bin[half, player, score, theirs, term] -= credit
                    credit *= slope
