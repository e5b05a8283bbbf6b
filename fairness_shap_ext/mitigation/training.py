"""What every solver learns from, and how its answers are judged."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from fairness_shap_ext.inputs.people import Levels
from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.mitigation.bounds import ROUNDING, Goal, Rates
from fairness_shap_ext.mitigation.encoding import Feature, Inputs
from fairness_shap_ext.mitigation.rule import Rule, probabilities
from fairness_shap_ext.shapley.problem import Floats

_COLLAPSE = 0.2  # of the original model's chance that two people get different decisions


@dataclass(frozen=True)
class Candidate:
    """``logits + scale * correction.shift(inputs) + offset``, and how it did in fitting."""

    correction: Any  # None for the original model
    scale: float
    offset: Floats  # (classes - 1,)
    strength: float | None
    outputs: Floats  # (rows, classes)
    excess: Floats  # of each inequality
    miss: float  # the largest excess, in units of its room; at most 0 where the goal is met
    collapsed: bool  # nearly everyone gets the same decision, or that would be cheaper
    kept: float  # of what the original model saves over the cheapest decision for everyone
    overfitted_gap: float | None = None  # that of cross-fitting, where it clearly misses the goal

    @property
    def is_acceptable(self) -> bool:
        return self.miss <= 0 and not self.collapsed


@dataclass(frozen=True)
class Training:
    inputs: Inputs
    features: list[Feature]
    reads_score: bool
    labels: Indices
    groups: Levels
    controls: Indices | None  # -1 where unknown
    weights: Floats  # with a mean of 1
    rates: Rates
    rule: Rule
    original: Floats  # (rows, classes): the base model's own outputs
    seed: int

    @property
    def n_logits(self) -> int:
        return int(self.inputs.logits.shape[1])

    def counted(self) -> tuple[Indices, Indices]:
        """The rows with a group, a control and a weight; and every row's control, 0 if none."""
        controls = np.zeros_like(self.groups.codes) if self.controls is None else self.controls
        known = (self.groups.codes >= 0) & (controls >= 0) & (self.weights > 0)
        return np.flatnonzero(known), controls

    @cached_property
    def centre(self) -> float:
        """The logit about which the outputs turn."""
        return self.rule.cut if self.rule.output == "decision" else 0.0

    @cached_property
    def steepness(self) -> float:
        """The factor that calibrates the logits about their centre; 1 if they nearly are.

        Solvers work on that scale, since a hard rule's logits are far too large for any
        gradient, and AdaBoost's too small for any fixed step.
        """
        rows = np.arange(0, len(self.labels), len(self.labels) // 2_000 + 1)
        centred = self.inputs.logits[rows] - self.centre
        spread = float(np.sqrt(np.mean(centred**2)))
        if spread < ROUNDING:
            return 1.0

        def loss(log_spread: float) -> float:
            fitted = probabilities(self.centre + centred * np.exp(log_spread) / spread)
            own = fitted[np.arange(len(rows)), self.labels[rows]]
            return float(-self.weights[rows] @ np.log(own + ROUNDING))

        best = minimize_scalar(loss, bounds=np.log([0.5, 5]), options={"xatol": 0.2})
        factor = float(np.exp(best.x)) / spread
        return 1.0 if 0.5 <= factor <= 2 else factor

    @cached_property
    def calibrated(self) -> Floats:
        """Logits on the solvers' scale, less their centre."""
        return self.steepness * (self.inputs.logits - self.centre)

    def judge(self, goal: Goal, outputs: Floats) -> tuple[Floats, float, bool, float]:
        """The `excess`, `miss`, `collapsed` and `kept` of a candidate with these outputs."""
        excess = goal.excess(outputs)
        miss = goal.miss(excess)
        (variety, saving), (had_variety, had_saving) = self._worth(outputs), self._original_worth
        # A saving within its sampling error is nothing to measure against.
        kept = saving / had_saving if had_saving > 0.5 / np.sqrt(len(outputs)) else 1.0
        return excess, miss, variety < _COLLAPSE * had_variety or kept < 0, kept

    def candidate(
        self,
        goal: Goal,
        correction: Any,
        shift: Floats,
        scale: float = 1.0,
        offset: Floats | None = None,
        strength: float | None = None,
    ) -> Candidate:
        offset = np.zeros(self.n_logits) if offset is None else offset
        outputs = self.rule.outputs(self.inputs.logits + scale * shift + offset)
        return Candidate(correction, scale, offset, strength, outputs, *self.judge(goal, outputs))

    @cached_property
    def _original_worth(self) -> tuple[float, float]:
        return self._worth(self.original)

    @cached_property
    def costs(self) -> Floats:
        """What each decision for each row adds to the mean cost: (rows, classes)."""
        each = self.rule.costs(np.arange(self.n_logits + 1), self.labels[:, None])
        return each * self.weights[:, None] / len(each)

    @cached_property
    def _constant_cost(self) -> float:
        return float((np.ones(len(self.costs)) @ self.costs).min())

    def _worth(self, outputs: Floats) -> tuple[float, float]:
        """The chance that two people get different decisions, and the cost saved by that."""
        if self.rule.output == "probability":
            if self.n_logits == 1:
                decided = (outputs[:, 1] > self.rule.threshold).astype(np.intp)
            else:
                decided = outputs.argmax(axis=1)
            outputs = np.eye(outputs.shape[1]).take(decided, axis=0)
        shares = self.weights @ outputs / len(outputs)
        saving = self._constant_cost - float(np.vdot(self.costs, outputs))
        return max(float(1 - shares @ shares) - ROUNDING, 0.0), saving


def closest(candidates: list[Candidate]) -> Candidate:
    """An acceptable candidate, or else the one to report."""
    return min(candidates, key=lambda candidate: (candidate.collapsed, candidate.miss))
