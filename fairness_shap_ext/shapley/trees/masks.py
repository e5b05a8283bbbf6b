"""Score hybrid rows from bit masks of the leaves that each bin leaves reachable.

A row's leaf is the one bit that survives the AND of its bins' masks. Along a walk, that is a
prefix AND over one row and a suffix AND over the other. A tree of over 64 leaves spans several
words, of which all but one come out empty.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairness_shap_ext.inputs.players import Players
from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.runtime import kernel
from fairness_shap_ext.shapley.trees.binning import BinnedTrees, Bins, Nodes
from fairness_shap_ext.shapley.trees.bits import lowest_bit
from fairness_shap_ext.shapley.walks import Walks

Words = NDArray[np.uint64]
_ALL = np.uint64(2**64 - 1)
_STRIDE = 65  # 64 leaves, and a 0 for an empty word


class LeafMasks(NamedTuple):
    reachable: Words  # (bins, words)
    values: Floats  # 65 for each word and each score that it adds to
    spans: Words  # (scores, 3): its first word, the word after its last, and where its values start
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
    tree_word = np.append(0, np.cumsum(count_words(nodes)))
    leaves_before: Indices = np.cumsum(is_leaf) - is_leaf
    first_bit = 64 * tree_word[tree] + leaves_before - leaves_before[roots][tree]

    n_shared = nodes.value.shape[1]  # scores that read the same leaves
    values = np.zeros((n_shared, tree_word[-1] * _STRIDE))
    values[:, first_bit[is_leaf] + first_bit[is_leaf] // 64] = nodes.value[is_leaf].T
    family, member = np.divmod(np.arange(len(trees.intercept)), n_shared)
    words = tree_word[np.searchsorted(nodes.score[roots], [family, family + 1])]
    reachable = np.full((tree_word[-1], len(trees.upper)), _ALL)
    _rule_out(nodes, first_bit, reachable)

    used = trees.used_columns
    blocks = [used[players.of_column[used] == player] for player in range(len(players))]
    table, bins, blocks = _merged(np.ascontiguousarray(reachable.T), bins, blocks, trees.first_bin)
    return LeafMasks(
        table,
        values.ravel(),
        np.array([*words, member * values.shape[1]], np.uint64).T.copy(),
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
            own = [(kinds + sum(map(len, tables))).astype(np.int32)]
            tables.append(reduce(np.bitwise_and, (reachable[bins[examples, c]] for c in block)))
        merged.append(np.arange(len(columns), len(columns) + len(own)))
        columns += own
    if len(tables) == 1:
        return reachable, bins, blocks
    return np.vstack(tables), np.column_stack(columns), merged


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
    reachable, values, spans, intercept, bins, columns, first_column = masks
    scores = np.empty((by_player.shape[1], len(intercept)))
    state = np.empty(reachable.shape[1], np.uint64)
    for hybrid in range(len(scores)):
        for word in range(len(state)):
            state[word] = _ALL
        for player in range(len(first_column) - 1):
            row = by_player[min(player, len(by_player) - 1), hybrid]
            for position in range(first_column[player], first_column[player + 1]):
                found = bins[row, columns[position]]
                for word in range(len(state)):
                    state[word] &= reachable[found, word]
        for score in range(len(intercept)):
            total, first = 0.0, spans[score, 2]
            for word in range(spans[score, 0], spans[score, 1]):
                total += values[first + word * np.uint64(_STRIDE) + lowest_bit(state[word])]
            scores[hybrid, score] = intercept[score] + total
    return scores


@kernel
def score_walks(masks: LeafMasks, walks: Walks) -> Floats:
    """The scores of every hybrid along the walks."""
    reachable, values, spans, intercept, bins, columns, first_column = masks
    rows, backgrounds, steps, lengths, offsets = walks
    n_players, n_words = steps.shape[1], reachable.shape[1]
    scores = np.empty((offsets[-1], len(intercept)))
    suffix = np.empty((n_players + 1, n_words), np.uint64)
    shared, state = np.empty(n_words, np.uint64), np.empty(n_words, np.uint64)
    for walk in range(len(rows)):
        length = lengths[walk]
        if length < 2:
            continue
        for word in range(n_words):
            shared[word] = _ALL
        for step in range(length, n_players):
            player = steps[walk, step]
            for position in range(first_column[player], first_column[player + 1]):
                found = bins[rows[walk], columns[position]]
                for word in range(n_words):
                    shared[word] &= reachable[found, word]
        for direction in range(2):
            early = backgrounds[walk] if direction else rows[walk]
            late = rows[walk] if direction else backgrounds[walk]
            for word in range(n_words):
                state[word] = _ALL
            for step in range(length - 1, 0, -1):
                player = steps[walk, step]
                if first_column[player] == first_column[player + 1]:  # only another model reads it
                    for word in range(n_words):
                        suffix[step, word] = state[word]
                for position in range(first_column[player], first_column[player + 1]):
                    found = bins[late, columns[position]]
                    for word in range(n_words):
                        state[word] &= reachable[found, word]
                        suffix[step, word] = state[word]
            for word in range(n_words):
                state[word] = shared[word]
            for step in range(1, length):
                player = steps[walk, step - 1]
                for position in range(first_column[player], first_column[player + 1]):
                    found = bins[early, columns[position]]
                    for word in range(n_words):
                        state[word] &= reachable[found, word]
                hybrid = offsets[walk] + direction * (length - 1) + step - 1
                for score in range(len(intercept)):
                    total, first = 0.0, spans[score, 2]
                    for word in range(spans[score, 0], spans[score, 1]):
                        leaf = lowest_bit(state[word] & suffix[step, word])
                        total += values[first + word * np.uint64(_STRIDE) + leaf]
                    scores[hybrid, score] = intercept[score] + total
    return scores
