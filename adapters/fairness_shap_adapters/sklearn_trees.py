"""Read scikit-learn's trees, forests and gradient boosters."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairness_shap_adapters.frames import as_floats, as_pandas
from fairness_shap_adapters.nodes import linked, with_categories_left
from fairness_shap_ext.models import TreeEnsemble, is_instance, to_margin


def tree_parser(model: Any) -> Callable[[], TreeEnsemble | None] | None:
    """None if the model is not made of trees."""
    parsers = {
        "DecisionTreeClassifier": _forest,
        "ForestClassifier": _forest,
        "GradientBoostingClassifier": _gradient_boosting,
        "HistGradientBoostingClassifier": _histogram_boosting,
    }
    for name, parser in parsers.items():
        if is_instance(model, "sklearn", name):
            return partial(parser, model)
    return None


def _forest(model: Any) -> TreeEnsemble | None:
    members = getattr(model, "estimators_", [model])
    if getattr(members[0], "is_categorical_", None) is not None or len(model.classes_) < 2:
        return None
    binary = len(model.classes_) == 2
    shares = np.concatenate([m.tree_.value[:, 0, 1 if binary else slice(None)] for m in members])
    return TreeEnsemble(
        **_splits(members),
        outputs=np.zeros(len(members), np.intp) if binary else None,
        value=shares / len(members),
        intercept=np.zeros(1 if binary else len(model.classes_)),
        link="identity",
    )


def _gradient_boosting(model: Any) -> TreeEnsemble | None:
    n_scores = model.estimators_.shape[1]
    if model.init is None:
        intercept = to_margin(model.init_.class_prior_[None, -n_scores:])[0]
        intercept -= intercept.mean() if n_scores > 1 else 0
    elif model.init == "zero":
        intercept = np.zeros(n_scores)
    else:
        return None
    members = model.estimators_.ravel()
    slope = 2 if model.loss == "exponential" else 1  # that loss estimates half the log-odds
    leaves = np.concatenate([member.tree_.value[:, 0, 0] for member in members])
    return TreeEnsemble(
        **_splits(members),
        outputs=np.arange(len(members)) % n_scores,
        value=slope * model.learning_rate * leaves,
        intercept=intercept,
        link="logistic",
        margin_scale=1 / slope,
    )


def _splits(members: Sequence[Any]) -> dict[str, Any]:
    def field(name: str) -> NDArray[Any]:
        return np.concatenate([getattr(member.tree_, name) for member in members])

    sizes = [member.tree_.node_count for member in members]
    return {
        **linked(sizes, field("children_left"), field("children_right")),
        "feature": field("feature"),
        "threshold": field("threshold"),
        "missing_left": field("missing_go_to_left").astype(bool),
        "encode": partial(as_floats, dtype=np.float32),  # though the thresholds are float64
    }


def _histogram_boosting(model: Any) -> TreeEnsemble | None:
    try:  # it has no public view of its trees
        members = [member for round_ in model._predictors for member in round_]
        intercept, preprocessor = model._baseline_prediction.ravel(), model._preprocessor
    except AttributeError:
        return None
    columns, categories = np.arange(model.n_features_in_), {}
    if preprocessor is not None:  # which codes the categorical columns and moves them to the front
        columns = np.argsort(~model.is_categorical_, kind="stable")
        lists = preprocessor.named_transformers_["encoder"].categories_
        categories = dict(zip(columns.tolist(), lists, strict=False))
    nodes = np.concatenate([member.nodes for member in members])
    sizes = [len(member.nodes) for member in members]
    left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.intp))
    trees = TreeEnsemble(
        **linked(sizes, left, nodes["right"]),
        outputs=np.arange(len(members)) % len(intercept),
        feature=columns[nodes["feature_idx"]],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"].astype(bool),
        value=nodes["value"],
        intercept=intercept,
        link="logistic",
        encode=partial(_with_codes, categories),
    )
    member_of = np.repeat(np.arange(len(members)), sizes)
    bitsets = {
        node: members[member_of[node]].raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        for node in np.flatnonzero(nodes["is_categorical"] & (left >= 0)).tolist()
    }
    return with_categories_left(trees, bitsets)


def _with_codes(categories: dict[int, Any], rows: Any) -> NDArray[np.floating]:
    if not categories:
        return as_floats(rows)
    return as_floats(pd.DataFrame(as_pandas(rows)), np.float64, categories)
