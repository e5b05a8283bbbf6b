from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import polars as pl
import pytest
import shap
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, ndtr
from sklearn.linear_model import LogisticRegression

import fairness_shap_ext as fse
from tests.oracle import both_classes, game_weights


def conditional(model, X, y=None, **options):
    return fse.explain(model, X, y, marginalization="conditional", progress=False, **options)


def shapley(worth, n):
    """From the definition; `worth` takes a list of players, and gives one number per contrast."""
    known = {S: worth(list(S)) for k in range(n + 1) for S in combinations(range(n), k)}
    return np.transpose(
        [
            sum(
                (known[tuple(sorted((*S, j)))] - v) / (n * comb(n - 1, len(S)))
                for S, v in known.items()
                if j not in S
            )
            for j in range(n)
        ]
    )


def by_exact_conditioning(outputs, X, W, background=None, weights=None, players=None):
    background = X if background is None else background
    players = players or [[column] for column in range(X.shape[1])]

    def worth(S):
        on = [column for player in S for column in players[player]]
        alike = (X[:, None, on] == background[None, :, on]).all(axis=2)
        alike = alike * (1.0 if weights is None else weights)
        return np.einsum("ikc,ik->c", W, alike @ outputs(background) / alike.sum(1)[:, None])

    return shapley(worth, len(players))


def discrete(n=240, seed=0):
    rng = np.random.default_rng(seed)
    groups = rng.integers(3, size=n)
    first = (rng.random(n) < 0.2 + 0.3 * groups) * 1
    X = np.column_stack([first, first + rng.integers(2, size=n), rng.integers(3, size=(n, 2))])
    return X, rng.integers(2, size=n), groups


def score(rows):
    rows = np.asarray(rows, float)
    return expit(rows[:, 1] * (rows[:, 2] - 0.5) - 0.3 * rows[:, 3])


def gaussian(n, p, correlation, seed=0):
    rng = np.random.default_rng(seed)
    covariance = correlation ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    X = rng.multivariate_normal(np.zeros(p), covariance, n)
    return X, X[:, 0] + X[:, p // 2] + rng.normal(size=n) > 0, covariance


def closed_form(X, groups, covariance, slopes, link=lambda mean, variance: mean):
    W = game_weights("demographic_parity", 2, groups)[:, 1]

    def worth(S):
        shared = covariance[S] @ slopes
        own = np.linalg.solve(covariance[np.ix_(S, S)], shared)
        return link(X[:, S] @ own, slopes @ covariance @ slopes - own @ shared) @ W

    return shapley(worth, len(slopes))


def assert_sums(e):
    np.testing.assert_allclose(e.base_values + e.values.sum(axis=1), e.total, atol=1e-11)


@pytest.mark.parametrize(
    "game",
    [
        "demographic_parity",
        "equalized_odds",
        "equal_opportunity",
        "conditional_demographic_parity",
        "accuracy",
    ],
)
@pytest.mark.parametrize("output", ["probability", "decision"])
def test_small_discrete_data_is_conditioned_on_exactly(game, output):
    X, y, groups = discrete()
    weights = np.random.default_rng(1).uniform(0.2, 3, len(X))
    controls = X[:, 3] > 0 if game.startswith("conditional") else None
    options = {"control_features": controls, "sample_weight": weights, "output": output}
    e = conditional(score, X, y, sensitive_features=groups, game=game, **options)
    outputs = both_classes(score if output == "probability" else lambda x: 1.0 * (score(x) > 0.5))
    W = game_weights(game, 2, groups, y, controls, weights)
    np.testing.assert_allclose(
        e.values, by_exact_conditioning(outputs, X, W, X, weights), atol=1e-12
    )
    assert e.method == "conditional enumeration"
    assert not e.std_error.any()
    assert_sums(e)


@given(st.integers(0, 10_000), st.integers(30, 80))
def test_any_small_table_is_conditioned_on_exactly_by_groups_of_columns(seed, n):
    X, _, groups = discrete(n, seed)
    e = conditional(score, X, sensitive_features=groups, feature_groups={"both": [0, 2]})
    W = game_weights("demographic_parity", 2, groups)
    expected = by_exact_conditioning(both_classes(score), X, W, players=[[0, 2], [1], [3]])
    np.testing.assert_allclose(e.values, expected, atol=1e-12)


@pytest.mark.parametrize("method", ["exact", "sampling"])
@pytest.mark.parametrize("apart", [False, True])
def test_both_methods_agree_with_exact_conditioning_on_any_background(method, apart):
    X, _, groups = discrete()
    background = discrete(900, seed=5)[0] if apart else None
    e = conditional(
        score, X, sensitive_features=groups, background=background, method=method, tolerance=1e-3
    )
    W = game_weights("demographic_parity", 2, groups)
    expected = by_exact_conditioning(both_classes(score), X, W, background)
    assert (np.abs(e.values - expected) <= 4 * e.std_error + 1e-12).all()
    assert e.std_error.any() == (method == "sampling")


def test_a_linear_model_on_ten_correlated_gaussians_matches_the_closed_form():
    X, groups, covariance = gaussian(5_000, 10, 0.8)
    slopes = np.resize([0.5, -0.3, 0.4, 0, 0.6], 10)
    model = fse.adapt(lambda rows: rows @ slopes, returns="margins")
    e = conditional(model, X, sensitive_features=groups, tolerance=2e-3)
    assert np.abs(e.values - closed_form(X, groups, covariance, slopes)).max() < 0.01 * -e.total[0]
    assert e.method == "conditional sampling on adjusted matches"
    assert_sums(e)


def test_a_probit_model_on_correlated_gaussians_matches_the_closed_form():
    X, groups, covariance = gaussian(5_000, 8, 0.8)
    slopes = np.resize([0.5, -0.3, 0.4, 0, 0.6], 8)
    e = conditional(lambda rows: ndtr(rows @ slopes), X, sensitive_features=groups)
    expected = closed_form(X, groups, covariance, slopes, lambda m, v: ndtr(m / np.sqrt(1 + v)))
    assert np.abs(e.values - expected).max() < 0.015 * -e.total[0]


def test_too_many_players_to_enumerate_still_match_the_closed_form():
    X, groups, covariance = gaussian(4_000, 4, 0.7)
    slopes = np.array([0, 0.5, 0.3, -0.2])
    wide = np.hstack([X, np.random.default_rng(3).normal(size=(len(X), 12))])
    model = fse.adapt(lambda rows: rows[:, :4] @ slopes, returns="margins")
    e = conditional(model, wide, sensitive_features=groups, tolerance=3e-3)
    expected = np.append(closed_form(X, groups, covariance, slopes), np.zeros(12))
    np.testing.assert_allclose(e.values[0], expected, atol=0.02)
    assert_sums(e)


@pytest.mark.parametrize("case", ["plain", "weighted", "background", "many rows"])
def test_independent_features_get_their_marginal_values(case):
    rng = np.random.default_rng(0)
    n = 50_000 if case == "many rows" else 8_000

    def draw():
        return np.column_stack([rng.normal(size=(n, 3)), rng.integers(4, size=n)])

    X = draw()
    options = {"sensitive_features": X[:, 1] + X[:, 2] + rng.normal(size=n) > 0, "tolerance": 1e-3}
    if case == "weighted":
        options["sample_weight"] = np.where(X[:, 1] > 0, 3, 1) * (rng.random(n) < 0.9)
    if case == "background":
        options["background"] = draw() + np.array([0, 0.5, 0, 0])
    e, marginal = conditional(score, X, **options), fse.explain(score, X, **options)
    np.testing.assert_allclose(e.values, marginal.values, atol=0.006)
    np.testing.assert_allclose(e.total, marginal.total, atol=1e-12)
    assert_sums(e)


def test_dependence_that_no_regression_sees_is_found_by_matching():
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(1_500, 2))
    table = np.column_stack([bits, bits[:, 0] ^ bits[:, 1]])
    groups = table[:, 2] ^ (rng.random(len(table)) < 0.1)
    X = np.column_stack([table, rng.normal(size=len(table))])

    def model(rows):
        return 0.2 + 0.5 * rows[:, 2]

    e = conditional(model, X, sensitive_features=groups, tolerance=3e-3)
    W = game_weights("demographic_parity", 2, groups)
    expected = np.append(by_exact_conditioning(both_classes(model), table, W), 0)
    assert expected[0] < -0.06
    np.testing.assert_allclose(e.values[0], expected, atol=0.012)


def test_standard_errors_match_the_spread_between_seeds():
    X, groups, _ = gaussian(400, 4, 0.6)
    runs = [
        conditional(score, X, sensitive_features=groups, tolerance=4e-3, random_state=seed)
        for seed in range(24)
    ]
    spread = np.var([e.values for e in runs], axis=0, ddof=1).mean()
    assert 0.75 < np.sqrt(spread / np.mean([e.std_error**2 for e in runs])) < 1.3
    assert all(e.converged and e.std_error.max() <= 4e-3 for e in runs)


def test_sampling_stops_at_max_evals_and_says_so():
    X, groups, _ = gaussian(400, 4, 0.6)
    calls = []

    def counted(rows):
        calls.append(len(rows))
        return score(rows)

    with pytest.warns(UserWarning, match="max_evals=9,000"):
        e = conditional(counted, X, sensitive_features=groups, max_evals=9_000)
    assert not e.converged
    assert e.n_evals <= 9_000
    assert 0 <= sum(calls) - e.n_evals < 600  # the model is also tried out once
    assert_sums(e)
    with pytest.raises(ValueError, match="too few"):
        conditional(score, X, sensitive_features=groups, max_evals=500)


@pytest.fixture(scope="module")
def applicants():
    rng = np.random.default_rng(0)
    n = 2_000
    sex = rng.choice(["F", "M"], n)
    hours = rng.normal(35 + 8 * (sex == "M"), 5)
    X = pd.DataFrame(
        {
            "sex": sex,
            "hours": hours,
            "savings": rng.normal(size=n),
            "job": np.where(rng.random(n) < 0.1, None, np.where(hours > 40, "site", "desk")),
            "commute": np.where(rng.random(n) < 0.2, np.nan, hours + rng.normal(0, 3, n)),
            "y": (hours + rng.normal(0, 5, n) > 40) * 1,
            "w": rng.uniform(1, 2, n),
        }
    )
    return X, LogisticRegression().fit(X[["hours", "savings"]], X["y"])


def test_unread_columns_play_unless_they_were_named(applicants):
    X, model = applicants
    options = {"sample_weight": "w", "tolerance": 2e-3}
    named = conditional(model, X, "y", sensitive_features="sex", **options)
    assert named.feature_names == ["hours", "savings", "job", "commute"]
    e = conditional(model, X, "y", sensitive_features=X["sex"], **options)
    values = dict(zip(e.feature_names, e.values[0] / e.total[0], strict=True))
    assert min(values["sex"], values["job"], values["commute"]) > 0.08
    assert abs(values["savings"]) < 0.02


def test_every_kind_of_table_gives_the_same_values(applicants):
    X = applicants[0][["hours", "savings", "job", "commute"]]
    options = {"sensitive_features": applicants[0]["sex"].to_numpy(), "tolerance": 5e-3}

    def model(rows):
        hours = rows[:, 0] if isinstance(rows, np.ndarray) else rows["hours"]
        return expit(np.asarray(hours, float) / 5 - 8)

    expected = conditional(model, X, **options).values
    nullable = X.astype({"job": "category", "commute": "Float64"})
    for table in (pl.from_pandas(X), X.to_numpy(), nullable):
        np.testing.assert_allclose(conditional(model, table, **options).values, expected, atol=1e-6)


def test_identifiers_get_nothing_and_take_nothing_from_the_rest(applicants):
    X, model = applicants
    X = X[["sex", "hours", "savings"]].sort_values("sex")
    options = {"sensitive_features": "sex", "tolerance": 2e-3}
    e = conditional(model, X.assign(name=X.index.astype(str), row=range(len(X))), **options)
    assert "not conditioned on: 'name', 'row'" in e.method
    np.testing.assert_allclose(e.values[0, 2:], 0, atol=1e-9)
    np.testing.assert_allclose(e.values[:, :2], conditional(model, X, **options).values, atol=0.008)


@pytest.mark.parametrize("dtype", [str, int])
def test_a_postcode_is_credited_only_where_it_is_a_proxy(dtype):
    rng = np.random.default_rng(0)
    postcode, unrelated = rng.integers(200, size=(2, 6_000))
    wealth = rng.normal(size=200)[postcode]
    X = pd.DataFrame({"income": wealth + rng.normal(0, 0.3, 6_000)})
    X = X.assign(postcode=postcode.astype(dtype), unrelated=unrelated.astype(dtype))
    X = X.assign(**{f"noise {j}": rng.normal(size=6_000) for j in range(3)})
    e = conditional(lambda x: expit(x["income"]), X, sensitive_features=wealth > 0, tolerance=2e-3)
    np.testing.assert_allclose(e.values[0, :3] / e.total[0], [0.5, 0.5, 0], atol=0.04)


def test_awkward_columns_are_taken(applicants):
    X, model = applicants
    n = len(X)
    X = X[["sex", "hours", "savings"]].assign(
        born=pd.Timestamp("1990-01-01", tz="UTC") + pd.to_timedelta(X["hours"], "D"),
        empty=np.nan,
        constant=3.5,
        huge=np.where(X["savings"] > 2, np.inf, X["savings"] * 1e300),
        lists=[[k % 2] for k in range(n)],
        flag=pd.array([True, None, False, True] * (n // 4)),
    )
    e = conditional(model, X, sensitive_features="sex", tolerance=3e-3)
    shares = dict(zip(e.feature_names, e.values[0] / e.total[0], strict=True))
    assert shares["born"] == pytest.approx(shares["hours"], abs=0.04)
    assert abs(shares["empty"]) + abs(shares["constant"]) + abs(shares["lists"]) < 1e-8
    assert_sums(e)


def test_a_lone_player_takes_the_whole_gap():
    X, groups, _ = gaussian(300, 1, 0.5)
    e = conditional(lambda rows: expit(rows[:, 0]), X, sensitive_features=groups)
    np.testing.assert_allclose(e.values[:, 0], e.total)


def test_trees_of_three_classes_give_the_same_values_on_any_threads_and_as_a_black_box():
    X, groups, _ = gaussian(1_500, 4, 0.6)
    model = xgboost.XGBClassifier(n_estimators=5, max_depth=3, n_jobs=1)
    model.fit(X, np.digitize(X[:, 1] + X[:, 2], [-1, 1]))
    options = {"sensitive_features": groups, "tolerance": 3e-3}
    one, two = (conditional(model, X, n_jobs=n_jobs, **options) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.values, two.values)
    opaque = conditional(lambda rows: model.predict_proba(rows), X, **options)
    np.testing.assert_allclose(one.values, opaque.values, atol=1e-5)
    assert_sums(one)


def test_compare_and_shap_explain_conditionally_too(applicants):
    X, model = applicants
    X = X[["sex", "hours", "savings", "commute", "y"]]
    other = LogisticRegression().fit(X[["savings"]], X["y"])
    options = {"sensitive_features": "sex", "marginalization": "conditional", "tolerance": 2e-3}
    alone = fse.explain(model, X, "y", **options)
    r = fse.compare(model, other, X, "y", **options)
    np.testing.assert_allclose(r.original.values, alone.values, atol=0.008)
    np.testing.assert_allclose(r.original.values + r.perturbation.values, r.corrected.values)
    assert_sums(r.accuracy.corrected)
    explainer = shap.Explainer(model, X, game="demographic_parity", **options)
    np.testing.assert_array_equal(explainer(X, "y").values, alone.values)


def test_a_model_that_reads_the_group_has_it_as_a_player():
    from fairlearn.postprocessing import ThresholdOptimizer

    X, _, groups = discrete()
    y = (np.random.default_rng(0).random(len(X)) < score(X)) * 1
    model = ThresholdOptimizer(estimator=LogisticRegression())
    model.fit(X, y, sensitive_features=groups)
    e = conditional(model, X, y, sensitive_features=groups, game="accuracy")

    def outputs(rows):
        return model._pmf_predict(rows[:, :4], sensitive_features=rows[:, 4])

    W = game_weights("accuracy", 2, groups, y)
    expected = by_exact_conditioning(outputs, np.column_stack([X, groups]), W)
    np.testing.assert_allclose(e.values, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((300, 4), {"method": "exact"}, "'x0' has 300 distinct values"),
        ((300, 4), {"method": "regression"}, "needs marginalization='marginal'"),
        ((300, 4), {"confidence": 0.9}, "needs marginalization='marginal'"),
        ((300, 101), {}, "at most 100 players"),
        ((30, 20), {}, "30 background rows are too few"),
        ((300, 4), {"sample_weight": 2.0 ** np.arange(300)}, "their weights make worth 3"),
        ((300, 4), {"marginalization": "causal"}, "'causal' is not known"),
    ],
)
def test_what_cannot_be_done_is_refused(shape, options, message):
    X, groups, _ = gaussian(*shape, 0.5)
    options = {"marginalization": "conditional"} | options
    with pytest.raises(ValueError, match=message):
        fse.explain(score, X, sensitive_features=groups, **options)


@pytest.mark.parametrize("n_rows", [12, 16, 40])
def test_a_tiny_continuous_table_is_not_taken_for_a_discrete_one(n_rows):
    """Each row would match only itself, and an unrelated column would get half of the gap."""
    random, groups = np.random.default_rng(0), np.arange(n_rows) % 2
    X = random.normal(size=(n_rows, 2)) + np.outer(groups, [4, 0])
    options = {"sensitive_features": groups, "tolerance": 5e-3}
    e = conditional(lambda rows: expit(rows[:, 0] - 2), X, **options)
    assert "adjusted matches" in e.method
    assert e.values[0, 0] / e.total[0] > 0.8
    with pytest.raises(ValueError, match="so few rows share one"):
        conditional(lambda rows: expit(rows[:, 0]), X, method="exact", **options)


def test_rows_that_the_background_lacks_are_estimated_but_not_called_exact():
    X, _, groups = discrete()
    options = {"sensitive_features": groups, "background": X[X[:, 3] < 2], "tolerance": 5e-3}
    with pytest.raises(ValueError, match="no background row has"):
        conditional(score, X, method="exact", **options)
    e = conditional(score, X, **options)
    assert "adjusted matches" in e.method
    assert_sums(e)


@pytest.mark.parametrize("level", [0, 1, 95, float("nan"), "0.9", True])
def test_a_confidence_level_lies_strictly_between_0_and_1(level):
    X, _, groups = discrete()
    with pytest.raises((TypeError, ValueError), match="strictly between 0 and 1"):
        fse.explain(score, X, sensitive_features=groups, confidence=level)
