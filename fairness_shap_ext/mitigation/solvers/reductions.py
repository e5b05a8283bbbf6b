"""Agarwal's reduction, run by fairlearn's `ExponentiatedGradient` over the perturbation.

Its result is a lottery over classifiers. Cutting the lottery at 0.5 would overshoot, so the
members' perturbations are averaged by their odds, and the strength scales that average.
"""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from fairlearn.reductions import ClassificationMoment, ExponentiatedGradient
from scipy import sparse

from fairness_shap_ext.inputs.messages import SETTINGS_LOCK
from fairness_shap_ext.mitigation.bounds import Goal
from fairness_shap_ext.mitigation.solvers.learned import Learned, Workshop, predict_all
from fairness_shap_ext.mitigation.solvers.loop import Loop, Task
from fairness_shap_ext.mitigation.solvers.search import KnobSolver
from fairness_shap_ext.mitigation.training import Training
from fairness_shap_ext.shapley.problem import Floats

_CONSTANT_SHIFT = 8.0  # stands for a member that gives everyone the same decision


class ReductionsSolver(KnobSolver):
    strengths = tuple(np.geomspace(0.05, 5, 94).tolist())
    refinements = 4

    def __init__(self, training: Training, perturbation: Any) -> None:
        super().__init__(training)
        self._workshop = Workshop(training, perturbation)
        self._averaged: tuple[Learned, Floats] | None = None

    def _correct(self, goal: Goal, strength: float) -> tuple[Any, Floats, float]:
        if self._averaged is None:  # later goals only rescale the first one's answer
            self._averaged = self._reduce(goal)
        return *self._averaged, strength

    def _reduce(self, goal: Goal) -> tuple[Learned, Floats]:
        training = self._training
        rows = np.arange(len(training.labels))
        # Cost and constraints are both affine in the decisions for the second class.
        first, second = 2 * training.costs.T
        slopes = sparse.csr_array((second - first)[None])
        objective = _Affine(np.ones((1, 1)), slopes, np.array([first.sum()]))
        by_cell = goal.on_free_classes[0]
        at_zero = goal.excess(training.original) - by_cell @ (
            training.rates.cells @ training.original[:, 1]
        )
        constraints = _Affine(by_cell, training.rates.cells, at_zero)

        search = ExponentiatedGradient(
            _Member(training, self._workshop), constraints, objective=objective, max_iter=20
        )
        with SETTINGS_LOCK, warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=DeprecationWarning, module="fairlearn")
            search.fit(rows[:, None], pd.Series(training.labels))
        members, shares, constant = [], [], 0.0
        for position, share in search.weights_[search.weights_ > 1e-9].items():
            member = search.predictors_[position]
            if isinstance(member, _Member):
                members.append(member.learner)
                shares.append(share)
            else:
                constant += share * _CONSTANT_SHIFT * (2 * member.constant - 1)
        return self._workshop.correction(members, np.array(shares), constant)


class _Affine(ClassificationMoment):  # type: ignore[misc]
    """The moments ``outer @ inner @ decisions + constant``, each to be at most 0."""

    def __init__(self, outer: Floats, inner: sparse.csr_array, constant: Floats) -> None:
        super().__init__()
        self._outer, self._inner, self._constant = outer, inner, constant

    @property
    def index(self) -> Any:
        return pd.RangeIndex(len(self._constant))

    def gamma(self, predictor: Callable[[Any], Any]) -> Any:
        decisions = np.asarray(predictor(self.X), np.float64)
        return pd.Series(self._outer @ (self._inner @ decisions) + self._constant)

    def bound(self) -> Any:
        return pd.Series(0.0, self.index)

    def project_lambda(self, lambda_vec: Any) -> Any:
        return lambda_vec

    def signed_weights(self, lambda_vec: Any = (1.0,)) -> Any:
        slopes = np.asarray(lambda_vec) @ self._outer @ self._inner
        return pd.Series(-self.total_samples * slopes)


class _Member:
    """The base model with a fresh perturbation. fairlearn hands it row numbers as X."""

    def __init__(self, training: Training, workshop: Workshop) -> None:
        self._training, self._workshop = training, workshop

    def __sklearn_clone__(self) -> "_Member":
        return _Member(self._training, self._workshop)

    def fit(self, _rows: Any, y: Any, sample_weight: Any) -> Self:
        training, matrix = self._training, self._workshop.matrix
        task = Task(matrix, np.asarray(y, np.intp), np.asarray(sample_weight), training.calibrated)
        self.learner = self._workshop.learner()
        # A network has the base model's start, and so needs only part of a full training.
        n_steps = self.learner.n_steps // (1 if self.learner.batch_size is None else 4)
        Loop(self.learner, task, training.seed).run(n_steps)
        shift = predict_all(self.learner, matrix) / training.steepness
        self._decisions = training.rule.decisions(training.inputs.logits + shift)
        return self

    def predict(self, _rows: Any) -> Any:
        return self._decisions
