"""Decisions are those of the model's own `predict`, wherever its probabilities say otherwise."""

import numpy as np
import pytest
from sklearn.ensemble import StackingClassifier
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier

import fairness_shap_ext as fse
from tests.adapters import cases
from tests.adapters.cases import ROWS, assert_explains

X, y = cases.numbers()
BOOSTERS = {
    "xgboost": ("XGBClassifier", {"n_jobs": 1}),
    "lightgbm": ("LGBMClassifier", {"n_jobs": 1, "verbose": -1}),
    "catboost": ("CatBoostClassifier", {"verbose": 0, "allow_writing_files": False}),
}


def strict(kind):
    class Strict(kind):
        def predict(self, X):
            return 1 * (self.predict_proba(X)[:, 1] > 0.55)

    return Strict


def cut():
    return FixedThresholdClassifier(LogisticRegression(), threshold=0.8)


def assert_decides(model, rows=X):
    decided = model.predict(rows)
    assert (decided != model.predict_proba(rows).argmax(axis=1)).any()
    groups = cases.groups_of(rows)
    e = fse.explain(model, rows, sensitive_features=groups, background=rows[:1], output="decision")
    labels = range(3) if decided.max() == 2 else [1]
    expected = [np.mean(decided[groups == g] == label) for label in labels for g in (False, True)]
    assert [rate.rate for rate in e.rates] == pytest.approx(expected)


@pytest.mark.parametrize(
    "model",
    [
        strict(LogisticRegression)(),
        strict(Pipeline)([("scale", StandardScaler()), ("last", LogisticRegression())]),
        make_pipeline(StandardScaler(), strict(LogisticRegression)()),
        make_pipeline(FunctionTransformer(lambda rows: rows * [1, 9, 1, 1]), NearestCentroid()),
        RFE(cut(), n_features_to_select=2, importance_getter="estimator_.coef_"),
        StackingClassifier([("first", LogisticRegression())], cut(), cv=2),
        SelfTrainingClassifier(cut()),
    ],
    ids=["subclass", "pipeline's subclass", "last step", "centroid", "rfe", "stack", "self-taught"],
)
@pytest.mark.filterwarnings("ignore:y contains no unlabeled")
def test_a_rule_of_its_own(model):
    assert_decides(model.fit(X, y))


def test_probabilities_that_are_clipped_into_ties():
    model = SGDClassifier("modified_huber", max_iter=2, tol=None, random_state=0)
    assert_decides(model.fit(*cases.numbers(3)))


@pytest.mark.parametrize("package", BOOSTERS)
def test_a_boosters_subclass_gives_its_own_answers(package):
    name, options = BOOSTERS[package]
    booster = getattr(pytest.importorskip(package), name)

    class Softened(booster):
        def predict_proba(self, X, **options):
            return (super().predict_proba(X, **options) + 0.5) / 2

    assert_decides(strict(booster)(n_estimators=5, **options).fit(X, y))
    model = Softened(n_estimators=5, **options).fit(X, y)
    assert_explains(model, X[:ROWS], model.predict_proba, "enumeration")
