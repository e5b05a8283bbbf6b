"""Zhang's method: train the perturbation so that an adversary cannot tell the group from it."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.mitigation.bounds import Goal
from fairness_shap_ext.mitigation.network import Network
from fairness_shap_ext.mitigation.rule import probabilities
from fairness_shap_ext.mitigation.solvers.learned import Batches, Learned, Workshop, predict_all
from fairness_shap_ext.mitigation.solvers.search import KnobSolver
from fairness_shap_ext.mitigation.training import Training
from fairness_shap_ext.models.learner import Learner
from fairness_shap_ext.shapley.problem import Floats

_VALIDATION_SHARE = 0.2
_CHECKS = 40  # of the validation loss, over the second half of training
_ADVERSARY_STEPS = 2_000  # at least; a booster takes few steps, so its adversary takes several each


class AdversarialSolver(KnobSolver):
    """The strength is the weight of the adversary's loss."""

    strengths = (2.0, 8.0, 16.0, 32.0, 64.0)
    refinements = 2

    def __init__(self, training: Training, perturbation: Any) -> None:
        super().__init__(training)
        self._workshop = Workshop(training, perturbation)
        self._trained: dict[float, tuple[Learned, Floats]] = {}
        held = np.random.default_rng(training.seed).permutation(len(training.labels))
        self._held = held < _VALIDATION_SHARE * len(held)

    def _correct(self, goal: Goal, strength: float) -> tuple[Any, Floats, float]:
        if strength not in self._trained:
            self._trained[strength] = self._workshop.correction([self._train(strength)], np.ones(1))
        return *self._trained[strength], 1.0

    def _train(self, strength: float) -> Learner:
        training, learner = self._training, self._workshop.learner()
        adversary = _Adversary(training, _ADVERSARY_STEPS // learner.n_steps)
        batches = Batches(
            learner, self._workshop.matrix, training.weights * ~self._held, training.seed
        )
        truth = np.eye(training.n_logits + 1)[:, 1:]
        checks = np.linspace(learner.n_steps // 2, learner.n_steps - 1, _CHECKS).astype(int)
        best_loss, best_weights = np.inf, learner.get_weights()
        for step in range(learner.n_steps):
            rows, inputs, shares = batches.draw()
            centred = training.calibrated[rows] + learner.predict(inputs)
            task = probabilities(centred + training.centre)[:, 1:] - truth[training.labels[rows]]
            learner.step(shares * task, strength * adversary.learn(rows, centred, shares))
            if step in checks and (loss := self._validation_loss(learner, strength)) < best_loss:
                best_loss, best_weights = loss, learner.get_weights()
        learner.set_weights(best_weights)
        return learner

    def _validation_loss(self, learner: Learner, strength: float) -> float:
        """The task's loss plus the gap, which unlike the adversary's loss cannot be luck."""
        training, held = self._training, self._held
        shift = predict_all(learner, self._held_matrix)
        fitted = probabilities(training.calibrated[held] + shift + training.centre)
        losses = -np.log(fitted[np.arange(len(fitted)), training.labels[held]] + 1e-12)
        outputs = np.zeros_like(training.original)
        outputs[held] = training.rule.outputs(
            training.inputs.logits[held] + shift / training.steepness
        )
        present = training.rates.of(np.outer(held, np.ones(outputs.shape[1])))
        with np.errstate(invalid="ignore"):  # a group may have no validation rows
            first, second = (training.rates.of(outputs) / present).ravel()[training.rates.pairs]
        gap = np.nan_to_num(first - second).max()
        return float(training.weights[held] @ losses / len(losses) + strength * gap**2)

    @cached_property
    def _held_matrix(self) -> Any:
        return self._workshop.matrix[self._held]


class _Adversary:
    """Guesses the group from the corrected scores and the stratum, with groups weighted alike."""

    def __init__(self, training: Training, n_steps: int) -> None:
        game = training.rates.game
        n_groups, n_classes = len(game.groups), training.n_logits + 1
        rate, column = game.rates.nonzero()
        in_stratum = np.zeros((len(game.cell_mass) + 1, len(game.strata)))
        in_stratum[column // n_classes, rate // n_groups] = 1
        balance = np.zeros(len(in_stratum))
        balance[column // n_classes] = (
            game.mass.mean(axis=1)[rate // n_groups] / game.mass.flat[rate]
        )
        cell_of_row = np.full(len(training.groups), -1)
        cell_of_row[game.cells.indices] = np.repeat(
            np.arange(len(game.cell_mass)), np.diff(game.cells.indptr)
        )
        self._strata, self._balance, self._cell_of_row = in_stratum, balance, cell_of_row
        self._groups, self._n_steps = training.groups, max(n_steps, 1)
        self._random = np.random.default_rng(training.seed)
        width = 2 * training.n_logits + len(game.strata)
        self._network = Network(
            width, n_groups, training.seed + 1, n_hidden=32, rate=0.01, leak=0.01
        )

    def learn(self, rows: Indices, centred: Floats, shares: Floats) -> Floats:
        """Take a step, and return the gradient of its loss with respect to the logits."""
        for _ in range(self._n_steps - 1):
            some = self._random.integers(len(rows), size=512)
            self._gradient(rows[some], centred[some], shares[some] / shares[some].sum())
        return self._gradient(rows, centred, shares)

    def _gradient(self, rows: Indices, centred: Floats, shares: Floats) -> Floats:
        # Two views of each logit: its whole range, and the decision.
        slopes = np.array([0.5, 2.0])[:, None, None]
        views = np.tanh(slopes * centred)
        cells = self._cell_of_row[rows]
        errors = softmax(self._network.predict(np.hstack([*views, self._strata[cells]])), axis=1)
        errors[np.arange(len(rows)), self._groups[rows]] -= 1
        errors *= shares * self._balance[cells, None]
        by_input = self._network.input_gradient(errors)[:, : 2 * centred.shape[1]]
        self._network.step(errors, None)
        by_view = np.stack(np.hsplit(by_input, 2))
        return np.asarray((by_view * slopes * (1 - views**2)).sum(axis=0))
