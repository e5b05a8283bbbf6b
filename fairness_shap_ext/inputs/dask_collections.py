"""Tell Dask collections from data in memory, without importing Dask."""

from importlib import import_module
from types import ModuleType
from typing import Literal

OR_IN_MEMORY = "or pass a sample in memory, such as X.sample(frac=0.01).compute()."


def is_dask(data: object) -> bool:
    return type(data).__module__.partition(".")[0] == "dask"


def on_dask(job: Literal["explaining", "measuring", "predicting", "repairing"]) -> ModuleType:
    """The module that does `job` on Dask collections.

    This is the package's one import against its layers. The integration builds on the entry
    points' own steps, and an entry point loads it only once it has been given a Dask collection.
    """
    return import_module(f"fairness_shap_ext.integrations.dask.{job}")


def refuse_dask(data: object, argument: str) -> None:
    """NumPy and `len` would compute the whole collection in silence."""
    if is_dask(data):
        raise TypeError(
            f"{argument} is a Dask {type(data).__name__}, which this call would have to gather. "
            "Compute it first, or a sample of it. Dask is taken by explain and by "
            "PerturbationMitigator's fit, predict and predict_proba where X is a Dask DataFrame, "
            "and by p_rule, differential_fairness, group_accuracy and group_calibration."
        )
