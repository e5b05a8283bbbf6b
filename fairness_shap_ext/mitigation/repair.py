"""A finished repair, and the model that it makes together with the base."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairness_shap_ext.inputs.features import model_columns
from fairness_shap_ext.inputs.grouped import GroupedRows
from fairness_shap_ext.inputs.messages import listing
from fairness_shap_ext.inputs.people import Levels
from fairness_shap_ext.inputs.table import Indices, Table, as_table
from fairness_shap_ext.mitigation.base import Base, every_class, score_rows
from fairness_shap_ext.mitigation.encoding import Feature, Inputs, encode
from fairness_shap_ext.mitigation.rule import Rule, probabilities
from fairness_shap_ext.mitigation.solvers.direct import Direct
from fairness_shap_ext.mitigation.solvers.learned import Learned
from fairness_shap_ext.mitigation.solvers.quantile import QuantileMap
from fairness_shap_ext.models import Model
from fairness_shap_ext.shapley.blackbox import Scores
from fairness_shap_ext.shapley.problem import Floats

_BATCH_ROWS = 2**16


@dataclass(frozen=True)
class Layout:
    """What the corrected model reads. Columns are those of X as it was in fitting."""

    names: list[str] | None
    width: int
    base_columns: list[int]
    unread: list[int]  # those of them that the base model was seen to do without
    features: list[Feature]
    groups: list[str] | None  # their keys, where the group is read
    group_shares: Floats

    @property
    def needed(self) -> list[int]:
        return sorted({*self.base_columns, *(feature.column for feature in self.features)})

    def locate(self, table: Table) -> dict[int, int]:
        """Where each needed column stands in `table`, which may lack the others."""
        needed, labels = self.needed, table.labels
        names = self.names or []
        numbered = table.names == [*range(table.n_columns)] and not set(labels) <= set(names)
        if names and table.names is not None and not numbered:
            if not {names[column] for column in self.unread} <= set(labels):
                needed = [column for column in needed if column not in self.unread]
            found = model_columns(table, [names[c] for c in needed], len(needed))
        elif table.n_columns in (self.width, len(needed)):
            found = needed if table.n_columns == self.width else [*range(len(needed))]
        else:
            raise ValueError(
                f"X has {table.n_columns:,} features, but PerturbationMitigator is expecting "
                f"{self.width:,} features as input. Pass the columns that it was fitted on."
            )
        return dict(zip(needed, found, strict=True))

    def membership(self, groups: Levels | None) -> Floats | None:
        """(rows, groups). A row of unknown group gets the mean of the groups' corrections."""
        if self.groups is None:
            return None
        if groups is None:
            raise ValueError(
                "This repair reads each row's group, as inputs includes 'group'. "
                "Pass sensitive_features."
            )
        if unseen := [value for value in groups.values if group_key(value) not in self.groups]:
            raise ValueError(
                f"sensitive_features holds {listing(unseen)}, but the repair was fitted on the "
                f"groups {', '.join(self.groups[:20])}. Fit it again with rows of every group."
            )
        known = np.eye(len(self.groups))[[self.groups.index(group_key(v)) for v in groups.values]]
        if groups.membership is None:
            return np.vstack([known, self.group_shares]).take(groups.codes, axis=0)
        is_known = groups.membership.any(axis=1, keepdims=True)
        return np.where(is_known, groups.membership @ known, self.group_shares)


def group_key(group: Any) -> str:
    """Text that equal groups share, whichever other groups came with them: 1, 1.0 and True."""
    if isinstance(group, tuple):
        return f"({', '.join(map(group_key, group))})"
    is_whole = isinstance(group, int) or (isinstance(group, float) and group.is_integer())
    return repr(int(group) if is_whole else group)


@dataclass(frozen=True)
class Repair:
    """``logits + scale * correction.shift(inputs) + offset``, with what it needs."""

    layout: Layout
    base: Base
    classes: list[Any]
    correction: Direct | Learned | QuantileMap | None  # None leaves the model as it was
    scale: float
    offset: Floats


class Corrected:
    """Applies a repair. Only the three arguments are pickled; the rest is rebuilt."""

    def __init__(self, repair: Repair, estimator: Any, perturbation: Any) -> None:
        self.repair, self.estimator, self.perturbation = repair, estimator, perturbation

    def __reduce__(self) -> tuple[Any, ...]:
        return Corrected, (self.repair, self.estimator, self.perturbation)

    @cached_property
    def original(self) -> Model:
        layout = self.repair.layout
        model = self.repair.base.model(self.estimator, self.repair.classes)
        if model.feature_names is not None or layout.names is None:
            return model
        # So that it is given the columns of fitting, in their order, as the corrected model is.
        return replace(model, feature_names=[layout.names[c] for c in layout.base_columns])

    @cached_property
    def shift(self) -> Callable[[Inputs], Floats]:
        correction = self.repair.correction
        assert correction is not None
        return (
            correction.bind(self.perturbation)
            if isinstance(correction, Learned)
            else correction.shift
        )

    def as_model(self) -> Model:
        repair, layout = self.repair, self.repair.layout
        if repair.correction is None:
            return self.original

        def probability(given: Any) -> Floats:
            rows, groups = (
                (given.rows, given.groups) if isinstance(given, GroupedRows) else (given, None)
            )
            return self.probabilities(*self.read(as_table(rows), groups))

        return Model(
            probability=probability,
            classes=repair.classes,
            feature_names=layout.names and [layout.names[column] for column in layout.needed],
            n_features=len(layout.needed),
            threshold=repair.base.threshold,
            reads_group=layout.groups is not None,
        )

    def read(self, table: Table, groups: Levels | None) -> tuple[Scores, Inputs]:
        """The base model's scores, and the correction's inputs."""
        layout, base = self.repair.layout, self.repair.base
        position, membership = layout.locate(table), layout.membership(groups)
        pool = table.only([position[c] for c in layout.base_columns if c in position])
        scores = score_rows(base.scorer(self.original), pool)
        features = encode(layout.features, table, [position[f.column] for f in layout.features])
        return scores, Inputs(base.logits(scores), features, membership)

    def probabilities(self, scores: Scores, inputs: Inputs) -> Floats:
        if self.repair.correction is None:
            return self.repair.base.probabilities(scores)
        return probabilities(self._logits(inputs))

    def decisions(self, scores: Scores, inputs: Inputs) -> Indices:
        base = self.repair.base
        if self.repair.correction is None:
            decided = every_class(base.scorer(self.original).finish(scores))
            return np.asarray(decided.argmax(axis=1))
        return Rule("decision", base.threshold).decisions(self._logits(inputs))

    def _logits(self, inputs: Inputs) -> Floats:
        starts = range(0, len(inputs.logits), _BATCH_ROWS)
        shifts = [self.shift(inputs.of(slice(start, start + _BATCH_ROWS))) for start in starts]
        return inputs.logits + self.repair.scale * np.concatenate(shifts) + self.repair.offset
