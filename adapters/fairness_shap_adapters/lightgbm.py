"""LightGBM's `LGBMClassifier` and `Booster`."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairness_shap_adapters.booster_files import checked_lightgbm
from fairness_shap_adapters.errors import not_a_classifier, not_fitted
from fairness_shap_adapters.frames import (
    as_floats,
    as_pandas,
    categorical_positions,
    restore_numbers,
)
from fairness_shap_adapters.lightgbm_trees import read_trees
from fairness_shap_adapters.sklearn_calls import answers_for_itself
from fairness_shap_ext.models import Model, hookimpl, is_instance

_LOGISTIC = ("binary", "multiclass", "cross_entropy")


@hookimpl
def adapt_model(model: Any) -> Model | None:
    if answers_for_itself(model, "lightgbm"):
        return None
    if is_instance(model, "lightgbm", "LGBMClassifier"):
        if not model.__sklearn_is_fitted__():
            raise not_fitted(model)
        return _adapt(model.booster_, model.predict_proba, model.classes_.tolist())
    if is_instance(model, "lightgbm", "Booster"):
        return _adapt(model, model.predict, None)
    return None


@hookimpl
def load_model(path: Path) -> Any:
    with path.open("rb") as file:
        if file.readline(8).rstrip() != b"tree":
            return None
    import lightgbm

    return lightgbm.Booster(model_str=checked_lightgbm(path.read_text("utf-8")))


@hookimpl
def column_dtypes(model: Any) -> list[Any] | None:
    if is_instance(model, "lightgbm", "LGBMClassifier"):
        model = model.booster_
    if not is_instance(model, "lightgbm", "Booster"):
        return None
    trained = model.pandas_categorical or []
    found = re.search(r"^\[categorical_feature: ([\d,]+)\]", model.model_to_string(), re.MULTILINE)
    positions = sorted(map(int, found[1].split(","))) if found and trained else []
    if len(positions) != len(trained):  # ordered categories are not marked as categorical
        return [None] * int(model.num_feature())
    listed = dict(zip(positions, map(pd.CategoricalDtype, trained), strict=True))
    return [listed.get(position, float) for position in range(model.num_feature())]


def _adapt(booster: Any, predict: Any, classes: list[Any] | None) -> Model:
    if not booster.num_trees():
        raise not_fitted(booster)
    # Like predict, the text stops at the best round.
    text = booster.model_to_string()
    found = re.search(r"^objective=(\w+)", text[: text.index("\nTree=0")], re.MULTILINE)
    objective = found[1] if found else "custom"
    if objective not in (*_LOGISTIC, "multiclassova", "custom"):
        raise not_a_classifier("LightGBM", objective)

    trained = booster.pandas_categorical or []

    def probability(rows: Any) -> Any:
        rows = _prepare(trained, rows)
        # The classifier would warn that an array has no names.
        return (predict if isinstance(rows, pd.DataFrame) else booster.predict)(rows)

    def margin(rows: Any) -> Any:
        return booster.predict(_prepare(trained, rows), raw_score=True)

    names = booster.feature_name()
    return Model(
        probability=probability if objective in _LOGISTIC else None,
        margin=None if objective == "custom" else margin,
        raw=margin if objective == "custom" else None,
        classes=classes,
        feature_names=None if names == [f"Column_{i}" for i in range(len(names))] else names,
        n_features=len(names),
        trees=partial(read_trees, text, partial(_encode, trained)),
    )


def _prepare(trained: list[list[Any]], rows: Any) -> Any:
    """Text stands for its category."""
    rows = as_pandas(rows)
    if isinstance(rows, pd.DataFrame):
        for position, dtype in enumerate(rows.dtypes):
            if pd.api.types.is_string_dtype(dtype):
                rows.isetitem(position, rows.iloc[:, position].astype("category"))
        found = categorical_positions(rows)
        if not trained:
            restore_numbers(rows, found)
        elif len(found) != len(trained):
            raise ValueError(
                f"X has the categorical or text columns {list(rows.columns[found])}, but LightGBM "
                f"was fitted on {len(trained)} and did not keep their names. Give the dtype "
                "'category' to the same columns as in fitting."
            )
    return rows


def _encode(trained: list[list[Any]], rows: Any) -> NDArray[np.floating]:
    rows = _prepare(trained, rows)
    if isinstance(rows, pd.DataFrame):
        # LightGBM keeps the lists of categories in order, but not the columns that they belong to.
        categories = dict(zip(categorical_positions(rows), trained, strict=True))
        return as_floats(rows, np.float64, categories)
    return as_floats(rows, np.float64 if rows.dtype == np.float64 else np.float32)
