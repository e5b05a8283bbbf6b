"""Read the protected attributes that ``aif360.sklearn`` keeps in a frame's index."""

from typing import Any

import pandas as pd

from fairness_shap_ext.inputs.messages import listing


def groups_in_index(X: Any, prot_attr: Any) -> Any:
    """The index levels that `prot_attr` names, as a frame; None if it names none."""
    if prot_attr is None:
        return None
    wanted = list(prot_attr) if isinstance(prot_attr, list | tuple) else [prot_attr]
    present = [n for n in X.index.names if n is not None] if isinstance(X, pd.DataFrame) else []
    if not set(wanted) <= set(present):
        raise ValueError(
            f"prot_attr names {listing(wanted)}, but the index of X has "
            f"{listing(present) or 'no named levels'}. Put them there with set_index, or pass "
            "sensitive_features."
        )
    return X.index.to_frame(index=False)[wanted].set_axis(X.index)
