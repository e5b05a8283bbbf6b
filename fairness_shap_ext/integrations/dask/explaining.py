"""`explain` on a Dask DataFrame: pose the game over the kinds of row, and solve it on all rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairness_shap_ext.explanation.api import lineup_from
from fairness_shap_ext.explanation.assembly import play
from fairness_shap_ext.explanation.lineup import DEFAULT_MAX_HYBRIDS, Lineup
from fairness_shap_ext.explanation.result import FairnessExplanation
from fairness_shap_ext.games import Game, weigh
from fairness_shap_ext.inputs.classes import Classes
from fairness_shap_ext.inputs.crowds import Crowds
from fairness_shap_ext.inputs.dask_collections import OR_IN_MEMORY, refuse_dask
from fairness_shap_ext.inputs.players import read_players
from fairness_shap_ext.integrations.dask.census import (
    SPREAD_ROWS,
    Census,
    Register,
    take_census,
    without_repeated_warning,
)
from fairness_shap_ext.integrations.dask.exact import exact_seconds, solve_exactly
from fairness_shap_ext.integrations.dask.job import Job, Source, parsed_once
from fairness_shap_ext.integrations.dask.partitions import Partitions, stacked
from fairness_shap_ext.integrations.dask.sampled import solve_on_samples
from fairness_shap_ext.integrations.dask.shipping import require_local
from fairness_shap_ext.models import Model, adapt
from fairness_shap_ext.shapley.blackbox import BlackBox
from fairness_shap_ext.shapley.choice import MAX_EXACT_SECONDS
from fairness_shap_ext.shapley.problem import Problem, Solution
from fairness_shap_ext.shapley.standin import StandIn

_DESCRIBING = ("y", "sensitive_features", "control_features", "sample_weight")


def explain(game: Game, given: Mapping[str, Any]) -> FairnessExplanation:
    """`given` holds all the arguments of the public `explain`."""
    model, X = parsed_once(adapt(given["model"])), given["X"]
    background = None if given["background"] is X else given["background"]
    _require_supported(model, background, given)
    partitions = Partitions.of(X, **{name: given[name] for name in _DESCRIBING})
    census = take_census(partitions)

    probe = partitions.roles.split(stacked([census.examples, census.spread]))
    max_evals = given["max_evals"]
    if max_evals is None:
        max_evals = census.n_rows + DEFAULT_MAX_HYBRIDS
    local = lineup_from(
        [model], {**given, **probe, "background": background, "max_evals": max_evals}
    )

    people, classes = census.crowds(partitions.roles, local.subject.classes)
    subject = replace(local.subject, people=people, classes=classes)
    shared = vars(replace(local, subject=subject))
    lineup = _OverPartitions(**shared, partitions=partitions, census=census, given=given)
    explanation = play(lineup, game, given["reference"], np.ones((1, 1)))[0]
    return _with_headcounts(explanation, game, people, classes)


def _with_headcounts(
    explanation: FairnessExplanation, game: Game, people: Crowds, classes: Classes
) -> FairnessExplanation:
    """The game counted each kind as one row."""
    with without_repeated_warning():
        weights = weigh(game, people, classes)
    sizes = people.headcounts(weights.cells, weights.rates).tolist()
    rates = [replace(rate, size=n) for rate, n in zip(explanation.rates, sizes, strict=True)]
    return replace(explanation, rates=rates, n_unknown=weights.n_unknown and people.n_unknown)


@dataclass(frozen=True, kw_only=True)
class _OverPartitions(Lineup):
    """Its subject's people are the kinds of row, and its pool is only a probe."""

    partitions: Partitions
    census: Census
    given: Mapping[str, Any]

    def solve(self, problem: Problem) -> Solution:
        features, background = self.subject.features, None
        if not features.background_is_x:
            background = features.pool.slice(features.n_rows, features.pool.n_rows)
        source, job = Source(self.partitions, background), self._job(problem)

        form = job.form(job.anchors)
        if self._counts_in_time(job, form) and (
            solution := solve_exactly(problem, source, job, form)
        ):
            return solution
        if self.method == "exact":
            raise ValueError(
                "On Dask, method='exact' needs a sum: the margin of trees or of a linear model, or "
                "a forest's probability, with trees of moderate depth. Use method='auto', "
                + OR_IN_MEMORY
            )
        is_limited = self.given["max_evals"] is not None
        return solve_on_samples(problem, source, job, self.method, self.budget, is_limited)

    def _counts_in_time(self, job: Job, form: BlackBox) -> bool:
        if self.method not in ("auto", "exact") or not isinstance(form, StandIn):
            return False
        census = self.census
        # No less than memory would spend on an exact answer, and the samples' own pass besides.
        limit = max((self.budget.max_evals + census.n_rows) * form.seconds_per_eval, 1)
        if self.method == "exact":
            limit = MAX_EXACT_SECONDS * self.partitions.joined.npartitions
        uniform = np.allclose(census.squares * census.sizes, census.mass**2, atol=0)
        return exact_seconds(job, form, uniform) < limit

    def _job(self, problem: Problem) -> Job:
        subject, census, features = self.subject, self.census, self.subject.features
        strata = np.where((census.mass > 0) & problem.background_is_x, problem.n_cells, -1)
        cells, kinds = problem.cells.tocoo().coords
        strata[kinds] = cells
        sizes, mass = (
            np.bincount(strata + 1, figures, problem.n_cells + 2)[1:].astype(np.float64)
            for figures in (census.sizes, census.mass)
        )
        if not problem.background_is_x:
            sizes[-1] = mass[-1] = len(problem.background)
        return Job(
            model=self.given["model"],
            scale=replace(subject.readers[0].scorer, model=Model()),
            players=read_players(self.given["feature_groups"], subject.table, features),
            columns=features.columns,
            anchors=features.pool.slice(0, features.n_rows).tail(2 * SPREAD_ROWS),
            width=max(self.models[0].pool.n_columns, features.pool.n_columns),
            register=Register(self.partitions.roles, dict(zip(census.kinds, strata, strict=True))),
            sizes=sizes,
            mass=mass,
        )


def _require_supported(model: Model, background: Any, given: Mapping[str, Any]) -> None:
    """Before any partition is computed."""
    require_local(model)
    refuse_dask(background, "background")
    if isinstance(given["feature_groups"], str) and given["feature_groups"] == "auto":
        raise ValueError(
            "feature_groups='auto' is not supported on a Dask DataFrame. List the blocks as "
            f"{{player: [columns]}}, {OR_IN_MEMORY}"
        )
    unsupported = {
        "marginalization='conditional'": given["marginalization"] == "conditional",
        "confidence": given["confidence"] is not None,
    }
    for option, is_set in unsupported.items():
        if is_set:
            raise ValueError(
                f"{option} is not supported on a Dask DataFrame. Leave it out, {OR_IN_MEMORY}"
            )
    if model.reads_group:
        raise TypeError(
            "A model that reads each row's group cannot be explained on a Dask DataFrame. Make "
            f"the group one of its columns, {OR_IN_MEMORY}"
        )
