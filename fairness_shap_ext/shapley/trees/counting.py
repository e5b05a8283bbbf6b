"""Exact Shapley values of a sum of trees, from counts of rows.

A leaf with k distinct players on its path is a k-player game, ``v(S) = leaf * F[S] * B[not S]``.
F[S] is the share of a cell's rows that meet the path's conditions on S, and B the same for the
background. With one bit for each row, a count is an AND and a popcount. A node needs new counts
only for its left branch and for the subsets that hold its own player: the rest are its parent's,
or differences from them.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.problem import Budget, Floats, Problem, Solution, shapley_weights
from fairness_shap_ext.shapley.runtime import Progress, in_order, kernel
from fairness_shap_ext.shapley.trees.binning import BinnedTrees, Bins, Nodes
from fairness_shap_ext.shapley.trees.bits import masked_sum, popcount

_MAX_WIDTH = 14  # players on one path
_MAX_COUNTS = 2**23  # held at once, over all cells
_TASK_WORK = 2**25  # words counted in one task
_BLOCK_WORDS = 128


RowSet = tuple[Indices, Floats]  # rows, and their weights


class Run(NamedTuple):
    """The nodes of some whole trees."""

    start: int
    stop: int
    n_counts: int  # for each set of rows


def estimated_seconds(problem: Problem, trees: BinnedTrees) -> float:
    return counting_seconds(_row_sets(problem), trees)


def counting_seconds(sets: list[RowSet], trees: BinnedTrees) -> float:
    return seconds_for([(len(rows), _uniform(weights)) for rows, weights in sets], trees)


def seconds_for(sets: Iterable[tuple[float, bool]], trees: BinnedTrees) -> float:
    """From each set's number of rows, and whether they all weigh alike."""
    if trees.nodes.width.max() > _MAX_WIDTH:
        return np.inf
    words = sum(n_rows / 64 * (1 if uniform else 16) + 200 for n_rows, uniform in sets)
    return float(_counts_by_node(trees.nodes).sum() * words * 1.5e-10)


def count_paths(problem: Problem, trees: BinnedTrees, bins: Bins, budget: Budget) -> Solution:
    runs = counted_runs(_row_sets(problem), trees, bins, budget)
    return credit_runs(problem, trees, runs, len(bins))


def credit_runs(
    problem: Problem, trees: BinnedTrees, runs: Iterable[tuple[int, int, Floats]], n_rows: int
) -> Solution:
    """Turn the counts of `counted_runs` into values. Counts add over any split of the rows."""
    nodes, weights = trees.nodes, weights_by_width(trees.nodes)
    # The background is the last set; where it is X, that holds only the rows outside all cells.
    mass = np.append(problem.cell_mass * problem.background_is_x, 0.0)
    mass[-1] = problem.background_weights.sum() - mass.sum() if len(_uncounted(problem)[0]) else 0.0
    values = np.zeros((problem.n_cells, len(trees.intercept), problem.n_players))
    means = np.tile(trees.intercept, (problem.n_cells, 1))
    for start, stop, shares in runs:
        background = (mass[:, None] * shares).sum(axis=0) / mass.sum()
        for cell in range(problem.n_cells):
            _credit(
                nodes, start, stop, shares[cell], background, weights, values[cell], means[cell]
            )
    background_mean = means[0] - values[0].sum(axis=-1)
    return Solution(values[None], means, background_mean, "tree exact", n_rows)


def weights_by_width(nodes: Nodes) -> Floats:
    """The Shapley weights of each width of path: (widths, sizes)."""
    widest = int(nodes.width.max())
    weights = np.zeros((widest + 1, widest + 1))
    for width in range(widest + 1):
        weights[width, : width + 1] = shapley_weights(width)
    return weights


def counted_runs(
    sets: list[RowSet], trees: BinnedTrees, bins: Bins, budget: Budget, most: int = _MAX_COUNTS
) -> Iterator[tuple[int, int, Floats]]:
    """For each run of trees, its span of nodes and each set's counts: about `most` in all."""
    work = _counts_by_node(trees.nodes).sum() * sum(len(rows) for rows, _ in sets)
    with Progress(budget.progress, work) as progress:
        for run in runs_of_trees(trees.nodes, most // len(sets)):
            yield run.start, run.stop, count_run(sets, trees, bins, run, budget.n_threads, progress)


def runs_of_trees(nodes: Nodes, most: int) -> list[Run]:
    """Spans of nodes that hold whole trees, with about `most` counts each."""
    ends = np.append(0, np.cumsum(_counts_by_node(nodes)))
    roots = np.flatnonzero(nodes.depth == 0)
    starts = roots[np.flatnonzero(np.diff(ends[roots] // most, prepend=-1))].tolist()
    spans = pairwise([*starts, len(nodes.depth)])
    return [Run(start, stop, int(1 + ends[stop] - ends[start])) for start, stop in spans]


def count_run(
    sets: list[RowSet], trees: BinnedTrees, bins: Bins, run: Run, n_threads: int, progress: Progress
) -> Floats:
    """Each set's counts, by weight: (sets, counts)."""
    shares = np.zeros((len(sets), run.n_counts))
    size = 64 * _BLOCK_WORDS * max(_TASK_WORK // (run.n_counts * _BLOCK_WORDS), 1)
    tasks = [
        (number, rows[first : first + size], set_weights[first : first + size])
        for number, (rows, set_weights) in enumerate(sets)
        for first in range(0, len(rows), size)
    ]
    count = partial(_count_rows, trees, bins, *run)
    for task, part in zip(tasks, in_order(count, tasks, n_threads), strict=True):
        shares[task[0]] += part
        progress.advance(len(task[1]) * len(part))
    return shares


def _row_sets(problem: Problem) -> list[RowSet]:
    """Each cell, then the background rows that no cell has counted."""
    return [*map(problem.cell, range(problem.n_cells)), _uncounted(problem)]


def _uncounted(problem: Problem) -> RowSet:
    rows, weights = problem.background, problem.background_weights
    if problem.background_is_x:
        outside = np.ones(problem.cells.shape[1], bool)
        outside[problem.cells.indices] = False
        rows, weights = rows[outside[rows]], weights[outside[rows]]
    return rows, weights / (weights.sum() or 1)


def _uniform(weights: Floats) -> bool:
    return bool((weights == weights[:1]).all())


def _counts_by_node(nodes: Nodes) -> Indices:
    others = nodes.width - (nodes.slot < nodes.width)
    return np.where(nodes.column >= 0, 1 << others, 0)


def _count_rows(
    trees: BinnedTrees,
    bins: Bins,
    start: int,
    stop: int,
    size: int,
    task: tuple[int, Indices, Floats],
) -> Floats:
    _, rows, weights = task
    uniform = _uniform(weights)
    shares = np.zeros(size)
    _count(
        trees.nodes,
        start,
        stop,
        trees.first_bin,
        bins,
        rows,
        weights[: 0 if uniform else None].copy(),
        shares,
    )
    return shares * weights[0] if uniform else shares


@kernel
def _count(
    nodes: Nodes,
    start: int,
    stop: int,
    first_bin: Indices,
    bins: Bins,
    rows: Indices,
    weights: Floats,
    counts: Floats,
) -> None:
    """Add up the rows, then the rows of each node's new subsets; by weight, if any are given."""
    depth, column, width, slot = nodes.depth, nodes.column, nodes.width, nodes.slot
    n_levels, widest = 1, 0
    for node in range(start, stop):
        if column[node] >= 0:
            n_levels, widest = max(n_levels, depth[node] + 1), max(widest, width[node])
    first_set = np.ones(n_levels + 1, np.intp)  # each level's room in `sets`
    for level in range(n_levels):
        first_set[level + 1] = first_set[level] + (1 << min(level, widest)) // 2
    # A block's weights are read for every count, and so must fit in the nearest cache.
    capacity = min(_BLOCK_WORDS // 2 if len(weights) else _BLOCK_WORDS, (len(rows) + 63) // 64)
    up_to = np.empty((first_bin[-1], capacity), np.uint64)  # the rows in a bin or a lower one
    sets = np.empty((first_set[-1], capacity), np.uint64)
    left = np.empty((n_levels, capacity), np.uint64)  # the rows that go left, along the path
    set_of = np.zeros((n_levels, 1 << widest), np.intp)  # by level and subset of players
    path = np.empty(n_levels, np.intp)
    spare = np.zeros(64 * capacity + 8)
    padded = spare[-np.intp(spare.ctypes.data) % 64 // 8 :]  # starts a cache line

    for first in range(0, len(rows), 64 * capacity):
        n_rows = min(64 * capacity, len(rows) - first)
        n_words = (n_rows + 63) // 64
        _fill_bitsets(first_bin, bins, rows[first : first + n_rows], up_to, sets[0])
        for row in range(n_rows):
            padded[row] = weights[first + row] if len(weights) else 1.0
            counts[0] += padded[row]

        position = 1
        for node in range(start, stop):
            if column[node] < 0:
                continue
            level = depth[node]
            path[level] = node
            if level:
                parent, free = path[level - 1], first_set[level]
                bit = 1 << slot[parent]
                inherited = (1 << width[parent]) - 1
                flip = ~np.uint64(0) if nodes.is_right[node] else np.uint64(0)
                for subset in range(1 << width[node]):
                    source = set_of[level - 1, subset & inherited]
                    set_of[level, subset] = free if subset & bit else source
                    if subset & bit:
                        for word in range(n_words):
                            sets[free, word] = sets[source, word] & (left[level - 1, word] ^ flip)
                        free += 1

            cut, missing = nodes.cut[node], nodes.missing_bin[node]
            keep = ~np.uint64(0) if nodes.missing_left[node] else np.uint64(0)
            if cut >= 0:
                for word in range(n_words):
                    left[level, word] = up_to[cut, word] | (up_to[missing, word] & keep)
            else:
                lowest = nodes.first_bin[node]
                for word in range(n_words):
                    left[level, word] = up_to[missing, word] & keep
                for found in range(lowest, missing):
                    if nodes.category_left[nodes.category_start[node] + found - lowest]:
                        for word in range(n_words):
                            lower = up_to[found - 1, word] if found > lowest else np.uint64(0)
                            left[level, word] |= up_to[found, word] & ~lower

            needed = (1 << slot[node]) & ((1 << width[node]) - 1)
            for subset in range(1 << width[node]):
                if subset & needed != needed:
                    continue
                source = set_of[level, subset]
                if len(weights):
                    weight = 0.0
                    for word in range(n_words):
                        met = sets[source, word] & left[level, word]
                        weight += masked_sum(met, padded, 64 * word)
                    counts[position] += weight
                else:
                    total = np.uint64(0)
                    for word in range(n_words):
                        total += popcount(sets[source, word] & left[level, word])
                    counts[position] += total
                position += 1


@kernel
def _fill_bitsets(
    first_bin: Indices, bins: Bins, rows: Indices, up_to: np.ndarray, everyone: np.ndarray
) -> None:
    """Give each bin the rows at or below it. A column's missing bin keeps only its own."""
    for found in range(up_to.shape[0]):
        for word in range(up_to.shape[1]):
            up_to[found, word] = 0
    for word in range(len(everyone)):
        everyone[word] = 0
    for position in range(len(rows)):
        word, bit = position >> 6, np.uint64(1) << np.uint64(position & 63)
        everyone[word] |= bit
        row = rows[position]
        for column in range(bins.shape[1]):
            up_to[np.uint32(bins[row, column]), word] |= bit
    for column in range(bins.shape[1]):
        for found in range(first_bin[column] + 1, first_bin[column + 1] - 1):
            for word in range(up_to.shape[1]):
                up_to[found, word] |= up_to[found - 1, word]


@kernel
def inherit(
    met: Floats, counts: Floats, source: int, branch: tuple[int, int, int, int, bool]
) -> None:
    """Fill a node's row of `met` from its parent's, whose counts start at `source`."""
    level, width, parent_slot, parent_width, is_right = branch
    bit, inherited = 1 << parent_slot, (1 << parent_width) - 1
    for subset in range(1 << width):
        share = met[level - 1, subset & inherited]
        if subset & bit:
            share = share - counts[source] if is_right else counts[source]
            source += 1
        met[level, subset] = share


@kernel
def _credit(
    nodes: Nodes,
    start: int,
    stop: int,
    cell: Floats,
    background: Floats,
    weights: Floats,
    values: Floats,
    means: Floats,
) -> None:
    """Rebuild F and B down each path, and add every leaf's Shapley values and mean."""
    depth, width, slot, leaves = nodes.depth, nodes.width, nodes.slot, nodes.value
    n_levels = 1
    for node in range(start, stop):
        n_levels = max(n_levels, depth[node] + 1)
    ours = np.empty((n_levels, 1 << (len(weights) - 1)))  # F, by level and subset
    theirs = np.empty_like(ours)  # B
    path, first_count = np.empty(n_levels, np.intp), np.empty(n_levels, np.intp)
    players = np.empty(len(weights), np.intp)
    ours[0, 0], theirs[0, 0] = cell[0], background[0]
    position = 1
    for node in range(start, stop):
        level, size = depth[node], width[node]
        if level:
            parent, source = path[level - 1], first_count[level - 1]
            branch = level, size, slot[parent], width[parent], nodes.is_right[node]
            inherit(ours, cell, source, branch)
            inherit(theirs, background, source, branch)
        if nodes.column[node] >= 0:
            path[level], first_count[level] = node, position
            players[slot[node]] = nodes.player[node]
            position += 1 << (size - (slot[node] < size))
            continue
        whole, first = (1 << size) - 1, nodes.score[node]
        for score in range(leaves.shape[1]):
            means[first + score] += leaves[node, score] * ours[level, whole]
        for member in range(size):
            bit, gain = 1 << member, 0.0
            for rest in range(1 << (size - 1)):
                subset = (rest >> member << (member + 1)) | (rest & (bit - 1))  # without `member`
                joined = ours[level, subset | bit] * theirs[level, whole ^ subset ^ bit]
                alone = ours[level, subset] * theirs[level, whole ^ subset]
                gain += weights[size, popcount(np.uint64(subset))] * (joined - alone)
            for score in range(leaves.shape[1]):
                values[first + score, players[member]] += leaves[node, score] * gain
