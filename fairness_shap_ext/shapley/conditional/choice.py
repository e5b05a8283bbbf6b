"""Choose between exact conditioning and the estimate."""

from collections.abc import Sequence

import numpy as np

from fairness_shap_ext.inputs.messages import listing
from fairness_shap_ext.shapley.choice import Method
from fairness_shap_ext.shapley.conditional.basis import read_basis
from fairness_shap_ext.shapley.conditional.columns import Column
from fairness_shap_ext.shapley.conditional.estimation import estimate
from fairness_shap_ext.shapley.conditional.exact import (
    Patterns,
    enumerate_conditionals,
    many_valued,
)
from fairness_shap_ext.shapley.conditional.remainder import Rule
from fairness_shap_ext.shapley.enumeration import MAX_PLAYERS as MAX_EXACT_PLAYERS
from fairness_shap_ext.shapley.evaluator import Evaluator
from fairness_shap_ext.shapley.problem import Budget, Problem, Solution

MAX_PLAYERS = 100
MAX_COLUMNS = 500
_FEWEST_DONORS = 8
_CHEAP = 2**27  # coalitions times distinct rows: a few seconds
_FEASIBLE = 2**34


def solve(
    problem: Problem, model: Evaluator, columns: Sequence[Column], method: Method, budget: Budget
) -> Solution:
    note = model.note
    if set_aside := [column.name for column in columns if column.is_set_aside]:
        note += f" (identifiers, not conditioned on: {listing(set_aside)})"
    wide = many_valued(columns, problem.background)
    patterns = None if wide else Patterns.of(problem, columns)
    if method == "exact":
        return _enumerate(problem, model, _exactly(problem, patterns, wide), budget, note)

    if patterns and patterns.are_few(len(problem.background)) and patterns.are_matched():
        if method == "auto" and _cost(problem, patterns) <= _CHEAP:
            return _enumerate(problem, model, patterns, budget, note)
        rule = Rule([(column.player, column.codes) for column in columns], 1, leave_out=False)
        basis, name = read_basis(problem, columns), "conditional sampling on exact matches"
    else:
        basis, name = read_basis(problem, columns), "conditional sampling on adjusted matches"
        bins = [
            (variable.player, variable.bins)
            for variable in basis.variables
            if variable.bins is not None
        ]
        rule = Rule(bins, _FEWEST_DONORS, leave_out=True)
    return estimate(problem, model, basis, rule, budget, name + note)


def _cost(problem: Problem, patterns: Patterns) -> float:
    return (
        2**problem.n_players * len(patterns) if problem.n_players <= MAX_EXACT_PLAYERS else np.inf
    )


def _exactly(problem: Problem, patterns: Patterns | None, wide: Column | None) -> Patterns:
    if patterns is None:
        assert wide is not None
        cause = f"{wide.name!r} has {wide.n_values:,} distinct values, so few rows share one"
    elif problem.n_players > MAX_EXACT_PLAYERS:
        cause = f"{problem.n_players:,} players are over the limit of {MAX_EXACT_PLAYERS}"
    elif _cost(problem, patterns) > _FEASIBLE:
        cause = (
            f"{2**problem.n_players:,} coalitions of {len(patterns):,} distinct rows are too many"
        )
    elif not patterns.are_matched():
        cause = "some rows of X have combinations of values that no background row has"
    else:
        return patterns
    raise ValueError(
        f"method='exact' cannot condition exactly: {cause}. Use method='auto', which estimates "
        "the conditional distributions, or pass fewer columns with fewer values."
    )


def _enumerate(
    problem: Problem, model: Evaluator, patterns: Patterns, budget: Budget, note: str
) -> Solution:
    budget.require(model.n_rows)
    outputs, _ = model.ends()
    return Solution(
        enumerate_conditionals(problem, patterns, outputs, budget.progress)[None],
        problem.cells @ outputs[: problem.cells.shape[1]],
        np.average(outputs[problem.background], 0, problem.background_weights),
        "conditional enumeration" + note,
        model.n_rows,
    )
