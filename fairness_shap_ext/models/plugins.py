"""Find the adapters, and ask them about a model."""

import inspect
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import entry_points
from typing import Any, Literal

import numpy as np
import pluggy

from fairness_shap_ext.inputs.messages import listing, require_choice, require_number
from fairness_shap_ext.models import hooks
from fairness_shap_ext.models.model import Model, Predictor
from fairness_shap_ext.models.remote import RemoteModel
from fairness_shap_ext.models.scales import to_probability

Returns = Literal["probabilities", "logits", "margins", "labels"]


@cache
def plugin_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    # One by one, since pluggy's own loader stops at the first failure.
    for entry in entry_points(group=hooks.PROJECT):
        # Under its module's name, since two packages may give their entry points the same one.
        if manager.has_plugin(entry.value):
            continue
        try:
            manager.register(entry.load(), entry.value)
        except Exception as error:
            manager.unregister(name=entry.value)
            warnings.warn(f"The plugin {entry.name!r} was skipped: {error!r}", stacklevel=2)
    return manager


def adapt(
    model: Any,
    *,
    returns: Returns | None = None,
    classes: Sequence[Any] | None = None,
    seconds_per_row: float | None = None,
) -> Model:
    """Describe a model to the library. Needed only to declare what cannot be seen.

    Parameters
    ----------
    model : object or callable
        A fitted model that an adapter knows, or a function of rows.
    returns : {"probabilities", "logits", "margins", "labels"}, optional
        What a function or a network returns. Default: probabilities for a function, and for a
        network what its last layer or its loss tells. Logits become probabilities through the
        sigmoid or softmax. Margins are raw scores, positive for the second class, that imply
        no probability. The scale is never guessed from the range.
    classes : sequence, optional
        The labels, in the order of the output columns.
    seconds_per_row : float, optional
        About what one row costs. Where that makes it pay, `explain` spares the model with a
        surrogate. A `RemoteModel` counts as a millisecond.

    Examples
    --------
    >>> model = adapt(lambda rows: rows @ [1.0, -1.0], returns="logits")
    >>> model.probability(np.array([[2.0, 2.0]]))
    array([0.5])
    """
    if isinstance(model, type):
        raise TypeError(f"model is the class {model.__name__}. Pass a fitted instance of it.")
    adapted = model if isinstance(model, Model) else None
    if adapted is None and not (returns and inspect.isroutine(model)):
        adapted = plugin_manager().hook.adapt_model(model=model)
        if not isinstance(adapted, Model | None):
            raise TypeError(
                f"An adapter gave a {type(adapted).__name__} for the {type(model).__name__}. "
                "Make its adapt_model return a Model, or None."
            )
    if adapted is None or (returns and adapted.raw is None and callable(model)):
        if not callable(model):
            raise TypeError(
                f"No adapter knows the model, a {type(model).__name__}, and it is not callable. "
                "Pass a fitted classifier, or a function from rows to probabilities."
            )
        cost = 1e-3 if isinstance(model, RemoteModel) else 0.0
        adapted, returns = Model(raw=model, seconds_per_row=cost), returns or "probabilities"
    if seconds_per_row is not None:
        require_number("seconds_per_row", seconds_per_row, 0)
        adapted = replace(adapted, seconds_per_row=seconds_per_row)
    if returns is not None:
        if adapted.raw is None:
            raise ValueError(
                f"returns={returns!r} describes a function, but a {type(model).__name__} declares "
                "its own outputs. Leave it out, and choose the scale with output=."
            )
        if returns == "labels" and classes is None:
            raise ValueError("returns='labels' needs the possible labels. Pass classes=[...].")
        adapted = _declared(adapted, adapted.raw, returns)
    if not (adapted.probability or adapted.margin or adapted.decision):
        raise ValueError(
            f"Nothing tells what the {type(model).__name__} returns, and the scale is never "
            "guessed from the range. Declare it with adapt(model, returns='logits'), "
            "'probabilities' or 'margins'."
        )
    if classes is None:
        return adapted
    labels = _read_labels(classes, adapted.classes)
    if adapted.decision is not None and returns is None:
        rename = dict(zip(adapted.classes or (), labels, strict=True))
        adapted = replace(adapted, decision=partial(_renamed, adapted.decision, rename))
    return replace(adapted, classes=labels)


def _read_labels(classes: Any, own: Sequence[Any] | None) -> list[Any]:
    """Check `classes`, which may rename a model's `own` classes but not shuffle them."""
    if np.ndim(classes) != 1:
        raise TypeError(
            f"classes is a {type(classes).__name__}. Pass a list of the labels, in the order of "
            "the model's outputs."
        )
    labels: list[Any] = np.asarray(classes, dtype=object).tolist()
    if len(set(labels)) < max(len(labels), 2):
        raise ValueError(f"classes is {labels!r}. Pass two or more distinct labels.")
    if own is not None and len(own) != len(labels):
        raise ValueError(
            f"classes has {len(labels)} labels but the model has {len(own)}: {listing(own)}. "
            "Pass one name for each."
        )
    if own is not None and set(own) == set(labels) and list(own) != labels:
        raise ValueError(
            f"classes lists the model's own classes in another order than its outputs, which are "
            f"{listing(own)}. Leave it out, and choose the class with positive_label."
        )
    return labels


def _declared(model: Model, raw: Predictor, returns: str) -> Model:
    require_choice("returns", returns, ("probabilities", "logits", "margins", "labels"))
    probability: dict[str, Predictor] = {
        "probabilities": raw,
        "logits": partial(_through_link, raw),
    }
    return replace(
        model,
        probability=probability.get(returns),
        margin=raw if returns in ("logits", "margins") else None,
        decision=raw if returns == "labels" else None,
    )


def _through_link(logits: Predictor, rows: Any) -> Any:
    return to_probability(np.asarray(logits(rows), dtype=np.float64))


def _renamed(decision: Predictor, rename: dict[Any, Any], rows: Any) -> Any:
    return [rename[label] for label in np.ravel(decision(rows)).tolist()]
