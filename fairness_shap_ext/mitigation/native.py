"""Hand a trained repair to the plugin that can rebuild it in the base model's framework."""

from dataclasses import replace
from typing import Any

from fairness_shap_ext.inputs.messages import listing
from fairness_shap_ext.mitigation.repair import Corrected, Layout
from fairness_shap_ext.mitigation.solvers.learned import Learned
from fairness_shap_ext.models import Blueprint, Model, adapt
from fairness_shap_ext.models.plugins import plugin_manager
from fairness_shap_ext.models.scales import PROBABILITY_FLOOR

_OTHERWISE = "or serve the mitigator itself, with save and load"


def export(corrected: Corrected, solver: str) -> Any:
    """One model of the user's framework that gives the corrected probabilities."""
    _require_own_perturbation(corrected, solver)
    native = plugin_manager().hook.export_repair(blueprint=_blueprint(corrected))
    if native is None:
        estimator = corrected.estimator
        kind = "wrapped by adapt" if isinstance(estimator, Model) else _described(estimator)
        raise TypeError(
            f"No plugin can join the base model, {kind}, and the perturbation, "
            f"{_described(corrected.perturbation)}. Both must be of one framework, and the base "
            "model must not be inside a Pipeline or a function. Fit again with two torch modules, "
            f"Keras models or XGBoost models, {_OTHERWISE}."
        )
    return native


def _described(model: object) -> str:
    return f"a {type(model).__name__} from {type(model).__module__.partition('.')[0]}"


def _require_own_perturbation(corrected: Corrected, solver: str) -> None:
    if corrected.perturbation is not None:
        return
    if solver in ("direct", "quantile"):
        made, change = f"solver={solver!r}", "solver='adversarial' or 'reductions' and "
    else:
        made, change = "the built-in network", ""
    raise ValueError(
        f"The correction of {made} runs only in this library. Fit again with {change}a "
        f"perturbation of the base model's framework, {_OTHERWISE}."
    )


def _blueprint(corrected: Corrected) -> Blueprint:
    repair, learned = corrected.repair, corrected.repair.correction
    if repair.base.source == "decision" or repair.base.margin_cut:
        raise ValueError(
            "The repair builds on the base model's labels, which it cuts by a rule of its own. "
            f"Fit again on a model that gives probabilities or logits, {_OTHERWISE}."
        )
    unchanged = Blueprint(
        estimator=corrected.estimator,
        perturbation=corrected.perturbation,
        model=adapt(corrected.estimator),
        n_columns=len(repair.layout.base_columns),
        floor=None if repair.base.source == "margin" else PROBABILITY_FLOOR,
        constant=repair.offset,
    )
    if not isinstance(learned, Learned):
        return unchanged
    return replace(
        unchanged,
        columns=_base_positions(repair.layout),
        constant=repair.scale * learned.constant + repair.offset,
        members=learned.learners(corrected.perturbation),
        shares=(repair.scale * learned.shares).tolist(),
        reads_score=learned.design.reads_score,
        centre=learned.design.centre,
        spread=learned.design.spread,
    )


def _base_positions(layout: Layout) -> list[int]:
    """Where each of the perturbation's features stands in the base model's own input."""
    if layout.groups is not None:
        raise ValueError(
            "The perturbation reads the group, which is no part of the base model's input. "
            f"Fit again without 'group' in inputs, {_OTHERWISE}."
        )
    names = layout.names or range(layout.width)
    if text := [names[f.column] for f in layout.features if f.categories is not None]:
        raise ValueError(
            f"The perturbation reads the text features {listing(text)}, which this library "
            f"encodes for it. Encode them as numbers and fit both models again, {_OTHERWISE}."
        )
    if extra := [names[f.column] for f in layout.features if f.column not in layout.base_columns]:
        raise ValueError(
            f"The perturbation reads the control features {listing(extra)}, which the base model "
            f"does not take. Fit again with control_features as values, not names, {_OTHERWISE}."
        )
    return [layout.base_columns.index(feature.column) for feature in layout.features]
