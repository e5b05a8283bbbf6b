"""Time and peak memory at a million rows, each job in a process of its own."""

import ctypes
import multiprocessing
import re
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import fairness_shap_ext as fse
from benchmarks import models
from benchmarks.harness import Report, duration, timed
from benchmarks.shapes import Shape, three_shapes

_SELF = Path("/proc/self")


def run(quick: bool) -> None:
    if not (_SELF / "clear_refs").exists():
        print("\nMemory was not measured: this job reads Linux's /proc.")
        return
    n_rows = 20_000 if quick else 1_000_000
    shapes = three_shapes(quick)[: 1 if quick else None]
    fitted = [(shape, shape.fit(models.xgboost(quick))) for shape in shapes]
    paths = [("probability", False), ("margin", False), ("probability", True)]
    repairs = [("demographic_parity",), ("equalized_odds",)]
    for title, measure, variants in (("Explaining", _explain, paths), ("Repairing", _fit, repairs)):
        report = Report(
            f"{title} rows drawn with replacement",
            *("Data", "Its size", "Path", "Time", "Peak above the data"),
        )
        for shape, model in fitted:
            for variant in variants[: 1 if quick else None]:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    report.add(*process.submit(measure, shape, model, n_rows, *variant).result())


def _explain(shape: Shape, model: Any, n_rows: int, output: str, hidden: bool) -> list[str]:
    subject = (lambda rows: model.predict_proba(rows)) if hidden else model
    shape.explain(subject, output=output, tolerance=1.0)  # loads the code
    large = shape.resampled(n_rows)
    return _measured(large, lambda: large.explain(subject, output=output).method, 500)


def _fit(shape: Shape, model: Any, n_rows: int, game: str) -> list[str]:
    warnings.simplefilter("ignore")  # about the groups that the model reads
    large = shape.resampled(n_rows)
    y = np.random.default_rng(0).random(n_rows) < model.predict_proba(large.X)[:, 1]
    m = fse.PerturbationMitigator(model, game)

    def fit(rows: slice) -> str:
        m.fit(large.X[rows], 1 * y[rows], sensitive_features=large.groups[rows])
        return f"direct, blind, {game}"

    fit(slice(20_000))
    return _measured(large, lambda: fit(slice(None)), 2_000)


def _measured(large: Shape, job: Callable[[], str], target: int) -> list[str]:
    (seconds, path), peak = with_peak(lambda: timed(job, warm=False))
    return [
        *(large.label, f"{large.X.memory_usage().sum() / 1e6:.0f} MB", path, duration(seconds)),
        f"{peak:.0f} MB (target {target:,} MB: {'met' if peak < target else 'MISSED'})",
    ]


def with_peak(job: Callable[[], Any]) -> tuple[Any, float]:
    """The job's result, and the most megabytes that it added to this process."""
    ctypes.CDLL(None).malloc_trim(0)  # or the job would reuse freed memory unseen
    (_SELF / "clear_refs").write_text("5")  # forget the peak so far
    before = _megabytes("VmRSS")
    return job(), _megabytes("VmHWM") - before


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+) kB", (_SELF / "status").read_text())[0]) * 1024 / 1e6
