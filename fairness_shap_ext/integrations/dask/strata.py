"""Draw rows from every stratum, one partition at a time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.integrations.dask.partitions import stacked
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.trees.counting import RowSet


@dataclass(frozen=True)
class Drawn:
    rows: pd.DataFrame
    strata: Indices
    weights: Floats  # what each row stands for, on the scale of the sample weights

    def scaled_to(self, mass: Floats) -> Floats:
        """The weights, such that each stratum has exactly its true mass."""
        found = np.bincount(self.strata, self.weights, len(mass))
        return self.weights * (mass[self.strata] / found[self.strata])


def join_draws(parts: list[Drawn]) -> Drawn:
    return Drawn(
        stacked([part.rows for part in parts]),
        np.concatenate([part.strata for part in parts]),
        np.concatenate([part.weights for part in parts]),
    )


def row_sets(strata: Indices, weights: Floats, n_strata: int) -> list[RowSet]:
    """Each stratum's rows and their weights. Those of stratum -1 are left out."""
    narrow = strata.astype(np.int16 if n_strata < 2**15 else np.int32)  # the first sorts by radix
    ends = np.cumsum(np.bincount(strata + 1, minlength=n_strata + 1))[:-1]
    return [(rows, weights[rows]) for rows in np.split(np.argsort(narrow, kind="stable"), ends)[1:]]


def spacing(sizes: Floats, mass: Floats, wanted: Floats | float) -> Floats:
    """The weight between one draw and the next; 0 where a stratum is small enough to take whole."""
    return np.where(sizes > wanted, mass / wanted, 0.0)


class Lines:
    """Each stratum's rows laid end to end in the order of a key, each as long as its weight.

    Evenly spaced points from a random start meet each row in proportion to its weight, and meet
    every part of the key's range in its due share.
    """

    def __init__(self, frame: pd.DataFrame, sets: list[RowSet], key: Floats, steps: Floats) -> None:
        self._frame, self._steps = frame, steps
        self._lines = []
        for stratum, (rows, weights) in enumerate(sets):
            if len(rows):
                order = np.argsort(key[rows])
                self._lines.append((stratum, rows[order], weights[order], weights[order].cumsum()))

    def draw(self, random: np.random.Generator) -> Drawn:
        """The rows keep their order."""
        parts = [(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))]
        for stratum, rows, weights, ends in self._lines:
            if step := self._steps[stratum]:
                points = np.arange(random.random() * step, ends[-1], step)
                met = np.searchsorted(ends[:-1], points, side="right")
                met, times = np.unique(met, return_counts=True)
                rows, weights = rows[met], times * step
            parts.append((rows, np.full(len(rows), stratum), weights))
        rows, strata, weights = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(rows)
        return Drawn(self._frame.take(rows[order]), strata[order], weights[order])
