"""The methods of Tables 1 and 2. Each gives one run for each setting of its knob."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from fairlearn import reductions
from scipy.special import logit

import fairness_shap_ext as fse
from benchmarks.reproduce.splits import (
    CHECKS,
    PARITY,
    Classifier,
    Setting,
    Split,
    baseline,
    feed,
    split,
)
from fairness_shap_ext.mitigation.solvers.adversary import Adversary, usual_network
from fairness_shap_ext.mitigation.solvers.loop import Loop, Task

Knobs = tuple[float, ...]
# A knob's setting, then each row's chance of a positive decision in validation and in test.
Decided = Iterator[tuple[float, np.ndarray, np.ndarray]]


def sweep(setting: Setting, game: str, method: str, seed: int, knobs: Knobs) -> list[dict]:
    rows = split(setting.data, seed)
    return [
        {
            "knob": knob,
            "validation_accuracy": rows.validation.accuracy(validation),
            "validation_gap": rows.validation.gap(validation, game),
            "accuracy": rows.test.accuracy(test),
            "gap": rows.test.gap(test, game),
        }
        for knob, validation, test in METHODS[method](setting, game, seed, knobs)
    ]


def train_zhang(
    setting: Setting, rows: Split, base: Classifier | None, game: str, seed: int, strength: float
) -> Classifier:
    """Adversarial training with projection, ending on the best validation loss."""
    (inputs, start), held = feed(rows.train.matrix, base), rows.validation
    held_inputs, held_start = feed(held.matrix, base)
    network = setting.network(inputs.shape[1], seed)

    def loss() -> float:
        logits = held_start + network.predict(held_inputs)[:, 0]
        return held.log_loss(logits) + strength * held.gap(logits > 0, game) ** 2

    architect = partial(usual_network, dtype=np.float32)
    adversary = Adversary(rows.train.game(game), 1, strength, seed, architect=architect)
    Loop(network, rows.train.task(inputs, start), seed, [adversary]).run_keeping_best(loss, CHECKS)
    return Classifier(rows, network, base)


def _decisions(model: Classifier) -> list[np.ndarray]:
    return [model.logits(part.matrix) > 0 for part in model.rows.parts[1:]]


def _unrepaired(setting: Setting, game: str, seed: int, knobs: Knobs) -> Decided:
    yield 0.0, *_decisions(baseline(setting, seed))


def _zhang(setting: Setting, game: str, seed: int, knobs: Knobs, *, perturbed: bool) -> Decided:
    rows, base = split(setting.data, seed), baseline(setting, seed) if perturbed else None
    for strength in knobs:
        yield strength, *_decisions(train_zhang(setting, rows, base, game, seed, strength))


@dataclass
class _Member:
    """What fairlearn's reduction fits again and again. It is handed row numbers as X."""

    setting: Setting
    inputs: np.ndarray
    start: np.ndarray
    seed: int

    def __sklearn_clone__(self) -> "_Member":
        return _Member(self.setting, self.inputs, self.start, self.seed)

    def fit(self, _rows: Any, y: Any, sample_weight: Any) -> Self:
        # Dozens are trained for each bound, so each takes few steps at a high rate.
        steps = self.setting.n_steps // 8
        self.network = self.setting.network(
            self.inputs.shape[1], self.seed, n_steps=steps, rate=0.01
        )
        task = Task(self.inputs, np.asarray(y), np.asarray(sample_weight), self.start[:, None])
        Loop(self.network, task, self.seed).run(steps)
        self._decisions = 1 * (self.start + self.network.predict(self.inputs)[:, 0] > 0)
        self.network.predict(self.inputs[:1])  # lets go of the layers' values for every row
        return self

    def predict(self, _rows: Any) -> np.ndarray:
        return self._decisions


def _agarwal(setting: Setting, game: str, seed: int, knobs: Knobs, *, perturbed: bool) -> Decided:
    """The knob is the gap aimed at. The result is fairlearn's lottery, scored in expectation."""
    rows, base = split(setting.data, seed), baseline(setting, seed) if perturbed else None
    moment = reductions.DemographicParity if game == PARITY else reductions.EqualizedOdds
    train, member = rows.train, _Member(setting, *feed(rows.train.matrix, base), seed)
    # fairlearn bounds each group against the overall rate, which lies nearer the larger group.
    larger = np.bincount(train.groups).max() / len(train.groups)
    for bound in knobs:
        search = reductions.ExponentiatedGradient(
            member, moment(difference_bound=bound * larger), max_iter=10
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=DeprecationWarning, module="fairlearn")
            search.fit(np.arange(len(train.y))[:, None], train.y, sensitive_features=train.groups)
        chances = [np.zeros(len(part.y)) for part in rows.parts[1:]]
        for position, share in search.weights_[search.weights_ > 0].items():
            drawn = search.predictors_[position]
            if isinstance(drawn, _Member):
                decided = _decisions(Classifier(rows, drawn.network, base))
            else:
                decided = [drawn.constant] * 2
            chances = [total + share * new for total, new in zip(chances, decided, strict=True)]
        yield bound, *chances


def _repair(base: Classifier, game: str, **options: Any) -> list[np.ndarray]:
    """The logits of the public mitigator, fitted on the training rows."""
    train, *others = base.rows.parts
    repair = fse.PerturbationMitigator(base, game, inputs=("score", "group"), **options)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*says little of new ones")
        repair.fit(train.X, train.y, sensitive_features=train.groups)
    return [logit(repair.predict_proba(r.X, sensitive_features=r.groups)[:, 1]) for r in others]


def _direct(setting: Setting, game: str, seed: int, knobs: Knobs) -> Decided:
    for bound in knobs:
        try:
            validation, test = _repair(baseline(setting, seed), game, bound=bound)
        except ValueError as error:  # the report counts these
            if str(error).startswith("No repair met"):
                continue
            raise
        yield bound, validation > 0, test > 0


def _feldman(setting: Setting, game: str, seed: int, knobs: Knobs) -> Decided:
    """The knob is the share of the way that each logit moves, so one fit serves them all."""
    base = baseline(setting, seed)
    before = [base.logits(part.matrix) for part in base.rows.parts[1:]]
    after = _repair(base, game, solver="quantile", strength=1)
    for share in knobs:
        yield share, *((1 - share) * a + share * b > 0 for a, b in zip(before, after, strict=True))


@contextmanager
def _without_frameworks() -> Iterator[None]:
    """AIF360 spends many seconds importing these if it can, and logs each that it cannot."""
    hidden = [name for name in ("tensorflow", "torch") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
        for name in hidden:
            del sys.modules[name]


def _hardt(setting: Setting, game: str, seed: int, knobs: Knobs) -> Decided:
    with _without_frameworks():
        from aif360.algorithms.postprocessing import EqOddsPostprocessing
        from aif360.datasets import BinaryLabelDataset

    def dataset(labels: np.ndarray, groups: np.ndarray) -> Any:
        frame = pd.DataFrame({"group": groups, "y": labels}, dtype=float)
        return BinaryLabelDataset(df=frame, label_names=["y"], protected_attribute_names=["group"])

    base = baseline(setting, seed)
    train, *others = (dataset(base.logits(r.matrix) > 0, r.groups) for r in base.rows.parts)
    method = EqOddsPostprocessing([{"group": 0}], [{"group": 1}], seed=seed)
    method.fit(dataset(base.rows.train.y, base.rows.train.groups), train)
    yield 0.0, *(method.predict(part).labels.ravel() for part in others)


METHODS = {
    "Baseline": _unrepaired,
    "Agarwal": partial(_agarwal, perturbed=False),
    "Agarwal, perturbed": partial(_agarwal, perturbed=True),
    "Zhang": partial(_zhang, perturbed=False),
    "Zhang, perturbed": partial(_zhang, perturbed=True),
    "Feldman": _feldman,
    "Hardt": _hardt,
    "Direct solver": _direct,
}
