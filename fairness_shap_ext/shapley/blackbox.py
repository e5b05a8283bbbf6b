"""Score hybrid rows by calling the model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.players import Players
from fairness_shap_ext.inputs.table import Indices, Table
from fairness_shap_ext.models.scoring import Scorer
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.runtime import in_order
from fairness_shap_ext.shapley.walks import Walks, sources

Scores = NDArray[np.floating]  # (rows, scores), before `Scorer.finish`

_BATCH_VALUES = 2**21  # rows times columns in one call of the model


def batches(total: int, size: int) -> Iterator[Indices]:
    return (np.arange(start, min(start + size, total)) for start in range(0, total, size))


class BlackBox:
    """Any model. It is only ever called from the caller's thread."""

    sampler = "sampling"  # what the sampling engine is called on this model
    note = ""  # why a tree model is on this path
    n_threads = 1

    def __init__(self, scorer: Scorer, pool: Table, players: Players) -> None:
        self.scorer = scorer
        self.pool = pool
        self.players = players
        self.batch_rows = max(_BATCH_VALUES // pool.n_columns, 1)

    def keys(self, column: int) -> NDArray[Any]:
        """Integers that are equal only where the model cannot tell two values apart."""
        return self.pool.keys(column)

    def differs(self, rows: Indices, others: Indices) -> NDArray[np.bool_]:
        """Which players tell each pair of rows apart: (players, pairs)."""
        result = np.zeros((len(self.players), len(rows)), bool)
        for column, player in enumerate(self.players.of_column):
            keys = self.keys(column)
            result[player] |= keys[rows] != keys[others]
        return result

    def score_pool(self) -> Scores:
        tasks = batches(self.pool.n_rows, self.batch_rows)
        return np.concatenate(list(in_order(self.score_rows, tasks, self.n_threads)))

    def score_rows(self, rows: Indices) -> Scores:
        return self.scorer.scores(self.pool.take(rows))

    def score_hybrids(self, by_player: Indices) -> Scores:
        """Score the rows whose player p is taken from the pool rows ``by_player[p]``."""
        return self.scorer.scores(self.pool.mix([by_player[p] for p in self.players.of_column]))

    def walk(self, walks: Walks) -> Floats:
        """The outputs of every hybrid along the walks."""
        return self.scorer.finish(self.score_hybrids(sources(walks, np.arange(walks.offsets[-1]))))
