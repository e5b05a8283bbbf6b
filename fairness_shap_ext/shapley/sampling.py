"""Shapley values of any model, by randomised quasi-Monte Carlo walks.

One draw is a quantile of rows, a quantile of background rows and an order of players. Rows are
sorted by score and every cell uses the same draws, so most noise cancels in a contrast. Draws
follow one low-discrepancy sequence; each replicate shifts it at random, which makes replicates
independent and unbiased, and their spread an honest standard error.
"""

from dataclasses import dataclass
from functools import cache, partial
from math import ceil

import numpy as np

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.blackbox import Scores
from fairness_shap_ext.shapley.controls import Tally
from fairness_shap_ext.shapley.evaluator import Evaluator
from fairness_shap_ext.shapley.problem import Budget, Floats, Problem, Solution, standard_error
from fairness_shap_ext.shapley.quantiles import Quantiles
from fairness_shap_ext.shapley.runtime import Progress, in_order
from fairness_shap_ext.shapley.schemes import WALKS, Scheme

Walked = tuple[Indices, Indices, Indices, Indices, Floats]  # what `Tally.add` takes

REPLICATES = 32
_FIRST_DRAWS = 64  # for each replicate
FEWEST_WALKS = REPLICATES * _FIRST_DRAWS
_SIGHTINGS = 4  # expected, of the rarest jump in the output that is worth the tolerance
_ROUNDING = 1e-12


def sample(problem: Problem, model: Evaluator, budget: Budget, scheme: Scheme = WALKS) -> Solution:
    """Draw until every contrast's standard errors meet the tolerance, or the budget is spent."""
    n_evals = model.n_rows
    draw_cost = REPLICATES * problem.n_cells * scheme.most_hybrids(problem.n_players)
    budget.require(n_evals + draw_cost)
    ends, key = model.ends()
    ends = np.array(ends, order="C")
    cell_means = problem.cells @ ends[: problem.cells.shape[1]]
    background_mean = np.average(ends[problem.background], 0, problem.background_weights)
    totals = cell_means - background_mean
    walker = _Walker.start(problem, model, scheme, key, ends, budget.random_state)

    tally = Tally(problem, model, key, REPLICATES)
    fewest = max(ceil(walks_to_meet_rare_effects(ends, budget) / REPLICATES), _FIRST_DRAWS)
    drawn, wanted, excess = 0, fewest, np.inf
    with Progress(budget.progress, wanted) as progress:
        while more := min(wanted - drawn, (budget.max_evals - n_evals) // draw_cost):
            n_evals += walker.add_draws(drawn, more, tally, progress)
            drawn += more
            estimates = tally.means(drawn)
            replicates = meet_totals(estimates, totals)
            excess = standard_error(problem.combine(replicates)).max() / budget.tolerance
            if excess <= 1 and drawn >= fewest:
                missed = _misses_totals(problem, estimates, totals, budget.tolerance)
                if not missed and not _unexplained(tally.sums, totals).any():
                    break
                excess = 2.0
            # Errors fall a little faster than 1 / sqrt(draws), so approach the estimate in steps.
            wanted = max(ceil(drawn * np.clip(excess**1.7, 1.1, 4)), fewest)
            progress.total = min(drawn * excess**2, drawn * budget.max_evals / n_evals)
    converged = bool(excess <= 1 and drawn >= fewest)
    method = scheme.method(model)
    return Solution(replicates, cell_means, background_mean, method, n_evals, converged)


def walks_to_meet_rare_effects(ends: Floats, budget: Budget) -> float:
    """An effect that no walk has met leaves no trace in the standard errors."""
    return float(_SIGHTINGS * min(np.ptp(ends, axis=0).max(), 1) / budget.tolerance)


def meet_totals(replicates: Floats, totals: Floats) -> Floats:
    """Use the known totals as a control variate, so that every replicate obeys the sum rule.

    Each player takes a share of the miss in proportion to its variance, and so a player that
    never moved the output stays at 0.
    """
    shares = replicates.var(axis=0) + _ROUNDING * (replicates**2).mean(axis=0)
    shares[_unexplained(replicates, totals)] = 1
    shares /= np.maximum(shares.sum(axis=-1, keepdims=True), np.finfo(float).tiny)
    met: Floats = replicates + shares * (totals - replicates.sum(axis=-1))[..., None]
    return met


def _misses_totals(problem: Problem, estimates: Floats, totals: Floats, tolerance: float) -> bool:
    """Whether the values are surely short of a total, as when a rare effect was never drawn."""
    misses = problem.combine((totals - estimates.sum(axis=-1))[..., None])
    return bool((np.abs(misses.mean(axis=0)) > tolerance + 4 * standard_error(misses)).any())


def _unexplained(sums: Floats, totals: Floats) -> np.ndarray:
    """Cells that differ from the background, though no walk has yet shown why."""
    result: np.ndarray = ~sums.any(axis=(0, -1)) & (np.abs(totals) > _ROUNDING)
    return result


@dataclass(frozen=True)
class _Walker:
    model: Evaluator
    scheme: Scheme
    ends: Floats  # (pool, scores)
    cells: Quantiles
    background: Quantiles
    shifts: Floats  # (replicates, 2 + players)

    @classmethod
    def start(
        cls,
        problem: Problem,
        model: Evaluator,
        scheme: Scheme,
        key: Scores,
        ends: Floats,
        seed: int | None,
    ) -> "_Walker":
        return cls(
            model,
            scheme,
            ends,
            Quantiles.of([problem.cell(cell) for cell in range(problem.n_cells)], key),
            Quantiles.of([(problem.background, problem.background_weights)], key),
            np.random.default_rng(seed).random((REPLICATES, 2 + problem.n_players)),
        )

    def add_draws(self, start: int, count: int, tally: Tally, progress: Progress) -> int:
        """Add `count` draws to every replicate; return the evaluations made."""
        n_walks = REPLICATES * count * tally.sums.shape[1]
        size = max(self.model.batch_rows // self.scheme.most_hybrids(tally.sums.shape[-1]), 1)
        spans = [range(first, min(first + size, n_walks)) for first in range(0, n_walks, size)]
        results = in_order(partial(self._walk, start, count), spans, self.model.n_threads)
        n_evals = 0
        for span, (evaluated, walked) in zip(spans, results, strict=True):
            tally.add(*walked)
            n_evals += evaluated
            progress.advance(count * len(span) / n_walks)
        return n_evals

    def _walk(self, start: int, count: int, span: range) -> tuple[int, Walked]:
        """Walks are numbered by replicate, then draw, then cell."""
        n_cells, n_players = len(self.cells.last), self.shifts.shape[1] - 2
        draw, cell = np.divmod(np.arange(span.start, span.stop), n_cells)
        replicate, index = np.divmod(np.arange(draw[0], draw[-1] + 1), count)
        points = self.shifts[replicate] + (start + index)[:, None] * kronecker_strides(
            2 + n_players
        )
        points -= np.floor(points)
        draw -= draw[0]

        rows = self.cells.at(cell, points[draw, 0])
        backgrounds = self.background.at(0, points[:, 1])[draw]
        orders = np.argsort(points[:, 2:], axis=1)[draw]
        costs, credits = self.scheme.credits(self.model, self.ends, rows, backgrounds, orders)
        return int(costs.sum()), (replicate[draw], cell, rows, backgrounds, credits)


@cache
def kronecker_strides(dimensions: int) -> Floats:
    """The steps of a Kronecker sequence: the golden ratio, then square roots of other primes."""
    limit = 16 * dimensions + 16
    is_prime = np.arange(limit) > 1
    for factor in range(2, int(limit**0.5) + 1):
        is_prime[factor * factor :: factor] = False
    is_prime[5] = False
    roots = np.sqrt(np.flatnonzero(is_prime)[: dimensions - 1])
    strides: Floats = np.append((np.sqrt(5) - 1) / 2, roots % 1)
    return strides
