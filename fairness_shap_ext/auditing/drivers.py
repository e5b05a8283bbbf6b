"""Which features make the gap, and which make the accuracy."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.auditing.findings import Drivers
from fairness_shap_ext.auditing.steps import Case, Skipped
from fairness_shap_ext.explanation.api import explain
from fairness_shap_ext.explanation.result import FairnessExplanation

# A tenth of a point, the last digit printed. Smaller groups are noisier, and need no such care.
_TOLERANCE, _LOOSEST = 1e-3, 5e-3


def find_drivers(case: Case, options: dict[str, Any]) -> Drivers:
    game, grouping = case.rows.game, case.groupings[-1]
    enough = game.sizes >= grouping.scope.min_count
    touches = abs(game.contrasts)
    shown = game.defined & (touches @ ~enough.ravel() == 0)
    if not shown.any():
        raise Skipped("No stratum holds enough rows of both the reference group and another.")
    if options["tolerance"] is None:
        tolerance = min(_TOLERANCE * np.sqrt(np.count_nonzero(game.sizes) / 2), _LOOSEST)
        options = options | {"tolerance": tolerance}

    def explained(**chosen: Any) -> FairnessExplanation:
        return explain(case.model, **(options | chosen))

    decided = {"output": "decision", "threshold": case.threshold}
    decisions = _withheld(explained(game=case.game, **decided), shown, enough)
    probabilities = accuracy = None
    if case.decisions.score_kind == "probability":
        probabilities = _withheld(explained(game=case.game, output="probability"), shown, enough)
    if case.decisions.classes.of_row is not None:
        accuracy = explained(game="accuracy", reference=None, confidence=None, **decided)

    leading = shown & (touches @ np.tile(~grouping.leading, len(game.strata)) == 0)
    sizes = np.where(leading if leading.any() else shown, np.abs(decisions.total), -1)
    contrast = int(sizes.argmax())
    widening = decisions.values[contrast] * np.sign(decisions.total[contrast])
    top = decisions.feature_names[widening.argmax()] if widening.max() > 0 else None
    return Drivers(decisions, probabilities, accuracy, contrast, top)


def _withheld(
    e: FairnessExplanation, shown: NDArray[np.bool_], enough: NDArray[np.bool_]
) -> FairnessExplanation:
    """The Shapley values of a group of one are that person's own explanation."""
    arrays = {
        name: value.copy() for name, value in vars(e).items() if isinstance(value, np.ndarray)
    }
    for array in arrays.values():
        array[~shown] = np.nan
    pairs = zip(e.rates, enough.flat, strict=True)
    rates = [rate if kept else replace(rate, rate=None) for rate, kept in pairs]
    changes: dict[str, Any] = arrays | {"rates": rates}
    return replace(e, **changes)
