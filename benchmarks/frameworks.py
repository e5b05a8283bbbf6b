"""Other trees, Pipelines, and one row for each kind of model, all on Adult."""

import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks import models, networks, peers
from benchmarks.harness import Report, duration, timed
from benchmarks.peers import against
from benchmarks.shapes import Shape, census

_TREES = {
    "Random forest, unlimited depth": models.forest,
    "LightGBM": models.lightgbm,
    "HistGradientBoosting": models.histogram_boosting,
    "CatBoost": models.catboost,
}


def other_trees(quick: bool) -> None:
    shape = census(quick)
    report = Report(
        f"{models.n_trees(quick)} trees at the default tolerance, against shap's TreeExplainer "
        f"with 100 background rows ({shape.label})",
        *("Model", "shap", "Ours", "Path", "Speed"),
    )
    for name, make in _TREES.items():
        model = _fitted(make, quick)
        seconds, e = timed(partial(shape.explain, model), 1 if quick else 3)
        build = partial(peers.tree_explainer, model, peers.background_of(shape, 0))
        theirs = peers.scaled(build, shape, 0.02 if quick else 4)
        report.add(
            name, theirs, duration(seconds), e.method, against(theirs.seconds / seconds, 100)
        )


def pipeline(quick: bool) -> None:
    shape = census(quick, coded=False)
    report = Report(
        f"One-hot Pipeline on raw columns, against itself as a black box ({shape.label})",
        *("Final model", "Black box", "Ours", "Path", "Speed", "Largest difference"),
    )
    for name, model in _pipelines(quick).items():
        hidden = partial(shape.explain, lambda rows, model=model: model.predict_proba(rows))
        their_time, theirs = timed(hidden, 1 if quick else 3)
        seconds, e = timed(partial(shape.explain, model), 1 if quick else 5)
        report.add(
            *(name, duration(their_time), duration(seconds), e.method),
            *(against(their_time / seconds, 10), f"{np.abs(e.values - theirs.values).max():.0e}"),
        )


def kinds(quick: bool) -> None:
    report = Report(
        f"Each kind of model, at the default options ({census(quick).label})",
        *("Model", "Path", "Time", "Evaluations"),
    )
    for name, model, shape in _every_kind(quick):
        seconds, e = timed(partial(shape.explain, model), 1 if quick else 3)
        report.add(name, e.method, duration(seconds), f"{e.n_evals:,}")


def _every_kind(quick: bool) -> Iterator[tuple[str, Any, Shape]]:
    coded, scaled = census(quick), networks.standardised(quick)
    makers = {"XGBoost": models.xgboost, **_TREES, "GradientBoosting": models.gradient_boosting}
    for name, make in makers.items():
        yield name, _fitted(make, quick), coded
    yield "Decision tree, unlimited depth", coded.fit(DecisionTreeClassifier(random_state=0)), coded
    yield "Logistic regression", scaled.fit(LogisticRegression()), scaled
    for name, model in _pipelines(quick).items():
        yield f"One-hot Pipeline into {name}", model, census(quick, coded=False)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mlp = scaled.fit(MLPClassifier(networks.SMALL, max_iter=10, random_state=0))
    layers = " x ".join(map(str, networks.SMALL))
    yield f"MLPClassifier, {layers}", mlp, scaled
    yield f"torch, {layers}", networks.in_torch(networks.SMALL, quick), scaled
    yield f"Keras, {layers}", networks.in_keras(networks.SMALL, quick), scaled
    yield "Calibrated XGBoost", _fitted(models.calibrated, quick), coded


@cache
def _fitted(make: Callable[[bool], Any], quick: bool) -> Any:
    return census(quick).fit(make(quick))


@cache
def _pipelines(quick: bool) -> dict[str, Any]:
    logistic = LogisticRegression(max_iter=1_000)
    finals = {"XGBoost": models.xgboost(quick), "logistic regression": logistic}
    shape = census(quick, coded=False)
    return {name: shape.fit(models.one_hot(final)) for name, final in finals.items()}
