"""Build shap's own result type."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import shap


def shap_explanation(
    values: NDArray[np.float64],
    std_error: NDArray[np.float64],
    base_values: NDArray[np.float64],
    contrasts: list[str],
    feature_names: list[str],
) -> "shap.Explanation":
    """Return a plain 2-D ``shap.Explanation``: slicing one would drop any subclass."""
    import shap

    explanation = shap.Explanation(
        values.copy(),
        base_values=base_values.copy(),
        error_std=std_error.copy(),
        feature_names=list(feature_names),
    )
    # Not instance_names: shap cannot slice, scale or copy a row that has one.
    explanation.contrasts = list(contrasts)
    return explanation
