"""Distances between groups' sorted scores. Both are exact, and linear after the sort."""

from itertools import combinations
from typing import Any

import numpy as np

from fairness_shap_ext.inputs.messages import warn
from fairness_shap_ext.metrics._rows import Sample, read_samples, warn_if_constant
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.runtime import kernel


def ks_statistic(scores: Any, *, sensitive_features: Any, sample_weight: Any = None) -> float:
    """The Kolmogorov-Smirnov statistic: the largest gap in selection rates at any threshold.

    Parameters
    ----------
    scores : array-like
        One number for each row, or the two columns of a binary ``predict_proba``.
    sensitive_features, sample_weight
        As in `p_rule`.

    Returns
    -------
    float
        ``max_t |F_z(t) - F_z'(t)|`` for the worst pair of groups, from 0 to 1.

    Examples
    --------
    >>> ks_statistic([0.1, 0.5, 0.4, 0.9], sensitive_features=[*"FFMM"])
    0.5
    """
    samples = [s.sorted() for s in read_samples(scores, sensitive_features, sample_weight)]
    warn_if_constant(samples)
    return _worst_gap(samples)


def _worst_gap(samples: list[Sample]) -> float:
    pairs = combinations([(sample.scores, _distribution(sample)) for sample in samples], 2)
    return max(_largest_gap(*first, *second) for first, second in pairs)


@kernel
def _largest_gap(p: Floats, below_p: Floats, q: Floats, below_q: Floats) -> float:
    i = j = 0
    gap = 0.0
    while i < len(p) and j < len(q):
        cut = min(p[i], q[j])
        while i < len(p) and p[i] == cut:
            i += 1
        while j < len(q) and q[j] == cut:
            j += 1
        gap = max(gap, abs(below_p[i] - below_q[j]))
    return gap


def _distribution(sample: Sample) -> Floats:
    """The share of the weight below each row, and a last 1."""
    if sample.weights is None:
        return np.arange(len(sample.scores) + 1.0) / len(sample.scores)
    running = np.cumulative_sum(sample.weights, include_initial=True)
    return np.asarray(running / running[-1])


def dtw_distance(scores: Any, *, sensitive_features: Any, normalize: bool = False) -> float:
    """The dynamic time warping distance between two groups' sorted scores.

    It is the least sum of ``|p_(i) - q_(j)|`` along a path from the two lowest scores to the two
    highest, each step of which advances i, j or both. There is no window and no approximation.

    Parameters
    ----------
    scores, sensitive_features
        As in `ks_statistic`.
    normalize : bool
        Divide each pair's sum by the number of rows in its two groups.

    Returns
    -------
    float
        The distance of the worst pair, in the units of the scores.

    Examples
    --------
    >>> dtw_distance([1, 2, 2, 4, 5], sensitive_features=[*"FFMMM"])
    6.0
    """
    unsorted = read_samples(scores, sensitive_features, None, may_be_soft=False)
    samples = [sample.sorted() for sample in unsorted]
    warn_if_constant(samples)
    distance = max(
        _warp(p, q) / (len(p) + len(q) if normalize else 1)
        for p, q in combinations([sample.scores for sample in samples], 2)
    )
    if distance == 0 and (gap := _worst_gap(samples)) > 0:
        warn(
            "Every group has the same set of scores, as with decisions or a short scale. Warping "
            "ignores how often each occurs, so the distance is 0 although selection rates differ "
            f"by up to {gap:.3g}. Use ks_statistic, or pass finer scores."
        )
    return distance


@kernel
def _warp(p: Floats, q: Floats) -> float:
    """The cheapest way to link every point of a line to one of the other group.

    Links need never cross, so they form a warping path. Sweeping upwards, a point either takes
    its nearest partner, or closes the shortest run that holds as many of each group, within
    which points are linked one to one. Runs nest as brackets do, with either group opening.
    """
    # Each group's unclosed points: the score, the best cost before it, the cost of runs inside.
    open_p, open_q = np.empty((len(p), 3)), np.empty((len(q), 3))
    i = j = depth_p = depth_q = 0
    best = 0.0
    while i < len(p) or j < len(q):
        if j == len(q) or (i < len(p) and p[i] <= q[j]):
            best = _link(p[i], q, j, open_p, depth_p, open_q, depth_q, best)
            i, depth_p, depth_q = i + 1, depth_p + 1, max(depth_q - 1, 0)
        else:
            best = _link(q[j], p, i, open_q, depth_q, open_p, depth_p, best)
            j, depth_q, depth_p = j + 1, depth_q + 1, max(depth_p - 1, 0)
    return best


@kernel
def _link(
    score: float,
    others: Floats,
    n_below: int,
    ours: Floats,
    our_depth: int,
    theirs: Floats,
    their_depth: int,
    best: float,
) -> float:
    ours[our_depth, 0], ours[our_depth, 1], ours[our_depth, 2] = score, best, 0.0
    below, above = others[max(n_below - 1, 0)], others[min(n_below, len(others) - 1)]
    best += min(abs(score - below), abs(score - above))
    if their_depth:
        run = abs(score - theirs[their_depth - 1, 0]) + theirs[their_depth - 1, 2]
        best = min(best, theirs[their_depth - 1, 1] + run)
        if their_depth > 1:
            theirs[their_depth - 2, 2] += run
    return float(best)
