"""`to_native`: one model of the user's framework, served where this library cannot be imported."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import fairness_shap_ext as fse
from fairness_shap_adapters.network_learners import NetworkLearner

DATA = fse.datasets.make_lending(800)
# The group comes first, so that the perturbation's columns are not the base model's.
X = DATA.X[["sex", "part_time_years", "debt_ratio", "credit_score"]].assign(
    sex=DATA.X["sex"].cat.codes, credit_score=DATA.X["credit_score"] / 100 - 6.8
)
X = X.astype(np.float32)
Y = {2: DATA.y.to_numpy(), 3: DATA.y.to_numpy() * (1 + (DATA.X["age"] > 40)).to_numpy()}
# Far outside the fitting rows, where the base model's logits are clipped.
EXTREME = np.vstack([X, X[:50] * [1, 40, 1, 1], X[:50] * [1, 1, 1, 60]]).astype(np.float32)
SERVER = """
import sys
sys.modules["fairness_shap_ext"] = sys.modules["fairness_shap_adapters"] = None
import numpy as np
{load}
for name in sys.argv[1:]:
    np.save(name + "-served", serve(name, np.load(name + ".npy")))
"""

pytestmark = pytest.mark.filterwarnings("ignore:The estimator itself reads")


@pytest.fixture(autouse=True)
def _short_trainings(monkeypatch):
    monkeypatch.setattr(NetworkLearner, "n_steps", 40)
    for name in ("torch", "keras"):  # large enough for the reduction's members to differ
        monkeypatch.setattr(f"fairness_shap_adapters.{name}_learner.LEARNING_RATE", 0.1)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield torch


@pytest.fixture
def xgboost():
    return pytest.importorskip("xgboost")


def repair(model, perturbation, n_classes=2, rows=X, controls=None, **options):
    options = {"solver": "adversarial", "strength": 8} | options
    mitigator = fse.PerturbationMitigator(model, perturbation=perturbation, **options)
    return mitigator.fit(rows, Y[n_classes], sensitive_features="sex", control_features=controls)


def boosted(model, n_classes=2, **options):
    template = pytest.importorskip("xgboost").XGBRegressor(n_estimators=5, max_depth=3, gamma=0.5)
    return repair(model, template, n_classes, **{"inputs": ("features",)} | options)


def assert_served(folder, cases, save, load, rows=EXTREME):
    """Export each mitigator, and compare it with its export in another process."""
    for name, mitigator in cases.items():
        save(mitigator.to_native(), str(folder / name))
        np.save(folder / name, rows)
    command = [sys.executable, "-c", SERVER.format(load=load), *cases]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for name, mitigator in cases.items():
        scores = np.load(folder / f"{name}-served.npy")
        scores = np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores
        np.testing.assert_allclose(scores, mitigator.predict_proba(rows), atol=1e-4, err_msg=name)
        np.testing.assert_array_equal(scores.argmax(axis=1), mitigator.predict(rows), err_msg=name)


def linear_weights(n_scores):
    """(scores, columns) and (scores,), of a model that has a gap to close."""
    model = LogisticRegression().fit(X, Y[max(n_scores, 2)])
    if n_scores == 2:
        return model.coef_ * [[-0.5], [0.5]], model.intercept_ * [-0.5, 0.5]
    return model.coef_, model.intercept_


def torch_base(torch, n_scores, *last):
    layer = torch.nn.Linear(4, n_scores)
    layer.weight.data[:], layer.bias.data[:] = map(torch.tensor, linear_weights(n_scores))
    return torch.nn.Sequential(torch.nn.Dropout(0.5), layer, *last)


def test_a_torch_module_is_served_without_the_library(torch, tmp_path):
    nn = torch.nn

    def delta(n_outputs=1):
        return nn.Sequential(
            nn.LazyLinear(8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, n_outputs)
        )

    def declared(n_scores, returns):
        return fse.adapt(torch_base(torch, n_scores), returns=returns)

    sigmoid = torch_base(torch, 1, nn.Sigmoid(), nn.Flatten(0))
    cases = {
        "sigmoid": repair(sigmoid, delta(), keep_rate=True),
        "members": repair(declared(1, "logits"), delta(), solver="reductions", strength=0.7),
        "margins": repair(declared(2, "margins"), delta().double(), inputs=["score"]),
        "softmax": repair(torch_base(torch, 2, nn.Softmax(1)), delta(), inputs=["features"]),
        "three": repair(torch_base(torch, 3, nn.LogSoftmax(1)), delta(2), 3, keep_rate=True),
        "unchanged": repair(sigmoid, delta(), strength=None, bound=0.9),
    }
    assert cases["unchanged"].strength_ is None
    load = """
import torch
def serve(name, rows):
    return torch.load(name, weights_only=False)(torch.tensor(rows)).detach().numpy()
"""
    assert_served(tmp_path, cases, torch.save, load)
    assert sigmoid.training


def test_a_torch_export_can_be_compiled_and_cast(torch):
    mitigator = repair(torch_base(torch, 1, torch.nn.Sigmoid()), torch.nn.LazyLinear(1))
    rows, native = torch.tensor(X.to_numpy()), mitigator.to_native()
    program = torch.export.export(
        native, (rows[:9].clone(),), dynamic_shapes=[{0: torch.export.Dim.AUTO}]
    )
    for scores in (program.module()(rows), native.double()(rows.double())):
        np.testing.assert_allclose(scores.detach(), mitigator.predict_proba(X), atol=1e-4)
    assert scores.dtype == torch.float64


def test_a_network_that_copes_with_missing_values_still_does(torch):
    class Imputing(torch.nn.Module):
        def forward(self, rows):
            return rows.nan_to_num_(0.0, 0.0, 0.0)  # in place

    base = torch.nn.Sequential(Imputing(), torch_base(torch, 1, torch.nn.Sigmoid()))
    mitigator, rows = repair(base, torch.nn.LazyLinear(1)), X.to_numpy(copy=True)
    rows[::2, 1], rows[::3, 2] = np.nan, np.inf
    scores = mitigator.to_native()(torch.tensor(rows)).detach()
    np.testing.assert_allclose(scores, mitigator.predict_proba(rows), atol=1e-4)


def test_a_keras_model_is_served_without_the_library(tmp_path):
    pytest.importorskip("tensorflow")
    keras = pytest.importorskip("keras")
    layers = keras.layers

    def base(n_scores, activation=None):
        model = keras.Sequential([keras.Input((4,)), layers.Dense(n_scores, activation)])
        weights, bias = linear_weights(n_scores)
        model.set_weights([weights.T, bias])
        return model

    def delta(n_outputs=1):
        return keras.Sequential(
            [layers.Dense(8, "relu"), layers.Dropout(0.5), layers.Dense(n_outputs)]
        )

    logits = fse.adapt(base(1), returns="logits")
    cases = {
        "members.keras": repair(logits, delta(), solver="reductions", strength=0.7),
        "sigmoid.keras": repair(base(1, "sigmoid"), delta(), keep_rate=True),
        "three.keras": repair(base(3, "softmax"), delta(2), 3),
        "unchanged.keras": repair(logits, delta(), strength=None, bound=0.9),
    }
    assert len(cases["members.keras"].to_native().weights) > 2 + 4
    load = """
import keras
def serve(name, rows):
    return keras.saving.load_model(name).predict_on_batch(rows)
"""
    assert_served(tmp_path, cases, keras.saving.save_model, load)


def test_a_booster_is_served_without_the_library(xgboost, tmp_path):
    def classifier(n_classes=2, n_estimators=8, **options):
        model = xgboost.XGBClassifier(n_estimators=n_estimators, max_depth=3, **options)
        held = [(X[400:], Y[n_classes][400:])]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*booster=dart")  # spelt otherwise from 3.4
            return model.fit(X[:400], Y[n_classes][:400], eval_set=held, verbose=False)

    stopped = classifier(n_estimators=200, early_stopping_rounds=10)
    assert stopped.best_iteration < stopped.get_booster().num_boosted_rounds() - 1
    cases = {
        "stopped": boosted(stopped, keep_rate=True),
        "every-round": boosted(stopped.get_booster()),
        "members": boosted(classifier(num_parallel_tree=2), solver="reductions", strength=0.7),
        "three": boosted(classifier(3, objective="multi:softmax"), 3, keep_rate=True),
        "two-scores": boosted(classifier(objective="multi:softmax", num_class=2).get_booster()),
        "raw": boosted(classifier(objective="binary:logitraw").get_booster()),
        "dart": boosted(classifier(booster="dart", rate_drop=0.5)),
        "unfitted": boosted(xgboost.XGBClassifier(n_estimators=8, max_depth=3)),
        "unchanged": boosted(stopped, strength=None, bound=0.9),
    }
    load = """
import xgboost
def serve(name, rows):
    booster = xgboost.Booster(model_file=name + ".ubj")
    return booster.predict(xgboost.DMatrix(rows, feature_names=booster.feature_names))
"""
    rows = EXTREME.copy()
    rows[::7, 1] = np.nan
    assert_served(
        tmp_path, cases, lambda native, path: native.save_model(f"{path}.ubj"), load, rows
    )


def test_a_loaded_repair_exports_a_booster_that_takes_the_base_models_own_frame(xgboost, tmp_path):
    own = X.assign(sex=DATA.X["sex"])[["credit_score", "sex", "part_time_years"]]
    model = xgboost.XGBClassifier(n_estimators=8, enable_categorical=True).fit(own, Y[2])
    mitigator = boosted(model, rows=X.assign(sex=DATA.X["sex"]))
    mitigator.save(tmp_path / "repair.json")
    loaded = mitigator.load(
        tmp_path / "repair.json", estimator=model, perturbation=xgboost.XGBRegressor()
    )
    scores = loaded.to_native().inplace_predict(own)
    np.testing.assert_allclose(scores, mitigator.predict_proba(own)[:, 1], atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "direct", "strength": None}, "solver='direct' runs only in this library"),
        ({"solver": "quantile", "strength": 1}, "solver='quantile' runs only in this library"),
        ({}, "the built-in network runs only in this library"),
    ],
)
def test_the_librarys_own_corrections_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        repair(LogisticRegression().fit(X, Y[2]), None, **options).to_native()


def test_an_unfitted_mitigator_is_refused():
    with pytest.raises(NotFittedError):
        fse.PerturbationMitigator(LogisticRegression()).to_native()


def test_mixed_frameworks_are_refused(torch, xgboost):
    trees = xgboost.XGBClassifier(n_estimators=3).fit(X, Y[2])
    with pytest.raises(TypeError, match=r"XGBClassifier from xgboost, and .* Linear from torch"):
        repair(trees, torch.nn.Linear(4, 1)).to_native()
    with pytest.raises(TypeError, match=r"Sequential from torch, and .* XGBRegressor from"):
        boosted(torch_base(torch, 1, torch.nn.Sigmoid())).to_native()
    with pytest.raises(TypeError, match="Pipeline from sklearn"):
        boosted(make_pipeline(trees)).to_native()


@pytest.mark.parametrize(
    ("base", "options", "message"),
    [
        ({}, {"inputs": None}, r"inputs=\('features',\)"),
        ({}, {"inputs": ["features", "group"]}, "reads the group"),
        ({}, {"rows": X.assign(rents=Y[3] % 2), "controls": "rents"}, "control features 'rents'"),
        ({"missing": 0}, {}, "missing=0"),
        ({"objective": "binary:logitraw"}, {}, "builds on the base model's labels"),
        ({"booster": "gblinear"}, {}, "gblinear"),
        ({"multi_strategy": "multi_output_tree"}, {"n_classes": 3}, "multi_output_tree"),
    ],
)
@pytest.mark.filterwarnings("ignore:(?s).*gblinear.*deprecated")
def test_what_one_booster_cannot_hold_is_refused(xgboost, base, options, message):
    model = xgboost.XGBClassifier(n_estimators=5, **base)
    model.fit(X, Y[options.get("n_classes", 2)])
    mitigator = boosted(model, **options)
    with pytest.raises(ValueError, match=message):
        mitigator.to_native()


@pytest.mark.parametrize(
    ("column", "message"),
    [("housing", "text features 'housing'"), ("late_payments", r"\['late_payments'\] as categ")],
)
def test_categories_are_refused(xgboost, column, message):
    rows = X.assign(**{column: DATA.X[column].astype("category")})
    model = xgboost.XGBClassifier(n_estimators=3, enable_categorical=True).fit(rows, Y[2])
    mitigator = boosted(model, rows=rows)
    with pytest.raises(ValueError, match=message):
        mitigator.to_native()
