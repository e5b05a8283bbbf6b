"""Choose the columns that a correction may read, and those that `predict` can do without."""

from collections.abc import Collection

import numpy as np

from fairness_shap_ext.inputs.messages import listing, warn
from fairness_shap_ext.inputs.people import Levels, People
from fairness_shap_ext.inputs.table import Table
from fairness_shap_ext.mitigation.base import dropped_columns, runs_without
from fairness_shap_ext.mitigation.encoding import describe_features, gives_group_away
from fairness_shap_ext.mitigation.repair import Layout, group_key
from fairness_shap_ext.models.scoring import Scorer
from fairness_shap_ext.shapley.problem import Floats

_PROBES = 256


def choose_layout(
    inputs: Collection[str],
    scorer: Scorer,
    table: Table,
    people: People,
    base_columns: list[int],
    not_features: set[int],
) -> Layout:
    """`not_features` are the columns of labels and of weights."""
    groups, pool = people.groups, table.only(base_columns)
    assert groups is not None
    controls = people.controls.columns if people.controls else ()
    readable = [*base_columns, *controls]
    sensitive = _sensitive_columns(table, readable, groups)
    in_base = [position for position, column in enumerate(base_columns) if column in sensitive]
    is_read = bool(in_base) and _reads_columns(scorer, pool, in_base)
    if is_read and "group" not in inputs:
        warn(
            f"The estimator itself reads {listing(pool.labels[p] for p in in_base)}, which is "
            "sensitive or gives the group away, so the corrected model does too. For a model that "
            "is blind to the group, fit the estimator without it."
        )
    # A function does not list its columns, and a Pipeline lists those that it drops.
    dropped = {base_columns[position] for position in dropped_columns(scorer, pool)}
    not_features = not_features | (dropped - set(controls))
    unwanted = not_features if is_read else not_features | sensitive
    spare = [position for position, column in enumerate(base_columns) if column in unwanted]
    unread = spare if spare and table.names and runs_without(scorer, pool, spare) else []
    chosen = sorted(set(readable) - sensitive - not_features) if "features" in inputs else []
    return Layout(
        names=None if table.names is None else table.labels,
        width=table.n_columns,
        base_columns=base_columns,
        unread=[base_columns[position] for position in unread],
        features=describe_features(table, chosen),
        groups=[*map(group_key, groups.values)] if "group" in inputs else None,
        group_shares=_shares(groups, people.weights),
    )


def _sensitive_columns(table: Table, columns: list[int], groups: Levels) -> set[int]:
    title, labels = groups.title, table.labels
    parts = f", {title[1:-1]}, " if title.startswith("(") else ""  # of an intersection
    return {
        column
        for column in columns
        if column in groups.columns
        or labels[column] == title
        or f", {labels[column]}, " in parts
        or gives_group_away(table, column, groups)
    }


def _reads_columns(scorer: Scorer, pool: Table, columns: list[int]) -> bool:
    """Whether the model's scores move when only these columns are shuffled."""
    rows, others = np.random.default_rng(0).integers(pool.n_rows, size=(2, _PROBES))
    both = [np.append(rows, others if c in columns else rows) for c in range(pool.n_columns)]
    before, after = np.split(scorer.scores(pool.mix(both)), 2)
    return not np.allclose(before, after, atol=1e-6)


def _shares(groups: Levels, weights: Floats | None) -> Floats:
    members, group, shares = groups.members(np.flatnonzero(groups.codes >= 0))
    mass = shares if weights is None else shares * weights[members]
    return np.asarray(np.bincount(group, mass, len(groups.values)) / mass.sum())
