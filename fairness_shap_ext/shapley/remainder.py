"""Solve the part of a probability that is linear in the margin exactly, and sample the rest.

Shapley values are linear in the model, so ``phi(f) = phi(f - margin @ slopes) + phi(margin) @
slopes`` for any slopes. With those of least squares, the remainder varies far less than f does.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.blackbox import Scores, sort_key
from fairness_shap_ext.shapley.evaluator import together
from fairness_shap_ext.shapley.problem import Budget, Floats, Problem, Solution
from fairness_shap_ext.shapley.sampling import sample
from fairness_shap_ext.shapley.standin import StandIn
from fairness_shap_ext.shapley.walks import Walks

_FITTING_ROWS = 1_024


def sample_remainder(problem: Problem, models: list[StandIn], budget: Budget) -> Solution:
    remainders = [_Remainder(model) for model in models]
    rest = sample(problem, together(remainders), budget)
    exact = Solution.side_by_side([model.solve_sums(problem, budget) for model in models])
    slopes = block_diag(*(remainder.slopes for remainder in remainders))
    return replace(
        rest,
        replicates=rest.replicates + slopes.T @ exact.replicates,
        cell_means=rest.cell_means + exact.cell_means @ slopes,
        background_mean=rest.background_mean + exact.background_mean @ slopes,
    )


class _Remainder:
    """The `Evaluator` of ``f - margin @ slopes``."""

    def __init__(self, model: StandIn) -> None:
        self._model = model
        self.n_rows, self.batch_rows = model.n_rows, model.batch_rows
        self.n_threads, self.sampler, self.note = model.n_threads, model.sampler, model.note
        self._sums = model.each_row(lambda rows: model.hybrid_sums(rows[None]))
        some = self._sums[:: self.n_rows // _FITTING_ROWS + 1]
        margins, outputs = (part - part.mean(axis=0) for part in (some, model.linked(some)))
        # The ridge leaves alone the directions in which the rows say nothing.
        normal = margins.T @ margins + 1e-3 * len(some) * np.eye(some.shape[1])
        self.slopes: Floats = np.asarray(np.linalg.solve(normal, margins.T @ outputs), float)

    def column_keys(self) -> Iterator[tuple[int, NDArray[Any]]]:
        return self._model.column_keys()

    def differs(self, rows: Indices, others: Indices) -> NDArray[np.bool_]:
        return self._model.differs(rows, others)

    def ends(self) -> tuple[Floats, Scores]:
        return self._rest(self._sums), sort_key(self._model.linked(self._sums))

    def hybrids(self, by_player: Indices) -> Floats:
        return self._rest(self._model.hybrid_sums(by_player))

    def walk(self, walks: Walks) -> Floats:
        return self._rest(self._model.walk_sums(walks))

    def _rest(self, sums: Floats) -> Floats:
        return np.asarray(self._model.linked(sums) - np.dot(sums, self.slopes))
