"""Fifty million rows of Parquet on two Dask workers: memory, time, and the answers in memory.

The rows are Adult's test rows drawn with replacement. Weighted by how often each was drawn, those
few rows give the true answer to every job.
"""

import time
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

import fairness_shap_ext as fse
from benchmarks import models
from benchmarks.harness import Report, adult, duration
from benchmarks.memory import _SELF, _megabytes

_TARGET_MB = 2_000


def run(quick: bool) -> None:
    if not (_SELF / "clear_refs").exists():
        print("\nThe cluster was not measured: this job reads Linux's /proc.")
        return
    n_files, n_rows = (3, 5_000) if quick else (50, 1_000_000)
    train, test = adult("train"), adult("test")
    model = models.xgboost(quick).fit(train.coded().drop(columns="sex"), train.y)
    rows = test.coded().assign(y=test.y)
    with (
        TemporaryDirectory() as folder,
        # With no memory limit, so that nothing is spilled to disk to stay under the target.
        Client(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=folder,
        ) as client,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", UserWarning)  # about the groups that the model reads
        files = [Path(folder, f"{number}.parquet") for number in range(n_files)]
        times = sum(_write(file, rows, n_rows) for file in files)
        X = dd.read_parquet(files)
        size = rows.memory_usage(index=False).sum() / len(rows) * times.sum() / 1e9
        report = Report(
            f"{times.sum():,} x {rows.shape[1]} in {X.npartitions} partitions, {size:.1f} GB in "
            "memory, on two workers",
            *("Job", "Time, all processes", "Peak of a worker", "Peak of the client"),
            "Against the answer in memory",
        )
        for name, job, check in _jobs(model, X, rows, times):
            result, *figures = _measured(client, job)
            report.add(name, *figures, check(result))


def _write(file: Path, rows: pd.DataFrame, n_rows: int) -> np.ndarray:
    """Returns how often each row was drawn."""
    drawn = np.random.default_rng(int(file.stem)).integers(len(rows), size=n_rows)
    rows.take(drawn).to_parquet(file, index=False)
    return np.bincount(drawn, minlength=len(rows))


def _jobs(
    model: Any, X: dd.DataFrame, rows: pd.DataFrame, times: np.ndarray
) -> list[tuple[str, Callable[[], Any], Callable[[Any], str]]]:
    """Each job's name, the job, and what compares its result with that in memory."""
    m = fse.PerturbationMitigator(model)

    def explain(data: Any, output: str, **options: Any) -> fse.FairnessExplanation:
        return fse.explain(
            model, data, sensitive_features="sex", output=output, progress=False, **options
        )

    def values(found: fse.FairnessExplanation) -> str:
        expected = explain(rows, found.output, sample_weight=times)
        apart, error = abs(found.values - expected.values), found.std_error
        text = f"values within {apart.max():.1g}"
        if error.any():
            errors = apart / np.hypot(error, expected.std_error).clip(1e-12)
            text += f", or {errors.max():.1f} standard errors"
        return f"{text} ({found.method})"

    def ratio(found: float) -> str:
        expected = fse.metrics.p_rule(rows.y, sensitive_features=rows.sex, sample_weight=times)
        return f"within {abs(found - expected):.1g}"

    def repair(_: Any) -> str:
        other = fse.PerturbationMitigator(model)
        other.fit(rows, "y", sensitive_features="sex", sample_weight=times)
        ours, theirs = (np.average(r.predict(rows) == rows.y, weights=times) for r in (m, other))
        gap = np.ptp(np.bincount(rows.sex, times * m.predict(rows)) / np.bincount(rows.sex, times))
        return f"gap {m.gap_:.5f} and {gap:.5f}; accuracy {ours:.4f} and {theirs:.4f}"

    def approved(found: int) -> str:
        return f"{found:,} and {times @ m.predict(rows):,} selected"

    return [
        ("`explain`, margin", lambda: explain(X, "margin"), values),
        ("`explain`, probability", lambda: explain(X, "probability"), values),
        ("`p_rule`", lambda: fse.metrics.p_rule(X.y, sensitive_features=X.sex), ratio),
        ("`fit`", lambda: m.fit(X, "y", sensitive_features="sex"), repair),
        ("`predict`, summed", lambda: m.predict(X).sum().compute(), approved),
    ]


def _measured(client: Client, job: Callable[[], Any]) -> tuple[Any, str, str, str]:
    """Peaks are of the whole process, with its imports. There is no warm-up."""

    def everywhere(function: Callable[[], float]) -> list[float]:
        return [function(), *client.run(function).values()]

    everywhere(_peak_since_last)
    start = sum(everywhere(time.process_time))
    result = job()
    seconds = sum(everywhere(time.process_time)) - start
    own, *workers = everywhere(_peak_since_last)
    verdict = f"target {_TARGET_MB:,} MB: {'met' if max(workers) < _TARGET_MB else 'MISSED'}"
    return result, duration(seconds), f"{max(workers):,.0f} MB ({verdict})", f"{own:,.0f} MB"


def _peak_since_last() -> float:
    peak = _megabytes("VmHWM")
    (_SELF / "clear_refs").write_text("5")
    return peak
