"""Plain Monte Carlo on the native model. Nothing here is the library's."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Score = Callable[[np.ndarray], np.ndarray]
_BATCH = 2**15


@dataclass(frozen=True)
class Reference:
    values: np.ndarray  # (contrasts, features)
    std_error: float  # the largest

    def error(self, estimates: list[np.ndarray]) -> float:
        """The largest absolute error of an estimate, averaged over the seeds."""
        return float(np.mean([np.abs(values - self.values).max() for values in estimates]))


def contrast_weights(groups: np.ndarray) -> np.ndarray:
    """(contrasts, groups): the first of two groups less the second, or each less the rest."""
    sizes = np.bincount(groups)
    weights = -sizes / (sizes.sum() - sizes[:, None])
    np.fill_diagonal(weights, 1)
    return weights[:1] if len(sizes) == 2 else weights


def gaps(local: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """From each row's values to each contrast's."""
    means = [local[groups == group].mean(axis=0, dtype=float) for group in np.unique(groups)]
    return contrast_weights(groups) @ means


def monte_carlo(
    score: Score, X: np.ndarray, groups: np.ndarray, background: np.ndarray, n_draws: int
) -> Reference:
    """Each draw gives every group one row, and all of them one background row and one order."""
    rng, weights = np.random.default_rng(0), contrast_weights(groups)
    members = [X[groups == group] for group in np.unique(groups)]
    size = min(n_draws, _BATCH)
    total, squares, drawn = 0.0, 0.0, 0
    while drawn < n_draws:
        others, orders = _pick(rng, background, size), _orders(rng, size, X.shape[1])
        each = [_contributions(score, _pick(rng, rows, size), others, orders) for rows in members]
        draws = np.tensordot(weights, each, 1)
        total, squares = total + draws.sum(axis=1), squares + (draws**2).sum(axis=1)
        drawn += size
    variance = squares / drawn - (total / drawn) ** 2
    return Reference(total / drawn, float(np.sqrt(variance.max() / drawn)))


def independent_evaluations(
    score: Score, X: np.ndarray, groups: np.ndarray, std_error: float, n_draws: int
) -> float:
    """What equally many independent draws for each group need, for this largest standard error.

    The figure follows from the measured variance of a draw. A draw scores one hybrid for each
    feature but the last; each row of X is scored once.
    """
    rng, variances = np.random.default_rng(0), []
    for group in np.unique(groups):
        rows, others = _pick(rng, X[groups == group], n_draws), _pick(rng, X, n_draws)
        orders = _orders(rng, n_draws, X.shape[1])
        variances.append(_contributions(score, rows, others, orders).var(axis=0))
    needed = (contrast_weights(groups) ** 2 @ variances).max() / std_error**2
    return float(needed * len(variances) * (X.shape[1] - 1) + len(X))


def _pick(rng: np.random.Generator, rows: np.ndarray, size: int) -> np.ndarray:
    return rows[rng.integers(len(rows), size=size)]


def _orders(rng: np.random.Generator, size: int, n_features: int) -> np.ndarray:
    return rng.random((size, n_features)).argsort(axis=1)


def _contributions(
    score: Score, rows: np.ndarray, others: np.ndarray, orders: np.ndarray
) -> np.ndarray:
    """How the score moves as each feature, in order, changes from `others` to `rows`."""
    hybrids, changes, draws = others.copy(), np.zeros(rows.shape), np.arange(len(rows))
    current = np.array(score(hybrids), float)
    for features in orders.T:
        moved = draws[rows[draws, features] != others[draws, features]]
        hybrids[moved, features[moved]] = rows[moved, features[moved]]
        after = score(hybrids[moved])
        changes[moved, features[moved]] = after - current[moved]
        current[moved] = after
    return changes
