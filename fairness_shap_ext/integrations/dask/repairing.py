"""`PerturbationMitigator.fit` on a Dask DataFrame.

The solver learns on a stratified sample. Each answer is measured on all rows, and the sample's
limits are moved by what it misjudged, until the bound holds on all of them.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_ext.inputs.people import read_people
from fairness_shap_ext.integrations.dask.census import Census, Register, take_census
from fairness_shap_ext.integrations.dask.partitions import Partitions, Roles, reduced, stacked
from fairness_shap_ext.integrations.dask.predicting import read_chunks
from fairness_shap_ext.integrations.dask.shipping import Shipment, require_local, ship
from fairness_shap_ext.integrations.dask.strata import Drawn, Lines, join_draws, row_sets, spacing
from fairness_shap_ext.mitigation.base import is_unfitted
from fairness_shap_ext.mitigation.bounds import Goal, Rates
from fairness_shap_ext.mitigation.fitting import Fitting, prepare, rates_of
from fairness_shap_ext.mitigation.options import Options
from fairness_shap_ext.mitigation.repair import Corrected
from fairness_shap_ext.mitigation.training import Candidate, closest
from fairness_shap_ext.models import adapt
from fairness_shap_ext.shapley.problem import Floats

SAMPLE_ROWS = 200_000
_MAX_VALUES = 2**24
_ROUNDS = 8
_SNUG = 0.1  # of an inequality's room; a first answer that leaves more is tried again
_CAUTION = 0.02  # of the room, for each answer that has missed


def solve(
    options: Options, estimator: Any, X: Any, described: dict[str, Any]
) -> tuple[Fitting, Goal, Candidate]:
    """The sample's fitting; the goal over all rows; and the best answer, as judged by it."""
    _require_supported(options, estimator)
    partitions = Partitions.of(X, **described)
    census = take_census(partitions)
    register = Register(partitions.roles, {kind: n for n, kind in enumerate(census.kinds)})
    fitting = _prepare(options, estimator, partitions, census, register)
    rates = _exact_rates(fitting, census, partitions.roles)

    own = Goal(
        fitting.training.rates,
        options.bound,
        fitting.training.original,
        keep_rate=options.keep_rate,
        confidence=None,
    )
    tried: list[Candidate] = []
    moved = np.zeros(len(own.limits))
    for attempt in range(_ROUNDS):
        found = fitting.solve(own.tightened(moved))
        original, outputs = _measure(fitting, found, partitions, census, register)
        goal = Goal(
            rates,
            options.bound,
            original,
            keep_rate=options.keep_rate,
            confidence=options.confidence,
        )
        unchanged = _judged(fitting.unchanged(own), goal, original)
        if unchanged.is_acceptable:
            return fitting, goal, unchanged
        tried.append(_judged(found, goal, outputs))
        met = [candidate for candidate in tried if candidate.is_acceptable]
        if met and (attempt or _leaves_little(met[0], goal)):
            return fitting, goal, max(met, key=lambda candidate: candidate.miss)
        if attempt > 1 and not found.is_acceptable:
            break
        caution = _CAUTION * attempt * goal.room
        moved = tried[-1].excess - own.excess(found.outputs) + caution
    return fitting, goal, closest(tried)


def _leaves_little(candidate: Candidate, goal: Goal) -> bool:
    return candidate.miss > -_SNUG


def _judged(candidate: Candidate, goal: Goal, outputs: Floats) -> Candidate:
    excess = goal.excess(outputs)
    return replace(candidate, outputs=outputs, excess=excess, miss=goal.miss(excess))


def _require_supported(options: Options, estimator: Any) -> None:
    advice = "or pass a sample in memory, such as X.sample(frac=0.01).compute()."
    if options.solver != "direct":
        raise ValueError(
            f"solver={options.solver!r} is not supported on a Dask DataFrame. Pass "
            f"solver='direct', {advice}"
        )
    if is_unfitted(estimator):
        raise ValueError(
            f"The {type(estimator).__name__} is unfitted, and fitting it would gather the Dask "
            f"DataFrame. Fit it first on other rows, {advice}"
        )
    require_local(adapt(estimator))


@dataclass(frozen=True)
class _Lottery:
    register: Register
    steps: Floats
    seed: int


def _prepare(
    options: Options, estimator: Any, partitions: Partitions, census: Census, register: Register
) -> Fitting:
    """Half the sample goes to the kinds by their size, and half evenly, for the small ones."""
    n_rows = min(SAMPLE_ROWS, _MAX_VALUES // census.examples.shape[1])
    wanted = n_rows / 2 * (census.sizes / census.n_rows + 1 / len(census.kinds))
    wanted = np.maximum(wanted, 32) if census.n_rows > n_rows else census.sizes
    lottery = _Lottery(register, spacing(census.sizes, census.mass, wanted), options.seed)
    parts = partitions.each(_draw, lottery)
    drawn: Drawn = reduced(parts, join_draws).compute()

    table, given = partitions.roles.table(drawn.rows)
    weights = drawn.scaled_to(census.mass)
    people = replace(read_people(table, **given), weights=weights if np.ptp(weights) else None)
    weight_column = given["sample_weight"] if isinstance(given["sample_weight"], str) else None
    return prepare(options, estimator, table, people, weight_column)


def _draw(frame: pd.DataFrame, partition: int, lottery: _Lottery) -> Drawn:
    kinds, weights = lottery.register.read(frame)
    sets = row_sets(np.where(weights > 0, kinds, -1), weights, len(lottery.steps))
    random = np.random.default_rng([lottery.seed, partition])
    return Lines(frame, sets, random.random(len(frame)), lottery.steps).draw(random)


def _exact_rates(fitting: Fitting, census: Census, roles: Roles) -> Rates:
    """Over two rows for each kind, which `_measure` gives the kind's mean and variance."""
    sizes, mass, squares = np.tile([census.sizes, census.mass, census.squares], 2) / 2
    examples = stacked([census.examples] * 2)
    halves = replace(census, examples=examples, sizes=sizes, mass=mass, squares=squares)
    return rates_of(fitting.options, *halves.crowds(roles, fitting.classes))


def _measure(
    fitting: Fitting, found: Candidate, partitions: Partitions, census: Census, register: Register
) -> tuple[Floats, Floats]:
    """The outputs of the original model and of the repair, as `_exact_rates` reads them."""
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
