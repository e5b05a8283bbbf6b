"""Feldman's repair: move each group's scores towards the median of the groups' quantiles."""

from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from fairness_shap_ext.mitigation.bounds import Goal
from fairness_shap_ext.mitigation.encoding import FEWEST_ROWS, Inputs
from fairness_shap_ext.mitigation.rule import probabilities, to_logits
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
        count = int(np.clip(len(training.groups) // FEWEST_ROWS, 2, _QUANTILES))
        ranks = (np.arange(count) + 0.5) / count
        quantiles = []
        for group in range(training.groups.max() + 1):
            rows = training.groups == group
            scores, weights = training.inputs.logits[rows, 0], training.weights[rows]
            quantiles.append(np.quantile(scores, ranks, method="inverted_cdf", weights=weights))
        chances = [probabilities(logits[:, None])[:, 1:] for logits in quantiles]
        target = np.median(chances, axis=0)[:, 0]
        knots, shifts = [], []
        for logits in quantiles:
            distinct, tie = np.unique(logits, return_inverse=True)
            tied_target = np.bincount(tie, target) / np.bincount(tie)
            knots.append(distinct)
            shifts.append(to_logits(tied_target[:, None])[:, 0] - distinct)
        correction = QuantileMap(knots, shifts)
        return correction, correction.shift(training.inputs)
