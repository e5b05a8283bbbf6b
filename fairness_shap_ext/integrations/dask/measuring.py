"""The counts behind the metrics that are sums, added over partitions."""

from typing import Any

import pandas as pd

from fairness_shap_ext.inputs.table import PandasTable
from fairness_shap_ext.integrations.dask.census import read_weights
from fairness_shap_ext.integrations.dask.partitions import Partitions, Roles, reduced
from fairness_shap_ext.metrics import _counts
from fairness_shap_ext.metrics._counts import Counts
from fairness_shap_ext.metrics._rows import Rows


def count(y: Any, y_pred: Any, sensitive_features: Any, sample_weight: Any) -> Counts:
    optional = {"y": y, "sensitive_features": sensitive_features, "sample_weight": sample_weight}
    present = {name: given for name, given in optional.items() if given is not None}
    partitions = Partitions({"y_pred": y_pred, **present}, dict.fromkeys(optional))
    counts: Counts | None = reduced(partitions.each(_count, partitions.roles), _total).compute()
    if counts is None:
        raise ValueError("y_pred is empty, or every row has weight 0. Pass at least one row.")
    return counts


def _count(frame: pd.DataFrame, _: int, roles: Roles) -> Counts | None:
    given = roles.split(frame)
    if not read_weights(PandasTable(frame), given["sample_weight"]).any():
        return None
    return _counts.count(**given)


def _total(parts: list[Counts]) -> Counts:
    """Two spellings of a group, or too many values, may show only across partitions."""
    counts = _counts.total(parts)
    groups, labels = pd.Series(counts.groups, dtype=object), pd.Series(counts.labels, dtype=object)
    if counts.groups:
        Rows(groups, "y_pred").groups(groups.rename(counts.title), None)
    Rows(labels, "y_pred").labels(labels, "y_pred")
    return counts
