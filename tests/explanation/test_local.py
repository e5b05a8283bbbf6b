"""`explain_local` against brute force from the definition."""

import numpy as np
import pandas as pd
import pytest
import shap
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import fairness_shap_ext as fse
from fairness_shap_ext.shapley import blackbox
from fairness_shap_ext.shapley.local_sampling import maleki_samples
from tests import oracle

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 6)).round(1)
GROUPS = np.where(X[:, 0] + RNG.normal(size=300) > 0.3, "F", "M")
Y = (X[:, 0] + X[:, 1] * X[:, 2] + RNG.normal(size=300) > 0).astype(int)


def tangled(x):
    return expit(x[:, 0] + 2 * x[:, 1] * x[:, 2] * x[:, 3] - np.abs(x[:, 4] + x[:, 0]))


def truth(score, rows, background, **options):
    """Each row is a contrast of its own."""
    each = np.eye(len(rows))[:, None, :]
    return oracle.shapley(lambda x: np.c_[score(x)], rows, each, background, **options)


def test_enumeration_gives_the_definition():
    e = fse.explain_local(tangled, X[:4], background=X[100:130])
    values, base = truth(tangled, X[:4], X[100:130])
    assert (e.method, e.converged, e.error_std.max()) == ("enumeration", True, 0)
    np.testing.assert_allclose(e.values, values, atol=1e-12)
    np.testing.assert_allclose(e.base_values, base, atol=1e-12)
    np.testing.assert_array_equal(e.data, X[:4])


def test_enumeration_takes_more_rows_than_it_holds_at_once():
    e = fse.explain_local(lambda x: expit(x[:, 0] * x[:, 1]), X[:, :2], method="exact")
    values, _ = truth(lambda x: expit(x[:, 0] * x[:, 1]), X[-50:, :2], X[:, :2])
    np.testing.assert_allclose(e.values[-50:], values, atol=1e-12)


@pytest.mark.parametrize("method", ["sampling", "regression"])
@pytest.mark.parametrize(("n_background", "tolerance"), [(1, 5e-3), (30, 2e-3), (280, 1e-2)])
def test_samplers_are_unbiased_with_honest_errors(method, n_background, tolerance):
    rows, background = X[:20], X[-n_background:]
    e = fse.explain_local(tangled, rows, background=background, method=method, tolerance=tolerance)
    values, _ = truth(tangled, rows, background)
    noisy = e.error_std > 1e-9
    scores = (e.values - values)[noisy] / e.error_std[noisy]
    assert e.error_std.max() <= tolerance
    assert 0.6 < np.sqrt(np.mean(scores**2)) < 1.35
    np.testing.assert_allclose(e.values[~noisy], values[~noisy], atol=1e-8)
    np.testing.assert_allclose(e.base_values + e.values.sum(axis=1), tangled(rows), atol=1e-12)


def test_walks_leave_an_ignored_feature_at_exactly_zero():
    e = fse.explain_local(tangled, X[:5], background=X, method="sampling", tolerance=0.02)
    assert not e.values[:, 5].any()


def test_regression_is_exact_where_features_meet_only_in_pairs():
    def pairwise(x):
        return 0.5 + (x[:, 0] * x[:, 1] + x[:, 2] - x[:, 3] * x[:, 5]) / 40

    e = fse.explain_local(pairwise, X[:3], background=X[50:70], method="regression")
    np.testing.assert_allclose(e.values, truth(pairwise, X[:3], X[50:70])[0], atol=1e-12)


def test_a_persons_values_depend_on_neither_company_nor_threads():
    model = HistGradientBoostingClassifier(max_iter=10).fit(X, Y)
    options = {"background": X[100:], "method": "sampling"}
    many = fse.explain_local(model, X[:60], n_jobs=2, **options)
    one = fse.explain_local(model, X[7:8], n_jobs=1, **options)
    np.testing.assert_allclose(many.values[7], one.values[0], atol=1e-13)
    assert (fse.explain_local(model, X[7:8], random_state=1, **options).values != one.values).any()


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 8), st.integers(2, 3), st.booleans())
def test_tree_kernels_give_the_definition(seed, depth, n_classes, is_forest):
    rng = np.random.default_rng(seed)
    data = np.column_stack([rng.normal(size=(200, 3)), rng.integers(5, size=200)])
    data[rng.random(data.shape) < 0.1] = np.nan
    y = (np.nansum(data, axis=1) + rng.normal(size=200)).astype(int) % n_classes
    if is_forest:
        model = RandomForestClassifier(3, max_depth=depth, random_state=0).fit(data, y)
        output, score = "probability", lambda x: model.predict_proba(x)[:, -1]
    else:
        model = HistGradientBoostingClassifier(
            max_iter=4, max_depth=depth, min_samples_leaf=3, categorical_features=[3]
        ).fit(data, y)
        output, score = "margin", lambda x: np.c_[model.decision_function(x)][:, -1]
    e = fse.explain_local(
        model, data[:9], background=data[20:45], output=output, feature_groups={"pair": [0, 1]}
    )
    values, base = truth(score, data[:9], data[20:45], players=[[0, 1], [2], [3]])
    assert e.method == "tree exact"
    np.testing.assert_allclose(e.values, values, atol=1e-9)
    np.testing.assert_allclose(e.base_values, base, atol=1e-9)


def test_margins_equal_shaps_tree_explainer():
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=20).fit(X, Y)
    rows = RNG.normal(size=(2_500, 6))
    e = fse.explain_local(model, rows, background=rows[:20] + 0.01, output="margin")
    theirs = shap.TreeExplainer(model, rows[:20] + 0.01).shap_values(rows)
    np.testing.assert_allclose(e.values, theirs, atol=1e-5)


def test_a_linear_margin_has_its_closed_form_for_either_class():
    model = LogisticRegression().fit(X, Y)
    e = fse.explain_local(model, X[:5], background=X, output="margin", positive_label=0)
    assert e.method == "linear exact"
    np.testing.assert_allclose(e.values, -model.coef_ * (X[:5] - X.mean(axis=0)), atol=1e-12)


@pytest.mark.parametrize("method", ["exact", "sampling"])
def test_versus_explains_the_difference_between_two_models(method):
    other = LogisticRegression().fit(X, Y)
    e = fse.explain_local(tangled, X[:2], background=X[50:80], versus=other, method=method)
    values, base = truth(lambda x: tangled(x) - other.predict_proba(x)[:, 1], X[:2], X[50:80])
    assert (np.abs(e.values - values) <= 4 * e.error_std + 1e-10).all()
    np.testing.assert_allclose(e.base_values, base, atol=1e-10)


@pytest.mark.parametrize("label", range(3))
def test_versus_is_exact_for_any_class_of_trees_against_a_linear_model(label):
    y = Y + (X[:, 3] > 0)
    trees, line = (
        HistGradientBoostingClassifier(max_iter=4).fit(X, y),
        LogisticRegression().fit(X, y),
    )
    options = {"background": X[50:80], "output": "margin", "positive_label": label}
    e = fse.explain_local(trees, X[:3], versus=line, **options)
    values, base = truth(
        lambda x: (trees.decision_function(x) - line.decision_function(x))[:, label],
        X[:3],
        X[50:80],
    )
    assert e.method == "tree exact and linear exact"
    np.testing.assert_allclose(e.values, values, atol=1e-10)
    np.testing.assert_allclose(e.base_values, base, atol=1e-10)


@pytest.mark.parametrize("game", ["demographic_parity", "equalized_odds", "accuracy"])
def test_the_weighted_mean_of_local_fairness_values_is_the_global_result(game):
    rows, y, groups, weights = X[:40, :5], Y[:40], GROUPS[:40], RNG.integers(4, size=40)
    options = {"sensitive_features": groups, "sample_weight": weights, "method": "exact"}
    local = fse.explain_local(tangled, rows, y, game=game, **options)
    W = oracle.game_weights(game, 2, groups, y, weights=weights)
    values, base = oracle.shapley(oracle.both_classes(tangled), rows, W, None, weights)
    np.testing.assert_allclose(np.average(local.values, 0, weights).T, values.squeeze(), atol=1e-12)
    np.testing.assert_allclose(np.average(local.base_values, 0, weights), base, atol=1e-12)


def test_a_local_fairness_value_is_the_rows_own_over_its_groups_share():
    plain = fse.explain_local(tangled, X[:40])
    fair = fse.explain_local(
        tangled, X[:40], game="demographic_parity", sensitive_features=GROUPS[:40]
    )
    women = GROUPS[:40] == "F"
    factors = np.where(women, 1 / women.mean(), -1 / (1 - women.mean()))
    np.testing.assert_allclose(fair.values, plain.values * factors[:, None], atol=1e-12)


def test_malekis_bound_sets_the_number_of_draws():
    assert maleki_samples(0.01, 0.95, 2) == 73_778  # ln(40) * 4 / 0.0002
    options = {"background": X[1:2] + 9, "method": "sampling", "tolerance": 1}
    e = fse.explain_local(tangled, X[:1], max_error=0.05, confidence=0.9, **options)
    assert 2_397 <= (e.n_evals - 2) / 10 < 2_397 + 128
    assert np.abs(e.values - truth(tangled, X[:1], X[1:2] + 9)[0]).max() < 0.05


def test_running_out_of_evaluations_warns():
    with pytest.warns(UserWarning, match="Sampling stopped at max_evals=5,000"):
        e = fse.explain_local(tangled, X[:2], background=X, max_evals=5_000)
    assert not e.converged
    assert e.n_evals <= 5_000


def test_shaps_plots_take_the_result_of_a_mixed_frame():
    frame = pd.DataFrame({"age": X[:30, 0], "job": GROUPS[:30], "band": np.arange(30) % 3})
    options = {"game": "demographic_parity", "sensitive_features": np.arange(30) % 3}

    def model(rows):
        return expit(rows["age"] + (rows["job"] == "F"))

    e, fair = fse.explain_local(model, frame), fse.explain_local(model, frame, **options)
    assert e.data[0].tolist() == frame.iloc[0].tolist()
    assert fair.output_names == ["0 - rest", "1 - rest", "2 - rest"]
    shap.plots.waterfall(e[0], show=False)
    shap.plots.waterfall(fair[0, :, 1], show=False)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (X[0], {"background": X}, "table even for one person"),
        (X[:1], {}, "compared with itself"),
        (X[:2], {"max_error": 0.1, "output": "margin"}, "known range"),
        (X[:2], {"max_error": 1e-4, "method": "sampling"}, "is too few"),
        (X, {"method": "exact", "max_evals": 10_000}, "too large to finish"),
        (X[:2], {"game": "demographic_parity"}, "Pass sensitive_features"),
        (X[:2], {"reference": "F"}, "does nothing without a game"),
        (X[:2], {"sample_weight": [1, 2, 3]}, "has 3 rows but rows has 2"),
        (X[:2], {"background": X[:, :2]}, "2 columns but rows has 6"),
        (X[:2], {"sensitive_features": "X"}, "names 'X', which is not a column of rows"),
    ],
)
def test_bad_input_is_named(rows, options, message):
    with pytest.raises(ValueError, match=message):
        fse.explain_local(tangled, rows, **options)


def test_a_models_own_error_arrives_as_it_was_raised():
    def model(_):
        raise ValueError("X has 6 features")

    with pytest.raises(ValueError, match=r"^X has 6 features"):
        fse.explain_local(model, X)


def test_times_are_shown_as_times():
    frame = pd.DataFrame({"age": [0.1, 0.4], "day": pd.to_datetime(["2020-01-01", "2021-01-01"])})
    e = fse.explain_local(lambda rows: rows["age"], frame)
    assert e.data[1].tolist() == [0.4, pd.Timestamp("2021-01-01")]


def test_a_served_model_stops_at_its_budget_and_goes_on_when_it_is_raised():
    served = fse.RemoteModel(tangled, budget=3_000)
    options = {"background": X, "method": "sampling", "tolerance": 2e-3}
    with pytest.warns(UserWarning, match="stopped at the RemoteModel's budget") as caught:
        early = fse.explain_local(served, X[:1], **options)
    assert (len(caught), early.converged) == (1, False)
    assert served.n_sent <= 3_000
    assert (np.abs(early.values - truth(tangled, X[:1], X)[0]) <= 4 * early.error_std).all()
    served.budget = None
    late, direct = (fse.explain_local(model, X[:1], **options) for model in (served, tangled))
    np.testing.assert_array_equal(late.values, direct.values)


def test_a_served_models_garbled_reply_is_not_paid_for_twice():
    sizes = []

    def service(rows):
        sizes.append(len(rows))
        return tangled(rows) * (np.nan if len(rows) > 200 else 1)

    with pytest.raises(ValueError, match="missing or infinite"):
        fse.explain_local(fse.RemoteModel(service, budget=20_000), X[:1], background=X)
    assert sum(size > 200 for size in sizes) == 1


def test_regression_gives_the_same_values_in_batches_smaller_than_one_draw(monkeypatch):
    options = {"background": X[:5], "method": "regression", "tolerance": 0.05}
    whole = fse.explain_local(tangled, X[10:12], **options)
    monkeypatch.setattr(blackbox, "_BATCH_VALUES", 4 * X.shape[1])
    np.testing.assert_allclose(fse.explain_local(tangled, X[10:12], **options).values, whole.values)


@pytest.mark.parametrize("game", ["demographic_parity", "equalized_odds"])
def test_global_regression_agrees_with_the_definition(game):
    options = {"sensitive_features": GROUPS[:60], "game": game, "tolerance": 1e-3}
    e = fse.explain(tangled, X[:60], Y[:60], method="regression", **options)
    W = oracle.game_weights(game, 2, GROUPS[:60], Y[:60])
    values, _ = oracle.shapley(oracle.both_classes(tangled), X[:60], W)
    assert e.method == "regression"
    assert (np.abs(e.values - values) <= 4 * e.std_error).all()
    np.testing.assert_allclose(e.values.sum(axis=1), e.total, atol=1e-12)
