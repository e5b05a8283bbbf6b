"""A small boosted classifier of binned rows, to estimate groups or to imitate a model.

Its cost is most of a blind repair's, and it must be stored without pickle. So its trees are
oblivious, with one test for each level, and are chosen on a window of the rows.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.models.scales import to_probability
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.runtime import kernel
from fairness_shap_ext.shapley.trees.binning import search_bins

Bins = NDArray[np.uint8]  # (columns, rows)
Singles = NDArray[np.float32]

FOLDS = 3
N_BINS = 63
_MISSING = N_BINS  # the bin after them
_DEPTH = 4
_RATE = 0.5
_RIDGE = 8.0
_MAX_TREES = 80
_WINDOW = 4_096
_MAX_ROWS = 100_000  # of one fold's training
_PATIENCE = 5
_LEAST_GAIN = 0.003  # of the first loss, over `_PATIENCE` trees


def bin_edges(values: Floats) -> Floats:
    """Cuts between the distinct values of a column, or between its quantiles if it has many."""
    known = values[:: len(values) // 8_192 + 1]
    known = np.sort(known[~np.isnan(known)])
    changes = np.flatnonzero(np.diff(known))
    if len(changes) >= _MISSING:
        # Half go by rank and half by distinct value, which resolves a long thin tail.
        steps = np.linspace(0, 1, _MISSING // 2 + 2)[1:-1]
        by_rank = np.searchsorted(changes, steps * changes[-1])
        changes = changes[np.union1d(by_rank, (steps * len(changes)).astype(np.intp))]
    return np.asarray((known[changes] + known[changes + 1]) / 2)


def to_bins(columns: list[Floats], edges: list[Floats]) -> Bins:
    bins = np.empty((len(columns), len(columns[0])), np.uint8)
    for row, values, cuts in zip(bins, columns, edges, strict=True):
        _bin_column(np.array(cuts, np.float64), np.ascontiguousarray(values), row)
    return bins


@kernel
def _bin_column(cuts: Floats, values: Floats, bins: Bins) -> None:
    upper = np.full(len(cuts) + 1, np.inf)
    for position in range(len(cuts)):
        upper[position] = cuts[position]
    for row, found in enumerate(search_bins(upper, values)):
        bins[row] = _MISSING if found > len(cuts) else found


@dataclass(frozen=True)
class Boosted:
    tests: Floats  # (trees, depth, 3): a column, and the lowest and highest bin that pass
    leaves: Floats  # (trees, scores, 2**depth); two classes share one score

    def probabilities(self, bins: Bins) -> Floats:
        """(classes, rows)."""
        margins = np.zeros((self.leaves.shape[1], bins.shape[1]), np.float32)
        _add_trees(bins, self.tests.astype(np.intp), self.leaves.astype(np.float32), margins)
        return _all_classes(_link(margins.astype(np.float64)))


def cross_fit(
    bins: Bins,
    target: Indices,
    n_classes: int,
    weights: Floats,
    seed: int,
    chances: Floats | None = None,
) -> tuple[list[Boosted], list[Indices]]:
    """A model for each fold, and the rows that it never saw. A `target` of -1 is unknown.

    `chances`, (rows, classes), are learnt in place of a target that is known only in probability.
    """
    order = np.random.default_rng(seed).permutation(len(target))
    folds = [order[fold::FOLDS] for fold in range(FOLDS)]
    usable = (target >= 0) & (weights > 0)
    models = []
    for fold, held in enumerate(folds):
        seen = np.delete(order, np.s_[fold::FOLDS])
        seen, held = seen[usable[seen]][:_MAX_ROWS], held[usable[held]][: _MAX_ROWS // 4]
        rows = np.append(seen, held)
        truth = (
            target[rows] == np.arange(n_classes)[:, None] if chances is None else chances[rows].T
        )
        truth = truth.astype(np.float32, "C")
        scaled = weights[rows] / weights[usable].mean()
        models.append(_fit(bins.take(rows, axis=1), truth, scaled.astype(np.float32), len(seen)))
    return models, folds


def distil(bins: Bins, scores: NDArray[np.floating]) -> Boosted:
    """Imitate a model's probabilities, (rows, scores), on rows in random order."""
    truth = _all_classes(scores.T).astype(np.float32, "C")
    weights, n_seen = np.ones(len(scores), np.float32), len(scores) * 9 // 10
    return _fit(
        np.ascontiguousarray(bins), truth, weights, n_seen, most_trees=400, least_gain=-1e-4
    )


def averaged(models: list[Boosted]) -> Boosted:
    leaves = np.concatenate([model.leaves for model in models]) / len(models)
    return Boosted(np.concatenate([model.tests for model in models]), leaves)


def _fit(
    bins: Bins,
    truth: Singles,
    weights: Singles,
    n_seen: int,
    most_trees: int = _MAX_TREES,
    least_gain: float = _LEAST_GAIN,
) -> Boosted:
    """Learn from the first `n_seen` rows until the rest stop gaining."""
    shares = truth[:, :n_seen] @ weights[:n_seen] + 0.5
    shares /= shares.sum()
    start = np.log(shares[1:] / shares[0] if len(truth) == 2 else shares)
    wanted = truth[-len(start) :]
    # Scaled so that a small group counts as much as a large one.
    emphasis = (1 / (shares * (1 - shares)))[-len(start) :].astype(np.float32)
    margins = np.repeat(start[:, None], bins.shape[1], axis=1).astype(np.float32)
    tests = np.zeros((most_trees + 1, _DEPTH, 3), np.intp)
    leaves = np.zeros((most_trees + 1, len(start), 2**_DEPTH), np.float32)
    leaves[0] = start[:, None]  # a first tree that holds the intercept
    n_bins = np.where(bins < _MISSING, bins, np.uint8(0)).max(axis=1, initial=0).astype(np.intp) + 1
    losses: list[float] = []
    for tree in range(1, most_trees + 2):
        fitted = _link(margins)
        residuals = wanted - fitted
        losses.append(float(emphasis @ (residuals[:, n_seen:] ** 2 @ weights[n_seen:])))
        if tree > most_trees or (
            tree > _PATIENCE and losses[-1] >= losses[-1 - _PATIENCE] - least_gain * losses[0]
        ):
            break
        gradients, hessians = residuals * weights, fitted * (1 - fitted) * weights
        first = tree * _WINDOW % max(n_seen - _WINDOW, 1)
        window = slice(first, min(first + _WINDOW, n_seen))
        scaled = gradients[:, window] * np.sqrt(emphasis)[:, None]
        pooled = emphasis @ hessians[:, window] / len(emphasis)
        _choose_tests(bins[:, window].copy(), n_bins, np.vstack([pooled, scaled]), tests[tree])
        _fill_leaves(bins, n_seen, gradients, hessians, tests[tree], leaves[tree])
        _add_trees(bins, tests[tree : tree + 1], leaves[tree : tree + 1], margins)
    kept = int(np.argmin(losses)) + 1
    return Boosted(tests[:kept].astype(np.float64), leaves[:kept].astype(np.float64))


def _link(margins: NDArray[np.floating]) -> NDArray[np.floating]:
    if len(margins) == 1:
        return np.asarray(0.5 + 0.5 * np.tanh(0.5 * margins))
    return to_probability(margins.T).T  # type: ignore[arg-type]


def _all_classes(scores: NDArray[np.floating]) -> Floats:
    return np.asarray(np.vstack([1 - scores, scores]) if len(scores) == 1 else scores, np.float64)


@kernel
def _choose_tests(bins: Bins, n_bins: Indices, sums: Singles, tests: Indices) -> None:
    """For each level, the best run of bins: those up to one, or one alone.

    The first row of `sums` holds the hessians, and the others the gradients.
    """
    n_sums, n_rows = sums.shape
    leaf = np.zeros(n_rows, np.uint32)
    histogram = np.empty((n_sums, 2**_DEPTH // 2 * (_MISSING + 1)), np.float32)
    gains = np.empty((2, _MISSING + 1), np.float32)
    sides = np.empty((2, 2, _MISSING + 1), np.float32)  # kind, inside or outside, bin
    weights = np.empty((2, 2, _MISSING + 1), np.float32)
    for level in range(_DEPTH):
        best, n_slots = -1.0, (_MISSING + 1) << level
        for column in range(len(bins)):
            for part in range(n_sums):
                for slot in range(n_slots):
                    histogram[part, slot] = 0
                for row in range(n_rows):
                    histogram[part, leaf[row] + bins[column, row]] += sums[part, row]
            gains.fill(0)
            for first in range(0, n_slots, _MISSING + 1):
                for part in range(n_sums):
                    running = np.float32(0)
                    for found in range(_MISSING + 1):
                        running += histogram[part, first + found]
                        sides[0, 0, found] = running
                        sides[1, 0, found] = histogram[part, first + found]
                    for kind in range(2):
                        for found in range(_MISSING + 1):
                            inside = sides[kind, 0, found]
                            outside = running - inside
                            if part:
                                gains[kind, found] += inside * inside * weights[kind, 0, found]
                                gains[kind, found] += outside * outside * weights[kind, 1, found]
                            else:
                                weights[kind, 0, found] = np.float32(1) / (inside + np.float32(32))
                                weights[kind, 1, found] = np.float32(1) / (outside + np.float32(32))
            for kind in range(2):
                for found in range(_MISSING + 1):
                    if gains[kind, found] > best and (found < n_bins[column] or found == _MISSING):
                        best = gains[kind, found]
                        tests[level, 0], tests[level, 1] = column, kind * found
                        tests[level, 2] = found
        column, low, high = tests[level, 0], tests[level, 1], tests[level, 2]
        for row in range(n_rows):
            leaf[row] += np.uint32(n_slots) * (
                (bins[column, row] >= low) & (bins[column, row] <= high)
            )


@kernel
def _leaf_of(bins: Bins, first: int, tests: Indices, leaf: NDArray[np.uint8]) -> None:
    leaf.fill(0)
    for level in range(len(tests)):
        values = bins[tests[level, 0], first : first + len(leaf)]
        low, high, bit = np.uint8(tests[level, 1]), np.uint8(tests[level, 2]), np.uint8(1 << level)
        for row in range(len(leaf)):
            leaf[row] |= bit if (values[row] >= low) & (values[row] <= high) else np.uint8(0)


@kernel
def _fill_leaves(
    bins: Bins, n_rows: int, gradients: Singles, hessians: Singles, tests: Indices, leaves: Singles
) -> None:
    leaf = np.empty(n_rows, np.uint8)
    _leaf_of(bins, n_rows - len(leaf), tests, leaf)  # a literal 0 would compile it twice
    for score in range(len(leaves)):
        sums = np.zeros((leaves.shape[1], 2))
        for row in range(n_rows):
            sums[leaf[row], 0] += gradients[score, row]
            sums[leaf[row], 1] += hessians[score, row]
        for position in range(len(sums)):
            step = sums[position, 0] / (sums[position, 1] + _RIDGE)
            leaves[score, position] = _RATE * min(max(step, -4.0), 4.0)


@kernel
def _add_trees(bins: Bins, tests: Indices, leaves: Singles, margins: Singles) -> None:
    for first in range(0, bins.shape[1], 4_096):
        leaf = np.empty(min(4_096, bins.shape[1] - first), np.uint8)
        for tree in range(len(tests)):
            _leaf_of(bins, first, tests[tree], leaf)
            for score in range(len(margins)):
                values, sums = leaves[tree, score], margins[score, first : first + len(leaf)]
                for row in range(len(leaf)):
                    sums[row] += values[leaf[row]]
