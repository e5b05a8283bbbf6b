"""Load a model from its file, through the adapters."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib

from fairness_shap_ext.cli.errors import InputError, first_line
from fairness_shap_ext.models import Model, adapt
from fairness_shap_ext.models.plugins import Returns, plugin_manager

_PICKLES = (".pkl", ".pickle", ".joblib", ".sav")


@dataclass(frozen=True)
class Loaded:
    model: Any  # what the library is given
    described: Model
    dtypes: list[Any] | None  # of its columns, where its adapter can tell


def load_model(
    path: Path,
    *,
    allow_code: bool,
    trusted_types: list[str],
    returns: Returns | None,
    classes: list[Any] | None,
) -> Loaded:
    hook = plugin_manager().hook
    try:
        model = hook.load_model(
            path=path.resolve(), allow_code=allow_code, trusted_types=trusted_types
        )
        if model is None and path.suffix.lower() in _PICKLES:
            model = _unpickle(path, allow_code)
    except ModuleNotFoundError as error:
        raise InputError(
            f"--model {path} needs the Python module {error.name!r}. Install it."
        ) from error
    except Exception as error:  # each framework has its own errors for a file that it cannot read
        raise InputError(f"--model {path} was not loaded: {first_line(error)}") from error
    if model is None:
        raise InputError(
            f"--model {path} is of no known kind. Expected XGBoost (.json, .ubj), LightGBM "
            "(.txt), CatBoost (.cbm), .skops, .keras, .pt2, .pkl or .joblib."
        )
    try:
        described = adapt(model, returns=returns, classes=classes)
        dtypes = hook.column_dtypes(model=model)
    except (LookupError, json.JSONDecodeError, UnicodeError) as error:
        raise InputError(
            f"--model {path} loads, but its description is damaged ({type(error).__name__}: "
            f"{first_line(error)}). Save it again."
        ) from error
    # An audit can refit only the framework's own object.
    given = described if returns or classes else model
    return Loaded(given, described, dtypes)


def _unpickle(path: Path, allow_code: bool) -> Any:
    if not allow_code:
        raise ValueError(
            "loading a pickle runs whatever code is in it. If you trust the file, pass "
            "--allow-code."
        )
    return joblib.load(path)
