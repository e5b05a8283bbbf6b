"""A surrogate spares a costly black box without biasing its values."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import fairness_shap_ext as fse
from tests import oracle

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 5))
X[:, 4] = X[:, 0] + 0.1 * X[:, 4]  # ignored by the models, but tempting for a surrogate
GROUPS = (X[:, 0] + RNG.normal(size=60) > 0).astype(int)


def two_classes(x):
    return oracle.both_classes(lambda x: expit(x[:, 0] + 2 * x[:, 1] * x[:, 2] - x[:, 3] ** 2))(x)


def three_classes(x):
    return softmax(np.column_stack([x[:, 0], x[:, 1] * x[:, 2], np.abs(x[:, 3])]), axis=1)


def explain(model, **options):
    options = {"method": "sampling", "tolerance": 2e-4, "progress": False, **options}
    return fse.explain(model, X, sensitive_features=GROUPS, **options)


@pytest.mark.parametrize("function", [two_classes, three_classes])
def test_it_agrees_with_the_definition_on_fewer_evaluations(function):
    scored = []

    def counted(x):
        scored.append(len(x))
        return function(x)

    e = explain(fse.adapt(counted, seconds_per_row=1e-3))
    assert e.method == "sampling with a surrogate"
    assert e.std_error.max() < 1.2 * 2e-4
    assert (np.abs(e.values - oracle.parity(function, X, GROUPS)) <= 4 * e.std_error + 1e-12).all()
    np.testing.assert_allclose(e.values.sum(axis=1), e.total, atol=1e-12)
    assert not e.values[:, 4].any()
    assert sum(scored) == pytest.approx(e.n_evals, abs=100)  # the probe is not counted
    assert e.n_evals < explain(function).n_evals


@pytest.mark.parametrize(
    ("seconds", "options"),
    [(1e-7, {}), (1e-3, {"tolerance": 0.01}), (1e-3, {"output": "decision", "tolerance": 2e-3})],
)
def test_it_is_left_out_where_it_would_not_pay(seconds, options):
    assert explain(fse.adapt(two_classes, seconds_per_row=seconds), **options).method == "sampling"
