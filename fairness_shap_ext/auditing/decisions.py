"""The decisions under audit, and how a column of scores gives them."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from fairness_shap_ext.inputs.classes import Classes, read_classes
from fairness_shap_ext.inputs.columns import one_column
from fairness_shap_ext.inputs.messages import listing, require_number
from fairness_shap_ext.inputs.people import Levels, People, read_levels
from fairness_shap_ext.inputs.table import Table
from fairness_shap_ext.shapley.problem import Floats

PURPOSE = "An audit"


@dataclass(frozen=True)
class Decisions:
    table: Table
    people: People
    classes: Classes
    decided: Floats  # (rows, classes), 0 or 1; in between only where decisions are drawn
    rule: str  # when a person gets the favourable outcome
    scores: Floats | None  # (rows,) turned so that higher is more favourable
    score_kind: Literal["probability", "score"] | None

    @property
    def favoured(self) -> Floats:
        return self.decided[:, self.classes.positive]

    @property
    def groups(self) -> Levels:
        assert self.people.groups is not None
        return self.people.groups

    @property
    def weights(self) -> Floats:
        return np.ones(self.table.n_rows) if self.people.weights is None else self.people.weights


def cut_rule(score: str, cut: float, classes: Classes) -> str:
    return f"{score} is {'above' if classes.positive else 'at most'} {cut:.10g}"


def from_scores(
    table: Table, people: People, scores: Any, threshold: float | None, positive_label: Any
) -> Decisions:
    column, positions = one_column(scores, table, "scores")
    name = table.labels[positions[0]] if positions else None
    title = "the given column" if name is None else f'the column "{name}"'
    where = "scores" if name is None else f"scores ({name!r})"
    given = pd.Series(column)
    if missing := int(given.isna().sum()):
        raise ValueError(f"{where} has {missing:,} missing values. Drop those rows, or fill them.")
    is_dated = given.dtype.kind in "mM"
    numbers = pd.to_numeric(given.astype(str) if is_dated else given, errors="coerce")
    values = numbers.to_numpy(np.float32 if given.dtype == np.float32 else float, na_value=np.nan)
    usable = np.isfinite(values)
    if threshold is None and not usable.any():
        return _from_labels(table, people, given, title, positive_label)
    if not usable.all():
        row = int(usable.argmin())
        raise ValueError(
            f"{where} holds {given.tolist()[row]!r} at row {row:,}; expected a finite number. "
            "Correct that cell, or drop the row."
        )
    distinct = set(pd.unique(values)[:3].tolist())
    is_probability = bool(values.min() >= 0 and values.max() <= 1)
    if threshold is None and not is_probability:
        if len(distinct) == 2 and distinct <= _possible_labels(people, positive_label):
            return _from_labels(table, people, numbers, title, positive_label)
        raise ValueError(
            f"{where} runs from {values.min():g} to {values.max():g}, so it holds neither "
            "decisions nor probabilities. Pass threshold, the cut-off that is used."
        )
    if threshold is not None:
        require_number("threshold", threshold, *((0, 1) if is_probability else (-np.inf, np.inf)))
    cut = 0.5 if threshold is None else float(threshold)
    classes = _scored_classes(people.labels, positive_label)
    _require_right_way_round(values, classes, where)
    decided = np.eye(2)[1 * (values > cut)]
    if distinct <= {0, 1} and cut < 1:
        rule = f"{title} is {classes.positive}"
        return Decisions(table, people, classes, decided, rule, None, None)
    rule = cut_rule(title, cut, classes)
    wide = values.astype(np.float64)
    turned = wide if classes.positive else is_probability - wide
    kind: Literal["probability", "score"] = "probability" if is_probability else "score"
    return Decisions(table, people, classes, decided, rule, turned, kind)


def _possible_labels(people: People, positive_label: Any) -> set[Any]:
    """Two numbers might be two scores, unless the labels say otherwise."""
    if people.labels is not None:
        return set(people.labels.values)
    return {-1, 1} if positive_label is None else {-1, 0, 1, 2}


def _from_labels(
    table: Table, people: People, given: Any, title: str, positive_label: Any
) -> Decisions:
    made = read_levels(given, table, "scores")
    if blank := int((made.codes < 0).sum()):
        raise ValueError(f"scores has {blank:,} blank decisions. Drop those rows, or fill them.")
    values = made.values
    if people.labels is not None and set(values) <= set(people.labels.values):
        values = people.labels.values
    if len(values) < 2:
        raise ValueError(f"scores holds only {listing(values)}. Pass rows of both outcomes.")
    classes = read_classes(values, len(values), people.labels, positive_label)
    classes.require_positive(PURPOSE)
    positions = np.array([values.index(value) for value in made.values])
    decided = np.eye(len(values))[positions[made.codes]]
    return Decisions(table, people, classes, decided, f"{title} records it", None, None)


def _scored_classes(labels: Levels | None, positive_label: Any) -> Classes:
    """High scores stand for the larger of two numbers, or for the favourable one of two words."""
    if labels is not None and len(labels.values) > 2:
        raise ValueError(
            f"y has the labels {listing(labels.values)}, but one column of scores tells only two "
            "apart. Recode y as two labels."
        )
    classes = read_classes(None, 2, labels, positive_label)
    if classes.require_positive(PURPOSE) == 0 and isinstance(classes.values[0], str):
        return read_classes(classes.values[::-1], 2, labels, positive_label)
    return classes


def _require_right_way_round(scores: Any, classes: Classes, where: str) -> None:
    try:
        classes.require_scored_last(lambda rows: scores[rows])
    except ValueError:
        low, high = classes.values
        raise ValueError(
            f"High {where} are read as predicting {high!r}, but they are higher for rows labelled "
            f"{low!r}. Recode y as 1 for {low!r} and 0 for {high!r}, and name the favourable "
            "one with positive_label."
        ) from None
