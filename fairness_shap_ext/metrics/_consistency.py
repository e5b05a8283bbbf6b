"""Whether similar people get the same decision."""

from typing import Any

import numpy as np

from fairness_shap_ext.inputs.messages import require_number, warn
from fairness_shap_ext.inputs.table import as_table
from fairness_shap_ext.metrics._neighbours import Crowd
from fairness_shap_ext.metrics._points import distinct, read_space
from fairness_shap_ext.metrics._rows import Rows
from fairness_shap_ext.metrics._shares import require_few

MAX_NEIGHBORS = 1_000
_WORK = 1.5e11  # multiplications: a few seconds
_FEWEST_QUERIES = 2_000


def consistency(
    X: Any,
    y_pred: Any,
    n_neighbors: int = 5,
    *,
    standardize: bool = False,
    sample_weight: Any = None,
    max_queries: int | None = None,
    random_state: int | None = 0,
) -> float:
    """The share of each row's nearest neighbours that get its decision, averaged over rows.

    For two classes this is ``1 - mean_i mean_{j in knn(i)} |Ŷ_i - Ŷ_j|``. No row is its own
    neighbour, and rows that tie for the last places share them, so row order does not matter.

    Parameters
    ----------
    X : array, or pandas or Polars frame
        The columns in which people count as similar, by Euclidean distance. Text and categories
        count as if one-hot, and times in days. A missing number counts as its column's mean,
        and as a category that says it is missing.
    y_pred : array-like
        Decisions; scores are refused.
    n_neighbors : int
        At most 1,000, and fewer than the rows.
    standardize : bool
        Divide each numeric column by its standard deviation. Use it where units differ.
    sample_weight : array-like, optional
        Weights the average over rows. A row of weight 0 is nobody's neighbour.
    max_queries : int, optional
        With more distinct rows than this, average over a random sample of this many, whose
        neighbours are still sought among all rows. That is unbiased, with a standard error of at
        most ``0.5 / sqrt(max_queries)``. Default: as many as take a few seconds and at least
        2,000, with a warning that gives the error if they are not all.
    random_state : int or None
        Seeds that sample.

    Examples
    --------
    >>> consistency([[0], [1], [10], [11]], [0, 0, 1, 0], n_neighbors=1)
    0.5
    """
    require_number("n_neighbors", n_neighbors, 1, MAX_NEIGHBORS, whole=True)
    if max_queries is not None:
        require_number("max_queries", max_queries, 1, whole=True)
    if random_state is not None:
        require_number("random_state", random_state, 0, whole=True)
    table = as_table(X)
    reader = Rows(table.native, "X")
    decisions, weights = reader.labels(y_pred, "y_pred"), reader.weights(sample_weight)
    require_few(decisions.values)
    rows = np.arange(table.n_rows) if weights is None else np.flatnonzero(weights)
    if len(rows) <= n_neighbors:
        raise ValueError(
            f"X has {len(rows):,} rows, too few for each to have n_neighbors={n_neighbors} "
            "besides itself. Pass more rows, or lower n_neighbors."
        )
    if len(rows) < table.n_rows:
        table = as_table(table.take(rows))
    space = read_space(table, standardize)
    examples, point = distinct(space, decisions.codes[rows])
    crowd = Crowd(space, examples, np.bincount(point), decisions.codes[rows][examples])
    masses = np.bincount(point, None if weights is None else weights[rows])

    most = max_queries or max(int(_WORK / crowd.cost(n_neighbors)), _FEWEST_QUERIES)
    queries = np.arange(len(examples))
    if len(queries) > most:
        # Evenly spaced draws from a shuffled line, on which each point is as long as its weight.
        random = np.random.default_rng(random_state)
        shuffled = random.permutation(queries)
        line = np.cumsum(masses[shuffled])
        draws = np.searchsorted(line / line[-1], (np.arange(most) + random.random()) / most)
        queries, masses = np.unique(shuffled[draws], return_counts=True)
    shares = crowd.disagreement(queries, n_neighbors)
    mean = np.average(shares, weights=masses)
    if len(queries) < len(examples) and max_queries is None:
        error = np.sqrt(np.average((shares - mean) ** 2, weights=masses) / most)
        warn(
            f"consistency is estimated from {most:,} of {len(rows):,} rows, with a standard error "
            f"of about {error:.2g}. Set max_queries to choose the number; {len(rows)} is exact."
        )
    return float(1 - mean)
