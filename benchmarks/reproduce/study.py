"""The study that "Fair Adversarial Network and explainability" proposes: classical against fair."""

from functools import cache
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fairness_shap_ext as fse
from benchmarks.reproduce.page import save, table
from benchmarks.reproduce.plan import Plan, Study
from benchmarks.reproduce.runs import Job, Runs
from benchmarks.reproduce.splits import split

_MODELS = {"classical": "#777777", "fair": "#0072B2"}
_CHANGE = "fair less classical"
_RANK = 0.9  # of the explained change in score; the very largest belong to outliers


@cache
def _trained(study: Study, seed: int, model: str) -> fse.FairAdversarialClassifier:
    """Neither network reads the attributes. They differ only in the adversaries' weights."""
    train, weights = split(study.data, seed).train, dict(study.strengths)
    network = fse.FairAdversarialClassifier(
        strength=weights if model == "fair" else 0,
        n_steps=study.n_steps,
        positive_label=study.favourable,
        random_state=seed,
    )
    return network.fit(train.X, train.y, sensitive_features=[*weights])


def measures(study: Study, seed: int, model: str) -> dict[str, float]:
    rows, network, metrics = split(study.data, seed), _trained(study, seed, model), fse.metrics
    X, y, attributes = rows.test.X, rows.test.y, [*dict(study.strengths)]
    decisions, scores, main = network.predict(X), network.predict_proba(X)[:, 1], X[rows.sensitive]
    found = {"Accuracy": rows.test.accuracy(decisions)}
    for name in attributes:
        found[f"p%-rule, {name}"] = metrics.p_rule(
            decisions, sensitive_features=X[name], positive_label=study.favourable
        )
    for label in (0, 1):
        by_group = metrics.group_accuracy(y, decisions, sensitive_features=main, label=label)
        found |= {f"Accuracy among y = {label}, {g}": value for g, value in by_group.items()}
    by_group = metrics.group_calibration(y, decisions, sensitive_features=main)
    found |= {f"Calibration of decisions of 1, {g}": value for g, value in by_group.items()}
    found["Consistency, 5 neighbours"] = metrics.consistency(
        X[network.features_read_], decisions, standardize=True
    )
    found[f"Differential fairness, {' and '.join(attributes)}"] = metrics.differential_fairness(
        decisions, sensitive_features=X[attributes], smoothing=0.5
    )
    for title, distance in (
        ("KL divergence", metrics.kl_divergence),
        ("Kolmogorov-Smirnov", metrics.ks_statistic),
        ("Dynamic time warping", metrics.dtw_distance),
    ):
        found[f"{title}, {rows.sensitive}"] = distance(scores, sensitive_features=main)
    for name in attributes:
        found[f"Leakage (AUC), {name}"] = metrics.leakage(scores, sensitive_features=X[name])
    return {name: float(value) for name, value in found.items()}


def trade_off(study: Study, seed: int) -> dict[str, float]:
    rows = split(study.data, seed)
    decisions = _trained(study, seed, "fair").predict(rows.test.X)
    p_rule = fse.metrics.p_rule(
        decisions, sensitive_features=rows.test.groups, positive_label=study.favourable
    )
    return {"Accuracy": rows.test.accuracy(decisions), f"p%-rule, {rows.sensitive}": float(p_rule)}


def person(study: Study, seed: int) -> dict:
    """A test row of the first group whose score changes much, against the second group."""
    rows = split(study.data, seed)
    classical, fair = (_trained(study, seed, model) for model in _MODELS)
    candidates = rows.test.X[rows.test.groups == 0]
    change = fair.predict_proba(candidates)[:, 1] - classical.predict_proba(candidates)[:, 1]
    row = candidates.iloc[[np.abs(change).argsort()[int(_RANK * len(change))]]]
    population = rows.train.X[rows.train.groups == 1]
    read, found = row.columns.isin(fair.features_read_), {}
    for name, model, versus in zip(
        (*_MODELS, _CHANGE), (classical, fair, fair), (None, None, classical), strict=True
    ):
        e = fse.explain_local(
            model, row, background=population, versus=versus, method="exact", progress=False
        )
        found[name] = [*e.values[0, read].tolist(), float(e.base_values[0])]
    return {
        "groups": [*rows.test.X[rows.sensitive].cat.categories],
        "features": [f"{name} = {_short(value)}" for name, value in row.iloc[0][read].items()],
        "values": found,
    }


def report(plan: Plan, runs: Runs, pictures: Path) -> list[str]:
    cases = [*product(plan.studies, plan.seeds, _MODELS)]
    first = plan.studies[0], plan.seeds[0]
    jobs = [*(Job(measures, case) for case in cases), Job(person, first)]
    *measured, explained = runs.results("The second paper's study", jobs)
    columns = [f"{study.data}: {model}" for study, _, model in cases]
    by_column = pd.DataFrame(measured).groupby(np.array(columns), sort=False)
    cells = by_column.mean().map("{:.3f}".format) + by_column.std().map(" ± {:.3f}".format)
    save(_trained(*first, "fair").plot_history()[0].figure, pictures / "history.png")
    save(_bars(explained), pictures / "person.png")
    title = "Classical against fair: mean and standard deviation over seeds, on the test rows"
    compared = table(title, ["Measure", *cells.index], cells.T.itertuples())
    return [compared, _values(explained), _trade_offs(plan, runs)]


def _trade_offs(plan: Plan, runs: Runs) -> str:
    cases = [*product(plan.trade_offs, plan.seeds)]
    found = pd.DataFrame(runs.results("Strengths", [Job(trade_off, case) for case in cases]))
    means = found.groupby(np.array([study.strengths[0][1] for study, _ in cases])).mean()
    title = f"The fair network by strength, on the test rows: {plan.trade_offs[0].data}"
    return table(title, ["Strength", *means.index], means.map("{:.1%}".format).T.itertuples())


def _short(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _values(explained: dict) -> str:
    values, (own, reference) = pd.DataFrame(explained["values"]), explained["groups"]
    values.index = [*(f"`{name}`" for name in explained["features"]), f"Mean score, {reference}"]
    values.loc["This person's score"] = values.sum()
    title = f"One person ({own}), against the {reference} training rows"
    return table(title, ["", *values.columns], values.map("{:+.3f}".format).itertuples())


def _bars(explained: dict) -> plt.Figure:
    figure, axes = plt.subplots(
        1, 3, figsize=(10, 3.2), sharex=True, sharey=True, layout="constrained"
    )
    for ax, (name, (*values, base)) in zip(axes, explained["values"].items(), strict=True):
        bars = ax.barh(explained["features"], values, color=_MODELS.get(name, "#D55E00"))
        ax.bar_label(bars, fmt="%+.3f", padding=2, fontsize="small")
        ax.axvline(0, color="#333333", linewidth=0.8)
        ax.set_title(f"{name.capitalize()}: {base:.2f} to {base + sum(values):.2f}")
        ax.margins(x=0.22)
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].invert_yaxis()
    figure.supxlabel(
        f"Shapley value in the score, from the {explained['groups'][1]} mean to this person",
        fontsize="medium",
    )
    return figure
