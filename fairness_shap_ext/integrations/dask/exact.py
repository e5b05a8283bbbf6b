"""Exact values of sums of trees and of linear models, from counts that add over partitions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_ext.integrations.dask.job import Chunk, Job, Source
from fairness_shap_ext.integrations.dask.partitions import reduced, stacked
from fairness_shap_ext.integrations.dask.shipping import Shipment, ship
from fairness_shap_ext.shapley.blackbox import BlackBox
from fairness_shap_ext.shapley.linear import Linear
from fairness_shap_ext.shapley.problem import Floats, Problem, Solution
from fairness_shap_ext.shapley.runtime import Progress
from fairness_shap_ext.shapley.standin import StandIn
from fairness_shap_ext.shapley.trees import counting
from fairness_shap_ext.shapley.trees.counting import Run
from fairness_shap_ext.shapley.trees.fused import FusedTrees

_MAX_COUNTS = 2**22  # in one task's result; larger models take several passes


class _SurpriseError(Exception):
    """Some rows showed the model in another form than the anchors did.

    A pipeline's output column can be traced to its feature only once it has been seen to vary, so
    `witnesses` has a row for each that did. There is none where a parsed model failed its check.
    """

    def __init__(self, witnesses: dict[int, pd.DataFrame]) -> None:
        super().__init__(witnesses)
        self.witnesses = witnesses


def exact_seconds(job: Job, form: StandIn, uniform: bool) -> float:
    """About how long `solve_exactly` would take on one core."""
    if not form.is_additive or form.scorer.output == "decision":
        return np.inf
    if isinstance(form, FusedTrees):
        return counting.seconds_for([(size, uniform) for size in job.sizes], form._trees)
    return 0.0


def solve_exactly(problem: Problem, source: Source, job: Job, form: BlackBox) -> Solution | None:
    """None if the parsed model does not stand in for the real one on every partition."""
    try:
        return _solve(problem, source, job, form)
    except _SurpriseError as surprise:
        wider = replace(job, anchors=stacked([job.anchors, *surprise.witnesses.values()]))
    traced = wider.form(wider.anchors)
    learnt = type(traced) is type(form) and len(_differing(traced, form.players.of_column))
    return solve_exactly(problem, source, wider, traced) if learnt else None


def _solve(problem: Problem, source: Source, job: Job, form: BlackBox) -> Solution:
    shipment = ship((job, form.players.of_column), job.scorer.model)
    n_rows = int(job.sizes.sum())

    def shares(run: Run | None) -> Floats:
        sums = reduced(source.each(_sum_partition, shipment, run), _add_sums).compute()
        if isinstance(sums, _SurpriseError):
            raise sums
        return np.asarray(sums / np.where(job.mass > 0, job.mass, 1)[:, None])

    if isinstance(form, Linear):
        means = shares(None)
        centre = job.mass @ means / job.mass.sum() if problem.background_is_x else means[-1]
        return replace(form.solve_means(means[:-1], centre), n_evals=n_rows)

    assert isinstance(form, FusedTrees)
    runs = counting.runs_of_trees(form._trees.nodes, _MAX_COUNTS // len(job.mass))
    counted = ((run.start, run.stop, shares(run)) for run in runs)
    solution = counting.credit_runs(problem, form._trees, counted, n_rows)
    return replace(solution, method=solution.method + form.note)


def _sum_partition(
    frame: pd.DataFrame, number: int | None, shipment: Shipment[tuple[Job, Any]], run: Run | None
) -> Any:
    with shipment.opened() as (job, owners):
        total = None
        for chunk in job.chunks(frame, number is None):
            sums = _sum_chunk(chunk, owners, run)
            total = sums if total is None else _add_sums([total, sums])
        return total


def _sum_chunk(chunk: Chunk, owners: Any, run: Run | None) -> Floats | _SurpriseError:
    form = chunk.form
    if not isinstance(form, StandIn) or len(owners) != form.pool.n_columns:
        return _SurpriseError({})
    if len(columns := _differing(form, owners)):
        varied = {int(c): (form.pool.keys(c) != form.pool.keys(c)[0]).argmax() for c in columns}
        return _SurpriseError({column: chunk.rows.take([row]) for column, row in varied.items()})
    if isinstance(form, Linear):
        return form.weighted_sums(chunk.sets)
    assert isinstance(form, FusedTrees)
    assert run is not None
    return counting.count_run(chunk.sets, form._trees, form._bins, run, 1, Progress(False, 0))


def _add_sums(parts: list[Any]) -> Any:
    surprises = [part.witnesses for part in parts if isinstance(part, _SurpriseError)]
    if surprises:
        return _SurpriseError({column: row for found in surprises for column, row in found.items()})
    return sum(parts)


def _differing(form: BlackBox, owners: Any) -> Any:
    return np.flatnonzero(form.players.of_column != owners)
