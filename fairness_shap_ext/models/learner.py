"""What a trainable perturbation must offer. The training loops are the core's."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

Vector = TypeVar("Vector", bound=Any)


class Learner(Protocol):
    """Its own copy of a perturbation, from inputs (rows, inputs) to logits (rows, classes - 1).

    Attributes
    ----------
    n_steps : int
        The steps of one training.
    batch_size : int or None
        The rows of one step; None for all of them, in the same array each time.
    scales_inputs : bool
        Whether inputs should be standardised, with 0 for a missing value, or left as they are.
    """

    n_steps: int
    batch_size: int | None
    scales_inputs: bool

    def predict(self, inputs: NDArray[np.float32]) -> NDArray[np.floating]:
        """The outputs, the same on every call. The next `step` learns from these rows."""

    def step(
        self, task_gradient: NDArray[np.float64], adversary_gradient: NDArray[np.float64] | None
    ) -> None:
        """Descend `projected`, given the gradients of two mean losses with respect to the outputs.

        A network projects its parameters' gradients, and a booster these themselves.
        """

    def get_weights(self) -> list[NDArray[Any]]:
        """Copies of all that `predict` depends on."""

    def set_weights(self, weights: Sequence[NDArray[Any]]) -> None:
        """Restore what `get_weights` gave, which may have been stored as float64.

        Raises ValueError if the weights are those of another architecture.
        """


def projected(
    task: Vector, adversary: Vector | None, total: Callable[[Any], Any] = lambda terms: terms.sum()
) -> Vector:
    """Zhang's direction: the task's gradient, less any of it along the adversary's, less that too.

    Takes arrays or tensors of one shape, and `total` for those that have no ``sum`` method. The
    adversary's gradient already holds its weight.

    Examples
    --------
    >>> projected(np.array([1.0, 1.0]), np.array([0.0, 2.0]))
    array([ 1., -2.])
    """
    if adversary is None:
        return task
    along = total(task * adversary) / (total(adversary * adversary) + 1e-30)
    result: Vector = task - (along + 1) * adversary
    return result
