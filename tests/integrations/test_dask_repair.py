import pickle

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

import fairness_shap_ext as fse
from fairness_shap_ext import PerturbationMitigator, metrics

dd = pytest.importorskip("dask.dataframe")

from fairness_shap_ext.integrations.dask import partitions, repairing  # noqa: E402
from tests.integrations.dask_rows import (  # noqa: E402
    FEATURES,
    applicants,
    assert_within_error,
    in_pieces,
    never_computed,
    partitioned,
)

ROWS, TRAIN = applicants(30_000), applicants(1_000, seed=1)
SPLIT = partitioned(ROWS)
LINEAR = LogisticRegression().fit(TRAIN[FEATURES], TRAIN.y)
# The score says much of the group, so a blind repair is as costly in memory.
costly = pytest.mark.filterwarnings("ignore:To meet .* the repair kept only")


@pytest.fixture
def small_sample(monkeypatch):
    """Its own gap is off by about the whole bound, so only the passes over all rows can meet it."""
    monkeypatch.setattr(repairing, "SAMPLE_ROWS", 3_000)


@pytest.fixture(scope="module")
def fitted():
    return PerturbationMitigator(LINEAR).fit(ROWS[::10], "y", sensitive_features="sex")


def fit_both(options, model=LINEAR, y="y", **given):
    given.setdefault("sensitive_features", "sex")
    return [PerturbationMitigator(model, **options).fit(X, y, **given) for X in (SPLIT, ROWS)]


def by_sex(m, measure, weighted=False):
    known = ROWS.dropna()
    weights = {"sample_weight": known.weight} if weighted else None
    given = {"y_true": known.y, "y_pred": m.predict(known, sensitive_features="sex")}
    return MetricFrame(
        metrics=measure, **given, sensitive_features=known.sex, sample_params=weights
    )


def accuracy(m, y="y"):
    return np.mean(m.predict(ROWS, sensitive_features="sex") == ROWS[y])


@pytest.mark.parametrize("given", [{}, {"sample_weight": "weight", "control_features": "region"}])
def test_rows_that_fit_in_the_sample_give_the_very_same_repair(given):
    ours, theirs = fit_both({}, **given)
    assert (ours.gap_, ours.features_read_) == (theirs.gap_, theirs.features_read_)
    np.testing.assert_array_equal(ours.predict_proba(ROWS), theirs.predict_proba(ROWS))


@pytest.mark.parametrize(
    ("options", "weighted", "measures"),
    [
        ({}, False, [selection_rate]),
        ({"bound": 0.003, "random_state": 1}, True, [selection_rate]),
        ({"inputs": ["score", "group"]}, True, [selection_rate]),
        ({"constraints": "equalized_odds"}, False, [true_positive_rate, false_positive_rate]),
    ],
)
@pytest.mark.usefixtures("small_sample")
@costly
def test_the_bound_holds_on_all_rows_at_the_cost_in_memory(options, weighted, measures):
    ours, theirs = fit_both(options, sample_weight="weight" if weighted else None)
    gap = max(by_sex(ours, measure, weighted).difference() for measure in measures)
    assert ours.gap_ == pytest.approx(gap, abs=1e-12)
    assert gap <= options.get("bound", 0.02)
    assert accuracy(ours) > accuracy(theirs) - 0.02
    assert ours.features_read_ == theirs.features_read_


@pytest.mark.usefixtures("small_sample")
def test_a_ratio_and_the_overall_rate_hold_on_all_rows():
    m = PerturbationMitigator(LINEAR, min_ratio=0.9, keep_rate=True)
    m.fit(SPLIT[FEATURES], SPLIT.y, sensitive_features=SPLIT.sex)
    assert m.ratio_ == pytest.approx(by_sex(m, selection_rate).ratio(), abs=1e-12)
    assert m.ratio_ >= 0.9
    assert abs(m.predict(ROWS).mean() - LINEAR.predict(ROWS[FEATURES]).mean()) <= 0.001


@pytest.mark.usefixtures("small_sample")
def test_confidence_holds_back_the_error_of_all_rows_and_not_the_samples():
    m = PerturbationMitigator(LINEAR, bound=0.05, confidence=0.99)
    m.fit(SPLIT, "y", sensitive_features="sex", sample_weight="weight")
    rates, weights = by_sex(m, selection_rate, True).by_group, ROWS.groupby("sex").weight
    effective = weights.sum() ** 2 / weights.agg(lambda w: w @ w)
    margin = norm.ppf(0.99) * np.sqrt((rates * (1 - rates) / effective).sum())
    assert 0.04 < m.gap_ + margin <= 0.05


@pytest.mark.usefixtures("small_sample")
def test_probabilities_of_three_classes_are_bounded_within_controls():
    model = LogisticRegression().fit(TRAIN[FEATURES], TRAIN.grade)
    m = PerturbationMitigator(model, output="probability", bound=0.03)
    m.fit(SPLIT, "grade", sensitive_features="sex", control_features="region")
    means = pd.DataFrame(m.predict_proba(ROWS), ROWS.index).groupby([ROWS.sex, ROWS.region]).mean()
    assert m.gap_ == pytest.approx((means.loc["F"] - means.loc["M"]).abs().max(axis=None))
    assert m.gap_ <= 0.03


@pytest.mark.parametrize("slack", [-1e-4, 1e-4])
@pytest.mark.usefixtures("small_sample")
def test_all_rows_decide_whether_a_correction_is_needed(slack):
    before = LINEAR.predict(ROWS[FEATURES])
    rates = pd.Series(before, ROWS.index).groupby(ROWS.sex).mean()
    m = PerturbationMitigator(LINEAR, bound=rates.M - rates.F + slack)
    m.fit(SPLIT, "y", sensitive_features="sex")
    assert np.array_equal(m.predict(ROWS), before) == (slack > 0)


@pytest.mark.usefixtures("small_sample")
def test_a_small_group_is_counted_and_one_of_no_weight_is_left_out():
    rows = ROWS.assign(weight=1.0)
    rows.iloc[::750, rows.columns.get_loc("sex")] = "X"
    rows.iloc[[1, 2], rows.columns.get_indexer(["sex", "weight"])] = ["gone", 0]
    rows.iloc[3, rows.columns.get_loc("weight")] = 0
    m = PerturbationMitigator(LINEAR, inputs=["score", "group"])
    with pytest.warns(UserWarning, match=r"says little of new ones for 'X \(40 rows\)'"):
        m.fit(partitioned(rows), "y", sensitive_features="sex", sample_weight="weight")
    assert m.gap_ <= 0.02


@pytest.mark.usefixtures("small_sample")
def test_a_bound_that_cannot_be_met_raises():
    model = fse.models.Model(lambda X: 0.1 + 0.8 * (X.hours > 0.5), feature_names=["hours"])
    with pytest.raises(ValueError, match=r"No repair met|the same decision"):
        PerturbationMitigator(model, inputs=["score"]).fit(SPLIT, "y", sensitive_features="sex")


@pytest.mark.usefixtures("small_sample")
def test_a_repair_from_a_sample_is_saved_and_explained_but_has_no_frontier(tmp_path):
    m = PerturbationMitigator(LINEAR).fit(SPLIT, "y", sensitive_features="sex")
    m.save(tmp_path / "repair.json")
    loaded = PerturbationMitigator.load(tmp_path / "repair.json", estimator=LINEAR)
    for copy in (loaded, pickle.loads(pickle.dumps(m))):
        assert copy.gap_ == m.gap_
        np.testing.assert_array_equal(copy.predict(SPLIT).compute(), m.predict(ROWS))
    given = {"sensitive_features": "sex", "output": "decision", "tolerance": 0.01}
    ours, theirs = (fse.explain(m, X, **given) for X in (SPLIT, ROWS))
    assert_within_error(ours, theirs)
    assert abs(ours.total[0]) == pytest.approx(m.gap_)
    with pytest.raises(ValueError, match="fitted on a Dask DataFrame"):
        m.frontier(ROWS, "y", sensitive_features="sex")


@pytest.mark.parametrize(
    "options", [{}, {"bound": 1}, {"inputs": ["score", "group"]}, {"solver": "quantile"}]
)
def test_predictions_equal_those_in_memory(options, monkeypatch):
    monkeypatch.setattr(partitions, "_CHUNK_ROWS", 5_000)
    labels = np.array(["denied", "granted"])
    model = LogisticRegression().fit(TRAIN[FEATURES], labels[TRAIN.y])
    m = PerturbationMitigator(model, **options)
    m.fit(ROWS[::10], labels[ROWS.y[::10]], sensitive_features="sex")
    given = {"sensitive_features": "sex"}
    decisions, scores = m.predict(SPLIT, **given), m.predict_proba(SPLIT, **given)
    expected = pd.Series(m.predict(ROWS, **given), ROWS.index)
    pd.testing.assert_series_equal(decisions.compute(), expected)
    assert decisions.dtype == expected.dtype
    expected = pd.DataFrame(m.predict_proba(ROWS, **given), ROWS.index, labels)
    pd.testing.assert_frame_equal(scores.compute(), expected, rtol=1e-12)


def test_decisions_line_up_with_their_frame(fitted, tmp_path):
    SPLIT.to_parquet(tmp_path)
    X = dd.read_parquet(tmp_path)
    decisions, expected = fitted.predict(X[FEATURES]), fitted.predict(ROWS)
    assert metrics.p_rule(decisions, sensitive_features=X.sex) == metrics.p_rule(
        expected, sensitive_features=ROWS.sex
    )
    np.testing.assert_array_equal(X.assign(decided=decisions).decided.compute(), expected)


def test_lazy_decisions_are_those_of_the_fit_before_them():
    m, found, expected = PerturbationMitigator(LINEAR), [], []
    for bound in (0.02, 0.2):
        m.set_params(bound=bound).fit(ROWS[::10], "y", sensitive_features="sex")
        found.append(m.predict(SPLIT))
        expected.append(m.predict(ROWS))
    np.testing.assert_array_equal(dd.compute(*found), expected)


@pytest.mark.usefixtures("small_sample")
@costly
def test_categories_that_differ_between_partitions_are_one_feature(tmp_path):
    xgboost = pytest.importorskip("xgboost")
    columns = ["hours", "debt", "region"]
    train = TRAIN.assign(debt=TRAIN.debt + (TRAIN.region == "west")).astype({"region": "category"})
    model = xgboost.XGBClassifier(n_estimators=10, max_depth=3, enable_categorical=True, n_jobs=1)
    model.fit(train[columns], train.y)
    for number, (_, piece) in enumerate(ROWS[::-1].groupby(["region", "sex"], sort=False)):
        piece.astype({"region": "category", "sex": "category"}).to_parquet(
            tmp_path / f"{number}.parquet"
        )
    X = dd.read_parquet(tmp_path)
    m = PerturbationMitigator(model).fit(X, "y", sensitive_features="sex")
    rows = X.compute()
    decisions = pd.Series(m.predict(rows), rows.index)
    pd.testing.assert_series_equal(m.predict(X).compute(), decisions)
    assert m.gap_ == pytest.approx(np.ptp(decisions.groupby(rows.sex).mean()))
    assert m.gap_ <= 0.02


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({"solver": "adversarial"}, {}, "solver='adversarial' is not supported on a Dask"),
        ({"solver": "reductions"}, {}, "solver='reductions' is not supported on a Dask"),
        ({"solver": "quantile"}, {}, "solver='quantile' is not supported on a Dask"),
        ({"estimator": LogisticRegression()}, {}, "fitting it would gather"),
        ({"estimator": fse.RemoteModel(np.sum)}, {}, "RemoteModel"),
        ({"prot_attr": "sex"}, {"sensitive_features": None}, "index is not read for prot_attr"),
        ({}, {"y": None}, "requires y"),
        ({}, {"y": ROWS.y}, "y is a Series in memory"),
        ({}, {"sample_weight": "mass"}, "'mass', which is not a column"),
    ],
)
def test_fit_refuses_what_it_does_not_support_before_any_work(options, given, message):
    m = PerturbationMitigator(**({"estimator": LINEAR} | options))
    with pytest.raises((TypeError, ValueError), match=message):
        m.fit(never_computed(SPLIT), **({"y": "y", "sensitive_features": "sex"} | given))


@pytest.mark.parametrize(
    "call",
    [
        lambda m, X: m.score(X, "y"),
        lambda m, X: m.explain(X, sensitive_features="sex"),
        lambda m, X: m.frontier(X, "y", sensitive_features="sex"),
        lambda m, X: m.predict(X[FEATURES].to_dask_array()),
        lambda m, X: m.fit(ROWS, X.y, sensitive_features="sex"),
        lambda m, X: fse.FairAdversarialClassifier().fit(X, "y", sensitive_features="sex"),
    ],
)
def test_other_methods_do_not_gather(fitted, call):
    with pytest.raises(TypeError, match="is a Dask"):
        call(fitted, never_computed(SPLIT))


def test_predict_is_lazy_but_checks_its_columns_at_once(fitted):
    X = never_computed(SPLIT)
    assert isinstance(fitted.predict(X), dd.Series)
    with pytest.raises(ValueError, match="lacks the model's columns 'debt'"):
        fitted.predict(X.drop(columns="debt"))
    aware = PerturbationMitigator(LINEAR, inputs=["score", "group"])
    aware.fit(ROWS[::10], "y", sensitive_features="sex")
    with pytest.raises(ValueError, match="Pass sensitive_features"):
        aware.predict(X)
    with pytest.raises(ValueError, match="holds 'X', but the repair was fitted on"):
        aware.predict(in_pieces([ROWS, ROWS.assign(sex="X")]), sensitive_features="sex").compute()
