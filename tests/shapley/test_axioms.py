"""The Shapley axioms, on random models and rows."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairness_shap_ext as fse
from fairness_shap_ext.models import LinearScores, Model, TreeEnsemble
from tests.shapley import forms

seeds = st.integers(0, 2**32)


def people(rng, n_rows):
    return {
        "sensitive_features": rng.permutation(n_rows) % rng.integers(2, 4),
        "sample_weight": rng.random(n_rows) + 0.1 if rng.random() < 0.5 else None,
    }


@pytest.mark.parametrize("make", forms.ALL)
@pytest.mark.parametrize("method", ["exact", "sampling"])
@settings(max_examples=8)
@given(seed=seeds, output=st.sampled_from(["probability", "decision", "margin"]))
def test_values_sum_to_the_gap_and_an_ignored_feature_gets_exactly_zero(make, method, seed, output):
    rng = np.random.default_rng(seed)
    n_rows, n_classes, ignored = rng.integers(6, 40), rng.integers(2, 4), rng.integers(5)
    X = forms.random_rows(rng, n_rows, 5, missing=True)
    model = make(rng, [j for j in range(5) if j != ignored], 5, n_classes).model
    y, game = rng.integers(n_classes, size=n_rows), rng.choice(["accuracy", "demographic_parity"])
    options = {"game": game, "output": output, "method": method, "tolerance": 0.1}
    e = fse.explain(model, X, y, **options, **people(rng, n_rows))
    np.testing.assert_allclose(e.base_values + e.values.sum(axis=1), e.total, atol=1e-12)
    assert not e.values[:, ignored].any()
    assert not e.std_error[:, ignored].any()


def weighted_sum(first, second, factor):
    """``first + factor * second``, in the form that both have."""

    def margin(rows):
        return first.margin(rows) + factor * second.margin(rows)

    if first.linear:
        a, b = first.linear(), second.linear()
        parts = a.coefficients + factor * b.coefficients, a.intercept + factor * b.intercept
        return Model(margin=margin, linear=lambda: LinearScores(*parts, a.encode))
    if not first.trees:
        return Model(margin=margin)
    a, b = first.trees(), second.trees()
    shift = len(a.left)
    b = replace(b, roots=b.roots + shift, value=factor * b.value)
    b = replace(b, left=b.left + shift * (b.left >= 0), right=b.right + shift * (b.left >= 0))
    arrays = ("roots", "outputs", "left", "right", "feature", "threshold", "missing_left", "value")
    joined = TreeEnsemble(
        *(np.concatenate([getattr(a, name), getattr(b, name)]) for name in arrays),
        a.intercept + factor * b.intercept,
        a.link,
        a.encode,
        a.categories_right | {node + shift: codes for node, codes in b.categories_right.items()},
    )
    return Model(margin=margin, trees=lambda: joined)


def with_first_columns_swapped(model):
    order = [1, 0, 2, 3]
    swapped = Model(margin=lambda rows: model.margin(rows[:, order]))
    if model.linear:
        parsed = replace(model.linear(), coefficients=model.linear().coefficients[order])
        return replace(swapped, linear=lambda: parsed)
    if model.trees:
        parsed = replace(model.trees(), feature=np.take(order, model.trees().feature))
        return replace(swapped, trees=lambda: parsed)
    return swapped


EXACT = [
    (forms.function, "enumeration"),
    (forms.linear, "linear exact"),
    (forms.trees, "tree exact"),
]


@pytest.mark.parametrize(("make", "engine"), EXACT)
@given(seed=seeds, factor=st.floats(-3, 3))
def test_values_are_linear_in_the_model(make, engine, seed, factor):
    rng = np.random.default_rng(seed)
    X, options = forms.random_rows(rng, 20, 4), people(rng, 20)
    first, second = (make(rng, [0, 1, 2, 3], 4).model for _ in range(2))
    a, b, both = (
        fse.explain(model, X, output="margin", method="exact", **options)
        for model in (first, second, weighted_sum(first, second, factor))
    )
    assert both.method == engine
    np.testing.assert_allclose(both.values, a.values + factor * b.values, atol=1e-10)


@pytest.mark.parametrize(("make", "engine"), EXACT)
@given(seed=seeds)
def test_interchangeable_features_get_equal_values(make, engine, seed):
    rng = np.random.default_rng(seed)
    X = forms.random_rows(rng, 20, 4)
    X[:, 1] = X[:, 0]
    model = make(rng, [3, 0, 1, 2], 4).model
    symmetric = weighted_sum(model, with_first_columns_swapped(model), 1.0)
    e = fse.explain(symmetric, X, output="margin", method="exact", **people(rng, 20))
    assert e.method == engine
    np.testing.assert_allclose(e.values[:, 0], e.values[:, 1], atol=1e-10)
