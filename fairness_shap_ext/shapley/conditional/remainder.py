"""What the regressions miss, along one order of the players, measured on matched donors.

Let f be the model, a its additive part, and a_S the regression of a on the coalition S. For a row
x and a donor x' that resembles it on S, the conditional mean of f is estimated by

    a_S(x) + (a - a_S)(x') + (f - a)(x on S, x' elsewhere).

That is the hybrid's output, corrected by regression for whatever the match leaves unequal. The
last two terms are the remainder. The first of them needs no model, so it is averaged over every
row and donor; the second is sampled.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.blackbox import Scores, batches
from fairness_shap_ext.shapley.conditional.additive import Additive
from fairness_shap_ext.shapley.conditional.basis import background_shares
from fairness_shap_ext.shapley.conditional.columns import Codes
from fairness_shap_ext.shapley.conditional.matching import Matches, donor_means, redraw
from fairness_shap_ext.shapley.evaluator import Evaluator
from fairness_shap_ext.shapley.problem import Floats, Problem
from fairness_shap_ext.shapley.quantiles import Quantiles

_MAX_CROWD = 2**15  # rows that are matched with each other at once
_MAX_VALUES = 2**22  # in their terms, and in their residuals


@dataclass(frozen=True)
class Rule:
    """What makes a match."""

    bins: list[tuple[int, Codes]]  # a player, and one of its columns over the pool
    fewest: int  # donors in a set
    leave_out: bool  # whether a row is barred from being its own donor


class _Crowd(NamedTuple):
    """Rows of the pool, weighted to stand for all of it."""

    rows: Indices
    weights: Floats  # in the background
    cells: sparse.csr_array  # (cells, rows)
    terms: NDArray[np.float32]  # (rows, terms)


class Remainder:
    def __init__(
        self,
        problem: Problem,
        model: Evaluator,
        additive: Additive,
        rule: Rule,
        outputs: Floats,
        key: Scores,
    ) -> None:
        self._model, self._additive, self._rule, self._outputs = model, additive, rule, outputs
        self._quantiles = Quantiles.of([problem.cell(c) for c in range(problem.n_cells)], key)
        self._shares = background_shares(problem, model.n_rows)
        cells = problem.cells.tocoo()
        shape = problem.n_cells, model.n_rows
        self._cells = sparse.csc_array((cells.data, (cells.row, cells.col)), shape)

        width = max(len(additive.slopes), problem.n_players * problem.n_scores)
        most = min(_MAX_CROWD, max(_MAX_VALUES // width, _MAX_CROWD // 8))
        need = np.maximum(self._shares, self._cells.sum(axis=0) / problem.n_cells)
        needed = np.flatnonzero(need)
        self.crowd_size = min(len(needed), most)
        self._everyone: _Crowd | None = None
        if len(needed) <= most:
            self._everyone = self._crowd(needed, np.ones(len(needed)))
        else:
            self._shuffled = np.random.default_rng(0).permutation(needed)
            self._chances = np.minimum(need * most / need.sum(), 1)
            self._upper = np.cumsum(self._chances[self._shuffled])

    def gains(self, orders: Indices, n_walks: int, random: np.random.Generator) -> Floats:
        """(orders, cells, scores, players), from `n_walks` rows of each cell for each order."""
        n_cells, n_players = self._cells.shape[0], orders.shape[1]
        residuals, sources = zip(*(self._match(o, n_walks, random) for o in orders), strict=True)
        by_step = np.stack(sources, axis=2)  # (players, steps, orders, walks)
        by_player = by_step.reshape(n_players, -1)
        # A walk starts at a donor and ends at its own row, and both are already scored.
        inner = by_step[:, 1:-1].reshape(n_players, -1)
        scored = [
            self._model.hybrids(np.ascontiguousarray(inner[:, span[0] : span[-1] + 1]))
            for span in batches(inner.shape[1], self._model.batch_rows)
        ]
        starts, ends = (self._outputs[by_step[0, step].ravel()] for step in (0, -1))
        misfit = np.vstack([starts, *scored, ends]) - self._additive.of_hybrids(by_player)
        worth = misfit.reshape(n_players + 1, len(orders), n_cells, n_walks, -1).mean(axis=3)
        steps = np.diff(worth + np.stack(residuals, axis=1), axis=0).transpose(1, 2, 3, 0)
        return np.take_along_axis(steps, np.argsort(orders)[:, None, None], axis=-1)

    def _match(
        self, order: Indices, n_walks: int, random: np.random.Generator
    ) -> tuple[Floats, Indices]:
        """The donors' mean residuals, (steps, cells, scores), and the hybrids' sources."""
        crowd, rule, n_cells = (
            self._everyone or self._some(random),
            self._rule,
            self._cells.shape[0],
        )
        quantiles = np.tile((np.arange(n_walks) + random.random()) / n_walks, n_cells)
        askers = self._quantiles.at(np.arange(n_cells).repeat(n_walks), quantiles)
        matches = Matches.all_together(
            np.append(crowd.rows, askers), np.append(crowd.weights, np.zeros(len(askers)))
        )
        unexplained = self._additive.slopes.T - self._additive.regressions(order)
        n_steps, n_scores, n_terms = unexplained.shape
        flat = unexplained.reshape(n_steps * n_scores, n_terms).astype(np.float32)
        residuals = (flat @ crowd.terms.T).reshape(n_steps, n_scores, -1)

        means = np.zeros((n_steps, n_cells, n_scores))
        donors = np.full(len(askers), -1)
        sources = np.tile(askers, (len(order), n_steps, 1))
        for step in range(len(order)):
            for player, bins in rule.bins:
                if step and player == order[step - 1]:
                    matches = matches.split(bins, rule.fewest)
            leave_out = rule.leave_out and len(matches.starts) > 2
            means[step] = crowd.cells @ donor_means(matches, residuals[step], leave_out).T
            redraw(matches, donors, leave_out, np.tile(random.random(n_walks), n_cells))
            sources[order[step:], step] = matches.rows[donors]
        return means, sources

    def _some(self, random: np.random.Generator) -> _Crowd:
        """A systematic sample, in which small cells and heavy rows are the likelier."""
        marks = np.arange(random.random(), self._upper[-1])
        rows = np.sort(self._shuffled[np.searchsorted(self._upper[:-1], marks)])
        return self._crowd(rows, 1 / self._chances[rows])

    def _crowd(self, rows: Indices, factors: Floats) -> _Crowd:
        cells = sparse.csr_array(self._cells[:, rows] * factors)
        terms = self._additive.basis.of_rows(rows).astype(np.float32)
        return _Crowd(rows, self._shares[rows] * factors, cells, terms)
