"""Perturbations of the user's own: torch modules, Keras models and XGBoost templates."""

import pickle
import random

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairness_shap_ext as fse
from fairness_shap_adapters.network_learners import LEARNING_RATE, NetworkLearner
from fairness_shap_ext.mitigation.network import Network
from fairness_shap_ext.mitigation.solvers.learned import make_learner
from fairness_shap_ext.models import projected

DATA = fse.datasets.make_lending(2_000)
X, Y, SEX = DATA.X.select_dtypes("number"), DATA.y, DATA.X["sex"]
BASE = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, Y)
ROWS = np.random.default_rng(0).normal(2, 3, size=(64, 3)).astype(np.float32)
TASK, ADVERSARY = np.random.default_rng(1).normal(size=(2, 64, 2)) / 64


@pytest.fixture
def nn():
    return pytest.importorskip("torch").nn


@pytest.fixture
def keras():
    pytest.importorskip("tensorflow")
    return pytest.importorskip("keras")


@pytest.fixture
def xgboost():
    return pytest.importorskip("xgboost")


def torch_template(n_outputs=1, n_inputs=None):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    nn = torch.nn
    first = nn.Linear(n_inputs, 16) if n_inputs else nn.LazyLinear(16)
    middle = nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1)
    last = nn.Linear(16, n_outputs) if n_inputs else nn.LazyLinear(n_outputs)
    return nn.Sequential(first, *middle, last)


def keras_template(n_outputs=1, n_inputs=None):
    pytest.importorskip("tensorflow")
    keras = pytest.importorskip("keras")
    keras.utils.set_random_seed(0)
    layers = keras.layers
    first = [keras.Input((n_inputs,))] if n_inputs else []
    middle = layers.BatchNormalization(), layers.ReLU(), layers.Dropout(0.1)
    return keras.Sequential([*first, layers.Dense(16), *middle, layers.Dense(n_outputs)])


def xgboost_template(n_outputs=1, n_inputs=None):
    return pytest.importorskip("xgboost").XGBRegressor(n_estimators=40, max_depth=3, subsample=0.8)


networks = pytest.mark.parametrize("template", [torch_template, keras_template])
templates = pytest.mark.parametrize("template", [torch_template, keras_template, xgboost_template])


def repair(perturbation, model=BASE, rows=X, y=Y, **options):
    options = {"solver": "adversarial", "strength": 16} | options
    mitigator = fse.PerturbationMitigator(model, perturbation=perturbation, **options)
    return mitigator.fit(rows, y, sensitive_features=SEX)


def gap(decisions):
    return demographic_parity_difference(Y, decisions, sensitive_features=SEX)


def trained(template, seed=0, n_steps=3):
    learner = make_learner(template, 3, 2, seed)
    for _ in range(n_steps):
        learner.predict(ROWS)
        learner.step(TASK, ADVERSARY)
    return learner


@templates
def test_the_adversary_closes_most_of_the_gap_and_the_repair_can_be_stored(template, tmp_path):
    mitigator = repair(template(), strength=32)
    assert gap(BASE.predict(X)) > 0.17
    assert gap(mitigator.predict(X)) < 0.06
    assert mitigator.score(X, Y) > BASE.score(X, Y) - 0.08

    mitigator.save(tmp_path / "repair.json")
    loaded = mitigator.load(tmp_path / "repair.json", estimator=BASE, perturbation=template())
    for copy in (loaded, pickle.loads(pickle.dumps(mitigator))):
        np.testing.assert_array_equal(copy.predict_proba(X), mitigator.predict_proba(X))


@pytest.mark.parametrize("template", [torch_template, xgboost_template])
def test_reductions_meet_the_bound(template, monkeypatch):
    monkeypatch.setattr(NetworkLearner, "n_steps", 400)
    mitigator = repair(template(), solver="reductions", strength=None, bound=0.05)
    assert gap(mitigator.predict(X)) <= 0.05
    assert mitigator.score(X, Y) > BASE.score(X, Y) - 0.06


@templates
def test_three_classes_are_repaired(template, monkeypatch):
    monkeypatch.setattr(NetworkLearner, "n_steps", 1_000)
    noisy = BASE.decision_function(X) + np.random.default_rng(0).logistic(size=len(X))
    y = np.digitize(noisy, [-1, 1])
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    mitigator = repair(template(2), model, y=y, strength=32)
    before, after = (max(gap(m.predict(X) == k) for k in range(3)) for m in (model, mitigator))
    assert after < before / 2
    assert mitigator.score(X, y) > model.score(X, y) - 0.18  # the built-in network loses 0.14


@pytest.mark.parametrize("adversary", [None, ADVERSARY], ids=["alone", "projected"])
@pytest.mark.parametrize("framework", ["nn", "keras"])
def test_a_network_steps_as_the_numpy_one_does(framework, adversary, request):
    host, twin = (
        request.getfixturevalue(framework),
        Network(3, 2, 0, n_hidden=5, rate=LEARNING_RATE),
    )
    start = [np.random.default_rng(2).normal(size=w.shape) for w in twin.get_weights()]
    twin.set_weights(start)
    if framework == "nn":
        template = host.Sequential(host.Linear(3, 5), host.ReLU(), host.Linear(5, 2)).double()
        start = [weights.T for weights in start]
    else:
        sizes = (5, "relu"), (2, None)
        template = host.Sequential([host.layers.Dense(*size, dtype="float64") for size in sizes])
    learner = make_learner(template, 3, 2, 0)
    learner.set_weights(start)
    for each in (learner, twin):
        for step in range(10):  # Adam's first step shows only the signs of the gradient
            each.predict(ROWS)
            each.step(np.roll(TASK, step, axis=0), adversary)
    np.testing.assert_allclose(learner.predict(ROWS), twin.predict(ROWS), atol=1e-4)


def test_a_booster_steps_against_the_projected_gradient(xgboost):
    options = {"reg_lambda": 0, "min_child_weight": 0, "max_depth": 0, "learning_rate": 0.25}
    learner = make_learner(xgboost.XGBRegressor(**options), 3, 2, 0)  # a leaf for each row
    assert not learner.predict(ROWS).any()
    learner.step(TASK, 50 * ADVERSARY)
    direction = projected(TASK, 50 * ADVERSARY)
    expected = -len(ROWS) * direction * np.linalg.norm(TASK) / np.linalg.norm(direction)
    np.testing.assert_allclose(learner.predict(ROWS.copy()), expected, atol=1e-2)


@templates
def test_the_seed_alone_decides_the_training(template):
    given = template(2, 3)
    first, again, other = (trained(given, seed).predict(ROWS) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)  # by dropout, or by subsampling


@networks
def test_unbuilt_networks_start_from_the_seed_and_leave_global_generators_alone(template):
    torch = pytest.importorskip("torch")
    first, second = template(2), template(2)

    def states():
        return (
            random.getstate(),
            torch.get_rng_state().tolist(),
            pickle.dumps(np.random.get_state()),  # noqa: NPY002
        )

    before = states()
    np.testing.assert_array_equal(trained(first).predict(ROWS), trained(second).predict(ROWS))
    assert states() == before


@networks
def test_batch_norm_learns_in_steps_only(template):
    learner = trained(template(2))
    before, outputs = learner.get_weights(), learner.predict(ROWS)
    np.testing.assert_allclose(learner.predict(ROWS[:1]), outputs[:1], atol=1e-5)
    np.testing.assert_equal(learner.get_weights(), before)
    mean = 6 if template is torch_template else 4
    assert np.abs(before[mean]).max() > 0.01


def test_a_module_keeps_its_frozen_parameters_and_is_itself_unchanged():
    template = torch_template(2, 3)
    template[0].weight.requires_grad_(False)
    before = pickle.loads(pickle.dumps(template.state_dict()))
    with pytest.importorskip("torch").inference_mode():
        after = trained(template).module.state_dict()
    assert all(tensor.equal(before[name]) for name, tensor in template.state_dict().items())
    assert template.training
    assert after["0.weight"].equal(before["0.weight"])
    assert not after["4.weight"].equal(before["4.weight"])


def test_a_keras_model_keeps_its_frozen_layers_and_is_itself_unchanged(keras):
    scaler, frozen = keras.layers.Normalization(), keras.layers.Dense(4, trainable=False)
    scaler.adapt(ROWS)
    squash = keras.layers.Lambda(lambda hidden: keras.ops.tanh(hidden))
    template = keras.Sequential([keras.Input((3,)), scaler, frozen, squash, keras.layers.Dense(2)])
    before = template.get_weights()
    start = trained(template, n_steps=0).predict(ROWS)
    np.testing.assert_allclose(start, template(ROWS).numpy(), atol=1e-5)
    after = trained(template).get_weights()
    np.testing.assert_equal(template.get_weights(), before)
    np.testing.assert_equal(after[:-2], before[:-2])
    assert not np.allclose(after[-2], before[-2])


def test_a_keras_subclass_is_trained_with_its_regulariser(keras):
    class Shrinking(keras.Model):
        def __init__(self, **options):
            super().__init__(**options)
            self.dense = keras.layers.Dense(2, kernel_initializer="ones", kernel_regularizer="l2")

        def call(self, rows):
            return self.dense(rows)

    learner = make_learner(Shrinking(), 3, 2, 0)
    learner.predict(ROWS)
    learner.step(0 * TASK, None)
    np.testing.assert_allclose(learner.get_weights()[0], 1 - LEARNING_RATE, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_a_module_is_trained_in_its_own_dtype(nn, dtype):
    dtype = getattr(pytest.importorskip("torch"), dtype)
    template = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(3, 2, dtype=dtype))
    start, end = (trained(template, n_steps=n_steps) for n_steps in (0, 30))
    assert end.module[1].weight.dtype == dtype
    assert 0.02 < np.abs(end.get_weights()[0] - start.get_weights()[0]).max() < 0.04
    assert ROWS.min() < 0


def test_a_booster_or_a_classifier_lends_its_parameters_but_not_its_trees(xgboost):
    options = {"n_estimators": 7, "max_depth": 2, "learning_rate": 0.1, "colsample_bytree": 0.7}
    fitted = xgboost.XGBClassifier(**options).fit(X, np.arange(len(X)) % 3)
    before = fitted.get_booster().save_raw()
    expected = trained(xgboost.XGBRegressor(**options)).predict(ROWS)
    for template in (fitted, fitted.get_booster()):
        learner = trained(template)
        assert learner.n_steps == 7
        np.testing.assert_allclose(learner.predict(ROWS), expected, atol=1e-6)
    assert fitted.get_booster().save_raw() == before


@networks
def test_wrong_widths_are_stated_with_the_layout_of_the_inputs(template):
    options = {"rows": DATA.X, "inputs": ("score", "features", "group")}
    with pytest.raises(ValueError, match="Sequential has input width 5") as caught:
        repair(template(1, 5), **options)
    assert str(caught.value).endswith(
        "input width 10 and output width 1, one for each class but the first. Its inputs are, in "
        "order: the base model's logits (1); X's columns at 0, 1, 2, 3, 4, 5, 6 (7); the group, "
        "one-hot (2)."
    )
    with pytest.raises(ValueError, match=r"gives 2 outputs a row.* output width 1"):
        repair(template(2))


def test_a_module_that_cannot_be_trained_is_refused(nn):
    class Noisy(nn.Linear):
        def forward(self, rows):
            return super().forward(nn.functional.dropout(rows))  # on, whatever the mode

    with pytest.raises(ValueError, match="different outputs for the same rows"):
        repair(Noisy(8, 1))
    with pytest.raises(TypeError, match="no trainable parameter"):
        repair(nn.Linear(8, 1).requires_grad_(False))
    with pytest.raises(TypeError, match="returns a tuple"):
        repair(nn.GRU(8, 1))


def test_a_template_that_is_not_of_trees_is_refused(xgboost):
    with pytest.raises(TypeError, match="booster='gblinear'"):
        repair(xgboost.XGBRegressor(booster="gblinear"))
    with pytest.raises(TypeError, match=r"XGBRegressor\(\*\*parameters\)"):
        repair(xgboost.Booster({"max_depth": 2}))
    with pytest.raises(TypeError, match="No plugin can train the perturbation, a Logistic"):
        repair(LogisticRegression())


def test_saved_weights_are_not_put_into_another_architecture(nn, tmp_path, monkeypatch):
    monkeypatch.setattr(NetworkLearner, "n_steps", 200)

    def template(n_hidden, activation):
        return nn.Sequential(nn.Linear(8, n_hidden), activation, nn.Linear(n_hidden, 1))

    def predict(other):
        path = tmp_path / "repair.json"
        return fse.PerturbationMitigator.load(path, estimator=BASE, perturbation=other).predict(X)

    repair(template(16, nn.ReLU())).save(tmp_path / "repair.json")
    with pytest.raises(ValueError, match=r"shapes \[\(4, 8\).*expected \[\(16, 8\)"):
        predict(template(4, nn.ReLU()))
    with pytest.raises(ValueError, match="gives other outputs"):
        predict(template(16, nn.Sigmoid()))
