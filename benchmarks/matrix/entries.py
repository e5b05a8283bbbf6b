"""Every public entry, as a job on one case, with the fastest peer that does the same job."""

import contextlib
import io
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

import fairness_shap_ext as fse
from benchmarks.matrix.cases import VARIATIONS, Case

Job = Callable[[], Any]
Prepare = Callable[[Case], Job]  # what it does before returning is not timed

_QUIET: dict[str, Any] = {"n_jobs": 1, "progress": False}
_BACKGROUND = 100
_PEOPLE = 200  # for local values that are sampled


@dataclass(frozen=True)
class Entry:
    name: str
    prepare: Prepare
    ways: tuple[str, ...] = tuple(VARIATIONS)  # in which its cases vary
    peer: Prepare | None = None
    peer_rows: int = sys.maxsize  # the most that the job takes
    fewest_peer_rows: int = 8  # that the peer is timed on, before its time is scaled up


def _explain(output: str, case: Case) -> Job:
    X, _, groups = case.data
    return partial(fse.explain, case.model, X, sensitive_features=groups, output=output, **_QUIET)


def _drop_in(case: Case) -> Job:
    import shap

    X, _, groups = case.data
    explainer = partial(shap.Explainer, case.model, X, game="demographic_parity", **_QUIET)
    return lambda: explainer()(X, sensitive_features=groups)


def _local(output: str, n_rows: int | None, case: Case) -> Job:
    X = case.data[0]
    options = {"background": X[:_BACKGROUND], "output": output, **_QUIET}
    return partial(fse.explain_local, case.model, X[:n_rows], **options)


def _compare(case: Case) -> Job:
    X, _, groups = case.data
    return partial(fse.compare, case.model, case.rival, X, sensitive_features=groups, **_QUIET)


def _numeric(case: Case) -> tuple[Any, pd.DataFrame]:
    """The peers take a Pipeline's last step, so their jobs begin by transforming the rows."""
    model, X = case.model, case.data[0]
    if case.frame == "pandas with text":
        model, X = model[-1], model[:-1].transform(X)
    names = model.get_booster().feature_names or [f"f{j}" for j in range(X.shape[1])]
    return model, pd.DataFrame(np.asarray(X), columns=names)


def _tree_shap(output: str, case: Case, owner: Case | None = None) -> Job:
    import shap

    model, background = _numeric(replace(owner or case, rows=_BACKGROUND))
    output = output if case.classes == 2 else "raw"  # it has no softmax
    explainer = partial(shap.TreeExplainer, model, background, model_output=output)
    return lambda: explainer().shap_values(_numeric(case)[1], check_additivity=False)


def _both_by_tree_shap(case: Case) -> Job:
    first = _tree_shap("probability", case)
    second = _tree_shap("probability", case, case.halved)
    return lambda: (first(), second())


def _woodelf(n_background: int | None, case: Case) -> Job:
    from woodelf import WoodelfExplainer

    if case.classes > 2:
        return _tree_shap("raw", case)

    def job() -> Any:
        model, X = _numeric(case)
        return WoodelfExplainer(model, X[:n_background]).shap_values(X, verbose=False)

    return job


def _bound(case: Case) -> float:
    """A quarter of the model's own gap, so that every case needs a repair."""
    X, _, groups = case.head(100_000).data
    rates = pd.crosstab(groups, case.model.predict(X), normalize="index")
    return float((rates.max() - rates.min()).max()) / 4


def _fit(solver: str, case: Case) -> Job:
    X, y, groups = case.data
    m = fse.PerturbationMitigator(case.model, bound=_bound(case), solver=solver)
    return partial(m.fit, X, y, sensitive_features=groups)


def _repair_peer(name: str, case: Case) -> Job:
    from benchmarks import repairing_peers

    bound = _bound(case)

    def job() -> Any:
        model, X = _numeric(case)
        train = SimpleNamespace(X=X, y=case.data[1], groups=case.data[2])
        return getattr(repairing_peers, name)(model, train, "demographic_parity", bound)

    return job


def _fit_moment(case: Case) -> Job:
    from fairlearn.reductions import DemographicParity

    X, y, groups = case.data
    m = fse.PerturbationMitigator(case.model, DemographicParity(difference_bound=_bound(case) / 2))
    return partial(m.fit, X, y, sensitive_features=groups)


def _fit_aif360(case: Case) -> Job:
    from aif360.datasets import BinaryLabelDataset

    from fairness_shap_ext.integrations.aif360 import PerturbationDebiasing

    X, y, groups = case.data
    frame = pd.DataFrame(X).add_prefix("x").assign(group=groups, y=y)
    dataset = BinaryLabelDataset(df=frame, label_names=["y"], protected_attribute_names=["group"])
    sides = {"unprivileged_groups": [{"group": 1}], "privileged_groups": [{"group": 0}]}
    return partial(PerturbationDebiasing(case.model, bound=_bound(case), **sides).fit, dataset)


def _predict(case: Case) -> Job:
    return partial(_fit("direct", case.head(100_000))().predict, case.data[0])


def _audit(case: Case) -> Job:
    X, y, groups = case.data
    options = {"sensitive_features": groups, "bound": _bound(case), **_QUIET}
    return partial(fse.audit, case.model, X, y, **options)


def _command(case: Case) -> Job:
    from fairness_shap_ext.cli import main

    X, y, groups = case.data
    folder, bound = tempfile.TemporaryDirectory(), _bound(case)
    model, data = Path(folder.name, "model.ubj"), Path(folder.name, "data.parquet")
    case.model.save_model(model)
    pd.DataFrame(X).add_prefix("x").assign(group=groups, y=y).to_parquet(data)

    def job() -> None:
        with tempfile.TemporaryDirectory(dir=folder.name) as out:
            flags = {"model": model, "data": data, "target": "y", "sensitive": "group", "out": out}
            arguments = [f"--{flag}={value}" for flag, value in flags.items()]
            with contextlib.redirect_stdout(io.StringIO()):
                if status := main(["audit", *arguments, f"--bound={bound}"]):
                    raise ValueError(f"The command ended with status {status}.")

    return job


def _metric(name: str, case: Case) -> Job:
    X, y, groups = case.data
    scores = case.model.predict_proba(X)[:, -1]
    measure, decisions = getattr(fse.metrics, name), (scores > 0.5).astype(int)
    if name == "consistency":
        return partial(measure, X, decisions)
    if name.startswith("group_"):
        return partial(measure, y, decisions, sensitive_features=groups)
    decides = name in ("p_rule", "differential_fairness")
    return partial(measure, decisions if decides else scores, sensitive_features=groups)


def _metrics(*names: str) -> list[Entry]:
    return [Entry(f"`{name}`", partial(_metric, name), ("rows", "groups")) for name in names]


_BY_SHAP = partial(_tree_shap, "probability")
_BY_OXONFAIR, _BY_REDUCTION, _BY_THRESHOLDS = (
    {"peer": partial(_repair_peer, name), "fewest_peer_rows": 17_000}
    for name in ("oxonfair_blind", "reduction", "threshold_optimizer")
)
_OF_THE_MODEL = ("features", "classes", "trees", "depth", "frame")

TABLES: dict[str, list[Entry]] = {
    "Explaining": [
        Entry("probability", partial(_explain, "probability"), peer=_BY_SHAP),
        Entry("margin", partial(_explain, "margin"), peer=partial(_woodelf, None)),
        Entry("decision", partial(_explain, "decision")),
        Entry("`shap.Explainer`", _drop_in, ("rows", "frame"), _BY_SHAP),
    ],
    "Single rows, and two models": [
        Entry(
            "local margin",
            *(partial(_local, "margin", None), ("rows", *_OF_THE_MODEL)),
            partial(_woodelf, _BACKGROUND),
        ),
        Entry(
            f"local probability, {_PEOPLE} rows",
            *(partial(_local, "probability", _PEOPLE), _OF_THE_MODEL, _BY_SHAP, _PEOPLE),
        ),
        Entry("`compare`", _compare, peer=_both_by_tree_shap),
    ],
    "Repairing": [
        Entry("direct `fit`", partial(_fit, "direct"), **_BY_OXONFAIR),
        Entry("`predict`", _predict),
        Entry("fairlearn Moment", _fit_moment, ("rows",), **_BY_OXONFAIR),
        Entry("AIF360", _fit_aif360, ("rows",), **_BY_OXONFAIR),
    ],
    "Other solvers": [
        Entry("quantile", partial(_fit, "quantile"), ("rows", "groups"), **_BY_THRESHOLDS),
        Entry("adversarial", partial(_fit, "adversarial"), ("rows",), **_BY_REDUCTION),
        Entry("reductions", partial(_fit, "reductions"), ("rows",), **_BY_REDUCTION),
    ],
    "Auditing": [Entry("`audit`", _audit), Entry("command line", _command, ("rows",))],
    "Measures of decisions": _metrics(
        "p_rule", "differential_fairness", "group_accuracy", "group_calibration"
    ),
    "Measures of scores": [
        *_metrics("ks_statistic", "kl_divergence", "dtw_distance", "leakage"),
        Entry("`consistency`", partial(_metric, "consistency"), ("rows", "features", "frame")),
    ],
}
