"""The file that holds a repair: its options, its correction and a fingerprint of its base."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairness_shap_ext import storage
from fairness_shap_ext.conversions.from_fairlearn import as_game, as_moment
from fairness_shap_ext.games import Game
from fairness_shap_ext.mitigation.fingerprint import Fingerprint
from fairness_shap_ext.mitigation.frontier import Outcome

FORMAT = storage.Format("fairness-shap-ext/mitigator", version=1)
_OBJECTS = ("estimator", "perturbation", "constraints")


@dataclass(frozen=True)
class Saved:
    options: dict[str, Any]  # those that are plain values
    game: str  # its name, or a Moment's class name
    moment: tuple[float, float] | None  # a Moment's slack and ratio
    outcome: Outcome
    fingerprint: Fingerprint

    @property
    def constraints(self) -> Any:
        return self.game if self.moment is None else as_moment(self.game, *self.moment)


def to_saved(parameters: dict[str, Any], outcome: Outcome, fingerprint: Fingerprint) -> Saved:
    given = parameters["constraints"]
    plain = {name: _plain(value) for name, value in parameters.items() if name not in _OBJECTS}
    if isinstance(given, str | Game):
        return Saved(plain, as_game(given).name, None, outcome, fingerprint)
    return Saved(plain, type(given).__name__, (given.eps, given.ratio), outcome, fingerprint)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return list(value) if np.iterable(value) and not isinstance(value, str) else value
