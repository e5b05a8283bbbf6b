"""Choose the cheapest engine that meets the tolerance, and run it."""

from typing import Literal

from fairness_shap_ext.inputs.table import Table
from fairness_shap_ext.models.scoring import Scorer
from fairness_shap_ext.shapley import enumeration
from fairness_shap_ext.shapley.blackbox import BlackBox
from fairness_shap_ext.shapley.problem import Budget, Problem, Solution
from fairness_shap_ext.shapley.sampling import sample
from fairness_shap_ext.shapley.trees import counting
from fairness_shap_ext.shapley.trees.fused import FusedTrees, parse

Method = Literal["auto", "exact", "sampling"]

# A cell needs about (spread / tolerance)**2 walks; the spreads are those measured on Adult.
_SPREAD = {"probability": 0.04, "decision": 0.1, "margin": 0.3}
_MAX_COUNTING_SECONDS = 600


def solve(
    problem: Problem, scorer: Scorer, pool: Table, method: Method, budget: Budget
) -> Solution:
    model = parse(BlackBox(scorer, pool, problem.players), budget.n_threads)
    walks = problem.n_cells * max((_SPREAD[scorer.output] / budget.tolerance) ** 2, 2048)
    sampling_evals = min(walks * 2 * len(problem.players), budget.max_evals)

    if isinstance(model, FusedTrees) and model.is_additive and method != "sampling":
        seconds = counting.estimated_seconds(problem, model.trees)
        # An exact answer is worth a second, however loose the tolerance.
        limit = max(sampling_evals * model.seconds_per_eval, 1.0)
        if seconds <= (_MAX_COUNTING_SECONDS if method == "exact" else limit):
            return counting.count_paths(problem, model.trees, model.bins, budget)
    if method == "exact":
        _require_feasible(problem, model, budget)
    elif method == "sampling" or not enumeration.is_cheap(problem, model, sampling_evals):
        return sample(problem, model, budget)
    return enumeration.enumerate_coalitions(problem, model, budget)


def _require_feasible(problem: Problem, model: BlackBox, budget: Budget) -> None:
    n_players = len(problem.players)
    if n_players > enumeration.MAX_PLAYERS:
        cause = f"{n_players:,} players are over the limit of {enumeration.MAX_PLAYERS}"
    elif enumeration.enumeration_cost(problem, model, budget.max_evals) > budget.max_evals:
        cause = (
            f"{2**n_players:,} coalitions of {problem.cells.shape[1]:,} rows against "
            f"{len(problem.background):,} background rows may need more than "
            f"max_evals={budget.max_evals:,} evaluations"
        )
    else:
        return
    raise ValueError(
        f"method='exact' is too large to finish: {cause}. Use method='auto', which samples and "
        "reports standard errors, or pass feature_groups or a smaller background."
    )
