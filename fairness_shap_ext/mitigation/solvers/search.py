"""Set a solver's one knob by checking its final, deterministic outputs against the goal."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairness_shap_ext.mitigation.bounds import Goal
from fairness_shap_ext.mitigation.rule import probabilities
from fairness_shap_ext.mitigation.training import Candidate, Training, closest
from fairness_shap_ext.shapley.problem import Floats


class KnobSolver(ABC):
    strengths: Sequence[float]  # tried in turn until one meets the goal
    refinements: int  # halvings of the last step after that

    def __init__(self, training: Training) -> None:
        self._training = training

    @abstractmethod
    def _correct(self, goal: Goal, strength: float) -> tuple[Any, Floats, float]:
        """A correction, its shifts on the fitting rows, and the scale to apply them at."""

    def at(self, goal: Goal, strength: float) -> Candidate:
        correction, shift, scale = self._correct(goal, strength)
        offset = _restoring_offset(self._training, goal, scale * shift) if goal.keep_rate else None
        return self._training.candidate(goal, correction, shift, scale, offset, strength)

    def solve(self, goal: Goal) -> Candidate:
        """The weakest setting found that meets the goal, or else the nearest miss."""
        too_weak, nearest = 0.0, None
        for strength in self.strengths:
            found = self.at(goal, strength)
            if found.is_acceptable:
                break
            too_weak, nearest = strength, closest([found, nearest or found])
        else:
            assert nearest is not None
            return nearest
        for _ in range(self.refinements):
            middle = (too_weak + strength) / 2
            if (weaker := self.at(goal, middle)).is_acceptable:
                found, strength = weaker, middle
            else:
                too_weak = middle
        return found


def _restoring_offset(training: Training, goal: Goal, shift: Floats) -> Floats:
    """The constant for each logit that gives every class back its overall rate."""
    rule, weights = training.rule, training.weights
    logits = training.inputs.logits + shift
    wanted, offsets = goal.overall.clip(1e-9, 1), np.zeros(len(goal.overall))
    if rule.output == "probability":
        for _ in range(100):
            rates = weights @ probabilities(logits + offsets[1:] - offsets[0]) / len(weights)
            offsets += np.log(wanted / rates)
            if np.abs(wanted - rates).max() < 1e-5:
                break
        return offsets[1:] - float(offsets[0])
    scores = np.pad(logits - rule.cut, [(0, 0), (1, 0)])
    for k in [1] if len(wanted) == 2 else [*range(len(wanted))] * 8:
        lead = scores[:, k] - np.delete(scores + offsets, k, axis=1).max(axis=1)
        last_out = np.quantile(lead, 1 - wanted[k], method="inverted_cdf", weights=weights)
        first_in = lead[lead > last_out].min(initial=last_out + 1)
        offsets[k] = -(last_out + first_in) / 2
    return offsets[1:] - float(offsets[0])
