"""Stand a parsed model in for the real one, once it has reproduced the real one's answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.models.scales import to_probability
from fairness_shap_ext.shapley.blackbox import BlackBox, Scores
from fairness_shap_ext.shapley.problem import (
    Budget,
    Floats,
    LocalProblem,
    LocalSolution,
    Problem,
    Solution,
)
from fairness_shap_ext.shapley.walks import Walks, sources

PROBES = 512
_AGREEMENT = 1e-4  # float32 sums over thousands of trees drift by about 1e-5


def agree(ours: Scores, theirs: Scores) -> bool:
    limit = _AGREEMENT * np.maximum(np.abs(theirs), 1)
    return ours.shape == theirs.shape and bool((np.abs(ours - theirs) <= limit).all())


class StandIn(BlackBox, ABC):
    """Scores hybrids without building them, as sums that may pass through the logistic link."""

    seconds_per_eval: float

    def __init__(self, model: BlackBox, *, logistic: bool, n_threads: int) -> None:
        super().__init__(model.scorer, model.pool, model.players, model.note)
        self.n_threads = n_threads
        self._model = model
        self._needs_link = logistic and self.scorer.source == "probability"
        self._tie_band = 0.0

    @abstractmethod
    def exact_seconds(self, problem: Problem) -> float:
        """About how long `solve_sums` would take."""

    @abstractmethod
    def solve_sums(self, problem: Problem, budget: Budget) -> Solution:
        """The exact Shapley values of the sums."""

    def local_seconds(self, problem: LocalProblem) -> float:
        """About how long `solve_rows` would take."""
        return 0.0

    def solve_rows(self, problem: LocalProblem, budget: Budget) -> LocalSolution:
        """As `solve_sums`, with each row as a cell."""
        return problem.read([self.solve_sums(problem.as_cells(np.arange(problem.n_rows)), budget)])

    @abstractmethod
    def hybrid_sums(self, by_player: Indices) -> Floats:
        """A lone row of `by_player` stands for every player."""

    @abstractmethod
    def walk_sums(self, walks: Walks) -> Floats: ...

    @abstractmethod
    def _telling_rows(self) -> list[Indices]:
        """For each column, rows that between them show all that the column can do."""

    def _probe_sums(self, by_player: Indices) -> Floats:
        return self.hybrid_sums(by_player)

    @property
    def is_additive(self) -> bool:
        """Whether the output is the plain sum."""
        return self.scorer.output == self.scorer.source and not self._needs_link

    def reproduces_model(self) -> bool:
        """Compare with the model on hybrids, half of which draw evenly from the telling rows."""
        random = np.random.default_rng(0)
        by_player = random.integers(self.n_rows, size=(len(self.players), PROBES))
        telling = self._telling_rows()
        for player in np.unique(self.players.of_column):
            columns = np.flatnonzero(self.players.of_column == player)
            rows = random.permutation(np.concatenate([telling[column] for column in columns]))
            by_player[player, ::2] = random.permutation(np.resize(rows, PROBES // 2))
        ours = self.linked(self._probe_sums(by_player))
        theirs = self._model.score_hybrids(by_player)
        if not agree(ours, theirs):
            return False
        self._tie_band = 1e-6 + 4 * float(np.abs(ours - theirs).max())
        return True

    def score_rows(self, rows: Indices) -> Scores:
        sums = self.hybrid_sums(rows[None])
        return self._settled(sums, lambda tied: self._model.score_rows(rows[tied]))

    def score_hybrids(self, by_player: Indices) -> Scores:
        sums = self.hybrid_sums(by_player)
        return self._settled(sums, lambda tied: self._model.score_hybrids(by_player[:, tied]))

    def walk(self, walks: Walks) -> Floats:
        sums = self.walk_sums(walks)
        scores = self._settled(sums, lambda tied: self._model.score_hybrids(sources(walks, tied)))
        return self.scorer.finish(scores)

    def linked(self, sums: Floats) -> Floats:
        return to_probability(sums) if self._needs_link else sums

    def _settled(self, sums: Floats, ask_model: Callable[[Indices], Scores]) -> Floats:
        """Let the model decide the rows so near the cut-off that rounding could flip them."""
        scores = self.linked(sums)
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
