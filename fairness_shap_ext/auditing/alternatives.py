"""Less unequal alternatives: repairs fitted on some rows, and measured on the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_ext.auditing.findings import Alternatives, Change, Estimate, Point, Shift
from fairness_shap_ext.auditing.gaps import change_in_mean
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


def find_alternatives(case: Case, bound: float, weight_column: Any) -> tuple[Alternatives, Chosen]:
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
    try:
        mitigator.fit(**_arguments(case, table, columns, fitted, weight_column))
        steps = np.linspace(0, mitigator.gap_, _N_BOUNDS + 1)[1:-1].round(3)
        bounds = [bound, *(s for s in steps if abs(s - bound) > mitigator.gap_ / 20), _NO_BOUND]
        unseen = _arguments(case, table, columns, held_out, weight_column)
        frontier = mitigator.frontier(**unseen, bounds=bounds)
    except ValueError as error:
        raise Skipped(first_sentence(error)) from error

    points = [_point(row) for row in frontier.table.to_dict("records")]
    met = [i for i, point in enumerate(points) if point.bound is not None and point.bound >= bound]
    if not met:
        raise Skipped(
            "No repair that is blind to the group narrowed the gap without giving nearly everyone "
            "the same decision."
        )
    repair = frontier[met[0]]
    predicted = repair.predict(unseen["X"])
    before = decisions.decided[held_out]
    after = 1.0 * (predicted[:, None] == repair.classes_)
    z = critical_value(grouping.scope.confidence)
    right = case.correct(before, held_out), case.correct(after, held_out)
    favoured = before[:, classes.positive], after[:, classes.positive]
    found = Alternatives(
        n_fitted=len(fitted),
        n_held_out=len(held_out),
        bound=float(bound),
        unbounded=[] if grouping.scope.soft_groups else _names(grouping, ~grouping.leading),
        original=points[-1],
        frontier=[point for point in points if point.bound is not None],
        chosen=points[met[0]],
        accuracy=change_in_mean(*right, decisions.weights[held_out], z),
        shifts=[s for g in case.groupings for s in _shifts(case, g, held_out, *favoured, z)],
    )
    return found, Chosen(repair, columns, held_out[favoured[1] > 0])


def _names(grouping: Grouping, which: Any) -> list[str]:
    return [grouping.names[g] for g in np.flatnonzero(which)]


def _arguments(
    case: Case, table: Table, columns: list[int], rows: Indices, weight_column: Any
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
    if weight_column in (names or ()) and not isinstance(table, ArrayTable):
        weights = weight_column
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


def _point(row: dict[str, Any]) -> Point:
    gap, accuracy = (
        Estimate(*(float(row[name + end]) for end in ("", "_low", "_high")))
        for name in ("gap", "accuracy")
    )
    bound = None if row["bound"] == _NO_BOUND else float(row["bound"])
    return Point(bound, gap, accuracy, float(row["selection_rate"]))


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
