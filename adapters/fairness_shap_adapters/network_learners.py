"""What the learners of neural networks share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

LEARNING_RATE = 1e-3
MOMENTUM = 0.5  # more makes a network and its adversary circle each other


class NetworkLearner:
    """The schedule of a training by Adam."""

    n_steps = 2_000
    batch_size: int | None = 512
    scales_inputs = True


def wrong_input(network: object, width: int | None, error: Exception | None = None) -> ValueError:
    takes = "" if width is None else f" has input width {width}, and"
    reason = "" if error is None else f" ({str(error).strip().splitlines()[0]})"
    return ValueError(f"The {type(network).__name__}{takes} failed on its inputs{reason}.")


def not_one_tensor(network: object, outputs: object) -> TypeError:
    return TypeError(
        f"The perturbation, a {type(network).__name__}, returns a {type(outputs).__name__}. "
        "Make it return one tensor."
    )


def nothing_to_train(network: object) -> TypeError:
    return TypeError(
        f"The perturbation, a {type(network).__name__}, has no trainable parameter. "
        "Unfreeze some, or add a layer."
    )


def require_shapes(weights: Sequence[NDArray[Any]], tensors: Sequence[Any]) -> None:
    """Both frameworks would broadcast some weights of the wrong shape, or name none of them."""
    given, own = [np.shape(w) for w in weights], [tuple(tensor.shape) for tensor in tensors]
    if given != own:
        raise ValueError(f"Its weights have the shapes {own}; expected {given}.")
