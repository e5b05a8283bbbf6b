"""The ways in which an audit divides people: by each sensitive column, and by all at once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from fairness_shap_ext.auditing.decisions import Decisions
from fairness_shap_ext.auditing.findings import Scope
from fairness_shap_ext.inputs.columns import read_columns
from fairness_shap_ext.inputs.people import Levels, read_levels
from fairness_shap_ext.shapley.problem import Floats


@dataclass(frozen=True)
class Grouping:
    levels: Levels
    scope: Scope
    weights: Floats  # (rows,)

    @property
    def title(self) -> str:
        return self.levels.title or "group"

    @cached_property
    def names(self) -> list[str]:
        """An intersection reads better without its quotes, unless two would then read alike."""
        values = self.levels.values
        joined = [" / ".join(map(str, v)) if isinstance(v, tuple) else str(v) for v in values]
        return joined if len(set(joined)) == len(joined) else self.levels.names

    @cached_property
    def members(self) -> sparse.csr_array:
        """(groups, rows): 1 for a member, or the probability of being one."""
        codes, soft = self.levels.codes, self.levels.membership
        if soft is not None:
            return sparse.csr_array(np.where(codes >= 0, soft.T, 0))
        known = np.flatnonzero(codes >= 0)
        shape = len(self.names), len(codes)
        return sparse.csr_array((np.ones(len(known)), (codes[known], known)), shape)

    @cached_property
    def counts(self) -> Floats:
        return np.asarray(self.members.sum(axis=1))

    @property
    def n_unknown(self) -> int:
        return int(((self.weights > 0) & (self.levels.codes < 0)).sum())

    @cached_property
    def shares(self) -> Floats:
        mass = self.members @ self.weights
        return np.asarray(mass / mass.sum())

    @cached_property
    def shown(self) -> NDArray[np.bool_]:
        """The figures of a handful of people would be those people's own."""
        return self.counts >= self.scope.min_count

    @cached_property
    def small(self) -> NDArray[np.bool_]:
        return (self.shares < self.scope.min_share) | ~self.shown

    @cached_property
    def leading(self) -> NDArray[np.bool_]:
        """The groups that headlines rest on: those that are not small, if there are two."""
        return ~self.small if (~self.small).sum() > 1 else self.shown


def read_groupings(given: Any, decisions: Decisions, scope: Scope) -> list[Grouping]:
    """Each column's groups if there are several columns, then the finest groups."""
    finest, table, weights = decisions.groups, decisions.table, decisions.weights
    every = [finest]
    if not scope.soft_groups:
        columns, names, _ = read_columns(given, table, "sensitive_features")
        if len(columns) > 1:
            titles = names or [f"column {j + 1}" for j in range(len(columns))]
            parts = [read_levels(pd.Series(c), table, "sensitive_features") for c in columns]
            every = [
                replace(part.among(weights > 0), title=title)
                for part, title in zip(
                    [*parts, finest], [*titles, " and ".join(titles)], strict=True
                )
            ]
    groupings = [Grouping(levels, scope, weights) for levels in every]
    if (enough := int(groupings[-1].shown.sum())) < 2:
        raise ValueError(
            f"sensitive_features has {enough} group{'s' * (enough != 1)} of at least "
            f"{scope.min_count} rows; an audit compares two or more. Pass more rows or coarser "
            "groups, or lower min_count if the report may describe so few people."
        )
    return groupings
