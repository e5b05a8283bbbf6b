"""Choose the cheapest engine for the Shapley values of single rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from fairness_shap_ext.shapley import enumeration
from fairness_shap_ext.shapley.blackbox import BlackBox, batches
from fairness_shap_ext.shapley.choice import MAX_EXACT_SECONDS, SPREAD, Method
from fairness_shap_ext.shapley.evaluator import Evaluator, together
from fairness_shap_ext.shapley.local_sampling import FEWEST_STRATA, sample_rows
from fairness_shap_ext.shapley.problem import Budget, LocalProblem, LocalSolution
from fairness_shap_ext.shapley.runtime import Progress
from fairness_shap_ext.shapley.schemes import REGRESSION, WALKS
from fairness_shap_ext.shapley.standin import StandIn

_FREE_EVALUATIONS = 200_000  # what an exact answer is worth, however loose the tolerance


def solve_locally(
    problem: LocalProblem, models: Sequence[BlackBox], method: Method, budget: Budget, fewest: int
) -> LocalSolution:
    """A sampler takes at least `fewest` draws for each row."""
    evaluator = together(models)
    if method in ("sampling", "regression"):
        scheme = WALKS if method == "sampling" else REGRESSION
        return sample_rows(problem, evaluator, budget, scheme, fewest)

    spread = SPREAD[models[0].scorer.output] / 2  # one row varies less than a group
    draws = max((spread / budget.tolerance) ** 2, 2 * FEWEST_STRATA, fewest)
    sampling_evals = problem.n_rows * draws * WALKS.most_hybrids(problem.n_players)
    parsed = [model for model in models if isinstance(model, StandIn) and model.is_additive]
    if len(parsed) == len(models):
        sampling_seconds = sampling_evals * sum(model.seconds_per_eval for model in parsed)
        limit = MAX_EXACT_SECONDS if method == "exact" else max(sampling_seconds, 1.0)
        readings = np.split(problem.readings, len(parsed), axis=1)
        own = [(m, replace(problem, readings=r)) for m, r in zip(parsed, readings, strict=True)]
        if sum(model.local_seconds(part) for model, part in own) < limit:
            return reduce(LocalSolution.plus, (model.solve_rows(p, budget) for model, p in own))

    first = problem.as_cells(np.arange(min(problem.n_rows, _rows_at_once(problem))))
    share = first.n_cells / problem.n_rows
    worth = min(max(sampling_evals, _FREE_EVALUATIONS), budget.max_evals)
    if method == "exact":
        enumeration.require_feasible(first, evaluator, budget.max_evals, share)
    elif not enumeration.is_cheap(first, evaluator, share * worth):
        return sample_rows(problem, evaluator, budget, WALKS, fewest)
    return _enumerate(problem, evaluator, budget)


def _rows_at_once(problem: LocalProblem) -> int:
    """Enumeration holds every coalition's worth for each of them."""
    return int(np.clip((2**22 >> min(problem.n_players, 22)) // problem.readings.shape[1], 1, 256))


def _enumerate(problem: LocalProblem, model: Evaluator, budget: Budget) -> LocalSolution:
    blocks = list(batches(problem.n_rows, _rows_at_once(problem)))
    inner = replace(budget, progress=budget.progress and len(blocks) == 1)
    parts = []
    with Progress(budget.progress and len(blocks) > 1, len(blocks)) as progress:
        for rows in blocks:
            parts.append(enumeration.enumerate_coalitions(problem.as_cells(rows), model, inner))
            progress.advance(1)
    return problem.read(parts)
