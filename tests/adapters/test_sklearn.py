import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    RidgeClassifier,
    RidgeClassifierCV,
    SGDClassifier,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

import fairness_shap_ext as fse
from fairness_shap_ext.testing import check_adapter
from tests import oracle
from tests.adapters import cases
from tests.adapters.cases import ROWS, assert_explains


@pytest.mark.parametrize("labels", [[0, 1], [-1, 1], ["approved", "denied"], ["a", "b", "c"]])
def test_any_classifier_with_any_labels(labels):
    X, y = cases.numbers(len(labels))
    model = GaussianNB().fit(X, np.array(labels)[y])
    assert_explains(model, X[:ROWS], model.predict_proba, "enumeration")
    decide = cases.decisions(model.predict, labels)
    e = assert_explains(model, X[:ROWS], decide, "enumeration", output="decision")
    assert e.positive_label == str(labels[-1])
    check_adapter(model, X)


def test_without_probabilities_the_default_is_the_decision():
    X, y = cases.numbers()
    model = SVC().fit(X, y)
    assert assert_explains(model, X[:ROWS], model.predict, "enumeration").output == "decision"
    assert_explains(model, X[:ROWS], model.decision_function, "enumeration", output="margin")


@pytest.mark.filterwarnings("ignore:.*`probability`.*deprecated:FutureWarning")
def test_a_support_vector_machine_decides_by_its_margin_though_it_has_probabilities():
    X, y = cases.numbers(3)
    model = SVC(C=0.05, probability=True, random_state=0).fit(X, y == 2)
    assert (model.predict(X[:ROWS]) != model.predict_proba(X[:ROWS]).argmax(axis=1)).any()
    assert_explains(model, X[:ROWS], model.predict, "enumeration", output="decision")


@pytest.mark.filterwarnings("ignore:.*(default value|fitted attributes|.Cs. was):FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        LogisticRegression(fit_intercept=False),
        LogisticRegressionCV(Cs=[0.5, 1], cv=2),
        LinearSVC(),
        SGDClassifier(random_state=0),
        RidgeClassifier(),
        RidgeClassifierCV(),
        LinearDiscriminantAnalysis(),
    ],
    ids=str,
)
def test_linear_margins_have_a_closed_form(model, n_classes):
    X, y = cases.numbers(n_classes)
    model.fit(X, y)
    assert_explains(model, X[:ROWS], model.decision_function, "linear exact", output="margin")
    if hasattr(model, "predict_proba"):
        assert_explains(model, X[:ROWS], model.predict_proba, "linear walks", method="sampling")
    check_adapter(model, X)


def test_sparse_weights_and_another_link():
    X, y = cases.numbers()
    model = SGDClassifier(loss="modified_huber", alpha=0.1, random_state=0).fit(X, y).sparsify()
    assert_explains(model, X[:ROWS], model.decision_function, "linear exact", output="margin")
    assert_values(model, X[:ROWS], model.predict_proba)


def test_pairwise_scores_are_not_taken_for_the_classes_margins():
    X, y = cases.numbers(3)  # three classes make three pairs
    model = make_pipeline(SVC(decision_function_shape="ovo")).fit(X, y)
    with pytest.raises(ValueError, match="needs a margin"):
        fse.explain(model, X[:ROWS], sensitive_features=y[:ROWS], output="margin")


@pytest.mark.parametrize("fit_on", [pd.DataFrame, np.asarray, pl.from_pandas])
@pytest.mark.parametrize("explain_on", [pd.DataFrame, np.asarray, pl.from_pandas])
def test_names_are_given_only_to_a_model_that_had_them(fit_on, explain_on):
    X, y = cases.numbers()
    model = GaussianNB().fit(fit_on(X), y)

    def probability(rows):
        return model.predict_proba(fit_on(rows))

    assert_explains(model, explain_on(X[:ROWS]), probability, "enumeration", truth=(X[:ROWS], None))


def assert_values(model, X, probability):
    """For models whose path is not this adapter's choice."""
    e = fse.explain(model, X, sensitive_features=cases.groups_of(X), method="exact")
    np.testing.assert_allclose(
        e.values, oracle.parity(probability, X, cases.groups_of(X)), atol=1e-6
    )
    assert e.feature_names == list(X.columns)


def test_pipeline_on_raw_columns():
    X, y = cases.categories()
    X = X.assign(job=X.job.astype("str"), a=X.a.mask(X.a > 1).astype("Float64"), b=X.b > 0)
    encoder = make_column_transformer(
        (OneHotEncoder(), ["job", "region"]), (SimpleImputer(), ["a"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, LogisticRegression()).fit(X, y)
    assert_values(model, X[:ROWS], model.predict_proba)


def test_pipeline_hands_xgboost_its_sparse_matrix():
    xgboost = pytest.importorskip("xgboost")
    X, y = cases.categories()
    encoder = make_column_transformer(
        (OneHotEncoder(), ["job", "region"]), remainder="passthrough", sparse_threshold=1
    )
    model = make_pipeline(encoder, xgboost.XGBClassifier(n_estimators=8, n_jobs=1)).fit(X, y)
    dense = model[-1].predict_proba(model[0].transform(X).toarray())
    assert np.abs(dense - model.predict_proba(X)).max() > 0.1
    assert_values(model, X[:ROWS], model.predict_proba)


@pytest.mark.parametrize(
    ("method", "output"),
    [("predict_proba", "probability"), ("decision_function", "margin"), ("predict", "decision")],
)
def test_a_bound_method_sets_the_scale(method, output):
    X, y = cases.numbers()
    bound = getattr(NearestCentroid().fit(X, y), method)
    assert assert_explains(bound, X[:ROWS], bound, "enumeration").output == output


def test_a_regressors_predict_is_a_plain_function():
    X, y = cases.numbers()
    predict = LinearRegression().fit(X, 0.4 + y / 5).predict
    assert assert_explains(predict, X[:ROWS], predict, "enumeration").output == "probability"


class Rule:
    def predict_proba(self, rows):
        return (np.tanh(rows["a"] * rows["b"]) + 1) / 2


class CountingRule(ClassifierMixin, BaseEstimator):
    """Records how many columns it saw, but not their names, which it needs all the same."""

    def fit(self, X, y):
        self.classes_, self.n_features_in_ = np.unique(y), X.shape[1]
        return self

    predict_proba = Rule.predict_proba


def test_homemade_classifiers_get_the_frame_as_it_is():
    X, y = cases.numbers()
    for model in (Rule(), CountingRule().fit(X, y)):
        assert_explains(model, X[:ROWS], model.predict_proba, "enumeration")


@pytest.mark.parametrize("model", [GaussianNB(), make_pipeline(StandardScaler(), GaussianNB())])
def test_unfitted_models_are_refused(model):
    for form in (model, model.predict_proba, model.predict):
        with pytest.raises(NotFittedError, match=f"{type(model).__name__} is not fitted"):
            fse.adapt(form)


def test_models_that_are_no_single_classifier_are_refused():
    X, y = cases.numbers()
    for model in (LinearRegression().fit(X, y), StandardScaler().fit(X)):
        with pytest.raises(TypeError, match="not a classifier"):
            fse.adapt(model)
    with pytest.raises(ValueError, match="predicts 2 targets"):
        fse.adapt(KNeighborsClassifier().fit(X, np.column_stack([y, y])))
