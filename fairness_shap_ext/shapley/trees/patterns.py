"""Exact Shapley values of a sum of trees, for each row.

At a leaf, a row matters only by its pattern p: the players whose conditions it meets. The leaf's
game is ``v(S) = leaf * B[not S]`` for S within p and 0 otherwise, where B comes from `counting`.
With the sums over subsets

    A(p) = sum_{S in p} w(|S|) B[not S],    C(p) = sum_{S in p} w(|S| - 1) B[not S],

a player j in p gets ``C(p) - C(p - j) - A(p - j)``, and any other gets ``-A(p)``. So one table
serves every row, whatever the size of the background.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.blackbox import batches
from fairness_shap_ext.shapley.problem import Budget, Floats, LocalProblem, LocalSolution
from fairness_shap_ext.shapley.runtime import Progress, in_order, kernel
from fairness_shap_ext.shapley.trees.binning import BinnedTrees, Bins, Nodes
from fairness_shap_ext.shapley.trees.bits import popcount
from fairness_shap_ext.shapley.trees.counting import (
    counted_runs,
    counting_seconds,
    inherit,
    weights_by_width,
)

_BLOCK_ROWS = 2_048
_RUN_COUNTS = 2**17  # keeps one call of the kernel short


def estimated_seconds(problem: LocalProblem, trees: BinnedTrees) -> float:
    widths = trees.nodes.width[(trees.nodes.column < 0) & _is_read(problem, trees.nodes)]
    tables = (3 * widths * 2.0 ** widths.clip(max=64)).sum() * (problem.n_rows // _BLOCK_ROWS + 1)
    reads = widths.sum() * problem.n_rows * trees.nodes.value.shape[1]
    background = problem.background, problem.background_weights
    return counting_seconds([background], trees) + 1e-9 * float(tables + reads)


def solve_rows(
    problem: LocalProblem, trees: BinnedTrees, bins: Bins, budget: Budget
) -> LocalSolution:
    nodes, weights = trees.nodes, weights_by_width(trees.nodes)
    background = problem.background, problem.background_weights / problem.background_weights.sum()
    values = np.zeros((problem.n_rows, len(problem.readings), problem.n_players))
    background_mean, is_read = trees.intercept.copy(), _is_read(problem, nodes)

    def credit(start: int, stop: int, shares: Floats, rows: Indices) -> Floats:
        span, mean = slice(rows[0], rows[-1] + 1), np.zeros_like(background_mean)
        block = np.zeros((len(mean), problem.n_players, len(rows)))
        _credit(nodes, is_read, start, stop, shares, weights, bins[span].T.copy(), block, mean)
        for output, score in np.argwhere(problem.readings):
            values[span, output] += problem.readings[output, score] * block[score].T
        return mean

    blocks, quiet = list(batches(problem.n_rows, _BLOCK_ROWS)), replace(budget, progress=False)
    with Progress(budget.progress, len(nodes.depth) * len(blocks)) as progress:
        for start, stop, shares in counted_runs([background], trees, bins, quiet, _RUN_COUNTS):
            for mean in in_order(partial(credit, start, stop, shares[0]), blocks, budget.n_threads):
                background_mean += mean / len(blocks)
                progress.advance(stop - start)
    return LocalSolution.exact(values, problem.readings @ background_mean, "tree exact", len(bins))


def _is_read(problem: LocalProblem, nodes: Nodes) -> NDArray[np.bool_]:
    """Whether each node's tree adds to an output. One class needs only its own trees."""
    scores = nodes.score[:, None] + np.arange(nodes.value.shape[1])
    return np.asarray(problem.readings[:, scores].any(axis=(0, 2)))


@kernel
def _credit(
    nodes: Nodes,
    is_read: NDArray[np.bool_],
    start: int,
    stop: int,
    background: Floats,
    weights: Floats,
    bins: Bins,
    values: Floats,
    mean: Floats,
) -> None:
    """Add to `values`, (scores, players, rows), and to the background's `mean`."""
    depth, width, slot, leaves = nodes.depth, nodes.width, nodes.slot, nodes.value
    n_rows, n_levels = bins.shape[1], depth[start:stop].max() + 1
    met = np.empty((n_levels, 1 << (len(weights) - 1)))
    without, within, table = np.empty((3, met.shape[1]))  # A, C, and one player's values
    path, first_count = np.empty(n_levels, np.intp), np.empty(n_levels, np.intp)
    players = np.empty(len(weights), np.intp)
    failed = np.zeros((n_levels, n_rows), np.uint16)  # the complement of each row's pattern
    left = np.empty((n_levels, n_rows), np.bool_)
    met[0, 0], position = background[0], 1
    for node in range(start, stop):
        level, size = depth[node], width[node]
        if not is_read[node]:
            position += (nodes.column[node] >= 0) << (size - (slot[node] < size))
            continue
        if level:
            parent, is_right = path[level - 1], nodes.is_right[node]
            branch = level, size, slot[parent], width[parent], is_right
            inherit(met, background, first_count[level - 1], branch)
            bit = np.uint16(1 << slot[parent])
            above, here, went_left = failed[level - 1], failed[level], left[level - 1]
            for row in range(n_rows):
                here[row] = above[row] | (bit if went_left[row] == is_right else np.uint16(0))
        if nodes.column[node] >= 0:
            path[level], first_count[level] = node, position
            players[slot[node]] = nodes.player[node]
            position += 1 << (size - (slot[node] < size))
            _go_left(nodes, node, bins[nodes.column[node]], left[level])
            continue

        whole = (1 << size) - 1
        for subset in range(whole + 1):
            members, worth = np.intp(popcount(np.uint64(subset))), met[level, whole ^ subset]
            without[subset] = weights[size, members] * worth
            within[subset] = weights[size, members - 1] * worth if members else 0.0
        for member in range(size):
            for subset in range(whole + 1):
                if subset >> member & 1:
                    without[subset] += without[subset ^ 1 << member]
                    within[subset] += within[subset ^ 1 << member]
        first, here = nodes.score[node], failed[level]
        for score in range(leaves.shape[1]):
            mean[first + score] += leaves[node, score] * met[level, whole]
        for member in range(size):
            for pattern in range(whole + 1):
                rest = pattern & ~(1 << member)
                table[whole ^ pattern] = within[pattern] - within[rest] - without[rest]
            for score in range(leaves.shape[1]):
                leaf, own = leaves[node, score], values[first + score, players[member]]
                for row in range(n_rows):
                    own[row] += leaf * table[here[row]]


@kernel
def _go_left(nodes: Nodes, node: int, bins: Bins, left: np.ndarray) -> None:
    cut, missing = nodes.cut[node], nodes.missing_bin[node] if nodes.missing_left[node] else -1
    if cut >= 0:
        for row in range(len(bins)):
            left[row] = (bins[row] <= cut) | (bins[row] == missing)
    else:
        offset = nodes.category_start[node] - nodes.first_bin[node]
        for row in range(len(bins)):
            left[row] = nodes.category_left[offset + bins[row]]
