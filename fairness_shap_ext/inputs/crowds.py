"""Rows that each stand for many, as when a large data set has been reduced to its kinds of row."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.people import People


@dataclass(frozen=True)
class Crowds(People):
    """Each row is a crowd of people with its group, controls and label, and weighs as they all do."""

    sizes: NDArray[np.float64]  # (rows,) people
    concentration: NDArray[np.float64]  # (rows,) the sum of their squared shares of its weight
    heaviest: float  # the weight of any one person
