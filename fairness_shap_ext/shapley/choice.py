"""Choose each model's fastest trustworthy form, and the cheapest engine for the tolerance."""

from collections.abc import Sequence
from functools import partial
from math import inf
from typing import Literal

from fairness_shap_ext.shapley import enumeration, surrogate
from fairness_shap_ext.shapley.blackbox import BlackBox
from fairness_shap_ext.shapley.evaluator import together
from fairness_shap_ext.shapley.linear import Linear
from fairness_shap_ext.shapley.pairing import paired
from fairness_shap_ext.shapley.problem import Budget, Problem, Solution
from fairness_shap_ext.shapley.remainder import sample_remainder
from fairness_shap_ext.shapley.sampling import FEWEST_WALKS, sample
from fairness_shap_ext.shapley.schemes import REGRESSION
from fairness_shap_ext.shapley.stages import after_transformers
from fairness_shap_ext.shapley.standin import StandIn
from fairness_shap_ext.shapley.trees.fused import FusedTrees

Method = Literal["auto", "exact", "sampling", "regression"]

# A cell needs about (spread / tolerance)**2 walks; the spreads are those measured on Adult.
SPREAD = {"probability": 0.07, "decision": 0.15, "margin": 0.6}
MAX_EXACT_SECONDS = 600


def fastest_form(model: BlackBox, n_threads: int) -> BlackBox:
    """Look inside the model as far as the result still gives the model's own answers."""
    described = model.scorer.model
    if described.stages is not None:
        inner = after_transformers(model, *described.stages)
        return inner if inner.pool is model.pool else fastest_form(inner, n_threads)
    if model.scorer.source == "decision" or not (described.trees or described.linear):
        return model
    stand_in: StandIn | None = None
    reason = "could not be read"
    try:
        if described.trees and (ensemble := described.trees()):
            stand_in = FusedTrees(model, ensemble, n_threads)
        elif described.linear and (linear := described.linear()):
            stand_in = Linear(model, linear)
    except Exception as error:  # a framework's next release may change what its parser reads
        reason += f", with a {type(error).__name__}"
    if stand_in is not None:
        if stand_in.reproduces_model():
            return stand_in
        reason = "as read did not reproduce its answers"
    model.note += f" (black box: the model {reason})"
    return model


def solve(problem: Problem, models: Sequence[BlackBox], method: Method, budget: Budget) -> Solution:
    """Solve for all `models` at once; their scores stand side by side."""
    smaller, restore = paired(problem)
    if method == "regression":
        return restore(sample(smaller, together(models), budget, REGRESSION))
    walks = max((SPREAD[models[0].scorer.output] / budget.tolerance) ** 2, FEWEST_WALKS)
    expected = smaller.n_cells * walks * 2 * problem.n_players
    sampling_evals = min(expected, budget.max_evals)

    parsed = [model for model in models if isinstance(model, StandIn)]
    exact_seconds = sampling_seconds = inf
    if len(parsed) == len(models) and models[0].scorer.output != "decision":
        exact_seconds = sum(model.exact_seconds(problem) for model in parsed)
        sampling_seconds = sampling_evals * sum(model.seconds_per_eval for model in parsed)
    additive = all(model.is_additive for model in parsed)
    # An exact answer is worth a second, however loose the tolerance.
    limit = MAX_EXACT_SECONDS if method == "exact" else max(sampling_seconds, 1.0)
    if additive and method != "sampling" and exact_seconds < limit:
        return Solution.side_by_side([model.solve_sums(problem, budget) for model in parsed])

    evaluator = together(models)
    if method == "exact":
        enumeration.require_feasible(smaller, evaluator, budget.max_evals)
    elif method == "sampling" or not enumeration.is_cheap(smaller, evaluator, sampling_evals):
        is_probability = models[0].scorer.output == "probability"
        if is_probability and not additive and exact_seconds < 2 * sampling_seconds:
            return restore(sample_remainder(smaller, parsed, budget))
        if not parsed and surrogate.pays(smaller, models, budget, expected):
            cheaply = partial(solve, method="sampling")
            return restore(surrogate.sample_rest(smaller, models, budget, expected, cheaply))
        return restore(sample(smaller, evaluator, budget))
    return restore(enumeration.enumerate_coalitions(smaller, evaluator, budget))
