"""Stop sampling at a served model's budget, as at `max_evals`."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from fairness_shap_ext.inputs.messages import warn
from fairness_shap_ext.models.remote import BudgetError, RemoteModel
from fairness_shap_ext.shapley.problem import Budget, LocalSolution, Solution

Solved = TypeVar("Solved", Solution, LocalSolution)


def rationed(
    solve: Callable[[Budget], Solved], budget: Budget, served: list[RemoteModel]
) -> tuple[Solved, bool]:
    """The solution, and whether a warning has said that it stopped at a model's budget.

    Repeated rows are free, so solve again with what they saved; old draws replay from memory.
    """

    def remaining() -> float:
        return min((model.remaining for model in served), default=float("inf"))

    def up_to(n_evals: float) -> Solved:
        return solve(replace(budget, max_evals=int(min(n_evals, budget.max_evals))))

    if remaining() >= budget.max_evals:
        return solve(budget), False
    cap, calls = remaining(), [model.n_calls for model in served]
    try:
        solution = up_to(cap)
    except ValueError:  # too little is left to start on, unless the answers are already held
        if calls != [model.n_calls for model in served]:
            raise  # it did start, so the fault is the service's
        return solve(budget), False
    while not solution.converged and cap < budget.max_evals:
        cap = max(solution.n_evals + remaining(), 1.125 * cap)
        try:
            solution = up_to(cap)
        except BudgetError:
            warn(
                f"Sampling stopped at the RemoteModel's budget, after {solution.n_evals:,} "
                f"evaluations, before it could show that every standard error is within "
                f"{budget.tolerance:g}. Raise its .budget and repeat the call to go on."
            )
            return solution, True
    return solution, False
