"""Minimise a smoothed problem under linear limits on its means.

Damped Newton steps on an augmented Lagrangian. The problem supplies its own curvature, so a few
steps suffice; and limits that cannot be met only bend, where SLSQP's steps would run wild.
"""

import numpy as np
from scipy.optimize import nnls

from fairness_shap_ext.mitigation.solvers.smoothing import Point, Smoothed
from fairness_shap_ext.shapley.problem import Floats

_PENALTY = 100.0
_MAX_MULTIPLIER = 20.0
_MAX_STEPS = 30
_TOLERANCE = 1e-5  # in the loss


def minimise(
    problem: Smoothed, matrix: Floats, limits: Floats, point: Point, slack: Floats
) -> Point:
    """Descend from `point` until ``matrix @ means <= limits + slack`` and the gains are small."""
    shift = np.zeros(len(limits))  # the multipliers, over the penalty
    damping = 1e-3

    def merit(at: Point) -> float:
        missed = np.maximum(matrix @ at.means - limits + shift, 0)
        return at.loss + _PENALTY / 2 * float(missed @ missed)

    for _ in range(_MAX_STEPS):
        gradient, jacobian, hessian = problem.derivatives(point)
        excess = matrix @ point.means - limits + shift
        nearest = np.argsort(-excess)[: 4 * len(gradient) + 100]
        slopes, before = matrix[nearest] @ jacobian, merit(point)
        while damping < 1e3:
            damped = hessian + damping * np.eye(len(gradient))
            step, multipliers = _step(gradient, damped, slopes, excess[nearest])
            moved = problem.at(point.weights + step.reshape(point.weights.shape), point.softness)
            if (gain := before - merit(moved)) > -_TOLERANCE / 10:
                break
            damping *= 6
        else:
            break
        point, damping = moved, max(damping / 4, 1e-4)
        has_settled = step @ hessian @ step < 4 * _TOLERANCE or gain < _TOLERANCE
        is_within = (matrix @ point.means <= limits + slack).all()
        if has_settled and (is_within or shift.max() >= _MAX_MULTIPLIER / _PENALTY):
            break
        shift = np.zeros(len(limits))
        shift[nearest] = np.minimum(multipliers, _MAX_MULTIPLIER) / _PENALTY
    return point


def _step(
    gradient: Floats, hessian: Floats, slopes: Floats, excess: Floats
) -> tuple[Floats, Floats]:
    """Minimise ``g.d + d.H.d / 2 + penalty * |max(excess + slopes.d, 0)|**2 / 2``, by its dual."""
    strengths, directions = np.linalg.eigh(hessian)
    root = directions / np.sqrt(strengths.clip(1e-9))  # root @ root.T inverts the Hessian
    matrix = np.vstack([(slopes @ root).T, np.eye(len(excess)) / np.sqrt(_PENALTY)])
    target = np.append(-gradient @ root, np.sqrt(_PENALTY) * excess)
    multipliers = nnls(matrix, target, maxiter=50 * len(excess))[0]
    return -root @ ((gradient + multipliers @ slopes) @ root), multipliers
