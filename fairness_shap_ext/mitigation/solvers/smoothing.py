"""The direct solver's problem, with decisions softened so that it has gradients."""

from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fairness_shap_ext.mitigation.training import Training
from fairness_shap_ext.shapley.problem import Floats

Singles = NDArray[np.float32]

_RIDGE = 1e-5
_MAX_ROWS = 2**16  # beyond this, large cells are thinned; the hard check sees every row


@dataclass(frozen=True)
class Point:
    weights: Floats  # (columns, free classes)
    softness: float
    shifts: Singles  # (free classes, rows), as is `soft`
    soft: Singles
    loss: float
    means: Floats  # (cells * free classes,)


class Smoothed:
    """``s = softmax((logits + weights.T @ columns) / softness)``, with the first logit at 0.

    For decisions the loss is ``-mean(gains * s)``. For probabilities it is ``KL(s || s0)``, where
    s0 is s at weights of 0.
    """

    def __init__(self, training: Training, columns: Floats, gains: Floats | None) -> None:
        cells = _thinned(training.rates.cells)
        rows = cells.indices
        in_all = cells.data * np.repeat(training.rates.cell_shares, np.diff(cells.indptr))
        self._spans = [slice(*ends) for ends in pairwise(cells.indptr)]
        self._in_cell, self._in_all = cells.data.astype(np.float32), in_all.astype(np.float32)
        self._logits = training.calibrated.take(rows, axis=0).T.astype(np.float32, "C")
        self._columns = columns.take(rows, axis=1).astype(np.float32)
        self._gains = None
        # How fast the gain of a decision grows with its logit, near the cut-off.
        self._slope = 1.0
        if gains is not None:
            self._gains = (gains.take(rows, axis=0).T * in_all).astype(np.float32, "C")
            self._slope = training.rule.threshold * (1 - training.rule.threshold)

    def at(self, weights: Floats, softness: float) -> Point:
        shifts = np.dot(weights.T.astype(np.float32), self._columns)
        logits = (self._logits + shifts) * np.float32(1 / softness)
        soft = _softmax(logits)
        if self._gains is None:  # less a term that the weights do not move
            spent = (soft * shifts).sum(axis=0, dtype=np.float64)
            spent -= softness * np.logaddexp.reduce(logits, axis=0, initial=0, dtype=np.float64)
            loss = float(spent @ self._in_all)
        else:
            loss = -float(np.vdot(self._gains, soft))
        means = np.concatenate([soft[:, s] @ self._in_cell[s] for s in self._spans], dtype=float)
        return Point(
            weights, softness, shifts, soft, loss + _RIDGE * float((weights**2).sum()), means
        )

    def derivatives(self, point: Point) -> tuple[Floats, Floats, Floats]:
        """The loss's gradient, the Jacobian of the means, and the curvature near an optimum."""
        soft, size = point.soft, point.weights.size
        gains = -point.shifts * self._in_all if self._gains is None else self._gains
        by_logit = soft * ((gains * soft).sum(axis=0) - gains) / point.softness
        gradient = (self._columns @ by_logit.T + 2 * _RIDGE * point.weights).ravel()

        jacobian = np.empty((len(self._spans), len(soft), *point.weights.shape))
        curvature = np.empty(point.weights.shape * 2)
        for j, k in combinations_with_replacement(range(len(soft)), 2):
            slopes = soft[j] * (int(j == k) - soft[k])
            in_cell = slopes * self._in_cell
            for cell, span in enumerate(self._spans):
                part = self._columns[:, span] @ in_cell[span]
                jacobian[cell, j, :, k] = jacobian[cell, k, :, j] = part
            block = (self._columns * (slopes * self._in_all)) @ self._columns.T
            curvature[:, j, :, k] = curvature[:, k, :, j] = block
        hessian = curvature.reshape(size, size) * self._slope / point.softness
        return (
            gradient,
            jacobian.reshape(-1, size) / point.softness,
            hessian + 2 * _RIDGE * np.eye(size),
        )


def _softmax(logits: Singles) -> Singles:
    """The free classes' shares, (classes - 1, rows)."""
    if len(logits) == 1:
        return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits))
    top = logits.max(axis=0, initial=0)
    powers = np.exp(np.maximum(logits - top, -25))  # smaller powers would make slow denormals
    return np.asarray(powers / (powers.sum(axis=0) + np.exp(-np.minimum(top, 25))))


def _thinned(cells: sparse.csr_array) -> sparse.csr_array:
    sizes = np.diff(cells.indptr)
    if cells.nnz <= _MAX_ROWS:
        return cells
    kept_share = np.repeat(np.maximum(_MAX_ROWS / cells.nnz, 8_192 / sizes.clip(1)), sizes)
    kept = cells.copy()
    kept.data *= np.random.default_rng(0).random(cells.nnz) < kept_share
    kept.eliminate_zeros()
    kept.data /= np.repeat(kept.sum(axis=1), np.diff(kept.indptr))
    return kept
