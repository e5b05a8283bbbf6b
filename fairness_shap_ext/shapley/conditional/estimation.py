"""Sample orders of the players until the conditional values meet the tolerance.

As in the marginal sampler, each replicate shifts one low-discrepancy sequence at random, so the
spread of the replicates is an honest standard error.
"""

from collections.abc import Callable
from functools import partial
from math import ceil

import numpy as np

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.conditional.additive import PROBES, Additive
from fairness_shap_ext.shapley.conditional.basis import Basis
from fairness_shap_ext.shapley.conditional.remainder import Remainder, Rule
from fairness_shap_ext.shapley.evaluator import Evaluator
from fairness_shap_ext.shapley.problem import Budget, Floats, Problem, Solution, standard_error
from fairness_shap_ext.shapley.runtime import Progress, in_order
from fairness_shap_ext.shapley.sampling import (
    REPLICATES,
    kronecker_strides,
    meet_totals,
    walks_to_meet_rare_effects,
)

_MAX_ENUMERATED = 13  # players, in the additive part
_FIRST_ORDERS = 4  # for each replicate
_CROWD_PER_WALK = 16  # rows whose matching costs about as much as one walk
_FEWEST_WALKS = 64  # for each order, in all cells together
_TASK_HYBRIDS = 2**16


def estimate(
    problem: Problem, model: Evaluator, basis: Basis, rule: Rule, budget: Budget, method: str
) -> Solution:
    n_evals = model.n_rows + PROBES
    walk_cost = max(REPLICATES * problem.n_cells * (problem.n_players - 1), 1)
    budget.require(n_evals + walk_cost)
    outputs, key = model.ends()
    additive = Additive.fit(problem, basis, model, outputs)
    remainder = Remainder(problem, model, additive, rule, outputs, key)
    cell_means = problem.cells @ outputs[: problem.cells.shape[1]]
    totals = cell_means - additive.centre
    random = np.random.default_rng(budget.random_state)
    affordable = (budget.max_evals - n_evals) // walk_cost  # walks for each replicate and cell
    known = _additive_values(problem, additive, budget, affordable, random)

    n_walks = ceil(max(remainder.crowd_size / _CROWD_PER_WALK, _FEWEST_WALKS) / problem.n_cells)
    n_walks = max(min(n_walks, affordable // _FIRST_ORDERS), 1)
    sightings = walks_to_meet_rare_effects(outputs, budget)
    entropy = int(random.integers(2**63))

    def gains(number: int, orders: Indices) -> Floats:
        return remainder.gains(orders, n_walks, np.random.default_rng([entropy, number]))

    def finish(means: Floats) -> Floats:
        return meet_totals(known + means, totals)

    fewest = max(ceil(sightings / REPLICATES / n_walks), _FIRST_ORDERS)
    sampler = _Orders(
        gains,
        random.random((REPLICATES, problem.n_players)),
        max(_TASK_HYBRIDS // (n_walks * problem.n_cells * problem.n_players), 1),
        model.n_threads,
    )
    replicates, drawn = sampler.until(
        problem, finish, budget.tolerance, fewest, affordable // n_walks, budget.progress
    )
    error = standard_error(problem.combine(replicates)).max()
    n_evals += drawn * n_walks * walk_cost
    converged = bool(error <= budget.tolerance and drawn >= fewest)
    return Solution(replicates, cell_means, additive.centre, method, n_evals, converged)


def _additive_values(
    problem: Problem, additive: Additive, budget: Budget, most: int, random: np.random.Generator
) -> Floats:
    """Most of the variance between orders lies here, where an order needs no model."""
    if problem.n_players <= _MAX_ENUMERATED:
        return additive.values(budget.progress)

    def gains(_: int, orders: Indices) -> Floats:
        return (
            np.array([additive.gains(order) + additive.gains(order[::-1]) for order in orders]) / 2
        )

    sampler = _Orders(gains, random.random((REPLICATES, problem.n_players)), REPLICATES, 1)
    limits = _FIRST_ORDERS, most
    return sampler.until(problem, np.asarray, 0.75 * budget.tolerance, *limits, budget.progress)[0]


class _Orders:
    """Averages `gains`, which takes the number of its first order and some orders."""

    def __init__(
        self, gains: Callable[[int, Indices], Floats], shifts: Floats, size: int, n_threads: int
    ) -> None:
        self._gains, self._shifts, self._size, self._n_threads = gains, shifts, size, n_threads

    def until(
        self,
        problem: Problem,
        finish: Callable[[Floats], Floats],
        tolerance: float,
        fewest: int,
        most: int,
        shown: bool,
    ) -> tuple[Floats, int]:
        """The finished replicates, and how many orders each took."""
        sums = np.zeros((REPLICATES, problem.n_cells, problem.n_scores, problem.n_players))
        drawn, wanted = 0, min(fewest, most)
        with Progress(shown, wanted) as progress:
            while drawn < wanted:
                stop = wanted * REPLICATES
                firsts = range(drawn * REPLICATES, stop, self._size)
                for numbers, gains in in_order(partial(self._draw, stop), firsts, self._n_threads):
                    np.add.at(sums, numbers % REPLICATES, gains)
                    progress.advance(len(numbers) / REPLICATES)
                drawn = wanted
                replicates = finish(sums / drawn)
                excess = standard_error(problem.combine(replicates)).max() / tolerance
                if excess > 1:
                    wanted = min(ceil(drawn * np.clip(excess**1.7, 1.1, 4)), most)
                    progress.total = min(drawn * excess**2, most)
        return replicates, drawn

    def _draw(self, stop: int, first: int) -> tuple[Indices, Floats]:
        numbers = np.arange(first, min(first + self._size, stop))
        index, replicate = np.divmod(numbers, REPLICATES)
        points = self._shifts[replicate] + index[:, None] * kronecker_strides(self._shifts.shape[1])
        return numbers, self._gains(first, np.argsort(points % 1, axis=1))
