"""The conformance suite must catch each kind of faulty adapter."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import GradientBoostingClassifier

import fairness_shap_ext as fse
from fairness_shap_ext.models import LinearScores, Model, hookimpl
from fairness_shap_ext.models.plugins import plugin_manager
from fairness_shap_ext.testing import check_adapter

X = np.random.default_rng(0).normal(size=(60, 6))


def margin(rows):
    return np.asarray(rows) @ np.arange(6)


def probability(rows):
    return expit(margin(rows))


def rescale_in_place(rows):
    rows[:, 2] *= 2
    return probability(rows)


def linear(weights):
    return lambda: LinearScores(np.reshape(weights, (6, 1)), np.zeros(1), np.asarray)


@pytest.mark.parametrize("rows", [X, pd.DataFrame(X, columns=[5, 4, 3, 2, 1, 0])])
def test_a_sound_adapter_passes(rows):
    model = Model(probability, margin, lambda rows: margin(rows) > 0, classes=[False, True])
    fse.testing.check_adapter(replace(model, linear=linear(np.arange(6))), rows)


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        (object(), "answered None"),
        (probability, "answered None"),
        (Model(margin), "expected probabilities"),
        (Model(lambda rows: probability(rows)[None]), "returned shape"),
        (Model(lambda rows: probability(rows).squeeze()), r"returned shape \(\) for 1 rows"),
        (Model(probability, classes=[0, 1, 2]), "one score for each class"),
        (Model(decision=lambda rows: 1 + (margin(rows) > 0), classes=[0, 1]), "labels"),
        (Model(lambda rows: probability(rows - rows.mean(axis=0))), "different answers"),
        (Model(lambda rows: probability(rows) / (1 + (len(rows) > 100))), "depends on its batch"),
        (Model(rescale_in_place), "changed column x2"),
        (Model(probability, lambda rows: -margin(rows)), "same order"),
        (Model(probability, decision=lambda rows: margin(rows) > 0, classes=[1, 0]), "same order"),
        (Model(probability, lambda rows: rows[:, :3]), "differ in their classes"),
        (Model(margin=margin, linear=linear(np.arange(6)[::-1])), "parsed weights miss"),
    ],
)
def test_faulty_outputs_are_caught(model, fault):
    with pytest.raises(AssertionError, match=fault):
        check_adapter(model, X)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda trees: {"intercept": trees.intercept + 0.01},
        lambda trees: {"left": trees.right, "right": trees.left},
        lambda trees: {"roots": trees.roots[:-1]},
        lambda trees: {"link": "identity"},
        lambda trees: {"margin_scale": 2},
    ],
)
def test_misread_trees_are_caught(spoil):
    model = fse.adapt(GradientBoostingClassifier(n_estimators=3).fit(X, margin(X) > 0))
    trees = model.trees()
    with pytest.raises(AssertionError, match="parsed trees miss"):
        check_adapter(replace(model, trees=lambda: replace(trees, **spoil(trees))), X)


def test_answers_that_drift_after_the_other_checks_are_caught_by_brute_force():
    calls = []

    def drifting(rows):
        calls.append(len(rows))
        return probability(rows if len(calls) < 20 else rows[:, ::-1])

    with pytest.raises(AssertionError, match="differ from brute force"):
        check_adapter(Model(drifting), X)


@pytest.mark.parametrize(
    ("change", "path"),
    [
        (lambda layer: setattr(layer, "training", False), "training"),
        (lambda layer: layer._statistics.fill(1), "_statistics"),
    ],
)
def test_a_plugin_that_changes_the_model_is_caught(change, path):
    class Plugin:
        @hookimpl
        def adapt_model(self, model):
            change(model.layers[0])
            return Model(probability)

    model = SimpleNamespace(layers=[SimpleNamespace(training=True, _statistics=np.zeros(3))])
    name = plugin_manager().register(Plugin())
    try:
        with pytest.raises(AssertionError, match=rf"changed .* model.layers\[0\].{path}"):
            check_adapter(model, X)
    finally:
        plugin_manager().unregister(name=name)
