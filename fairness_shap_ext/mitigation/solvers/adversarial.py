"""Zhang's method: train the perturbation so that an adversary cannot tell the group from it."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from fairness_shap_ext.mitigation.bounds import Goal
from fairness_shap_ext.mitigation.rule import probabilities
from fairness_shap_ext.mitigation.solvers.adversary import Adversary
from fairness_shap_ext.mitigation.solvers.learned import Learned, Workshop, predict_all
from fairness_shap_ext.mitigation.solvers.loop import Loop, Task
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
        adversary = Adversary(
            training.rates.game,
            training.n_logits,
            strength,
            training.seed,
            n_steps=_ADVERSARY_STEPS // learner.n_steps,
        )
        weights, matrix = training.weights * ~self._held, self._workshop.matrix
        task = Task(matrix, training.labels, weights, training.calibrated, training.centre)
        loop = Loop(learner, task, training.seed, [adversary])
        loop.run_keeping_best(partial(self._validation_loss, learner, strength), _CHECKS)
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
