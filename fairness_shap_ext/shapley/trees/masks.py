"""Score hybrid rows from bit masks of the leaves that each bin leaves reachable.

A row's leaf is the one bit that survives the AND of its bins' masks. Along a walk, that is a
prefix AND over one row and a suffix AND over the other. A tree of over 64 leaves spans several
words, of which all but one come out empty. All rows meet one line of words before any meets the
next, so that the masks in use stay in the cache however many trees there are.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairness_shap_ext.inputs.players import Players
from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.runtime import kernel
from fairness_shap_ext.shapley.trees.binning import BinnedTrees, Bins, Nodes
from fairness_shap_ext.shapley.trees.lines import (
    STRIDE,
    WIDTH,
    aligned,
    both,
    full,
    leaf_sum,
    load,
    store,
)
from fairness_shap_ext.shapley.walks import Walks

Words = NDArray[np.uint64]
_ALL = np.uint64(2**64 - 1)
_TILE_ROWS = 2_048  # that meet a line together


class LeafMasks(NamedTuple):
    reachable: Words  # (lines, bins * WIDTH)
    values: Floats  # (lines, scores that each adds to, WIDTH * STRIDE)
    first_score: Indices  # (lines,)
    intercept: Floats  # (scores,)
    bins: Bins  # of the pool
    columns: Indices  # of `bins`: those that the trees read, sorted by player
    first_column: Indices  # (players + 1,)


def count_words(nodes: Nodes) -> Indices:
    """The words that each tree needs."""
    leaves = np.add.reduceat(nodes.column < 0, np.flatnonzero(nodes.depth == 0), dtype=np.intp)
    words: Indices = (leaves + 63) // 64
    return words


def leaf_masks(trees: BinnedTrees, bins: Bins, players: Players) -> LeafMasks:
    nodes = trees.nodes
    is_leaf, roots = nodes.column < 0, np.flatnonzero(nodes.depth == 0)
    tree = np.cumsum(nodes.depth == 0) - 1
    # A line holds trees of one score.
    words, scores = count_words(nodes), nodes.score[roots]
    by_score = np.bincount(scores, words).astype(np.intp)
    n_lines = -(-by_score // WIDTH)
    padding = n_lines * WIDTH - by_score
    tree_word = np.cumsum(words) - words + (np.cumsum(padding) - padding)[scores]
    n_words = n_lines.sum() * WIDTH
    leaves_before: Indices = np.cumsum(is_leaf) - is_leaf
    first_bit = 64 * tree_word[tree] + leaves_before - leaves_before[roots][tree]

    n_shared = nodes.value.shape[1]  # scores that read the same leaves
    values = np.zeros((n_shared, n_words * STRIDE))
    values[:, first_bit[is_leaf] + first_bit[is_leaf] // 64] = nodes.value[is_leaf].T
    reachable = np.full((n_words, len(trees.upper)), _ALL)
    _rule_out(nodes, first_bit, reachable)

    used = trees.used_columns
    blocks = [used[players.of_column[used] == player] for player in range(len(players))]
    reachable, bins, blocks = _merged(reachable, bins, blocks, trees.first_bin)
    table = aligned(reachable.size // WIDTH).reshape(n_lines.sum(), -1, WIDTH)
    table[:] = reachable.reshape(len(table), WIDTH, -1).swapaxes(1, 2)
    return LeafMasks(
        table.reshape(len(table), -1),
        values.reshape(n_shared, len(table), -1).swapaxes(0, 1).copy(),
        np.arange(len(n_lines)).repeat(n_lines),
        trees.intercept,
        bins,
        np.concatenate(blocks),
        np.cumsum([0, *map(len, blocks)]),
    )


def _merged(
    reachable: Words, bins: Bins, blocks: list[Indices], first_bin: Indices
) -> tuple[Words, Bins, list[Indices]]:
    """Give a player one column where its columns come in few combinations, as one-hot ones do."""
    tables, merged = [reachable], []
    columns: list[Bins] = []
    for block in blocks:
        own = [bins[:, column] for column in block]
        if len(block) > 1 and (kinds := _kinds(own, block, first_bin)) is not None:
            examples = np.empty(kinds.max() + 1, np.intp)
            examples[kinds] = np.arange(len(kinds))
            own = [(kinds + sum(table.shape[1] for table in tables)).astype(np.int32)]
            tables.append(reduce(np.bitwise_and, (reachable[:, bins[examples, c]] for c in block)))
        merged.append(np.arange(len(columns), len(columns) + len(own)))
        columns += own
    if len(tables) == 1:
        return reachable, bins, blocks
    return np.hstack(tables), np.column_stack(columns), merged


def _kinds(columns: list[Bins], block: Indices, first_bin: Indices) -> Indices | None:
    """Number the combinations of bins, unless they outnumber the bins themselves."""
    sizes = np.diff(first_bin)[block].tolist()
    kinds, bound = np.zeros(len(columns[0]), np.intp), 1
    for column, size in zip(columns, sizes, strict=True):
        if bound * size > 2**61:
            kinds, bound = pd.factorize(kinds)[0], len(kinds)
        kinds, bound = kinds * size + column, bound * size
    kinds, distinct = pd.factorize(kinds)
    return kinds if len(distinct) <= sum(sizes) else None


@kernel
def _rule_out(nodes: Nodes, first_bit: Indices, reachable: Words) -> None:
    """For every branch, clear its leaves from the bins that take the other branch."""
    stop = np.empty(len(first_bit), np.intp)  # the bit after each node's last leaf
    for node in range(len(first_bit) - 1, -1, -1):
        stop[node] = first_bit[node] + 1
        if nodes.column[node] >= 0:
            right = nodes.right[node]
            stop[node] = stop[right]
            first, missing = nodes.first_bin[node], nodes.missing_bin[node]
            for side in range(2):
                child = right if side else node + 1
                for word in range(first_bit[child] // 64, (stop[child] + 63) // 64):
                    low = max(first_bit[child] - 64 * word, 0)
                    high = min(stop[child] - 64 * word, 64)
                    keep = ~((_ALL >> np.uint64(64 - high + low)) << np.uint64(low))
                    if nodes.cut[node] >= 0:
                        start, end = nodes.cut[node] + 1, missing
                        if side:
                            start, end = first, start
                        for position in range(np.uint64(start), np.uint64(end)):
                            reachable[word, position] &= keep
                    else:
                        for offset in range(missing - first):
                            if nodes.category_left[nodes.category_start[node] + offset] == side:
                                reachable[word, first + offset] &= keep
                    if nodes.missing_left[node] == side:
                        reachable[word, missing] &= keep


@kernel
def score_hybrids(masks: LeafMasks, by_player: Indices) -> Floats:
    """The scores of rows whose player p is taken from ``by_player[p]``, or all from a lone row."""
    reachable, values, first_score, intercept, bins, columns, first_column = masks
    scores = _starting_scores(by_player.shape[1], intercept)
    found = np.empty((min(_TILE_ROWS, len(scores) + 1), len(columns)), np.uint32)
    for first in range(0, len(scores), len(found)):
        count = min(len(found), len(scores) - first)
        for item in range(count):
            for player in range(len(first_column) - 1):
                row = by_player[min(player, len(by_player) - 1), first + item]
                for position in range(first_column[player], first_column[player + 1]):
                    found[item, position] = bins[row, columns[position]]
        for line in range(len(reachable)):
            table = reachable[line]
            for member in range(values.shape[1]):
                leaves, score = values[line, member], first_score[line] + member
                for item in range(count):
                    state = full()
                    for position in range(len(columns)):
                        state = both(state, load(table, found[item, position]))
                    scores[first + item, score] += leaf_sum(state, leaves, 0)
    return scores


@kernel
def score_walks(masks: LeafMasks, walks: Walks) -> Floats:
    """The scores of every hybrid along the walks."""
    reachable, values, first_score, intercept, _, columns, _ = masks
    lengths, offsets = walks.lengths, walks.offsets
    found, n_moved, reached = _itineraries(masks, walks)
    scores = _starting_scores(offsets[-1], intercept)
    suffixes = np.empty((2 * len(columns) + 2) * WIDTH, np.uint64)
    for line in range(len(reachable)):
        table = reachable[line]
        for member in range(values.shape[1]):
            leaves, score = values[line, member], np.uint64(first_score[line] + member)
            for walk in range(len(lengths)):
                if lengths[walk] < 2:
                    continue
                ours = full()
                for position in range(n_moved[walk], len(columns)):
                    ours = both(ours, load(table, found[walk, np.uint64(position), 0]))
                theirs = ours
                for position in range(n_moved[walk], 0, -1):
                    store(suffixes, 2 * position, ours)
                    store(suffixes, 2 * position + 1, theirs)
                    ours = both(ours, load(table, found[walk, np.uint64(position - 1), 0]))
                    theirs = both(theirs, load(table, found[walk, np.uint64(position - 1), 1]))
                store(suffixes, 0, ours)
                store(suffixes, 1, theirs)

                ours, theirs, position = full(), full(), 0
                for step in range(lengths[walk] - 1):
                    while position < reached[walk, step]:
                        ours = both(ours, load(table, found[walk, np.uint64(position), 0]))
                        theirs = both(theirs, load(table, found[walk, np.uint64(position), 1]))
                        position += 1
                    forward = both(ours, load(suffixes, 2 * position + 1))
                    reverse = both(theirs, load(suffixes, 2 * position))
                    hybrid = offsets[walk] + step
                    scores[np.uint64(hybrid), score] += leaf_sum(forward, leaves, 0)
                    hybrid += lengths[walk] - 1
                    scores[np.uint64(hybrid), score] += leaf_sum(reverse, leaves, 0)
    return scores


@kernel
def _itineraries(masks: LeafMasks, walks: Walks) -> tuple[NDArray[Any], Indices, NDArray[Any]]:
    """Each walk's two rows of bins in its order, how many move, and how many have by each step."""
    rows, backgrounds, steps, lengths, _ = walks
    bins, columns, first_column = masks.bins, masks.columns, masks.first_column
    found = np.empty((len(rows), len(columns), 2), np.uint32)
    n_moved, reached = np.zeros(len(rows), np.intp), np.empty(steps.shape, np.int32)
    for walk in range(len(rows)):
        filled = 0
        for step in range(steps.shape[1]):
            player = steps[walk, step]
            for position in range(first_column[player], first_column[player + 1]):
                found[walk, filled, 0] = bins[rows[walk], columns[position]]
                found[walk, filled, 1] = bins[backgrounds[walk], columns[position]]
                filled += 1
            reached[walk, step] = filled
            if step < lengths[walk]:
                n_moved[walk] = filled
    return found, n_moved, reached


@kernel
def _starting_scores(n_rows: int, intercept: Floats) -> Floats:
    scores = np.empty((n_rows, len(intercept)))
    for row in range(n_rows):
        for score in range(len(intercept)):
            scores[row, score] = intercept[score]
    return scores
