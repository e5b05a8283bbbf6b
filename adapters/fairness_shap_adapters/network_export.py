"""The corrected model's formula, written once for every framework that records tensor graphs."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.models import Blueprint

Network = Callable[[Any], Any]


class Graph(Protocol):
    """Where frameworks differ. `ops` holds the functions that they name alike."""

    ops: Any

    def constant(self, values: NDArray[np.float64]) -> Any: ...

    def floats(self, tensor: Any) -> Any:
        """In the dtype of the constants."""

    def take(self, rows: Any, columns: Sequence[int]) -> Any: ...


def corrected_probabilities(
    blueprint: Blueprint,
    graph: Graph,
    rows: Any,
    base: Network,
    members: Sequence[Network],
    *,
    gives_probabilities: bool,
) -> Any:
    """Record the way from the base model's `rows` to probabilities of shape (rows, classes)."""
    ops, n_logits = graph.ops, len(blueprint.constant)
    logits = _logits(blueprint, ops, graph.floats(base(rows)), gives_probabilities)
    corrected = logits + graph.constant(blueprint.constant)
    if members:
        assert blueprint.centre is not None
        assert blueprint.spread is not None
        parts = [logits] if blueprint.reads_score else []
        if blueprint.columns:
            parts.append(graph.floats(graph.take(rows, blueprint.columns)))
        inputs = ops.concatenate(parts, 1) - graph.constant(blueprint.centre)
        inputs = ops.nan_to_num(inputs / graph.constant(blueprint.spread), 0.0, 0.0, 0.0)
        for member, share in zip(members, blueprint.shares, strict=True):
            shift = ops.reshape(graph.floats(member(inputs)), (-1, n_logits))
            corrected = corrected + shift * share
    return ops.softmax(_with_first_class(ops, corrected), -1)


def _logits(blueprint: Blueprint, ops: Any, scores: Any, gives_probabilities: bool) -> Any:
    assert blueprint.model.raw is not None
    width = np.size(blueprint.model.raw(np.zeros((1, blueprint.n_columns))))
    scores = ops.reshape(scores, (-1, width))
    if width == 1 and not gives_probabilities:
        scores = _with_first_class(ops, scores)
    if blueprint.floor is not None:
        if not gives_probabilities:
            scores = ops.softmax(scores, -1)
        elif width <= 2:  # of two probabilities, the mitigator reads the second
            scores = ops.concatenate([1.0 - scores[:, -1:], scores[:, -1:]], 1)
        scores = ops.log(ops.clip(scores, blueprint.floor, 1.0))
    return scores[:, 1:] - scores[:, :1]


def _with_first_class(ops: Any, logits: Any) -> Any:
    return ops.concatenate([ops.zeros_like(logits[:, :1]), logits], 1)
