"""A whole audit, from the call to the saved report, in a fresh process."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import fairness_shap_ext as fse
from benchmarks import models
from benchmarks.harness import Report, adult, duration, timed

_STATUS = Path("/proc/self/status")
_SENSITIVE = ["race", "sex"]


def run(quick: bool) -> None:
    train, test = adult("train"), adult("test")
    few = slice(2_000 if quick else None)
    X, y = train.coded().drop(columns=_SENSITIVE)[few], train.y[few]
    model = models.xgboost(quick).fit(X, y)
    report = Report(
        "Auditing XGBoost on Adult: disparity, drivers, refit, alternatives and the three files",
        *("Rows", "Groups", "First call, with imports", "Second call", "Peak of the process"),
    )
    jobs = [(len(test.X), 10), (1_000_000, 60)]
    for n_rows, seconds in [(1_000, 10)] if quick else jobs:
        for sensitive in (["sex"], _SENSITIVE)[: 1 if quick else None]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                report.add(*process.submit(_measure, model, n_rows, sensitive, seconds).result())


def _measure(model: Any, n_rows: int, sensitive: list[str], seconds: int) -> list[str]:
    """Beyond Adult's own number, rows are drawn with replacement."""
    test, rows = adult("test"), np.arange(n_rows)
    if n_rows > len(test.X):
        rows = np.random.default_rng(0).integers(len(test.X), size=n_rows)
    X, y = test.coded().iloc[rows], test.y.iloc[rows]

    def job() -> Any:
        found = fse.audit(model, X, y, sensitive_features=sensitive, n_jobs=1, progress=False)
        if found.skipped:
            raise RuntimeError(f"The audit was not whole: {found.skipped}")
        with TemporaryDirectory() as folder:
            found.save(folder)
        return len(found.disparities[-1].groups)

    (first, n_groups), peak = timed(job, warm=False), _peak()
    verdict = f"{duration(first)} (target {seconds} s: {'met' if first < seconds else 'MISSED'})"
    return [f"{n_rows:,}", n_groups, verdict, duration(timed(job, warm=False)[0]), peak]


def _peak() -> str:
    if not _STATUS.exists():
        return "not measured: needs Linux's /proc"
    megabytes = int(re.findall(r"VmHWM:\s*(\d+) kB", _STATUS.read_text())[0]) * 1024 / 1e6
    return f"{megabytes:,.0f} MB (target 2,000 MB: {'met' if megabytes < 2_000 else 'MISSED'})"
