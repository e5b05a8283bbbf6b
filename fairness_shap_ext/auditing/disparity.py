"""Each group's decisions, beside the reference group's."""

from dataclasses import replace
from typing import Any

import numpy as np

from fairness_shap_ext.auditing.decisions import Decisions
from fairness_shap_ext.auditing.findings import Disparity, Errors, Estimate, Group
from fairness_shap_ext.auditing.groupings import Grouping
from fairness_shap_ext.auditing.means import Means, critical_value, times
from fairness_shap_ext.inputs.people import find


def named_references(reference: Any, groupings: list[Grouping]) -> list[int | None]:
    """The position of the user's reference in each grouping; an intersection names its parts."""
    if reference is None:
        return [None] * len(groupings)
    *columns, finest = groupings
    found = [_position(reference, grouping) for grouping in groupings]
    if all(position is None for position in found):
        find(reference, finest.levels.values, "reference", "groups")
    if columns and found[-1] is not None:
        parts = finest.levels.values[found[-1]]
        if len(parts) == len(columns):
            found[:-1] = map(_position, parts, columns)
    for grouping, position in zip(groupings, found, strict=True):
        if position is not None and not grouping.shown[position]:
            raise ValueError(
                f"reference {reference!r} has fewer than {grouping.scope.min_count} rows. "
                "Name a larger group, or leave reference out."
            )
    return found


def _position(reference: Any, grouping: Grouping) -> int | None:
    wanted: Any = tuple(reference) if isinstance(reference, list) else reference
    for spellings in (grouping.levels.values, grouping.names, grouping.levels.names):
        if wanted in spellings:
            return spellings.index(wanted)
    return None


def measure_disparity(decisions: Decisions, grouping: Grouping, named: int | None) -> Disparity:
    scope, favoured = grouping.scope, decisions.favoured
    z, weights = critical_value(scope.confidence), times(grouping.members, decisions.weights)
    rates, selected = Means.of(weights, favoured), grouping.members @ favoured
    reference = named
    if reference is None and grouping.leading.any():
        reference = int(np.where(grouping.leading, rates.values, -1).argmax())
    # Centred, so that scores far from 0 keep the digits of their variance.
    outcome = favoured if decisions.scores is None else decisions.scores
    centred = outcome - outcome.mean()
    scores, squares = Means.of(weights, centred), weights @ centred**2 / weights.sum(axis=1)
    is_counted = not (scope.weighted or scope.soft_groups) and not (favoured % 1).any()
    lows, highs = rates.differences(z)
    errors = _errors(decisions, grouping, z)

    def p_value(group: int, other: int) -> float | None:
        pair = np.array([group, other])
        if not is_counted:
            return rates.chi_squared(pair)
        from scipy.stats import fisher_exact  # a second to import

        table = np.column_stack([selected[pair], grouping.counts[pair] - selected[pair]])
        return float(fisher_exact(table.astype(np.int64)).pvalue)

    def describe(g: int) -> Group:
        count, share = float(grouping.counts[g]), float(grouping.shares[g])
        group = Group(grouping.names[g], count, share, bool(grouping.small[g]))
        if not grouping.shown[g] or reference is None:
            return group
        group = replace(
            group,
            selected=float(selected[g]),
            selection_rate=rates.rate(g, z),
            mean_score=None
            if decisions.scores is None
            else float(scores.values[g] + outcome.mean()),
            errors=errors[g],
        )
        if g == reference:
            return replace(group, impact_ratio=Estimate(1.0, None, None) if selected[g] else None)
        difference = rates.values[g] - rates.values[reference]
        return replace(
            group,
            difference=Estimate(*map(float, (difference, lows[g, reference], highs[g, reference]))),
            impact_ratio=rates.ratio(g, reference, z),
            p_value=p_value(g, reference),
            standardized_mean_difference=scores.standardized_difference(g, reference, squares),
        )

    leading = np.flatnonzero(grouping.leading)
    return Disparity(
        title=grouping.title,
        groups=[describe(g) for g in range(len(grouping.names))],
        reference=None if reference is None else grouping.names[reference],
        reference_is_named=named is not None,
        n_unknown=grouping.n_unknown,
        test="fisher" if is_counted else "chi-squared",
        p_value=rates.chi_squared(leading) if len(leading) > 1 else None,
    )


def _errors(decisions: Decisions, grouping: Grouping, z: float) -> list[Errors | None]:
    labels = decisions.classes.of_row
    if labels is None:
        return [None] * len(grouping.names)
    everyone, favoured = np.ones(len(labels)), decisions.favoured
    deserved = 1.0 * (labels == decisions.classes.positive)
    right = decisions.decided[np.arange(len(labels)), labels]

    def rates(outcome: Any, among: Any) -> list[Estimate | None]:
        means = Means.of(times(grouping.members, among * decisions.weights), outcome)
        enough = grouping.members @ among >= grouping.scope.min_count
        return [means.rate(g, z) if shown else None for g, shown in enumerate(enough)]

    columns = (
        rates(deserved, everyone),
        rates(right, everyone),
        rates(favoured, deserved),
        rates(favoured, 1 - deserved),
        rates(deserved, favoured),
    )
    return [Errors(*row) for row in zip(*columns, strict=True)]
