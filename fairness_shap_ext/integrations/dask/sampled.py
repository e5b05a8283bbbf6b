"""Walks on independent stratified samples, whose spread holds the error of rows and walks alike.

A pass scores every row, for the exact totals and to stratify by score, and draws several samples.
Each meets on one worker, where the in-memory engines solve it.
"""

from dataclasses import dataclass, replace
from math import ceil, sqrt
from typing import Any

import numpy as np
import pandas as pd
from dask.delayed import delayed
from scipy import sparse

from fairness_shap_ext.integrations.dask.job import Job, Source
from fairness_shap_ext.integrations.dask.partitions import reduced
from fairness_shap_ext.integrations.dask.shipping import Shipment, ship
from fairness_shap_ext.integrations.dask.strata import Drawn, Lines, join_draws, spacing
from fairness_shap_ext.shapley.choice import SPREAD, Method, solve
from fairness_shap_ext.shapley.problem import Budget, Floats, Problem, Solution, standard_error
from fairness_shap_ext.shapley.sampling import REPLICATES, meet_totals
from fairness_shap_ext.shapley.schemes import REGRESSION, WALKS

_SAMPLES, _MOST_SAMPLES = 16, 64  # in the first pass, and in any
_MAX_VALUES = 2**21  # in one sample
_FEWEST_ROWS = 256  # of a stratum, in one sample
_WALKS_SHARE = 0.6  # of the tolerance; the rest is left for the choice of rows


@dataclass(frozen=True)
class _Plan:
    job: Job
    problem: Problem  # over the kinds; a sample has its cells and contrasts
    method: Method
    steps: Floats  # (strata,) as `spacing` gives them
    seed: int


def solve_on_samples(
    problem: Problem, source: Source, job: Job, method: Method, budget: Budget, charges_passes: bool
) -> Solution:
    """With `charges_passes`, scoring the rows again comes out of ``budget.max_evals``."""
    n_rows = int(job.sizes.sum())
    needed = 8 * (SPREAD[job.scale.output] / budget.tolerance) ** 2 / _SAMPLES
    room = _MAX_VALUES / job.width / np.count_nonzero(job.sizes)
    wanted = max(min(needed, room), _FEWEST_ROWS)
    seed = int(np.random.default_rng(budget.random_state).integers(2**62))
    plan = _Plan(job, problem, method, spacing(job.sizes, job.mass, wanted), seed)
    shipment = ship(plan, job.scorer.model)

    # Where every stratum fits in one sample, only the walks have an error, and they measure it.
    is_whole = not plan.steps.any()
    count = 1 if is_whole else _SAMPLES
    scheme = REGRESSION if method == "regression" else WALKS
    least = int(2 * np.minimum(job.sizes, wanted).sum())
    least += REPLICATES * problem.n_cells * scheme.most_hybrids(problem.n_players)
    budget.require(n_rows + count * least)
    tolerance = budget.tolerance * (1 if is_whole else _WALKS_SHARE * sqrt(_SAMPLES))

    solutions: list[Solution] = []
    n_evals, left = n_rows, budget.max_evals - n_rows
    while True:
        each = Budget(tolerance, left // count, None, 1, False)
        numbers = range(len(solutions), len(solutions) + count)
        sums, found = _one_pass(source, shipment, numbers, each)
        solutions += found
        spent = sum(solution.n_evals for solution in found)
        n_evals, left = n_evals + spent, left - spent - n_rows * charges_passes
        if is_whole:
            return replace(found[0], n_evals=n_evals)

        means = sums / np.where(job.mass > 0, job.mass, 1)[:, None]
        centre = sums.sum(axis=0) / job.mass.sum() if problem.background_is_x else means[-1]
        estimates = np.array([solution.replicates.mean(axis=0) for solution in solutions])
        replicates = meet_totals(estimates, means[:-1] - centre)
        excess = standard_error(problem.combine(replicates)).max() / budget.tolerance
        affordable = int(left // max(1.2 * spent / count, least))
        count = min(ceil(len(solutions) * (1.2 * excess**2 - 1)), _MOST_SAMPLES, affordable)
        if excess <= 1 or count < 1:
            converged = bool(excess <= 1) and all(solution.converged for solution in solutions)
            name = f"{found[0].method} on {len(solutions)} stratified samples"
            return Solution(replicates, means[:-1], centre, name, n_evals, converged)
        n_evals += n_rows


def _one_pass(
    source: Source, shipment: Any, numbers: range, budget: Budget
) -> tuple[Floats, list[Solution]]:
    """Each stratum's weighted sum of outputs, and the solutions of the samples so numbered."""
    parts = source.each(_score_and_draw, shipment, numbers)

    def pieces(position: int) -> list[Any]:
        return [delayed(_piece)(part, position) for part in parts]

    solutions = [
        delayed(_solve_sample)(shipment, number, budget, *pieces(1 + position))
        for position, number in enumerate(numbers)
    ]
    sums, solved = delayed((reduced(pieces(0), sum), solutions)).compute()
    return sums, solved


def _piece(part: list[Any] | None, position: int) -> Any:
    return part and part[position]


def _score_and_draw(
    frame: pd.DataFrame, partition: int | None, shipment: Shipment[_Plan], numbers: range
) -> list[Any]:
    """The sums, and then this partition's share of each sample."""
    sums, draws = [], []
    with shipment.opened() as plan:
        place = 0 if partition is None else 1 + partition
        random = np.random.default_rng([plan.seed, numbers.start, place])
        for chunk in plan.job.chunks(frame, partition is None):
            outputs, key = chunk.form.ends()
            sums.append([weights @ outputs[rows] for rows, weights in chunk.sets])
            lines = Lines(chunk.rows, chunk.sets, np.asarray(key, np.float64), plan.steps)
            draws.append([lines.draw(random) for _ in numbers])
    return [np.sum(sums, axis=0), *(join_draws([*own]) for own in zip(*draws, strict=True))]


def _solve_sample(
    shipment: Shipment[_Plan], number: int, budget: Budget, *pieces: Drawn | None
) -> Solution:
    drawn = join_draws([piece for piece in pieces if piece is not None])
    with shipment.opened() as plan:
        mass, n_cells = plan.job.mass, plan.problem.n_cells
        weights, inside = drawn.scaled_to(mass), drawn.strata < n_cells
        shares = (weights / mass[drawn.strata])[inside]
        places = drawn.strata[inside], np.flatnonzero(inside)
        background = np.flatnonzero(~inside | plan.problem.background_is_x)
        problem = replace(
            plan.problem,
            cells=sparse.csr_array((shares, places), (n_cells, len(weights))),
            background=background,
            background_weights=weights[background],
        )
        own = replace(budget, random_state=plan.seed + 1 + number)
        return solve(problem, [plan.job.form(drawn.rows)], plan.method, own)
