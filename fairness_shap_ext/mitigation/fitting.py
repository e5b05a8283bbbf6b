"""From checked options and raw rows to a repair."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairness_shap_ext.games import weigh
from fairness_shap_ext.inputs.classes import Classes, read_classes
from fairness_shap_ext.inputs.crowds import Crowds
from fairness_shap_ext.inputs.features import model_columns
from fairness_shap_ext.inputs.people import People
from fairness_shap_ext.inputs.table import Table, as_table
from fairness_shap_ext.mitigation import safety
from fairness_shap_ext.mitigation.base import (
    Base,
    choose_base,
    cross_fitted_scores,
    every_class,
    fitted_copy,
    is_unfitted,
    score_rows,
)
from fairness_shap_ext.mitigation.bounds import Bound, Goal, Rates
from fairness_shap_ext.mitigation.columns import choose_layout
from fairness_shap_ext.mitigation.encoding import Inputs, encode
from fairness_shap_ext.mitigation.fingerprint import Fingerprint, take_fingerprint
from fairness_shap_ext.mitigation.options import Options
from fairness_shap_ext.mitigation.repair import Layout, Repair
from fairness_shap_ext.mitigation.rule import Rule
from fairness_shap_ext.mitigation.solvers.adversarial import AdversarialSolver
from fairness_shap_ext.mitigation.solvers.direct import DirectSolver
from fairness_shap_ext.mitigation.solvers.quantile import QuantileSolver
from fairness_shap_ext.mitigation.solvers.search import KnobSolver
from fairness_shap_ext.mitigation.training import Candidate, Training
from fairness_shap_ext.models import adapt
from fairness_shap_ext.shapley.blackbox import Scores
from fairness_shap_ext.shapley.standin import agree

_WITNESSES = 32


@dataclass(frozen=True)
class Outcome:
    """A repair, and its figures on the fitting rows."""

    repair: Repair
    gap: float
    ratio: float
    strength: float | None
    soft_groups: bool = False


@dataclass(frozen=True)
class Fitting:
    """Everything that does not depend on the bound, so that a frontier need not repeat it."""

    options: Options
    estimator: Any
    pool: Table  # the base model's columns
    layout: Layout
    base: Base
    classes: Classes
    training: Training
    witnesses: tuple[Table, Scores] | None  # a few rows, and what the user's model said of them
    is_sample: bool = False  # of the rows that the bound is promised on

    @cached_property
    def solver(self) -> DirectSolver | KnobSolver:
        name, training = self.options.solver, self.training
        if name == "reductions":
            from fairness_shap_ext.mitigation.solvers.reductions import ReductionsSolver

            return ReductionsSolver(training, self.options.perturbation)
        if name == "adversarial":
            return AdversarialSolver(training, self.options.perturbation)
        return QuantileSolver(training) if name == "quantile" else DirectSolver(training)

    def goal(self, bound: Bound) -> Goal:
        return replace(self.options, bound=bound).goal(self.training.rates, self.training.original)

    def solve(self, goal: Goal, strength: float | None = None) -> Candidate:
        """The original model if it meets the goal, and otherwise the solver's best."""
        if strength is not None:
            assert isinstance(self.solver, KnobSolver)
            return self.solver.at(goal, strength)
        unchanged = self.unchanged(goal)
        return unchanged if unchanged.is_acceptable else self.solver.solve(goal)

    def unchanged(self, goal: Goal) -> Candidate:
        training = self.training
        verdict = training.judge(goal, training.original)
        return Candidate(None, 1.0, np.zeros(training.n_logits), None, training.original, *verdict)

    def fingerprint(self) -> Fingerprint:
        """Taken on demand, which keeps `fit` fast but lets the user refit the model first."""
        scorer = self.base.scorer(self.base.model(self.estimator, self.classes.values))
        if self.witnesses and not agree(score_rows(scorer, self.witnesses[0]), self.witnesses[1]):
            raise ValueError("The estimator has changed since the repair was fitted. Fit it again.")
        return take_fingerprint(scorer, self.pool)

    def repair(self, candidate: Candidate) -> Repair:
        parts = candidate.correction, candidate.scale, candidate.offset
        return Repair(self.layout, self.base, self.classes.values, *parts)

    def outcome(self, goal: Goal, candidate: Candidate) -> Outcome:
        rates, outputs = goal.rates, candidate.outputs
        figures = rates.gap(outputs), rates.ratio(outputs), candidate.strength
        is_soft = self.training.groups.membership is not None
        return Outcome(self.repair(candidate), *figures, is_soft)


def fit_rows(
    options: Options, estimator: Any, table: Table, people: People, sample_weight: Any
) -> tuple[Fitting, Outcome]:
    """Prepare these rows, and solve for the options' own bound."""
    fitting = prepare(options, estimator, table, people, sample_weight)
    goal = fitting.goal(options.bound)
    candidate = fitting.solve(goal, options.strength)
    safety.require_acceptable(candidate, goal, options)
    return fitting, fitting.outcome(goal, candidate)


def prepare(
    options: Options, estimator: Any, table: Table, people: People, sample_weight: Any
) -> Fitting:
    """`sample_weight` is as the user gave it, and matters only where it names a column of X."""
    assert people.labels is not None
    assert people.groups is not None
    not_features = {*people.labels.columns}
    if isinstance(sample_weight, str):
        not_features.add(table.position(sample_weight, "sample_weight"))
    fitted, frozen = estimator, not is_unfitted(estimator)
    if frozen:
        model = adapt(estimator)
        described = [*people.described, *(found | not_features for found in people.described)]
        base_columns = model_columns(table, model.feature_names, model.n_features, described)
        pool = table.only(base_columns)
    else:
        base_columns = [column for column in range(table.n_columns) if column not in not_features]
        pool = table.only(base_columns)
        fitted = fitted_copy(
            estimator, pool, people.labels, people.weights, np.arange(table.n_rows)
        )
        model = adapt(fitted)
    base, n_classes = choose_base(fitted, model, pool, options.output, options.threshold)
    classes = read_classes(model.classes, n_classes, people.labels, options.positive_label)
    assert classes.of_row is not None
    _require_solver_fits(options, people, n_classes)
    weights = (
        np.ones(table.n_rows) if people.weights is None else people.weights / people.weights.mean()
    )
    rates = rates_of(options, people, classes)

    scorer = base.scorer(base.model(fitted, classes.values))
    witnesses = None
    if frozen:
        scores = score_rows(scorer, pool)
        first = np.arange(min(pool.n_rows, _WITNESSES))
        witnesses = as_table(pool.take(first)), scores[first]
        if model.classes is None:
            classes.require_scored_last(lambda rows: scores[rows, 0])
        if not options.allow_memorized:
            safety.require_honest_scores(
                base.probabilities(scores), classes.of_row, pool, options.seed
            )
    else:
        scores = cross_fitted_scores(
            estimator, base, pool, people.labels, people.weights, options.seed
        )
    decided = options.output == "decision"
    original = every_class(scorer.finish(scores)) if decided else base.probabilities(scores)

    layout = choose_layout(options.inputs, scorer, table, people, base_columns, not_features)
    features = encode(layout.features, table, [feature.column for feature in layout.features])
    training = Training(
        inputs=Inputs(base.logits(scores), features, layout.membership(people.groups)),
        features=layout.features,
        reads_score="score" in options.inputs,
        labels=classes.of_row,
        groups=people.groups,
        controls=None if people.controls is None else people.controls.codes,
        weights=weights,
        rates=rates,
        rule=Rule(options.output, base.threshold),
        original=original,
        seed=options.seed,
    )
    return Fitting(options, fitted, pool, layout, base, classes, training, witnesses)


def rates_of(options: Options, people: People, classes: Classes) -> Rates:
    positive = classes.positive
    if options.bound.ratio < 1 and len(classes.values) == 2:
        positive = classes.require_positive("A ratio of selection rates")
    weights = np.ones(people.n_rows) if people.weights is None else people.weights
    game = weigh(options.game, people, classes)
    if isinstance(people, Crowds):
        sizes = people.headcounts(game.cells, game.rates).reshape(game.sizes.shape)
        return Rates(replace(game, sizes=sizes), weights, len(classes.values), positive, people)
    return Rates(game, weights, len(classes.values), positive)


def _require_solver_fits(options: Options, people: People, n_classes: int) -> None:
    if options.solver in ("quantile", "reductions") and n_classes > 2:
        raise ValueError(
            f"solver={options.solver!r} takes two classes, but the model has {n_classes}. "
            "Only binary classification is supported. Pass solver='direct' or 'adversarial'."
        )
    if options.solver == "quantile" and people.groups and not people.groups.is_certain:
        raise ValueError(
            "solver='quantile' ranks each person within their own group, but sensitive_features "
            "holds only probabilities of groups. Pass solver='direct'."
        )
    if options.solver == "quantile" and (
        options.game.name != "demographic_parity" or people.controls
    ):
        game = f"{options.game.name!r}{' with control_features' if people.controls else ''}"
        raise ValueError(
            f"solver='quantile' gives plain demographic parity, not {game}. Pass another solver."
        )
