"""Call a scikit-learn estimator with rows in the form that it was fitted on."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from scipy import sparse

from fairness_shap_ext.models import is_instance


def predictor(model: Any, method: str) -> Callable[[Any], Any]:
    """The method, given column names if the model was fitted with them, and not otherwise."""
    names = getattr(model, "feature_names_in_", None)
    return partial(_predict, getattr(model, method), names, _records_names(model))


def overrides(model: Any, package: str, *methods: str) -> bool:
    """Whether code from outside `package` supplies one of these methods, and so its own rule."""
    owners = (next((k for k in type(model).__mro__ if m in vars(k)), None) for m in methods)
    return any(kind and kind.__module__.partition(".")[0] != package for kind in owners)


def answers_for_itself(model: Any, package: str) -> bool:
    """Whether a booster's subclass must be left to scikit-learn's adapter, which calls it."""
    return hasattr(model, "predict_proba") and overrides(model, package, "predict", "predict_proba")


def _predict(method: Callable[[Any], Any], names: Any, records_names: bool, rows: Any) -> Any:
    labels = getattr(rows, "columns", None)
    named = labels is not None and all(isinstance(label, str) for label in labels)
    if names is not None and not (named or hasattr(rows, "schema") or sparse.issparse(rows)):
        rows = pd.DataFrame(rows).set_axis(names, axis=1).infer_objects()
    elif names is None and named and records_names:
        rows = rows.to_numpy()
    return method(rows)


def _records_names(model: Any) -> bool:
    """Whether having no names means that it saw none; a homemade estimator may just not tell."""
    if is_instance(model, "sklearn", "Pipeline"):
        return _records_names(model.steps[0][1])
    package = type(model).__module__.partition(".")[0]
    return hasattr(model, "n_features_in_") and package in ("sklearn", "fairlearn")
