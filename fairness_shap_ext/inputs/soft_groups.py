"""Probabilities of belonging to each group, in place of labels."""

from collections.abc import Hashable, Sequence
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairness_shap_ext.inputs.messages import listing
from fairness_shap_ext.inputs.table import as_table

_ROUNDING = 0.005  # of one probability that was written with two decimals
_MOST_ROUNDING = 0.05  # of a row's sum, however many groups there are
_ARITHMETIC = 1e-6  # as in 1 - a - b, in single precision


class SoftGroups:
    """Each row's probability of belonging to each group, for use as `sensitive_features`.

    A group's rate is then the mean over all rows, weighted by the probability of that group. It
    is unbiased if the probabilities are calibrated, and the model's inputs say nothing more about
    the group than they do. Where the inputs do say more, the gap is usually understated.

    Parameters
    ----------
    frame : pandas or Polars frame, or array of shape (rows, groups)
        One column for each group. Each row sums to 1 within rounding, and is rescaled to exactly
        1. A row whose values are all missing is of unknown group.
    names : sequence, optional
        The groups, in the order of the columns. Required for an array.

    Attributes
    ----------
    probabilities : ndarray of shape (rows, groups)
        Read-only. All 0 in a row of unknown group.
    names : list
    index : pandas.Index or None
        That of a pandas frame, which is checked against the index of X.

    Examples
    --------
    >>> import fairness_shap_ext as fse
    >>> groups = fse.SoftGroups(pd.DataFrame({"A": [1.0, 0.5, 0.0], "B": [0.0, 0.5, 1.0]}))
    >>> X = np.array([[0.2], [0.5], [0.8]])
    >>> e = fse.explain(lambda rows: rows[:, 0], X, sensitive_features=groups)
    >>> e.contrasts, e.total.round(3)
    (['A - B'], array([-0.4]))
    """

    def __init__(self, frame: Any, names: Sequence[Hashable] | None = None) -> None:
        shape = getattr(frame, "shape", None) or np.shape(frame)
        if len(shape) != 2 or shape[1] < 2:
            raise ValueError(
                f"SoftGroups got a {type(frame).__name__} of shape {shape}. Pass a frame with one "
                "column of probabilities for each of two or more groups, such as p and 1 - p."
            )
        table = as_table(frame, "SoftGroups")
        own = list(frame.columns) if isinstance(frame, pd.DataFrame) else table.names
        self.names = _read_names(own if names is None else names, table.n_columns)
        self.index = frame.index if isinstance(frame, pd.DataFrame) else None
        columns = [_read_column(table.column(j), name) for j, name in enumerate(self.names)]
        self.probabilities = _rescaled(np.column_stack(columns))
        self.probabilities.flags.writeable = False

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows and groups."""
        return self.probabilities.shape

    def __len__(self) -> int:
        return len(self.probabilities)

    def __getitem__(self, rows: Any) -> "SoftGroups":
        """Some of the rows, by position or mask, as scikit-learn takes them for each fold."""
        if isinstance(rows, str):
            raise TypeError(f"SoftGroups was indexed by {rows!r}. Pass row positions or a mask.")
        positions = np.atleast_1d(np.arange(len(self))[rows])
        part = copy(self)
        part.probabilities = self.probabilities[positions]
        part.probabilities.flags.writeable = False
        part.index = None if self.index is None else self.index[positions]
        return part

    def __repr__(self) -> str:
        return f"SoftGroups({len(self):,} rows; groups {listing(self.names)})"


def _read_names(names: Any, n_columns: int) -> list[Any]:
    if names is None:
        raise ValueError("SoftGroups got columns with no names. Pass names=[...], or a frame.")
    listed = [name.item() if isinstance(name, np.generic) else name for name in names]
    if isinstance(names, str) or not len(set(listed)) == len(listed) == n_columns:
        raise ValueError(
            f"SoftGroups has {n_columns:,} columns and the names {listing(listed)}. "
            "Give each column one name of its own."
        )
    if pd.Series(listed, dtype=object).isna().any():
        raise ValueError(f"SoftGroups has a missing name among {listing(listed)}. Name each group.")
    return listed


def _read_column(column: Any, name: Hashable) -> NDArray[np.float64]:
    try:
        values: NDArray[np.float64] = pd.Series(column).to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"SoftGroups' column {name!r} is not numeric ({error}). Pass only the columns of "
            "probabilities."
        ) from error
    bad = np.flatnonzero((values < -_ARITHMETIC) | (values > 1 + _ARITHMETIC))
    if len(bad):
        raise ValueError(
            f"SoftGroups' column {name!r} has {len(bad):,} values outside 0 to 1, the first being "
            f"{values[bad[0]]:g} at row {bad[0]:,}. Pass probabilities; divide percentages by 100."
        )
    return values.clip(0, 1)


def _rescaled(given: NDArray[np.float64]) -> NDArray[np.float64]:
    missing = np.isnan(given)
    unknown = missing.all(axis=1)
    if len(bad := np.flatnonzero(missing.any(axis=1) & ~unknown)):
        raise ValueError(
            f"SoftGroups has {len(bad):,} rows with only some values missing, the first being row "
            f"{bad[0]:,}. Fill in 0 where that is meant, or make the whole row missing if its "
            "group is unknown."
        )
    sums = np.where(unknown, 1.0, given.sum(axis=1))
    allowed = min(_ROUNDING * given.shape[1], _MOST_ROUNDING) + _ARITHMETIC
    if len(bad := np.flatnonzero(np.abs(sums - 1) > allowed)):
        raise ValueError(
            f"SoftGroups has {len(bad):,} rows that do not sum to 1, the first being row "
            f"{bad[0]:,} with {sums[bad[0]]:g}. Give every group a column, adding one for all "
            "others if need be, and make a row of unknown group all missing."
        )
    return np.where(missing, 0.0, given / sums[:, None])
