"""Time jobs side by side, and lay out what was measured."""

import os
import statistics
import time
from collections.abc import Callable
from typing import Any

from fairness_shap_ext import datasets

# A folder with the Adult and COMPAS files; without it they are downloaded once.
DATA = os.environ.get("FAIRNESS_SHAP_DATA")


def timed(job: Callable[[], Any], repeats: int = 1, *, warm: bool = True) -> tuple[float, Any]:
    """The median CPU seconds of `job`, and its last result."""
    if warm:
        job()
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = job()
        seconds.append(time.process_time() - start)
    return statistics.median(seconds), result


def adult(split: str) -> datasets.Dataset:
    return datasets.load_adult(split, folder=DATA)


def duration(seconds: float) -> str:
    if seconds < 0.01:
        return f"{seconds * 1e3:.2g} ms"
    if seconds < 1:
        return f"{seconds * 1e3:.0f} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"


class Report:
    """A Markdown table that is printed a row at a time."""

    def __init__(self, title: str, *header: str) -> None:
        print(f"\n### {title}\n")
        self.add(*header)
        print("|---" * len(header) + "|")

    def add(self, *cells: object) -> None:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
