"""Read the trees or weights out of a serialised XGBoost booster."""

import json
import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_adapters.nodes import linked, two_scores_as_one
from fairness_shap_ext.models import LinearScores, TreeEnsemble

_DTYPES = {b"i": ">i1", b"U": ">u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4"}


def read_trees(
    booster: Any, learner: dict[str, Any], rounds: int, encode: Callable[[Any], Any]
) -> TreeEnsemble | None:
    """Parse the first `rounds` rounds. None if there are none, or leaves hold vectors."""
    if not rounds or learner["learner_train_param"]["multi_strategy"] != "one_output_per_tree":
        return None
    raw = bytes(booster.save_raw("ubj"))
    outputs = _list(raw, "tree_info")
    n_trees = len(outputs) * rounds // booster.num_boosted_rounds()

    def field(name: str) -> list[NDArray[Any]]:
        return _arrays(raw, name)[:n_trees]

    lefts = field("left_children")
    if len(lefts) != n_trees:
        return None
    sizes = [len(left) for left in lefts]
    links = linked(sizes, np.concatenate(lefts), np.concatenate(field("right_children")))
    cut_or_leaf = np.concatenate(field("split_conditions")).astype(np.float32)
    dropout = _list(raw, "weight_drop")[:n_trees]

    categories = {}
    if "c" in (booster.feature_types or ()):
        parts = ("categories_nodes", "categories_segments", "categories_sizes", "categories")
        for root, nodes, starts, counts, codes in zip(
            links["roots"], *map(field, parts), strict=True
        ):
            for node, start, count in zip(nodes, starts, counts, strict=True):
                categories[int(root + node)] = codes[start : start + count]

    trees = TreeEnsemble(
        **links,
        outputs=outputs[:n_trees],
        feature=np.concatenate(field("split_indices")),
        threshold=np.nextafter(cut_or_leaf, np.float32("-inf")),  # XGBoost splits on <
        missing_left=np.concatenate(field("default_left")).astype(bool),
        value=cut_or_leaf * (np.repeat(dropout, sizes) if len(dropout) else np.float64(1)),
        intercept=_base_margin(learner),
        link="logistic",
        encode=encode,
        categories_right=categories,
    )
    return two_scores_as_one(trees)


def read_weights(
    booster: Any, learner: dict[str, Any], encode: Callable[[Any], Any]
) -> LinearScores:
    """Parse a linear booster, to which a missing value adds nothing."""
    base = _base_margin(learner)
    saved = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    weights = np.reshape(saved["weights"], (-1, len(base)))  # the last row is the bias
    weights[-1] += base[0]  # a linear booster starts every class from the first one's score
    if len(base) == 2:
        weights = np.diff(weights)
    return LinearScores(weights[:-1], weights[-1], lambda rows: np.nan_to_num(encode(rows)))


def _base_margin(learner: dict[str, Any]) -> NDArray[np.floating]:
    n_scores = max(int(learner["learner_model_param"]["num_class"]), 1)
    base = np.zeros(n_scores) + json.loads(learner["learner_model_param"]["base_score"])
    stored_as_probability = learner["objective"]["name"].endswith(":logistic")
    return np.asarray(np.log(base / (1 - base)) if stored_as_probability else base)


def read_categories(booster: Any) -> dict[int, list[Any]]:
    """The categories that each column had in training, where the booster kept them."""
    if "c" not in (booster.feature_types or ()):
        return {}
    raw = bytes(booster.save_raw("json"))
    start = raw.find(b'"cats":')
    if start < 0:
        return {}
    stored = json.JSONDecoder().raw_decode(raw[start + len(b'"cats":') :].decode())[0]
    categories = {}
    for position, column in enumerate(stored["enc"]):
        if "offsets" not in column:
            categories[position] = column["values"]
        elif column["offsets"]:
            text = np.array(column["values"]).astype(np.uint8).tobytes()
            spans = pairwise(column["offsets"])
            categories[position] = [text[a:b].decode(errors="replace") for a, b in spans]
    return categories


# XGBoost writes UBJSON seven times faster than JSON, and its arrays can be read where they lie.
def _arrays(raw: bytes, name: str) -> list[NDArray[Any]]:
    """Every typed array stored under this key."""
    return [
        np.frombuffer(raw, _DTYPES[found[1]], int.from_bytes(found[2]), found.end())
        for found in re.finditer(name.encode() + rb"\[\$(.)#L(.{8})", raw, re.DOTALL)
    ]


def _list(raw: bytes, name: str) -> NDArray[Any]:
    """An array whose items each carry their own type; empty if there is none."""
    found = re.search(name.encode() + rb"\[#L(.{8})", raw, re.DOTALL)
    if found is None:
        return np.concatenate([np.zeros(0), *_arrays(raw, name)])
    items, position = [], found.end()
    for _ in range(int.from_bytes(found[1])):
        item = np.frombuffer(raw, _DTYPES[raw[position : position + 1]], 1, position + 1)
        items.append(item.item())
        position += 1 + item.itemsize
    return np.array(items)
