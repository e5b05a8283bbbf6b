"""Lay trees out in depth-first order, and reduce each value to its bin between thresholds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.players import Players
from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.models.trees import TreeEnsemble
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.runtime import kernel

Bins = NDArray[np.int32]  # (rows, columns); all columns share one numbering of bins
_TILE_ROWS = 128


class Nodes(NamedTuple):
    """Every node, each followed by its left subtree and then its right."""

    depth: Indices
    is_right: NDArray[np.bool_]
    right: Indices  # its right child; the left one comes next
    column: Indices  # -1 at a leaf
    player: Indices
    width: Indices  # the number of distinct players above the node
    slot: Indices  # its player's position among those; `width` if it is new
    first_bin: Indices  # of its column
    missing_bin: Indices  # its column's last
    cut: Indices  # the last bin that goes left; -1 at a categorical node
    missing_left: NDArray[np.bool_]
    category_start: Indices  # where its column's bins start in `category_left`
    category_left: NDArray[np.bool_]
    value: Floats  # (nodes, 1), or (nodes, scores) where every leaf adds to every score
    score: Indices  # the first that it adds to; ascending


@dataclass(frozen=True)
class BinnedTrees:
    nodes: Nodes
    intercept: Floats
    first_bin: Indices  # (columns + 1,)
    upper: Floats  # (bins,) each bin's upper end; a column's last two are +inf and missing

    @property
    def used_columns(self) -> Indices:
        return np.flatnonzero(np.diff(self.first_bin) > 2)

    def bin(self, encoded: NDArray[np.floating], bins: Bins) -> None:
        """Fill `bins` from encoded rows."""
        _bin_rows(np.array(encoded, np.float64, order="C"), self.first_bin, self.upper, bins)


def bin_trees(ensemble: TreeEnsemble, players: Players) -> BinnedTrees:
    outputs = np.zeros_like(ensemble.roots) if ensemble.outputs is None else ensemble.outputs
    by_score = np.argsort(outputs, kind="stable")
    left, right, feature, roots = (
        np.array(field, np.intp)
        for field in (ensemble.left, ensemble.right, ensemble.feature, ensemble.roots[by_score])
    )
    feature[left < 0] = -1
    player = players.of_column[feature]
    order, depth, is_right, width, slot = _depth_first(roots, left, right, player)
    column, threshold = feature[order], np.array(ensemble.threshold[order], np.float64)

    categories = {
        position: np.asarray(ensemble.categories_right[int(order[position])], np.intp)
        for position in np.flatnonzero(np.isin(order, list(ensemble.categories_right)))
    }
    numeric = column >= 0
    numeric[list(categories)] = False
    highest_code: dict[int, int] = {}
    for position, codes in categories.items():
        before = highest_code.get(column[position], 0)
        highest_code[column[position]] = codes.max(initial=before)

    # Sorting complex numbers sorts by column, then by threshold.
    splits = column[numeric].astype(np.complex128)
    splits.imag = threshold[numeric]
    ends = [complex(c, np.inf) for c in range(len(players.of_column))]
    coded = [complex(c, code) for c, top in highest_code.items() for code in range(-1, top + 1)]
    edges, edge_of = np.unique(np.concatenate([splits, coded]), return_inverse=True)
    edges = np.sort(np.concatenate([edges, ends, ends]))
    first_bin = np.searchsorted(edges.real, np.arange(len(ends) + 1))
    cut = np.full(len(order), -1)
    cut[numeric] = edge_of[: len(splits)] + 2 * column[numeric]

    category_start = np.zeros(len(order), np.intp)
    category_left = [np.zeros(0, bool)]
    filled = 0
    for position, codes in categories.items():
        goes_left = np.ones(highest_code[column[position]] + 4, bool)
        goes_left[codes + 1] = False  # bin 0 holds negative codes
        goes_left[-1] = ensemble.missing_left[order[position]]
        category_start[position] = filled
        category_left.append(goes_left)
        filled += len(goes_left)

    position_of = np.zeros(len(left), np.intp)
    position_of[order] = np.arange(len(order))
    nodes = Nodes(
        depth=depth,
        is_right=is_right,
        right=position_of[right[order]],
        column=column,
        player=player[order],
        width=width,
        slot=slot,
        first_bin=first_bin[column],
        missing_bin=first_bin[column + 1] - 1,
        cut=cut,
        missing_left=np.array(ensemble.missing_left[order], bool),
        category_start=category_start,
        category_left=np.concatenate(category_left),
        value=np.array(ensemble.value[order], np.float64, order="C").reshape(len(order), -1),
        score=np.array(outputs[by_score], np.intp)[np.cumsum(depth == 0) - 1],
    )
    return BinnedTrees(
        nodes, np.array(ensemble.intercept, np.float64), first_bin, edges.imag.copy()
    )


@kernel
def _depth_first(
    roots: Indices, left: Indices, right: Indices, player: Indices
) -> tuple[Indices, Indices, NDArray[np.bool_], Indices, Indices]:
    size = len(left)
    order, depth = np.empty(size, np.intp), np.empty(size, np.intp)
    width, slot = np.empty(size, np.intp), np.empty(size, np.intp)
    is_right = np.empty(size, np.bool_)
    above = np.empty(size + 1, np.intp)  # the distinct players on the current path
    stack = np.empty((size + 2, 4), np.intp)  # node, depth, width, is_right
    count = 0
    for tree in range(len(roots)):
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = roots[tree], 0, 0, 0
        height = 1
        while height:
            height -= 1
            node, level, known = stack[height, 0], stack[height, 1], stack[height, 2]
            if count == size or not 0 <= node < size:
                raise ValueError("The ensemble's child links do not form trees.")
            order[count], depth[count], width[count] = node, level, known
            is_right[count] = stack[height, 3] == 1
            position = 0
            while position < known and above[position] != player[node]:
                position += 1
            slot[count] = position
            count += 1
            if left[node] >= 0:
                above[position] = player[node]
                for side in range(2):
                    stack[height, 0] = left[node] if side else right[node]
                    stack[height, 1], stack[height, 2] = level + 1, max(known, position + 1)
                    stack[height, 3] = 1 - side
                    height += 1
    return order[:count], depth[:count], is_right[:count], width[:count], slot[:count]


@kernel
def _bin_rows(encoded: Floats, first_bin: Indices, upper: Floats, bins: Bins) -> None:
    values, found = np.empty(_TILE_ROWS), np.empty(_TILE_ROWS, np.int32)
    for start in range(0, len(encoded), _TILE_ROWS):
        tile, out = encoded[start : start + _TILE_ROWS], bins[start : start + _TILE_ROWS]
        for column in range(tile.shape[1]):
            first = first_bin[column]
            for row in range(len(tile)):
                values[row] = tile[row, column]
            _search(upper[first : first_bin[column + 1] - 1], values[: len(tile)], found)
            for row in range(len(tile)):
                out[row, column] = first + found[row]


@kernel
def search_bins(upper: Floats, values: Floats) -> Bins:
    """The first bin whose upper end is not below each value; the one after the last for NaN."""
    found = np.empty(len(values), np.int32)
    for start in range(0, len(values), 1024):
        _search(upper, values[start : start + 1024], found[start:])
    return found


@kernel
def _search(upper: Floats, values: Floats, found: Bins) -> None:
    """All values descend one level at a time, which has no branches and so runs in vectors."""
    for row in range(len(values)):
        found[row] = 0
    span = len(upper)
    while span > 1:
        half = span // 2
        for row in range(len(values)):
            found[row] += np.int32(half) * (upper[np.uint32(found[row] + half - 1)] < values[row])
        span -= half
    for row in range(len(values)):
        if np.isnan(values[row]):
            found[row] = len(upper)
