"""Draw weighted rows by their quantile of the model's score."""

from dataclasses import dataclass

import numpy as np

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.blackbox import Scores
from fairness_shap_ext.shapley.problem import Floats


@dataclass(frozen=True)
class Quantiles:
    """Sets of weighted rows, each sorted by score."""

    rows: Indices
    upper: Floats | None  # the set's number plus the weight up to the row; None if all weigh alike
    last: Indices  # (sets,) where each set ends

    @classmethod
    def of(cls, sets: list[tuple[Indices, Floats]], key: Scores) -> "Quantiles":
        rows, upper = [], []
        for number, (members, weights) in enumerate(sets):
            order = np.argsort(key[members])
            running = np.cumsum(weights[order])
            rows.append(members[order])
            upper.append(number + running / running[-1])
        alike = all((weights == weights[0]).all() for _, weights in sets)
        last = np.cumsum([*map(len, rows)]) - 1
        return cls(np.concatenate(rows), None if alike else np.concatenate(upper), last)

    def at(self, number: Indices | int, quantile: Floats) -> Indices:
        if self.upper is None:
            sizes = np.diff(self.last, prepend=-1)[number]
            found = self.last[number] + 1 - sizes + (quantile * sizes).astype(np.intp)
        else:
            found = np.searchsorted(self.upper, number + quantile, side="right")
        return self.rows[np.minimum(found, self.last[number])]
