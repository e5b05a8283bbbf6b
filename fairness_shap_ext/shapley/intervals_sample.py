"""How far each of a sample of rows pulls the Shapley values, estimated twice by walks.

A walk's credits are ``h(x, x')``, and a cell's values are their mean over its rows x and the
background rows x'. So a row pulls as an explained row by the mean of ``h(row, .)``, and as a
background row by the mean of ``h(., row)`` over each cell. The two estimates of each are
independent, so their product is unbiased for a square however noisy they are.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.blackbox import Scores, batches, sort_key
from fairness_shap_ext.shapley.evaluator import Evaluator
from fairness_shap_ext.shapley.problem import Budget, Floats, Problem
from fairness_shap_ext.shapley.quantiles import Quantiles
from fairness_shap_ext.shapley.runtime import Progress, in_order
from fairness_shap_ext.shapley.schemes import WALKS

_SCORED_ROWS = 2**16  # a larger table is thinned to about this many
_FEWEST_SCORED = 256  # for each cell
_FEWEST_WALKS, _MOST_WALKS = 2**14, 2**19
_WALKS_BY_CELL = 256  # at the least
_MOST_PARTNERS = 256  # of one row in one estimate


@dataclass(frozen=True)
class Sample:
    """Some rows, each standing for `factors` rows of X, with two estimates of a figure."""

    rows: Indices
    factors: Floats
    estimates: Floats  # (2, rows, ...)


@dataclass(frozen=True)
class Pulls:
    outputs: Sample  # (2, rows, scores, 1)
    explained: Sample  # (2, rows, scores, players)
    background: Sample | None  # (2, rows, cells, scores, players); rows index those of `explained`
    n_evals: int


def measure_pulls(problem: Problem, model: Evaluator, budget: Budget, spent: int) -> Pulls:
    """Make about as many evaluations as the values took beyond the rows themselves."""
    random = np.random.default_rng(
        None if budget.random_state is None else [budget.random_state, 1]
    )
    walk_cost = WALKS.most_hybrids(problem.n_players)
    n_walks = min(max((spent - model.n_rows) // walk_cost, _FEWEST_WALKS), _MOST_WALKS)
    n_walks = max(min(n_walks, budget.max_evals // walk_cost), _WALKS_BY_CELL * problem.n_cells)

    # Every cell gets a like share of the rows, as a small one adds the most variance.
    in_background = np.bincount(problem.background, problem.background_weights, model.n_rows)
    in_background = in_background / in_background.sum()
    need = in_background.copy()
    need[: problem.cells.shape[1]] += problem.cells.sum(axis=0)
    chances = _chances(need, max(_SCORED_ROWS, _FEWEST_SCORED * problem.n_cells))
    scored = random.random(model.n_rows) < chances
    factors = scored / np.where(scored, chances, 1)
    ends, key = _score(problem, model, np.flatnonzero(scored))

    def partners(sets: list[tuple[Indices, Floats]]) -> Quantiles:
        thinned = [(rows, weights * factors[rows]) for rows, weights in sets]
        return Quantiles.of([(rows[kept > 0], kept[kept > 0]) for rows, kept in thinned], key)

    rows = np.flatnonzero(scored[: problem.cells.shape[1]])
    outputs = Sample(rows, factors[rows], np.stack([ends[rows, :, None]] * 2))
    homes = np.zeros(model.n_rows, np.intp)
    homes[problem.cells.indices] = 1 + problem.cells.tocoo().row
    rows = rows[np.lexsort((key[rows], homes[rows]))]

    for_background = n_walks // 3 if problem.background_is_x else 0
    with Progress(budget.progress, n_walks) as progress:
        walker = _Walker(model, ends, problem.n_players, random, progress)
        by_cell = (n_walks - for_background) / problem.n_cells
        taken, more = _spread(
            need[rows] * factors[rows], _n_rows(by_cell) * problem.n_cells, random
        )
        others = partners([(problem.background, problem.background_weights)])
        estimates = walker.means(rows[taken], others, n_walks - for_background)[:, :, 0]
        explained = Sample(rows[taken], factors[rows[taken]] * more, estimates)
        background = None
        if for_background:
            count = _n_rows(for_background / problem.n_cells)
            taken, more = _spread(in_background[explained.rows] * explained.factors, count, random)
            cells = partners([problem.cell(cell) for cell in range(problem.n_cells)])
            # Swapping a walk's two rows negates its credits.
            estimates = -walker.means(explained.rows[taken], cells, for_background)
            background = Sample(taken, explained.factors[taken] * more, estimates)
    return Pulls(outputs, explained, background, int(scored.sum()) + walker.n_evals)


def _n_rows(n_walks: float) -> float:
    """More rows catch rare people, and more walks for each row catch rare interactions."""
    return min(8 * sqrt(n_walks), n_walks / 4)


def _chances(need: Floats, count: float) -> Floats:
    """Chances of at most 1, otherwise in proportion to `need`, that sum to about `count`."""
    if np.count_nonzero(need) <= count:
        return (need > 0).astype(np.float64)
    chances = np.zeros(len(need))
    while True:
        certain = chances >= 1
        rate = (count - certain.sum()) / need[~certain].sum()
        chances = np.where(certain, 1.0, np.minimum(need * rate, 1))
        if chances.sum() > 0.99 * count:
            return chances


def _spread(need: Floats, count: float, random: np.random.Generator) -> tuple[Indices, Floats]:
    """Positions at even steps through `need`, and how many each stands for."""
    chances = _chances(need, count)
    passed = np.floor(np.cumsum(np.where(chances < 1, chances, 0)) + random.random())
    taken = np.flatnonzero((np.diff(passed, prepend=0) > 0) | (chances == 1))
    return taken, 1 / chances[taken]


def _score(problem: Problem, model: Evaluator, rows: Indices) -> tuple[Floats, Scores]:
    """As `Evaluator.ends`, but filled in only for `rows`."""

    def score(batch: Indices) -> Floats:
        return model.hybrids(np.tile(rows[batch], (problem.n_players, 1)))

    parts = in_order(score, batches(len(rows), model.batch_rows), model.n_threads)
    ends, key = np.zeros((model.n_rows, problem.n_scores)), np.zeros(model.n_rows)
    ends[rows] = np.concatenate(list(parts))
    key[rows] = sort_key(ends[rows])
    return ends, key


@dataclass
class _Walker:
    model: Evaluator
    ends: Floats
    n_players: int
    random: np.random.Generator
    progress: Progress
    n_evals: int = 0

    def means(self, rows: Indices, partners: Quantiles, n_walks: int) -> Floats:
        """Each row's mean credits against each set: (2, rows, sets, scores, players)."""
        n_sets = len(partners.last)
        count = int(np.clip(round(n_walks / (2 * len(rows) * n_sets)), 1, _MOST_PARTNERS))
        size = self.model.batch_rows // (WALKS.most_hybrids(self.n_players) * n_sets * count)
        twice = np.tile(rows, 2)
        spans = list(batches(len(twice), max(size, 1)))

        def walk(task: tuple[Indices, np.random.Generator]) -> tuple[int, Floats]:
            # Partners are stratified by score, and all sets share their draws.
            span, random = task
            draws = random.random((len(span) * count, 1 + self.n_players))
            quantiles = (np.tile(np.arange(count), len(span)) + draws[:, 0]) / count
            others = partners.at(np.tile(np.arange(n_sets), len(draws)), quantiles.repeat(n_sets))
            orders = np.argsort(draws[:, 1:], axis=1).repeat(n_sets, axis=0)
            own = twice[span].repeat(count * n_sets)
            costs, credits = WALKS.credits(self.model, self.ends, own, others, orders)
            shaped = credits.reshape(len(span), count, n_sets, *credits.shape[1:])
            return int(costs.sum()), shaped.mean(axis=1)

        tasks = zip(spans, self.random.spawn(len(spans)), strict=True)
        parts = []
        for cost, part in in_order(walk, tasks, self.model.n_threads):
            parts.append(part)
            self.n_evals += cost
            self.progress.advance(len(part) * count * n_sets)
        return np.concatenate(parts).reshape(2, len(rows), *parts[0].shape[1:])
