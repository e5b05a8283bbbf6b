"""Every game, output and engine against brute force from the definition."""

import numpy as np
import pytest

import fairness_shap_ext as fse
from tests import oracle
from tests.shapley import forms

GAMES = [
    "demographic_parity",
    "equalized_odds",
    "equal_opportunity",
    "conditional_demographic_parity",
    "accuracy",
]
SAMPLERS = {"function": "sampling", "linear": "linear walks"}
CLOSED_FORMS = {"function": "enumeration", "linear": "linear exact"}


def check(form, name, X, W, output, players=None, **options):
    """Both an exact run and a sampled one match the oracle, on the engines meant for the form."""
    background = options.get("background")
    shares = options.get("sample_weight") if background is None else None
    values, base = oracle.shapley(form.outputs(output), X, W, background, shares, players)
    total = np.einsum("ikc,ik->c", W, form.outputs(output)(X))

    exact = fse.explain(form.model, X, output=output, method="exact", **options)
    closed = CLOSED_FORMS.get(name, "tree exact") if output == "margin" else "enumeration"
    assert exact.method == closed
    np.testing.assert_allclose(exact.values, values, atol=1e-9)
    assert not exact.std_error.any()

    sampled = fse.explain(
        form.model, X, output=output, method="sampling", tolerance=0.02, **options
    )
    assert sampled.method == SAMPLERS.get(name, "tree walks")
    assert (np.abs(sampled.values - values) <= 5 * sampled.std_error + 1e-3).all()
    for e in (exact, sampled):
        np.testing.assert_allclose(e.total, total, atol=1e-9)
        np.testing.assert_allclose(e.base_values, base, atol=1e-9)


@pytest.mark.parametrize("make", forms.ALL)
@pytest.mark.parametrize("output", ["probability", "decision", "margin"])
@pytest.mark.parametrize("game", GAMES)
@pytest.mark.parametrize(("n_classes", "n_groups"), [(2, 2), (3, 3)])
def test_every_game_output_and_engine(make, output, game, n_classes, n_groups):
    rng = np.random.default_rng([n_classes, GAMES.index(game)])
    X = forms.random_rows(rng, 27, 4, missing=True)
    groups, y = np.arange(27) % n_groups, np.arange(27) // n_groups % n_classes
    controls = np.arange(27) < 10 if game.startswith("conditional") else None
    W = oracle.game_weights(game, n_classes, groups, y, controls)
    form = make(rng, [0, 1, 2, 3], 4, n_classes)
    options = {"y": y, "sensitive_features": groups, "control_features": controls, "game": game}
    check(form, make.__name__, X, W, output, **options)


@pytest.mark.parametrize("make", forms.ALL)
@pytest.mark.parametrize("output", ["probability", "margin"])
@pytest.mark.parametrize("n_groups", [2, 3])
@pytest.mark.parametrize("own_background", [False, True])
def test_weights_reference_feature_groups_and_background(make, output, n_groups, own_background):
    rng = np.random.default_rng(n_groups)
    X, groups = forms.random_rows(rng, 70, 5, missing=True), np.arange(70) % n_groups
    weights = rng.exponential(size=70) * (rng.random(70) > 0.1)
    W = oracle.game_weights("demographic_parity", 2, groups, weights=weights, reference=0)
    check(
        make(rng, [0, 1, 2, 3, 4], 5),
        make.__name__,
        X,
        W,
        output,
        players=[[0, 3], [1], [2, 4]],
        feature_groups={"first": [0, 3], "second": [4, 2]},
        sensitive_features=groups,
        sample_weight=weights,
        reference=0,
        background=forms.random_rows(rng, 9, 5) if own_background else None,
    )


@pytest.mark.parametrize("make", forms.ALL)
@pytest.mark.parametrize("output", ["probability", "margin"])
def test_rows_of_unknown_group_stay_in_the_background(make, output):
    rng = np.random.default_rng(0)
    X, groups = forms.random_rows(rng, 30, 3), np.arange(30) % 2
    W = oracle.game_weights("demographic_parity", 2, groups, weights=np.arange(30) < 20)
    known = np.where(np.arange(30) < 20, groups, np.nan)
    check(make(rng, [0, 1, 2], 3), make.__name__, X, W, output, sensitive_features=known)


def test_counts_over_many_blocks_of_rows_equal_enumeration():
    rng = np.random.default_rng(0)
    X, groups = forms.random_rows(rng, 40_001, 4, missing=True), rng.integers(3, size=40_001)
    X[groups == 0, :2] = np.sort(X[groups == 0, :2])
    model = forms.trees(rng, [0, 1, 2, 3], 4).model
    for weights in (None, rng.random(len(X))):
        options = {"sensitive_features": groups, "sample_weight": weights, "method": "exact"}
        counted = fse.explain(model, X, output="margin", **options)
        enumerated = fse.explain(fse.adapt(model.margin, returns="margins"), X, **options)
        assert (counted.method, enumerated.method) == ("tree exact", "enumeration")
        np.testing.assert_allclose(counted.values, enumerated.values, atol=1e-10)


@pytest.mark.parametrize("make", forms.ALL)
def test_a_model_is_walked_past_features_that_only_its_rival_reads(make):
    rng = np.random.default_rng(0)
    X, groups = forms.random_rows(rng, 30, 5), np.arange(30) % 2
    first, second = make(rng, [0, 1, 2], 5), forms.function(rng, [2, 3, 4], 5)
    options = {"sensitive_features": groups, "method": "sampling", "tolerance": 5e-3}
    e = fse.compare(first.model, second.model, X, **options).original
    expected = oracle.parity(first.outputs("probability"), X, groups)
    assert (np.abs(e.values - expected) <= 5 * e.std_error + 1e-12).all()
    np.testing.assert_allclose(e.values[:, 3:], 0, atol=1e-12)


@pytest.mark.parametrize("make", [forms.trees, forms.wide_trees])
@pytest.mark.parametrize("output", ["probability", "margin"])
def test_a_player_whose_columns_come_in_few_combinations(make, output):
    rng = np.random.default_rng(0)
    X, groups = forms.random_rows(rng, 40, 5), np.arange(40) % 2
    X[:, :3] = 3 * np.eye(3)[rng.integers(3, size=40)]
    W = oracle.game_weights("demographic_parity", 2, groups)
    options = {"sensitive_features": groups, "feature_groups": {"kind": [0, 1, 2]}}
    form = make(rng, [3, 0, 1, 2, 4], 5)
    check(form, make.__name__, X, W, output, [[0, 1, 2], [3], [4]], **options)


def test_two_parsed_models_are_compared_from_their_remainders():
    rng = np.random.default_rng(0)
    X, groups = forms.random_rows(rng, 30, 4), np.arange(30) % 3
    first, second = (make(rng, [0, 1, 2, 3], 4, 3) for make in (forms.trees, forms.linear))
    r = fse.compare(first.model, second.model, X, sensitive_features=groups, method="sampling")
    for e, form in ((r.original, first), (r.corrected, second)):
        expected = oracle.parity(form.outputs("probability"), X, groups)
        assert (np.abs(e.values - expected) <= 5 * e.std_error).all()
        np.testing.assert_allclose(e.total, expected.sum(axis=1), atol=1e-12)
