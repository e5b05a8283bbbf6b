"""Pose a game to the engines, and turn their answer into a result."""

import warnings
from itertools import product

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse

from fairness_shap_ext.explanation.result import FairnessExplanation, GroupRate
from fairness_shap_ext.explanation.subject import Subject
from fairness_shap_ext.games import Game, GameWeights
from fairness_shap_ext.inputs.messages import require_number
from fairness_shap_ext.inputs.players import Players
from fairness_shap_ext.shapley.blackbox import BlackBox
from fairness_shap_ext.shapley.choice import Method, fastest_form, solve
from fairness_shap_ext.shapley.problem import Budget, Floats, Problem, standard_error

DEFAULT_MAX_HYBRIDS = 50_000_000
_ROUNDING = 1e-14  # relative to the outputs; what is smaller is reported as exactly 0


def read_budget(
    subject: Subject,
    tolerance: float,
    max_evals: int | None,
    random_state: int | None,
    n_jobs: int | None,
    progress: bool,
) -> Budget:
    require_number("tolerance", tolerance, 1e-12)
    if max_evals is None:
        max_evals = subject.features.pool.n_rows + DEFAULT_MAX_HYBRIDS
    require_number("max_evals", max_evals, 1, 1e18)
    if random_state is not None:
        require_number("random_state", random_state, 0, whole=True)
    n_threads = effective_n_jobs(-1 if n_jobs is None else n_jobs)
    return Budget(tolerance, int(max_evals), random_state, n_threads, progress)


def explain_games(
    subject: Subject,
    game: Game,
    weights: GameWeights,
    players: Players,
    method: Method,
    budget: Budget,
) -> FairnessExplanation:
    scorer, features, classes = subject.scorer, subject.features, subject.classes
    # Two classes share one score s: the first class has 1 - s, or -s on the margin.
    binary = len(classes.values) == 2
    to_classes = np.array([[-1.0], [1.0]]) if binary else np.eye(len(classes.values))
    offset = np.array([float(scorer.output != "margin"), 0.0]) if binary else 0.0

    n_cells = len(weights.cell_mass)
    by_class = sparse.kron(sparse.eye_array(n_cells), to_classes, format="csr")
    background, background_weights = _background(subject)
    problem = Problem(
        weights.cells,
        weights.cell_mass,
        background,
        background_weights,
        features.background_is_x,
        len(players),
        weights.contrasts @ weights.rates @ by_class,
    )
    model = fastest_form(BlackBox(scorer, features.pool, players), budget.n_threads)
    solution = solve(problem, [model], method, budget)

    def rates_of(means: Floats) -> Floats:
        return np.asarray(weights.rates @ (means @ to_classes.T + offset).ravel())

    def reported(numbers: Floats) -> Floats:
        numbers = np.where(np.abs(numbers) < _ROUNDING * scale, 0.0, numbers)
        numbers[~weights.defined] = np.nan
        return numbers

    scale = max(np.abs(solution.cell_means).max(), np.abs(solution.replicates).max(), 1)
    rates = rates_of(solution.cell_means)
    base_rates = rates_of(np.tile(solution.background_mean, (n_cells, 1)))
    replicates = problem.combine(solution.replicates)
    std_error = standard_error(replicates)
    if not solution.converged:
        warnings.warn(
            f"Sampling stopped at max_evals={budget.max_evals:,} before it could show that every "
            f"standard error is within {budget.tolerance:g}; the largest is now "
            f"{std_error.max():.2g}. Raise max_evals or tolerance.",
            stacklevel=3,
        )
    return FairnessExplanation(
        values=reported(replicates.mean(axis=0)),
        std_error=reported(std_error),
        total=reported(weights.contrasts @ rates),
        base_values=reported(weights.contrasts @ base_rates),
        contrasts=weights.contrast_names,
        feature_names=players.names,
        game=game.name,
        output=scorer.output,
        positive_label=str(classes.values[classes.positive]),
        decision_rule=scorer.rule(classes.values),
        rates=[
            GroupRate(stratum, group, int(size), float(rate) if size else None)
            for (stratum, group), size, rate in zip(
                product(weights.strata, weights.groups), weights.sizes.flat, rates, strict=True
            )
        ],
        n_unknown=weights.n_unknown,
        method=solution.method,
        n_evals=solution.n_evals,
        converged=solution.converged,
    )


def _background(subject: Subject) -> tuple[np.ndarray, Floats]:
    features, weights = subject.features, subject.people.weights
    if features.background_is_x and weights is not None:
        return np.flatnonzero(weights), weights[weights > 0]
    rows = np.arange(0 if features.background_is_x else features.n_rows, features.pool.n_rows)
    return rows, np.ones(len(rows))
