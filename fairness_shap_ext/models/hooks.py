"""The hooks that plugins implement."""

from pathlib import Path
from typing import Any

import pluggy

from fairness_shap_ext.models.blueprint import Blueprint
from fairness_shap_ext.models.learner import Learner
from fairness_shap_ext.models.model import Model

PROJECT = "fairness_shap_ext"
hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


@_hookspec(firstresult=True)
def adapt_model(model: object) -> Model | None:
    """Describe `model`, or return None if it belongs to another framework.

    The first answer wins, so a generic adapter marks itself ``trylast``. Recognise the model
    with `is_instance`, and import its framework only afterwards.
    """


@_hookspec(firstresult=True)
def make_learner(perturbation: object, n_inputs: int, n_outputs: int, seed: int) -> Learner | None:
    """Wrap a fresh copy of `perturbation`, or return None if it belongs to another framework.

    Raise ValueError if it cannot take `n_inputs`; the core adds what those inputs are, and checks
    the outputs itself. All randomness must come from `seed`.
    """


@_hookspec(firstresult=True)
def export_repair(blueprint: Blueprint) -> object | None:
    """Build one model that gives the corrected probabilities and holds nothing of this library.

    Return None unless both the estimator and the perturbation belong to your framework.
    """


@_hookspec(firstresult=True)
def load_model(path: Path, allow_code: bool, trusted_types: list[str]) -> object | None:
    """Read a model for the command line, or return None if the file is of another format.

    `path` is absolute. If loading can run code from the file, raise ValueError unless
    `allow_code` is set. `trusted_types` are those that the user named with ``--trust-type``.
    """


@_hookspec(firstresult=True)
def column_dtypes(model: object) -> list[Any] | None:
    """Say how the command line should read each of the model's columns from a file's text.

    An entry is ``float``, ``str``, a ``pandas.CategoricalDtype``, a list of the values that
    the model knows (given to it as they are), or None to leave it to the cells. Return None
    for another framework's model.
    """


def is_instance(model: object, package: str, class_name: str) -> bool:
    """Whether `model` descends from a class of that name and package, without importing it.

    Examples
    --------
    >>> from collections import Counter
    >>> is_instance(Counter(), "builtins", "dict"), is_instance(Counter(), "xgboost", "Booster")
    (True, False)
    """
    return any(
        kind.__name__ == class_name and kind.__module__.partition(".")[0] == package
        for kind in type(model).__mro__
    )
