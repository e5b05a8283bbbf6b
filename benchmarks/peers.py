"""The routes to a group difference through other libraries, and how a race is reported."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shap

from benchmarks.harness import duration, timed
from benchmarks.reference import gaps
from benchmarks.shapes import Shape

BACKGROUND_ROWS = 100  # as many as shap keeps by default
Local = Callable[[pd.DataFrame], np.ndarray]  # rows to their Shapley values


def background_of(shape: Shape, seed: int) -> pd.DataFrame:
    return shape.X.sample(BACKGROUND_ROWS, random_state=seed)


def tree_explainer(model: Any, background: pd.DataFrame) -> Local:
    options = {"feature_perturbation": "interventional", "model_output": "probability"}
    explainer = shap.TreeExplainer(model, background, **options)

    def local(rows: pd.DataFrame) -> np.ndarray:
        values = explainer.shap_values(rows, check_additivity=False)
        return values[..., 1] if values.ndim == 3 else values

    return local


def woodelf_gaps(model: Any, shape: Shape) -> np.ndarray:
    from woodelf import WoodelfExplainer

    return gaps(WoodelfExplainer(model, shape.X).shap_values(shape.X, verbose=False), shape.groups)


@dataclass(frozen=True)
class Scaled:
    """A peer's run on some of the rows, with its time scaled to all of them."""

    seconds: float
    sample: Shape
    local: np.ndarray
    whole: bool

    def __str__(self) -> str:
        note = "" if self.whole else f" (extrapolated from {len(self.local):,} rows)"
        return duration(self.seconds) + note


def scaled(build: Callable[[], Local], shape: Shape, budget: float) -> Scaled:
    """Run on about as many rows as `budget` seconds allow.

    Building the explainer, and the cost of a call on one row, are counted once.
    """
    setup, local = timed(build, warm=False)
    fixed, _ = timed(lambda: local(shape.X[:1]))
    n_rows = 4
    while True:
        sample = shape.some(n_rows)
        seconds, values = timed(lambda rows=sample.X: local(rows), warm=False)
        per_row = max(seconds - fixed, 0) / (len(values) - 1)
        whole = len(values) == len(shape.X)
        if whole or seconds - fixed > budget / 2:
            rest = per_row * (len(shape.X) - len(values))
            return Scaled(setup + seconds + rest, sample, values, whole)
        n_rows = int(np.clip(budget / max(per_row, 1e-9), 2 * n_rows, 16 * n_rows))


def against(ratio: float, target: float) -> str:
    """A measured ratio beside the least that is wanted."""
    shown = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"
    return f"{shown}x (target {target:g}x: {'met' if ratio >= target else 'MISSED'})"
