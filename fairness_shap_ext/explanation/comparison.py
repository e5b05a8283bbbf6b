"""Two models and their difference, explained from shared draws."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from fairness_shap_ext.explanation.result import FairnessExplanation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What changed between two models: ``original + perturbation == corrected``, value by value.

    Attributes
    ----------
    original, perturbation, corrected : FairnessExplanation
        The first model, the second less the first, and the second. The perturbation's errors
        come from paired replicates, so they are small where the models are alike.
    accuracy : Comparison or None
        The same three for the accuracy game; None without labels.

    Examples
    --------
    >>> import numpy as np
    >>> import fairness_shap_ext as fse
    >>> X = np.array([[0.2, 0.5], [0.4, 0.1], [0.6, 0.5], [0.8, 0.1]])
    >>> r = fse.compare(lambda x: x[:, 0], lambda x: x[:, 1], X, sensitive_features=[*"FFMM"])
    >>> r.original.values.round(3), r.perturbation.values.round(3)
    (array([[-0.4,  0. ]]), array([[0.4, 0. ]]))
    """

    original: FairnessExplanation
    perturbation: FairnessExplanation
    corrected: FairnessExplanation
    accuracy: Comparison | None = None

    @property
    def parts(self) -> dict[str, FairnessExplanation]:
        """The three explanations, by name."""
        return {name: getattr(self, name) for name in ("original", "perturbation", "corrected")}

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas frame with one row for each game, model, contrast and feature."""
        frames = [
            e.to_frame().assign(model=name)
            for game in filter(None, (self, self.accuracy))
            for name, e in game.parts.items()
        ]
        frame = pd.concat(frames, ignore_index=True)
        return frame.assign(soft_groups=True) if self.original.soft_groups else frame

    def plot(self, contrast: int | str | None = None, *, max_features: int = 15) -> Figure:
        """Draw a row of three waterfalls for accuracy, and one for each contrast.

        Parameters
        ----------
        contrast : int or str, optional
            The position or name of the contrast to draw; default the three largest.
        max_features : int
            Features beyond this many are summed into one bar.
        """
        from fairness_shap_ext.explanation.comparison_plot import plot_comparison

        return plot_comparison(self, contrast, max_features)

    def __repr__(self) -> str:
        from fairness_shap_ext.explanation.display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from fairness_shap_ext.explanation.display import as_html

        return as_html(self)
