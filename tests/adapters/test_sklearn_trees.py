import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from fairness_shap_ext.testing import check_adapter
from tests.adapters import cases
from tests.adapters.cases import ROWS, UNREAD, assert_explains, assert_tree_paths


def assert_averages(model, X, **options):
    """Averaged probabilities are sums of leaves, so they are exact."""
    assert_explains(model, X, model.predict_proba, "tree exact", **options)
    assert_explains(model, X, model.predict_proba, "tree walks", method="sampling", **options)
    decide = cases.decisions(model.predict, model.classes_)
    assert_explains(model, X, decide, "enumeration", output="decision", **options)
    check_adapter(model, X)


def assert_boosts(model, X, **options):
    assert_tree_paths(model, X, model.predict_proba, model.decision_function, **options)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        ExtraTreeClassifier(max_depth=6, class_weight="balanced"),
        RandomForestClassifier(4),  # an even number, so that votes tie
        ExtraTreesClassifier(4, min_samples_leaf=3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_trees_and_forests_with_missing_values(model, n_classes):
    X, y = cases.numbers(n_classes, missing=True)
    model.set_params(random_state=0).fit(X[ROWS:], y[ROWS:])
    rows = X[:ROWS].assign(c=X.c.mask(X.c > 1))  # this column was never missing in training
    assert_averages(model, rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_on_a_forests_thresholds_are_rounded_to_float32(dtype):
    X, y = cases.numbers()
    model = RandomForestClassifier(3, random_state=0).fit(X.to_numpy(), y)
    tree = model.estimators_[0].tree_
    assert_averages(
        model, cases.around([tree.threshold[tree.feature == c] for c in range(4)], dtype)
    )


def test_frames_of_other_kinds():
    X, y = cases.numbers(missing=True)
    model = RandomForestClassifier(3, random_state=0).fit(X, y)
    coded = X[:ROWS].astype({"a": "Float64", "d": "category"})
    for rows in (coded, pl.from_pandas(X[:ROWS])):
        assert_averages(model, rows, truth=(X[:ROWS], None))


@pytest.mark.skipif(
    "categorical_features" not in DecisionTreeClassifier().get_params(),
    reason="trees split categories from scikit-learn 1.10",
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # from its own fit
def test_a_forest_with_categorical_splits_is_a_black_box():
    X, y = cases.categories()
    model = RandomForestClassifier(3, categorical_features="from_dtype", random_state=0).fit(X, y)
    assert_explains(model, X[:ROWS], model.predict_proba, UNREAD)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"init": "zero"}, {"n_iter_no_change": 1, "learning_rate": 1.0}], ids=str
)
def test_gradient_boosting(options, n_classes):
    X, y = cases.numbers(n_classes)
    model = GradientBoostingClassifier(n_estimators=8, random_state=0, **options)
    assert_boosts(model.fit(X, y, sample_weight=1 + y), X[:ROWS])


def test_gradient_boosting_with_exponential_loss():
    X, y = cases.numbers()
    model = GradientBoostingClassifier(n_estimators=8, loss="exponential", random_state=0)
    assert_boosts(model.fit(X, y, sample_weight=1 + y), X[:ROWS])


def test_gradient_boosting_from_another_model_is_a_black_box():
    X, y = cases.numbers()
    model = GradientBoostingClassifier(n_estimators=3, init=LogisticRegression()).fit(X, y)
    assert_explains(model, X[:ROWS], model.predict_proba, UNREAD)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_histogram_boosting_with_missing_values(n_classes):
    X, y = cases.numbers(n_classes, missing=True)
    model = HistGradientBoostingClassifier(max_iter=8).fit(X, y, sample_weight=1 + y)
    assert_boosts(model, X[:ROWS].assign(c=X.c.mask(X.c > 1)))


def test_rows_on_the_histograms_thresholds_keep_their_precision():
    X, y = cases.numbers()
    model = HistGradientBoostingClassifier(max_iter=8).fit(X.to_numpy(), y)
    nodes = pd.DataFrame(np.concatenate([trees[0].nodes for trees in model._predictors]))
    cuts = nodes[nodes.is_leaf == 0].groupby("feature_idx").num_threshold.unique()
    assert_boosts(model, cases.around(cuts, np.float64))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_histogram_boosting_matches_categories_by_value(n_classes):
    X, y = cases.categories(n_classes)
    seen = X.job != "pilot"
    model = HistGradientBoostingClassifier(max_iter=8).fit(X[seen], y[seen])
    assert not seen[:ROWS].all()
    rows = cases.relisted(X[:ROWS], lambda listed: listed[::-1])
    assert_boosts(model, rows, background=X[ROWS : 2 * ROWS])


def test_histogram_boosting_with_categories_in_an_array():
    X, y = cases.categories()
    X = X.assign(job=X.job.cat.codes + 1).to_numpy(float)
    model = HistGradientBoostingClassifier(max_iter=8, categorical_features=[1, 3]).fit(X, y)
    assert_boosts(model, X[:ROWS])
