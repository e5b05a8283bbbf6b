"""Walks from a background row to an explained row, one player at a time, and back again."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.runtime import kernel


class Walks(NamedTuple):
    """A walk of k steps has 2(k - 1) hybrids, since both of its ends are already scored.

    For i from 1 to k - 1, the forward hybrids take the first i steps from the row and the rest
    from the background row. The reverse hybrids, which follow them, do the opposite.
    """

    rows: Indices  # (walks,)
    backgrounds: Indices  # (walks,)
    steps: Indices  # (walks, players): those on which the rows differ, in order; then the rest
    lengths: Indices  # (walks,) how many differ
    offsets: Indices  # (walks + 1,) where each walk's hybrids start


def plan(rows: Indices, backgrounds: Indices, orders: Indices, differs: NDArray[np.bool_]) -> Walks:
    """Drop the steps on which both rows agree. `differs` is (players, walks)."""
    return Walks(rows, backgrounds, *_compact(orders, np.ascontiguousarray(differs.T)))


@kernel
def _compact(orders: Indices, differs: NDArray[np.bool_]) -> tuple[Indices, Indices, Indices]:
    n_walks, n_players = orders.shape
    steps = np.empty((n_walks, n_players), np.intp)
    lengths = np.empty(n_walks, np.intp)
    offsets = np.zeros(n_walks + 1, np.intp)
    for walk in range(n_walks):
        front, back = 0, n_players - 1
        for position in range(n_players):
            player = orders[walk, position]
            moves = int(differs[walk, player])
            steps[walk, front] = player  # both are written, as a branch here is unpredictable
            steps[walk, back] = player
            front += moves
            back -= 1 - moves
        lengths[walk] = front
        offsets[walk + 1] = offsets[walk] + 2 * max(front - 1, 0)
    return steps, lengths, offsets


@kernel
def sources(walks: Walks, hybrids: Indices) -> Indices:
    """The pool row that each player is taken from, (players, hybrids), for ascending `hybrids`."""
    rows, backgrounds, steps, lengths, offsets = walks
    result = np.empty((steps.shape[1], len(hybrids)), np.intp)
    walk = 0
    for slot in range(len(hybrids)):
        while offsets[walk + 1] <= hybrids[slot]:
            walk += 1
        taken = hybrids[slot] - offsets[walk] + 1
        early, late = rows[walk], backgrounds[walk]
        if taken >= lengths[walk]:
            taken -= lengths[walk] - 1
            early, late = late, early
        for position in range(steps.shape[1]):
            result[steps[walk, position], slot] = early if position < taken else late
    return result


@kernel
def credit(walks: Walks, outputs: Floats, ends: Floats) -> Floats:
    """Each step's change in output, averaged over both directions: (walks, scores, players).

    `outputs` are the hybrids' and `ends` the pool's.
    """
    rows, backgrounds, steps, lengths, offsets = walks
    credits = np.zeros((len(rows), ends.shape[1], steps.shape[1]))
    for walk in range(len(rows)):
        length = lengths[walk]
        for score in range(ends.shape[1]):
            whole = ends[rows[walk], score] - ends[backgrounds[walk], score]
            forward_before, reverse_before = 0.0, whole
            for position in range(length):
                forward, reverse = whole, 0.0
                if position < length - 1:
                    hybrid = offsets[walk] + position
                    start = ends[backgrounds[walk], score]
                    forward = outputs[hybrid, score] - start
                    reverse = outputs[hybrid + length - 1, score] - start
                change = (forward - forward_before) + (reverse_before - reverse)
                credits[walk, score, steps[walk, position]] = change / 2
                forward_before, reverse_before = forward, reverse
    return credits
