"""What dropping the top driver and fitting again would do."""

import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from fairness_shap_ext.auditing.findings import Change, Drivers, Refit
from fairness_shap_ext.auditing.gaps import change_in_mean
from fairness_shap_ext.auditing.means import critical_value
from fairness_shap_ext.auditing.steps import Case, Skipped
from fairness_shap_ext.inputs.messages import SETTINGS_LOCK
from fairness_shap_ext.inputs.players import Players
from fairness_shap_ext.inputs.table import Indices, Table, as_table
from fairness_shap_ext.mitigation.base import every_class, fitted_copy, score_rows
from fairness_shap_ext.models import adapt
from fairness_shap_ext.models.scoring import choose_scorer
from fairness_shap_ext.shapley.problem import Floats

MOST_FITTED, MOST_HELD_OUT = 20_000, 100_000
MOST_SECONDS = 120
_TRIAL_ROWS = 1_000


def refit_without(case: Case, drivers: Drivers, players: Players) -> Refit:
    """The deployed model saw other rows, so it is compared with neither copy."""
    if drivers.top_feature is None:
        raise Skipped("No feature widens the gap.")
    fitted, held_out = case.split(MOST_FITTED, MOST_HELD_OUT)
    if len(players) < 2:
        raise Skipped("The model reads one feature only.")
    if case.subject.readers[0].scorer.model.reads_group:
        raise Skipped("The model reads each person's group.")
    pattern, pool = _unfitted(case.model, case.seed), case.subject.features.pool
    dropped = players.of_column == players.names.index(drivers.top_feature)
    try:
        with SETTINGS_LOCK, warnings.catch_warnings(action="ignore"):  # about the constant column
            _require_affordable(case, pattern, fitted)
            before = _decide(case, pattern, pool, np.zeros_like(dropped), fitted, held_out)
            after = _decide(case, pattern, pool, dropped, fitted, held_out)
    except Skipped:
        raise
    except Exception as error:  # any model may fail in any way, and its message may quote a row
        raise Skipped(
            f"A copy of the model could not be fitted on these rows ({type(error).__name__}). "
            "It may need more than rows and labels, such as a validation set."
        ) from error

    game, z = case.rows.game, critical_value(case.groupings[-1].scope.confidence)
    factors = game.contrasts[[drivers.contrast]].toarray().reshape(game.sizes.shape)
    stratum, rows = int(factors.any(axis=1).argmax()), case.rows.among(held_out)
    old, new, difference = (
        rows.means(stratum, outputs).combination(factors[stratum], z)
        for outputs in (before, after, after - before)
    )
    if np.isnan(old.value):
        raise Skipped("One of the two groups has no held-out rows.")
    right = case.correct(before, held_out), case.correct(after, held_out)
    return Refit(
        feature=drivers.top_feature,
        contrast=drivers.decisions.contrasts[drivers.contrast],
        n_fitted=len(fitted),
        n_held_out=len(held_out),
        gap=Change(old.value, new.value, difference),
        accuracy=change_in_mean(*right, case.decisions.weights[held_out], z),
    )


def _unfitted(model: Any, seed: int) -> Any:
    """A copy with the model's settings, seeded so that both fits draw alike."""
    if getattr(model, "best_estimator_", None) is not None:
        model = model.best_estimator_  # a search would cost many fits, and vary the settings
    if not isinstance(model, BaseEstimator) or not all(
        isinstance(part, BaseEstimator) for part in _parts(model)
    ):
        raise Skipped("The model is not a scikit-learn estimator, so its training is not known.")
    try:
        copy = clone(model)
        settings = copy.get_params()
    except Exception as error:
        raise Skipped(
            f"The model's settings could not be copied ({type(error).__name__})."
        ) from error
    if {*map(id, _parts(model))} & {*map(id, _parts(copy))}:
        raise Skipped("Part of the model is frozen, and would keep what it has learnt.")
    unseeded = [n for n, value in settings.items() if value is None and n.endswith("random_state")]
    return copy.set_params(**dict.fromkeys(unseeded, seed))


def _parts(model: Any) -> list[Any]:
    return [model, *(part for part in model.get_params().values() if hasattr(part, "fit"))]


def _require_affordable(case: Case, pattern: Any, fitted: Indices) -> None:
    if len(fitted) <= 2 * _TRIAL_ROWS:
        return
    people, rows = case.decisions.people, fitted[:: len(fitted) // _TRIAL_ROWS]
    assert people.labels is not None
    rows = np.union1d(rows, fitted[np.unique(people.labels.codes[fitted], return_index=True)[1]])
    wall, processor = time.perf_counter(), time.process_time()
    fitted_copy(pattern, case.subject.features.pool, people.labels, people.weights, rows)
    # Other programs inflate the one clock, and threads the other.
    seconds = min(time.perf_counter() - wall, time.process_time() - processor)
    if 2 * seconds * len(fitted) / len(rows) > MOST_SECONDS:
        raise Skipped(f"A trial suggests that two fits would take over {MOST_SECONDS} seconds.")


def _decide(
    case: Case, pattern: Any, pool: Table, dropped: Any, fitted: Indices, held_out: Indices
) -> Floats:
    """A dropped column is held constant, which a pipeline that names it can still take."""
    people, rows = case.decisions.people, np.append(fitted, held_out)
    assert people.labels is not None
    sources = [
        np.full(len(rows), _a_filled_row(pool, column, fitted)) if constant else rows
        for column, constant in enumerate(dropped)
    ]
    table, first = as_table(pool.mix(sources)), np.arange(len(fitted))
    labels = replace(people.labels, codes=people.labels.codes[fitted])
    weights = None if people.weights is None else people.weights[fitted]
    model = adapt(fitted_copy(pattern, table, labels, weights, first))
    if list(model.classes or ()) != case.decisions.classes.values:
        raise Skipped("The rows do not hold every class that the model predicts.")
    scorer, _ = choose_scorer(model, "decision", case.threshold, table)
    rest = as_table(table.slice(len(fitted), len(rows)))
    return every_class(scorer.finish(score_rows(scorer, rest)))


def _a_filled_row(pool: Table, column: int, rows: Indices) -> int:
    return int(rows[pd.Series(pool.column(column)).iloc[rows].notna().to_numpy().argmax()])
