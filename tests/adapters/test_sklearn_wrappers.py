import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairness_shap_ext as fse
from fairness_shap_ext.testing import check_adapter
from tests import oracle
from tests.adapters import cases
from tests.adapters.cases import ROWS, assert_explains

X, y = cases.numbers()
rows = X[:ROWS]


def forest():
    """Its probabilities are quarters, so many rows lie exactly on a cut-off."""
    return RandomForestClassifier(4, random_state=0)


def assert_decides(model, path):
    assert_explains(model, rows, model.predict, "enumeration", output="decision")
    assert_explains(model, rows, model.predict, path, output="decision", method="sampling")
    check_adapter(model, X)


def test_a_calibrated_model_gives_the_calibrated_answers():
    model = CalibratedClassifierCV(FrozenEstimator(forest().fit(X[100:], y[100:]))).fit(X, y)
    assert_explains(model, rows, model.predict_proba, "enumeration")
    assert_decides(model, "sampling")


def test_frozen_and_searched_models_keep_the_fast_path():
    search = GridSearchCV(forest(), {"max_depth": [2, 5]}, cv=2).fit(X, y)
    for model in (search, FrozenEstimator(search)):
        assert_explains(model, rows, model.predict_proba, "tree exact")
        assert_decides(model, "tree walks")


class SoftenedSearch(GridSearchCV):
    def predict_proba(self, X):
        return (super().predict_proba(X) + 0.5) / 2


def test_a_subclass_gives_its_own_answers():
    model = SoftenedSearch(forest(), {"max_depth": [2]}, cv=2).fit(X, y)
    assert_explains(model, rows, model.predict_proba, "enumeration")


def test_a_search_without_a_refitted_model_is_refused():
    with pytest.raises(TypeError, match="not a classifier"):
        fse.adapt(GridSearchCV(forest(), {"max_depth": [2]}, cv=2, refit=False).fit(X, y))
    with pytest.raises(NotFittedError):
        fse.adapt(FixedThresholdClassifier(forest()))


@pytest.mark.parametrize("threshold", ["auto", 0.25, 0.6])
def test_a_fixed_threshold_keeps_the_fast_path_and_admits_ties(threshold):
    model = FixedThresholdClassifier(forest(), threshold=threshold).fit(X[100:], y[100:])
    assert fse.adapt(model).threshold == (0.5 if threshold == "auto" else threshold)
    assert_decides(model, "tree walks")
    assert_explains(model, rows, model.predict_proba, "tree exact")


@pytest.mark.parametrize("kind", [float, np.float64])
def test_a_threshold_on_float32_scores_around_a_fitted_model(kind):
    xgboost = pytest.importorskip("xgboost")
    booster = xgboost.XGBClassifier(n_estimators=4, max_depth=2, n_jobs=1).fit(X, y)
    tied = float(booster.predict_proba(rows)[0, 1])
    for cut in (tied - 1e-9, tied, tied + 1e-9):  # all one number in float32
        assert_decides(FixedThresholdClassifier(booster, threshold=kind(cut)), "tree walks")


def test_a_tuned_threshold_keeps_the_fast_path():
    model = TunedThresholdClassifierCV(LogisticRegression(), scoring="f1", cv=2).fit(X, y)
    assert fse.adapt(model).threshold == model.best_threshold_ < 0.45
    assert_decides(model, "linear walks")


@pytest.mark.parametrize("options", [{"pos_label": 0}, {"response_method": "decision_function"}])
def test_a_threshold_on_another_score_decides_for_itself(options):
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.3, **options).fit(X, y)
    assert_decides(model, "sampling")
    assert_explains(model, rows, model.decision_function, "linear exact", output="margin")


@pytest.mark.parametrize("pos_label", [0, 1])
def test_thresholds_inside_and_around_a_pipeline(pos_label):
    def cut(model):
        return FixedThresholdClassifier(model, threshold=0.25, pos_label=pos_label)

    scale = StandardScaler()
    for model in (make_pipeline(scale, cut(forest())), cut(make_pipeline(scale, forest()))):
        model.fit(X[100:], y[100:])
        groups = cases.groups_of(rows)
        e = fse.explain(model, rows, sensitive_features=groups, output="decision", method="exact")
        expected = oracle.parity(oracle.both_classes(model.predict), rows, groups)
        np.testing.assert_allclose(e.values, expected, atol=1e-12)
