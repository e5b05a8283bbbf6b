"""The tables equal fairlearn's and SciPy's figures, and their intervals cover."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy import stats
from sklearn.metrics import accuracy_score, precision_score

import fairness_shap_ext as fse

RATES = {
    "selection_rate": metrics.selection_rate,
    "true_positive_rate": metrics.true_positive_rate,
    "false_positive_rate": metrics.false_positive_rate,
    "accuracy": accuracy_score,
    "precision": precision_score,
}


def decisions(groups, decided, y=None, **options):
    X = pd.DataFrame({"decided": decided})
    return fse.audit(None, X, y, sensitive_features=groups, scores="decided", **options)


def counted(**groups):
    """From each group's (favoured, rows)."""
    names = [name for name, (_, rows) in groups.items() for _ in range(rows)]
    return names, [int(row < k) for k, rows in groups.values() for row in range(rows)]


def by_name(disparity):
    return {group.name: group for group in disparity.groups}


@pytest.mark.parametrize("weighted", [False, True])
def test_rates_of_each_column_and_intersection_equal_fairlearns(loans, weighted):
    weights = np.random.default_rng(0).gamma(2, size=len(loans.X)) if weighted else None
    given = {"sensitive_features": ["region", "sex"], "sample_weight": weights, "min_count": 1}
    found = loans.measure(**given).to_frame()
    assert list(found["by"].unique()) == ["region", "sex", "region and sex"]
    for title, ours in found.groupby("by"):
        theirs = metrics.MetricFrame(
            metrics=RATES,
            y_true=loans.y,
            y_pred=loans.decided,
            sensitive_features=loans.X[title.split(" and ")].astype(str),
            sample_params={name: {"sample_weight": weights} for name in RATES},
        ).by_group
        assert ours[list(RATES)].to_numpy() == approx(theirs.to_numpy(), abs=1e-12)


def test_a_models_gaps_and_ratio_equal_fairlearns(loans, full):
    given = {"y_true": loans.y, "y_pred": loans.decided, "sensitive_features": loans.X["sex"]}
    assert full.largest_gap == approx(metrics.demographic_parity_difference(**given))
    assert full.to_frame()["impact_ratio"].min() == approx(
        metrics.demographic_parity_ratio(**given)
    )
    means = pd.Series(loans.p).groupby(loans.X["sex"]).mean()
    assert list(full.to_frame()["mean_score"]) == approx(list(means))
    given["sensitive_features"] = loans.X["region"]
    for game in ("demographic_parity", "equalized_odds", "equal_opportunity"):
        found = loans.measure(game=game, sensitive_features="region")
        assert found.largest_gap == approx(getattr(metrics, f"{game}_difference")(**given))


def test_the_gap_within_controls_is_the_widest_of_any_stratum(loans):
    found = loans.measure(game="conditional_demographic_parity", control_features="region")
    rates = pd.Series(loans.decided).groupby([loans.X["region"], loans.X["sex"]]).mean().unstack()
    gaps = (rates["Male"] - rates["Female"]).abs()
    assert found.largest_gap == approx(gaps.max())
    assert found.game_gap.stratum == f"region = {gaps.idxmax()}"


@given(st.integers(5, 400), st.integers(5, 400), st.floats(0.01, 1), st.floats(0.01, 1))
def test_tests_and_intervals_equal_scipys(n_a, n_b, rate_a, rate_b):
    k_a, k_b = int(np.ceil(rate_a * n_a)), int(np.ceil(rate_b * n_b))
    found = decisions(*counted(a=(k_a, n_a), b=(k_b, n_b)), reference="b", confidence=0.9)
    a = found.disparities[0].groups[0]
    assert (a.selected, a.count) == (k_a, n_a)
    assert a.p_value == approx(stats.fisher_exact([[k_a, n_a - k_a], [k_b, n_b - k_b]]).pvalue)
    wilson = stats.binomtest(k_a, n_a).proportion_ci(0.9, "wilson")
    assert (a.selection_rate.low, a.selection_rate.high) == approx(tuple(wilson))
    risk = stats.contingency.relative_risk(k_a, n_a, k_b, n_b)
    ratio = (risk.relative_risk, *risk.confidence_interval(0.9))
    assert tuple(vars(a.impact_ratio).values()) == approx(ratio, abs=1e-7)


def test_the_interval_of_a_gap_joins_the_two_wilson_intervals():
    found = decisions(*counted(a=(56, 70), b=(48, 80)), reference="b")
    a, b = (stats.binomtest(*c).proportion_ci(method="wilson") for c in ((56, 70), (48, 80)))
    expected = 0.2 - np.hypot(0.8 - a.low, b.high - 0.6), 0.2 + np.hypot(a.high - 0.8, 0.6 - b.low)
    for gap in (found.disparities[0].groups[0].difference, found.selection_gap.size):
        assert (gap.low, gap.high) == approx(expected)


def test_the_test_across_groups_is_pearsons_and_absent_where_it_is_invalid():
    found = decisions(*counted(a=(30, 100), b=(45, 120), c=(20, 90)))
    pearson = stats.chi2_contingency([[30, 70], [45, 75], [20, 70]], correction=False)
    assert found.disparities[0].p_value == approx(pearson.pvalue)
    assert decisions(*counted(a=(1, 20), b=(2, 20), c=(0, 20))).disparities[0].p_value is None


@pytest.mark.parametrize("shift", [0, 1e9])
def test_the_standardised_difference_follows_from_students_t(loans, shift):
    found = loans.measure(scores=100 * loans.p + shift, threshold=50 + shift)
    women, men = (loans.p[loans.X["sex"] == sex] for sex in ("Female", "Male"))
    d = stats.ttest_ind(women, men).statistic * np.sqrt(1 / len(women) + 1 / len(men))
    assert found.disparities[0].groups[0].standardized_mean_difference == approx(d)


def test_a_small_group_is_marked_and_counts_but_is_no_yardstick():
    data = counted(a=(200, 500), b=(250, 500), c=(9, 10))
    found = decisions(*data)
    groups = by_name(found.disparities[0])
    assert [group.small for group in groups.values()] == [False, False, True]
    assert (found.disparities[0].reference, groups["c"].impact_ratio.value) == ("b", approx(1.8))
    assert (found.selection_gap.size.value, found.largest_gap) == approx((0.1, 0.5))
    assert "With small groups counted, the widest gap is 50.0 points" in " ".join(
        repr(found).split()
    )
    assert decisions(*data, min_share=0).disparities[0].reference == "c"


def test_nobody_selected_gives_a_ratio_of_zero_or_none():
    ratio = decisions(*counted(a=(0, 20), b=(10, 20))).disparities[0].groups[0].impact_ratio
    assert ratio.value == ratio.low == 0 < ratio.high
    found = decisions(*counted(a=(0, 20), b=(0, 20)))
    assert [group.impact_ratio for group in found.disparities[0].groups] == [None, None]
    assert found.largest_gap == 0
    assert "cannot tell it from sampling noise" in " ".join(repr(found).split())


def test_a_row_unknown_in_one_column_still_counts_in_the_other(loans):
    X = loans.X.assign(region=loans.X["region"].mask(loans.X.index < 100))
    found = loans.measure(X=X, sensitive_features=["region", "sex"])
    assert [disparity.n_unknown for disparity in found.disparities] == [100, 0, 100]
    assert [sum(g.count for g in d.groups) for d in found.disparities] == [2_900, 3_000, 2_900]


def test_a_named_intersection_is_the_reference_of_each_table(loans):
    measure = partial(loans.measure, sensitive_features=["region", "sex"])
    found = measure(reference=("W", "Female"))
    assert [d.reference for d in found.disparities] == ["W", "Female", "W / Female"]
    assert [d.reference_is_named for d in measure(reference="Female").disparities] == [0, 1, 0]
    with pytest.raises(ValueError, match="reference 'X' is not one of the groups"):
        measure(reference="X")


def test_intersections_that_would_read_alike_stay_distinct():
    columns = pd.DataFrame({"u": ["a / b", "a"] * 10, "v": ["c", "b / c"] * 10})
    assert len(by_name(decisions(columns, [0, 1] * 10).disparities[-1])) == 2


def test_whole_weights_give_the_rates_of_repeated_rows(loans):
    weights = np.random.default_rng(0).integers(4, size=len(loans.X))
    rows = np.repeat(np.arange(len(weights)), weights)
    repeated = decisions(loans.X["sex"].to_numpy()[rows], loans.decided[rows])
    assert loans.measure(sample_weight=weights).largest_gap == approx(repeated.largest_gap)


def test_whole_weights_make_the_same_groups_small_as_repeated_rows():
    groups, decided = map(np.array, counted(a=(200, 500), b=(250, 500), c=(9, 10)))
    weights = np.where(groups == "c", 30, 1)
    weighted = decisions(groups, decided, sample_weight=weights).to_frame()
    repeated = decisions(groups.repeat(weights), decided.repeat(weights)).to_frame()
    same = ["share", "small", "reference", "impact_ratio"]
    pd.testing.assert_frame_equal(weighted[same], repeated[same])


def test_rows_that_lack_a_control_are_counted(loans):
    regions = loans.X["region"].mask(loans.X.index < 70)
    found = loans.measure(game="conditional_demographic_parity", control_features=regions)
    assert found.notes == ["Rows that lack a control, and so are in no stratum: 70."]


def test_a_group_with_no_favourable_label_is_named_and_the_others_stand(loans):
    y = loans.y.where(loans.X["region"] != "Z", 0)
    with pytest.warns(UserWarning, match="No rows for .*Z"):
        found = loans.measure(y=y, game="equal_opportunity", sensitive_features="region")
    assert [rate.rate is None for rate in found.game_rates] == [False] * 4 + [True]
    rates = pd.Series(loans.decided)[y == 1].groupby(loans.X["region"]).mean()
    assert found.largest_gap == approx(np.ptp(rates))
    assert "Not compared, for having fewer than 5 rows: Z among" in " ".join(repr(found).split())


def test_certain_membership_gives_the_figures_of_labels(loans):
    soft = loans.measure(sensitive_features=fse.SoftGroups(pd.get_dummies(loans.X["sex"])))
    ours, hard = (a.to_frame().drop(columns=["by", "p_value"]) for a in (soft, loans.measure()))
    pd.testing.assert_frame_equal(ours, hard)
    assert "unbiased if those probabilities are calibrated" in " ".join(repr(soft).split())


@pytest.mark.parametrize("kind", ["soft", "weighted"])
def test_intervals_cover_and_tests_keep_their_level(kind):
    """Under no true gap. Groups share rows, or weights go with the outcome."""
    rng, covered, rejected = np.random.default_rng(0), [], []
    for _ in range(200):
        decided, chance = 1 * (rng.random(400) < 0.3), rng.beta(2, 2, 400)
        if kind == "soft":
            groups, weights = (
                fse.SoftGroups(np.column_stack([chance, 1 - chance]), ["a", "b"]),
                None,
            )
        else:
            groups, weights = np.where(chance < 0.4, "a", "b"), rng.gamma(4 + 8 * decided)
        found = decisions(groups, decided, sample_weight=weights, reference="b", confidence=0.8)
        a = found.disparities[0].groups[0]
        covered.append(
            [a.difference.low < 0 < a.difference.high, a.impact_ratio.low < 1 < a.impact_ratio.high]
        )
        rejected.append(a.p_value < 0.2)
    assert np.mean(covered, axis=0) == approx(0.8, abs=0.08)
    assert 0.1 < np.mean(rejected) < 0.27


def test_the_widest_of_many_gaps_is_not_taken_for_real_by_chance():
    rng, groups = np.random.default_rng(0), np.arange(800) % 8
    found = [decisions(groups, 1 * (rng.random(800) < 0.4)) for _ in range(40)]
    assert sum(audit.selection_gap.size.low > 0 for audit in found) <= 4
