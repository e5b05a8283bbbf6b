"""Exact Shapley values of any model, from every coalition.

Within a coalition only the distinct values of its players matter, so each distinct part of a row
meets each distinct remainder of a background row once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.blackbox import batches
from fairness_shap_ext.shapley.evaluator import Evaluator
from fairness_shap_ext.shapley.problem import Budget, Floats, Problem, Solution, shapley_weights
from fairness_shap_ext.shapley.runtime import Progress

MAX_PLAYERS = 16
_MAX_WORTHS = 2**26  # of every coalition, for each cell and score: 512 MB
_COALITION_COST = 200  # its bookkeeping, in evaluations
_GLANCE = 256  # rows that often suffice to show that enumeration is too costly


def enumeration_cost(problem: Problem, model: Evaluator, limit: float) -> float:
    """An upper bound on the evaluations, or any figure above `limit` once that is certain."""
    n_players = problem.n_players
    if n_players > MAX_PLAYERS or _n_worths(problem) > _MAX_WORTHS:
        return np.inf
    for most in (_GLANCE, None):
        sides = [
            _codes(problem, model, rows[:most]) for rows in (_rows(problem), problem.background)
        ]
        distinct = [_distinct_by_coalition(codes) for codes in sides]
        cost = float(distinct[0] @ distinct[1][::-1])
        if cost > limit:
            break
    return cost


def is_cheap(problem: Problem, model: Evaluator, limit: float) -> bool:
    """Whether enumeration, bookkeeping included, costs less than `limit` evaluations."""
    passes = (problem.cells.nnz + len(problem.background)) / 100
    limit -= 2.0 ** min(problem.n_players, 64) * (_COALITION_COST + passes)
    return limit > 0 and enumeration_cost(problem, model, limit) <= limit


def require_feasible(problem: Problem, model: Evaluator, max_evals: int, share: float = 1) -> None:
    """`share` is the part of the whole job that `problem` is."""
    if problem.n_players > MAX_PLAYERS:
        cause = f"{problem.n_players:,} players are over the limit of {MAX_PLAYERS}"
    elif _n_worths(problem) > _MAX_WORTHS:
        cause = (
            f"{2**problem.n_players:,} coalitions for each of {problem.contrasts.shape[1]:,} "
            f"groups, strata and classes are over the limit of {_MAX_WORTHS:,} in all"
        )
    elif enumeration_cost(problem, model, share * max_evals) > share * max_evals:
        cause = (
            f"{2**problem.n_players:,} coalitions of {problem.cells.nnz / share:,.0f} rows against "
            f"{len(problem.background):,} others may need more than "
            f"max_evals={max_evals:,} evaluations"
        )
    else:
        return
    raise ValueError(
        f"method='exact' is too large to finish: {cause}. Use method='auto', which samples and "
        "reports standard errors, or pass feature_groups or a smaller background."
    )


def _n_worths(problem: Problem) -> int:
    return (problem.n_cells * problem.n_scores) << problem.n_players


def enumerate_coalitions(problem: Problem, model: Evaluator, budget: Budget) -> Solution:
    n_players = problem.n_players
    worth = np.zeros((2**n_players, problem.n_cells, problem.n_scores))
    n_evals = 0
    with Progress(budget.progress, enumeration_cost(problem, model, np.inf)) as progress:
        for batch in _packed(_pieces(problem, model), model.batch_rows):
            by_player = np.hstack([piece.sources(n_players) for piece in batch])
            outputs = model.hybrids(by_player)
            cuts = np.cumsum([len(piece.pairs) for piece in batch])[:-1]
            for piece, part in zip(batch, np.split(outputs, cuts), strict=True):
                worth[piece.coalition] += piece.worth(part)
            n_evals += len(outputs)
            progress.advance(len(outputs))

    coalitions = np.arange(len(worth))
    weights = shapley_weights(n_players)[np.bitwise_count(coalitions)]
    values = np.empty((*worth.shape[1:], n_players))
    for player in range(n_players):
        without = coalitions[coalitions & 1 << player == 0]
        gains = worth[without | 1 << player] - worth[without]
        values[..., player] = np.tensordot(weights[without], gains, 1)
    return Solution(values[None], worth[-1], worth[0, 0], "enumeration" + model.note, n_evals)


@dataclass(frozen=True)
class _Piece:
    """Some of one coalition's pairs of a distinct row and a distinct background row."""

    coalition: int  # a bit for each player
    pairs: Indices  # numbered by row, then by background row
    rows: Indices
    row_weights: Floats  # (cells, rows)
    backgrounds: Indices
    background_weights: Floats

    def sources(self, n_players: int) -> Indices:
        row, background = np.divmod(self.pairs, len(self.backgrounds))
        inside = (self.coalition >> np.arange(n_players) & 1).astype(bool)
        return np.where(inside[:, None], self.rows[row], self.backgrounds[background])

    def worth(self, outputs: Floats) -> Floats:
        row, background = np.divmod(self.pairs, len(self.backgrounds))
        starts = np.flatnonzero(np.diff(row, prepend=-1))
        means = np.add.reduceat(outputs * self.background_weights[background, None], starts)
        return self.row_weights[:, row[starts]] @ means


def _pieces(problem: Problem, model: Evaluator) -> Iterator[_Piece]:
    rows, background = _rows(problem), problem.background
    cell_of_row = np.repeat(np.arange(problem.n_cells), np.diff(problem.cells.indptr))
    shares = problem.background_weights / problem.background_weights.sum()
    alike = _alike_by_coalition(_codes(problem, model, rows), _codes(problem, model, background))
    for coalition, row_kind, background_kind in alike:
        n_kinds = row_kind.max() + 1
        row_weights: Any = np.bincount(
            cell_of_row * n_kinds + row_kind, problem.cells.data, problem.n_cells * n_kinds
        ).reshape(problem.n_cells, n_kinds)
        examples = examples_of(rows, row_kind), examples_of(background, background_kind)
        weights: Any = np.bincount(background_kind, shares)
        for pairs in batches(n_kinds * len(weights), model.batch_rows):
            yield _Piece(coalition, pairs, examples[0], row_weights, examples[1], weights)


def _packed(pieces: Iterator[_Piece], size: int) -> Iterator[list[_Piece]]:
    batch: list[_Piece] = []
    filled = 0
    for piece in pieces:
        weight = max(len(piece.pairs), piece.row_weights.size // 8)
        if batch and filled + weight > size:
            yield batch
            batch, filled = [], 0
        batch.append(piece)
        filled += weight
    yield batch


def _alike_by_coalition(
    rows: list[Indices], background: list[Indices]
) -> Iterator[tuple[int, Indices, Indices]]:
    """Number the rows by their values on each coalition, and the background by those off it."""
    pending = [(0, 0, np.zeros_like(rows[0]), np.zeros_like(background[0]))]
    while pending:
        player, coalition, on, off = pending.pop()
        if player == len(rows):
            yield coalition, on, off
        else:
            pending.append((player + 1, coalition | 1 << player, join_codes(on, rows[player]), off))
            pending.append((player + 1, coalition, on, join_codes(off, background[player])))


def _rows(problem: Problem) -> Indices:
    return np.asarray(problem.cells.indices, np.intp)


def _codes(problem: Problem, model: Evaluator, rows: Indices) -> list[Indices]:
    """Each player's values among `rows`, numbered from 0."""
    codes = [np.zeros(len(rows), np.intp)] * problem.n_players
    for player, keys in model.column_keys():
        codes[player] = join_codes(codes[player], pd.factorize(keys[rows])[0])
    return codes


def join_codes(first: Indices, second: Indices) -> Indices:
    joined: Indices = pd.factorize(first * (second.max() + 1) + second)[0]
    return joined


def examples_of(rows: Indices, kinds: Indices) -> Indices:
    examples = np.empty(kinds.max() + 1, np.intp)
    examples[kinds] = rows
    return examples


def _distinct_by_coalition(codes: list[Indices]) -> Floats:
    """For each coalition, at most how many distinct values its players take together."""
    counts, whole = np.ones(1), np.zeros_like(codes[0])
    for player_codes in codes:
        counts = np.append(counts, counts * (player_codes.max() + 1))
        whole = join_codes(whole, player_codes)
    bounded: Floats = np.minimum(counts, whole.max() + 1)
    return bounded
