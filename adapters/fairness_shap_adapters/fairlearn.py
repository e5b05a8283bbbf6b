"""fairlearn's fitted mitigators."""

import inspect
from collections.abc import Hashable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_adapters.errors import not_fitted
from fairness_shap_adapters.frames import as_floats, as_pandas
from fairness_shap_adapters.sklearn_calls import predictor
from fairness_shap_ext.models import Model, adapt, hookimpl, is_instance

_DRAW = ("ExponentiatedGradient", "ThresholdOptimizer")  # their predict is random


@hookimpl
def adapt_model(model: Any) -> Model | None:
    if inspect.ismethod(model) and any(is_instance(model.__self__, "fairlearn", n) for n in _DRAW):
        model = model.__self__
    if is_instance(model, "fairlearn", "ExponentiatedGradient"):
        return _mixture(model)
    if is_instance(model, "fairlearn", "GridSearch"):
        _require_fitted(model, "best_idx_")
        return adapt(model.predictors_[model.best_idx_])
    if is_instance(model, "fairlearn", "AdversarialFairnessClassifier"):
        return _adversarial(model)
    if is_instance(model, "fairlearn", "ThresholdOptimizer"):
        return _group_thresholds(model)
    return None


def _group_thresholds(optimizer: Any) -> Model:
    _require_fitted(optimizer, "interpolated_thresholder_")
    known = list(optimizer.interpolated_thresholder_.interpolation_dict)
    names = _names([optimizer.estimator_])

    def probability(given: Any) -> Any:
        groups, rows = given.groups, as_pandas(given.rows)
        if groups.membership is not None and (groups.codes < 0).any():
            raise ValueError(
                "sensitive_features holds probabilities of groups, but a ThresholdOptimizer picks "
                "its rule by one known group. Pass the groups that it is given in service."
            )
        if (groups.codes < 0).any():
            raise ValueError(
                "sensitive_features has missing values, but a ThresholdOptimizer picks its rule "
                "by the group. Leave those rows out."
            )
        keys = pd.Series([_group_key(value, known) for value in groups.values])
        if names is not None:
            rows = pd.DataFrame(rows).set_axis(names, axis=1).infer_objects()
        elif hasattr(optimizer.estimator_, "n_features_in_"):
            rows = np.asarray(rows)
        return optimizer._pmf_predict(rows, sensitive_features=keys.to_numpy()[groups.codes])

    return Model(
        probability,
        classes=[0, 1],
        feature_names=names,
        n_features=getattr(optimizer.estimator_, "n_features_in_", None),
        reads_group=True,
        randomized=True,
    )


def _group_key(group: Any, known: list[Any]) -> Any:
    """fairlearn joins an intersection's parts as text, in which 1 may have been 1.0."""
    from fairlearn.utils._input_validation import _merge_columns

    keys = [group]
    if isinstance(group, tuple):
        spellings = [(part, float(part)) if isinstance(part, int) else (part,) for part in group]
        keys = list(_merge_columns(np.array([*product(*spellings)], object)))
    for key in keys:
        if key in known:
            return key
    raise ValueError(  # fairlearn would give these rows a probability of 0
        f"The ThresholdOptimizer has no rule for the group {group}. It was fitted on "
        f"{', '.join(map(str, known))}. Pass those groups as sensitive_features."
    )


def _mixture(model: Any) -> Model:
    """The chance that a member drawn by weight decides for 1."""
    _require_fitted(model, "weights_")
    if not is_instance(model.constraints, "fairlearn", "ClassificationMoment"):
        raise TypeError("The ExponentiatedGradient was fitted for regression. Pass a classifier.")
    weights = model.weights_[model.weights_ > 0]
    members = [model.predictors_[key] for key in weights.index]
    votes = [predictor(member, "predict") for member in members]

    def probability(rows: Any) -> Any:
        return weights.to_numpy() @ np.array([np.ravel(vote(rows)) for vote in votes])

    return Model(
        probability,
        randomized=True,
        classes=[0, 1],
        feature_names=_names(members),
        n_features=getattr(members[0], "n_features_in_", None),
    )


def _adversarial(model: Any) -> Model:
    _require_fitted(model, "backendEngine_")
    binary = len(model.classes_) == 2

    def call(method: str, rows: Any) -> Any:
        # float32 makes fairlearn copy the rows; PyTorch warns of pandas' read-only arrays.
        return predictor(model, method)(as_floats(rows, np.float32))

    scores = partial(call, "_raw_predict")  # it has no predict_proba
    return Model(
        # fairlearn ends a binary network in a sigmoid, but adds no softmax for more classes.
        probability=scores if binary else None,
        raw=None if binary else scores,
        decision=partial(call, "predict"),
        classes=model.classes_.tolist(),
        feature_names=_names([model]),
        n_features=model.n_features_in_,
        threshold=model.threshold_value if binary else 0.5,
    )


def _names(estimators: Sequence[Any]) -> list[Hashable] | None:
    named = (list(e.feature_names_in_) for e in estimators if hasattr(e, "feature_names_in_"))
    return next(named, None)


def _require_fitted(model: Any, attribute: str) -> None:
    if not hasattr(model, attribute):
        raise not_fitted(model)
