"""Peak memory above the data, each path in a process of its own."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks import models
from benchmarks.harness import Report, duration, timed
from benchmarks.shapes import Shape, three_shapes

_TARGET_MB = 500
_SELF = Path("/proc/self")


def run(quick: bool) -> None:
    report = Report(
        "Memory, with rows drawn with replacement as their own background",
        *("Data", "Its size", "Path", "Time", "Peak above the data"),
    )
    if not (_SELF / "clear_refs").exists():
        print("\nNot measured: this job reads Linux's /proc.")
        return
    paths = [("probability", False), ("margin", False), ("probability", True)]
    jobs = [(shape, *path) for shape in three_shapes(quick) for path in paths]
    fitted = {shape: shape.fit(models.xgboost(quick)) for shape in three_shapes(quick)}
    for shape, output, hidden in jobs[:1] if quick else jobs:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            n_rows = 20_000 if quick else 1_000_000
            job = process.submit(_measure, shape, fitted[shape], output, hidden, n_rows)
            report.add(*job.result())


def _measure(shape: Shape, model: Any, output: str, hidden: bool, n_rows: int) -> list[str]:
    subject = (lambda rows: model.predict_proba(rows)) if hidden else model
    shape.explain(subject, output=output, tolerance=1.0)  # loads the code
    large = shape.resampled(n_rows)
    (_SELF / "clear_refs").write_text("5")  # forget the peak so far
    before = _megabytes("VmRSS")
    seconds, e = timed(lambda: large.explain(subject, output=output), warm=False)
    peak = _megabytes("VmHWM") - before
    verdict = "met" if peak < _TARGET_MB else "MISSED"
    return [
        *(large.label, f"{large.X.memory_usage().sum() / 1e6:.0f} MB", e.method, duration(seconds)),
        f"{peak:.0f} MB (target {_TARGET_MB} MB: {verdict})",
    ]


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+) kB", (_SELF / "status").read_text())[0]) * 1024 / 1e6
