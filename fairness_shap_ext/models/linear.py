"""The format of linear models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class LinearScores:
    """A margin of ``encode(rows) @ coefficients + intercept``.

    Attributes
    ----------
    coefficients : ndarray of shape (columns, scores)
        Two classes share one score, which is the second's.
    intercept : ndarray of shape (scores,)
    encode : callable
        Turns rows into the dense 2-D float array that the model reads, column for column.
    """

    coefficients: NDArray[np.floating]
    intercept: NDArray[np.floating]
    encode: Callable[[Any], NDArray[np.floating]]
