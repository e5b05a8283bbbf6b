"""Pose a game to the engines, and turn their answer into results."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from fairness_shap_ext.explanation.lineup import Lineup
from fairness_shap_ext.explanation.result import FairnessExplanation, GroupRate
from fairness_shap_ext.explanation.subject import Subject
from fairness_shap_ext.games import Game, weigh
from fairness_shap_ext.inputs.messages import warn
from fairness_shap_ext.shapley.evaluator import together
from fairness_shap_ext.shapley.intervals import Design, total_margins, value_margins
from fairness_shap_ext.shapley.intervals_sample import measure_pulls
from fairness_shap_ext.shapley.problem import Floats, Problem, standard_error, without_rounding


def play(lineup: Lineup, game: Game, reference: Any, sums: Floats) -> list[FairnessExplanation]:
    """Explain each row of `sums`, (results, models), a weighted sum of the models."""
    subject, budget = lineup.subject, lineup.budget
    classes, output = subject.classes, subject.readers[0].scorer.output
    weights = weigh(game, subject.people, classes, reference)
    to_classes, offset = classes.reading(output)
    readings = [np.kron(factors, to_classes) for factors in sums]  # (classes, all models' scores)

    each_cell = sparse.eye_array(len(weights.cell_mass))
    by_cell = weights.contrasts @ weights.rates
    contrasts = [by_cell @ sparse.kron(each_cell, reading, format="csr") for reading in readings]
    players = lineup.models[0].players
    problem = Problem(
        weights.cells,
        weights.cell_mass,
        *background_of(subject),
        subject.features.background_is_x,
        len(players),
        sparse.vstack(contrasts, format="csr"),
    )
    solution = lineup.solve(problem)
    replicates = problem.combine(solution.replicates)
    if not (solution.converged or solution.warned):
        warn(budget.shortfall(standard_error(replicates)))
    scale = max(np.abs(solution.cell_means).max(), np.abs(solution.replicates).max())
    base_means = np.tile(solution.background_mean, (len(weights.cell_mass), 1))

    def reported(numbers: Floats) -> Floats:
        numbers = without_rounding(numbers, scale)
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
            soft_groups=groups is not None and groups.membership is not None,
        )

    groups = subject.people.groups if game.compares_groups else None
    results = list(map(result, sums, readings, np.split(replicates, len(sums), axis=1)))
    if lineup.confidence is None:
        return results
    design = Design(problem, by_cell, float(lineup.confidence))
    pulls = measure_pulls(problem, together(lineup.models), budget, solution.n_evals)

    def with_intervals(
        e: FairnessExplanation, factors: Floats, reading: Floats
    ) -> FairnessExplanation:
        of_values = reported(value_margins(design, pulls, reading, e.std_error))
        of_totals = reported(total_margins(design, pulls, reading, offset * factors.sum()))
        totals = e.total[:, None] + of_totals[:, None] * [-1, 1]
        return replace(
            e,
            confidence=design.confidence,
            interval=e.values[..., None] + of_values[..., None] * [-1, 1],
            total_interval=totals if output == "margin" else _within_reach(totals, game, factors),
            n_evals=e.n_evals + pulls.n_evals,
        )

    return list(map(with_intervals, results, sums, readings))


def _within_reach(totals: Floats, game: Game, factors: Floats) -> Floats:
    """Each model's rates lie between 0 and 1."""
    low, high = factors.clip(max=0).sum(), factors.clip(min=0).sum()
    return totals.clip(low - high, high - low) if game.compares_groups else totals.clip(low, high)


def background_of(subject: Subject) -> tuple[np.ndarray, Floats]:
    features, weights = subject.features, subject.people.weights
    if features.background_is_x and weights is not None:
        return np.flatnonzero(weights), weights[weights > 0]
    rows = np.arange(0 if features.background_is_x else features.n_rows, features.pool.n_rows)
    return rows, np.ones(len(rows))
