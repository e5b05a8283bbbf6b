"""The measures of decisions, against fairlearn, scikit-learn and counts made by hand."""

from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn.metrics import MetricFrame, demographic_parity_ratio
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, precision_score, recall_score

from fairness_shap_ext import SoftGroups, metrics
from fairness_shap_ext.metrics import _counts, _shares

random = np.random.default_rng(0)
A = pd.DataFrame({"sex": random.choice([*"FM"], 600), "race": random.choice([*"abc"], 600)})
Y = random.integers(2, size=600)
PRED = np.where(random.random(600) < 0.7, Y, A.sex == "M").astype(int)
WEIGHTS = random.integers(1, 5, 600)
TEXT = np.array(["denied", "approved"])


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("groups", [A.sex, A.race, A])
def test_the_p_rule_is_fairlearns_parity_ratio(groups, weights):
    options = {"sensitive_features": groups, "sample_weight": weights}
    assert metrics.p_rule(PRED, **options) == pytest.approx(
        demographic_parity_ratio(Y, PRED, **options)
    )
    assert metrics.p_rule(TEXT[PRED], positive_label="denied", **options) == pytest.approx(
        demographic_parity_ratio(Y, 1 - PRED, **options)
    )


@pytest.mark.parametrize("smoothing", [0, 0.5, 20])
@pytest.mark.parametrize("weights", [np.ones(600, int), np.full(600, 3), WEIGHTS])
def test_differential_fairness_is_the_worst_log_ratio_over_intersections(weights, smoothing):
    decisions = PRED + (np.arange(600) % 7 == 0)
    rows = A.assign(decision=decisions).loc[A.index.repeat(weights)]
    table = pd.crosstab([rows.sex, rows.race], rows.decision).to_numpy() + smoothing
    rates = table / table.sum(axis=1, keepdims=True)
    expected = max(np.log(p / q).max() for p, q in permutations(rates, 2))
    assert metrics.differential_fairness(
        decisions, sensitive_features=A, smoothing=smoothing, sample_weight=weights
    ) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (metrics.group_accuracy, accuracy_score),
        (partial(metrics.group_accuracy, label=1), recall_score),
        (partial(metrics.group_accuracy, label=0), partial(recall_score, pos_label=0)),
        (metrics.group_calibration, precision_score),
        (
            partial(metrics.group_calibration, positive_label=0),
            partial(precision_score, pos_label=0),
        ),
    ],
)
def test_per_group_measures_match_scikit_learn_alone_and_in_a_metric_frame(ours, theirs):
    frame = MetricFrame(
        metrics={"ours": ours, "theirs": theirs},
        y_true=Y,
        y_pred=PRED,
        sensitive_features=A,
        sample_params={name: {"sample_weight": WEIGHTS} for name in ("ours", "theirs")},
    )
    np.testing.assert_allclose(frame.by_group["ours"], frame.by_group["theirs"])
    assert frame.overall["ours"] == pytest.approx(frame.overall["theirs"])
    alone = ours(Y, PRED, sensitive_features=A, sample_weight=WEIGHTS)
    assert alone.to_dict() == pytest.approx(frame.by_group["theirs"].to_dict())


def test_a_group_of_negatives_in_a_metric_frame_does_not_change_the_positive_label():
    rows = {"y_true": [0, 0, 1, 0], "y_pred": [0, 0, 1, 1], "sensitive_features": [*"FFMM"]}
    with pytest.warns(UserWarning, match="y_pred is never 1"):
        frame = MetricFrame(metrics=metrics.group_calibration, **rows)
    np.testing.assert_array_equal(frame.by_group, [np.nan, 0.5])
    with pytest.raises(ValueError, match="positive_label"):
        metrics.group_calibration([1, 2], [1, 2])


@pytest.mark.parametrize(
    "convert", [list, pd.Series, pl.Series, pd.Categorical, lambda v: pd.array(v, "Int64")]
)
def test_any_kind_of_column_is_read_alike(convert):
    expected = metrics.group_accuracy(Y, PRED, sensitive_features=A.sex)
    found = metrics.group_accuracy(convert(Y), PRED > 0, sensitive_features=pl.Series(A.sex))
    np.testing.assert_array_equal(found, expected)
    assert metrics.p_rule(convert(PRED), sensitive_features=A) == metrics.p_rule(
        PRED * 1.0, sensitive_features=A
    )


@settings(derandomize=True, deadline=None, max_examples=20)
@given(cuts=st.sets(st.integers(1, 599), max_size=5))
def test_the_counts_of_any_split_give_the_measures_of_the_whole(cuts):
    parts = np.split(np.lexsort([PRED, A.race]), sorted(cuts))
    counts = _counts.total([_counts.count(Y[p], PRED[p], A.iloc[p], WEIGHTS[p]) for p in parts])
    whole = {"sensitive_features": A, "sample_weight": WEIGHTS}
    assert _shares.differential_fairness(counts, 2) == pytest.approx(
        metrics.differential_fairness(PRED, smoothing=2, **whole)
    )
    pd.testing.assert_series_equal(
        _shares.group_calibration(counts, None), metrics.group_calibration(Y, PRED, **whole)
    )


def test_rows_of_unknown_group_or_no_weight_are_left_out():
    options = {"sensitive_features": [*"FFMM", None, "X"], "sample_weight": [1, 1, 1, 1, 1, 0]}
    assert metrics.p_rule([1, 0, 1, 1, 0, 0], **options) == 0.5


def test_probable_groups_weigh_each_row_and_are_never_rounded_to_the_likeliest():
    female = np.linspace(0.1, 0.9, 600)
    groups = SoftGroups(pd.DataFrame({"F": female, "M": 1 - female}))
    found = metrics.group_accuracy(Y, PRED, sensitive_features=groups, sample_weight=WEIGHTS)
    expected = [accuracy_score(Y, PRED, sample_weight=WEIGHTS * p) for p in (female, 1 - female)]
    np.testing.assert_allclose(found, expected)
    gaps = np.cumsum(female / female.sum() - (1 - female) / (1 - female).sum())
    assert metrics.ks_statistic(female, sensitive_features=groups) == pytest.approx(-gaps.min())
    for measure in (metrics.dtw_distance, metrics.leakage):
        with pytest.raises(TypeError, match="needs each row's own group"):
            measure(female, sensitive_features=groups)


@pytest.mark.parametrize(
    "measure",
    [metrics.p_rule, metrics.differential_fairness, metrics.ks_statistic, metrics.kl_divergence],
)
def test_the_same_probabilities_for_everyone_do_not_pass_for_parity(measure):
    with pytest.raises(ValueError, match="same probabilities"):
        measure(PRED, sensitive_features=SoftGroups(np.tile([0.3, 0.7], (600, 1)), [*"FM"]))


def test_one_sided_decisions_have_defined_values():
    groups = {"sensitive_features": [*"FFMM"]}
    assert metrics.p_rule([0, 0, 1, 0], **groups) == 0
    assert metrics.p_rule([1, 1, 1, 1], **groups) == 1
    assert metrics.differential_fairness([0, 0, 1, 0], **groups) == np.inf
    with pytest.warns(UserWarning, match="0 / 0"):
        assert np.isnan(metrics.p_rule([0, 0, 0, 0], **groups))
    with pytest.warns(UserWarning, match="Every decision is 0"):
        assert metrics.differential_fairness([0, 0, 0, 0], **groups) == 0
    with pytest.warns(UserWarning, match="calibration of 'F' is NaN"):
        shares = metrics.group_calibration([1, 0, 1, 0], [0, 0, 1, 0], **groups)
    np.testing.assert_array_equal(shares, [np.nan, 1])


@pytest.mark.parametrize(
    ("y_pred", "options", "message"),
    [
        (random.random(600), {}, "y_pred holds scores"),
        (random.random((600, 2)), {}, "y_pred has 2 columns"),
        (np.arange(600) + 300, {}, "taken for scores"),
        (np.where(PRED, 1, np.nan), {}, "missing labels"),
        ([], {}, "y_pred is empty"),
        (TEXT[PRED], {}, "Name it with positive_label"),
        (PRED, {"positive_label": 2}, "2 is not one of the labels"),
        (PRED[:9], {}, "600 rows but y_pred has 9"),
        (pd.Series(PRED)[::-1], {}, "index labels of y_pred in another order"),
        (PRED, {"sensitive_features": "sex"}, "one value for each row of y_pred"),
        (PRED, {"sensitive_features": None}, "sensitive_features is None"),
        (PRED, {"sensitive_features": pd.Categorical(["F"] * 600, [*"FM"])}, "only the group 'F'"),
        (PRED, {"sample_weight": A.sex == "M"}, "only the group 'M'"),
        (PRED, {"sample_weight": -WEIGHTS}, "negative"),
    ],
)
def test_bad_input_is_refused_with_its_cause(y_pred, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        metrics.p_rule(y_pred, **{"sensitive_features": A.sex} | options)


def test_labels_spelt_in_two_ways_do_not_pass_for_mistakes():
    with pytest.raises(ValueError, match="Spell the classes"):
        metrics.group_accuracy(TEXT[Y], PRED)
    with pytest.raises(ValueError, match="Spell the classes"):
        metrics.group_accuracy(TEXT[Y], np.array([*"NY"])[PRED], sensitive_features=A)
    with pytest.warns(UserWarning, match="spell the classes"):
        metrics.group_accuracy(2 * Y - 1, PRED, sensitive_features=A)
    with pytest.warns(UserWarning, match="spell the classes"):
        metrics.group_accuracy(TEXT[Y], np.array([*"NY"])[PRED])
    assert metrics.group_accuracy([0], [1]) == 0
