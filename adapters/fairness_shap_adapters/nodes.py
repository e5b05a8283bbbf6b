"""Steps that the tree parsers share, on their way to a `TreeEnsemble`."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairness_shap_ext.models import TreeEnsemble


def linked(sizes: ArrayLike, left: NDArray[Any], right: NDArray[Any]) -> dict[str, Any]:
    """`roots`, `left` and `right`, from children numbered within each tree, and < 0 at a leaf."""
    counts = np.asarray(sizes)
    roots = np.cumsum(counts) - counts
    offset = np.repeat(roots, counts)
    return {
        "roots": roots,
        "left": np.where(left < 0, -1, left + offset),
        "right": np.where(left < 0, -1, right + offset),
    }


def with_categories_left(trees: TreeEnsemble, bitsets: dict[int, NDArray[Any]]) -> TreeEnsemble:
    """Mark the nodes where the codes in a bitset of 32-bit words go left, and others right."""
    swap = np.zeros(len(trees.left), bool)
    swap[list(bitsets)] = True
    return replace(
        trees,
        left=np.where(swap, trees.right, trees.left),
        right=np.where(swap, trees.left, trees.right),
        missing_left=trees.missing_left ^ swap,
        categories_right={
            node: np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little").nonzero()[0]
            for node, words in bitsets.items()
        },
    )


def two_scores_as_one(trees: TreeEnsemble) -> TreeEnsemble:
    """A softmax over two classes is a sigmoid of their difference."""
    if len(trees.intercept) != 2:
        return trees
    if trees.outputs is None:
        value = trees.value[:, 1] - trees.value[:, 0]
    else:
        value = trees.value * np.repeat(
            2 * trees.outputs - 1, np.diff(trees.roots, append=len(trees.left))
        )
    outputs = np.zeros_like(trees.roots)
    return replace(trees, value=value, outputs=outputs, intercept=np.diff(trees.intercept))
