"""Stand parsed trees in for a model, once they have reproduced its own answers."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.models.scales import to_probability
from fairness_shap_ext.models.trees import TreeEnsemble
from fairness_shap_ext.shapley.blackbox import BlackBox, Scores, batches
from fairness_shap_ext.shapley.problem import Floats
from fairness_shap_ext.shapley.runtime import in_order, kernel
from fairness_shap_ext.shapley.trees import masks
from fairness_shap_ext.shapley.trees.binning import bin_trees
from fairness_shap_ext.shapley.walks import Walks, sources

_MAX_MASK_WORDS = 2**24  # 128 MB
_PROBES = 512
_AGREEMENT = 1e-4  # float32 sums over thousands of trees drift by about 1e-5
_BATCH_ROWS = 2**16


def parse(model: BlackBox, n_threads: int) -> BlackBox:
    """Return the fused trees where they can be trusted, and otherwise the black box."""
    scorer = model.scorer
    if scorer.model.trees is None or scorer.source == "decision":
        return model
    ensemble = scorer.model.trees()
    if ensemble is None:
        model.note = " (black box: the trees could not be read)"
        return model
    fused = FusedTrees(model, ensemble, n_threads)
    if fused.n_words * len(fused.trees.upper) > _MAX_MASK_WORDS:
        model.note = " (black box: the trees are too large for leaf masks)"
    elif not fused.reproduces_model():
        model.note = " (black box: the parsed trees did not reproduce the model)"
    else:
        return fused
    return model


class FusedTrees(BlackBox):
    """Scores hybrids from their bins, without building them."""

    sampler = "tree walks"

    def __init__(self, model: BlackBox, ensemble: TreeEnsemble, n_threads: int) -> None:
        super().__init__(model.scorer, model.pool, model.players)
        self._model = model
        self._ensemble = ensemble
        self._needs_link = (self.scorer.source, ensemble.link) == ("probability", "logistic")
        self._tie_band = 0.0
        self.n_threads = n_threads
        self.trees = bin_trees(ensemble, self.players)
        self.n_words = int(masks.count_words(self.trees.nodes).sum())
        self.batch_rows = min(_BATCH_ROWS, 2**26 // max(self.n_words, len(self.players)))

    @property
    def is_additive(self) -> bool:
        """Whether the output is the plain sum of the leaves."""
        return self.scorer.output == self.scorer.source and not self._needs_link

    @property
    def seconds_per_eval(self) -> float:
        return 3e-8 + 5e-10 * self.n_words

    @cached_property
    def bins(self) -> NDArray[np.int32]:
        bins = np.empty((self.pool.n_rows, self.pool.n_columns), np.int32)

        def fill(rows: Indices) -> None:
            encoded = self._ensemble.encode(self.pool.slice(rows[0], rows[-1] + 1))
            self.trees.bin(encoded, bins[rows[0] : rows[-1] + 1])

        list(in_order(fill, batches(len(bins), self._model.batch_rows), self.n_threads))
        return bins

    @cached_property
    def _masks(self) -> masks.LeafMasks:
        return masks.leaf_masks(self.trees, self.players)

    def reproduces_model(self) -> bool:
        """Compare with the model on hybrids, half of which draw evenly from each column's bins."""
        example = np.full(len(self.trees.upper), -1)
        _note_examples(self.bins, example)
        random = np.random.default_rng(0)
        by_player = random.integers(self.pool.n_rows, size=(len(self.players), _PROBES))
        for column, player in enumerate(self.players.of_column):
            rows = example[slice(*self.trees.first_bin[column : column + 2])]
            by_player[player, ::2] = random.permutation(np.resize(rows[rows >= 0], _PROBES // 2))
        ours = self._linked(masks.score_hybrids(self._masks, self.bins, by_player))
        theirs = self._model.score_hybrids(by_player)
        if ours.shape != theirs.shape:
            return False
        drift = np.abs(ours - theirs)
        self._tie_band = 1e-6 + 4 * float(drift.max())
        return bool((drift <= _AGREEMENT * np.maximum(np.abs(theirs), 1)).all())

    def keys(self, column: int) -> NDArray[Any]:
        return self.bins[:, column]

    def score_rows(self, rows: Indices) -> Scores:
        scores = self._linked(masks.score_hybrids(self._masks, self.bins, rows[None]))
        return self._settle_ties(scores, lambda tied: self._model.score_rows(rows[tied]))

    def score_hybrids(self, by_player: Indices) -> Scores:
        scores = self._linked(masks.score_hybrids(self._masks, self.bins, by_player))
        return self._settle_ties(scores, lambda tied: self._model.score_hybrids(by_player[:, tied]))

    def walk(self, walks: Walks) -> Floats:
        scores = self._linked(masks.score_walks(self._masks, self.bins, walks))
        return self.scorer.finish(
            self._settle_ties(scores, lambda tied: self._model.score_hybrids(sources(walks, tied)))
        )

    def _linked(self, sums: Floats) -> Floats:
        return to_probability(sums) if self._needs_link else sums

    def _settle_ties(self, scores: Floats, ask_model: Callable[[Indices], Scores]) -> Floats:
        """Let the model decide the rows so near the cut-off that rounding could flip them."""
        if self.scorer.output != "decision":
            return scores
        binary = scores.shape[1] == 1
        top = None if binary else np.partition(scores, -2, axis=1)[:, -2:]
        lead = scores[:, 0] - self.scorer.threshold if top is None else top[:, 1] - top[:, 0]
        tied = np.flatnonzero(np.abs(lead) <= self._tie_band)
        if len(tied):
            decisions = self.scorer.finish(ask_model(tied))
            offset = decisions - 0.5 if binary else decisions
            centre = self.scorer.threshold if binary else scores[tied]
            scores[tied] = centre + 4 * self._tie_band * offset
        return scores


@kernel
def _note_examples(bins: NDArray[np.int32], example: Indices) -> None:
    """Record a row for each bin that has one."""
    for row in range(bins.shape[0]):
        for column in range(bins.shape[1]):
            example[bins[row, column]] = row
