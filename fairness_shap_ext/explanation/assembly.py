"""Pose a game to the engines, and turn their answer into results."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse

from fairness_shap_ext.explanation.result import FairnessExplanation, GroupRate
from fairness_shap_ext.explanation.subject import Subject
from fairness_shap_ext.games import Game, weigh
from fairness_shap_ext.inputs.grouped import follows
from fairness_shap_ext.inputs.messages import require_choice, require_number, warn
from fairness_shap_ext.inputs.players import FeatureGroups, Players, read_players
from fairness_shap_ext.shapley.blackbox import BlackBox
from fairness_shap_ext.shapley.choice import Method, fastest_form, solve
from fairness_shap_ext.shapley.problem import Budget, Floats, Problem, standard_error

DEFAULT_MAX_HYBRIDS = 50_000_000
_ROUNDING = 1e-14  # relative to the outputs; what is smaller is reported as exactly 0


@dataclass(frozen=True)
class Lineup:
    """A subject's models, ready to play any game."""

    subject: Subject
    models: list[BlackBox]
    method: Method
    budget: Budget


def line_up(
    subject: Subject,
    feature_groups: FeatureGroups,
    method: Method,
    tolerance: float,
    max_evals: int | None,
    random_state: int | None,
    n_jobs: int | None,
    progress: bool,
) -> Lineup:
    require_choice("method", method, ("auto", "exact", "sampling"))
    require_number("tolerance", tolerance, 1e-12)
    if max_evals is None:
        max_evals = subject.features.pool.n_rows + DEFAULT_MAX_HYBRIDS
    require_number("max_evals", max_evals, 1, 1e18)
    if random_state is not None:
        require_number("random_state", random_state, 0, whole=True)
    n_threads = effective_n_jobs(-1 if n_jobs is None else n_jobs)

    players = read_players(feature_groups, subject.table, subject.features)
    if any(reader.scorer.model.reads_group for reader in subject.readers):
        players = _with_group(players, subject)
    models = []
    for reader in subject.readers:
        columns = [*reader.columns, -1] if reader.scorer.model.reads_group else reader.columns
        own = Players(players.names, players.of_column[columns])
        models.append(fastest_form(BlackBox(reader.scorer, reader.pool, own), n_threads))
    budget = Budget(tolerance, int(max_evals), random_state, n_threads, progress)
    return Lineup(subject, models, method, budget)


def play(lineup: Lineup, game: Game, reference: Any, sums: Floats) -> list[FairnessExplanation]:
    """Explain each row of `sums`, (results, models), a weighted sum of the models."""
    subject, budget = lineup.subject, lineup.budget
    classes, output = subject.classes, subject.readers[0].scorer.output
    weights = weigh(game, subject.people, classes, reference)
    # Two classes share one score s: the first class has 1 - s, or -s on the margin.
    binary = len(classes.values) == 2
    to_classes = np.array([[-1.0], [1.0]]) if binary else np.eye(len(classes.values))
    offset = np.array([float(output != "margin"), 0.0]) if binary else 0.0
    readings = [np.kron(factors, to_classes) for factors in sums]  # (classes, all models' scores)

    each_cell = sparse.eye_array(len(weights.cell_mass))
    by_cell = weights.contrasts @ weights.rates
    contrasts = [by_cell @ sparse.kron(each_cell, reading, format="csr") for reading in readings]
    players = lineup.models[0].players
    problem = Problem(
        weights.cells,
        weights.cell_mass,
        *_background(subject),
        subject.features.background_is_x,
        len(players),
        sparse.vstack(contrasts, format="csr"),
    )
    solution = solve(problem, lineup.models, lineup.method, budget)
    replicates = problem.combine(solution.replicates)
    if not solution.converged:
        warn(
            f"Sampling stopped at max_evals={budget.max_evals:,} before it could show that every "
            f"standard error is within {budget.tolerance:g}; the largest is now "
            f"{standard_error(replicates).max():.2g}. Raise max_evals or tolerance."
        )
    scale = max(np.abs(solution.cell_means).max(), np.abs(solution.replicates).max(), 1)
    base_means = np.tile(solution.background_mean, (len(weights.cell_mass), 1))

    def reported(numbers: Floats) -> Floats:
        numbers = np.where(np.abs(numbers) < _ROUNDING * scale, 0.0, numbers)
        numbers[~weights.defined] = np.nan
        return numbers

    def result(factors: Floats, reading: Floats, own: Floats) -> FairnessExplanation:
        rates, base_rates = (
            weights.rates @ (means @ reading.T + offset * factors.sum()).ravel()
            for means in (solution.cell_means, base_means)
        )
        rules = (subject.readers[m].scorer.rule(classes.values) for m in np.flatnonzero(factors))
        cells = zip(product(weights.strata, weights.groups), weights.sizes.flat, rates, strict=True)
        return FairnessExplanation(
            values=reported(own.mean(axis=0)),
            std_error=reported(standard_error(own)),
            total=reported(weights.contrasts @ rates),
            base_values=reported(weights.contrasts @ base_rates),
            contrasts=list(weights.contrast_names),
            feature_names=list(players.names),
            game=game.name,
            output=output,
            positive_label=str(classes.values[classes.positive]),
            decision_rule="; then ".join(dict.fromkeys(filter(None, rules))) or None,
            rates=[
                GroupRate(stratum, group, int(size), float(rate) if size else None)
                for (stratum, group), size, rate in cells
            ],
            n_unknown=weights.n_unknown,
            method=solution.method,
            n_evals=solution.n_evals,
            converged=solution.converged,
        )

    return list(map(result, sums, readings, np.split(replicates, len(sums), axis=1)))


def _with_group(players: Players, subject: Subject) -> Players:
    """Add the group as a last column. It plays with a column that spells it, or else alone."""
    groups, pool = subject.people.groups, subject.features.pool
    assert groups is not None
    for column, player in enumerate(players.of_column):
        keys = pool.keys(column)[: len(groups.codes)]
        if follows(keys, groups.codes) and follows(groups.codes, keys):
            return Players(players.names, np.append(players.of_column, player))
    name = groups.title or "group"
    names = [*players.names, f"{name} (group)" if name in players.names else name]
    return Players(names, np.append(players.of_column, len(players)))


def _background(subject: Subject) -> tuple[np.ndarray, Floats]:
    features, weights = subject.features, subject.people.weights
    if features.background_is_x and weights is not None:
        return np.flatnonzero(weights), weights[weights > 0]
    rows = np.arange(0 if features.background_is_x else features.n_rows, features.pool.n_rows)
    return rows, np.ones(len(rows))
