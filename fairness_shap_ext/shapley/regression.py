"""Shapley values as the weighted least-squares fit of an additive model to coalitions' worths.

A coalition of s players out of k has the weight ``1 / (C(k, s) s (k - s))``. The normal matrix is
then known, and the fit that sums to the total T is

    phi_j = T / k + sum_s k / (s (k - s)) * E[(z_j - s / k) v(S) : |S| = s],

where z marks the members of S. Unlike a fit with a sampled normal matrix, that is unbiased. Each
coalition is scored with its complement. Single players are all scored and fitted first, which is
exact where features interact at most in pairs. One coalition of every other size then estimates
the fit to the residual.
"""

import numpy as np

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.evaluator import Evaluator
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.runtime import kernel
from fairness_shap_ext.shapley.walks import Walks


@kernel
def _n_coalitions(length: int) -> int:
    return 2 * length - 3 if length > 1 else 0


@kernel
def _window(coalition: int, length: int) -> tuple[int, int]:
    """A coalition is a run of the order, read as a circle: its start and its size."""
    if coalition < length:
        return coalition, 1
    size = coalition - length + 2
    return int(size * 0.618 * length) % length, size  # spread out, so that they overlap less


@kernel
def _sources(walks: Walks, first: int, stop: int) -> Indices:
    """The pool row that each player is taken from, (players, hybrids), for these coalitions."""
    rows, backgrounds, steps, lengths, _ = walks
    result = np.empty((steps.shape[1], 2 * (stop - first)), np.intp)
    passed = 0
    for walk in range(len(rows)):
        length = lengths[walk]
        for coalition in range(max(first - passed, 0), min(_n_coalitions(length), stop - passed)):
            start, size = _window(coalition, length)
            hybrid = 2 * (passed + coalition - first)
            for position in range(steps.shape[1]):
                ours, theirs = rows[walk], backgrounds[walk]
                if position - start + length * (position < start) >= size:
                    ours, theirs = theirs, ours
                result[steps[walk, position], hybrid] = ours
                result[steps[walk, position], hybrid + 1] = theirs
        passed += _n_coalitions(length)
    return result


def outputs(model: Evaluator, walks: Walks) -> Floats:
    """Score every coalition and its complement. With many players, one draw fills many batches."""
    count, size = int(np.maximum(2 * walks.lengths - 3, 0).sum()), model.batch_rows
    spans = ((first, min(first + size, count)) for first in range(0, count, size))
    return np.concatenate([model.hybrids(_sources(walks, *span)) for span in spans])


@kernel
def fit(walks: Walks, outputs: Floats, ends: Floats) -> Floats:
    """Each draw's coefficients, (draws, scores, players), from its `outputs`."""
    rows, backgrounds, steps, lengths, _ = walks
    credits = np.zeros((len(rows), ends.shape[1], steps.shape[1]))
    first_fit = np.empty(steps.shape[1])
    first = 0
    for walk in range(len(rows)):
        length = lengths[walk]
        for score in range(ends.shape[1] if length else 0):
            total = ends[rows[walk], score] - ends[backgrounds[walk], score]
            first_fit[:] = 0.0
            for coalition in range(_n_coalitions(length)):
                hybrid = first + 2 * coalition
                worth = (outputs[hybrid, score] - outputs[hybrid + 1, score] + total) / 2
                if coalition < length:
                    first_fit[coalition] = worth
                    if length == 2:  # the other player is this one's complement
                        first_fit[1] = total - worth
                    continue
                start, size = _window(coalition, length)
                worth -= (total - first_fit.sum()) * size / length
                for member in range(start, start + size):
                    worth -= first_fit[member % length]
                worth *= length / (size * (length - size))
                for position in range(length):
                    inside = position - start + length * (position < start) < size
                    credits[walk, score, steps[walk, position]] += (inside - size / length) * worth
            rest = (total - first_fit.sum()) / length
            for position in range(length):
                credits[walk, score, steps[walk, position]] += first_fit[position] + rest
        first += 2 * _n_coalitions(length)
    return credits
