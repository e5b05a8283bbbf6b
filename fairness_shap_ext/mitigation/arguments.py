"""Read the mitigator's data arguments, keeping to scikit-learn's conventions."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array

from fairness_shap_ext.inputs.dask_collections import refuse_dask
from fairness_shap_ext.inputs.people import People, read_people
from fairness_shap_ext.inputs.table import Table, as_table


def read_rows(X: Any) -> Table:
    if isinstance(X, np.ndarray) and (X.ndim == 1 or not X.size):
        check_array(X, dtype=None, input_name="X")  # raises, in the words that its users know
    return as_table(X)


def read_grouped_rows(
    X: Any, y: Any, groups: Any, controls: Any, weights: Any
) -> tuple[Table, People]:
    table = read_rows(X)
    people = read_targets(table, y, groups, controls, weights)
    require_groups(groups)
    return table, people


def read_targets(table: Table, y: Any, groups: Any, controls: Any, weights: Any) -> People:
    require_labels(y)
    refuse_dask(y, "y")
    refuse_dask(weights, "sample_weight")
    y, groups, controls, weights = map(_sized, (y, groups, controls, weights))
    if getattr(y, "shape", None) == (table.n_rows, 1):
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    if isinstance(weights, np.ndarray) and weights.shape == (table.n_rows,) and not weights.any():
        raise ValueError("sample_weight is zero for every row. Give some row a positive weight.")
    return read_people(table, y, groups, controls, weights)


def require_labels(y: Any) -> None:
    if y is None:
        raise ValueError(
            "PerturbationMitigator requires y to be passed, but the target y is None. "
            "Pass the true labels."
        )


def require_groups(groups: Any) -> None:
    if groups is not None:
        return
    raise ValueError(
        "A repair compares groups. Pass sensitive_features: a column name of X, or one group for "
        "each row. In a Pipeline or a search, turn on metadata routing. If the index of X holds "
        "the groups, name its levels with prot_attr."
    )


def _sized(given: Any) -> Any:
    """scikit-learn takes anything that turns into an array."""
    lacks_length = hasattr(given, "__array__") and not hasattr(given, "__len__")
    return np.asarray(given) if lacks_length and not np.isscalar(given) else given
