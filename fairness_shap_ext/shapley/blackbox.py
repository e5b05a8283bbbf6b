"""Score hybrid rows by calling the model."""

from collections.abc import Callable, Iterator
from functools import cached_property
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


def sort_key(scores: Scores) -> Scores:
    """By score; with several, by top class and then by how clearly it leads."""
    if scores.shape[1] == 1:
        return scores[:, 0]
    return np.asarray(scores.argmax(axis=1) * (np.ptp(scores) + 1) + scores.max(axis=1))


class BlackBox:
    """The `Evaluator` of any model, which is only ever called from the caller's thread."""

    sampler = "sampling"
    n_threads = 1

    def __init__(self, scorer: Scorer, pool: Table, players: Players, note: str = "") -> None:
        self.scorer = scorer
        self.pool = pool
        self.players = players
        self.note = note
        self.n_rows = pool.n_rows
        self.batch_rows = max(_BATCH_VALUES // pool.n_columns, 1)

    def column_keys(self) -> Iterator[tuple[int, NDArray[Any]]]:
        return zip(
            self.players.of_column, map(self.pool.keys, range(self.pool.n_columns)), strict=True
        )

    def differs(self, rows: Indices, others: Indices) -> NDArray[np.bool_]:
        result = np.zeros((len(self.players), len(rows)), bool)
        for player, keys in self.column_keys():
            result[player] |= keys[rows] != keys[others]
        return result

    def ends(self) -> tuple[Floats, Scores]:
        scores = self.each_row(self.score_rows)
        return self.scorer.finish(scores), sort_key(scores)

    def each_row(self, score: Callable[[Indices], NDArray[Any]]) -> NDArray[Any]:
        """Score the whole pool, in batches."""
        tasks = batches(self.n_rows, self.batch_rows)
        return np.concatenate(list(in_order(score, tasks, self.n_threads)))

    def hybrids(self, by_player: Indices) -> Floats:
        return self.scorer.finish(self.score_hybrids(by_player))

    def walk(self, walks: Walks) -> Floats:
        return self.hybrids(sources(walks, np.arange(walks.offsets[-1])))

    def score_rows(self, rows: Indices) -> Scores:
        return self.scorer.scores(self.pool.take(rows))

    def score_hybrids(self, by_player: Indices) -> Scores:
        if self._mixer is None:
            return self.scorer.scores(self.mix(by_player))
        return self.scorer.scores(self._mixer(by_player[self.players.of_column]))

    @cached_property
    def _mixer(self) -> Callable[[Indices], Any] | None:
        mixer = self.scorer.model.mixer
        return None if mixer is None else mixer(self.pool.slice(0, self.n_rows))

    def mix(self, by_player: Indices) -> Any:
        """Hybrid rows as the model takes them."""
        return self.pool.mix([by_player[player] for player in self.players.of_column])
