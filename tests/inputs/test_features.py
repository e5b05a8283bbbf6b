"""Matching X and the background to real models' columns."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import fairness_shap_ext as fse
from tests import oracle
from tests.inputs.sample import BACKGROUND, NAMES, RACE, SEX, N, X, Y, assert_close, frame

FLOAT32 = 1e-6


def booster(**options):
    defaults = {"n_estimators": 5, "max_depth": 2, "min_child_weight": 0, "n_jobs": 1}
    return XGBClassifier(**defaults | options)


@pytest.fixture(scope="module", params=[LogisticRegression, booster])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def named(kind):
    return kind().fit(frame(), Y)


@pytest.fixture(scope="module")
def unnamed(kind):
    return kind().fit(X, Y)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.table, pa.record_batch])
def test_columns_in_another_order_are_matched_by_name(named, container):
    rows = frame(sex=SEX)[["debt", "sex", "income", "age"]]
    others = frame(BACKGROUND, unrelated=1)[["age", "unrelated", "debt", "income"]]
    e = fse.explain(named, container(rows), sensitive_features="sex", background=container(others))
    expected = oracle.parity(named.predict_proba, frame(), SEX, background=frame(BACKGROUND))
    assert e.feature_names == ["debt", "income", "age"]
    assert_close(e.values, expected[:, [2, 0, 1]], FLOAT32)


def test_an_array_takes_the_names_of_the_model_or_is_reordered_by_its_own(named):
    expected = oracle.parity(named.predict_proba, frame(), SEX)
    e = fse.explain(named, X, sensitive_features=SEX)
    assert e.feature_names == NAMES
    assert_close(e.values, expected, FLOAT32)
    e = fse.explain(named, X[:, ::-1], sensitive_features=SEX, feature_names=NAMES[::-1])
    assert_close(e.values, expected[:, ::-1], FLOAT32)


def test_a_model_without_names_skips_the_sensitive_column_that_it_never_saw(unnamed):
    expected = oracle.parity(unnamed.predict_proba, X, SEX, background=BACKGROUND)
    for rows, column in (
        (np.insert(X, 1, SEX == "M", axis=1), 1),
        (frame(sex=SEX)[["income", "sex", "age", "debt"]], "sex"),
    ):
        e = fse.explain(unnamed, rows, sensitive_features=column, background=BACKGROUND)
        assert_close(e.values, expected, FLOAT32)


def test_missing_columns_are_named(named, unnamed):
    with pytest.raises(ValueError, match=r"lacks the model's columns 'age'\. It has 'income'"):
        fse.explain(named, frame().drop(columns="age"), sensitive_features=SEX)
    with pytest.raises(ValueError, match="X has 4 columns but the model was fitted on 3"):
        fse.explain(unnamed, frame(extra=1), sensitive_features=SEX)


def test_the_model_is_left_as_it_was(kind):
    model = kind().fit(frame(), Y)
    model.predict(frame())
    before = pickle.dumps(model)
    for output in ("probability", "decision", "margin"):
        fse.explain(model, frame(), sensitive_features=SEX, output=output)
    assert pickle.dumps(model) == before


def test_every_row_of_a_large_background_counts():
    background = np.zeros((5000, 1))
    background[3777] = 1
    e = fse.explain(lambda rows: rows[:, 0], [[1.0]], [1], game="accuracy", background=background)
    assert_close(e.base_values, [1 / 5000])


def messy_frame():
    row = np.arange(N)
    return pd.DataFrame(
        {
            "text": pd.Series(RACE).mask(row % 7 == 0),
            "category": pd.Categorical(np.where(X[:, 0] > 0.4, "high", "low"), ["low", "high"]),
            "flag": X[:, 2] > 0,
            "nullable": pd.Series(row % 4, dtype="Int64").mask(row % 5 == 0),
            "number": np.where(row % 9 == 0, np.nan, X[:, 1]),
        }
    )


def pipeline(last, **options):
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["text", "category", "flag"]),
        (SimpleImputer(), ["nullable", "number"]),
        **options,
    )
    return make_pipeline(encoder, last)


@pytest.mark.parametrize("sparse_threshold", [0, 1])
@pytest.mark.parametrize("output", ["probability", "decision"])
def test_a_pipeline_is_explained_on_its_raw_columns(kind, sparse_threshold, output):
    rows = messy_frame()
    model = pipeline(kind(), sparse_threshold=sparse_threshold).fit(rows, Y)
    outputs = model.predict_proba if output == "probability" else oracle.both_classes(model.predict)
    e = fse.explain(model, rows.assign(sex=SEX), sensitive_features="sex", output=output)
    assert e.feature_names == list(rows)
    assert_close(e.values, oracle.parity(outputs, rows, SEX), FLOAT32)
    pd.testing.assert_frame_equal(rows, messy_frame())


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("model", ["native", "pipeline"])
def test_category_lists_that_differ_are_matched_by_value(model, container):
    def listed(order, rows=slice(None)):
        return frame(race=pd.Categorical(RACE, [*order]))[["income", "race"]][rows]

    encoder = make_column_transformer((OneHotEncoder(), ["race"]), remainder=StandardScaler())
    model = (
        booster(enable_categorical=True)
        if model == "native"
        else make_pipeline(encoder, LogisticRegression())
    ).fit(listed("abc"), (RACE == "a") | (X[:, 0] > 1))
    groups = np.where(RACE == "c", "F", SEX)
    e = fse.explain(
        model,
        container(listed("cab")),
        sensitive_features=groups,
        background=container(listed("bca", slice(7))),
    )
    others = listed("abc", slice(7))
    expected = oracle.parity(model.predict_proba, listed("abc"), groups, background=others)
    assert_close(e.values, expected, FLOAT32)


@pytest.mark.parametrize(
    "options",
    [
        {"n_estimators": 30, "early_stopping_rounds": 3},
        {"base_score": 0.2},
        {"booster": "dart", "rate_drop": 0.5},
        {"missing": 0},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*booster=dart.*")
def test_totals_equal_a_boosted_models_own_predictions(options):
    rows = np.where(np.abs(X) < 0.4, 0, X)
    model = booster(**options).fit(rows, Y, eval_set=[(rows[::-1], Y)], verbose=False)
    e = fse.explain(model, rows, sensitive_features=SEX)
    own = model.predict_proba(rows)[:, 1]
    assert_close(e.total, [own[SEX == "F"].mean() - own[SEX == "M"].mean()], FLOAT32)
    assert_close(e.values, oracle.parity(model.predict_proba, rows, SEX), FLOAT32)
