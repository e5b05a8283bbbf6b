"""The direct solver against its peers, and the four solvers on the paper's network."""

import logging
import warnings
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import fairness_shap_ext as fse
from benchmarks import repairing_peers as peers
from benchmarks.harness import DATA, Report, adult, duration, timed

BOOSTER = XGBClassifier(n_estimators=100, max_depth=6, learning_rate=0.1, n_jobs=1)
PARITY, ODDS = "demographic_parity", "equalized_odds"
BLIND, READING = ("score", "features"), ("score", "group")
LEVELS = [0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.06, 0.08, 0.1, 0.12, 0.15, 0.2]


@dataclass(frozen=True)
class Task:
    name: str
    X: pd.DataFrame  # without the sensitive columns, so that every method is equally blind
    y: np.ndarray
    groups: np.ndarray

    def split(self, seed):
        """Two thirds to fit the model and every repair; the rest is held out."""
        order = np.random.default_rng(seed).permutation(len(self.y))
        parts = np.split(order, [2 * len(order) // 3])
        return [Task(self.name, self.X.iloc[r], self.y[r], self.groups[r]) for r in parts]


def task(name, parts, sensitive, quick):
    X = pd.concat([part.coded() for part in parts], ignore_index=True)
    y = np.concatenate([part.y for part in parts])
    groups = X.groupby(sensitive).ngroup().to_numpy()
    rows = slice(9_000 if quick else None)
    return Task(name, X.drop(columns=sensitive)[rows], y[rows], groups[rows])


def held_out(decisions, test, game):
    """Accuracy, and the largest gap between two groups in any stratum."""
    frame = pd.DataFrame({"d": decisions, "group": test.groups, "y": test.y * (game == ODDS)})
    rates = frame.groupby(["y", "group"])["d"].mean().groupby("y")
    return np.mean(decisions == test.y), (rates.max() - rates.min()).max()


def side_by_side(report, data, game, bound, inputs, rivals, n_splits):
    """Our frontier, averaged over the splits, gives our accuracy at each peer's mean gap."""
    results, curves = defaultdict(list), []
    for seed in range(n_splits):
        train, test = data.split(seed)
        model = clone(BOOSTER).fit(train.X, train.y)
        m = fse.PerturbationMitigator(model, game, bound=bound, inputs=inputs)
        seconds, _ = timed(lambda: m.fit(train.X, train.y, sensitive_features=train.groups))  # noqa: B023
        ours = m.predict(test.X, sensitive_features=test.groups)
        results["direct"].append((seconds, *held_out(ours, test, game)))
        frontier = m.frontier(test.X, test.y, sensitive_features=test.groups, bounds=LEVELS)
        curves.append(frontier.table[["bound", "gap", "accuracy"]])
        for name, fit in rivals.items():
            seconds, predict = timed(lambda: fit(model, train, game, bound), warm=False)  # noqa: B023
            results[name].append((seconds, *held_out(predict(test), test, game)))

    by_bound = pd.concat(curves).groupby("bound")
    curve = by_bound.mean()[by_bound.size() == n_splits].sort_values("gap")
    our_seconds = np.median([row[0] for row in results["direct"]])
    job = f"{data.name}, {'parity' if game == PARITY else 'odds'} {bound}"
    for name, rows in results.items():
        seconds, (_, accuracy, gap) = np.median([row[0] for row in rows]), np.mean(rows, axis=0)
        lead, speed = "", ""
        if name != "direct":
            matched = np.interp(gap, curve["gap"], curve["accuracy"].cummax(), left=np.nan)
            lead = "gap not reached" if np.isnan(matched) else f"{100 * (matched - accuracy):+.2f}"
            speed = f"{seconds / our_seconds:.3g}x"
        report.add(
            job, n_splits, name, f"{accuracy:.2%}", f"{gap:.3f}", lead, duration(seconds), speed
        )


def against_peers(quick):
    both = [adult("train"), adult("test")]
    by_sex = task("Adult by sex", both, ["sex"], quick)
    others = [
        task("COMPAS by race", [fse.datasets.load_compas(folder=DATA)], ["race"], quick),
        task(
            "Synthetic by sex", [fse.datasets.make_lending(30_000, random_state=7)], ["sex"], quick
        ),
    ]
    jobs = [(by_sex, PARITY), (by_sex, ODDS), *((data, PARITY) for data in others)]
    header = ["Job and bound", "Splits", "Method", "Accuracy", "Gap"]
    header += ["Our lead at that gap, points", "Fit", "Our speed"]
    many, few = (1, 1) if quick else (10, 5)

    report = Report("Blind to the group", *header)
    rivals = {"ExponentiatedGradient": peers.reduction, "OxonFair": peers.oxonfair_blind}
    for data, game in jobs[: 1 if quick else None]:
        side_by_side(report, data, game, 0.02, BLIND, rivals, many)
    if not quick:
        ten = task("Adult by sex and race", both, ["sex", "race"], quick)
        side_by_side(
            report, ten, PARITY, 0.08, BLIND, {"ExponentiatedGradient": peers.reduction}, few
        )

    report = Report("Reading the group", *header)
    rivals = {"ThresholdOptimizer": peers.threshold_optimizer, "OxonFair": peers.oxonfair_reading}
    for data, game in jobs[: 1 if quick else None]:
        side_by_side(report, data, game, 0.02, READING, rivals, many)
    if not quick:
        side_by_side(
            report, task("Adult by race", both, ["race"], quick), PARITY, 0.02, READING, rivals, 1
        )
    return by_sex


def other_calls(data):
    train, test = data.split(0)
    model = clone(BOOSTER).fit(train.X, train.y)
    m = fse.PerturbationMitigator(model)

    def fit():
        return m.fit(train.X, train.y, sensitive_features=train.groups)

    one_fit = timed(fit, 5)[0]
    both = timed(lambda: fit().frontier(test.X, test.y, sensitive_features=test.groups), 5)[0]
    report = Report("Other calls, on Adult", "Call", "Time", "Against")
    scoring = timed(lambda: model.predict_proba(train.X), 5)[0]
    report.add(
        "blind fit",
        duration(one_fit),
        f"{one_fit / scoring:.1f} times scoring its rows ({duration(scoring)})",
    )
    report.add(
        "that fit and a frontier of 20 bounds",
        duration(both),
        f"{both / one_fit:.1f} times one fit",
    )
    for name, rows in (("held-out rows", test.X), ("one row", test.X[:1])):
        ours, base = (timed(lambda: f.predict(rows), 9)[0] for f in (m, model))  # noqa: B023
        report.add(
            f"`predict`, {name}", duration(ours), f"{ours / base:.1f} times the base model's"
        )
    seconds, r = timed(
        lambda: m.explain(test.X, test.y, sensitive_features=test.groups, n_jobs=1, progress=False),
        warm=False,
    )
    report.add(
        "`explain`: three models, two games",
        duration(seconds),
        f"{r.original.n_evals + r.accuracy.original.n_evals:,} evaluations",
    )


def papers_network(train):
    """One hidden layer, on one-hot and standardised columns that include sex."""
    text = list(train.X.select_dtypes("category"))
    columns = make_column_transformer(
        (OneHotEncoder(sparse_output=False), text), remainder=StandardScaler()
    )
    network = MLPClassifier((50,), early_stopping=True, random_state=0)
    return make_pipeline(columns, network).fit(train.X, train.y)


def four_solvers(quick):
    train, test = adult("train"), adult("test")
    model, groups = papers_network(train), test.X["sex"].to_numpy()
    scored = Task("", test.X, test.y.to_numpy(), groups)
    report = Report("The paper's network on Adult, parity 0.02", "Solver", "Accuracy", "Gap", "Fit")
    accuracy, gap = held_out(model.predict(test.X), scored, PARITY)
    report.add("none", f"{accuracy:.2%}", f"{gap:.3f}", "")
    for solver in ("direct", "quantile", "adversarial", "reductions")[: 2 if quick else None]:
        m = fse.PerturbationMitigator(model, solver=solver)
        seconds, _ = timed(lambda: m.fit(train.X, train.y, sensitive_features="sex"), warm=False)  # noqa: B023
        accuracy, gap = held_out(m.predict(test.X, sensitive_features=groups), scored, PARITY)
        report.add(solver, f"{accuracy:.2%}", f"{gap:.3f}", duration(seconds))


def run(quick):
    logging.disable(logging.WARNING)  # OxonFair logs advice on every fit
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        other_calls(against_peers(quick))
        four_solvers(quick)
