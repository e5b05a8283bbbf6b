"""Find what a fitted estimator expects in each column, from the steps that read it."""

from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_adapters.sklearn_pipeline import first_step
from fairness_shap_ext.models import is_instance

_NUMERIC = ("linear_model", "tree", "svm", "neighbors", "neural_network", "naive_bayes")


def fitted_dtypes(model: Any) -> list[Any] | None:
    """Each column's known values, or `float`, or None where the steps do not tell."""
    width = getattr(first_step(model), "n_features_in_", None)
    return None if width is None else _expected(model, width)


def _expected(step: Any, width: int) -> list[Any]:
    unknown: list[Any] = [None] * width
    if is_instance(step, "sklearn", "Pipeline"):
        for _, part in step.steps:
            if not is_instance(part, "sklearn", "SimpleImputer") and part != "passthrough":
                return _expected(part, width)
        return unknown
    if is_instance(step, "sklearn", "ColumnTransformer"):
        return _by_column(step, width)
    if getattr(step, "n_features_in_", None) != width:  # an imputer dropped or added columns
        return unknown
    if is_instance(step, "sklearn", "_BaseEncoder"):
        return [values[pd.notna(values)].tolist() or None for values in step.categories_]
    if is_instance(step, "sklearn", "BaseHistGradientBoosting"):
        encoder = getattr(step, "_preprocessor", None)
        return [dtype or float for dtype in (_by_column(encoder, width) if encoder else unknown)]
    package, _, module = type(step).__module__.partition(".")
    is_numeric = module.startswith(_NUMERIC) or type(step).__name__.endswith("Scaler")
    return [float] * width if package == "sklearn" and is_numeric else unknown


def _by_column(transformer: Any, width: int) -> list[Any]:
    dtypes: list[Any] = [None] * width
    names = getattr(transformer, "feature_names_in_", range(width))
    every = pd.Series(range(width), index=names)
    for _, part, columns in transformer.transformers_:
        ends = [columns.start, columns.stop] if isinstance(columns, slice) else np.ravel(columns)
        if not len(ends):
            continue
        select = every.loc if any(isinstance(end, str) for end in ends) else every.iloc
        positions = np.ravel(select[columns if isinstance(columns, slice) else ends])
        for position, dtype in zip(positions, _expected(part, len(positions)), strict=True):
            dtypes[position] = dtypes[position] or dtype
    return dtypes
