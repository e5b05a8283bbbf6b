"""Score hybrid rows by descending trees that have too many leaves for masks.

The hybrids of one direction of a walk descend together, as an interval of steps. The interval
splits only where the walk's two rows part ways. Many rows advance a level at a time, with no
branch on the way taken, so that the processor overlaps their reads.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.players import Players
from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.runtime import kernel
from fairness_shap_ext.shapley.trees.binning import BinnedTrees, Bins
from fairness_shap_ext.shapley.walks import Walks

_BLOCK = 128  # rows or walks that advance together
_TILE_BINS = 2**17  # stay in the cache while every tree reads them
_COLUMN, _CUT, _MISSING_LEFT, _RIGHT = range(4)


class Branches(NamedTuple):
    splits: NDArray[np.int32]  # (nodes, 4): what one step reads, side by side in memory
    category_left: NDArray[np.bool_]  # a negative cut reads it at ``bin - cut``; others, at 0
    value: Floats
    roots: Indices
    first_scores: Indices  # (trees,)
    intercept: Floats
    bins: Bins  # of the pool
    of_column: Indices


def branches(trees: BinnedTrees, bins: Bins, players: Players) -> Branches:
    nodes, padding = trees.nodes, len(trees.upper)
    cut = np.where(nodes.cut < 0, nodes.first_bin - nodes.category_start - padding, nodes.cut)
    missing_left = np.where(nodes.missing_left, nodes.missing_bin, -1)
    splits = np.empty((len(missing_left), 4), np.int32)
    for field, values in enumerate([nodes.column, cut, missing_left, nodes.right]):
        splits[:, field] = values
    roots = np.flatnonzero(nodes.depth == 0)
    category_left = np.append(np.zeros(padding, bool), nodes.category_left)
    scores = nodes.score[roots]
    return Branches(
        splits, category_left, nodes.value, roots, scores, trees.intercept, bins, players.of_column
    )


def score_hybrids(trees: Branches, by_player: Indices) -> Floats:
    """The scores of rows whose player p is taken from ``by_player[p]``, or all from a lone row."""
    columns = np.arange(trees.bins.shape[1])
    scores = np.empty((by_player.shape[1], len(trees.intercept)))
    size = max(_TILE_BINS // len(columns), _BLOCK)
    for first in range(0, len(scores), size):
        rows = by_player[:, first : first + size]
        mixed = trees.bins[rows[0] if len(rows) == 1 else (rows[trees.of_column].T, columns)]
        _score_rows(trees, np.ascontiguousarray(mixed), scores[first : first + size])
    return scores


@kernel
def _score_rows(trees: Branches, mixed: Bins, scores: Floats) -> None:
    splits, category_left, value, roots, first_scores, intercept, _, _ = trees
    n_rows = len(mixed)
    for row in range(n_rows):
        for score in range(len(intercept)):
            scores[row, score] = intercept[score]
    active = np.empty((_BLOCK, 2), np.uint32)  # row, node
    for tree in range(len(roots)):
        root, first_score = roots[tree], first_scores[tree]
        for first in range(0, n_rows, _BLOCK):
            count = min(_BLOCK, n_rows - first)
            for item in range(count):
                active[item, 0], active[item, 1] = first + item, root
            while count:
                kept = np.uint64(0)
                for item in range(count):
                    row, node = active[item, 0], active[item, 1]
                    column, cut = splits[node, _COLUMN], splits[node, _CUT]
                    if column < 0:
                        for score in range(value.shape[1]):
                            scores[row, first_score + score] += value[node, score]
                        continue
                    found = mixed[row, np.uint32(column)]
                    left = (found <= cut) | (found == splits[node, _MISSING_LEFT])
                    left |= category_left[np.uint32((found - cut) & (cut >> 31))]
                    right = splits[node, _RIGHT]
                    active[kept, 0], active[kept, 1] = row, right + left * (node + 1 - right)
                    kept += np.uint64(1)
                count = int(kept)


@kernel
def score_walks(trees: Branches, walks: Walks) -> Floats:
    """The scores of every hybrid along the walks."""
    splits, category_left, value, roots, first_scores, intercept, bins, of_column = trees
    rows, backgrounds, steps, lengths, offsets = walks
    n_walks, n_players = len(rows), steps.shape[1]
    # For each direction and column: the bin before its step, after it, and the hybrid it makes.
    legs = np.empty((2 * n_walks, bins.shape[1], 3), np.int32)
    position = np.empty(n_players, np.intp)
    for walk in range(n_walks):
        for step in range(n_players):
            position[steps[walk, step]] = step
        for column in range(bins.shape[1]):
            ours, theirs = bins[rows[walk], column], bins[backgrounds[walk], column]
            turn = offsets[walk] + position[of_column[column]]
            forward, reverse = 2 * walk, 2 * walk + 1
            legs[forward, column, 0], legs[forward, column, 1] = theirs, ours
            legs[reverse, column, 0], legs[reverse, column, 1] = ours, theirs
            legs[forward, column, 2], legs[reverse, column, 2] = turn, turn + lengths[walk] - 1

    changes = np.zeros((offsets[-1] + 1, len(intercept)))  # from each hybrid to the next
    active = np.empty((2, _BLOCK * n_players + 1, 4), np.uint32)  # leg, node, hybrids from, to
    for tree in range(len(roots)):
        root, first_score = roots[tree], first_scores[tree]
        for first in range(0, 2 * n_walks, _BLOCK):
            count, side = 0, 0
            for leg in range(first, min(first + _BLOCK, 2 * n_walks)):
                size = lengths[leg // 2] - 1
                start = offsets[leg // 2] + leg % 2 * size
                active[0, count, 0], active[0, count, 1] = leg, root
                active[0, count, 2], active[0, count, 3] = start, start + size
                count += size > 0
            while count:
                kept, other = np.uint64(0), 1 - side
                for item in range(count):
                    leg, node = active[side, item, 0], active[side, item, 1]
                    low, high = active[side, item, 2], active[side, item, 3]
                    column, cut = splits[node, _COLUMN], splits[node, _CUT]
                    if column < 0:
                        for score in range(value.shape[1]):
                            changes[low, first_score + score] += value[node, score]
                            changes[high, first_score + score] -= value[node, score]
                        continue
                    at, missing = np.uint32(column), splits[node, _MISSING_LEFT]
                    before, after = legs[leg, at, 0], legs[leg, at, 1]
                    left_before = (before <= cut) | (before == missing)
                    left_after = (after <= cut) | (after == missing)
                    left_before |= category_left[np.uint32((before - cut) & (cut >> 31))]
                    left_after |= category_left[np.uint32((after - cut) & (cut >> 31))]
                    turn = min(max(np.uint32(legs[leg, at, 2]), low), high)
                    turn += (left_before == left_after) * (high - turn)
                    right = splits[node, _RIGHT]
                    active[other, kept, 0] = leg
                    active[other, kept, 1] = right + left_before * (node + 1 - right)
                    active[other, kept, 2], active[other, kept, 3] = low, turn
                    kept += np.uint64(turn > low)
                    active[other, kept, 0] = leg
                    active[other, kept, 1] = right + left_after * (node + 1 - right)
                    active[other, kept, 2], active[other, kept, 3] = turn, high
                    kept += np.uint64(high > turn)
                count, side = int(kept), other

    scores = np.empty((offsets[-1], len(intercept)))
    for score in range(len(intercept)):
        total = intercept[score]
        for hybrid in range(len(scores)):
            total += changes[hybrid, score]
            scores[hybrid, score] = total
    return scores
