import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax

import fairness_shap_ext as fse
from fairness_shap_ext.testing import check_adapter
from tests.adapters import cases
from tests.adapters.cases import ROWS, assert_explains

tensorflow = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")
layers = keras.layers
X = cases.numbers()[0][:ROWS]


def network(*last, dtype="float32"):
    keras.utils.set_random_seed(0)
    first = [keras.Input((4,), dtype=dtype), layers.Dense(16, "tanh", dtype=dtype)]
    return keras.Sequential([*first, *last])


def called(model, link=np.asarray):
    return lambda rows: link(model(rows.to_numpy(), training=False).numpy())


def functional(finish):
    rows = keras.Input((4,))
    return keras.Model(rows, finish(network()(rows)))


class Ending(keras.Model):
    """Its last attribute is a sigmoid, whatever it applies last."""

    def __init__(self, finish):
        super().__init__()
        self.body, self.finish = network(layers.Dense(1)), finish
        self.unused = layers.Activation("sigmoid")
        self(X.to_numpy())

    def call(self, rows):
        return self.finish(self.body(rows))


@pytest.mark.parametrize(
    ("make", "link"),
    [
        (lambda: network(layers.Dense(1, "sigmoid"), layers.Flatten()), np.asarray),
        (lambda: network(layers.Dense(2), layers.Softmax()), np.asarray),
        (lambda: network(layers.Dense(3), layers.Activation("log_softmax")), np.exp),
        (lambda: functional(keras.Sequential([layers.Dense(3, "softmax")])), np.asarray),
        (lambda: Ending(keras.ops.sigmoid), np.asarray),
    ],
)
def test_the_last_step_applied_tells_the_output(make, link):
    model = make()
    check_adapter(model, X)
    assert_explains(model, X, called(model, link), "enumeration")


@pytest.mark.parametrize(
    "make",
    [
        lambda: network(layers.Dense(2, "sigmoid"), layers.Dense(1)),
        lambda: functional(lambda hidden: 2 * layers.Dense(1, "sigmoid")(hidden)),
        lambda: Ending(lambda scores: scores / 10 + 0.5),  # logits inside [0, 1]
        lambda: Ending(tensorflow.tanh),  # which cannot be called on symbolic tensors
    ],
)
def test_any_other_ending_must_be_declared(make):
    model = make()
    model.compile(loss="mse")
    with pytest.raises(ValueError, match=r"adapt\(model, returns='logits'\)"):
        fse.adapt(model)
    assert_explains(fse.adapt(model, returns="logits"), X, called(model, expit), "enumeration")


@pytest.mark.parametrize(
    ("n_scores", "loss", "link"),
    [
        (1, keras.losses.BinaryCrossentropy, expit),
        (3, keras.losses.SparseCategoricalCrossentropy, lambda z: softmax(z, axis=1)),
    ],
)
def test_the_loss_tells_logits(n_scores, loss, link):
    model = network(layers.Dense(n_scores))
    model.compile(loss=loss(from_logits=True))
    assert_explains(model, X, called(model, link), "enumeration")
    assert_explains(model, X, called(model), "enumeration", output="margin")


@pytest.mark.parametrize(
    ("loss", "output"), [("binary_crossentropy", "probability"), ("hinge", "margin")]
)
def test_a_loss_by_name(loss, output):
    model = Ending(tensorflow.sigmoid)
    model.compile(loss=loss)
    assert assert_explains(model, X, called(model), "enumeration").output == output


def test_several_binary_logits_are_not_taken_for_those_of_a_softmax():
    model = network(layers.Dense(3))
    model.compile(loss=keras.losses.BinaryCrossentropy(from_logits=True))
    with pytest.raises(ValueError, match="Declare it"):
        fse.adapt(model)


def test_dropout_and_batch_norm_are_in_inference_mode():
    model = network(layers.BatchNormalization(), layers.Dropout(0.5), layers.Dense(1, "sigmoid"))
    check_adapter(model, X)
    assert_explains(model.predict, X, called(model), "enumeration")


def test_rows_of_any_type_and_the_models_own_dtype():
    model = network(layers.Dense(1, "sigmoid", dtype="float64"), dtype="float64")
    for rows in (X, X.to_numpy(), pl.from_pandas(X), tensorflow.constant(X)):
        assert_explains(model, rows, called(model), "enumeration", truth=(X, None), atol=1e-13)


def test_a_group_column_that_the_model_does_not_read_is_no_player():
    model = network(layers.Dense(1, "sigmoid"))
    e = fse.explain(model, X.assign(group=cases.groups_of(X)), sensitive_features="group")
    assert e.feature_names == [*"abcd"]


@pytest.mark.parametrize("n_scores", [1, 3])
def test_the_same_weights_give_the_same_values_in_torch(n_scores):
    torch = pytest.importorskip("torch")
    model = network(layers.Dense(n_scores, "sigmoid" if n_scores == 1 else "softmax"))
    module = torch.nn.Sequential(
        torch.nn.Linear(4, 16), torch.nn.Tanh(), torch.nn.Linear(16, n_scores)
    )
    for parameter, weights in zip(module.parameters(), model.get_weights(), strict=True):
        parameter.data = torch.tensor(weights.T)
    ours, theirs = (
        fse.explain(form, X, sensitive_features=cases.groups_of(X), method="exact").values
        for form in (model, fse.adapt(module, returns="logits"))
    )
    assert np.abs(ours).max() > 1e-3
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_models_that_cannot_be_used_are_refused():
    with pytest.raises(ValueError, match="not fitted"):
        fse.adapt(keras.Sequential([layers.Dense(1, "sigmoid")]))
    with pytest.raises(TypeError, match="1 inputs and 2 outputs"):
        fse.adapt(functional(lambda hidden: [layers.Dense(1)(hidden), layers.Dense(1)(hidden)]))


@pytest.mark.parametrize(("method", "path"), [("exact", "enumeration"), ("sampling", "sampling")])
def test_rows_mixed_as_on_a_gpu(monkeypatch, method, path):
    monkeypatch.setattr("fairness_shap_adapters.keras._on_accelerator", lambda: True)
    model = network(layers.Dense(1, "sigmoid"))
    assert_explains(model, X, called(model), path, method=method)
