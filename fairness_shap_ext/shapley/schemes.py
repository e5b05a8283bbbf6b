"""Two unbiased ways to share ``f(row) - f(background row)`` among players, from a random order."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley import regression
from fairness_shap_ext.shapley.evaluator import Evaluator
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.walks import Walks, credit, plan


@dataclass(frozen=True)
class Scheme:
    name: str | None  # None leaves the naming to the model's path
    n_hybrids: Callable[[Any], Any]  # of a draw whose two rows differ in so many players
    _outputs: Callable[[Evaluator, Walks], Floats]
    _credit: Callable[[Walks, Floats, Floats], Floats]

    def method(self, model: Evaluator) -> str:
        return (self.name or model.sampler) + model.note

    def most_hybrids(self, n_players: int) -> int:
        """In one draw."""
        return int(max(self.n_hybrids(n_players), 1))

    def credits(
        self, model: Evaluator, ends: Floats, rows: Indices, backgrounds: Indices, orders: Indices
    ) -> tuple[Indices, Floats]:
        """Each draw's evaluations, and its credits: (draws, scores, players)."""
        walks = plan(rows, backgrounds, orders, model.differs(rows, backgrounds))
        outputs = self._outputs(model, walks) if walks.offsets[-1] else ends[:0]
        credits = self._credit(walks, np.require(outputs, requirements=("C", "W")), ends)
        return np.maximum(self.n_hybrids(walks.lengths), 0), credits


WALKS = Scheme(None, lambda k: 2 * k - 2, lambda model, walks: model.walk(walks), credit)
REGRESSION = Scheme("regression", lambda k: 4 * k - 6, regression.outputs, regression.fit)
