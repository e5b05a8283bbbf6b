"""Rows that each stand for many, as when a large data set is reduced to its kinds of row."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fairness_shap_ext.inputs.people import People
from fairness_shap_ext.inputs.table import Indices


@dataclass(frozen=True)
class Crowds(People):
    """Each row is all the people with its group, controls and label, and has their weight."""

    sizes: NDArray[np.float64]  # (rows,) people
    concentration: NDArray[np.float64]  # (rows,) the sum of their squared shares of its weight
    heaviest: float  # the weight of any one person

    def headcounts(self, cells: sparse.csr_array, rates: sparse.csr_array) -> Indices:
        """The people behind each of a game's rates, given its two matrices."""
        in_cells = (cells != 0) @ self.sizes
        in_rates = (rates != 0) @ np.repeat(in_cells, rates.shape[1] // len(in_cells))
        return np.asarray(in_rates.round(), np.intp)

    @property
    def n_unknown(self) -> int:
        """The people who have some weight, but no known group or control."""
        unknown = np.zeros(self.n_rows, bool)
        for levels in filter(None, (self.groups, self.controls)):
            unknown |= levels.codes < 0
        return int(self.sizes[unknown & (self.concentration > 0)].sum())
