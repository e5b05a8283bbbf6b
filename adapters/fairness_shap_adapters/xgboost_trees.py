"""Read the trees out of a serialised XGBoost booster."""

import json
import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.models import TreeEnsemble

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
    roots = np.cumsum([0, *sizes[:-1]])
    left, right = np.concatenate(lefts), np.concatenate(field("right_children"))
    cut_or_leaf = np.concatenate(field("split_conditions")).astype(np.float32)
    dropout = _list(raw, "weight_drop")[:n_trees]

    categories = {}
    if "c" in (booster.feature_types or ()):
        parts = ("categories_nodes", "categories_segments", "categories_sizes", "categories")
        for root, nodes, starts, counts, codes in zip(roots, *map(field, parts), strict=True):
            for node, start, count in zip(nodes, starts, counts, strict=True):
                categories[int(root + node)] = codes[start : start + count]

    n_scores = max(int(learner["learner_model_param"]["num_class"]), 1)
    intercept = np.broadcast_to(json.loads(learner["learner_model_param"]["base_score"]), n_scores)
    if learner["objective"]["name"].endswith(":logistic"):  # stored as a probability
        intercept = np.log(intercept / (1 - intercept))
    value = cut_or_leaf * (np.repeat(dropout, sizes) if len(dropout) else np.float64(1))
    outputs = outputs[:n_trees]
    if n_scores == 2:  # a softmax over two classes is a sigmoid of their difference
        value *= np.repeat(2 * outputs - 1, sizes)
        intercept, outputs = np.diff(intercept), 0 * outputs
    return TreeEnsemble(
        roots=roots,
        outputs=outputs,
        left=np.where(left < 0, -1, left + np.repeat(roots, sizes)),
        right=np.where(left < 0, -1, right + np.repeat(roots, sizes)),
        feature=np.concatenate(field("split_indices")),
        threshold=np.nextafter(cut_or_leaf, np.float32("-inf")),  # XGBoost splits on <
        missing_left=np.concatenate(field("default_left")).astype(bool),
        value=value,
        intercept=intercept,
        link="logistic",
        encode=encode,
        categories_right=categories,
    )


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
