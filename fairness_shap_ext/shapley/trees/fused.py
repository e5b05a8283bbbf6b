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
from fairness_shap_ext.shapley.problem import Budget, Floats, Problem, Solution
from fairness_shap_ext.shapley.runtime import in_order, kernel
from fairness_shap_ext.shapley.standin import StandIn
from fairness_shap_ext.shapley.trees import counting, descent, masks
from fairness_shap_ext.shapley.trees.binning import Bins, bin_trees
from fairness_shap_ext.shapley.walks import Walks

_MAX_MASK_WORDS = 2**24  # 128 MB
_DESCENT_COST = 8  # of one tree, in words of a mask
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

        list(in_order(fill, batches(self.n_rows, model.batch_rows // 4 + 1), n_threads))

        words = masks.count_words(trees.nodes)
        self._descends = (
            words.mean() > _DESCENT_COST or words.sum() * len(trees.upper) > _MAX_MASK_WORDS
        )
        cost = _DESCENT_COST * len(words) if self._descends else int(words.sum())
        self.seconds_per_eval = 3e-8 + 1e-9 * cost
        self.batch_rows = min(_BATCH_ROWS, 2**26 // max(cost, self.pool.n_columns))

    def exact_seconds(self, problem: Problem) -> float:
        return counting.estimated_seconds(problem, self._trees)

    def solve_sums(self, problem: Problem, budget: Budget) -> Solution:
        solution = counting.count_paths(problem, self._trees, self._bins, budget)
        return replace(solution, method=solution.method + self.note)

    def column_keys(self) -> Iterator[tuple[int, NDArray[Any]]]:
        for column in self._trees.used_columns:
            yield self.players.of_column[column], self._bins[:, column]

    def differs(self, rows: Indices, others: Indices) -> NDArray[np.bool_]:
        result = np.zeros((len(self.players), len(rows)), bool)
        _mark_differences(
            self._bins, self._trees.used_columns, self.players.of_column, rows, others, result
        )
        return result

    @cached_property
    def _layout(self) -> Any:
        return (descent.branches if self._descends else masks.leaf_masks)(self._trees, self.players)

    def hybrid_sums(self, by_player: Indices) -> Floats:
        score = descent.score_hybrids if self._descends else masks.score_hybrids
        return score(self._layout, self._bins, np.ascontiguousarray(by_player))

    def walk_sums(self, walks: Walks) -> Floats:
        score = descent.score_walks if self._descends else masks.score_walks
        return score(self._layout, self._bins, walks)

    def _telling_rows(self) -> list[Indices]:
        example = np.full(len(self._trees.upper), -1)
        _note_examples(self._bins, example)
        by_column = (example[first:stop] for first, stop in pairwise(self._trees.first_bin))
        return [rows[rows >= 0] for rows in by_column]


@kernel
def _note_examples(bins: Bins, example: Indices) -> None:
    """Record a row for each bin that has one."""
    for row in range(bins.shape[0]):
        for column in range(bins.shape[1]):
            example[np.uint32(bins[row, column])] = row


@kernel
def _mark_differences(
    bins: Bins,
    columns: Indices,
    of_column: Indices,
    rows: Indices,
    others: Indices,
    result: NDArray[np.bool_],
) -> None:
    for pair in range(len(rows)):
        for column in columns:
            result[of_column[column], pair] |= (
                bins[rows[pair], column] != bins[others[pair], column]
            )
