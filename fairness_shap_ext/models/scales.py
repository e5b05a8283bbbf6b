"""Move scores between the margin and probability scales."""

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]  # (rows, 1) for two classes, else (rows, classes)

# Probabilities are kept this far from 0 and 1, so that every logit is finite.
PROBABILITY_FLOOR = 1e-7
ROUNDING = 1e-5  # float32 models shift by about 1e-7 with the batch size


def to_probability(margins: Scores) -> Scores:
    """The sigmoid of one score, or the softmax of several."""
    if margins.ndim == 1 or margins.shape[1] == 1:
        return np.asarray(1 / (1 + np.exp(np.minimum(-margins, 700))))
    powers = np.exp(margins - margins.max(axis=1, keepdims=True))
    shares: Scores = powers / powers.sum(axis=1, keepdims=True)
    return shares


def to_margin(probabilities: Scores) -> Scores:
    """The log-odds of one score, or the logarithms of several."""
    clipped = np.clip(probabilities, PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
    return np.log(clipped / (1 - clipped) if clipped.shape[1] == 1 else clipped)
