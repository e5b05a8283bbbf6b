"""Find the exact nearest neighbours of some points, sharing the last places among ties.

A tree or a matrix product only proposes candidates; every distance that counts is then worked
out from the rows themselves.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.metrics._points import Space
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.runtime import kernel

_TREE_DIMENSIONS = 8  # past which a tree prunes too little
_TIE = 1 + 1e-9  # squared distances within this ratio differ only by rounding
_BLOCK, _TILE = 2_048, 128  # points and queries in one product, which then fits in the cache
_STRETCH = 64  # products that are ruled out at a glance
_CANDIDATES = 2**17  # asked of the tree at a time
_STEP = 1e9  # multiplications that the tree takes at a time, during which Ctrl-C must wait
_SLOTS = 2**21  # queries times neighbours held at a time


@dataclass(frozen=True)
class Crowd:
    """Distinct points, each standing for `sizes` rows with one decision."""

    space: Space
    rows: Indices
    sizes: Indices
    decisions: Indices

    def cost(self, k: int) -> float:
        """Of one query, in multiplications."""
        dimensions = self.space.n_dimensions
        if dimensions <= _TREE_DIMENSIONS:
            return 6e3 * (k + 1) * (2 + 2.0**dimensions / 8)
        return len(self.rows) * (dimensions + 12.0)

    def disagreement(self, queries: Indices, k: int) -> Floats:
        """For a row at each queried point, the share of its k neighbours decided otherwise."""
        tree = None
        if self.space.n_dimensions <= _TREE_DIMENSIONS:
            tree = KDTree(self.space.sketch(self.rows), balanced_tree=False)
            order = np.argsort(np.argsort(tree.indices)[queries])  # near queries share the cache
        else:
            order = np.arange(len(queries))
        shares = np.empty(len(queries))
        for part in np.array_split(order, len(order) * k // _SLOTS + 1):
            found = (
                self._scan(queries[part], k) if tree is None else self._ask(tree, queries[part], k)
            )
            sizes, others = found[..., 1], found[..., 2]
            places = np.clip(k - (sizes.cumsum(axis=1) - sizes), 0, sizes)
            shares[part] = (places * others / np.maximum(sizes, 1)).sum(axis=1) / k
        return shares

    @property
    def _arrays(self) -> tuple[Any, ...]:
        space = self.space
        return space.numbers, space.scale, space.codes, self.rows, self.sizes, self.decisions

    def _ask(self, tree: Any, queries: Indices, k: int) -> Floats:
        found = _no_rings(len(queries), k)
        waiting, width = np.arange(len(queries)), k + 2
        while len(waiting):
            width, unsure = min(width, tree.n), []
            at_once = max(min(_CANDIDATES // width, int(_STEP / self.cost(k))), 1)
            for part in np.split(waiting, range(at_once, len(waiting), at_once)):
                reach, candidates = tree.query(tree.data[queries[part]], np.arange(1, width + 1))
                rings = _no_rings(len(part), k)
                _offer_listed(self._arrays, queries[part], candidates, rings)
                found[part] = rings
                unsure.append(part[reach[:, -1] ** 2 <= rings[:, -1, 0] * (1 + 1e-6)])
            # Where the furthest candidate ties for the last place, more may do so.
            waiting, width = np.concatenate(unsure) if width < tree.n else waiting[:0], 4 * width
        return found

    def _scan(self, queries: Indices, k: int) -> Floats:
        """Bound distances by ``|q|² + |x|² - 2 q·x`` in float32, less its worst rounding."""
        found = _no_rings(len(queries), k)
        shrink = 1 - 2 * (self.space.n_dimensions + 8) * float(np.finfo(np.float32).eps)
        asked = self.space.sketch(self.rows[queries])
        own = shrink * np.einsum("ij,ij->i", asked, asked)
        typical = np.abs(self.space.sketch(self.rows[:_BLOCK])).max()
        unit = max(np.sqrt(own.max()), typical) or 1.0  # keeps float32 within its range
        left = np.column_stack([asked * (-2 / unit), np.ones(len(asked))]).astype(np.float32)
        for start in range(0, len(self.rows), _BLOCK):
            block = self.space.sketch(self.rows[start : start + _BLOCK])
            right = np.empty((len(block), left.shape[1]), np.float32)
            np.divide(block, unit, out=right[:, :-1], casting="same_kind")
            right[:, -1] = np.einsum("ij,ij->i", block, block) * (shrink / unit**2)
            for first in range(0, len(queries), _TILE):
                tile = slice(first, first + _TILE)
                bounds = left[tile] @ right.T
                _offer_bounded(
                    self._arrays, queries[tile], start, bounds, own[tile], unit**2, found[tile]
                )
        return found


def _no_rings(n_queries: int, k: int) -> Floats:
    """The k nearest distances: each squared, its rows, and those of them decided otherwise.

    Once k rows are held, every later ring is empty and repeats the last distance.
    """
    rings = np.zeros((n_queries, k, 3))
    rings[..., 0] = np.inf
    return rings


@kernel
def _offer_listed(crowd: Any, queries: Indices, candidates: Indices, found: Floats) -> None:
    for q, query in enumerate(queries):
        for point in candidates[q]:
            _offer(crowd, query, point, found[q])


@kernel
def _offer_bounded(
    crowd: Any,
    queries: Indices,
    start: int,
    bounds: NDArray[np.float32],
    own: Floats,
    unit: float,
    found: Floats,
) -> None:
    for q, query in enumerate(queries):
        limit = np.float32((found[q, -1, 0] * (1 + 1e-6) - own[q]) / unit)
        for first in range(0, bounds.shape[1], _STRETCH):
            stretch = bounds[q, first : first + _STRETCH]
            near = False
            for offset in range(len(stretch)):
                near |= stretch[offset] <= limit
            for offset in range(len(stretch) if near else 0):
                if stretch[offset] <= limit:
                    _offer(crowd, query, start + first + offset, found[q])
                    limit = np.float32((found[q, -1, 0] * (1 + 1e-6) - own[q]) / unit)


@kernel
def _offer(crowd: Any, query: int, point: int, rings: Floats) -> None:
    numbers, scale, codes, rows, sizes, decisions = crowd
    size, k = sizes[point] - (point == query), len(rings)  # no row is its own neighbour
    distance, ours, theirs = 0.0, rows[query], rows[point]
    for column in range(len(scale)):
        distance += ((numbers[ours, column] - numbers[theirs, column]) * scale[column]) ** 2
    for column in range(codes.shape[1]):
        distance += 2.0 * (codes[ours, column] != codes[theirs, column])
    if size == 0 or distance > rings[-1, 0] * _TIE:
        return
    place = 0
    while distance > rings[place, 0] * _TIE:
        place += 1
    if distance * _TIE < rings[place, 0]:
        for later in range(k - 1, place, -1):
            for field in range(3):
                rings[later, field] = rings[later - 1, field]
        rings[place, 0], rings[place, 1], rings[place, 2] = distance, 0, 0
    rings[place, 1] += size
    rings[place, 2] += size * (decisions[point] != decisions[query])
    held = rings[0, 1]
    for ring in range(1, k):
        if held >= k:
            rings[ring, 0], rings[ring, 1], rings[ring, 2] = rings[ring - 1, 0], 0, 0
        held += rings[ring, 1]
