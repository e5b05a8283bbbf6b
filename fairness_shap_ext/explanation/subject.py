"""Models together with the rows that they are judged on, all checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from fairness_shap_ext.inputs.classes import Classes, read_classes
from fairness_shap_ext.inputs.features import Features, model_columns, read_features
from fairness_shap_ext.inputs.grouped import GroupedTable
from fairness_shap_ext.inputs.messages import listing
from fairness_shap_ext.inputs.people import Levels, People, read_levels, read_people
from fairness_shap_ext.inputs.table import Table, as_table
from fairness_shap_ext.models import adapt
from fairness_shap_ext.models.scoring import Output, Scorer, choose_scorer

Marginalization = Literal["marginal", "conditional"]


@dataclass(frozen=True)
class Reader:
    """One model, and its own view of the pool."""

    scorer: Scorer
    pool: Table
    columns: list[int]  # where its columns stand in the whole pool; any group comes after them


@dataclass(frozen=True)
class Subject:
    table: Table
    features: Features  # the columns that play: those that any model reads, or more if conditional
    people: People
    classes: Classes
    readers: list[Reader]


def read_subject(
    models: Sequence[Any],
    X: Any,
    y: Any,
    *,
    sensitive_features: Any,
    control_features: Any,
    sample_weight: Any,
    output: Output | None,
    threshold: float | None,
    positive_label: Any,
    background: Any = None,
    feature_names: Sequence[str] | None = None,
    marginalization: Marginalization = "marginal",
    argument: str = "X",
) -> Subject:
    """`argument` is the caller's name for `X`."""
    adapted = [adapt(model) for model in models]
    table = as_table(X, argument, feature_names)
    for names in (model.feature_names for model in adapted):
        if table.names is None and names is not None and len(names) == table.n_columns:
            table.names = list(names)
    people = read_people(table, y, sensitive_features, control_features, sample_weight)
    own = [model_columns(table, m.feature_names, m.n_features, people.described) for m in adapted]
    every = list(dict.fromkeys(column for columns in own for column in columns))
    if marginalization == "conditional":
        every = sorted({*every, *_undescribed(table, people, sample_weight)})
    features = read_features(table, background, every)

    readers, all_classes = [], []
    position_of = {column: position for position, column in enumerate(every)}
    for model, columns in zip(adapted, own, strict=True):
        positions = [position_of[column] for column in columns]
        pool = features.pool.only(positions)
        if model.reads_group:
            groups = _groups_of_pool(people, features, sensitive_features, background)
            pool = GroupedTable(pool, groups)
        scorer, n_classes = choose_scorer(model, output, threshold, pool)
        output = scorer.output  # the first model settles the scale for the rest
        all_classes.append(read_classes(model.classes, n_classes, people.labels, positive_label))
        readers.append(Reader(scorer, pool, positions))
        _require_right_way_round(readers[-1], all_classes[-1])
    for other in all_classes[1:]:
        if other.values != all_classes[0].values:
            raise ValueError(
                f"One model has the classes {listing(all_classes[0].values)} and the other "
                f"{listing(other.values)}. Name both alike with adapt(model, classes=[...])."
            )
    return Subject(table, features, people, all_classes[0], readers)


def _undescribed(table: Table, people: People, sample_weight: Any) -> set[int]:
    """The columns of X that were not named as labels, groups, controls or weights."""
    named = set[int]().union(*people.described)
    if isinstance(sample_weight, str):
        named.add(table.position(sample_weight, "sample_weight"))
    return set(range(table.n_columns)) - named


def _groups_of_pool(people: People, features: Features, named: Any, background: Any) -> Levels:
    groups = people.groups
    if groups is None:
        raise ValueError("The model reads each row's group. Pass sensitive_features.")
    if features.background_is_x:
        return groups
    if not groups.columns:
        raise ValueError(
            "The model reads each row's group, and the background's groups are not known. Put "
            "them in a column of both tables, and name it as sensitive_features."
        )
    others = read_levels(named, as_table(background, "background"), "sensitive_features")
    values = list(dict.fromkeys([*groups.values, *others.values]))
    recode = np.array([*map(values.index, others.values), -1])
    return replace(groups, codes=np.append(groups.codes, recode[others.codes]), values=values)


def _require_right_way_round(reader: Reader, classes: Classes) -> None:
    """A function that scores "approved" would be read as scoring "denied", which sorts last."""
    if reader.scorer.model.classes is None and all(isinstance(c, str) for c in classes.values):
        classes.require_scored_last(lambda rows: reader.scorer.scores(reader.pool.take(rows))[:, 0])
