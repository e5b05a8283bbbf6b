"""A model together with the rows that it is judged on, all checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fairness_shap_ext.inputs.classes import Classes, read_classes
from fairness_shap_ext.inputs.features import Features, read_features
from fairness_shap_ext.inputs.people import People, read_people
from fairness_shap_ext.inputs.table import Table, as_table
from fairness_shap_ext.models import adapt
from fairness_shap_ext.models.scoring import Output, Scorer, choose_scorer


@dataclass(frozen=True)
class Subject:
    table: Table
    features: Features
    people: People
    classes: Classes
    scorer: Scorer


def read_subject(
    model: Any,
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
) -> Subject:
    adapted = adapt(model)
    table = as_table(X, "X", feature_names)
    names = adapted.feature_names
    if table.names is None and names is not None and len(names) == table.n_columns:
        table.names = list(names)
    people = read_people(table, y, sensitive_features, control_features, sample_weight)
    features = read_features(table, background, names, adapted.n_features, people.described)
    scorer, n_classes = choose_scorer(adapted, output, threshold, features.pool)
    classes = read_classes(adapted.classes, n_classes, people.labels, positive_label)
    return Subject(table, features, people, classes, scorer)
