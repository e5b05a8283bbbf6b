"""The network that guesses each row's group from a classifier's scores."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from fairness_shap_ext.games import GameWeights
from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.mitigation.network import Array, Network
from fairness_shap_ext.shapley.problem import Floats

# Takes the numbers of inputs and of outputs, and a seed.
Architect = Callable[[int, int, int], Network]
usual_network = partial(Network, n_hidden=32, rate=0.01, leak=0.01)

_BATCH_ROWS = 512
_WHOLE_RANGE, _DECISION = 0.5, 2.0  # the slopes of the two views of each logit


class Adversary:
    """Guesses the group from the scores and the stratum, with groups weighted alike.

    `strength` is the weight of its loss, and it takes `n_steps` for each of the classifier's.
    """

    def __init__(
        self,
        game: GameWeights,
        n_scores: int,
        strength: float,
        seed: int,
        *,
        n_steps: int = 1,
        architect: Architect = usual_network,
    ) -> None:
        self.strength, self._n_steps = strength, max(n_steps, 1)
        self._kind_of_row, self._strata, self._targets = _kinds_of_row(game)
        self._random = np.random.default_rng(seed)
        self._network = architect(2 * n_scores + len(game.strata), len(game.groups), seed + 1)

    def learn(self, rows: Indices, scores: Array, shares: Floats) -> Array:
        """Take its steps, and return the gradient of its loss with respect to the scores."""
        kinds = self._kind_of_row[rows]
        inputs, targets = self._inputs(kinds, scores), self._targets.take(kinds, axis=1)
        weighted = targets * shares.T
        for _ in range(self._n_steps - 1):
            if len(rows) <= _BATCH_ROWS:
                self._network.step(self._errors(inputs, weighted), None)
            else:
                some = self._random.integers(len(rows), size=_BATCH_ROWS)
                errors = self._errors(inputs[some], weighted[:, some] / shares[some].sum())
                self._network.step(errors, None)
        n_scores = scores.shape[1]
        by_input = self._network.step_through(self._errors(inputs, weighted))
        by_view = by_input.T[: 2 * n_scores] * (1 - inputs.T[: 2 * n_scores] ** 2)
        return (_WHOLE_RANGE * by_view[:n_scores] + _DECISION * by_view[n_scores:]).T

    def loss(self, rows: Indices, scores: Array, weights: Floats) -> float:
        """Its cross-entropy, which is the logarithm of the number of groups at chance."""
        kinds = self._kind_of_row[rows]
        guesses = log_softmax(self._network.predict(self._inputs(kinds, scores)), axis=1)
        targets = self._targets.take(kinds, axis=1) * weights
        return float(-(targets * guesses.T).sum() / targets.sum())

    def _inputs(self, kinds: Indices, scores: Array) -> Array:
        views = np.tanh(np.concatenate([_WHOLE_RANGE * scores.T, _DECISION * scores.T]))
        return np.concatenate([views, self._strata.take(kinds, axis=1)]).T

    def _errors(self, inputs: Array, targets: Array) -> Array:
        """The gradient of the cross-entropy, for weighted `targets` of shape (groups, rows)."""
        guesses = self._network.predict(inputs).T.copy()  # NumPy is slow to reduce short rows
        guesses -= guesses.max(axis=0)
        np.exp(guesses, out=guesses)
        guesses *= targets.sum(axis=0) / guesses.sum(axis=0)
        guesses -= targets
        return guesses.T


def _kinds_of_row(game: GameWeights) -> tuple[Indices, Floats, Floats]:
    """Each row's kind, and each kind's strata (strata, kinds) and weights (groups, kinds).

    A kind is a cell, with a last one for rows outside the game. Where membership is fractional,
    each row is a kind of its own, and its targets are its chances of being in each group.
    """
    (n_cells, n_rows), n_groups = game.cells.shape, len(game.groups)
    rate, column = game.rates.nonzero()
    cell, (stratum, group) = column // (game.rates.shape[1] // n_cells), divmod(rate, n_groups)
    strata, targets = np.zeros((len(game.strata), n_cells + 1)), np.zeros((n_groups, n_cells + 1))
    strata[stratum, cell] = 1
    targets[group, cell] = game.mass.mean(axis=1)[stratum] / game.mass.flat[rate]
    cells, rows, shares = sparse.find(game.cells)
    if np.bincount(rows).max() == 1:
        cell_of_row = np.full(n_rows, n_cells)
        cell_of_row[rows] = cells
        return cell_of_row, strata, targets
    mass = shares * game.cell_mass[cells]
    chances = mass / np.bincount(rows, mass)[rows]
    membership = sparse.csr_array((chances, (cells, rows)), (n_cells + 1, n_rows))
    strata, targets = (np.ascontiguousarray(part @ membership) for part in (strata, targets))
    return np.arange(n_rows), strata, targets
