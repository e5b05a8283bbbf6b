"""What the adapters of neural networks share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_adapters.frames import as_floats

# Values in one layer's output for one batch: 16 MB of float32. That leaves room for the layers
# that repeat their weights along the columns, as attention and convolutions do.
_BATCH_VALUES = 2**22
_FEWEST_ROWS = 256


@dataclass(frozen=True)
class OnDevice:
    """Hybrids built beside the network. Unlike a user's tensor, they need no cast and no copy."""

    tensor: Any

    def __len__(self) -> int:
        return len(self.tensor)


def as_batch(rows: Any) -> Any:
    return rows.tensor if isinstance(rows, OnDevice) else as_floats(rows)


def in_batches(
    forward: Callable[[Any], NDArray[Any]], weight_shapes: Iterable[Iterable[int]], rows: Any
) -> NDArray[Any]:
    """Run `forward` on as many rows at once as the network's widest layer allows."""
    rows = as_batch(rows)
    widest = max([rows.shape[1], *(size for shape in weight_shapes for size in shape)])
    step = max(_BATCH_VALUES // widest, _FEWEST_ROWS)
    return np.concatenate([forward(rows[i : i + step]) for i in range(0, len(rows), step)])


def not_one_output(model: object, found: str) -> TypeError:
    return TypeError(
        f"The {type(model).__name__} has {found}; expected one tensor in and one out. Pass a "
        "function that calls it on rows, and declare its output with adapt(function, returns=...)."
    )
