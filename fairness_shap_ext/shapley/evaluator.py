"""What the engines ask of a model, and several models answering as one."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.walks import Walks


class Evaluator(Protocol):
    """Scores hybrids of the rows in a pool. Outputs are (rows, scores)."""

    n_rows: int  # in the pool
    batch_rows: int
    n_threads: int  # that may call it at once
    sampler: str  # what the sampling engine is called on this model
    note: str  # what else a reader should know of the path taken

    def column_keys(self) -> Iterator[tuple[int, NDArray[Any]]]:
        """For each column read, its player, and integers equal only where its values act alike."""

    def differs(self, rows: Indices, others: Indices) -> NDArray[np.bool_]:
        """Which players tell each pair of rows apart: (players, pairs)."""

    def ends(self) -> tuple[Floats, NDArray[np.floating]]:
        """The outputs of the pool's rows, and a key that sorts like rows together."""

    def hybrids(self, by_player: Indices) -> Floats:
        """The outputs of the rows whose player p is taken from the pool rows ``by_player[p]``."""

    def walk(self, walks: Walks) -> Floats:
        """The outputs of every hybrid along the walks."""


def together(models: Sequence[Evaluator]) -> Evaluator:
    return models[0] if len(models) == 1 else SideBySide(models)


class SideBySide:
    """Several models on the same hybrids, so that their differences share the sampling noise."""

    def __init__(self, models: Sequence[Evaluator]) -> None:
        self._models = models
        self.n_rows = models[0].n_rows
        self.batch_rows = min(model.batch_rows for model in models)
        self.n_threads = min(model.n_threads for model in models)
        self.sampler = " and ".join(dict.fromkeys(model.sampler for model in models))
        self.note = "".join(dict.fromkeys(model.note for model in models))

    def column_keys(self) -> Iterator[tuple[int, NDArray[Any]]]:
        return (pair for model in self._models for pair in model.column_keys())

    def differs(self, rows: Indices, others: Indices) -> NDArray[np.bool_]:
        return np.asarray(np.any([model.differs(rows, others) for model in self._models], axis=0))

    def ends(self) -> tuple[Floats, NDArray[np.floating]]:
        outputs, keys = zip(*(model.ends() for model in self._models), strict=True)
        return np.hstack(outputs), np.mean(keys, axis=0)

    def hybrids(self, by_player: Indices) -> Floats:
        return np.hstack([model.hybrids(by_player) for model in self._models])

    def walk(self, walks: Walks) -> Floats:
        return np.hstack([model.walk(walks) for model in self._models])
