"""The one tree format that every adapter targets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class TreeEnsemble:
    """Binary trees whose leaf values add up to a model's score.

    The nodes of all trees share one numbering. A row goes left where its encoded value is
    ``<= threshold``; a model that splits on ``<`` passes the next number below its own.

    Attributes
    ----------
    roots, outputs : ndarray of shape (trees,)
        Each tree's first node, and the score that it adds to. `outputs` is None where every
        leaf adds to every score.
    left, right : ndarray of shape (nodes,)
        Children; -1 at a leaf.
    feature, threshold, missing_left : ndarray of shape (nodes,)
        The column that a node reads, where it cuts, and whether NaN goes left.
    value : ndarray of shape (nodes,), or (nodes, scores) where `outputs` is None
        What a leaf adds.
    intercept : ndarray of shape (scores,)
        Where each score starts. Two classes share one score, which is the second's.
    link : {"logistic", "identity"}
        Whether the scores are margins that the sigmoid or softmax turns into probabilities, or
        are probabilities already.
    encode : callable
        Turns rows into the 2-D float array that the trees read, rounded as the model rounds
        them, with NaN for missing values and whole-number codes for categories.
    categories_right : mapping, optional
        For each categorical node, the codes that go right; its threshold is not read.
    margin_scale : float
        The model's own margin is this multiple of the scores, where it is not the log-odds.
    """

    roots: NDArray[np.integer]
    outputs: NDArray[np.integer] | None
    left: NDArray[np.integer]
    right: NDArray[np.integer]
    feature: NDArray[np.integer]
    threshold: NDArray[np.floating]
    missing_left: NDArray[np.bool_]
    value: NDArray[np.floating]
    intercept: NDArray[np.floating]
    link: Literal["logistic", "identity"]
    encode: Callable[[Any], NDArray[np.floating]]
    categories_right: Mapping[int, NDArray[np.integer]] = field(default_factory=dict)
    margin_scale: float = 1.0
