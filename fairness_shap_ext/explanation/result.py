"""The result of `explain`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairness_shap_ext import storage
from fairness_shap_ext.conversions.to_shap import shap_explanation

if TYPE_CHECKING:
    from os import PathLike

    import shap
    from matplotlib.axes import Axes

_FORMAT = storage.Format("fairness-shap-ext/explanation", version=1)


@dataclass(frozen=True)
class GroupRate:
    """One group's mean output within one stratum."""

    stratum: str  # "" where the game has a single stratum
    group: str
    size: int  # rows, before any sample weights; the expected number under `SoftGroups`
    rate: float | None  # None where the group has no rows in the stratum


@dataclass(frozen=True, eq=False, repr=False)
class FairnessExplanation:
    """Shapley values of a fairness game: ``base_values + values.sum(1) == total``.

    Attributes
    ----------
    values, std_error : ndarray of shape (contrasts, players)
        Each player's share of each gap, and its Monte Carlo error (0 where exact).
    total, base_values : ndarray of shape (contrasts,)
        The gap, and the part that belongs to no player (0 for the fairness games).
    contrasts, feature_names : list of str
        The row and column labels of `values`. A contrast with an empty side holds NaN.
    game, output : str
        What was explained, and on which scale.
    positive_label : str
        The class whose rate is compared.
    decision_rule : str or None
        How scores became decisions, in words; None unless `output` is ``"decision"``.
    rates : list of GroupRate
        Each group's size and mean output, stratum by stratum.
    n_unknown : int
        Rows that joined no contrast because their group or control was missing.
    method : str
        The engine that ran.
    n_evals : int
        Rows and hybrid rows that were scored.
    converged : bool
        Whether every `std_error` met the tolerance.
    confidence : float or None
        The level of the intervals; None, as they are, unless it was asked for.
    interval : ndarray of shape (contrasts, players, 2), or None
        The low and high ends for each value, from the sampling of people. Each row counts as one
        person, whatever its weight. The Monte Carlo error is not included.
    total_interval : ndarray of shape (contrasts, 2), or None
        The same for each gap.
    soft_groups : bool
        Whether the groups were probabilities, so that every rate is an estimate.

    Examples
    --------
    >>> import fairness_shap_ext as fse
    >>> X = np.array([[0.2, 0.0], [0.4, 1.0], [0.6, 0.0], [0.8, 1.0]])
    >>> e = fse.explain(lambda rows: rows[:, 0], X, sensitive_features=["F", "F", "M", "M"])
    >>> e.to_frame()[["contrast", "feature", "value"]]
      contrast feature  value
    0    F - M      x0   -0.4
    1    F - M      x1    0.0
    """

    values: NDArray[np.float64]
    std_error: NDArray[np.float64]
    total: NDArray[np.float64]
    base_values: NDArray[np.float64]
    contrasts: list[str]
    feature_names: list[str]
    game: str
    output: Literal["probability", "decision", "margin"]
    positive_label: str
    decision_rule: str | None
    rates: list[GroupRate]
    n_unknown: int
    method: str
    n_evals: int
    converged: bool
    confidence: float | None = None
    interval: NDArray[np.float64] | None = None
    total_interval: NDArray[np.float64] | None = None
    soft_groups: bool = False

    def __post_init__(self) -> None:
        shape = (len(self.contrasts), len(self.feature_names))
        shapes = [a.shape for a in (self.values, self.std_error, self.total, self.base_values)]
        if shapes != [shape, shape, shape[:1], shape[:1]]:
            raise ValueError(
                f"values, std_error, total and base_values have shapes {shapes}, which do not "
                f"fit {shape[0]} contrasts and {shape[1]} features."
            )
        found = [a if a is None else a.shape for a in (self.interval, self.total_interval)]
        expected = [None, None] if self.confidence is None else [(*shape, 2), (shape[0], 2)]
        if found != expected:
            raise ValueError(
                f"interval and total_interval have shapes {found}; with "
                f"confidence={self.confidence} they should have {expected}."
            )

    @property
    def largest_gap(self) -> float:
        """The largest difference in rate between two groups of one stratum; NaN if none has two."""
        by_stratum: dict[str, list[float]] = {}
        for entry in self.rates:
            if entry.rate is not None:
                by_stratum.setdefault(entry.stratum, []).append(entry.rate)
        gaps = [max(rates) - min(rates) for rates in by_stratum.values() if len(rates) > 1]
        return max(gaps, default=float("nan"))

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas frame with one row for each contrast and feature.

        Where there is an `interval`, it adds ``interval_low``, ``interval_high`` and
        ``confidence``. Under `SoftGroups` it adds ``soft_groups``.
        """
        frame = pd.DataFrame(
            {
                "game": self.game,
                "output": self.output,
                "contrast": np.repeat(self.contrasts, len(self.feature_names)),
                "feature": np.tile(self.feature_names, len(self.contrasts)),
                "value": self.values.ravel(),
                "std_error": self.std_error.ravel(),
            }
        )
        if self.interval is not None:
            low, high = self.interval.reshape(-1, 2).T
            frame = frame.assign(interval_low=low, interval_high=high, confidence=self.confidence)
        return frame.assign(soft_groups=True) if self.soft_groups else frame

    def to_shap(self) -> shap.Explanation:
        """Return a 2-D ``shap.Explanation``, contrasts by features; shap's plots take a row."""
        return shap_explanation(
            self.values, self.std_error, self.base_values, self.contrasts, self.feature_names
        )

    def plot(
        self,
        contrast: int | str | None = None,
        *,
        kind: Literal["waterfall", "bar"] | None = None,
        max_features: int = 15,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw one contrast as a waterfall, or several as bars.

        The error bars show `interval` where there is one, and otherwise the Monte Carlo error.

        Parameters
        ----------
        contrast : int or str, optional
            The position or name of the contrast to draw; default all.
        kind : {"waterfall", "bar"}, optional
            Default: a waterfall for one contrast, bars for several.
        max_features : int
            Features beyond this many are summed into one bar.
        ax : matplotlib.axes.Axes, optional
            Where to draw; default a new figure.
        """
        from fairness_shap_ext.explanation.plots import plot

        return plot(self, contrast, kind=kind, max_features=max_features, ax=ax)

    def save(self, path: str | PathLike[str]) -> None:
        """Write JSON. An earlier explanation at `path` is replaced; any other file is refused."""
        _FORMAT.write(path, self)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> FairnessExplanation:
        """Read a file that `save` wrote. No code in the file is run."""
        return _FORMAT.read(path, cls)

    def __repr__(self) -> str:
        from fairness_shap_ext.explanation.display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from fairness_shap_ext.explanation.display import as_html

        return as_html(self)
