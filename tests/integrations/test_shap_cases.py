"""Inputs that break other tools, through ``shap.Explainer``."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import shap
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import fairness_shap_ext as fse
from tests import oracle

N = 60
rng = np.random.default_rng(0)
A = rng.choice(["F", "M"], N)
X = pd.DataFrame(rng.normal(size=(N, 3)) + (A == "M")[:, None] * [1, 0, -0.5], columns=[*"abc"])
Y = (X.a - X.c + rng.normal(size=N) > 0.7).to_numpy().astype(int)
MODEL = LogisticRegression().fit(X, Y)
RAW = pd.DataFrame(
    {
        "text": np.where(X.a > 0.5, "high", "low"),
        "kind": pd.Categorical(np.array([*"pqr"])[np.digitize(X.c, [-0.7, 0.2])]),
        "flag": X.b > 0,
        "count": pd.array(np.where(X.b > 1, None, np.arange(N) % 4), dtype="Int64"),
        "amount": X.a.where(X.b > -1),
    }
)


def call(model=MODEL, rows=X, y=None, *, background=None, game="demographic_parity", **options):
    options = {"sensitive_features": A, "method": "exact", **options}
    return shap.Explainer(model, background, game=game)(rows, y, **options)


def assert_parity(result, outputs=MODEL.predict_proba, rows=X, **options):
    assert_allclose(result.values, oracle.parity(outputs, rows, A, **options), atol=1e-6)


def raw_pipeline(classifier, sparse_threshold=0):
    encoder = make_column_transformer(
        (OneHotEncoder(), ["text", "kind", "flag"]),
        (SimpleImputer(), ["count", "amount"]),
        sparse_threshold=sparse_threshold,
    )
    return make_pipeline(encoder, classifier).fit(RAW, Y)


@pytest.mark.parametrize("wrap", [lambda rows: rows, shap.maskers.Independent])
def test_a_pipeline_works_on_the_raw_frame(wrap):
    pipeline = raw_pipeline(LogisticRegression())

    def score(rows):
        assert list(rows.dtypes) == list(RAW.dtypes)
        return pipeline.predict_proba(rows)

    for model in (pipeline, score):
        result = call(model, RAW, background=wrap(RAW[:20]))
        assert result.feature_names == list(RAW.columns)
        assert_parity(result, pipeline.predict_proba, RAW, background=RAW[:20])


def test_a_sparse_encoder_stays_sparse():
    pipeline = raw_pipeline(XGBClassifier(n_estimators=5, n_jobs=1), sparse_threshold=1)
    assert sparse.issparse(pipeline[0].transform(RAW))
    assert_parity(call(pipeline, RAW), pipeline.predict_proba, RAW)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_columns_are_matched_by_name_and_the_sensitive_one_is_no_player(convert):
    rows, background = convert(X.assign(sex=A)[["sex", *"cab"]]), convert(X[[*"bca"]][:20])
    result = call(rows=rows, background=background, sensitive_features="sex")
    assert result.feature_names == [*"cab"]
    assert_parity(result[:, [*"abc"]], background=X[:20])


def test_all_5000_background_rows_count():
    background = pd.DataFrame(np.random.default_rng(1).normal(size=(5000, 3)), columns=X.columns)
    result = call(rows=X[:8], background=background, sensitive_features=A[:8])
    expected = oracle.parity(MODEL.predict_proba, X[:8], A[:8], background=background)
    assert_allclose(result.values, expected, atol=1e-12)


def test_categories_are_matched_by_value():
    fitted = RAW[["kind", "amount"]]
    model = XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1).fit(fitted, Y)

    def ordered(rows, order):
        return rows.assign(kind=rows.kind.cat.reorder_categories([*order]))

    result = call(model, ordered(fitted, "rpq"), background=ordered(fitted[:20], "qrp"))
    assert_parity(result, model.predict_proba, fitted, background=fitted[:20])


@pytest.mark.parametrize(
    "options",
    [
        {"early_stopping_rounds": 1},
        {"base_score": 0.2},
        {"booster": "dart", "rate_drop": 0.5},
        {"missing": 0},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*`booster=dart` is deprecated")
def test_boosted_models_are_explained_as_they_predict(options):
    rows = X.round()
    model = XGBClassifier(n_estimators=8, max_depth=3, n_jobs=1, **options)
    model.fit(rows, Y, eval_set=[(rows, 1 - Y)], verbose=False)
    assert_parity(call(model, rows), model.predict_proba, rows)


@pytest.mark.parametrize("labels", [(1, 2), (-1, 1), (False, True), ("denied", "approved")])
def test_the_names_of_the_labels_change_nothing(labels):
    y = np.array(labels)[Y]
    model = LogisticRegression().fit(X, y)
    result = call(model, y=y, game="equal_opportunity", positive_label=labels[1])
    weights = oracle.game_weights("equal_opportunity", 2, A, Y)
    assert_allclose(result.values, oracle.shapley(MODEL.predict_proba, X, weights)[0], atol=1e-6)


def test_a_credit_model_shows_the_gap_in_approvals():
    approved = oracle.both_classes(lambda rows: MODEL.predict_proba(rows)[:, 1] <= 0.15)
    assert_parity(call(threshold=0.15, positive_label=0), approved)


def test_rows_of_unknown_group_join_no_contrast():
    explainer = shap.Explainer(MODEL, X, game="demographic_parity", method="exact")
    groups = [None] * 5 + A[5:].tolist()
    result = explainer(X, sensitive_features=groups)
    assert result.contrasts == ["F - M"]
    expected = oracle.parity(MODEL.predict_proba, X[5:], A[5:], background=X)
    assert_allclose(result.values, expected, atol=1e-12)
    assert explainer.explain(X, sensitive_features=groups).n_unknown == 5


def test_a_group_with_no_positive_label_is_nan_and_the_others_stand():
    groups = np.where((Y == 0) & (np.arange(N) < 15), "X", A)
    with pytest.warns(UserWarning, match="X"):
        result = call(y=Y, game="equal_opportunity", sensitive_features=groups, reference="M")
    assert np.isnan(result[1].values).all()
    assert_allclose(result[0].values, call(y=Y, game="equal_opportunity")[0].values, atol=1e-12)


def test_values_that_collide_when_joined_are_distinct_groups():
    groups = pd.DataFrame(
        {"u": np.where(A == "F", "a", "a,b"), "v": np.where(A == "F", "b,c", "c")}
    )
    assert_parity(call(sensitive_features=groups))


def test_unrelated_indexes_are_matched_by_position():
    assert_parity(call(sensitive_features=pd.Series(A, index=np.arange(N)[::-1] + 1000)))


def test_probabilities_of_exactly_0_and_1_are_explained():
    def rule(rows):
        return (rows.a > rows.c).to_numpy(float)

    assert_parity(call(rule), oracle.both_classes(rule))


def test_declared_logits_become_probabilities():
    assert_parity(call(fse.adapt(lambda rows: MODEL.decision_function(rows), returns="logits")))


def test_whole_number_weights_repeat_the_rows():
    weights = np.arange(N) % 3
    repeats = np.repeat(np.arange(N), weights)
    expected = oracle.parity(MODEL.predict_proba, X.iloc[repeats], A[repeats])
    assert_allclose(call(background=X, sample_weight=weights).values, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensitive_features": ["F"] * N}, "only the group 'F'"),
        ({"sensitive_features": X.b}, "[Bb]in "),
        ({"sensitive_features": pd.Series(A)[::-1]}, "index"),
        ({"y": pd.Series(Y)[::-1], "game": "equalized_odds"}, "index"),
        ({"sensitive_features": None}, "sensitive_features"),
        ({"game": "equalized_odds"}, "Pass y"),
        ({"model": lambda rows: MODEL.decision_function(rows)}, "logits"),
        ({"model": lambda rows: np.zeros(len(rows) + 1)}, "rows"),
        ({"model": lambda rows: np.full(len(rows), np.nan)}, "NaN"),
        ({"model": lambda rows: expit(rng.normal(size=len(rows)))}, "same rows"),
        ({"model": LogisticRegression()}, "fitted"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        call(**options)


def test_relationship_leads_the_gap_on_adult(data_folder):
    train, test = (
        fse.datasets.load_adult(split, folder=data_folder) for split in ("train", "test")
    )
    model = XGBClassifier(n_estimators=100, max_depth=6, learning_rate=0.1, n_jobs=1)
    model.fit(train.coded(), train.y)
    explainer = shap.Explainer(model, test.coded(), game="demographic_parity")
    result = explainer(test.coded(), sensitive_features=test.X["sex"], silent=True)
    assert result.contrasts == ["Female - Male"]
    assert result.values.sum() == pytest.approx(-0.195, abs=0.005)
    assert result.feature_names[np.abs(result.values).argmax()] == "relationship"
    # Plain Monte Carlo over 60,000 draws for each group gives -0.049.
    assert result[0, "relationship"].values == pytest.approx(-0.05, abs=0.005)
