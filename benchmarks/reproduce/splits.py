"""The papers' data, split and encoded, and the baseline network that is trained on it."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks import harness
from fairness_shap_ext import datasets
from fairness_shap_ext.games import GameWeights, game_named, weigh
from fairness_shap_ext.inputs.classes import read_classes
from fairness_shap_ext.inputs.people import read_people
from fairness_shap_ext.inputs.table import as_table
from fairness_shap_ext.mitigation.network import Network
from fairness_shap_ext.mitigation.solvers.learned import Encoder
from fairness_shap_ext.mitigation.solvers.loop import Loop, Task

PARITY, ODDS = "demographic_parity", "equalized_odds"
ADULT, DATED, UNDATED = "Adult", "COMPAS with jail dates", "COMPAS without jail dates"
SYNTHETIC = "Synthetic lending"
CHECKS = 20  # of the validation loss, over the second half of training


@dataclass(frozen=True)
class Setting:
    """A data set, and the size of the networks that are trained on it."""

    data: str
    n_hidden: int
    batch_size: int
    n_steps: int

    def network(self, n_inputs: int, seed: int, **options: Any) -> Network:
        usual = {"n_hidden": self.n_hidden, "batch_size": self.batch_size, "n_steps": self.n_steps}
        return Network(n_inputs, 1, seed, dtype=np.float32, **(usual | options))


@dataclass(frozen=True)
class Rows:
    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray  # 0 or 1
    matrix: np.ndarray

    def accuracy(self, decisions: np.ndarray) -> float:
        """`decisions` may be chances, as a randomised classifier's are; so too for `gap`."""
        return float(np.mean(np.where(self.y == 1, decisions, 1 - decisions)))

    def gap(self, decisions: np.ndarray, game: str) -> float:
        """In selection rate; for equalised odds, the larger of those among y = 0 and y = 1."""
        cells = self.groups + 2 * self.y * (game == ODDS)
        rates = np.bincount(cells, decisions) / np.bincount(cells)
        return float(np.abs(rates[::2] - rates[1::2]).max())

    def log_loss(self, logits: np.ndarray) -> float:
        return float(np.logaddexp(0, np.where(self.y == 1, -logits, logits)).mean())

    def task(self, matrix: np.ndarray, start: np.ndarray | None = None) -> Task:
        start = np.zeros(len(self.y)) if start is None else start
        return Task(matrix, self.y, np.ones(len(self.y)), start[:, None])

    def game(self, name: str) -> GameWeights:
        people = read_people(as_table(self.matrix), self.y, self.groups)
        return weigh(game_named(name), people, read_classes(None, 2, people.labels, None))


@dataclass(frozen=True)
class Split:
    train: Rows
    validation: Rows
    test: Rows
    sensitive: str
    encoder: Encoder

    @property
    def parts(self) -> tuple[Rows, Rows, Rows]:
        return self.train, self.validation, self.test

    def encode(self, X: pd.DataFrame) -> np.ndarray:
        return self.encoder.matrix(as_table(X))


@cache
def split(data: str, seed: int, blind: bool = False, draw: int = 0) -> Split:
    """The test rows are fixed; the seed draws the validation rows from the rest.

    If `blind`, the sensitive column is left out of the features. Another `draw` gives other test
    rows, except on Adult, where they are the publisher's.
    """
    X, y, sensitive, n_test, n_validation = _shuffled(data, draw)
    rest = n_test + np.random.default_rng(seed).permutation(len(X) - n_test)
    parts = rest[n_validation:], rest[:n_validation], np.arange(n_test)
    read = X.drop(columns=sensitive) if blind else X
    frames = [read.iloc[rows].reset_index(drop=True) for rows in parts]
    encoder = Encoder.fitted(as_table(frames[0]), range(read.shape[1]))
    groups = X[sensitive].cat.codes.to_numpy(np.intp)
    train, validation, test = (
        Rows(frame, y[rows], groups[rows], encoder.matrix(as_table(frame)))
        for frame, rows in zip(frames, parts, strict=True)
    )
    return Split(train, validation, test, sensitive, encoder)


@cache
def _shuffled(data: str, draw: int) -> tuple[pd.DataFrame, np.ndarray, str, int, int]:
    """All rows with the test rows first, and the numbers of test and validation rows."""
    if data == ADULT:
        test, rest = harness.adult("test"), harness.adult("train")
        X = pd.concat([test.X, rest.X], ignore_index=True)
        return X, np.append(test.y, rest.y), test.sensitive, len(test.y), len(rest.y) // 5
    if data == SYNTHETIC:
        found = datasets.make_lending(2_000)
    else:
        found = datasets.load_compas(folder=harness.DATA, jail_dates=data == DATED)
    order, fifth = np.random.default_rng(draw).permutation(len(found.y)), round(len(found.y) / 5)
    return found.X.iloc[order], found.y.to_numpy()[order], found.sensitive, fifth, fifth


@dataclass(frozen=True)
class Classifier:
    """A network as a function from raw rows to probabilities; with a `base`, its perturbation."""

    rows: Split
    network: Any
    base: "Classifier | None" = None

    def __call__(self, X: pd.DataFrame) -> np.ndarray:
        return expit(self.logits(self.rows.encode(X)))

    def logits(self, matrix: np.ndarray) -> np.ndarray:
        inputs, start = feed(matrix, self.base)
        return start + self.network.predict(inputs)[:, 0]


def feed(matrix: np.ndarray, base: Classifier | None) -> tuple[np.ndarray, np.ndarray]:
    """A network's inputs, and the logits that it adds to. A perturbation reads them too."""
    if base is None:
        return matrix, np.zeros(len(matrix))
    start = base.logits(matrix)
    return np.column_stack([start / 4, matrix]).astype(np.float32), start


@cache
def baseline(setting: Setting, seed: int, blind: bool = False, draw: int = 0) -> Classifier:
    """The unfair model: one hidden layer, stopped at its best validation loss."""
    rows = split(setting.data, seed, blind, draw)
    model = Classifier(rows, setting.network(rows.train.matrix.shape[1], seed))
    Loop(model.network, rows.train.task(rows.train.matrix), seed).run_keeping_best(
        lambda: rows.validation.log_loss(model.logits(rows.validation.matrix)), CHECKS
    )
    return model
