"""Read the trees out of a LightGBM model's text."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fairness_shap_adapters.nodes import linked, two_scores_as_one, with_categories_left
from fairness_shap_ext.models import TreeEnsemble

_ZERO = float(np.float32(1e-35))  # LightGBM reads anything up to this size as 0
_NEVER_MISSING, _ZERO_IS_MISSING = 0, 1  # bits 2 and 3 of a decision type


def read_trees(text: str, encode: Callable[[Any], Any]) -> TreeEnsemble | None:
    """None if the leaves hold linear models."""
    text = text[: text.index("\nend of trees")]
    if "\nis_linear=1" in text:
        return None
    header = text[: text.index("\nTree=0")]
    lines = defaultdict(list)
    for line in text.split("\n"):
        key, _, numbers = line.partition("=")
        lines[key].append(numbers)

    def field(name: str, dtype: DTypeLike = np.intp) -> NDArray[Any]:
        return np.fromstring(" ".join(lines[name]).strip(), dtype, sep=" ")

    # Here each tree's splits come first and its leaves follow. The text calls leaf k "~k".
    n_splits = field("num_leaves") - 1
    is_split = np.repeat(
        np.resize([True, False], 2 * len(n_splits)), np.ravel([n_splits, n_splits + 1], "F")
    )

    def by_node(values: NDArray[Any], at_leaves: Any = -1) -> NDArray[Any]:
        spread = np.empty(len(is_split), values.dtype)
        spread[is_split], spread[~is_split] = values, at_leaves
        return spread

    def children(name: str) -> NDArray[Any]:
        child = field(name)
        return by_node(np.where(child < 0, ~child + np.repeat(n_splits, n_splits), child))

    feature, cut, kind = field("split_feature"), field("threshold", float), field("decision_type")
    categorical, missing_type = kind & 1 == 1, kind >> 2 & 3
    missing_left = np.where(missing_type == _NEVER_MISSING, cut >= 0, kind & 2 == 2) & ~categorical

    n_scores = int(field("num_tree_per_iteration")[0])
    sigmoid = re.search(r"^objective=.* sigmoid:(\S+)", header, re.MULTILINE)
    slope = float(sigmoid[1]) if sigmoid else 1.0
    if "\naverage_output" in header:  # a random forest's raw score is the sum all the same
        slope /= len(n_splits) // n_scores
    trees = TreeEnsemble(
        **linked(2 * n_splits + 1, children("left_child"), children("right_child")),
        outputs=np.arange(len(n_splits)) % n_scores,
        feature=by_node(feature),
        threshold=by_node(cut),
        missing_left=by_node(missing_left, False),
        value=by_node(np.zeros(len(cut)), slope * field("leaf_value", float)),
        intercept=np.zeros(n_scores),
        link="logistic",
        encode=partial(
            _rounded,
            encode,
            np.unique(feature[categorical]),
            np.unique(feature[~categorical & (missing_type == _ZERO_IS_MISSING)]),
        ),
        margin_scale=1 / slope,
    )
    # A categorical split's threshold is the number of its bitset within its tree.
    n_bitsets = field("num_cat")
    sizes = np.diff(field("cat_boundaries"))  # these fall back to 0 where a tree begins
    bitsets = np.split(field("cat_threshold", np.uint32), np.cumsum(sizes[sizes > 0]))
    numbers = np.repeat(np.cumsum(n_bitsets) - n_bitsets, n_bitsets) + cut[categorical]
    nodes = np.flatnonzero(is_split)[categorical].tolist()
    by_split = {node: bitsets[int(number)] for node, number in zip(nodes, numbers, strict=True)}
    return two_scores_as_one(with_categories_left(trees, by_split))


def _rounded(
    encode: Callable[[Any], Any], coded: NDArray[Any], zero_is_missing: NDArray[Any], rows: Any
) -> NDArray[np.floating]:
    encoded = encode(rows)
    encoded = np.where(np.abs(encoded) <= _ZERO, 0, encoded)
    encoded[:, coded] = np.trunc(encoded[:, coded])
    values = encoded[:, zero_is_missing]
    encoded[:, zero_is_missing] = np.where(values == 0, np.nan, values)
    return encoded
