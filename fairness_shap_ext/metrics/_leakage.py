"""How well a model's outputs give away the sensitive attribute."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from scipy.signal import lfilter

from fairness_shap_ext.inputs.messages import listing, require_number
from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.metrics._rows import Sample, read_samples, warn_if_constant
from fairness_shap_ext.shapley.problem import Floats

MAX_GROUPS = 100
_MAX_BINS = 4_096
_PRIOR_ROWS = 1.0  # pull a bin's beliefs towards the groups' sizes
_BOOSTED_ROWS = 20_000  # that the default attacker of several outputs learns from


def leakage(
    scores: Any,
    *,
    sensitive_features: Any,
    sample_weight: Any = None,
    attacker: Any = None,
    n_folds: int = 5,
    random_state: int | None = 0,
) -> float:
    """The AUC with which a cross-validated attacker tells two groups apart by their outputs.

    Parameters
    ----------
    scores : array-like
        The model's outputs: scores, decisions as numbers, or a column for each class.
    sensitive_features, sample_weight
        As in `p_rule`. At most 100 groups, each with a row for every fold.
    attacker : scikit-learn classifier, optional
        Cloned for each fold. Default: for one score, a smoothed histogram of its quantiles,
        which needs no monotone relation; for several, boosted trees.
    n_folds : int
        Folds, stratified by group. A pair's AUC is the mean over them.
    random_state : int or None
        Seeds the folds.

    Returns
    -------
    float
        The AUC of the worst pair: about 0.5 where nothing is revealed, and 1 where all is.

    Examples
    --------
    >>> leakage([0.2] * 10 + [0.7] * 10, sensitive_features=["F"] * 10 + ["M"] * 10)
    1.0
    """
    require_number("n_folds", n_folds, 2, 100, whole=True)
    if random_state is not None:
        require_number("random_state", random_state, 0, whole=True)
    if attacker is not None and not hasattr(attacker, "predict_proba"):
        raise TypeError(
            f"attacker is a {type(attacker).__name__}. Pass a classifier with predict_proba."
        )
    samples = read_samples(scores, sensitive_features, sample_weight, may_be_soft=False)
    if len(samples) > MAX_GROUPS:
        raise ValueError(
            f"sensitive_features has {len(samples):,} groups; leakage takes {MAX_GROUPS}. "
            "Merge the rare ones."
        )
    if small := [sample.group for sample in samples if len(sample.scores) < n_folds]:
        raise ValueError(
            f"The groups {listing(small)} have fewer rows than the {n_folds} folds. Merge them "
            "with others, or lower n_folds."
        )
    warn_if_constant(samples)
    random = np.random.default_rng(random_state)
    folds = [random.permutation(len(sample.scores)) % n_folds for sample in samples]
    if attacker is None and samples[0].scores.shape[1] == 1:
        aucs = _histogram_attack(samples, folds, n_folds)
    else:
        aucs = _classifier_attack(samples, folds, n_folds, attacker, random)
    return float(np.mean(list(aucs), axis=0).max())


def _histogram_attack(
    samples: list[Sample], folds: list[Indices], n_folds: int
) -> Iterator[list[float]]:
    """Each fold's AUC for each pair. Rows are read once; the rest works on their counts."""
    edges = _bin_edges(np.concatenate([sample.scores[:, 0] for sample in samples]))
    n_bins = len(edges) + 1
    counts = np.empty((n_folds, len(samples), n_bins))
    for group, (sample, fold) in enumerate(zip(samples, folds, strict=True)):
        cells = fold * n_bins + np.searchsorted(edges, sample.scores[:, 0], side="right")
        counts[:, group] = np.bincount(cells, sample.weights, n_folds * n_bins).reshape(n_folds, -1)
    counts *= sum(map(len, folds)) / counts.sum()
    widths = [0.0, *3.0 ** np.arange(np.log(n_bins) / np.log(3))]
    smoothed = [_smoothed(counts, width) for width in widths]
    for held in range(n_folds):
        seen = np.arange(n_folds) != held
        best = max(smoothed, key=lambda smooth: _inner_fit(smooth[seen], counts[seen]))
        beliefs = _beliefs(best[seen].sum(axis=0))
        yield [
            _auc(beliefs[a] / beliefs[b], counts[held, a], counts[held, b])
            for a, b in combinations(range(len(samples)), 2)
        ]


def _bin_edges(scores: Floats) -> Floats:
    """The lower edge of every bin but the first: each distinct score, or else quantiles."""
    ordered = np.sort(scores)
    most = min(max(len(ordered) // 4, 16), _MAX_BINS)
    edges = ordered[1:][ordered[1:] != ordered[:-1]]
    if len(edges) >= most:  # the next score up, so that a mass of ties closes its bin
        above = np.searchsorted(edges, ordered[np.arange(most) * len(ordered) // most], "right")
        edges = np.unique(edges[np.minimum(above, len(edges) - 1)])
    return np.asarray(edges)


def _smoothed(counts: Floats, width: float) -> Floats:
    """Each bin's count plus its neighbours', which fade with the distance."""
    if not width:
        return counts
    fading = [1.0, -np.exp(-1 / width)]
    upwards, downwards = lfilter([1.0], fading, counts), lfilter([1.0], fading, counts[..., ::-1])
    return np.asarray(upwards + downwards[..., ::-1] - counts)


def _beliefs(counts: Floats) -> Floats:
    """P(group | bin), from counts of shape (..., groups, bins)."""
    sizes = counts.sum(axis=-1, keepdims=True) + _PRIOR_ROWS
    counts = counts + _PRIOR_ROWS * sizes / sizes.sum(axis=-2, keepdims=True)
    return np.asarray(counts / counts.sum(axis=-2, keepdims=True))


def _inner_fit(smoothed: Floats, counts: Floats) -> float:
    """The log-likelihood of each training fold under the others; the held fold has no say."""
    others = np.maximum(smoothed.sum(axis=0) - smoothed, 0)
    return float(np.vdot(counts, np.log(_beliefs(others))))


def _classifier_attack(
    samples: list[Sample],
    folds: list[Indices],
    n_folds: int,
    attacker: Any,
    random: np.random.Generator,
) -> Iterator[list[float]]:
    from sklearn.base import clone
    from sklearn.ensemble import HistGradientBoostingClassifier

    most = None
    if attacker is None:
        most, seed = _BOOSTED_ROWS // len(samples), int(random.integers(2**31))
        attacker = HistGradientBoostingClassifier(
            learning_rate=0.2, max_iter=30, max_depth=4, early_stopping=False, random_state=seed
        )
    for held in range(n_folds):
        seen = [random.permutation(np.flatnonzero(fold != held))[:most] for fold in folds]
        inputs, weights = zip(*map(_some, samples, seen), strict=True)
        groups = np.repeat(np.arange(len(samples)), [*map(len, seen)])
        options = {} if samples[0].weights is None else {"sample_weight": np.concatenate(weights)}
        fitted = clone(attacker).fit(np.vstack(inputs), groups, **options)
        inputs, weights = zip(
            *map(_some, samples, [np.flatnonzero(fold == held) for fold in folds]), strict=True
        )
        beliefs = [fitted.predict_proba(rows) + np.finfo(np.float32).tiny for rows in inputs]
        yield [
            _auc(
                np.concatenate([beliefs[g][:, a] / beliefs[g][:, b] for g in (a, b)]),
                np.append(weights[a], 0 * weights[b]),
                np.append(0 * weights[a], weights[b]),
            )
            for a, b in combinations(range(len(samples)), 2)
        ]


def _some(sample: Sample, rows: Indices) -> tuple[Floats, Floats]:
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights[rows]
    return sample.scores[rows], weights


def _auc(odds: Floats, first: Floats, second: Floats) -> float:
    """The chance that a row of the first group has the higher odds; a tie counts half."""
    rank = np.unique(odds, return_inverse=True)[1]
    ours, theirs = np.bincount(rank, first), np.bincount(rank, second)
    return float((ours / ours.sum()) @ (np.cumsum(theirs) - theirs / 2) / theirs.sum())
