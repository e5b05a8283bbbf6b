"""The direct solver's problem, with decisions softened so that it has gradients."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize

from fairness_shap_ext.mitigation.bounds import Goal
from fairness_shap_ext.mitigation.training import Training
from fairness_shap_ext.shapley.problem import Floats

Singles = NDArray[np.float32]

_RIDGE = 1e-5
_WEIGHT_LIMIT = 50.0
_LOSS_SCALE = 30.0  # brings the curvature near 1, which is SLSQP's first guess
_EXCESS_SCALE = 10.0
_MAX_ROWS = 2**16  # beyond this, large cells are thinned; the hard check sees every row


class Smoothed:
    """``s = softmax((logits + weights.T @ columns) / softness)``, with the first logit at 0.

    For decisions the loss is ``-mean(gains * s)``. For probabilities it is the divergence of s
    from what it is at weights of 0.
    """

    def __init__(self, training: Training, columns: Floats, gains: Floats | None) -> None:
        cells = _thinned(training.rates.cells)
        rows = cells.indices
        self._spans = [slice(*ends) for ends in pairwise(cells.indptr)]
        self._cell_shares = training.rates.cell_shares
        self._in_cell = cells.data.astype(np.float32)
        self._in_all = (cells.data * np.repeat(self._cell_shares, np.diff(cells.indptr))).astype(
            np.float32
        )
        self._logits = np.array(training.calibrated[rows].T, np.float32, order="C")
        self._columns = columns.take(rows, axis=1).astype(np.float32)
        self._gains = (
            None if gains is None else np.array(gains[rows].T, np.float32, order="C") * self._in_all
        )
        self._last: tuple[bytes, float, Singles, Singles] | None = None

    def solve(self, goal: Goal, limits: Floats, start: Floats, softness: float) -> Floats:
        """The weights, (columns, classes - 1), of least loss with ``matrix @ means <= limits``."""
        matrix, constant = self._on_free_classes(goal)
        target = _softmax(self._logits / np.float32(softness)) if self._gains is None else None

        def slack(flat: Floats) -> Floats:
            return _EXCESS_SCALE * np.asarray(
                limits - constant - matrix @ self._means(flat, softness)
            )

        def slopes(flat: Floats) -> Floats:
            return -_EXCESS_SCALE * np.asarray(matrix @ self._jacobian(flat, softness))

        result = minimize(
            self._loss,
            start.ravel(),
            (softness, target),
            method="SLSQP",
            jac=lambda flat, *fixed: self._gradient(flat, *fixed),
            constraints={"type": "ineq", "fun": slack, "jac": slopes},
            options={"maxiter": 25 + 2 * start.size, "ftol": 2e-4 if target is None else 1e-5},
        )
        weights = np.clip(np.nan_to_num(result.x), -_WEIGHT_LIMIT, _WEIGHT_LIMIT)
        return np.asarray(weights.reshape(start.shape))

    def excess(self, goal: Goal, weights: Floats, softness: float) -> Floats:
        matrix, constant = self._on_free_classes(goal)
        return np.asarray(matrix @ self._means(weights.ravel(), softness) + constant - goal.limits)

    def _on_free_classes(self, goal: Goal) -> tuple[Floats, Floats]:
        """The first class's mean is 1 less the others'."""
        by_class = goal.dense.reshape(len(goal.limits), len(self._spans), -1)
        matrix = (by_class[..., 1:] - by_class[..., :1]).reshape(len(by_class), -1)
        return matrix, by_class[..., 0].sum(axis=1)

    def _soft(self, flat: Floats, softness: float) -> tuple[Singles, Singles]:
        """The scaled logits and their softmax. SLSQP asks for several things at each point."""
        if self._last is None or self._last[:2] != (flat.tobytes(), softness):
            weights = np.clip(flat, -1e4, 1e4).reshape(len(self._columns), -1).astype(np.float32)
            logits = (self._logits + weights.T @ self._columns) * np.float32(1 / softness)
            self._last = flat.tobytes(), softness, logits, _softmax(logits)
        return self._last[2:]

    def _means(self, flat: Floats, softness: float) -> Floats:
        soft = self._soft(flat, softness)[1]
        return np.concatenate(
            [soft[:, s] @ self._in_cell[s] for s in self._spans], dtype=np.float64
        )

    def _jacobian(self, flat: Floats, softness: float) -> Floats:
        """Of the means: (cells * free classes, columns * free classes)."""
        soft = self._soft(flat, softness)[1]
        n_free = len(soft)
        result = np.empty((len(self._spans), n_free, len(self._columns), n_free))
        for moved in range(n_free):
            slopes = -soft
            slopes[moved] += 1
            slopes *= soft[moved] * self._in_cell
            for cell, span in enumerate(self._spans):
                result[cell, moved] = self._columns[:, span] @ slopes[:, span].T
        return result.reshape(-1, flat.size) / softness

    def _loss(self, flat: Floats, softness: float, target: Singles | None) -> float:
        logits, soft = self._soft(flat, softness)
        if target is None:
            assert self._gains is not None
            loss = -(self._gains * soft).sum()
        else:
            spent = np.logaddexp.reduce(logits, axis=0, initial=0) - (target * logits).sum(axis=0)
            loss = softness * (spent * self._in_all).sum(dtype=np.float64)
        return _LOSS_SCALE * (float(loss) + _RIDGE * float(flat @ flat))

    def _gradient(self, flat: Floats, softness: float, target: Singles | None) -> Floats:
        soft = self._soft(flat, softness)[1]
        if target is None:
            assert self._gains is not None
            by_logit = (
                soft * ((self._gains * soft).sum(axis=0) - self._gains) / np.float32(softness)
            )
        else:
            by_logit = (soft - target) * self._in_all
        return _LOSS_SCALE * ((self._columns @ by_logit.T).ravel() + 2 * _RIDGE * flat)


def _softmax(logits: Singles) -> Singles:
    """The free classes' shares, (classes - 1, rows)."""
    if len(logits) == 1:
        return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits))
    top = logits.max(axis=0, initial=0)
    powers = np.exp(np.maximum(logits - top, -30))  # smaller powers would be slow denormals
    return np.asarray(powers / (powers.sum(axis=0) + np.exp(-np.minimum(top, 30))))


def _thinned(cells: sparse.csr_array) -> sparse.csr_array:
    sizes = np.diff(cells.indptr)
    if cells.nnz <= _MAX_ROWS:
        return cells
    kept_share = np.repeat(np.clip(_MAX_ROWS / cells.nnz, 8_192 / sizes.clip(1), None), sizes)
    kept = cells.copy()
    kept.data *= np.random.default_rng(0).random(cells.nnz) < kept_share
    kept.eliminate_zeros()
    kept.data /= np.repeat(kept.sum(axis=1), np.diff(kept.indptr))
    return kept
