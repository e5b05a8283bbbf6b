"""A few plain functions of single features, which tell the groups apart.

They stand in for the boosted model of the group where that has learnt the fitting rows' noise, or
moves the groups too much alike.
"""

import numpy as np

from fairness_shap_ext.mitigation.training import Training
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.trees.boosting import N_BINS, Bins

Term = tuple[int, int, int]  # a row of bins, and the lowest and highest bin of a step in it
SLOPE = -1  # in place of both bins: the term is the feature's value

_MAX_VALUES = 10_000_000  # candidate terms times the rows on which they are compared
_COMMON_BINS = 8  # of each feature, that are tried alone
_CLEAR = 6.0  # the squared z-score that a term needs beyond the best that noise would give


def term_values(terms: list[Term], bins: Bins, edges: list[Floats]) -> Floats:
    """(terms, rows)."""
    values = np.empty((len(terms), bins.shape[1]))
    for own, (row, low, high) in zip(values, terms, strict=True):
        if low == SLOPE:
            own[:] = _bin_values(edges[row])[bins[row]]
        else:
            own[:] = (bins[row] >= low) & (bins[row] <= high)
    return values


def choose_terms(training: Training, bins: Bins, edges: list[Floats], most: int) -> list[Term]:
    """Forward selection, in a least-squares fit of the group within each control.

    The bound needs a lever for each free difference between groups. Any further term must be
    clearly more than noise, since a repair would lean on that too.
    """
    candidates = [term for row in range(len(bins)) for term in _candidates(row, bins[row])]
    groups, n_groups = training.groups, len(training.groups.values)
    rows, controls = training.counted()
    n_sites = (controls.max() + 1) * n_groups
    rows = rows[:: len(rows) * max(len(candidates), n_sites) // _MAX_VALUES + 1]
    roots = np.sqrt(training.weights[rows])
    known = groups.membership
    member = np.eye(n_groups)[groups.codes[rows]] if known is None else known[rows]
    strata = [(controls[rows] == control) * roots for control in np.unique(controls[rows])]
    misses = np.vstack([(member - np.average(member, 0, s**2)).T * s for s in strata])
    fewest = len(strata) * (n_groups - 1)

    columns = term_values(candidates, bins[:, rows], edges) * roots
    sizes = np.linalg.norm(columns, axis=1)
    direction = roots
    chosen: list[Term] = []
    while len(chosen) < most:
        direction = direction / np.linalg.norm(direction)
        for part in (columns, misses):
            part -= np.outer(part @ direction, direction)
        # With weights or a rare group, only the rows' own misses give a true variance.
        squares = (columns @ misses.T) ** 2 / (columns**2 @ misses.T**2 + 1e-300)
        squares[np.linalg.norm(columns, axis=1) <= 1e-6 * sizes] = 0
        best = int(squares.max(axis=1).argmax())
        needed = 0 if len(chosen) < fewest else 2 * np.log(squares.size) + _CLEAR
        if squares[best].max() <= needed:
            break
        chosen.append(candidates[best])
        direction = columns[best]
    return chosen


def _candidates(row: int, bins: Bins) -> list[Term]:
    counts = np.bincount(bins, minlength=N_BINS + 1)
    common = np.argsort(-counts, kind="stable")[:_COMMON_BINS]
    alone = [(row, found, found) for found in common.tolist() if counts[found] > len(bins) / 20]
    return [(row, SLOPE, SLOPE), (row, 0, int(np.median(bins))), *alone]


def _bin_values(cuts: Floats) -> Floats:
    """Each bin's middle, from -1 to 1; 0 for a missing value."""
    values = np.zeros(N_BINS + 1)
    if len(cuts) > 1:
        ends = np.concatenate([cuts[:1], cuts, cuts[-1:]])
        values[: len(cuts) + 1] = (ends[:-1] + ends[1:] - cuts[0] - cuts[-1]) / (cuts[-1] - cuts[0])
    return values
