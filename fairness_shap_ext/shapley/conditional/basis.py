"""Describe each column twice: by a few terms to regress on, and by bins to match on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.blackbox import batches
from fairness_shap_ext.shapley.conditional.columns import Codes, Column
from fairness_shap_ext.shapley.problem import Floats, Problem

BATCH_ROWS = 8_192
_TERMS = 256  # in all, unless there are so many columns that each has only two
_WIDEST = 16  # terms for one column
_CURVES = 4  # terms for the bends in a numeric column
_ROWS_PER_CURVE = 200
_ROWS_PER_TERM = 10
_FEWEST_ROWS_PER_TERM = 3
_STEPS = 512  # quantiles that a continuous column is rounded to
_NUMERIC_BINS = 4
_FEWEST_ROWS = 5  # of a category; rarer ones, such as people's names, are pooled
_MAX_CATEGORIES = 5_000
_COMMON = 0.1  # a number held by this share of the rows, as 0 often is, has a term of its own
_COMPANY = 4  # terms for the categories that have none of their own
_FOLDS = 5


@dataclass(frozen=True)
class Variable:
    player: int
    levels: Codes  # (pool,) rows of `terms`
    terms: Floats  # (levels, terms) of mean 0 and unit covariance in the background
    bins: Codes | None = None  # (pool,)


@dataclass(frozen=True)
class Basis:
    variables: list[Variable]

    @cached_property
    def owners(self) -> Indices:
        """The player of each term."""
        players = np.array([variable.player for variable in self.variables], np.intp)
        return players.repeat([variable.terms.shape[1] for variable in self.variables])

    def of_rows(self, rows: Indices) -> Floats:
        """(rows, terms)."""
        return self.of_hybrids(rows[None])

    def of_hybrids(self, by_player: Indices) -> Floats:
        """A lone row of `by_player` stands for every player."""
        last = len(by_player) - 1
        parts = [v.terms.take(v.levels[by_player[min(v.player, last)]], 0) for v in self.variables]
        return np.hstack(parts)

    def sums(self, weights: sparse.csc_array) -> Floats:
        """``weights @ terms``, where `weights` has a column for each of the pool's first rows."""
        spans = batches(weights.shape[1], BATCH_ROWS)
        return np.asarray(sum(weights[:, s[0] : s[-1] + 1] @ self.of_rows(s) for s in spans))


def read_basis(problem: Problem, columns: Sequence[Column]) -> Basis:
    shares = background_shares(problem, len(columns[0].codes))
    n_rows = round(1 / float(shares @ shares))  # uneven weights make rows count for fewer
    widest = int(np.clip(min(_TERMS, n_rows // _ROWS_PER_TERM) // len(columns), 2, _WIDEST))
    curves = min(n_rows // (_ROWS_PER_CURVE * len(columns)), _CURVES, widest - 1)
    plain = [
        _categories(column, shares, widest)
        if column.numbers is None
        else _numbers(column, column.numbers, shares, widest, curves)
        for column in columns
    ]
    variables = list(plain)
    for position, column in enumerate(columns):
        # Whole numbers that recur may be the codes of categories, as postcodes are.
        if column.numbers is None or _recur(column.numbers, n_rows):
            levels = _categories(column, shares, widest).levels
            if levels.max() > widest + 1:
                others = plain[:position] + plain[position + 1 :]
                levels, terms = _by_company(levels, others, problem, shares, widest // 2)
                variables.append(Variable(column.player, levels, _whitened(terms, levels, shares)))
    basis = Basis(variables)
    if n_rows < (needed := _FEWEST_ROWS_PER_TERM * len(basis.owners)):
        n_given = len(problem.background)
        worth = f", which their weights make worth {n_rows:,}," if n_rows < n_given else ""
        raise ValueError(
            f"{n_given:,} background rows{worth} are too few to show how {len(columns):,} columns "
            f"depend on each other: marginalization='conditional' needs at least {needed:,} here. "
            "Pass more rows or fewer columns."
        )
    return basis


def background_shares(problem: Problem, n_rows: int) -> Floats:
    """Each pool row's share of the background."""
    weights = np.bincount(problem.background, problem.background_weights, n_rows)
    return np.asarray(weights / weights.sum())


def _categories(column: Column, shares: Floats, widest: int) -> Variable:
    """Number the categories from the commonest down, with an indicator for each of the first."""
    counts = np.bincount(column.codes, shares > 0)
    n_kept = min(int(np.count_nonzero(counts >= _FEWEST_ROWS)), _MAX_CATEGORIES)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    levels = np.minimum(ranks, n_kept).astype(np.int32)[column.codes]
    terms = np.eye(n_kept + 1, min(n_kept, widest))
    return Variable(column.player, levels, _whitened(terms, levels, shares), levels)


def _numbers(column: Column, numbers: Floats, shares: Floats, widest: int, curves: int) -> Variable:
    """The number itself, cosines of its rank, and indicators of gaps and of common values."""
    finite = numbers[np.isfinite(numbers)]
    values = np.clip(numbers, finite.min(initial=0), finite.max(initial=0))
    values = np.append(values / (np.abs(values).max(initial=0) or 1), 0)
    counts = np.bincount(column.codes, minlength=len(values))
    steps = np.arange(len(values))
    if len(values) > _STEPS:
        steps[:-1] = np.unique(np.floor(_ranks(counts[:-1]) * _STEPS), return_inverse=True)[1]
        steps[-1] = steps[-2] + 1
    levels = steps.astype(np.int32)[column.codes]
    means = np.bincount(steps, counts * values) / np.maximum(np.bincount(steps, counts), 1)
    mass = np.bincount(levels, shares, len(means))
    ranks = np.append(_ranks(mass[:-1]), 0.5)
    means[-1] = mass[:-1] @ means[:-1] / (mass[:-1].sum() or 1)

    bins = np.arange(len(means))
    if len(numbers) <= widest + 1:
        alone = np.bincount(levels, shares > 0, len(means)) >= _FEWEST_ROWS
        curves = 0
    else:
        alone = (mass >= _COMMON) & (mass > np.sort(mass)[-min(widest, len(mass))])
        bins = np.append(np.minimum(ranks[:-1] * _NUMERIC_BINS, _NUMERIC_BINS - 1), _NUMERIC_BINS)
    alone[-1] = True
    bends = np.cos(np.pi * ranks[:, None] * np.arange(1, curves + 1))
    terms = np.column_stack([means, bends, np.eye(len(means))[:, alone]])
    return Variable(
        column.player, levels, _whitened(terms, levels, shares), bins.astype(np.int32)[levels]
    )


def _ranks(mass: Floats | Indices) -> Floats:
    return np.asarray((np.cumsum(mass) - mass / 2) / (mass.sum() or 1))


def _recur(numbers: Floats, n_rows: int) -> bool:
    return len(numbers) * _FEWEST_ROWS <= n_rows and bool((numbers == np.floor(numbers)).all())


def _by_company(
    categories: Codes, others: list[Variable], problem: Problem, shares: Floats, n_terms: int
) -> tuple[Codes, Floats]:
    """Describe each of many categories by the mean of its rows' cells and other columns.

    A row's description comes from the other folds, or a postcode would give away its own people.
    """
    n_rows, n_levels = len(shares), int(categories.max()) + 1
    folds = np.random.default_rng(0).permutation(n_rows) % _FOLDS
    levels = (categories * _FOLDS + folds).astype(np.int32)
    members = sparse.csc_array((shares, (levels, np.arange(n_rows))), (n_levels * _FOLDS, n_rows))
    mass = members.sum(axis=1)
    parts = [Basis(others).sums(members) if others else np.zeros((len(mass), 1))]
    if problem.background_is_x:
        inside = (problem.cells != 0).T.astype(float)
        sizes = shares @ inside
        excess = (members @ inside).toarray() - np.outer(mass, sizes)
        parts.append(excess / np.sqrt(np.maximum(sizes, 1 / n_rows)))

    sums = np.hstack(parts).reshape(n_levels, _FOLDS, -1)
    mass = mass.reshape(n_levels, _FOLDS, 1)
    whole, whole_mass = sums.sum(axis=1, keepdims=True), mass.sum(axis=1, keepdims=True)
    one_row = 1 / len(problem.background)  # which draws a small category towards the mean
    spread = (whole / np.sqrt(whole_mass + one_row))[:, 0]
    directions = np.linalg.svd(spread, full_matrices=False)[2][: min(n_terms, _COMPANY)]
    means = (whole - sums) / (whole_mass - mass + one_row)
    return levels, means.reshape(n_levels * _FOLDS, -1) @ directions.T


def _whitened(terms: Floats, levels: Codes, shares: Floats) -> Floats:
    """The same span, less the directions in which the background does not vary."""
    mass = np.bincount(levels, shares, len(terms))
    terms = terms[:, np.ptp(terms[mass > 0], axis=0) > 1e-14]
    terms = terms - mass @ terms
    terms /= np.sqrt(mass @ terms**2)
    variances, directions = np.linalg.eigh(terms.T * mass @ terms)
    kept = variances > 1e-6
    return np.asarray(terms @ directions[:, kept] / np.sqrt(variances[kept]))
