"""Exact conditioning on discrete columns.

A hybrid of a row and a background row that agrees with it on the coalition is that background
row. So the worth of a coalition is a mean of outputs that are already known.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod

import numpy as np
from scipy import sparse

from fairness_shap_ext.inputs.people import MAX_NUMERIC_LEVELS
from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.conditional.columns import Column
from fairness_shap_ext.shapley.enumeration import examples_of, join_codes
from fairness_shap_ext.shapley.problem import Floats, Problem, shapley_weights
from fairness_shap_ext.shapley.runtime import Progress

_ROWS_PER_PATTERN = 50  # a row's own output is then a small part of the mean of its matches
_SMALL_GRID = 256, 1_024  # combinations of values; the more only with two rows for each
_FEW_VALUES = 16


@dataclass(frozen=True)
class Patterns:
    """The distinct rows of the pool."""

    of_row: Indices  # (pool,)
    codes: list[Indices]  # for each player, its value in each pattern
    asked: Indices  # the patterns of the rows that are explained
    mass: Floats  # (patterns,) in the background

    @classmethod
    def of(cls, problem: Problem, columns: Sequence[Column]) -> "Patterns":
        pool = np.arange(len(columns[0].codes))
        codes = [np.zeros_like(pool)] * problem.n_players
        for column in columns:
            codes[column.player] = join_codes(codes[column.player], column.codes.astype(np.intp))
        of_row = reduce(join_codes, codes)
        examples = examples_of(pool, of_row)
        mass = np.bincount(of_row[problem.background], problem.background_weights, len(examples))
        asked = np.unique(of_row[problem.cells.indices])
        return cls(of_row, [values[examples] for values in codes], asked, np.asarray(mass, float))

    def __len__(self) -> int:
        return len(self.mass)

    def are_matched(self) -> bool:
        """Whether the background has the values of each row on every coalition but the whole."""
        if self.mass[self.asked].all():
            return True
        for absent in range(len(self.codes)):
            others = self.codes[:absent] + self.codes[absent + 1 :]
            kinds = reduce(join_codes, others, np.zeros(len(self), np.intp))
            if not np.bincount(kinds, self.mass)[kinds[self.asked]].all():
                return False
        return True

    def are_few(self, n_background: int) -> bool:
        """Whether the table is small, or so crowded that its counts can stand for the truth."""
        sizes = [int(values.max()) + 1 for values in self.codes]
        grid = float(np.clip(n_background / 2, *_SMALL_GRID))
        is_small = max(sizes) <= _FEW_VALUES and prod(sizes) <= grid
        return is_small or len(self) * _ROWS_PER_PATTERN <= n_background


def many_valued(columns: Sequence[Column], background: Indices) -> Column | None:
    """A column that is continuous, or names people, and so would condition everything away."""
    for column in columns:
        if column.n_values > max(MAX_NUMERIC_LEVELS, len(column.codes) / _ROWS_PER_PATTERN):
            return column
        # However short the table, a column is not discrete if most of its rows are unique.
        alone = np.count_nonzero(np.bincount(column.codes[background]) == 1)
        if alone > max(len(background) / 2, 2):
            return column
    return None


def enumerate_conditionals(
    problem: Problem, patterns: Patterns, outputs: Floats, progress: bool
) -> Floats:
    """The values, (cells, scores, players), given the `outputs` of the pool's rows."""
    n_players, cells = problem.n_players, problem.cells.tocoo()
    shares = sparse.csr_array(
        (cells.data, (cells.row, patterns.of_row[cells.col])), (problem.n_cells, len(patterns))
    )
    weighted = problem.background_weights[:, None] * outputs[problem.background]
    sums = [np.bincount(patterns.of_row[problem.background], s, len(patterns)) for s in weighted.T]

    values = np.zeros((problem.n_cells, problem.n_scores, n_players))
    pending = [(0, 0, np.zeros(len(patterns), np.intp))]
    with Progress(progress, 2**n_players) as bar:
        while pending:
            coalition, first, kinds = pending.pop()
            if coalition == 2**n_players - 1:
                worth = problem.cells @ outputs[: problem.cells.shape[1]]
            else:
                mass = np.maximum(np.bincount(kinds, patterns.mass), np.finfo(float).tiny)
                means = np.column_stack([np.bincount(kinds, score) / mass for score in sums])
                worth = shares @ means[kinds]
            values += worth[..., None] * factors(coalition, n_players)
            pending += [
                (coalition | 1 << player, player + 1, join_codes(kinds, patterns.codes[player]))
                for player in range(first, n_players)
            ]
            bar.advance(1)
    return values


def factors(coalition: int, n_players: int) -> Floats:
    """What a coalition's worth counts for in each player's value; it has a bit for each player."""
    weights, size = shapley_weights(n_players), coalition.bit_count()
    inside = coalition >> np.arange(n_players) & 1
    return np.asarray(np.where(inside, weights[size - 1], -weights[size]))
