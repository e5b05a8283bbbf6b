"""One middle case, and the cases that differ from it in a single way."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

_FITTING_ROWS = 10_000
_TEXT_LEVELS = np.array([f"level {letter}" for letter in "abcdefgh"])


@dataclass(frozen=True)
class Case:
    rows: int = 100_000
    features: int = 20
    groups: int = 2
    classes: int = 2
    trees: int = 100
    depth: int = 6
    frame: str = "NumPy"

    @cached_property
    def data(self) -> tuple[Any, np.ndarray, np.ndarray]:
        """X, y and the groups."""
        return _draw(self, self.rows, seed=1)

    @property
    def model(self) -> Any:
        # Polars' threads would not survive the forks, so only those ever call it.
        return _fitted(replace(self, rows=0, frame=self.frame.replace("Polars", "pandas")))

    @property
    def rival(self) -> Any:
        """A second model to compare with."""
        return self.halved.model

    @property
    def halved(self) -> "Case":
        return replace(self, trees=self.trees // 2)

    def head(self, n_rows: int) -> "Case":
        return replace(self, rows=min(n_rows, self.rows))


VARIATIONS: dict[str, list[Any]] = {
    "rows": [1_000, 2_000_000],
    "features": [10, 100, 500],
    "groups": [30],
    "classes": [10],
    "trees": [2_000],
    "depth": [4, 12],
    "frame": ["pandas with text", "Polars"],
}


def cases(quick: bool) -> dict[str, tuple[str | None, Case]]:
    """Each case by name, with the way in which it differs."""
    middle = Case(2_000, 5, trees=10, depth=3) if quick else Case()
    found: dict[str, tuple[str | None, Case]] = {"middle": (None, middle)}
    for way, values in ({"frame": VARIATIONS["frame"]} if quick else VARIATIONS).items():
        for value in values:
            name = value if way == "frame" else f"{value:,} {way}"
            found[f"depth {value}" if way == "depth" else name] = (
                way,
                replace(middle, **{way: value}),
            )
    return found


def _draw(case: Case, n_rows: int, seed: int) -> tuple[Any, np.ndarray, np.ndarray]:
    """Skewed, whole-number and normal features of fading importance, which the groups shift."""
    world, rng = np.random.default_rng(2027), np.random.default_rng(seed)
    shares = 1 / np.sqrt(1 + np.arange(case.groups))
    groups = rng.choice(case.groups, n_rows, p=shares / shares.sum())
    X = rng.standard_normal((n_rows, case.features), np.float32)
    X += world.normal(scale=0.25, size=(case.groups, case.features)).astype(np.float32)[groups]
    X[:, 1::4] = np.exp(X[:, 1::4] / 2)
    X[:, 3::4] = np.clip(np.rint(1.5 * X[:, 3::4] + 3.5), 0, 7)
    centres = np.resize(np.float32([0, 1.1, 0, 3.5]), case.features)
    fading = (1 + np.arange(case.features))[:, None] ** -0.7
    scores = (X - centres) @ (world.normal(size=(case.features, case.classes)) * fading)
    scores[:, 0] += np.tanh(X[:, 0] * X[:, 2])
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    if case.frame == "NumPy":
        return X, y, groups
    frame = pd.DataFrame(X).add_prefix("x")
    if case.frame == "Polars":
        import polars as pl

        return pl.from_pandas(frame), y, groups
    if case.frame == "pandas with text":
        for name in frame.columns[3::4]:
            frame[name] = _TEXT_LEVELS[frame[name].astype(int)]
    return frame, y, groups


@cache
def _fitted(case: Case) -> Any:
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder
    from xgboost import XGBClassifier

    X, y, _ = _draw(case, _FITTING_ROWS, seed=0)
    rate = min(10 / case.trees, 0.1)
    model: Any = XGBClassifier(n_estimators=case.trees, max_depth=case.depth, learning_rate=rate)
    model.set_params(n_jobs=1)
    if case.frame == "pandas with text":
        text = OneHotEncoder(sparse_output=False), list(X.columns[3::4])
        model = make_pipeline(make_column_transformer(text, remainder="passthrough"), model)
    return model.fit(X, y)
