from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import fairness_shap_ext as fse
from tests.adapters import cases
from tests.adapters.cases import ROWS, UNREAD, assert_explains, assert_tree_paths

lightgbm = pytest.importorskip("lightgbm")
QUIET = {"verbose": -1, "n_jobs": 1, "min_data_per_group": 5, "cat_smooth": 1}


def classifier(**options):
    return lightgbm.LGBMClassifier(**{"n_estimators": 8, **QUIET, **options})


def train(X, y, **parameters):
    return lightgbm.train({"objective": "binary", **QUIET, **parameters}, lightgbm.Dataset(X, y), 8)


def margin_of(model):
    return partial(model.predict, raw_score=True)


def assert_on_trees(model, X, **options):
    probability = getattr(model, "predict_proba", model.predict)
    assert_tree_paths(model, X, probability, margin_of(model), **options)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0},
    ],
    ids=str,
)
def test_classifier_takes_the_tree_paths(options, n_classes):
    X, y = cases.numbers(n_classes, missing=True)
    model = classifier(**options).fit(X, y, sample_weight=1 + y)
    assert_on_trees(model, X[:ROWS].assign(c=X.c.mask(X.c > 1)))  # never missing in training


@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [
        (2, {}),
        (2, {"objective": "cross_entropy"}),
        (3, {"objective": "multiclass", "num_class": 3}),
    ],
)
def test_booster_takes_the_tree_paths(n_classes, parameters):
    X, y = cases.numbers(n_classes)
    booster = train(X.to_numpy(), y, **parameters)
    assert_on_trees(booster, X[:ROWS].to_numpy())
    assert_on_trees(lightgbm.Booster(model_str=booster.model_to_string()), X[:ROWS])


def test_softmax_over_two_classes_has_one_margin():
    X, y = cases.numbers()
    model = train(X, y, objective="multiclass", num_class=2)
    assert_tree_paths(model, X[:ROWS], model.predict, lambda rows: np.diff(margin_of(model)(rows)))


FOREST = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}


@pytest.mark.parametrize(
    ("n_classes", "options"), [(2, {"sigmoid": 0.4}), (2, FOREST), (3, FOREST)]
)
def test_raw_scores_that_are_not_the_log_odds(n_classes, options):
    X, y = cases.numbers(n_classes)
    assert_on_trees(classifier(**options).fit(X, y), X[:ROWS])


def test_a_tree_of_one_leaf():
    X, y = cases.numbers()
    model = train(X, 2 * y, objective="multiclass", num_class=3)  # no row is of class 1
    assert "num_leaves=1\n" in model.model_to_string()
    assert_on_trees(model, X[:ROWS])


def test_early_stopping():
    X, y = cases.numbers()
    booster = lightgbm.train(
        {"objective": "binary", "learning_rate": 0.9, **QUIET},
        lightgbm.Dataset(X[:300], y[:300]),
        valid_sets=[lightgbm.Dataset(X[300:], y[300:])],
        callbacks=[lightgbm.early_stopping(4, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.num_trees()
    assert_on_trees(booster, X[:ROWS])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_categories_are_matched_by_value(n_classes):
    X, y = cases.categories(n_classes, jobs=[f"job {number}" for number in range(40)])
    model = classifier(n_estimators=4, min_child_samples=5).fit(X, y)
    rows = cases.relisted(X[:ROWS], lambda listed: [*listed[::-1], listed[0] * 7])
    rows.loc[0, "region"] = 70  # unseen
    assert_on_trees(model, rows, background=X[ROWS : 2 * ROWS])


def test_ordered_categories_are_numbers_and_text_stands_for_its_category():
    X, y = cases.categories()
    X["region"] = X.region.cat.as_ordered()
    model = classifier().fit(X, y)
    assert_on_trees(model, X[:ROWS].astype({"job": "str"}), truth=(X[:ROWS], None))


def test_categories_in_an_array_are_truncated():
    X, y = cases.categories()
    X = X.assign(job=X.job.cat.codes).to_numpy(float)
    model = classifier().fit(X, y, categorical_feature=[1, 3])
    assert_on_trees(model, X[:ROWS] + np.array([0, 0.5, 0, 0]))


def test_polars_and_arrays_stand_for_a_frame():
    X, y = cases.categories()
    X = X.drop(columns="region")
    model, rows = classifier().fit(X, y), X[:ROWS]
    assert_on_trees(model, pl.from_pandas(rows), truth=(rows, None))
    assert_on_trees(model, rows.assign(job=rows.job.cat.codes).to_numpy(), truth=(rows, None))


def test_columns_are_matched_by_name_though_lightgbm_ignores_names():
    X, y = cases.numbers()
    model, groups = classifier().fit(X, y), cases.groups_of(X)
    e = fse.explain(model, X[[*"dcba"]], sensitive_features=groups)
    expected = pd.Series(model.predict_proba(X)[:, 1]).groupby(groups).mean()
    assert e.total == pytest.approx(expected[False] - expected[True])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_on_the_split_thresholds(dtype):
    X, y = cases.numbers()
    model = train(X.to_numpy(), y)
    cuts = model.trees_to_dataframe().groupby("split_feature").threshold.unique()
    assert_on_trees(model, cases.around(cuts, dtype))


def test_linear_leaves_are_a_black_box():
    X, y = cases.numbers()
    model = classifier(linear_tree=True).fit(X, y)
    assert_explains(model, X[:ROWS], model.predict_proba, UNREAD)


def test_one_against_all_has_margins_only():
    X, y = cases.numbers(3)
    model = classifier(objective="multiclassova").fit(X, y)
    assert assert_explains(model, X[:ROWS], margin_of(model), "tree exact").output == "margin"


def test_a_custom_objective_must_be_declared():
    X, y = cases.numbers()
    model = classifier(objective=lambda y, raw: (expit(raw) - y, np.full(len(y), 0.25))).fit(X, y)
    with pytest.raises(ValueError, match="returns='logits'"):
        fse.adapt(model)
    margin = margin_of(model)
    declared = fse.adapt(model, returns="logits")
    assert_tree_paths(declared, X[:ROWS], lambda rows: expit(margin(rows)), margin)


def test_what_is_no_fitted_classifier_is_refused():
    with pytest.raises(ValueError, match="LGBMClassifier is not fitted"):
        fse.adapt(classifier())
    with pytest.raises(TypeError, match="'regression'"):
        fse.adapt(train(*cases.numbers(), objective="regression"))


def test_names_with_spaces_are_matched_though_lightgbm_rewrites_them():
    X, y = cases.numbers()
    X = X.rename(columns={"a": "net pay"})
    model, groups = classifier().fit(X, y), X.b > 0
    e = fse.explain(model, X[X.columns[::-1]], sensitive_features=groups, tolerance=0.02)
    means = pd.Series(model.predict_proba(X)[:, 1]).groupby(groups).mean()
    assert e.feature_names[-1] == "net pay"
    assert e.total == pytest.approx(means[False] - means[True])
