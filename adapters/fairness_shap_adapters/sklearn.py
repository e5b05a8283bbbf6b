"""scikit-learn classifiers and Pipelines, and anything else that follows their interface."""

import inspect
import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from fairness_shap_adapters.frames import as_floats
from fairness_shap_adapters.sklearn_calls import overrides, predictor
from fairness_shap_adapters.sklearn_columns import fitted_dtypes
from fairness_shap_adapters.sklearn_pipeline import ending_in_a_draw, first_step, with_stages
from fairness_shap_adapters.sklearn_thresholds import with_threshold
from fairness_shap_adapters.sklearn_trees import tree_parser
from fairness_shap_ext.models import LinearScores, Model, adapt, hookimpl, is_instance

_METHODS = ("predict_proba", "decision_function", "predict")
# These decide by margins, distances or an inner model, which may disagree with their probabilities.
_OWN_RULE = (
    *("BaseSVC", "NearestCentroid", "OneVsRestClassifier"),
    *("RFE", "SelfTrainingClassifier", "StackingClassifier"),
)


@hookimpl(trylast=True)
def adapt_model(model: Any) -> Model | None:
    if inspect.ismethod(model) and model.__name__ in _METHODS and _is_estimator(model.__self__):
        return _from_method(model)
    if is_instance(model, "fairness_shap_ext", "PerturbationMitigator"):
        return adapt(model.as_model())
    if not _is_estimator(model):
        return None
    if drawn := ending_in_a_draw(model):
        return drawn
    if is_instance(model, "sklearn", "BaseEstimator"):
        _require_fitted_classifier(model)
    inner = _delegate(model)
    # A subclass from elsewhere may do more than pass its rows on.
    if inner is None or not type(model).__module__.startswith("sklearn."):
        return describe(model)
    if is_instance(model, "sklearn", "BaseThresholdClassifier"):
        return with_threshold(adapt(inner), model, predictor(model, "predict"))
    return adapt(inner)


@hookimpl
def load_model(path: Path, trusted_types: list[str]) -> Any:
    if path.suffix.lower() != ".skops":
        return None
    skops = import_module("skops.io")
    if unnamed := [n for n in skops.get_untrusted_types(file=path) if n not in trusted_types]:
        raise ValueError(
            "it holds types that skops does not trust, as they could run code. If you have "
            f"checked them, pass --trust-type {shlex.join(unnamed)}"
        )
    return skops.load(path, trusted=trusted_types)


@hookimpl(trylast=True)
def column_dtypes(model: Any) -> list[Any] | None:
    if not is_instance(model, "sklearn", "BaseEstimator"):
        return None
    while (inner := _delegate(model)) is not None:
        model = inner
    return fitted_dtypes(model)


def _is_estimator(model: Any) -> bool:
    return is_instance(model, "sklearn", "BaseEstimator") or hasattr(model, "predict_proba")


def _from_method(method: Any) -> Model | None:
    """``model.predict_proba`` and its like, as shap's users pass them."""
    owner = method.__self__
    classifies = (
        hasattr(owner, "classes_") or hasattr(owner, "predict_proba") or ending_in_a_draw(owner)
    )
    if method.__name__ == "predict" and not classifies:
        return None  # a regressor's, which may well give probabilities
    whole = adapt(owner)
    if method.__name__ == "predict_proba" or whole.randomized:
        return whole
    if method.__name__ == "decision_function":
        return replace(whole, probability=None, decision=None)
    decision = whole.decision or predictor(owner, "predict")
    if whole.decision is None and (whole.trees is not None or whole.reads_group):
        decision = partial(_top_class, whole)  # the model's own adapter prepares the rows
    return replace(whole, probability=None, margin=None, decision=decision, stages=None)


def _top_class(model: Model, rows: Any) -> Any:
    """The decisions of a model that has no rule of its own."""
    score, cut = (model.probability, model.threshold) if model.probability else (model.margin, 0)
    assert score is not None
    scores = np.reshape(score(rows), (len(rows), -1))
    binary = scores.shape[1] == 1 or (scores.shape[1] == 2 and model.probability)
    return np.take(np.asarray(model.classes), scores[:, -1] > cut if binary else scores.argmax(1))


def describe(model: Any) -> Model:
    """An estimator as its own methods show it."""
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
    decides = any(is_instance(inner[-1], "sklearn", name) for name in _OWN_RULE)
    if is_instance(inner[-1], "sklearn", "SGDClassifier"):
        decides = len(inner[-1].classes_) > 2  # its one-against-all probabilities saturate and tie
    is_pipeline = type(model).__name__ == "Pipeline"  # imbalanced-learn's too, but no subclass
    if classes is not None and not is_pipeline:
        decides = decides or overrides(model, "sklearn", "predict")
    is_linear = is_instance(model, "sklearn", "LinearClassifierMixin")
    entry = first_step(model)
    names = getattr(entry, "feature_names_in_", None)
    described = Model(
        probability=predictor(model, "predict_proba") if has_probability else None,
        margin=predictor(model, "decision_function") if has_margin else None,
        decision=predictor(model, "predict") if decides or not has_probability else None,
        classes=None if classes is None else np.asarray(classes).tolist(),
        feature_names=None if names is None else list(names),
        n_features=getattr(entry, "n_features_in_", None),
        trees=tree_parser(model),
        linear=partial(_read_weights, model) if is_linear else None,
    )
    for part in inner:
        if is_instance(part, "sklearn", "BaseThresholdClassifier"):
            return with_threshold(described, part, predictor(model, "predict"))
    return with_stages(described, model) if is_pipeline else described


def _read_weights(model: Any) -> LinearScores:
    weights = np.atleast_2d(model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_)
    return LinearScores(weights.T, np.zeros(len(weights)) + model.intercept_, as_floats)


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
        # A fixed threshold needs no fitting of its own.
        fixed = is_instance(model, "sklearn", "FixedThresholdClassifier")
        check_is_fitted(_delegate(model) if fixed else model)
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
    inner = model.steps[-1][1] if is_instance(model, "sklearn", "Pipeline") else _delegate(model)
    if inner is not None:
        yield from _unwrapped(inner)


def _delegate(model: Any) -> Any:
    """The model to which a wrapper hands its rows unchanged, and whose scores it returns."""
    if is_instance(model, "sklearn", "FrozenEstimator"):
        return model.estimator
    if is_instance(model, "sklearn", "BaseThresholdClassifier"):
        return getattr(model, "estimator_", model.estimator)
    return getattr(model, "best_estimator_", None)
