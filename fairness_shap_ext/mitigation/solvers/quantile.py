"""Feldman's repair: move each group's scores towards the median of the groups' quantiles."""

from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from scipy.special import expit

from fairness_shap_ext.mitigation.bounds import Goal
from fairness_shap_ext.mitigation.encoding import FEWEST_ROWS, Inputs
from fairness_shap_ext.mitigation.rule import to_logits
from fairness_shap_ext.mitigation.solvers.search import KnobSolver
from fairness_shap_ext.shapley.problem import Floats

_QUANTILES = 1_000


class QuantileMap(msgspec.Struct, frozen=True, tag=True):
    logits: list[Floats]  # for each group, its distinct quantiles
    shifts: list[Floats]  # and what a full repair adds to each

    def shift(self, inputs: Inputs) -> Floats:
        assert inputs.groups is not None
        total = np.zeros(len(inputs.logits))
        for member, logits, shifts in zip(inputs.groups.T, self.logits, self.shifts, strict=True):
            rows = np.flatnonzero(member)
            total[rows] += member[rows] * np.interp(inputs.logits[rows, 0], logits, shifts)
        return total[:, None]


class QuantileSolver(KnobSolver):
    """The strength is how much of the way each logit moves, from 0 to 1."""

    strengths = tuple(np.linspace(0.05, 1, 20).tolist())
    refinements = 6

    def _correct(self, goal: Goal, strength: float) -> tuple[Any, Floats, float]:
        return *self._full_repair, strength

    @cached_property
    def _full_repair(self) -> tuple[QuantileMap, Floats]:
        training = self._training
        quantiles = []
        for group in range(len(training.groups.values)):
            rows = (training.groups.codes == group) & (training.weights > 0)
            # Each knot is a mean of several people's scores, since the knots get saved.
            count = int(np.clip(rows.sum() // FEWEST_ROWS, 1, _QUANTILES))
            scores, weights = training.inputs.logits[rows, 0], training.weights[rows]
            ranks = _ranks(count * FEWEST_ROWS)
            found = np.quantile(scores, ranks, method="inverted_cdf", weights=weights)
            quantiles.append(found.reshape(count, -1).mean(axis=1))
        knots, shifts = [], []
        for logits in quantiles:
            ranks = _ranks(len(logits))
            chances = [np.interp(ranks, _ranks(len(other)), expit(other)) for other in quantiles]
            distinct, tie = np.unique(logits, return_inverse=True)
            tied_target = np.bincount(tie, np.median(chances, axis=0)) / np.bincount(tie)
            knots.append(distinct)
            shifts.append(to_logits(tied_target[:, None])[:, 0] - distinct)
        correction = QuantileMap(knots, shifts)
        return correction, correction.shift(training.inputs)


def _ranks(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count
