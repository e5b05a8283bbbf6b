"""What a worker needs to explain its rows, and how it turns them into a model's fastest form."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from dask.delayed import delayed

from fairness_shap_ext.inputs.players import Players
from fairness_shap_ext.inputs.table import PandasTable
from fairness_shap_ext.integrations.dask.census import Register
from fairness_shap_ext.integrations.dask.partitions import (
    Partitions,
    category_lists,
    chunks,
    stacked,
    with_categories,
)
from fairness_shap_ext.integrations.dask.strata import row_sets
from fairness_shap_ext.models import Model, adapt
from fairness_shap_ext.models.scoring import Scorer
from fairness_shap_ext.shapley.blackbox import BlackBox
from fairness_shap_ext.shapley.choice import fastest_form
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.trees.counting import RowSet


@dataclass(frozen=True)
class Chunk:
    rows: pd.DataFrame  # the model's columns
    form: BlackBox  # on those rows
    sets: list[RowSet]  # by stratum


@dataclass(frozen=True)
class Job:
    """The strata are the game's cells, and last the background rows that no cell holds."""

    model: Any  # as the user gave it
    scale: Scorer  # with no model of its own, since an adapter's closures may not pickle
    players: Players
    columns: list[int]  # of X, that the model reads
    anchors: pd.DataFrame  # rows of those, which show what a pipeline does with each
    width: int  # of the rows once transformed
    register: Register  # gives strata
    sizes: Floats  # (strata,) rows
    mass: Floats  # (strata,)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "scorer"}

    @cached_property
    def scorer(self) -> Scorer:
        return replace(self.scale, model=parsed_once(adapt(self.model)))

    def form(self, rows: pd.DataFrame) -> BlackBox:
        """On one thread, since Dask runs as many tasks as there are cores."""
        return fastest_form(BlackBox(self.scorer, PandasTable(rows), self.players), 1)

    def chunks(self, frame: pd.DataFrame, is_background: bool) -> Iterator[Chunk]:
        """The rows of a joined partition, or of a background that is not X."""
        # Without its rows, the anchors still lend their dtypes.
        anchors = self.anchors if self.scorer.model.stages else self.anchors.iloc[:0]
        lists = category_lists(anchors)
        for chunk in chunks(frame, self.width):
            if is_background:
                strata, weights = np.full(len(chunk), len(self.mass) - 1), np.ones(len(chunk))
            else:
                strata, weights = self.register.read(chunk)
                chunk = chunk.iloc[:, self.columns].set_axis(anchors.columns, axis=1)
            rows = stacked([anchors, with_categories(lists, chunk)])
            sets = row_sets(strata, weights, len(self.mass))
            yield Chunk(rows, self.form(rows), [(len(anchors) + r, w) for r, w in sets])


@dataclass(frozen=True)
class Source:
    """All the rows that a job runs over."""

    partitions: Partitions
    background: pd.DataFrame | None  # the model's columns; None where it is X

    def each(self, work: Any, *shared: Any) -> list[Any]:
        """As `Partitions.each`. The background is partition number None."""
        parts = self.partitions.each(work, *shared)
        if self.background is None:
            return parts
        return [*parts, delayed(work)(self.background, None, *shared)]


def parsed_once(model: Model) -> Model:
    """Every chunk asks for the trees or the coefficients."""
    return replace(
        model,
        trees=model.trees and cache(model.trees),
        linear=model.linear and cache(model.linear),
        stages=model.stages and (model.stages[0], parsed_once(model.stages[1])),
    )
