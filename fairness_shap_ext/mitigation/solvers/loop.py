"""The one training loop: a learner lowers its cross-entropy, and raises its adversaries'."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.mitigation.rule import probabilities
from fairness_shap_ext.mitigation.solvers.adversary import Adversary
from fairness_shap_ext.models.learner import Learner
from fairness_shap_ext.shapley.problem import Floats


@dataclass(frozen=True)
class Task:
    """Fit `labels` with the logits ``centre + start + learner.predict(matrix)``."""

    matrix: NDArray[np.float32]
    labels: Indices
    weights: Floats
    start: Floats  # (rows, classes - 1): a base model's logits, or zeros for a fresh model
    centre: float = 0.0  # where decisions turn; adversaries see the logits less this


class Loop:
    """Zhang's update where it `projects`, and otherwise Louppe's: the plain difference."""

    def __init__(
        self,
        learner: Learner,
        task: Task,
        seed: int,
        adversaries: Sequence[Adversary] = (),
        *,
        projects: bool = True,
    ) -> None:
        self._learner, self._task = learner, task
        self._adversaries, self._projects = adversaries, projects
        self._batches = _Batches(learner, task.matrix, task.weights, seed)
        self._truth = np.eye(task.start.shape[1] + 1)[:, 1:]

    def run(self, n_steps: int, *, learner: bool = True, adversaries: bool = True) -> None:
        """Take steps. Either side can sit them out, which pre-trains the other."""
        task = self._task
        for _ in range(n_steps):
            rows, inputs, shares = self._batches.draw()
            centred = task.start.take(rows, axis=0) + self._learner.predict(inputs)
            pushes = [
                adversary.strength * adversary.learn(rows, centred, shares)
                for adversary in (self._adversaries if adversaries else ())
            ]
            if not learner:
                continue
            logits = centred + task.centre
            fitted = expit(logits) if logits.shape[1] == 1 else probabilities(logits)[:, 1:]
            errors = shares * (fitted - self._truth.take(task.labels[rows], axis=0))
            push: Any = sum(pushes[1:], pushes[0]) if pushes else None
            if push is None or self._projects:
                self._learner.step(errors, push)
            else:
                self._learner.step(errors - push, None)

    def run_keeping_best(self, loss: Callable[[], float], n_checks: int) -> None:
        """Train in full, and end on the weights of least `loss` in the second half."""
        learner, taken = self._learner, 0
        best_loss, best_weights = np.inf, learner.get_weights()
        checks = np.linspace(learner.n_steps // 2, learner.n_steps - 1, n_checks).astype(int) + 1
        for check in np.unique(checks).tolist():
            self.run(check - taken)
            taken = check
            if (found := loss()) < best_loss:
                best_loss, best_weights = found, learner.get_weights()
        learner.set_weights(best_weights)


class _Batches:
    """Draws the rows of each step, in proportion to their weights."""

    def __init__(
        self, learner: Learner, matrix: NDArray[np.float32], weights: Floats, seed: int
    ) -> None:
        self._size, self._matrix = learner.batch_size, matrix
        self._random = np.random.default_rng(seed)
        self._rows = np.flatnonzero(weights)
        self._shares = weights[self._rows] / weights.sum()
        self._running = np.cumsum(self._shares)
        self._whole = matrix[self._rows] if self._size is None else None

    def draw(self) -> tuple[NDArray[np.intp], NDArray[np.float32], Floats]:
        """The rows, their inputs, and a column of weights that sum to 1."""
        if self._whole is not None:
            return self._rows, self._whole, self._shares[:, None]
        assert self._size is not None
        points = (np.arange(self._size) + self._random.random(self._size)) / self._size
        rows = self._rows[self._running[:-1].searchsorted(points)]
        return rows, self._matrix.take(rows, axis=0), np.full((self._size, 1), 1 / self._size)
