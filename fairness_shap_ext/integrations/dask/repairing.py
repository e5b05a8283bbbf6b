"""`PerturbationMitigator.fit` on a Dask DataFrame.

The solver learns on a stratified sample. Each answer is measured on all rows, and the sample's
limits are moved by what it misjudged, until the bound holds on all of them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_ext.inputs.dask_collections import OR_IN_MEMORY
from fairness_shap_ext.inputs.people import People, read_people
from fairness_shap_ext.inputs.table import Table
from fairness_shap_ext.integrations.dask.census import (
    Census,
    Register,
    take_census,
    without_repeated_warning,
)
from fairness_shap_ext.integrations.dask.partitions import Partitions, Roles, reduced, stacked
from fairness_shap_ext.integrations.dask.predicting import read_chunks
from fairness_shap_ext.integrations.dask.shipping import Shipment, require_local, ship
from fairness_shap_ext.integrations.dask.strata import Drawn, Lines, join_draws, row_sets, spacing
from fairness_shap_ext.mitigation.arguments import require_labels
from fairness_shap_ext.mitigation.base import is_unfitted
from fairness_shap_ext.mitigation.bounds import Goal, Rates
from fairness_shap_ext.mitigation.fitting import Fitting, Outcome, fit_rows, prepare, rates_of
from fairness_shap_ext.mitigation.options import Options
from fairness_shap_ext.mitigation.repair import Corrected
from fairness_shap_ext.mitigation.safety import require_acceptable
from fairness_shap_ext.mitigation.training import Candidate, closest
from fairness_shap_ext.models import adapt
from fairness_shap_ext.shapley.problem import Floats

SAMPLE_ROWS = 200_000
_MAX_VALUES = 2**24
_FEWEST_ROWS = 32  # of a kind; enough that the draw cannot miss it
_ROUNDS = 8
_SNUG = 0.1  # of an inequality's room; a first answer that leaves more is tried again
_CAUTION = 0.02  # of the room, for each answer that has missed


def fit(
    options: Options, estimator: Any, X: Any, y: Any, groups: Any, controls: Any, weights: Any
) -> tuple[Fitting, Outcome]:
    """The sample's fitting, and the best repair with its figures on all rows."""
    _require_supported(options, estimator, y, groups)
    partitions = Partitions.of(
        X, y=y, sensitive_features=groups, control_features=controls, sample_weight=weights
    )
    census = take_census(partitions)
    n_sampled = min(SAMPLE_ROWS, _MAX_VALUES // census.examples.shape[1])
    if census.n_rows <= n_sampled:  # the frame is its own sample
        table, given = partitions.roles.table(reduced(partitions.each(_whole), stacked).compute())
        return fit_rows(options, estimator, table, read_people(table, **given), weights)

    register = Register(partitions.roles, {kind: n for n, kind in enumerate(census.kinds)})
    table, people = _sample(partitions, census, register, n_sampled, options.seed)
    fitting = replace(prepare(options, estimator, table, people, weights), is_sample=True)
    rates = _rates_of_all(fitting, census, partitions.roles)

    def judge(candidate: Candidate) -> tuple[Goal, Floats, Floats]:
        original, outputs = _measure(fitting, candidate, partitions, census, register)
        return options.goal(rates, original), original, outputs

    goal, best = _search(fitting, judge)
    require_acceptable(best, goal, options)
    return fitting, fitting.outcome(goal, best)


def _search(
    fitting: Fitting, judge: Callable[[Candidate], tuple[Goal, Floats, Floats]]
) -> tuple[Goal, Candidate]:
    """`judge` makes a pass over all rows, for their goal and both models' outputs."""
    # The margins of `confidence` are those of all rows, and arrive with the first misjudgement.
    training = fitting.training
    own = replace(fitting.options, confidence=None).goal(training.rates, training.original)
    tried: list[Candidate] = []
    moved = np.zeros(len(own.limits))
    for attempt in range(_ROUNDS):
        found = fitting.solve(own.tightened(moved))
        goal, original, outputs = judge(found)
        unchanged = _judged(fitting.unchanged(own), goal, original)
        if unchanged.is_acceptable:
            return goal, unchanged
        tried.append(_judged(found, goal, outputs))
        met = [candidate for candidate in tried if candidate.is_acceptable]
        if met and (attempt or met[0].miss > -_SNUG):
            return goal, max(met, key=lambda candidate: candidate.miss)
        if attempt > 1 and not found.is_acceptable:
            break
        caution = _CAUTION * attempt * goal.room
        moved = tried[-1].excess - own.excess(found.outputs) + caution
    return goal, closest(tried)


def _judged(candidate: Candidate, goal: Goal, outputs: Floats) -> Candidate:
    excess = goal.excess(outputs)
    return replace(candidate, outputs=outputs, excess=excess, miss=goal.miss(excess))


def _require_supported(options: Options, estimator: Any, y: Any, groups: Any) -> None:
    """Before any partition is computed."""
    require_labels(y)
    if groups is None:
        raise ValueError(
            "A repair compares groups. Pass sensitive_features: a column name of X, or a Dask "
            "Series. On a Dask DataFrame, the index is not read for prot_attr."
        )
    if options.solver != "direct":
        raise ValueError(
            f"solver={options.solver!r} is not supported on a Dask DataFrame. Pass "
            f"solver='direct', {OR_IN_MEMORY}"
        )
    if is_unfitted(estimator):
        raise ValueError(
            f"The {type(estimator).__name__} is unfitted, and fitting it would gather the Dask "
            f"DataFrame. Fit it first on other rows, {OR_IN_MEMORY}"
        )
    require_local(adapt(estimator))


def _whole(frame: pd.DataFrame, _: int) -> pd.DataFrame:
    return frame


def _sample(
    partitions: Partitions, census: Census, register: Register, n_rows: int, seed: int
) -> tuple[Table, People]:
    """Half the sample goes to the kinds by their size, and half evenly, for the small ones."""
    wanted = n_rows / 2 * (census.sizes / census.n_rows + 1 / len(census.kinds))
    steps = spacing(census.sizes, census.mass, np.maximum(wanted, _FEWEST_ROWS))
    drawn: Drawn = reduced(partitions.each(_draw, register, steps, seed), join_draws).compute()
    table, given = partitions.roles.table(drawn.rows)
    return table, replace(read_people(table, **given), weights=drawn.scaled_to(census.mass))


def _draw(
    frame: pd.DataFrame, partition: int, register: Register, steps: Floats, seed: int
) -> Drawn:
    kinds, weights = register.read(frame)
    sets = row_sets(np.where(weights > 0, kinds, -1), weights, len(steps))
    random = np.random.default_rng([seed, partition])
    return Lines(frame, sets, random.random(len(frame)), steps).draw(random)


def _rates_of_all(fitting: Fitting, census: Census, roles: Roles) -> Rates:
    """Over two rows for each kind, which `_measure` gives the kind's mean and variance."""
    sizes, mass, squares = np.tile([census.sizes, census.mass, census.squares], 2) / 2
    examples = stacked([census.examples] * 2)
    halves = replace(census, examples=examples, sizes=sizes, mass=mass, squares=squares)
    with without_repeated_warning():
        return rates_of(fitting.options, *halves.crowds(roles, fitting.classes))


def _measure(
    fitting: Fitting, found: Candidate, partitions: Partitions, census: Census, register: Register
) -> tuple[Floats, Floats]:
    """The outputs of the original model and of the repair, as `_rates_of_all` reads them."""
    repair = fitting.repair(found)
    models = [
        Corrected(r, fitting.estimator, None) for r in (replace(repair, correction=None), repair)
    ]
    shipment = ship((models, register, fitting.options.output), adapt(fitting.estimator))
    sums = reduced(partitions.each(_sum_outputs, shipment), sum).compute()
    means, squares = sums / np.where(census.mass > 0, census.mass, 1)[:, None]
    spread = np.sqrt(np.maximum(squares - means**2, 0))
    original, corrected = np.hsplit(np.vstack([means - spread, means + spread]), 2)
    return original, corrected


def _sum_outputs(
    frame: pd.DataFrame, _: int, shipment: Shipment[tuple[list[Corrected], Register, str]]
) -> Floats:
    """Weighted sums of the outputs and of their squares: (2, kinds, models * classes)."""
    with shipment.opened() as (models, register, output):
        kinds, weights = register.read(frame)
        if not (counted := weights > 0).all():  # the others may be of groups that no repair knows
            frame, kinds, weights = frame[counted], kinds[counted], weights[counted]
        indicators = np.eye(len(models[0].repair.classes))
        sums = np.zeros((2, len(register.numbers), len(models) * len(indicators)))
        start = 0
        for read in read_chunks(frame, models[-1], register.roles):
            rows = slice(start, start := start + len(read[0]))
            outputs = [
                indicators[m.decisions(*read)] if output == "decision" else m.probabilities(*read)
                for m in models
            ]
            for column, values in enumerate(np.hstack(outputs).T):
                for power in range(2):
                    terms = weights[rows] * values ** (power + 1)
                    sums[power, :, column] += np.bincount(kinds[rows], terms, sums.shape[1])
    return sums
