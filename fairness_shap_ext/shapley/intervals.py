"""How far the Shapley values would move in another sample of people.

A contrast is the mean of one side's rows less the mean of another's. Its variance is the sum over
people of their squared influence: a person's share of a side times their distance from its mean,
plus the same for the background where that is X. A side that pools several cells is centred as a
whole, which accounts for the cells' shares being estimated too. Each row is one person, and its
weight is a sampling weight.

The interval is centred on an estimate, so that estimate's Monte Carlo variance is added.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from fairness_shap_ext.inputs.table import Indices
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


def value_margins(design: Design, pulls: Pulls, reading: Floats, std_error: Floats) -> Floats:
    """Half the width of each value's interval, for the outputs ``reading @ scores``."""
    explained = _read(pulls.explained, reading)
    background = pulls.background and _read(pulls.background, reading)
    return _margins(design, explained, background, std_error)


def total_margins(design: Design, pulls: Pulls, reading: Floats, offsets: Floats) -> Floats:
    """The same for each total, which does not depend on the background."""
    return _margins(design, _read(pulls.outputs, reading, offsets[:, None]), None, 0.0)[:, 0]


def _read(sample: Sample, reading: Floats, offsets: Floats | float = 0.0) -> Sample:
    estimates = np.einsum("os,...sp->...op", reading, sample.estimates) + offsets
    return Sample(sample.rows, sample.factors, estimates)


def _margins(
    design: Design, explained: Sample, background: Sample | None, std_error: Floats | float
) -> Floats:
    problem, sides = design.problem, design.sides
    n_outputs, n_figures = explained.estimates.shape[2:]
    cells = problem.cells[:, explained.rows]
    variances, doubts = np.zeros((2, sides.shape[0], n_figures))  # a doubt: a variance's variance
    by_side = np.zeros((2, *variances.shape))
    sizes = np.zeros((2, len(variances), 1))  # effective numbers of people
    if background is not None:
        weights = np.bincount(problem.background, problem.background_weights)
        in_background = weights[explained.rows[background.rows]] / weights.sum()
        by_cell = background.estimates.reshape(2, len(background.rows), -1, n_figures)

    for contrast in np.flatnonzero(np.diff(sides.indptr)):
        span = slice(*sides.indptr[contrast : contrast + 2])
        columns, cell_shares = sides.indices[span], sides.data[span]
        rows, outputs, shares = _members(
            cells, columns // n_outputs, columns % n_outputs, cell_shares
        )
        estimates, factors = explained.estimates[:, rows, outputs], explained.factors[rows]
        influence = np.zeros_like(estimates)
        for side in np.flatnonzero(shares.any(axis=1)):
            own = _centred(estimates, shares[side], factors)
            influence += -own if side else own
            by_side[side, contrast] = factors @ own.prod(axis=0)
            sizes[side, contrast] = 1 / (factors @ shares[side] ** 2)
        variance, noise = factors @ influence.prod(axis=0), _squared_noise(influence, factors)
        doubts[contrast] = len(rows) * (factors[:, None] * influence.prod(axis=0)).var(axis=0)
        if background is not None:
            pulled = np.einsum("hrkp,k->hrp", by_cell[:, :, columns], cell_shares)
            extra = _centred(pulled, in_background, background.factors)
            found = np.searchsorted(rows, background.rows).clip(max=len(rows) - 1)
            own = influence[:, found] * (rows[found] == background.rows)[:, None]
            variance += background.factors @ ((own + extra).prod(axis=0) - own.prod(axis=0))
            noise += _squared_noise(extra, background.factors)
        # A variance below its own Monte Carlo error cannot be told from that error.
        variances[contrast] = np.maximum(variance, np.sqrt(noise))
    added, welch = _for_small_sides(np.maximum(by_side, 0), sizes)
    variances += added + std_error**2
    # A rare feature's variance rests on a few people, however large the sides are.
    satterthwaite = np.maximum(
        2 * variances**2 / np.maximum(doubts, variances**2 * 1e-9 + _TINY), 2
    )
    quantiles = stdtrit(np.minimum(welch, satterthwaite), (1 + design.confidence) / 2)
    margins: Floats = quantiles * np.sqrt(variances)
    return margins


def _members(
    cells: sparse.csr_array, used: Indices, outputs: Indices, cell_shares: Floats
) -> tuple[Indices, Indices, Floats]:
    """The rows of the `used` cells, ascending; the output each reads; its share of each side."""
    entries = cells[used].tocoo()
    rows, position = np.unique(entries.col, return_inverse=True)
    read, shares = np.empty(len(rows), np.intp), np.zeros((2, len(rows)))
    read[position] = outputs[entries.row]
    signed = cell_shares[entries.row] * entries.data
    np.add.at(shares, ((signed < 0).astype(np.intp), position), np.abs(signed))
    return rows, read, shares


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


def _for_small_sides(by_side: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The variance that they borrow, and Welch's degrees of freedom."""
    squares, freedom = by_side * sizes**2, np.maximum(sizes - 1, 0)
    everywhere = squares.sum(axis=(0, 1)) / max(freedom.sum(), 1)
    nearby = (squares.sum(axis=0) + _BORROWED_PEOPLE * everywhere) / (
        freedom.sum(axis=0) + _BORROWED_PEOPLE
    )
    borrowed = (squares + _BORROWED_PEOPLE * nearby) / (freedom + _BORROWED_PEOPLE)
    raised = np.maximum(squares / np.maximum(freedom, 1), borrowed)
    raised = np.divide(raised, sizes, out=np.zeros_like(raised), where=sizes > 0)
    parts = raised / np.maximum(raised.sum(axis=0), _TINY)
    degrees = 1 / np.maximum((parts**2 / np.maximum(freedom, 1)).sum(axis=0), 1e-9)
    return (raised - by_side).clip(0).sum(axis=0), degrees
