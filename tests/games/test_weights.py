"""Contrasts: their names, order and sign, and the rates behind them."""

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, demographic_parity_difference, equalized_odds_difference
from hypothesis import given
from hypothesis import strategies as st

import fairness_shap_ext as fse
from tests import oracle
from tests.inputs.sample import (
    DEPARTMENT,
    RACE,
    SEX,
    WEIGHTS,
    N,
    X,
    Y,
    assert_close,
    probabilities,
    score,
    three_scores,
)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, ["F - M"]),
        ({"reference": "F"}, ["M - F"]),
        ({"sensitive_features": RACE}, ["a - rest", "b - rest", "c - rest"]),
        ({"sensitive_features": RACE, "reference": "b"}, ["a - b", "c - b"]),
        ({"sensitive_features": Y, "reference": 0}, ["1 - 0"]),
        ({"game": "accuracy"}, ["accuracy"]),
        ({"model": three_scores}, [f"F - M for class {k}" for k in range(3)]),
        ({"control_features": {"class": Y}}, ["F - M among class = 0", "F - M among class = 1"]),
        (
            {"sensitive_features": RACE, "reference": "a", "game": "equalized_odds"},
            ["b - a among y = 0", "c - a among y = 0", "b - a among y = 1", "c - a among y = 1"],
        ),
    ],
)
def test_contrasts_are_named_in_order(options, names):
    e = fse.explain(**{"model": score, "X": X, "y": Y, "sensitive_features": SEX} | options)
    assert e.contrasts == names


@pytest.mark.parametrize("groups", [SEX, RACE, np.column_stack([SEX, DEPARTMENT])])
@pytest.mark.parametrize(
    ("game", "metric"),
    [
        ("demographic_parity", demographic_parity_difference),
        ("equalized_odds", equalized_odds_difference),
    ],
)
def test_the_largest_gap_is_fairlearns_difference(game, metric, groups):
    options = {"sensitive_features": groups, "sample_weight": WEIGHTS}
    e = fse.explain(score, X, Y, game=game, threshold=0.4, **options)
    assert_close(e.largest_gap, metric(Y, (score(X) > 0.4).astype(int), **options))


def test_rates_are_weighted_means_and_sizes_count_rows():
    options = {"sensitive_features": RACE, "control_features": DEPARTMENT}
    e = fse.explain(score, X, sample_weight=WEIGHTS, **options)
    means = MetricFrame(
        metrics=lambda _, scores, weights: np.average(scores, weights=weights),
        y_true=Y,
        y_pred=score(X),
        sample_params={"weights": WEIGHTS},
        **options,
    ).by_group
    assert [(r.stratum, r.group, r.size) for r in e.rates] == [
        (f"control = {control}", group, 4) for control, group in means.index
    ]
    assert_close([r.rate for r in e.rates], means.to_numpy())


@pytest.mark.parametrize("method", ["exact", "sampling"])
def test_a_contrast_with_an_empty_side_is_nan_and_the_others_stand(method):
    y = np.where(RACE == "b", 0, Y)
    options = {"game": "equal_opportunity", "method": method, "tolerance": 0.005}
    with pytest.warns(UserWarning, match="No rows for 'b among y = 1'.*'b - rest among") as caught:
        e = fse.explain(score, X, y, sensitive_features=RACE, **options)
    assert [warning.filename for warning in caught] == [__file__]
    for numbers in (e.values, e.std_error, e.total, e.base_values):
        assert np.isnan(numbers[1]).all()
    W = oracle.game_weights("equal_opportunity", 2, RACE == "c", y)
    expected = oracle.shapley(probabilities, X, W)[0][0]
    assert_close(e.values[::2], [expected, -expected], 1e-10 if method == "exact" else 0.02)
    assert (e.rates[1].size, e.rates[1].rate) == (0, None)


def test_an_empty_reference_leaves_no_contrast_standing():
    y = np.where(RACE == "b", 0, Y)
    with pytest.warns(UserWarning, match="No rows for 'b among y = 1'"):
        e = fse.explain(
            score, X, y, sensitive_features=RACE, reference="b", game="equal_opportunity"
        )
    assert np.isnan(e.values).all()
    assert np.isnan(e.total).all()


def test_rows_of_unknown_control_are_counted_and_left_out():
    e = fse.explain(
        score, X, sensitive_features=SEX, control_features=[None, None, *DEPARTMENT[2:]]
    )
    W = oracle.game_weights("demographic_parity", 2, SEX[2:], controls=DEPARTMENT[2:])
    assert e.n_unknown == 2
    assert_close(e.values, oracle.shapley(probabilities, X[2:], W, background=X)[0])


def test_too_many_contrasts_are_refused():
    names = np.arange(200).astype(str)
    with pytest.raises(ValueError, match=r"200 strata of 200 groups.*fewer groups"):
        fse.explain(score, np.zeros((200, 3)), sensitive_features=names, control_features=names)


@given(st.lists(st.integers(0, 4), min_size=N - 3, max_size=N - 3), st.integers(0, 2))
def test_any_grouping_agrees_with_the_oracle_and_references_only_shift_it(codes, reference):
    groups = np.array([0, 1, 2, *codes])
    e = fse.explain(score, X, sensitive_features=groups)
    assert_close(e.values, oracle.parity(probabilities, X, groups))
    against = fse.explain(score, X, sensitive_features=groups, reference=reference)
    rates = np.array([rate.rate for rate in e.rates])
    assert_close(against.values.sum(axis=1), np.delete(rates, reference) - rates[reference])
