"""A repair's decisions and scores, as lazy collections."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_ext.inputs.people import read_levels
from fairness_shap_ext.inputs.table import PandasTable
from fairness_shap_ext.integrations.dask.partitions import Partitions, Roles, chunks
from fairness_shap_ext.integrations.dask.shipping import Shipment, ship
from fairness_shap_ext.mitigation.encoding import Inputs
from fairness_shap_ext.mitigation.repair import Corrected
from fairness_shap_ext.models import adapt
from fairness_shap_ext.shapley.blackbox import Scores


def predict(corrected: Corrected, X: Any, sensitive_features: Any, proba: bool) -> Any:
    """A Series of decisions, or a frame with a column for each class."""
    layout = corrected.repair.layout
    groups = None if layout.groups is None else sensitive_features
    partitions = Partitions.of(X, sensitive_features=groups)
    layout.locate(PandasTable(X._meta))  # these two refuse now what every task would refuse later
    if groups is None:
        layout.membership(None)
    shipment = ship(
        (corrected, partitions.roles), adapt(corrected.estimator), corrected.perturbation
    )
    meta = _answers(partitions.joined._meta, corrected, partitions.roles, proba)
    return partitions.joined.map_partitions(
        _predict, shipment, proba, meta=meta, enforce_metadata=False
    )


def read_chunks(
    frame: pd.DataFrame, corrected: Corrected, roles: Roles
) -> Iterator[tuple[Scores, Inputs]]:
    """What `Corrected.read` gives, for one chunk of rows after another."""
    for chunk in chunks(frame, frame.shape[1]):
        table, given = roles.table(chunk)
        groups = None
        if corrected.repair.layout.groups is not None:
            groups = read_levels(given["sensitive_features"], table, "sensitive_features")
        yield corrected.read(table, groups)


def _predict(frame: pd.DataFrame, shipment: Shipment[tuple[Corrected, Roles]], proba: bool) -> Any:
    with shipment.opened() as (corrected, roles):
        return _answers(frame, corrected, roles, proba)


def _answers(frame: pd.DataFrame, corrected: Corrected, roles: Roles, proba: bool) -> Any:
    classes, reads = np.array(corrected.repair.classes), read_chunks(frame, corrected, roles)
    if proba:
        scores = [np.zeros((0, len(classes))), *(corrected.probabilities(*read) for read in reads)]
        return pd.DataFrame(np.concatenate(scores), frame.index, classes)
    decisions = [np.zeros(0, np.intp), *(corrected.decisions(*read) for read in reads)]
    return pd.Series(pd.Index(classes).take(np.concatenate(decisions)), frame.index)
