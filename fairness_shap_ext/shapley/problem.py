"""What every engine is given, and what it returns."""

from dataclasses import dataclass
from math import comb

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fairness_shap_ext.inputs.table import Indices

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Problem:
    """One game for each cell and score: ``v(S) = E[f(x on S, x' elsewhere)]``.

    x is drawn from the cell and x' from the background. Rows are positions in the pool.
    """

    cells: sparse.csr_array  # (cells, rows of X); each row of it sums to 1
    cell_mass: Floats  # (cells,) on the scale of `background_weights` where that is X
    background: Indices
    background_weights: Floats
    background_is_x: bool
    n_players: int
    contrasts: sparse.csr_array  # (contrasts, cells * scores): where the tolerance applies

    @property
    def n_cells(self) -> int:
        return int(self.cells.shape[0])

    @property
    def n_scores(self) -> int:
        return int(self.contrasts.shape[1]) // self.n_cells

    def cell(self, position: int) -> tuple[Indices, Floats]:
        """A cell's rows, and their weights."""
        span = slice(*self.cells.indptr[position : position + 2])
        return self.cells.indices[span].astype(np.intp), self.cells.data[span]

    def combine(self, replicates: Floats) -> Floats:
        """From (replicates, cells, scores, players) to (replicates, contrasts, players)."""
        count, n_players = len(replicates), replicates.shape[-1]
        side_by_side = np.moveaxis(replicates, 0, -2).reshape(-1, count * n_players)
        combined: Floats = self.contrasts @ side_by_side
        return combined.reshape(-1, count, n_players).swapaxes(0, 1)


@dataclass(frozen=True)
class LocalProblem:
    """One game for each of the pool's first rows, and each output: a weighted sum of scores."""

    n_rows: int
    background: Indices
    background_weights: Floats
    n_players: int
    readings: Floats  # (outputs, scores)

    def as_cells(self, rows: Indices) -> Problem:
        """The same games for these rows, each as a cell of its own."""
        count = len(rows)
        cells = sparse.csr_array((np.ones(count), rows, np.arange(count + 1)), (count, self.n_rows))
        contrasts = sparse.kron(sparse.eye_array(count), self.readings, format="csr")
        background = self.background, self.background_weights
        return Problem(cells, np.ones(count), *background, False, self.n_players, contrasts)

    def read(self, exact: "list[Solution]") -> "LocalSolution":
        """Join the exact solutions of `as_cells` for consecutive rows."""
        values = np.concatenate([self.readings @ part.replicates[0] for part in exact])
        base, n_evals = self.readings @ exact[0].background_mean, sum(p.n_evals for p in exact)
        return LocalSolution.exact(values, base, exact[0].method, n_evals)


@dataclass(frozen=True)
class LocalSolution:
    values: Floats  # (rows, outputs, players)
    std_error: Floats
    background_mean: Floats  # (outputs,)
    method: str
    n_evals: int
    converged: bool = True

    @classmethod
    def exact(cls, values: Floats, base: Floats, method: str, n_evals: int) -> "LocalSolution":
        # Unlike `zeros_like`, `zeros` takes no memory until it is written to.
        return cls(values, np.zeros(values.shape), base, method, n_evals)

    def plus(self, other: "LocalSolution") -> "LocalSolution":
        """The sum of two exact solutions."""
        method = " and ".join(dict.fromkeys([self.method, other.method]))
        values, base = self.values + other.values, self.background_mean + other.background_mean
        return self.exact(values, base, method, max(self.n_evals, other.n_evals))


@dataclass(frozen=True)
class Budget:
    tolerance: float
    max_evals: int
    random_state: int | None
    n_threads: int
    progress: bool

    def shortfall(self, std_error: Floats) -> str:
        """What to say of a sampler that did not converge."""
        return (
            f"Sampling stopped at max_evals={self.max_evals:,} before it could show that every "
            f"standard error is within {self.tolerance:g}; the largest is now "
            f"{std_error.max():.2g}. Raise max_evals or tolerance."
        )

    def require(self, n_evals: int) -> None:
        """Refuse a budget too small for a sampler to start."""
        if n_evals > self.max_evals:
            raise ValueError(
                f"max_evals={self.max_evals:,} is too few: scoring each row once and taking the "
                f"smallest sample can need {n_evals:,}. Raise max_evals."
            )


@dataclass(frozen=True)
class Solution:
    """Each replicate sums over players to ``cell_means - background_mean``."""

    replicates: Floats  # (replicates, cells, scores, players); a single one where exact
    cell_means: Floats  # (cells, scores)
    background_mean: Floats  # (scores,)
    method: str
    n_evals: int
    converged: bool = True
    warned: bool = False  # that it stopped early, for another cause than `max_evals`

    @classmethod
    def side_by_side(cls, exact: "list[Solution]") -> "Solution":
        """Join the scores of exact solutions to one problem."""
        return cls(
            np.concatenate([solution.replicates for solution in exact], axis=2),
            np.hstack([solution.cell_means for solution in exact]),
            np.hstack([solution.background_mean for solution in exact]),
            " and ".join(dict.fromkeys(solution.method for solution in exact)),
            max(solution.n_evals for solution in exact),
        )


def standard_error(replicates: Floats) -> Floats:
    """The standard error of the mean over the first axis; 0 for a single, exact replicate."""
    if len(replicates) == 1:
        return np.zeros(replicates.shape[1:])
    error: Floats = replicates.std(axis=0, ddof=1) / np.sqrt(len(replicates))
    return error


def without_rounding(numbers: Floats, scale: float) -> Floats:
    """Report as exactly 0 what is only rounding, beside outputs of this size."""
    return np.where(np.abs(numbers) < 1e-14 * max(scale, 1), 0.0, numbers)


def shapley_weights(n_players: int) -> Floats:
    """``|S|! (n - |S| - 1)! / n!`` for each size of S. A last 0 serves sizes n and -1."""
    sizes = range(n_players)
    return np.array([*(1 / (n_players * comb(n_players - 1, size)) for size in sizes), 0.0])
