"""Columns that arrive in another dtype or order than in fitting keep their meaning."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import fairness_shap_ext as fse

RNG = np.random.default_rng(0)
GROUPS = RNG.random(600) < 0.4
X = pd.DataFrame(
    {"income": RNG.normal(size=600) + GROUPS, "grade": 10 * (RNG.integers(1, 5, 600) + GROUPS)}
)
Y = 1 * (X["income"] + X["grade"] / 15 + RNG.normal(size=600) > 2.5)
CAST = X.astype({"grade": "category"})


def make(name):
    if name == "xgboost":
        return pytest.importorskip(name).XGBClassifier(n_estimators=10, enable_categorical=True)
    if name == "lightgbm":
        return pytest.importorskip(name).LGBMClassifier(n_estimators=10, verbose=-1)
    return LogisticRegression()


def assert_gap(model, rows, scores):
    e = fse.explain(model, rows, sensitive_features=GROUPS)
    assert "black box" not in e.method
    assert e.total[0] == pytest.approx(scores[~GROUPS].mean() - scores[GROUPS].mean(), abs=1e-6)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("fitted_on", [X, X.to_numpy()], ids=["frame", "array"])
def test_numbers_cast_to_categories_are_read_by_value(name, fitted_on):
    model = make(name).fit(fitted_on, Y)
    assert_gap(model, CAST, model.predict_proba(fitted_on)[:, 1])
    with pytest.raises(TypeError, match="'grade' holds text"):
        assert_gap(model, X.astype({"grade": str}).astype({"grade": "category"}), None)


@pytest.mark.parametrize("dtype", [int, float])
def test_categories_cast_to_numbers_are_matched_or_refused_by_name(dtype):
    rows, model = X.astype({"grade": dtype}), make("xgboost").fit(CAST, Y)
    assert_gap(model, rows, model.predict_proba(CAST)[:, 1])
    with pytest.raises(ValueError, match="same columns as in fitting"):
        assert_gap(make("lightgbm").fit(CAST, Y), rows, None)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "logistic"])
@pytest.mark.parametrize("rest", ["nothing", "scaler", "nested"])
def test_a_pipeline_that_starts_with_passthrough_matches_columns_by_name(name, rest):
    steps = [("skip", "passthrough")]
    if rest != "nothing":
        steps.append(("scale", StandardScaler().set_output(transform="pandas")))
    steps = [("inner", Pipeline(steps))] if rest == "nested" else steps
    model = Pipeline([*steps, ("last", make(name))]).fit(X, Y)
    assert_gap(model, X.assign(unread=1).iloc[:, ::-1], model.predict_proba(X)[:, 1])
