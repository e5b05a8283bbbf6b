"""The file that holds a repair: its options, its correction and a fingerprint of its base."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from fairness_shap_ext import storage
from fairness_shap_ext.conversions.from_fairlearn import as_game, as_moment
from fairness_shap_ext.games import Game, Labels, Stratum, game_named
from fairness_shap_ext.inputs.messages import listing
from fairness_shap_ext.mitigation.base import is_unfitted
from fairness_shap_ext.mitigation.encoding import Inputs
from fairness_shap_ext.mitigation.fingerprint import Fingerprint, another_model
from fairness_shap_ext.mitigation.fitting import Outcome
from fairness_shap_ext.mitigation.repair import Corrected, Repair
from fairness_shap_ext.mitigation.solvers.direct import Direct
from fairness_shap_ext.mitigation.solvers.learned import Learned
from fairness_shap_ext.models import adapt
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.standin import agree
from fairness_shap_ext.shapley.trees.boosting import Boosted

FORMAT = storage.Format("fairness-shap-ext/mitigator", version=1)
_OBJECTS = ("estimator", "perturbation", "constraints")
_PROBES = 16
_MAX_COLUMNS = 2**20


@dataclass(frozen=True)
class Saved:
    options: dict[str, Any]  # those that are plain values
    game: str  # its name, or a Moment's class name
    game_is_code: bool  # a Game that its name does not bring back
    moment: tuple[float, float] | None  # a Moment's slack and ratio
    outcome: Outcome
    fingerprint: Fingerprint
    shifts: Floats | None  # of made-up inputs, where the perturbation is the user's


class AbsentGame(Game):
    """Stands for a user's Game, which is code and so is not in the file."""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    def strata(self, labels: Labels) -> Iterable[Stratum]:
        raise ValueError(
            f"This repair was fitted for your own game {self.name!r}, which a file cannot hold. "
            "Pass it to load as constraints."
        )


def write(
    path: str | PathLike[str],
    parameters: dict[str, Any],
    outcome: Outcome,
    corrected: Corrected,
    fingerprint: Fingerprint,
) -> None:
    given = parameters["constraints"]
    if isinstance(given, str | Game):
        name, moment, is_code = as_game(given).name, None, not _has_name(as_game(given))
    else:
        name, moment, is_code = type(given).__name__, (given.eps, given.ratio), False
    options = {key: value for key, value in parameters.items() if key not in _OBJECTS}
    shifts = _made_up_shifts(corrected) if _perturbation_kind(outcome) else None
    FORMAT.write(path, Saved(options, name, is_code, moment, outcome, fingerprint, shifts))


def read(
    path: str | PathLike[str], estimator: Any, perturbation: Any, game: Game | None
) -> tuple[dict[str, Any], Saved]:
    """The mitigator's parameters and the file's content, once they are known to belong together."""
    saved = FORMAT.read(path, Saved)
    corrected = Corrected(saved.outcome.repair, estimator, perturbation)
    if not (_fits_together(saved.outcome.repair) and _runs(saved)):
        raise storage.damaged(path, "the parts of its correction do not fit together")
    _require_same_base(saved, corrected)
    _require_same_perturbation(saved, corrected)
    objects = {"estimator": estimator, "perturbation": perturbation}
    return saved.options | objects | {"constraints": _constraints(saved, game)}, saved


def _fits_together(repair: Repair) -> bool:
    """Whether its sizes and positions are safe to use, which no checksum can vouch for."""
    layout, correction, n_logits = repair.layout, repair.correction, len(repair.classes) - 1
    if not (
        all(0 <= column < layout.width <= _MAX_COLUMNS for column in layout.needed or [-1])
        and len(set(layout.base_columns)) == len(layout.base_columns)
        and set(layout.unread) <= set(layout.base_columns)
        and (layout.names is None or len(layout.names) == layout.width)
        and (layout.groups is None or layout.group_shares.shape == (len(layout.groups),))
        and repair.offset.shape == (n_logits,)
    ):
        return False
    if isinstance(correction, Direct):
        basis, n_binned = correction.basis, len(correction.basis.edges)
        models = (basis.group, n_binned + 1), (basis.control, n_binned), (basis.label, n_binned)
        return all(model is None or _stays_within(model, width) for model, width in models)
    if isinstance(correction, Learned):
        design = correction.design
        counts = [None if f.categories is None else len(f.categories) for f in layout.features]
        width = sum(1 if count is None else count for count in counts) + len(layout.groups or ())
        expected = counts, width + design.reads_score * n_logits, (n_logits,)
        return (design.n_categories, design.width, correction.constant.shape) == expected
    return True


def _runs(saved: Saved) -> bool:
    """Whether the correction gives numbers. One that is the user's is tried once it is passed."""
    repair = saved.outcome.repair
    if repair.correction is None or _perturbation_kind(saved.outcome):
        return True
    try:
        shifts = _made_up_shifts(Corrected(repair, None, None))
    except Exception:  # arrays of other shapes fail in every way
        return False
    return shifts.shape == (_PROBES, len(repair.offset)) and bool(np.isfinite(shifts).all())


def _stays_within(model: Boosted, n_columns: int) -> bool:
    """Its kernel checks no bounds."""
    tests, leaves = model.tests, model.leaves
    return (
        tests.ndim == leaves.ndim == 3
        and (len(leaves), leaves.shape[2], tests.shape[2]) == (len(tests), 2 ** tests.shape[1], 3)
        and bool(((tests[..., 0] >= 0) & (tests[..., 0] < n_columns)).all())
    )


def _constraints(saved: Saved, game: Game | None) -> Any:
    if game is None:
        if saved.moment is not None:
            return as_moment(saved.game, *saved.moment)
        return AbsentGame(saved.game) if saved.game_is_code else saved.game
    if saved.moment is not None or not isinstance(game, Game) or game.name != saved.game:
        raise ValueError(
            f"constraints is {getattr(game, 'name', game)!r}, but the repair was fitted for "
            f"{saved.game!r}. Pass that Game if it is your own, and otherwise leave it out."
        )
    return game


def _require_same_base(saved: Saved, corrected: Corrected) -> None:
    repair = corrected.repair
    if is_unfitted(corrected.estimator):
        raise ValueError(
            f"estimator, a {type(corrected.estimator).__name__}, is not fitted, and a file holds "
            "the correction alone. Pass the fitted model: the saved mitigator's estimator_."
        )
    classes = adapt(corrected.estimator).classes
    if classes is not None and list(classes) != repair.classes:
        raise another_model(f"its classes are {listing(classes)}, not {listing(repair.classes)}")
    saved.fingerprint.require_match(repair.base.scorer(corrected.original))


def _require_same_perturbation(saved: Saved, corrected: Corrected) -> None:
    if saved.outcome.repair.correction is None:
        return
    kind, given = _perturbation_kind(saved.outcome), corrected.perturbation
    if kind is None and given is not None:
        raise ValueError("This repair trained no perturbation of yours. Leave perturbation out.")
    if saved.shifts is None:
        return
    try:
        cause = "none was passed" if given is None else "the one passed gives other outputs"
        matches = given is not None and agree(_made_up_shifts(corrected), saved.shifts)
    except Exception as error:  # each framework has its own errors for weights that do not fit
        matches, cause = False, f"they do not fit the one passed: {error}"
    if not matches:
        raise ValueError(
            f"This repair holds the weights of your {kind}, but {cause}. Pass one of the same "
            "architecture as perturbation."
        )


def _perturbation_kind(outcome: Outcome) -> str | None:
    correction = outcome.repair.correction
    return correction.kind if isinstance(correction, Learned) else None


def _made_up_shifts(corrected: Corrected) -> Floats:
    layout, steps = corrected.repair.layout, np.arange(_PROBES, dtype=np.float64)
    logits = np.tile(steps[:, None] / 2 - 4, len(corrected.repair.classes) - 1)
    features = np.tile(steps % 3, (len(layout.features), 1))
    groups = None if layout.groups is None else np.tile(layout.group_shares, (_PROBES, 1))
    return corrected.shift(Inputs(logits, features, groups))


def _has_name(game: Game) -> bool:
    try:
        return type(game_named(game.name)) is type(game)
    except ValueError:
        return False
