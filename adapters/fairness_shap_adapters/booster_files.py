"""Check a booster's file first: XGBoost and LightGBM trust its links, and crash or hang on them."""

import json
import re
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DAMAGE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
_LINKS = ("left_children", "right_children", "parents", "split_indices")
_ROOTS_PARENT = 2**31 - 1
_NUMBERS = {b"i": "i1", b"U": "u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}


def check_xgboost(raw: bytes) -> None:
    try:
        file = _ubjson(BytesIO(raw)) if raw[1:2].isalpha() else json.loads(raw)
        is_sound = _is_xgboost_model(file["learner"])
    except _DAMAGE:
        is_sound = False
    if not is_sound:
        raise ValueError(
            "it is damaged, or is no XGBoost model. Pass a whole file that save_model wrote."
        )


def _ubjson(stream: BytesIO, kind: bytes = b"") -> Any:
    """The next value, in the part of UBJSON that XGBoost writes."""
    kind = kind or stream.read(1)
    if kind == b"{":
        keys = iter(partial(stream.read, 1), b"}")
        return {_text(stream, marker): _ubjson(stream) for marker in keys}
    if kind == b"S":
        return _text(stream, stream.read(1))
    if kind == b"[":
        if stream.read(1) == b"#":
            return [_ubjson(stream) for _ in range(_ubjson(stream))]
        return _numbers(stream, stream.read(2).removesuffix(b"#"), _ubjson(stream))
    return None if kind in (b"Z", b"T", b"F") else _numbers(stream, kind, 1).item()


def _text(stream: BytesIO, length_kind: bytes) -> str:
    return _numbers(stream, b"U", _ubjson(stream, length_kind)).tobytes().decode(errors="replace")


def _numbers(stream: BytesIO, kind: bytes, count: int) -> NDArray[Any]:
    dtype = np.dtype(_NUMBERS[kind])
    return np.frombuffer(stream.read(count * dtype.itemsize), dtype, count)


def _is_xgboost_model(learner: dict[str, Any]) -> bool:
    sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
    width = int(sizes["num_feature"])
    n_scores = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)), 1)
    model = booster.get("gbtree", booster)["model"]
    if booster["name"] == "gblinear":
        return len(model["weights"]) == (width + 1) * n_scores
    trees, rounds = model["trees"], np.asarray(model.get("iteration_indptr", [0]))
    return (
        [tree["id"] for tree in trees] == [*range(len(model["tree_info"]))]
        and _within(np.asarray(model["tree_info"]), 0, n_scores)
        and _within(np.diff(rounds, prepend=0, append=len(trees)), 0, len(trees) + 1)
        and all(_is_xgboost_tree(tree, width, n_scores) for tree in trees)
    )


def _is_xgboost_tree(tree: dict[str, Any], width: int, n_scores: int) -> bool:
    left, right, parents, columns = (np.asarray(tree[name]) for name in _LINKS)
    splits = np.flatnonzero(left != -1)
    children = np.append(left[splits], right[splits])
    return bool(
        int(tree["tree_param"]["size_leaf_vector"]) in (0, 1, n_scores)
        and len(left) == len(right) == len(parents) == len(columns)
        and parents[0] in (-1, _ROOTS_PARENT)
        and _within(parents[1:], 0, len(left))
        and _within(children, 1, len(left))
        and len(np.unique(children)) == len(children)  # so that no path returns to a node
        and _within(columns[splits], 0, width)
    )


def checked_lightgbm(text: str) -> str:
    """The text without its trees' sizes, so that LightGBM reads them in turn and raises errors.

    With the sizes it reads them on threads, where any error aborts the process.
    """
    if "\nend of parameters\n" not in text:
        raise ValueError("the LightGBM file is cut short. Save it again.")
    try:
        blocks = text[: text.index("\nend of trees")].split("\nTree=")
        header, *trees = map(_entries, blocks)
        parameters = text[text.index("\nparameters:\n") : text.index("\nend of parameters\n")]
        is_sound = (
            "\0" not in text
            and re.fullmatch(r"\nparameters:(\n+\[\w+: .*\])*\n*", parameters) is not None
            and all(re.fullmatch(r"\d+(\n\w+=[^=\n]*)+\n*", block) for block in blocks[1:])
            and len(header.get("tree_sizes", trees)) == len(trees)
            and len(trees) % int(header["num_tree_per_iteration"][0]) == 0
            and header["num_tree_per_iteration"] == header["num_class"]
            and all(_is_lightgbm_tree(t, int(header["max_feature_idx"][0]) + 1) for t in trees)
        )
    except _DAMAGE:
        is_sound = False
    if not is_sound:
        raise ValueError("the LightGBM file is damaged. Save it again.")
    return re.sub(r"\ntree_sizes=.*", "", text, count=1)


def _entries(block: str) -> dict[str, list[str]]:
    return {key: value.split() for key, value in re.findall(r"^(\w+)=(.*)", block, re.MULTILINE)}


def _is_lightgbm_tree(tree: dict[str, list[str]], width: int) -> bool:
    """Every leaf, written ~k, and every split but the first must be a child once."""
    n_leaves = len(tree["leaf_value"])
    children = sorted(map(int, tree["left_child"] + tree["right_child"]))
    by_split = ("left_child", "split_feature", "threshold", "decision_type")
    return (
        tree["num_leaves"] == [str(n_leaves)]
        and all(len(tree[name]) == n_leaves - 1 for name in by_split)
        and (n_leaves == 1 or children == [*range(-n_leaves, 0), *range(1, n_leaves - 1)])
        and _within(np.array(tree["split_feature"], np.int64), 0, width)
        and int(tree["num_cat"][0]) == sum(int(kind) & 1 for kind in tree["decision_type"])
    )


def _within(numbers: NDArray[Any], low: int, high: int) -> bool:
    return bool(((low <= numbers) & (numbers < high)).all())
