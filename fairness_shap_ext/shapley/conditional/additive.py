"""The additive part of a model, whose conditional means are regressions on the present columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.blackbox import batches
from fairness_shap_ext.shapley.conditional.basis import BATCH_ROWS, Basis, background_shares
from fairness_shap_ext.shapley.conditional.exact import factors
from fairness_shap_ext.shapley.evaluator import Evaluator
from fairness_shap_ext.shapley.problem import Floats, Problem
from fairness_shap_ext.shapley.runtime import Progress, kernel

PROBES = 4_096
_PROBE_WEIGHT = 0.05
_RIDGE = 1e-9  # for columns that repeat each other


@dataclass(frozen=True)
class Additive:
    """``centre + terms @ slopes``, fitted to the model by least squares."""

    basis: Basis
    n_players: int
    centre: Floats  # (scores,)
    slopes: Floats  # (terms, scores)
    covariance: Floats  # (terms, terms) in the background
    cell_terms: Floats  # (cells, terms) means

    @classmethod
    def fit(cls, problem: Problem, basis: Basis, model: Evaluator, outputs: Floats) -> "Additive":
        """Fit the background's `outputs`, and a few shuffled rows.

        Only those tell a column that the model reads from one that merely moves with it.
        """
        shares = background_shares(problem, model.n_rows)
        centre = shares @ outputs
        covariance = _RIDGE * np.eye(len(basis.owners))
        moments = np.zeros((len(basis.owners), len(centre)))
        for span in batches(len(problem.background), BATCH_ROWS):
            rows = problem.background[span]
            terms = basis.of_rows(rows)
            covariance += terms.T * shares[rows] @ terms
            moments += terms.T * shares[rows] @ (outputs[rows] - centre)

        probes = np.random.default_rng(0).choice(len(shares), (problem.n_players, PROBES), p=shares)
        answers = [model.hybrids(probes[:, span]) for span in batches(PROBES, model.batch_rows)]
        terms = basis.of_hybrids(probes)
        weighted = terms.T * (_PROBE_WEIGHT / PROBES)
        slopes = np.linalg.solve(
            covariance + weighted @ terms, moments + weighted @ (np.vstack(answers) - centre)
        )
        cell_terms = basis.sums(problem.cells.tocsc())
        return cls(
            basis, problem.n_players, centre, np.asarray(slopes, float), covariance, cell_terms
        )

    def of_hybrids(self, by_player: Indices) -> Floats:
        """(hybrids, scores)."""
        total = np.tile(self.centre, (by_player.shape[1], 1))
        for variable, table in zip(self.basis.variables, self._tables, strict=True):
            total += table.take(variable.levels.take(by_player[variable.player]), axis=0)
        return total

    @cached_property
    def _tables(self) -> list[Floats]:
        variables = self.basis.variables
        cuts = np.cumsum([variable.terms.shape[1] for variable in variables])[:-1]
        return [v.terms @ s for v, s in zip(variables, np.split(self.slopes, cuts), strict=True)]

    def regressions(self, order: Indices) -> Floats:
        """Its slopes on the first 0, 1, 2, ... players alone: (players + 1, scores, terms)."""
        position = np.argsort(order)[self.basis.owners]
        terms = np.argsort(position, kind="stable")
        lower = np.asarray(np.linalg.cholesky(self.covariance.take(terms, 0).take(terms, 1)), float)
        counts = np.searchsorted(position[terms], np.arange(self.n_players + 1))
        return _nested(lower, self.slopes[terms].T @ lower, terms, counts)

    def gains(self, order: Indices) -> Floats:
        """What each player adds as they join in this order: (cells, scores, players)."""
        steps = np.diff(self.regressions(order) @ self.cell_terms.T, axis=0)
        return steps[np.argsort(order)].T

    def values(self, progress: bool) -> Floats:
        """Its Shapley values, from every coalition: (cells, scores, players)."""
        moments = self.covariance @ self.slopes
        values = np.zeros((len(self.cell_terms), len(self.centre), self.n_players))
        with Progress(progress, 2**self.n_players) as bar:
            for coalition in range(1, 2**self.n_players):
                terms = np.flatnonzero(coalition >> self.basis.owners & 1)
                normal = self.covariance.take(terms, 0).take(terms, 1)
                worth = self.cell_terms[:, terms] @ np.linalg.solve(normal, moments[terms])
                values += worth[..., None] * factors(coalition, self.n_players)
                bar.advance(1)
        return values


@kernel
def _nested(lower: Floats, whitened: Floats, terms: Indices, counts: Indices) -> Floats:
    """Back-substitute through each leading block of a Cholesky factor."""
    slopes = np.zeros((len(counts), len(whitened), len(terms)))
    for step in range(len(counts)):
        for score in range(len(whitened)):
            rest = whitened[score].copy()
            for term in range(counts[step] - 1, -1, -1):
                slope = rest[term] / lower[term, term]
                slopes[step, score, terms[term]] = slope
                for earlier in range(term):
                    rest[earlier] -= slope * lower[term, earlier]
    return slopes
