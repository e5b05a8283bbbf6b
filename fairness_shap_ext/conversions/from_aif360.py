"""Read the protected attributes that AIF360 keeps in a frame's index, or in a dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairness_shap_ext.inputs.messages import listing

Conditions = Sequence[Mapping[str, float]]
_ROWS_PER_GROUP = 5


def default_prot_attr(X: Any) -> list[Any] | None:
    """Every level of the index, as in ``aif360.sklearn``, unless it only tells rows apart."""
    if not isinstance(X, pd.DataFrame) or None in X.index.names:
        return None
    return list(X.index.names) if len(X.index.unique()) * _ROWS_PER_GROUP <= len(X) else None


def groups_in_index(X: Any, prot_attr: Any) -> Any:
    """The index levels that `prot_attr` names, as a frame; None if it names none."""
    if prot_attr is None:
        return None
    wanted = list(prot_attr) if isinstance(prot_attr, list | tuple) else [prot_attr]
    if not wanted or not all(map(pd.api.types.is_scalar, wanted)):
        raise TypeError(
            f"prot_attr is a {type(prot_attr).__name__} that does not name levels of the index. "
            "Pass a name or a list of names, or give the groups as sensitive_features."
        )
    present = [n for n in X.index.names if n is not None] if isinstance(X, pd.DataFrame) else []
    if not set(wanted) <= set(present):
        raise ValueError(
            f"prot_attr names {listing(wanted)}, but the index of X has "
            f"{listing(present) or 'no named levels'}. Put them there with set_index (a Pipeline "
            "keeps them after set_output(transform='pandas')), or pass sensitive_features."
        )
    return X.index.to_frame(index=False)[wanted].set_axis(X.index)


def groups_in_dataset(dataset: Any, unprivileged: Conditions, privileged: Conditions) -> Any:
    """Each row's side, or NaN for neither, as a Series named for every protected attribute."""
    first = _meets(dataset, unprivileged, "unprivileged_groups")
    second = _meets(dataset, privileged, "privileged_groups")
    if both := int((first & second).sum()):
        raise ValueError(
            f"{both:,} rows are in both unprivileged_groups and privileged_groups. "
            "Pass conditions that no row meets together."
        )
    codes = np.select([first, second], [0, 1], -1)
    sides = pd.Categorical.from_codes(codes, ["unprivileged", "privileged"])
    return pd.Series(sides, name=f"({', '.join(dataset.protected_attribute_names)})")


def _meets(dataset: Any, conditions: Conditions, argument: str) -> NDArray[np.bool_]:
    """As in AIF360's metrics, a row must match every entry of any one dict."""
    is_list = isinstance(conditions, list | tuple) and len(conditions) > 0
    if not is_list or not all(isinstance(entries, Mapping) and entries for entries in conditions):
        raise TypeError(
            f"{argument} is {conditions!r}. Pass a list of dicts, as in [{{'sex': 0}}]."
        )
    names = list(dataset.protected_attribute_names)
    met = np.zeros(len(dataset.protected_attributes), bool)
    for entries in conditions:
        if unknown := [name for name in entries if name not in names]:
            raise ValueError(
                f"{argument} names {listing(unknown)}, but the dataset's protected attributes are "
                f"{listing(names)}. Choose from those."
            )
        columns = dataset.protected_attributes.T
        met |= np.all([columns[names.index(name)] == v for name, v in entries.items()], axis=0)
    return met
