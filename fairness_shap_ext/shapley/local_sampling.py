"""Shapley values of single rows, by stratified Monte Carlo.

The background, sorted by score, is cut into strata of equal weight. A sweep takes two draws from
each, and their difference gives the standard error. A small background has a stratum for each
row, which leaves only the order of players to chance. A row's draws follow from the seed and its
own output, so its values do not depend on the rows that are explained with it.
"""

from dataclasses import dataclass
from functools import partial
from math import ceil, log

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.evaluator import Evaluator
from fairness_shap_ext.shapley.problem import Budget, Floats, LocalProblem, LocalSolution
from fairness_shap_ext.shapley.quantiles import Quantiles
from fairness_shap_ext.shapley.runtime import Progress, in_order, kernel
from fairness_shap_ext.shapley.sampling import walks_to_meet_rare_effects
from fairness_shap_ext.shapley.schemes import Scheme

FEWEST_STRATA = 64
_MOST_STRATA = 1_024


def maleki_samples(max_error: float, confidence: float, spread: float) -> int:
    """Draws that keep an estimate within `max_error`, where each lies in a range of `spread`.

    ``m >= ln(2 / delta) r**2 / (2 epsilon**2)``, from Hoeffding's inequality (Maleki et al., 2014).
    """
    return ceil(log(2 / (1 - confidence)) * spread**2 / (2 * max_error**2))


def sample_rows(
    problem: LocalProblem, model: Evaluator, budget: Budget, scheme: Scheme, fewest: int = 0
) -> LocalSolution:
    """Draw for each row until its errors meet the tolerance, and at least `fewest` times."""
    n_rows, draw_cost = problem.n_rows, scheme.most_hybrids(problem.n_players)
    budget.require(model.n_rows + n_rows * draw_cost * max(fewest, 2 * FEWEST_STRATA))
    allowance = (budget.max_evals - model.n_rows) // n_rows
    ends, key = model.ends()
    ends = np.array(ends, order="C")
    n_strata, needed = _strata(problem, walks_to_meet_rare_effects(ends, budget))
    if 2 * (n_strata + fewest) * draw_cost > allowance:
        n_strata = min(n_strata, allowance // (2 * draw_cost)) if not fewest else 1
    outputs = ends @ problem.readings.T
    seed = np.random.default_rng(budget.random_state).integers(2**63, dtype=np.uint64)
    salts = np.ascontiguousarray(ends[:n_rows].sum(axis=1)).view(np.uint64) ^ seed
    background = Quantiles.of([(problem.background, problem.background_weights)], key)
    drawer = _Drawer(problem, model, scheme, ends, background, n_strata, salts)

    sums, squares = np.zeros((2, n_rows, len(problem.readings), problem.n_players))
    n_pairs, spent = np.zeros((2, n_rows), np.intp)
    is_done = np.zeros(n_rows, bool)
    active, drawn = np.arange(n_rows), 0
    more = n_strata * max(ceil(fewest / 2 / n_strata), 1)
    with Progress(budget.progress, 0) as progress:
        while len(active):
            progress.total += len(active) * more
            size = max(model.batch_rows // (2 * draw_cost), 1)
            spans = range(0, len(active) * more, size)
            draw = partial(drawer.pairs, active, drawn, more, size)
            for rows, costs, part_sums, part_squares in in_order(draw, spans, model.n_threads):
                spent[rows] += costs
                sums[rows] += part_sums
                squares[rows] += part_squares
                progress.advance(size)
            n_pairs[active] = drawn = drawn + more
            errors = np.sqrt(squares[active].max(axis=(1, 2))) / drawn
            is_done[active] = (errors <= budget.tolerance) & (2 * drawn >= needed)
            more = n_strata * max(drawn // n_strata // 4, 1)
            active = active[~is_done[active] & (spent[active] + 2 * more * draw_cost <= allowance)]

    base = np.average(outputs[problem.background], 0, problem.background_weights)
    values = sums / n_pairs[:, None, None]
    # A sampled background misses its own mean. Those share the miss who could have caused it.
    shares = squares + 1e-24 * values**2
    shares[~shares.any(axis=-1)] = 1
    miss = outputs[:n_rows] - base - values.sum(axis=-1)
    values += shares * (miss / shares.sum(axis=-1))[..., None]
    errors = np.sqrt(squares) / n_pairs[:, None, None]
    n_evals = model.n_rows + int(spent.sum())
    return LocalSolution(values, errors, base, scheme.method(model), n_evals, bool(is_done.all()))


def _strata(problem: LocalProblem, rare: float) -> tuple[int, float]:
    """The strata of a sweep, and the draws needed to meet the background's rare rows."""
    weights = problem.background_weights
    if len(weights) <= max(rare / 2, FEWEST_STRATA) and (weights == weights[0]).all():
        return len(weights) * ceil(FEWEST_STRATA / len(weights)), 0
    return int(np.clip(ceil(rare / 2), FEWEST_STRATA, _MOST_STRATA)), rare


@dataclass(frozen=True)
class _Drawer:
    problem: LocalProblem
    model: Evaluator
    scheme: Scheme
    ends: Floats  # (pool, scores)
    background: Quantiles
    n_strata: int
    salts: NDArray[np.uint64]  # (rows,)

    def pairs(
        self, active: Indices, drawn: int, more: int, size: int, first: int
    ) -> tuple[Indices, Indices, Floats, Floats]:
        """Take `size` of the next `more` pairs of draws for each active row, from `first` on.

        Returns the rows reached, and for each the evaluations made, the sum of
        the pairs' means and the sum of their variances.
        """
        position, number = np.divmod(np.arange(first, min(first + size, len(active) * more)), more)
        rows, number = active[position], number + drawn
        uniform, orders = _draw(self.salts[rows], number, self.problem.n_players)
        quantiles = ((number % self.n_strata).repeat(2) + uniform) / self.n_strata
        costs, credits = self.scheme.credits(
            self.model, self.ends, rows.repeat(2), self.background.at(0, quantiles), orders
        )
        starts = np.flatnonzero(np.diff(position, prepend=-1))
        totals = _pool_pairs(credits, self.problem.readings, position - position[0])
        return rows[starts], np.add.reduceat(costs, 2 * starts), *totals


@kernel
def _draw(salts: NDArray[np.uint64], numbers: Indices, n_players: int) -> tuple[Floats, Indices]:
    """Two uniform numbers and two orders for each pair, as a function of its salt and number."""
    uniform, orders = np.empty(2 * len(salts)), np.empty((2 * len(salts), n_players), np.intp)
    for draw in range(len(uniform)):
        state = _mix(_mix(salts[draw // 2]) + np.uint64(2 * numbers[draw // 2] + draw % 2))
        uniform[draw] = (state >> np.uint64(11)) * 2.0**-53
        for player in range(n_players):
            state += np.uint64(0x9E3779B97F4A7C15)
            other = (_mix(state) >> np.uint64(32)) * np.uint64(player + 1) >> np.uint64(32)
            orders[draw, player] = orders[draw, other]
            orders[draw, other] = player
    return uniform, orders


@kernel
def _mix(state: np.uint64) -> np.uint64:
    """The SplitMix64 scrambler."""
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


@kernel
def _pool_pairs(credits: Floats, readings: Floats, owners: Indices) -> tuple[Floats, Floats]:
    sums = np.zeros((owners[-1] + 1, len(readings), credits.shape[2]))
    squares = np.zeros_like(sums)
    for pair in range(len(owners)):
        for output in range(len(readings)):
            for player in range(credits.shape[2]):
                first, second = 0.0, 0.0
                for score in range(credits.shape[1]):
                    first += readings[output, score] * credits[2 * pair, score, player]
                    second += readings[output, score] * credits[2 * pair + 1, score, player]
                sums[owners[pair], output, player] += (first + second) / 2
                squares[owners[pair], output, player] += (first - second) ** 2 / 4
    return sums, squares
