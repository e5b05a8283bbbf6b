"""How far the Shapley values would move in another sample of people.

A contrast is the mean of one side's rows less the mean of another's. Its variance is the sum over
people of their squared influence: a person's share of a side times their distance from its mean,
plus the same for the background where that is X. A side that pools several cells is centred as a
whole, which accounts for the cells' shares being estimated too. Each row is one person, and its
weight is a sampling weight.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from fairness_shap_ext.shapley.intervals_sample import Pulls, Sample
from fairness_shap_ext.shapley.problem import Floats, Problem

# A few people often look more alike than their group is: all 12 may have been declined. So a
# side's variance is raised as if it held this many more people, who vary as others do.
_BORROWED_PEOPLE = 20
_TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class Design:
    """What is compared, and at which level."""

    problem: Problem
    sides: sparse.csr_array  # (contrasts, cells * outputs): shares, negative on the second side
    confidence: float


def value_margins(design: Design, pulls: Pulls, reading: Floats) -> Floats:
    """Half the width of each value's interval, for the outputs ``reading @ scores``."""
    explained = _read(pulls.explained, reading)
    background = pulls.background and _read(pulls.background, reading)
    return _margins(design, explained, background)


def total_margins(design: Design, pulls: Pulls, reading: Floats, offsets: Floats) -> Floats:
    """The same for each total, which does not depend on the background."""
    return _margins(design, _read(pulls.outputs, reading, offsets[:, None]), None)[:, 0]


def _read(sample: Sample, reading: Floats, offsets: Floats | float = 0.0) -> Sample:
    estimates = np.einsum("os,...sp->...op", reading, sample.estimates) + offsets
    return Sample(sample.rows, sample.factors, estimates)


def _margins(design: Design, explained: Sample, background: Sample | None) -> Floats:
    problem = design.problem
    n_outputs, n_figures = explained.estimates.shape[2:]
    n_contrasts = design.sides.shape[0]
    to_rows = sparse.kron(
        problem.cells[:, explained.rows], sparse.eye_array(n_outputs), format="csr"
    )
    estimates = explained.estimates.reshape(2, -1, n_figures)
    counts = explained.factors
    in_background = np.zeros(0)
    if background is not None:
        weights = np.bincount(problem.background, problem.background_weights)
        in_background = weights[explained.rows[background.rows]] / weights.sum()

    variances = np.zeros((n_contrasts, n_figures))
    by_side = np.zeros((2, n_contrasts, n_figures))
    sizes = np.ones((2, n_contrasts, 1))  # effective numbers of people
    present = np.zeros((2, n_contrasts, 1), bool)
    for contrast in np.flatnonzero(np.diff(design.sides.indptr)):
        shares = design.sides[[contrast]]
        influence = np.zeros((2, len(explained.rows), n_figures))
        for side, sign in enumerate((1, -1)):
            members = (sign * shares).maximum(0) @ to_rows
            if not members.nnz:
                continue
            rows = members.indices // n_outputs
            own = _centred(estimates[:, members.indices], members.data, explained.factors[rows])
            influence[:, rows] += sign * own
            by_side[side, contrast] = counts[rows] @ (own[0] * own[1])
            sizes[side, contrast] = 1 / (counts[rows] @ members.data**2)
            present[side, contrast] = True
        variances[contrast] = counts @ (influence[0] * influence[1])
        noise = _squared_noise(influence, counts)
        if background is not None:
            pulled = background.estimates.reshape(2, len(background.rows), -1, n_figures)
            pulled = np.einsum("hrkp,k->hrp", pulled[:, :, shares.indices], shares.data)
            extra = _centred(pulled, in_background, background.factors)
            own = influence[:, background.rows]
            times = background.factors
            variances[contrast] += times @ ((own + extra).prod(axis=0) - own.prod(axis=0))
            noise += _squared_noise(extra, times)
        # A variance below its own Monte Carlo error cannot be told from that error.
        variances[contrast] = np.maximum(variances[contrast], np.sqrt(noise))
    return _widened(variances, np.maximum(by_side, 0), sizes, present, design.confidence)


def _centred(estimates: Floats, shares: Floats, factors: Floats) -> Floats:
    """Each row's influence on a weighted mean: (2, rows, figures)."""
    weights = shares * factors
    means = weights @ estimates / weights.sum()
    influence: Floats = shares[:, None] * (estimates - means[:, None])
    return influence


def _squared_noise(influence: Floats, counts: Floats) -> Floats:
    """The Monte Carlo variance of ``counts @ influence.prod(axis=0)`` where its mean is 0."""
    squares = (influence[0] - influence[1]) ** 2
    noise: Floats = counts**2 @ squares**2 / 12
    return noise


def _widened(
    variances: Floats, by_side: Floats, sizes: Floats, present: np.ndarray, confidence: float
) -> Floats:
    """Allow for small sides, with borrowed variance and Welch's degrees of freedom."""
    squares, freedom = by_side * sizes**2, np.maximum(sizes - 1, 0)
    everywhere = squares.sum(axis=(0, 1)) / max(freedom.sum(), 1)
    nearby = (squares.sum(axis=0) + _BORROWED_PEOPLE * everywhere) / (
        freedom.sum(axis=0) + _BORROWED_PEOPLE
    )
    borrowed = (squares + _BORROWED_PEOPLE * nearby) / (freedom + _BORROWED_PEOPLE)
    raised = present * np.maximum(squares / np.maximum(freedom, 1), borrowed) / sizes
    variances = variances + (raised - by_side).clip(0).sum(axis=0)
    parts = raised / np.maximum(raised.sum(axis=0), _TINY)
    degrees = 1 / np.maximum((parts**2 / np.maximum(freedom, 1)).sum(axis=0), 1e-9)
    margins: Floats = stdtrit(degrees, (1 + confidence) / 2) * np.sqrt(variances)
    return margins
