"""Land hard decisions inside a bound that single people's decisions step over.

In a small group the rate moves in jumps, which no smooth problem sees. Along a line of weights
the jumps can be listed exactly, so each move takes the best point of one line.
"""

import numpy as np

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.mitigation.bounds import Goal
from fairness_shap_ext.mitigation.training import Training
from fairness_shap_ext.shapley.problem import Floats

_MAX_MOVES = 200
_PATIENCE = 40  # lines in a row that give nothing
_MAX_VALUES = 2**18  # flips times inequalities, along one line


def nudge(
    training: Training, goal: Goal, columns: Floats, weights: Floats, levers: Floats
) -> Floats:
    """Weights that miss the goal by less. Each of `levers` moves about one cell's mean alone."""
    random = np.random.default_rng(training.seed)
    cells, matrix = training.rates.cells.tocsc(), goal.on_free_classes[0] / goal.room[:, None]
    # What one row adds to each inequality, by its cell and class; the first class adds nothing.
    effects = np.pad(
        matrix.T.reshape(cells.shape[0], training.n_logits, -1), [(0, 0), (1, 0), (0, 0)]
    )
    most = max(_MAX_VALUES // len(matrix), 16)

    idle = 0
    for _ in range(_MAX_MOVES):
        logits = training.inputs.logits + columns.T @ weights
        excess = goal.excess(training.rule.outputs(logits)) / goal.room
        pull = -np.maximum(excess - 1e-9, 0) @ matrix
        if not pull.any() or idle == _PATIENCE:
            break
        # One mean that should move, and ever more of the others as lines keep failing.
        wanted = random.normal(size=len(pull)) * (idle > 4) * idle / _PATIENCE
        chosen = random.choice(len(pull), p=np.abs(pull) / np.abs(pull).sum())
        wanted[chosen] = np.sign(pull[chosen])
        direction = (levers @ wanted).reshape(weights.shape)
        rows, old, new, steps = _flips(logits - training.rule.cut, columns.T @ direction, most)
        shares = cells[:, rows].tocoo()  # a row may lie in several cells
        cell, flip = shares.coords
        changes = np.zeros((len(rows), len(matrix)))
        moved = effects[cell, new[flip]] - effects[cell, old[flip]]
        np.add.at(changes, flip, shares.data[:, None] * moved)
        misses = (np.maximum(excess + np.cumsum(changes, axis=0), 0) ** 2).sum(axis=1)[:-1]
        misses[np.diff(steps) <= 1e-9 * steps[1:]] = np.inf  # tied rows flip together
        idle += 1
        if len(misses) and misses.min() < (np.maximum(excess, 0) ** 2).sum() - 1e-12:
            best = int(misses.argmin())
            weights, idle = weights + steps[best : best + 2].mean() * direction, 0
    return weights


def _flips(logits: Floats, slopes: Floats, most: int) -> tuple[Indices, Indices, Indices, Floats]:
    """The first rows to change class along a line: each one's classes, and how far along."""
    logits, slopes = (np.pad(part, [(0, 0), (1, 0)]) for part in (logits, slopes))
    rows, old = np.arange(len(logits)), logits.argmax(axis=1)
    behind, gaining = logits[rows, old, None] - logits, slopes - slopes[rows, old, None]
    distances = np.divide(
        behind, gaining, out=np.full_like(behind, np.inf), where=gaining > 1e-6 * gaining.max()
    )
    new = distances.argmin(axis=1)
    steps = distances[rows, new]
    first = np.argpartition(steps, min(most, len(steps) - 1))[:most]
    first = first[np.argsort(steps[first])]
    first = first[np.isfinite(steps[first])]
    return first, old[first], new[first], steps[first]
