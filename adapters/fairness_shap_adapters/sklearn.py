"""scikit-learn classifiers and Pipelines, and anything else that follows their interface."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairness_shap_ext.models import Model, adapt, hookimpl, is_instance

_OUTPUT_OF = {"predict_proba": "probability", "decision_function": "margin", "predict": "decision"}


@hookimpl(trylast=True)
def adapt_model(model: Any) -> Model | None:
    if inspect.ismethod(model) and model.__name__ in _OUTPUT_OF and _is_estimator(model.__self__):
        return _from_method(model)
    return _from_estimator(model) if _is_estimator(model) else None


def _is_estimator(model: Any) -> bool:
    return is_instance(model, "sklearn", "BaseEstimator") or hasattr(model, "predict_proba")


def _from_method(method: Any) -> Model | None:
    """``model.predict_proba`` and its like, as shap's users pass them."""
    owner = method.__self__
    classifies = hasattr(owner, "classes_") or hasattr(owner, "predict_proba")
    if method.__name__ == "predict" and not classifies:
        return None  # a regressor's, which may well give probabilities
    whole = adapt(owner)
    if method.__name__ == "predict_proba":
        return whole
    if method.__name__ == "decision_function":
        return replace(whole, probability=None, decision=None)
    decision = whole.decision or _predictor(owner, "predict")
    if whole.decision is None and whole.trees is not None:
        decision = partial(_top_class, whole)  # the booster's own adapter prepares the rows
    return replace(whole, probability=None, margin=None, decision=decision)


def _top_class(model: Model, rows: Any) -> Any:
    """The decisions of a model that has no rule of its own."""
    score, cut = (model.probability, model.threshold) if model.probability else (model.margin, 0)
    assert score is not None
    scores = np.reshape(score(rows), (len(rows), -1))
    binary = scores.shape[1] == 1 or (scores.shape[1] == 2 and model.probability)
    return np.take(np.asarray(model.classes), scores[:, -1] > cut if binary else scores.argmax(1))


def _from_estimator(model: Any) -> Model:
    if is_instance(model, "sklearn", "BaseEstimator"):
        _require_fitted_classifier(model)
    classes = getattr(model, "classes_", None)
    if isinstance(classes, list) and np.ndim(classes[0]):
        raise ValueError(
            f"The {type(model).__name__} predicts {len(classes)} targets; expected one. "
            "Pass a function that returns the probabilities of one target."
        )
    inner = list(_unwrapped(model))
    pairwise = getattr(inner[-1], "decision_function_shape", None) == "ovo"
    has_margin = hasattr(model, "decision_function") and not (pairwise and len(model.classes_) > 2)
    has_probability = hasattr(model, "predict_proba")
    # A tuned threshold may cut another score, or the other class, so its own answers are used.
    decides = any(is_instance(part, "sklearn", "BaseThresholdClassifier") for part in inner)
    names = getattr(model, "feature_names_in_", None)
    return Model(
        probability=_predictor(model, "predict_proba") if has_probability else None,
        margin=_predictor(model, "decision_function") if has_margin else None,
        decision=_predictor(model, "predict") if decides or not has_probability else None,
        classes=None if classes is None else np.asarray(classes).tolist(),
        feature_names=None if names is None else list(names),
        n_features=getattr(model, "n_features_in_", None),
    )


def _require_fitted_classifier(model: Any) -> None:
    from sklearn.base import is_regressor
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    name = type(model).__name__
    if is_regressor(model) or not (hasattr(model, "predict") or hasattr(model, "predict_proba")):
        raise TypeError(
            f"model is a {name}, which is not a classifier. Pass a classifier, or a function "
            "from rows to probabilities."
        )
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise NotFittedError(f"The {name} is not fitted. Call its fit method first.") from None
    if not hasattr(model, "predict_proba") and not hasattr(model, "classes_"):
        raise TypeError(
            f"The {name} has neither predict_proba nor classes_. "
            "Pass adapt(model.predict, returns='labels', classes=[...])."
        )


def _unwrapped(model: Any) -> Iterator[Any]:
    """The model, then each model to which it leaves its final answer."""
    yield model
    if is_instance(model, "sklearn", "FrozenEstimator"):
        yield from _unwrapped(model.estimator)
    elif is_instance(model, "sklearn", "Pipeline"):
        yield from _unwrapped(model.steps[-1][1])
    elif hasattr(model, "best_estimator_"):
        yield from _unwrapped(model.best_estimator_)


def _predictor(model: Any, method: str) -> Callable[[Any], Any]:
    return partial(_predict, getattr(model, method), getattr(model, "feature_names_in_", None))


def _predict(method: Callable[[Any], Any], names: Any, rows: Any) -> Any:
    """Give the rows column names if the model was fitted with them, and not otherwise."""
    import pandas as pd

    labels = getattr(rows, "columns", None)
    named = labels is not None and all(isinstance(label, str) for label in labels)
    if names is not None and not named and not hasattr(rows, "schema"):
        rows = pd.DataFrame(rows).set_axis(names, axis=1).infer_objects()
    elif names is None and named and _saw_no_names(method.__self__):
        rows = rows.to_numpy()
    return method(rows)


def _saw_no_names(model: Any) -> bool:
    """scikit-learn's own estimators record any names; another's may use them without a record."""
    if is_instance(model, "sklearn", "Pipeline"):
        return _saw_no_names(model.steps[0][1])
    return hasattr(model, "n_features_in_") and type(model).__module__.startswith("sklearn.")
