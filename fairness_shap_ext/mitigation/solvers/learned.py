"""A correction made of trained learners, and the inputs that they are given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.messages import listing
from fairness_shap_ext.inputs.table import Table
from fairness_shap_ext.mitigation.encoding import Feature, Inputs, describe_features, encode
from fairness_shap_ext.mitigation.network import Network
from fairness_shap_ext.mitigation.training import Training
from fairness_shap_ext.models.learner import Learner
from fairness_shap_ext.models.plugins import plugin_manager
from fairness_shap_ext.shapley.problem import Floats

_BATCH_ROWS = 2**14
_PROBES = 8
_ROUNDING = 0.02  # allows for half precision, and for another device


@dataclass(frozen=True)
class Design:
    """A learner's inputs: the logits, the features with text one-hot, then the group one-hot."""

    reads_score: bool
    n_categories: list[int | None]  # for each feature; None for numbers
    width: int
    centre: Floats | None = None  # (width,); None where inputs are left as they are
    spread: Floats | None = None

    def matrix(self, inputs: Inputs) -> NDArray[np.float32]:
        columns = [*inputs.logits.T] if self.reads_score else []
        for values, count in zip(inputs.features, self.n_categories, strict=True):
            columns += [values] if count is None else [values == code for code in range(count)]
        columns += [] if inputs.groups is None else [*inputs.groups.T]
        matrix = np.empty((len(inputs.logits), self.width), np.float32)
        for position, values in enumerate(columns):
            if self.centre is not None and self.spread is not None:
                values = np.nan_to_num((values - self.centre[position]) / self.spread[position])
            matrix[:, position] = values
        return matrix

    def standardising(self, inputs: Inputs) -> "Design":
        """The design that gives these rows a mean of 0, and a spread of 1 except in flags."""
        raw = np.ma.masked_invalid(self.matrix(inputs))
        centre, spread = (np.ma.filled(f(0, np.float64), 0) for f in (raw.mean, raw.std))
        # A rare category stays near 1, where standardising would make it an outlier.
        is_flag = ((raw == 0) | (raw == 1)).all(axis=0).filled(True)
        return replace(self, centre=centre, spread=np.where(is_flag | (spread == 0), 1, spread))


class Learned(msgspec.Struct, frozen=True, tag=True):
    """The members' outputs, added in proportion to their shares."""

    design: Design
    members: list[list[Floats]]  # each one's weights
    shares: Floats
    constant: Floats  # (classes - 1,)
    kind: str | None  # the class of the user's perturbation, if there was one
    probed: list[Floats] | None = None  # each member's outputs on the probe rows

    def bind(self, perturbation: Any) -> Callable[[Inputs], Floats]:
        """Rebuild the learners, and return the correction as a function."""
        return partial(self._shift, self.learners(perturbation))

    def learners(self, perturbation: Any) -> list[Learner]:
        """The members, as copies of `perturbation` with their trained weights."""
        learners, width = [], self.design.width
        try:
            for weights in self.members:
                learners.append(make_learner(perturbation, width, len(self.constant), 0))
                learners[-1].set_weights(weights)
            # Weights of the right shapes may still meet other activations than they were made for.
            for learner, outputs in zip(learners, self.probed or (), strict=False):
                if not _agree(learner.predict(_probe(width)), outputs):
                    raise ValueError("With the trained weights, it gives other outputs.")
        except ValueError as error:
            raise ValueError(
                f"The perturbation is not the one that this repair trained. {error} "
                "Pass one of the same architecture."
            ) from error
        return learners

    def _shift(self, learners: list[Learner], inputs: Inputs) -> Floats:
        matrix = self.design.matrix(inputs)
        shift = np.tile(self.constant, (len(matrix), 1))
        for learner, share in zip(learners, self.shares, strict=True):
            shift += share * predict_all(learner, matrix)
        return shift


class Workshop:
    """Makes fresh learners for one training set, and corrections from trained ones."""

    def __init__(self, training: Training, perturbation: Any) -> None:
        self._training = training
        self._perturbation = perturbation
        inputs = training.inputs
        counts = [None if f.categories is None else len(f.categories) for f in training.features]
        width = training.reads_score * training.n_logits
        width += sum(1 if count is None else count for count in counts)
        width += 0 if inputs.groups is None else inputs.groups.shape[1]
        if not width:
            raise ValueError("The perturbation has nothing to read. Add 'score' to inputs.")
        self.design = Design(training.reads_score, counts, width)
        if self._checked_learner().scales_inputs:
            self.design = self.design.standardising(inputs)
        self.matrix = self.design.matrix(inputs)

    def learner(self) -> Learner:
        training = self._training
        return make_learner(self._perturbation, self.design.width, training.n_logits, training.seed)

    def correction(
        self, members: list[Learner], shares: Floats, constant: float = 0
    ) -> tuple[Learned, Floats]:
        """The learners work on the calibrated scale. Returns the correction and its shifts."""
        training, given = self._training, self._perturbation
        learned = Learned(
            self.design,
            [learner.get_weights() for learner in members],
            shares / training.steepness,
            np.full(training.n_logits, constant / training.steepness),
            None if given is None else type(given).__name__,
            [predict_all(learner, _probe(self.design.width)) for learner in members],
        )
        return learned, learned.bind(given)(training.inputs)

    def _checked_learner(self) -> Learner:
        rows, name = _probe(self.design.width), type(self._perturbation).__name__
        try:
            learner = self.learner()
            outputs = learner.predict(rows)
            if outputs.shape != (len(rows), self._training.n_logits):
                raise ValueError(f"The {name} gives {outputs.size / len(rows):g} outputs a row.")
        except ValueError as error:
            raise ValueError(f"{error} {self._expected_widths()}") from error
        if not _agree(learner.predict(rows), outputs, 1e-5):
            raise ValueError(
                f"The perturbation, a {name}, gives different outputs for the same rows. Let its "
                "dropout and noise follow the training flag."
            )
        return learner

    def _expected_widths(self) -> str:
        training, groups = self._training, self._training.inputs.groups
        parts = [f"the base model's logits ({training.n_logits})"] * training.reads_score
        for count, run in groupby(
            zip(self.design.n_categories, training.features, strict=True), itemgetter(0)
        ):
            columns = [feature.column for _, feature in run]
            coding = "" if count is None else ", one-hot"
            width = len(columns) * (1 if count is None else count)
            parts.append(f"X's columns at {listing(columns)}{coding} ({width})")
        parts += [] if groups is None else [f"the group, one-hot ({groups.shape[1]})"]
        return (
            f"Pass a perturbation of input width {self.design.width} and output width "
            f"{training.n_logits}, one for each class but the first. Its inputs are, in order: "
            f"{'; '.join(parts)}."
        )


@dataclass(frozen=True)
class Encoder:
    """Raw columns as a fresh network's inputs: text one-hot, numbers standardised, 0 if missing."""

    features: list[Feature]
    design: Design

    @classmethod
    def fitted(cls, table: Table, columns: Sequence[int]) -> Self:
        features = describe_features(table, columns)
        counts = [None if f.categories is None else len(f.categories) for f in features]
        raw = Design(False, counts, sum(1 if count is None else count for count in counts))
        return cls(features, raw.standardising(_without_scores(features, table, columns)))

    def matrix(self, table: Table, positions: Sequence[int] | None = None) -> NDArray[np.float32]:
        """`positions` say where the features stand in this table, if not where they did."""
        positions = [f.column for f in self.features] if positions is None else positions
        return self.design.matrix(_without_scores(self.features, table, positions))


def _without_scores(features: list[Feature], table: Table, positions: Sequence[int]) -> Inputs:
    return Inputs(np.empty((table.n_rows, 0)), encode(features, table, positions), None)


def _probe(width: int) -> NDArray[np.float32]:
    """Rows that belong to nobody, on the scale of standardised inputs."""
    return np.asarray(np.sin(np.arange(_PROBES * width) ** 2.0).reshape(_PROBES, -1), np.float32)


def _agree(found: NDArray[Any], expected: NDArray[Any], tolerance: float = _ROUNDING) -> bool:
    return np.allclose(found, expected, tolerance, tolerance, equal_nan=True)


def make_learner(perturbation: Any, n_inputs: int, n_outputs: int, seed: int) -> Learner:
    if perturbation is None:
        return Network(n_inputs, n_outputs, seed)
    learner: Learner | None = plugin_manager().hook.make_learner(
        perturbation=perturbation, n_inputs=n_inputs, n_outputs=n_outputs, seed=seed
    )
    if learner is None:
        raise TypeError(
            f"No plugin can train the perturbation, a {type(perturbation).__name__}. Pass a torch "
            "module, a Keras model or an XGBoost model, or None for the built-in network."
        )
    return learner


def predict_all(learner: Learner, matrix: NDArray[np.float32]) -> Floats:
    parts = np.split(matrix, range(_BATCH_ROWS, len(matrix), _BATCH_ROWS))
    return np.concatenate([learner.predict(part) for part in parts], dtype=np.float64)
