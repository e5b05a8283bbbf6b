"""Linear models: a closed form for the margin, and running sums along walks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.models.linear import LinearScores
from fairness_shap_ext.shapley.blackbox import BlackBox, batches
from fairness_shap_ext.shapley.problem import Budget, Floats, Problem, Solution
from fairness_shap_ext.shapley.runtime import kernel
from fairness_shap_ext.shapley.standin import StandIn
from fairness_shap_ext.shapley.trees.counting import RowSet
from fairness_shap_ext.shapley.walks import Walks


class Linear(StandIn):
    sampler = "linear walks"
    seconds_per_eval = 3e-8

    def __init__(self, model: BlackBox, parsed: LinearScores) -> None:
        super().__init__(model, logistic=True, n_threads=1)
        self._coefficients = np.array(parsed.coefficients, np.float64, order="C")
        self._intercept = np.array(parsed.intercept, np.float64)
        self._encoded = np.empty((self.n_rows, self.pool.n_columns))
        for rows in batches(self.n_rows, model.batch_rows):
            self._encoded[rows] = parsed.encode(self.pool.slice(rows[0], rows[-1] + 1))

    def exact_seconds(self, problem: Problem) -> float:
        return 0.0

    def solve_sums(self, problem: Problem, budget: Budget) -> Solution:
        shares = np.bincount(problem.background, problem.background_weights, self.n_rows)
        centre = shares @ self._encoded / shares.sum()
        means = problem.cells @ self._encoded[: problem.cells.shape[1]]
        return self.solve_means(means, centre)

    def weighted_sums(self, sets: list[RowSet]) -> Floats:
        """Of each set's columns; they add over any split of the rows."""
        return np.array([weights @ self._encoded[rows] for rows, weights in sets])

    def solve_means(self, means: Floats, centre: Floats) -> Solution:
        """``phi_j = w_j (E[x_j] - E[x'_j])``, from the cells' means and the background's."""
        by_column = (means - centre).T[..., None] * self._coefficients[:, None]
        values = np.zeros((len(self.players), *by_column.shape[1:]))
        np.add.at(values, self.players.of_column, by_column)
        cell_means, background_mean = self._sums(means), self._sums(centre)
        replicates = values.transpose(1, 2, 0)[None]
        method = "linear exact" + self.note
        return Solution(replicates, cell_means, background_mean, method, self.n_rows)

    def column_keys(self) -> Iterator[tuple[int, NDArray[Any]]]:
        for column in np.flatnonzero(self._coefficients.any(axis=1)):
            yield self.players.of_column[column], self._encoded[:, column].view(np.int64)

    def hybrid_sums(self, by_player: Indices) -> Floats:
        if len(by_player) == 1:
            return self._sums(self._encoded[by_player[0]])
        rows = by_player[self.players.of_column].T
        return self._sums(np.take_along_axis(self._encoded, rows, axis=0))

    def walk_sums(self, walks: Walks) -> Floats:
        sums = _walk(self._encoded, self._coefficients, self.players.of_column, walks)
        return sums + self._intercept

    def _telling_rows(self) -> list[Indices]:
        return list(np.column_stack([self._encoded.argmin(axis=0), self._encoded.argmax(axis=0)]))

    def _sums(self, encoded: Floats) -> Floats:
        return encoded @ self._coefficients + self._intercept


@kernel
def _walk(encoded: Floats, coefficients: Floats, of_column: Indices, walks: Walks) -> Floats:
    rows, backgrounds, steps, lengths, offsets = walks
    sums = np.empty((offsets[-1], coefficients.shape[1]))
    change = np.empty(steps.shape[1])
    for walk in range(len(rows)):
        for score in range(coefficients.shape[1]):
            change[:] = 0.0
            forward, reverse = 0.0, 0.0
            for column in range(len(of_column)):
                ours = encoded[rows[walk], column] * coefficients[column, score]
                theirs = encoded[backgrounds[walk], column] * coefficients[column, score]
                change[of_column[column]] += ours - theirs
                forward += theirs
                reverse += ours
            for step in range(lengths[walk] - 1):
                forward += change[steps[walk, step]]
                reverse -= change[steps[walk, step]]
                sums[offsets[walk] + step, score] = forward
                sums[offsets[walk] + step + lengths[walk] - 1, score] = reverse
    return sums
