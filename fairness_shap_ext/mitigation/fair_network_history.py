"""Measure the fair network and its adversaries as they train."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairness_shap_ext.inputs.classes import Classes
from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.mitigation.fair_network_attributes import Attribute
from fairness_shap_ext.mitigation.network import Network
from fairness_shap_ext.mitigation.rule import probabilities
from fairness_shap_ext.mitigation.solvers.adversary import Adversary
from fairness_shap_ext.mitigation.solvers.learned import predict_all
from fairness_shap_ext.mitigation.solvers.loop import Task
from fairness_shap_ext.shapley.problem import Floats

PHASES = ("classifier", "adversary", "both")  # who learns
MAX_ROWS = 20_000  # more are sampled, or measuring would take longer than training
_COLLAPSE = 0.1


class History:
    def __init__(
        self,
        network: Network,
        task: Task,
        classes: Classes,
        attributes: list[Attribute],
        adversaries: list[Adversary],
    ) -> None:
        self._network, self._attributes, self._adversaries = network, attributes, adversaries
        rows = np.flatnonzero(task.weights)
        if len(rows) > MAX_ROWS:
            rows = np.sort(np.random.default_rng(0).choice(rows, MAX_ROWS, replace=False))
        self._rows, self._matrix, self._labels = rows, task.matrix[rows], task.labels[rows]
        self._shares = task.weights[rows] / task.weights[rows].sum()
        self._members = [attribute.members[:, rows] for attribute in attributes]
        # Where no class is known to be the favourable one, the worst of them is reported.
        unknown = classes.positive_is_a_guess or len(classes.values) > 2
        self._favourable = [*range(len(classes.values))] if unknown else [classes.positive]
        self._records: list[dict[str, Any]] = []
        self._variety = self._expected_variety = self._variety_of(self._labels)
        self._step = 0

    def record(self, phase: str, n_steps: int) -> None:
        logits = predict_all(self._network, self._matrix)
        scores = probabilities(logits)
        decisions, own = scores.argmax(axis=1), scores[np.arange(len(scores)), self._labels]
        self._step += n_steps
        self._variety = self._variety_of(decisions)
        if phase == PHASES[0]:
            self._expected_variety = min(self._variety, self._variety_of(self._labels))
        record = {
            "step": self._step,
            "phase": phase,
            "accuracy": self._shares @ (decisions == self._labels),
            "loss": -self._shares @ np.log(np.maximum(own, 1e-15)),
        }
        selected = (decisions[:, None] == self._favourable).astype(np.float64)
        for attribute, members, adversary in zip(
            self._attributes, self._members, self._adversaries, strict=True
        ):
            record[f"p_rule[{attribute.name}]"] = _p_rule(members, selected)
            record[f"adversary_loss[{attribute.name}]"] = (
                np.nan if phase == PHASES[0] else adversary.loss(self._rows, logits, self._shares)
            )
        self._records.append(record)

    def has_collapsed(self) -> bool:
        """Whether the decisions have lost nearly all the variety of the pre-trained network's."""
        return self._variety < _COLLAPSE * self._expected_variety - 1e-12

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self._records).set_index("step")

    def _variety_of(self, classes: Indices) -> float:
        """The share of rows outside the commonest class."""
        return float(1 - np.bincount(classes, self._shares).max())


def _p_rule(members: sparse.csr_array, selected: Floats) -> float:
    """The lowest selection rate over the highest; NaN if nobody is selected."""
    mass = members.sum(axis=1)
    rates = (members @ selected)[mass > 0] / mass[mass > 0, None]
    rates = rates[:, rates.any(axis=0)]
    return float((rates.min(axis=0) / rates.max(axis=0)).min()) if rates.size else np.nan
