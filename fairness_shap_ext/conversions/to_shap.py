"""Build shap's own result type."""

from typing import TYPE_CHECKING, Any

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


def local_explanation(
    values: NDArray[np.float64],
    std_error: NDArray[np.float64],
    base_values: NDArray[np.float64],
    data: NDArray[Any],
    feature_names: list[str],
    contrasts: list[str] | None,
) -> "shap.Explanation":
    """`values` are (rows, features, outputs). As in shap, a lone output has no axis."""
    import shap

    several = values.shape[-1] > 1
    outputs = slice(None) if several else 0
    return shap.Explanation(
        values[..., outputs],
        base_values=base_values[:, outputs],
        data=data,
        error_std=std_error[..., outputs],
        feature_names=feature_names,
        output_names=contrasts if several else None,
    )
