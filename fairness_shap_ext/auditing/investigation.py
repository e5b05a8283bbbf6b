"""The steps that need the model. Any of them may be skipped, with its reason."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fairness_shap_ext.auditing.alternatives import find_alternatives
from fairness_shap_ext.auditing.drivers import find_drivers
from fairness_shap_ext.auditing.reasons import Reasons
from fairness_shap_ext.auditing.refitting import refit_without
from fairness_shap_ext.auditing.steps import Case, Investigation, Skipped, remarks
from fairness_shap_ext.inputs.players import read_players

_TURNED_OFF = "It was turned off for this audit."


def investigate(
    case: Case, options: dict[str, Any], *, refit: bool, alternatives: bool, bound: float
) -> Investigation:
    """`options` are `explain`'s, but for the model, the game and the scale."""
    found = Investigation()
    players = read_players(options["feature_groups"], case.subject.table, case.subject.features)
    with _step("drivers", found):
        found.drivers = find_drivers(case, options)
    with _step("refit", found):
        if not refit or found.drivers is None:
            raise Skipped(found.skipped["drivers"] if refit else _TURNED_OFF)
        found.refit = refit_without(case, found.drivers, players)
    with _step("alternatives", found):
        if not alternatives:
            raise Skipped(_TURNED_OFF)
        found.alternatives, chosen = find_alternatives(case, bound, options["sample_weight"])
        found.reasons = Reasons(chosen, case.decisions, players, case.seed)
    return found


@contextmanager
def _step(name: str, found: Investigation) -> Iterator[None]:
    try:
        with remarks(found.notes):
            yield
    except Skipped as reason:
        found.skipped[name] = str(reason)
