"""Export a repair as one XGBoost booster: the base model's trees, then the perturbation's."""

import json
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from typing import Any, cast

import numpy as np

from fairness_shap_adapters.xgboost_learner import BoosterLearner
from fairness_shap_adapters.xgboost_trees import _base_margin
from fairness_shap_ext.models import Blueprint, hookimpl, is_instance

Json = dict[str, Any]
Round = list[tuple[int, Json]]  # each tree, after the output that it adds to


@hookimpl
def export_repair(blueprint: Blueprint) -> object | None:
    estimator = blueprint.estimator
    if not (_is_xgboost(estimator) and _is_xgboost(blueprint.perturbation)):
        return None
    import xgboost

    is_classifier = not isinstance(estimator, xgboost.Booster)
    base = estimator.get_booster() if is_classifier else estimator
    saved = json.loads(base.save_raw("json"))
    learner = saved["learner"]
    _require_exportable(blueprint, learner, estimator.missing if is_classifier else None)

    rounds = list(_rounds(learner))
    if is_classifier and (best := base.attr("best_iteration")) is not None:
        rounds = rounds[: int(best) + 1]
    intercepts = _base_margin(learner)
    n_scores = len(intercepts)
    first = min(n_scores - 1, 1)  # where each class has a score, the first one's is left alone
    intercepts[first:] += blueprint.constant
    rounds.append([(k, _leaf(value, blueprint.n_columns)) for k, value in enumerate(intercepts)])
    for member, share in zip(blueprint.members, blueprint.shares, strict=True):
        trained = json.loads(cast(BoosterLearner, member).booster.save_raw("json"))["learner"]
        for trees in _rounds(trained, share):
            rounds.append([(first + k, _on_base_columns(tree, blueprint)) for k, tree in trees])

    learner["gradient_booster"] = {"name": "gbtree", "model": _forest(_model(learner), rounds)}
    learner["attributes"] = {}  # a best_iteration would cut the perturbation off
    if n_scores == 1:
        objective = {"name": "binary:logistic", "reg_loss_param": {"scale_pos_weight": "1"}}
    else:
        objective = learner["objective"] | {"name": "multi:softprob"}
    learner["objective"] = objective
    # The intercepts are in the trees now, so the start is a margin of 0.
    learner["learner_model_param"]["base_score"] = str([0.5] if n_scores == 1 else [0] * n_scores)
    return xgboost.Booster(model_file=bytearray(json.dumps(saved).encode()))


def _is_xgboost(candidate: object) -> bool:
    return any(is_instance(candidate, "xgboost", name) for name in ("Booster", "XGBModel"))


def _require_exportable(blueprint: Blueprint, learner: Json, missing: float | None) -> None:
    if blueprint.reads_score:
        raise ValueError(
            "The perturbation reads the base model's score, which no tree of the same booster "
            "can. Fit again with inputs=('features',)."
        )
    if learner["gradient_booster"]["name"] == "gblinear":
        raise ValueError(
            "The base model has booster='gblinear', which cannot hold the perturbation's trees. "
            "Fit it with booster='gbtree'."
        )
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in _model(learner)["trees"]):
        raise ValueError(
            "The base model has multi_strategy='multi_output_tree', which cannot be mixed with "
            "the perturbation's trees. Fit it with multi_strategy='one_output_per_tree'."
        )
    if blueprint.members and missing is not None and not np.isnan(missing):
        raise ValueError(
            f"The base model has missing={missing}, but the perturbation read that as a number. "
            "Replace it with NaN in X, and fit both again."
        )
    kinds, names = learner["feature_types"], learner["feature_names"]
    if coded := [names[c] if names else c for c in blueprint.columns if kinds[c : c + 1] == ["c"]]:
        raise ValueError(
            f"The base model reads the columns {coded} as categories, but the perturbation read "
            "them as numbers. Make them plain numbers or one-hot columns, and fit both again."
        )


def _model(learner: Json) -> Json:
    booster = learner["gradient_booster"]
    return cast(Json, booster.get("gbtree", booster)["model"])  # before 3.4, DART wraps a gbtree


def _rounds(learner: Json, share: float = 1.0) -> Iterator[Round]:
    """With `share`, and the weight that DART gives each tree, multiplied into the leaves."""
    model = _model(learner)
    weights = learner["gradient_booster"].get("weight_drop") or model.get("weight_drop")
    for start, stop in pairwise(model["iteration_indptr"]):
        yield [
            (
                model["tree_info"][i],
                _scaled(model["trees"][i], share * (weights[i] if weights else 1)),
            )
            for i in range(start, stop)
        ]


def _scaled(tree: Json, factor: float) -> Json:
    # A leaf keeps its value where another node keeps its threshold.
    factors = np.where(np.equal(tree["left_children"], -1), factor, 1.0)
    return tree | {
        "split_conditions": (factors * tree["split_conditions"]).tolist(),
        "base_weights": np.multiply(factor, tree["base_weights"]).tolist(),
    }


def _on_base_columns(tree: Json, blueprint: Blueprint) -> Json:
    # A pruned node keeps a marker in place of its column.
    columns = dict(enumerate(blueprint.columns))
    return tree | {
        "split_indices": [columns.get(index, index) for index in tree["split_indices"]],
        "tree_param": tree["tree_param"] | {"num_feature": str(blueprint.n_columns)},
    }


def _leaf(value: float, n_columns: int) -> Json:
    """A tree that adds `value` to every row."""
    sizes = {"num_deleted": 0, "num_feature": n_columns, "num_nodes": 1, "size_leaf_vector": 1}
    return {
        "tree_param": {name: str(size) for name, size in sizes.items()},
        "parents": [2**31 - 1],
        "loss_changes": [0.0],
        "sum_hessian": [1.0],
        **{name: [float(value)] for name in ("split_conditions", "base_weights")},
        **{name: [-1] for name in ("left_children", "right_children")},
        **{name: [0] for name in ("split_indices", "split_type", "default_left")},
        **{f"categories{part}": [] for part in ("", "_nodes", "_segments", "_sizes")},
    }


def _forest(base: Json, rounds: list[Round]) -> Json:
    trees = list(chain.from_iterable(rounds))
    return {
        "cats": base["cats"],
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(accumulate(map(len, rounds), initial=0)),
        "tree_info": [output for output, _ in trees],
        "trees": [tree | {"id": number} for number, (_, tree) in enumerate(trees)],
    }
