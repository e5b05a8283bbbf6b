"""Read the trees out of a CatBoost model whose features are all numeric."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from fairness_shap_adapters.frames import as_floats
from fairness_shap_adapters.nodes import linked, two_scores_as_one
from fairness_shap_ext.models import TreeEnsemble


class _Tree(NamedTuple):
    left: NDArray[Any]
    right: NDArray[Any]
    feature: NDArray[Any]
    border: NDArray[Any]
    value: NDArray[Any]  # (nodes, scores)


def read_trees(model: Any) -> TreeEnsemble:
    with TemporaryDirectory() as folder:  # CatBoost exports to files only
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        saved = msgspec.json.decode(path.read_bytes())
    scale, bias = model.get_scale_and_bias()
    n_scores = len(model.get_leaf_values()) // int(model.get_tree_leaf_counts().sum())
    if "oblivious_trees" in saved:
        trees = [_symmetric(tree, n_scores) for tree in saved["oblivious_trees"]]
    else:
        trees = [_nested(tree, n_scores) for tree in saved["trees"]]
    left, right, feature, border, value = map(np.concatenate, zip(*trees, strict=True))
    columns = saved["features_info"]["float_features"]
    missing_left = np.array([column["nan_value_treatment"] != "AsTrue" for column in columns])
    return two_scores_as_one(
        TreeEnsemble(
            **linked([len(tree.left) for tree in trees], left, right),
            outputs=np.zeros(len(trees), np.intp) if n_scores == 1 else None,
            feature=feature,
            threshold=border.astype(np.float32),
            missing_left=missing_left[feature],
            value=scale * (value[:, 0] if n_scores == 1 else value),
            intercept=np.zeros(n_scores) + bias,
            link="logistic",
            encode=partial(as_floats, dtype=np.float32),
        )
    )


def _symmetric(tree: dict[str, Any], n_scores: int) -> _Tree:
    """As a heap. Split k sets bit k of a leaf's number, so the last split is the root."""
    splits = (tree["splits"] or [])[::-1]
    n_inner = 2 ** len(splits) - 1
    per_level = 2 ** np.arange(len(splits) + 1)
    left = 2 * np.arange(2 * n_inner + 1) + 1
    left[n_inner:] = -1
    return _Tree(
        left,
        left + 1,
        np.repeat([*(split["float_feature_index"] for split in splits), 0], per_level),
        np.repeat([*(split["border"] for split in splits), 0.0], per_level),
        np.concatenate([np.zeros(n_inner * n_scores), tree["leaf_values"]]).reshape(-1, n_scores),
    )


def _nested(root: dict[str, Any], n_scores: int) -> _Tree:
    nodes = [root]
    for node in nodes:  # breadth first: the list grows as it is read
        if "split" in node:
            nodes += node["left"], node["right"]
    is_split = np.array(["split" in node for node in nodes])
    left = np.where(is_split, 2 * np.cumsum(is_split) - 1, -1)
    splits = [node.get("split", {}) for node in nodes]
    value = np.zeros((len(nodes), n_scores))
    value[~is_split] = np.reshape([n["value"] for n in nodes if "split" not in n], (-1, n_scores))
    return _Tree(
        left,
        left + 1,
        np.array([split.get("float_feature_index", 0) for split in splits]),
        np.array([split.get("border", 0.0) for split in splits]),
        value,
    )
