"""Get a subject's models ready for the engines."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import get_args

import numpy as np

from fairness_shap_ext.explanation.rationing import rationed
from fairness_shap_ext.explanation.subject import Marginalization, Subject
from fairness_shap_ext.inputs.grouped import follows
from fairness_shap_ext.inputs.messages import require_choice, require_number
from fairness_shap_ext.inputs.players import FeatureGroups, Players, read_players
from fairness_shap_ext.models.remote import RemoteModel
from fairness_shap_ext.shapley.blackbox import BlackBox
from fairness_shap_ext.shapley.choice import Method, fastest_form, solve
from fairness_shap_ext.shapley.conditional import choice as conditional
from fairness_shap_ext.shapley.conditional.columns import Column, read_column
from fairness_shap_ext.shapley.evaluator import together
from fairness_shap_ext.shapley.problem import Budget, Problem, Solution
from fairness_shap_ext.shapley.runtime import thread_count

DEFAULT_MAX_HYBRIDS = 50_000_000


@dataclass(frozen=True)
class Lineup:
    """A subject's models, ready to play any game."""

    subject: Subject
    models: list[BlackBox]
    method: Method
    budget: Budget
    confidence: float | None = None  # the level of the intervals that were asked for
    conditioned_on: list[Column] | None = None  # None where the marginalisation is marginal

    @property
    def served(self) -> list[RemoteModel]:
        functions = (reader.scorer.model.raw for reader in self.subject.readers)
        return [function for function in functions if isinstance(function, RemoteModel)]

    def solve(self, problem: Problem) -> Solution:
        solution, warned = rationed(partial(self._solve, problem), self.budget, self.served)
        return replace(solution, warned=warned)

    def _solve(self, problem: Problem, budget: Budget) -> Solution:
        if self.conditioned_on is not None:
            model = together(self.models)
            return conditional.solve(problem, model, self.conditioned_on, self.method, budget)
        return solve(problem, self.models, self.method, budget)


def line_up(
    subject: Subject,
    feature_groups: FeatureGroups,
    method: Method,
    tolerance: float,
    max_evals: int | None,
    random_state: int | None,
    n_jobs: int | None,
    progress: bool,
    confidence: float | None = None,
    marginalization: Marginalization = "marginal",
) -> Lineup:
    require_choice("marginalization", marginalization, get_args(Marginalization))
    if marginalization == "conditional":
        _refuse_marginal_options(method, confidence)
    require_choice("method", method, get_args(Method))
    require_number("tolerance", tolerance, 1e-12)
    if max_evals is None:
        max_evals = subject.features.pool.n_rows + DEFAULT_MAX_HYBRIDS
    require_number("max_evals", max_evals, 1, 1e18)
    if random_state is not None:
        require_number("random_state", random_state, 0, whole=True)
    if confidence is not None:
        _require_level(confidence)
    n_threads = thread_count(n_jobs)

    players = read_players(feature_groups, subject.table, subject.features)
    if any(reader.scorer.model.reads_group for reader in subject.readers):
        players = _with_group(players, subject)
    conditioned_on = _conditioned_on(subject, players) if marginalization == "conditional" else None
    models = []
    for reader in subject.readers:
        columns = [*reader.columns, -1] if reader.scorer.model.reads_group else reader.columns
        own = Players(players.names, players.of_column[columns])
        models.append(fastest_form(BlackBox(reader.scorer, reader.pool, own), n_threads))
    budget = Budget(tolerance, int(max_evals), random_state, n_threads, progress)
    return Lineup(subject, models, method, budget, confidence, conditioned_on)


def _refuse_marginal_options(method: str, confidence: float | None) -> None:
    if method == "regression":
        raise ValueError(
            "method='regression' needs marginalization='marginal'. With 'conditional', use "
            "method='auto', 'exact' or 'sampling'."
        )
    if confidence is not None:
        raise ValueError(
            f"confidence={confidence!r} needs marginalization='marginal': the intervals do not "
            "cover the error in estimating conditional distributions. Leave one of them out."
        )


def _conditioned_on(subject: Subject, players: Players) -> list[Column]:
    pool = subject.features.pool
    if len(players) > conditional.MAX_PLAYERS or pool.n_columns > conditional.MAX_COLUMNS:
        raise ValueError(
            f"marginalization='conditional' takes at most {conditional.MAX_PLAYERS} players and "
            f"{conditional.MAX_COLUMNS} columns, but X makes {len(players):,} players of "
            f"{pool.n_columns:,} columns. Drop columns that the model does not read, or join "
            "columns with feature_groups."
        )
    labels, n_rows = subject.table.labels, subject.table.n_rows
    read = {position for reader in subject.readers for position in reader.columns}
    columns = []
    for position, place in enumerate(subject.features.columns):
        column = read_column(labels[place], int(players.of_column[position]), pool.column(position))
        columns.append(column if position in read else column.unless_identifier(n_rows))
    for reader in subject.readers:
        if reader.scorer.model.reads_group and players.of_column[-1] not in players.of_column[:-1]:
            groups = reader.pool.column(reader.pool.n_columns - 1)
            codes = (groups + 1).astype(np.int32)  # an unknown group is -1
            return [*columns, Column(players.names[-1], len(players) - 1, codes, None)]
    return columns


def _require_level(confidence: float) -> None:
    advice = "Pass a level strictly between 0 and 1, such as 0.95."
    if isinstance(confidence, bool) or not isinstance(confidence, Real):
        raise TypeError(f"confidence={confidence!r} is a {type(confidence).__name__}. {advice}")
    if not 0 < float(confidence) < 1:
        raise ValueError(f"confidence={confidence!r} is out of range. {advice}")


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
