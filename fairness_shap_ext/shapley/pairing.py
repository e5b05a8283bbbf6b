"""Two cells that make up the background need only be played against each other.

Let A be the values of the first cell with the second as background. Swapping the two negates A,
and a cell against itself has values 0. So with shares p and q of the rows, the first cell's
values against the whole are ``q * A`` and the second's ``-p * A``. The cells may share rows.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from fairness_shap_ext.shapley.problem import Problem, Solution


def paired(problem: Problem) -> tuple[Problem, Callable[[Solution], Solution]]:
    """The smaller problem where there is one, and the way back from its solution."""
    if problem.n_cells != 2 or not _cells_cover_background(problem):
        return problem, lambda solution: solution
    shares = problem.cell_mass / problem.cell_mass.sum()
    factors = np.array([shares[1], -shares[0]])
    background, background_weights = problem.cell(1)

    def restore(solution: Solution) -> Solution:
        means = np.vstack([solution.cell_means, solution.background_mean])
        replicates = solution.replicates * factors[:, None, None]
        return replace(
            solution, replicates=replicates, cell_means=means, background_mean=shares @ means
        )

    to_both = sparse.kron(factors[:, None], sparse.eye_array(problem.n_scores), format="csr")
    smaller = replace(
        problem,
        cells=problem.cells[:1],
        cell_mass=problem.cell_mass[:1],
        background=background,
        background_weights=background_weights,
        background_is_x=False,
        contrasts=problem.contrasts @ to_both,
    )
    return smaller, restore


def _cells_cover_background(problem: Problem) -> bool:
    n_covered = np.count_nonzero(np.bincount(problem.cells.indices))
    return problem.background_is_x and bool(n_covered == len(problem.background))
