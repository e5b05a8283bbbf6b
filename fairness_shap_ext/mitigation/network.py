"""A small NumPy network: the default perturbation, the fair classifier, and their adversaries."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod, sqrt
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fairness_shap_ext.models.learner import projected

Array = NDArray[np.floating]


class Network:
    """`depth` hidden ReLU layers, trained by Adam. It starts as the function 0.

    Two networks that play against each other circle their equilibrium. To damp that, momentum is
    low, and either the rate falls to 0 or, given a `leak`, the last layer forgets at that rate.
    With ``damped=False`` it is Adam as published.
    """

    scales_inputs = True

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        seed: int,
        *,
        n_hidden: int = 50,
        depth: int = 1,
        rate: float = 1e-3,
        leak: float = 0.0,
        damped: bool = True,
        n_steps: int = 2_000,
        batch_size: int | None = 512,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.n_steps, self.batch_size = n_steps, batch_size
        widths = pairwise([n_inputs, *[n_hidden] * depth, n_outputs])
        self._shapes = [shape for pair in widths for shape in (pair, pair[1:])]
        self._flat = np.zeros(sum(map(prod, self._shapes)), dtype)
        self._weights = self._layers(self._flat)  # views: a matrix, then its bias, for each layer
        random = np.random.default_rng(seed)
        for matrix in self._weights[:-2:2]:
            matrix[:] = random.normal(0, sqrt(2 / len(matrix)), matrix.shape)
        self._rate, self._leak, self._falls = rate, leak, damped and not leak
        self._memory = 0.5 if damped else 0.9
        self._momentum, self._energy = np.zeros((2, len(self._flat)), dtype)
        self._n_taken = 0

    @classmethod
    def with_weights(cls, weights: Sequence[NDArray[Any]]) -> Self:
        """The network, in double precision, whose `get_weights` gave these."""
        (n_inputs, n_hidden), depth = weights[0].shape, len(weights) // 2 - 1
        network = cls(n_inputs, len(weights[-1]), 0, n_hidden=n_hidden, depth=depth)
        network.set_weights(weights)
        return network

    def predict(self, inputs: Array) -> Array:
        values = inputs.astype(self._flat.dtype, copy=False)
        self._inputs: list[Array] = []  # of each layer
        self._active: list[Array] | None = None
        for matrix, bias in zip(self._weights[::2], self._weights[1::2], strict=True):
            if self._inputs:
                np.maximum(values, 0, out=values)
            self._inputs.append(values)
            values = np.dot(values, matrix)
            values += bias
        return values

    def step(self, task_gradient: Array, adversary_gradient: Array | None) -> None:
        adversary = None if adversary_gradient is None else self._backward(adversary_gradient)[0]
        self._descend(projected(self._backward(task_gradient)[0], adversary))

    def step_through(self, output_gradient: Array) -> Array:
        """Take a step, and return the gradient with respect to the inputs as it was before it."""
        direction, at_first_layer = self._backward(output_gradient)
        by_input: Array = np.dot(at_first_layer, self._weights[0].T)
        self._descend(direction)
        return by_input

    def get_weights(self) -> list[NDArray[Any]]:
        return self._layers(self._flat.copy())

    def set_weights(self, weights: Sequence[NDArray[Any]]) -> None:
        for layer, given in zip(self._weights, weights, strict=True):
            layer[:] = given

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state
        self._weights = self._layers(self._flat)  # copying turned the views into arrays

    def _layers(self, flat: Array) -> list[Array]:
        parts = np.split(flat, np.cumsum([*map(prod, self._shapes)])[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def _backward(self, output_gradient: Array) -> tuple[Array, Array]:
        """The gradients of the weights, and of the first layer's outputs."""
        dtype = self._flat.dtype
        if self._active is None:
            self._active = [(values > 0).astype(dtype) for values in self._inputs[1:]]
        gradient = output_gradient.astype(dtype, copy=False)
        ones = np.ones(len(gradient), dtype)  # a product sums columns faster than `sum` does
        parts = []
        for layer in reversed(range(len(self._inputs))):
            parts += [np.dot(ones, gradient), np.dot(self._inputs[layer].T, gradient)]
            if layer:
                gradient = np.dot(gradient, self._weights[2 * layer].T)
                gradient *= self._active[layer - 1]
        return np.concatenate(parts[::-1], axis=None), gradient

    def _descend(self, direction: Array) -> None:
        self._n_taken += 1
        # A dead unit's averages would decay into denormal numbers, which are very slow.
        direction += 1e-15
        self._momentum += (1 - self._memory) * (direction - self._momentum)
        self._energy += 0.001 * (direction * direction - self._energy)
        size = self._rate * sqrt(1 - 0.999**self._n_taken) / (1 - self._memory**self._n_taken)
        if self._leak:
            self._weights[-2] *= 1 - self._leak
        if self._falls:
            size *= min(2 * (1 - self._n_taken / self.n_steps), 1)
        self._flat -= size * self._momentum / (np.sqrt(self._energy) + 1e-8)
