"""Split a Pipeline into its transformers and its final model, where that is safe."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairness_shap_adapters.sklearn_calls import predictor
from fairness_shap_ext.models import Model, adapt, is_instance

# Each of their output columns depends on one input column. Probing alone could miss a rare mix.
_COLUMNWISE = {
    *("Binarizer", "KBinsDiscretizer", "MissingIndicator", "SimpleImputer", "SplineTransformer"),
    *("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"),
    *("MaxAbsScaler", "MinMaxScaler", "RobustScaler", "StandardScaler"),
    *("PowerTransformer", "QuantileTransformer"),
}


def first_step(model: Any) -> Any:
    """The step that knows the columns; a Pipeline asks its first, even if that is "passthrough"."""
    if not is_instance(model, "sklearn", "Pipeline"):
        return model
    return next(filter(_is_real, (first_step(step) for _, step in model.steps)), None)


def _is_real(step: Any) -> bool:
    return step is not None and not isinstance(step, str)  # "passthrough" or "drop"


def _final(pipeline: Any) -> Model | None:
    try:
        return adapt(pipeline.steps[-1][1])
    except (TypeError, ValueError):
        return None  # the Pipeline may still answer through a step that no adapter takes


def ending_in_a_draw(pipeline: Any) -> Model | None:
    """The expected decisions, where the last step's `predict` is random."""
    final = _final(pipeline) if is_instance(pipeline, "sklearn", "Pipeline") else None
    if final is None or not (final.randomized and final.probability) or final.reads_group:
        return None
    if not any(_is_real(step) for _, step in pipeline.steps[:-1]):
        return final
    entry = first_step(pipeline)
    return Model(
        partial(_after, predictor(pipeline[:-1], "transform"), final.probability),
        classes=final.classes,
        feature_names=list(getattr(entry, "feature_names_in_", ())) or None,
        n_features=getattr(entry, "n_features_in_", None),
        randomized=True,
    )


def with_stages(whole: Model, pipeline: Any) -> Model:
    """Add the stages to the description of the whole, and take the final model's cut-off."""
    if (final := _final(pipeline)) is None:
        return whole
    if final.decision and whole.classes:
        whole = replace(whole, decision=predictor(pipeline, "predict"))
    if whole.decision is None:
        whole = replace(whole, threshold=final.threshold)
    outputs = ("probability", "margin", "decision")
    answers = all(getattr(final, output) for output in outputs if getattr(whole, output))
    if not answers or final.reads_group:
        return whole
    if not any(_is_real(step) for _, step in pipeline.steps[:-1]):
        return final
    transform = predictor(pipeline[:-1], "transform")
    if final.margin and not whole.margin:  # a booster has no decision_function to pass on
        whole = replace(whole, margin=partial(_after, transform, final.margin))
    if not all(_columnwise(step) for _, step in pipeline.steps[:-1]):
        return whole
    return replace(whole, stages=(transform, final))


def _after(transform: Callable[[Any], Any], predict: Callable[[Any], Any], rows: Any) -> Any:
    return predict(transform(rows))


def _columnwise(step: Any) -> bool:
    if not _is_real(step):
        return True
    if not type(step).__module__.startswith("sklearn."):
        return False
    name = type(step).__name__
    if name == "FunctionTransformer":
        return step.func is None or (isinstance(step.func, np.ufunc) and not step.func.signature)
    if name == "FrozenEstimator":
        return _columnwise(step.estimator)
    parts = {
        "Pipeline": "steps",
        "FeatureUnion": "transformer_list",
        "ColumnTransformer": "transformers_",
    }
    if name in parts:
        return all(_columnwise(part[1]) for part in getattr(step, parts[name]))
    return name in _COLUMNWISE or is_instance(step, "sklearn", "SelectorMixin")
