"""Less unequal alternatives: repairs fitted on some rows, and measured on the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from fairness_shap_ext.auditing.findings import Alternatives, Change, Point, Shift
from fairness_shap_ext.auditing.gaps import change_in_mean, widest_among
from fairness_shap_ext.auditing.groupings import Grouping
from fairness_shap_ext.auditing.means import Means, critical_value, times
from fairness_shap_ext.auditing.steps import Case, Skipped, first_sentence
from fairness_shap_ext.inputs.people import Levels
from fairness_shap_ext.inputs.soft_groups import SoftGroups
from fairness_shap_ext.inputs.table import ArrayTable, Indices, Table
from fairness_shap_ext.mitigation.mitigator import PerturbationMitigator
from fairness_shap_ext.shapley.problem import Floats

MOST_FITTED, MOST_HELD_OUT = 100_000, 400_000
_N_BOUNDS = 6
_NO_BOUND = 1.0  # which the model meets as it is


@dataclass(frozen=True)
class Chosen:
    """The chosen repair, and the rows that it was tried on. Never written to a file."""

    mitigator: PerturbationMitigator
    columns: list[int]  # of X, that it takes
    approved: Indices  # held-out rows with the favourable decision under it


def find_alternatives(case: Case, bound: float, weights: Any) -> tuple[Alternatives, Chosen]:
    fitted, held_out = case.split(MOST_FITTED, MOST_HELD_OUT)
    decisions, grouping = case.decisions, case.groupings[-1]
    classes, scorer = decisions.classes, case.subject.readers[0].scorer
    if scorer.drawn:
        raise Skipped("The model draws its decisions at random, and a repair's are fixed.")
    if scorer.model.reads_group:
        raise Skipped("The model reads each person's group; audit the model beneath it instead.")
    controls = decisions.people.controls.columns if decisions.people.controls else ()
    columns = list(dict.fromkeys([*case.subject.features.columns, *controls]))
    table = decisions.table.only(columns)
    mitigator = PerturbationMitigator(
        case.model,
        case.game,
        bound=_NO_BOUND,
        threshold=case.threshold,
        positive_label=classes.values[classes.positive],
        random_state=case.seed,
    )
    seen = _arguments(case, table, columns, fitted, weights)
    try:
        mitigator.fit(**seen)
        steps = np.linspace(0, mitigator.gap_, _N_BOUNDS + 1)[1:-1].round(3)
        bounds = [bound, *(s for s in steps if abs(s - bound) > mitigator.gap_ / 20)]
        # Only its repairs are used. They are measured below, as the rest of the report is.
        frontier = mitigator.frontier(**seen, bounds=bounds)
    except ValueError as error:
        raise Skipped(first_sentence(error)) from error
    repairs = {float(met): frontier[i] for i, met in enumerate(frontier.table.get("bound", ()))}
    chosen = min((met for met in repairs if met >= bound), default=None)
    if chosen is None:
        raise Skipped(
            "No repair that is blind to the group narrowed the gap without giving nearly everyone "
            "the same decision."
        )

    unseen, before = table.take(held_out), decisions.decided[held_out]
    outputs = {met: 1.0 * (r.predict(unseen)[:, None] == r.classes_) for met, r in repairs.items()}
    bounded = grouping.leading | grouping.scope.soft_groups
    points = _points(case, held_out, bounded, {None: before, **outputs})
    after = outputs[chosen]
    z = critical_value(grouping.scope.confidence)
    right = case.correct(before, held_out), case.correct(after, held_out)
    favoured = before[:, classes.positive], after[:, classes.positive]
    found = Alternatives(
        n_fitted=len(fitted),
        n_held_out=len(held_out),
        bound=float(bound),
        unbounded=[grouping.names[g] for g in np.flatnonzero(~bounded)],
        original=points[None],
        frontier=[points[met] for met in repairs],
        chosen=points[chosen],
        accuracy=change_in_mean(*right, decisions.weights[held_out], z),
        shifts=[s for g in case.groupings for s in _shifts(case, g, held_out, *favoured, z)],
    )
    return found, Chosen(repairs[chosen], columns, held_out[favoured[1] > 0])


def _arguments(
    case: Case, table: Table, columns: list[int], rows: Indices, given_weights: Any
) -> dict[str, Any]:
    """Columns of X stay named, which is how a repair knows to read controls and not labels."""
    people, names = case.decisions.people, table.names

    def given(levels: Levels | None) -> Any:
        if levels is None:
            return None
        if not levels.columns or not set(levels.columns) <= set(columns):
            return _series(levels, levels.codes[rows])
        positions = [columns.index(column) for column in levels.columns]
        named = (
            positions
            if isinstance(table, ArrayTable) or not names
            else [names[p] for p in positions]
        )
        return named if len(named) > 1 else named[0]

    weights: Any = None if people.weights is None else people.weights[rows]
    is_column = isinstance(given_weights, str) and given_weights in (names or ())
    if is_column and not isinstance(table, ArrayTable):
        weights = given_weights
    return {
        "X": table.take(rows),
        "y": given(people.labels),
        "sensitive_features": _bounded_groups(case, rows),
        "control_features": given(people.controls),
        "sample_weight": weights,
    }


def _bounded_groups(case: Case, rows: Indices) -> Any:
    """A bound on a small group would fit its noise, at everyone's expense."""
    groups, grouping = case.decisions.groups, case.groupings[-1]
    codes = groups.codes[rows]
    if grouping.scope.soft_groups:
        shares = np.where(codes[:, None] >= 0, grouping.members[:, rows].toarray().T, np.nan)
        return SoftGroups(shares, grouping.names)
    codes = np.where(np.append(grouping.leading, False)[codes], codes, -1)
    return pd.Series(pd.Categorical.from_codes(codes, grouping.names), name=groups.title)


def _series(levels: Levels, codes: Indices) -> Any:
    return pd.Series([*levels.values, None], dtype=object).take(codes).reset_index(drop=True)


def _points(
    case: Case, rows: Indices, bounded: NDArray[np.bool_], outputs: dict[Any, Floats]
) -> dict[float | None, Point]:
    """From the decisions on these rows under each bound."""
    grouping, game_rows, weights = case.groupings[-1], case.rows.among(rows), case.decisions.weights
    z, everyone = critical_value(grouping.scope.confidence), sparse.csr_array(weights[None, rows])
    points = {}
    for bound, decided in outputs.items():
        gap = widest_among(game_rows, decided, bounded, grouping)
        if gap is None:
            raise Skipped("No two groups have enough held-out rows to be compared.")
        accuracy = Means.of(everyone, case.correct(decided, rows)).rate(0, z)
        selected = np.average(decided[:, case.decisions.classes.positive], weights=weights[rows])
        points[bound] = Point(bound, gap.size, accuracy, float(selected))
    return points


def _shifts(
    case: Case, grouping: Grouping, rows: Indices, before: Floats, after: Floats, z: float
) -> list[Shift]:
    members = grouping.members[:, rows]
    weights, counts = times(members, case.decisions.weights[rows]), members.sum(axis=1)
    old, new, moved = (Means.of(weights, outcome) for outcome in (before, after, after - before))
    gain, lose = members @ (after > before), members @ (after < before)
    shifts = []
    for g, name in enumerate(grouping.names):
        figures: tuple[Any, ...] = ()
        if counts[g] >= grouping.scope.min_count:
            rate = Change(float(old.values[g]), float(new.values[g]), moved.change(g, z))
            figures = float(gain[g]), float(lose[g]), rate
        shifts.append(Shift(grouping.title, name, float(counts[g]), *figures))
    return shifts
