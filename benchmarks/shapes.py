"""The data sets, fixed before anything was measured on them."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import fairness_shap_ext as fse
from benchmarks.harness import DATA, adult

_QUICK_TRAIN, _QUICK_TEST = 2_000, 200


@dataclass(frozen=True, eq=False)
class Shape:
    """Rows to fit on, and rows to explain, which are also the background."""

    name: str
    X_train: pd.DataFrame
    y_train: np.ndarray
    X: pd.DataFrame
    groups: np.ndarray  # numbered from 0

    def fit(self, model: Any) -> Any:
        return model.fit(self.X_train, self.y_train)

    def explain(self, model: Any, **options: Any) -> fse.FairnessExplanation:
        options = {"n_jobs": 1, "progress": False, **options}
        return fse.explain(model, self.X, sensitive_features=self.groups, **options)

    def at(self, rows: np.ndarray) -> "Shape":
        return replace(self, X=self.X.iloc[rows].reset_index(drop=True), groups=self.groups[rows])

    def resampled(self, n_rows: int) -> "Shape":
        """Rows drawn with replacement."""
        return self.at(np.random.default_rng(0).integers(len(self.X), size=n_rows))

    def some(self, n_rows: int) -> "Shape":
        """At most this many rows, drawn without replacement."""
        return self.at(np.sort(np.random.default_rng(0).permutation(len(self.X))[:n_rows]))

    @property
    def label(self) -> str:
        return f"{self.name}, {len(self.X):,} x {self.X.shape[1]}, {self.groups.max() + 1} groups"


def three_shapes(quick: bool) -> list[Shape]:
    return [census(quick), _cut(_compas(), quick), _cut(_synthetic(), quick)]


@cache
def census(quick: bool, *, coded: bool = True) -> Shape:
    train, test = adult("train"), adult("test")
    X_train, X = (data.coded() if coded else data.X for data in (train, test))
    return _cut(Shape("Adult", X_train, train.y.to_numpy(), X, _codes(test)), quick)


@cache
def _compas() -> Shape:
    """There is no published split, so the model is explained on the rows that it was fitted on."""
    data = fse.datasets.load_compas(folder=DATA)
    return Shape("COMPAS", data.coded(), data.y.to_numpy(), data.coded(), _codes(data))


@cache
def _synthetic() -> Shape:
    """Forty continuous features of fading importance, which four unequal groups shift."""
    rng = np.random.default_rng(0)
    groups = rng.choice(4, 23_000, p=[0.4, 0.3, 0.2, 0.1])
    X = rng.normal(size=(len(groups), 40)) + rng.normal(scale=0.3, size=(4, 40))[groups]
    margin = X @ (rng.normal(size=40) / np.sqrt(1 + np.arange(40))) + X[:, 0] * X[:, 1] / 2
    y = (rng.random(len(X)) < expit(margin + np.abs(X[:, 2]) - 1)).astype(int)
    frame = pd.DataFrame(X).add_prefix("x")
    explained = frame[20_000:].reset_index(drop=True)
    return Shape("synthetic", frame[:20_000], y[:20_000], explained, groups[20_000:])


def _codes(data: fse.datasets.Dataset) -> np.ndarray:
    return np.unique(data.X[data.sensitive], return_inverse=True)[1]


def _cut(shape: Shape, quick: bool) -> Shape:
    if not quick:
        return shape
    few = slice(_QUICK_TRAIN)
    return replace(shape.some(_QUICK_TEST), X_train=shape.X_train[few], y_train=shape.y_train[few])
