"""Find the adapters, and ask them about a model."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import entry_points
from typing import Any, Literal

import numpy as np
import pluggy

from fairness_shap_ext.inputs.messages import require_choice
from fairness_shap_ext.models import hooks
from fairness_shap_ext.models.model import Model, Predictor
from fairness_shap_ext.models.scales import to_probability

Returns = Literal["probabilities", "logits", "margins", "labels"]


@cache
def plugin_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    # One by one, since pluggy's own loader stops at the first failure.
    for entry in entry_points(group=hooks.PROJECT):
        try:
            manager.register(entry.load(), entry.name)
        except Exception as error:
            manager.unregister(name=entry.name)
            warnings.warn(f"The plugin {entry.name!r} was skipped: {error!r}", stacklevel=2)
    return manager


def adapt(
    model: Any, *, returns: Returns | None = None, classes: Sequence[Any] | None = None
) -> Model:
    """Describe a model to the library. Needed only to declare what cannot be seen.

    Parameters
    ----------
    model : object or callable
        A fitted model that an adapter knows, or a function of rows.
    returns : {"probabilities", "logits", "margins", "labels"}, optional
        What a function returns; default probabilities. Logits become probabilities through the
        sigmoid or softmax. Margins are raw scores, positive for the second class, that imply
        no probability. The scale is never guessed from the range.
    classes : sequence, optional
        The labels, in the order of the output columns.

    Examples
    --------
    >>> model = adapt(lambda rows: rows @ [1.0, -1.0], returns="logits")
    >>> model.probability(np.array([[2.0, 2.0]]))
    array([0.5])
    """
    if isinstance(model, type):
        raise TypeError(f"model is the class {model.__name__}. Pass a fitted instance of it.")
    adapted = model if isinstance(model, Model) else None
    if adapted is None and (returns is None or not callable(model)):
        adapted = plugin_manager().hook.adapt_model(model=model)
    if adapted is None:
        adapted = _from_function(model, returns or "probabilities", classes)
    elif returns is not None:
        raise ValueError(
            f"returns={returns!r} describes a function, but a {type(model).__name__} declares "
            "its own outputs. Leave it out, and choose the scale with output=."
        )
    if classes is None:
        return adapted
    labels = np.asarray(classes, dtype=object).tolist()
    if adapted.decision is not None and returns is None:
        rename = dict(zip(adapted.classes or (), labels, strict=True))
        adapted = replace(adapted, decision=partial(_renamed, adapted.decision, rename))
    return replace(adapted, classes=labels)


def _from_function(function: Any, returns: str, classes: Sequence[Any] | None) -> Model:
    require_choice("returns", returns, ("probabilities", "logits", "margins", "labels"))
    if not callable(function):
        raise TypeError(
            f"No adapter knows the model, a {type(function).__name__}, and it is not callable. "
            "Pass a fitted classifier, or a function from rows to probabilities."
        )
    if returns == "probabilities":
        return Model(probability=function)
    if returns == "logits":
        return Model(probability=partial(_through_link, function), margin=function)
    if returns == "margins":
        return Model(margin=function)
    if classes is None:
        raise ValueError("returns='labels' needs the possible labels. Pass classes=[...].")
    return Model(decision=function)


def _through_link(logits: Predictor, rows: Any) -> Any:
    return to_probability(np.asarray(logits(rows), dtype=np.float64))


def _renamed(decision: Predictor, rename: dict[Any, Any], rows: Any) -> Any:
    return [rename[label] for label in np.ravel(decision(rows)).tolist()]
