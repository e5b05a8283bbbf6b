"""Stand parsed trees in for a model, and score hybrids from the bins of their rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.models.trees import TreeEnsemble
from fairness_shap_ext.shapley.blackbox import BlackBox, batches
from fairness_shap_ext.shapley.problem import (
    Budget,
    Floats,
    LocalProblem,
    LocalSolution,
    Problem,
    Solution,
)
from fairness_shap_ext.shapley.runtime import in_order, kernel
from fairness_shap_ext.shapley.standin import StandIn
from fairness_shap_ext.shapley.trees import counting, descent, masks, patterns
from fairness_shap_ext.shapley.trees.binning import BinnedTrees, Bins, bin_trees
from fairness_shap_ext.shapley.walks import Walks

_MAX_MASK_WORDS = 2**24  # 128 MB
_BATCH_ROWS = 2**16


class FusedTrees(StandIn):
    """Small trees are read through leaf masks, and large ones by descent."""

    sampler = "tree walks"

    def __init__(self, model: BlackBox, ensemble: TreeEnsemble, n_threads: int) -> None:
        super().__init__(model, logistic=ensemble.link == "logistic", n_threads=n_threads)
        if self.scorer.source == "margin":
            scale = ensemble.margin_scale
            ensemble = replace(
                ensemble, value=scale * ensemble.value, intercept=scale * ensemble.intercept
            )
        self._trees = trees = bin_trees(ensemble, self.players)
        self._bins = np.empty((self.n_rows, self.pool.n_columns), np.int32)

        def fill(rows: Indices) -> None:
            encoded = ensemble.encode(self.pool.slice(rows[0], rows[-1] + 1))
            trees.bin(encoded, self._bins[rows[0] : rows[-1] + 1])

        list(in_order(fill, batches(self.n_rows, model.batch_rows // 8 + 1), n_threads))

        n_words = int(masks.count_words(trees.nodes).sum())
        cost, descent_cost = _nanoseconds(trees, n_words, len(self.players))
        self._engine: Any = masks
        if cost > descent_cost or n_words * len(trees.upper) > _MAX_MASK_WORDS:
            cost, self._engine = descent_cost, descent
        self.seconds_per_eval = 3e-8 + 1e-9 * cost
        self.batch_rows = min(_BATCH_ROWS, int(2**28 / max(cost, 32 * self.pool.n_columns)) + 1)

    @cached_property
    def _layout(self) -> Any:
        lay_out = masks.leaf_masks if self._engine is masks else descent.branches
        return lay_out(self._trees, self._bins, self.players)

    @cached_property
    def _columns_read(self) -> tuple[Indices, Indices]:
        """Columns of the layout's bins, and the player of each."""
        if self._engine is descent:
            return self._trees.used_columns, self.players.of_column[self._trees.used_columns]
        owners = np.arange(len(self.players)).repeat(np.diff(self._layout.first_column))
        return self._layout.columns, owners

    def exact_seconds(self, problem: Problem) -> float:
        return counting.estimated_seconds(problem, self._trees)

    def solve_sums(self, problem: Problem, budget: Budget) -> Solution:
        solution = counting.count_paths(problem, self._trees, self._bins, budget)
        return replace(solution, method=solution.method + self.note)

    def local_seconds(self, problem: LocalProblem) -> float:
        return patterns.estimated_seconds(problem, self._trees)

    def solve_rows(self, problem: LocalProblem, budget: Budget) -> LocalSolution:
        solution = patterns.solve_rows(problem, self._trees, self._bins, budget)
        return replace(solution, method=solution.method + self.note)

    def column_keys(self) -> Iterator[tuple[int, NDArray[Any]]]:
        for column, player in zip(*self._columns_read, strict=True):
            yield player, self._layout.bins[:, column]

    def differs(self, rows: Indices, others: Indices) -> NDArray[np.bool_]:
        result = np.zeros((len(rows), len(self.players)), bool)
        _compare(self._layout.bins, *self._columns_read, rows, others, result)
        return result.T

    def hybrid_sums(self, by_player: Indices) -> Floats:
        return np.asarray(self._engine.score_hybrids(self._layout, np.ascontiguousarray(by_player)))

    def walk_sums(self, walks: Walks) -> Floats:
        return np.asarray(self._engine.score_walks(self._layout, walks))

    def _probe_sums(self, by_player: Indices) -> Floats:
        if not self.is_additive:
            return self.hybrid_sums(by_player)
        # A plain sum is usually solved exactly, and then masks would be built for this alone.
        branches = descent.branches(self._trees, self._bins, self.players)
        return descent.score_hybrids(branches, by_player)

    def _telling_rows(self) -> list[Indices]:
        example = np.full(len(self._trees.upper), -1)
        _note_examples(self._bins, example)
        by_column = (example[first:stop] for first, stop in pairwise(self._trees.first_bin))
        return [rows[rows >= 0] for rows in by_column]


def _nanoseconds(trees: BinnedTrees, n_words: int, n_players: int) -> tuple[float, float]:
    """What a hybrid costs by masks and by descent, as measured on forests of many sizes.

    A descent is shared among the hybrids of a walk, which are the more numerous the more players
    there are.
    """
    depth = trees.nodes.depth
    steps = np.count_nonzero(depth == 0) * depth[trees.nodes.column < 0].mean()
    return 0.6 * n_words, steps * np.clip(32 / n_players, 0.05, 2.5)


@kernel
def _compare(
    bins: Bins, columns: Indices, owners: Indices, rows: Indices, others: Indices, result: Any
) -> None:
    for pair in range(len(rows)):
        ours, theirs = bins[rows[pair]], bins[others[pair]]
        for position in range(len(columns)):
            column = np.uint64(columns[position])
            result[pair, np.uint64(owners[position])] |= ours[column] != theirs[column]


@kernel
def _note_examples(bins: Bins, example: Indices) -> None:
    """Record a row for each bin that has one."""
    for row in range(bins.shape[0]):
        for column in range(bins.shape[1]):
            example[np.uint32(bins[row, column])] = row
