"""Threads, first calls, single predictions, and what the surrogate saves."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fairness_shap_ext as fse
from benchmarks.boosted import fitted
from benchmarks.harness import Report, adult, duration, timed
from benchmarks.matrix.cases import Case
from benchmarks.peers import against
from benchmarks.reference import independent_evaluations

_FIRST_CALL = """
import time
import numpy as np, xgboost
from fairness_shap_ext import explain
X = np.random.default_rng(0).normal(size=(5_000, 12))
model = xgboost.XGBClassifier(n_jobs=1).fit(X, X[:, 0] + np.sin(9 * X).sum(axis=1) > 0)
start = time.process_time()
explain(model, X, sensitive_features=X[:, 0] > 0, progress=False, n_jobs=1)
print(time.process_time() - start)
"""


def calls(quick: bool) -> None:
    report = Report("Calls", "Job", "Result", "Target")
    shape, model = fitted(quick)[0]
    for output in ("margin", "probability"):
        seconds, _ = timed(partial(shape.some(1_000).explain, model, output=output), 9)
        report.add(f"1,000 rows of Adult, {output}", duration(seconds), "30 ms")

    with tempfile.TemporaryDirectory() as cache:
        for state, target in (("empty", "10 s"), ("filled", "1.5 s")):
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            printed = subprocess.check_output([sys.executable, "-c", _FIRST_CALL], env=environment)
            report.add(f"First call, {state} kernel cache", duration(float(printed)), target)

    y = adult("test").y.to_numpy()[: len(shape.X)]
    m = fse.PerturbationMitigator(model, bound=0.1 if quick else 0.02)
    with warnings.catch_warnings(action="ignore"):  # about the group that the model reads
        m.fit(shape.X, y, sensitive_features=shape.groups)
    for n_rows, repeats in ((1, 51), (10_000 if quick else 1_000_000, 3)):
        rows = shape.resampled(n_rows).X
        for kind, given in (("frame", rows), ("array", rows.to_numpy())):
            ours, base = (timed(partial(f.predict, given), repeats)[0] for f in (m, model))
            job = f"Corrected `predict`, {n_rows:,}-row {kind}"
            report.add(job, f"{ours / base:.2g} times the model's {base * 1e3:.3g} ms", "3 times")


def threads(quick: bool) -> None:
    """By the clock, so it needs two idle cores."""
    report = Report("Two threads against one", "Job", "One", "Speed", "Identical")
    large = Case(20_000 if quick else 1_000_000)
    for case, output in (
        (large, "margin"),
        (large, "probability"),
        (large.head(100_000), "decision"),
    ):
        X, _, groups = case.data
        call = partial(fse.explain, case.model, X, sensitive_features=groups, output=output)
        (one, first), (two, second) = (_fastest(partial(call, n_jobs=n)) for n in (1, 2))
        same = np.array_equal(first.values, second.values)
        report.add(f"{case.rows:,} rows, {output}", duration(one), against(one / two, 1.7), same)


def _fastest(job: Callable[..., Any]) -> tuple[float, Any]:
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        result = job(progress=False)
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def surrogate(quick: bool) -> None:
    report = Report(
        "Evaluations of a costly black box",
        *("Data", "tolerance", "Plain", "With the surrogate", "Its time", "Independent draws"),
    )
    for shape, model in fitted(quick):
        predict = partial(model.get_booster().inplace_predict, validate_features=False)
        X = shape.X.to_numpy(np.float32)
        for tolerance in (5e-4,) if quick else (5e-4, 2e-4):
            options = {"tolerance": tolerance, "n_jobs": 1, "progress": False}
            call = partial(fse.explain, X=X, sensitive_features=shape.groups, **options)
            costly = fse.adapt(predict, seconds_per_row=1e-3)
            seconds, e = timed(partial(call, costly), warm=False)
            theirs = independent_evaluations(predict, X, shape.groups, e.std_error.max(), 5_000)
            report.add(
                *(shape.name, tolerance, f"{call(predict).n_evals:,}", f"{e.n_evals:,}"),
                *(duration(seconds), against(theirs / e.n_evals, 15)),
            )
