"""fairlearn's fitted mitigators."""

import inspect
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from fairness_shap_adapters.errors import not_fitted
from fairness_shap_adapters.frames import as_floats, as_pandas
from fairness_shap_adapters.sklearn_calls import predictor
from fairness_shap_ext.models import Model, adapt, hookimpl, is_instance


@hookimpl
def adapt_model(model: Any) -> Model | None:
    if inspect.ismethod(model) and is_instance(
        model.__self__, "fairlearn", "ExponentiatedGradient"
    ):
        model = model.__self__  # its predict draws at random
    if is_instance(model, "fairlearn", "ExponentiatedGradient"):
        return _mixture(model)
    if is_instance(model, "fairlearn", "GridSearch"):
        _require_fitted(model, "best_idx_")
        return adapt(model.predictors_[model.best_idx_])
    if is_instance(model, "fairlearn", "AdversarialFairnessClassifier"):
        return _adversarial(model)
    if is_instance(model, "fairlearn", "ThresholdOptimizer"):
        raise TypeError(
            "A ThresholdOptimizer needs each row's group to predict. Put the group in X, and pass "
            "fairness_shap_adapters.fairlearn.with_groups(optimizer, 'its column')."
        )
    return None


def with_groups(optimizer: Any, columns: Hashable | list[Hashable]) -> Model:
    """Describe a fitted ``ThresholdOptimizer`` that reads each row's group from `X`.

    Its probability is the chance of a positive decision. The group is a player.

    Parameters
    ----------
    optimizer : fairlearn.postprocessing.ThresholdOptimizer
    columns : name, position in an array, or list of them
        The sensitive features that it was fitted with, in the same order.

    Examples
    --------
    >>> from fairlearn.postprocessing import ThresholdOptimizer
    >>> from sklearn.linear_model import LogisticRegression
    >>> X = pd.DataFrame({"pay": [1, 2, 3, 4, 5, 6, 7, 8], "sex": [*"FFFFMMMM"]})
    >>> optimizer = ThresholdOptimizer(estimator=LogisticRegression())
    >>> optimizer = optimizer.fit(X[["pay"]], [0, 0, 1, 1] * 2, sensitive_features=X.sex)
    >>> with_groups(optimizer, "sex").probability(X)[:, 1]
    array([0., 0., 1., 1., 0., 0., 1., 1.])
    """
    from fairlearn.utils._input_validation import _merge_columns

    _require_fitted(optimizer, "interpolated_thresholder_")
    sensitive = columns if isinstance(columns, list) else [columns]
    known = list(optimizer.interpolated_thresholder_.interpolation_dict)
    read = getattr(optimizer.estimator_, "feature_names_in_", None)
    names = None if read is None else list(dict.fromkeys([*read, *sensitive]))

    def probability(rows: Any) -> Any:
        rows = as_pandas(rows)
        frame = pd.DataFrame(rows)
        frame = frame if names is None else frame.set_axis(names, axis=1).infer_objects()
        if absent := [column for column in sensitive if column not in frame]:
            raise ValueError(f"with_groups names {absent[0]!r}, which is not a column of X.")
        groups = frame[sensitive].to_numpy()
        keys = pd.Series(_merge_columns(groups) if len(sensitive) > 1 else groups[:, 0])
        unknown = keys[~keys.isin(known)]
        if len(unknown):  # fairlearn would give these rows a probability of 0
            raise ValueError(
                f"The ThresholdOptimizer has no rule for the group {unknown.iloc[0]}. "
                f"It was fitted on {', '.join(map(str, known))}. Leave the other rows out."
            )
        if read is not None:
            rows = frame[list(read)]
        elif frame.shape[1] > getattr(optimizer.estimator_, "n_features_in_", frame.shape[1]):
            rows = frame.drop(columns=sensitive).to_numpy()
        return optimizer._pmf_predict(rows, sensitive_features=groups)

    return Model(probability, decision=_at_random, classes=[0, 1], feature_names=names)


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
        decision=_at_random,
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


def _at_random(rows: Any) -> NoReturn:
    # Cutting the expectation at 0.5 makes another classifier, with a gap of its own.
    raise ValueError(
        "The mitigator decides at random. Use output='probability', which is its expected decision."
    )


def _require_fitted(model: Any, attribute: str) -> None:
    if not hasattr(model, attribute):
        raise not_fitted(model)
