"""A small NumPy network: the default perturbation, and the adversary."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.models.learner import projected
from fairness_shap_ext.shapley.problem import Floats


class Network:
    """One hidden ReLU layer, trained by Adam. It starts as the function 0.

    Two networks that play against each other circle their equilibrium. To damp that, momentum is
    low, and either the rate falls to 0 or, given a `leak`, the last layer forgets at that rate.
    """

    n_steps = 2_000
    batch_size: int | None = 512
    scales_inputs = True

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        seed: int,
        *,
        n_hidden: int = 50,
        rate: float = 1e-3,
        leak: float = 0.0,
    ) -> None:
        self._shapes = [(n_inputs, n_hidden), (n_hidden,), (n_hidden, n_outputs), (n_outputs,)]
        self._flat = np.zeros(sum(np.prod(shape) for shape in self._shapes))
        first = self._layers(self._flat)[0]
        first[:] = np.random.default_rng(seed).normal(0, np.sqrt(2 / n_inputs), first.shape)
        self._rate, self._leak = rate, leak
        self._momentum, self._energy = np.zeros((2, len(self._flat)))
        self._n_taken = 0

    def predict(self, inputs: NDArray[np.floating]) -> Floats:
        first, first_bias, last, last_bias = self._layers(self._flat)
        self._inputs = inputs.astype(np.float64, copy=False)
        self._hidden = np.maximum(self._inputs @ first + first_bias, 0)
        return np.asarray(self._hidden @ last + last_bias)

    def step(self, task_gradient: Floats, adversary_gradient: Floats | None) -> None:
        adversary = None if adversary_gradient is None else self._backward(adversary_gradient)
        direction = projected(self._backward(task_gradient), adversary)
        self._n_taken += 1
        self._momentum += 0.5 * (direction - self._momentum)
        self._energy += 0.001 * (direction**2 - self._energy)
        size = self._rate * np.sqrt(1 - 0.999**self._n_taken) / (1 - 0.5**self._n_taken)
        if self._leak:
            self._layers(self._flat)[2] *= 1 - self._leak
        else:
            size *= min(2 * (1 - self._n_taken / self.n_steps), 1)
        self._flat -= size * self._momentum / (np.sqrt(self._energy) + 1e-8)

    def input_gradient(self, output_gradient: Floats) -> Floats:
        return self._hidden_gradient(output_gradient) @ self._layers(self._flat)[0].T

    def get_weights(self) -> list[NDArray[Any]]:
        return self._layers(self._flat.copy())

    def set_weights(self, weights: Sequence[NDArray[Any]]) -> None:
        for layer, given in zip(self._layers(self._flat), weights, strict=True):
            layer[:] = given

    def _layers(self, flat: Floats) -> list[Floats]:
        layers, start = [], 0
        for shape in self._shapes:
            size = shape[0] * shape[-1] if len(shape) == 2 else shape[0]
            layers.append(flat[start : start + size].reshape(shape))
            start += size
        return layers

    def _hidden_gradient(self, output_gradient: Floats) -> Floats:
        return np.asarray(
            np.dot(output_gradient, self._layers(self._flat)[2].T) * (self._hidden > 0)
        )

    def _backward(self, output_gradient: Floats) -> Floats:
        hidden = self._hidden_gradient(output_gradient)
        parts = (self._inputs.T @ hidden, hidden.sum(axis=0), self._hidden.T @ output_gradient)
        return np.concatenate([*parts, output_gradient.sum(axis=0)], axis=None)
