"""CatBoost's `CatBoostClassifier`, and `CatBoost` with a classifier's loss."""

import json
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_adapters.catboost_trees import read_trees
from fairness_shap_adapters.errors import not_a_classifier, not_fitted
from fairness_shap_adapters.frames import as_pandas
from fairness_shap_adapters.sklearn_calls import answers_for_itself
from fairness_shap_ext.models import Model, hookimpl, is_instance


@hookimpl
def adapt_model(model: Any) -> Model | None:
    if answers_for_itself(model, "catboost"):
        return None
    if not is_instance(model, "catboost", "CatBoost"):
        return None
    if not model.is_fitted():
        raise not_fitted(model)
    loss = _loss(model)
    if loss.startswith(("MultiLogloss", "MultiCrossEntropy")) or not len(model.classes_):
        raise not_a_classifier("CatBoost", loss)
    coded = model.get_cat_feature_indices()
    names = list(model.feature_names_)
    named = names != [str(position) for position in range(len(names))]

    def predict(rows: Any, kind: str) -> Any:
        rows = _with_whole_categories(as_pandas(rows), coded)
        if named and isinstance(rows, pd.DataFrame):
            rows = rows.set_axis(names, axis=1)
        if kind == "Probability" and hasattr(model, "predict_proba"):
            return model.predict_proba(rows)
        return model.predict(rows, prediction_type=kind)

    numeric = not (
        coded or model.get_text_feature_indices() or model.get_embedding_feature_indices()
    )
    has_probability = loss != "MultiClassOneVsAll"  # its sigmoids do not sum to 1
    return Model(
        probability=partial(predict, kind="Probability") if has_probability else None,
        margin=partial(predict, kind="RawFormulaVal"),
        classes=model.classes_.tolist(),
        feature_names=names if named else None,
        n_features=len(names),
        threshold=float(model.get_metadata().get("binclass_probability_threshold", 0.5)),
        trees=partial(read_trees, model) if numeric else lambda: None,
    )


@hookimpl
def load_model(path: Path) -> Any:
    if path.suffix.lower() != ".cbm":
        return None
    model = import_module("catboost").CatBoost().load_model(str(path))
    len(model.classes_)  # damage in the metadata shows only when that is read
    return model


@hookimpl
def column_dtypes(model: Any) -> list[Any] | None:
    if not is_instance(model, "catboost", "CatBoost"):
        return None
    text = {*model.get_cat_feature_indices(), *model.get_text_feature_indices()}
    return [str if position in text else float for position in range(len(model.feature_names_))]


def _loss(model: Any) -> str:
    metadata = model.get_metadata()
    if "params" in metadata:
        return str(json.loads(metadata["params"])["loss_function"]["type"])
    return str(json.loads(metadata.get("loss_function", "{}")).get("type"))  # a sum of models


def _with_whole_categories(rows: Any, coded: list[int]) -> Any:
    """CatBoost refuses floats as categories, and an array or a background may have made them so."""
    if not coded or not isinstance(rows, pd.DataFrame | np.ndarray):
        return rows
    frame = pd.DataFrame(rows)
    for position in coded:
        column = frame.iloc[:, position]
        if column.dtype.kind == "f" and (column % 1 == 0).all():
            frame.isetitem(position, column.astype(np.int64))
    return frame
