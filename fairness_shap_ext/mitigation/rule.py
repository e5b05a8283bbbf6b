"""How logits become probabilities and decisions. The first class's logit is pinned to 0."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import logit

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.models.scales import to_margin, to_probability
from fairness_shap_ext.shapley.problem import Floats

Bounded = Literal["decision", "probability"]


def to_logits(probabilities: Floats) -> Floats:
    """Eq. 12, from the second class's probability alone or from every class's."""
    return pinned(to_margin(probabilities))


def pinned(margins: Floats) -> Floats:
    return margins if margins.shape[1] == 1 else margins[:, 1:] - margins[:, :1]


def probabilities(logits: Floats) -> Floats:
    """(rows, classes - 1) to (rows, classes)."""
    if logits.shape[1] == 1:
        second = to_probability(logits)
        return np.hstack([1 - second, second])
    return to_probability(np.pad(logits, [(0, 0), (1, 0)]))


@dataclass(frozen=True)
class Rule:
    output: Bounded
    threshold: float  # 0.5 for more than two classes, where the top one wins

    @property
    def cut(self) -> float:
        return float(logit(self.threshold))

    def decisions(self, logits: Floats) -> Indices:
        if logits.shape[1] == 1:
            return (logits[:, 0] > self.cut).astype(np.intp)
        return np.asarray(np.pad(logits, [(0, 0), (1, 0)]).argmax(axis=1))

    def outputs(self, logits: Floats) -> Floats:
        """What is bounded, for every class."""
        if self.output == "probability":
            return probabilities(logits)
        return np.eye(logits.shape[1] + 1).take(self.decisions(logits), axis=0)

    def costs(self, decisions: Indices, labels: Indices) -> Floats:
        """The cut-off t prices a false positive at t and a false negative at 1 - t."""
        prices = np.where(labels == 0, self.threshold, 1 - self.threshold)
        return np.where(decisions == labels, 0.0, prices)
