"""Pipelines on raw frames: the transformers run once, and the final model takes its own path."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import SVC
from xgboost import XGBClassifier

import fairness_shap_ext as fse
from fairness_shap_ext.models import Model
from fairness_shap_ext.shapley import stages
from fairness_shap_ext.testing import check_adapter
from tests import oracle
from tests.adapters import cases
from tests.adapters.cases import ROWS, assert_explains

ONCE = " (transformed once)"
FINALS = {
    "xgboost": (lambda: XGBClassifier(n_estimators=8, max_depth=3), "tree walks"),
    "lightgbm": (lambda: LGBMClassifier(n_estimators=8, verbose=-1), "tree walks"),
    "forest": (lambda: RandomForestClassifier(5, random_state=0), "tree walks"),
    "histogram": (lambda: HistGradientBoostingClassifier(max_iter=8), "tree walks"),
    "logistic": (LogisticRegression, "linear walks"),
    "network": (lambda: MLPClassifier(6, learning_rate_init=0.05, tol=0.01), "sampling"),
}


def raw(n_classes=2):
    """Text, Categorical, nullable and float columns, all with missing values, and a boolean."""
    X, y = cases.categories(n_classes)
    gaps = np.random.default_rng(0).random((2, len(X))) < 0.1
    columns = {"a": X.a.mask(gaps[0]), "b": X.b.round().astype("Int64").mask(gaps[1])}
    return X.assign(**columns, job=X.job.astype("str"), owner=X.b > 0), y


def encoder(*, dense=True, **options):
    return make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=dense is False), ["job", "region"]),
        (
            make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(with_mean=False)),
            ["a", "b"],
        ),
        sparse_threshold=float(not dense),
        **{"remainder": "passthrough", **options},
    )


def fitted(final="xgboost", n_classes=2, **options):
    X, y = raw(n_classes)
    model = FINALS[final][0]()
    if final == "network":
        model.set_params(random_state=0)
    return make_pipeline(encoder(**options), model).fit(X, y), X[:ROWS]


def positive(pipeline):
    return lambda rows: pipeline.predict_proba(rows)[:, 1]


@pytest.mark.parametrize(
    ("final", "dense"),
    [
        (final, dense)
        for final in FINALS
        for dense in (True, False)
        if dense or final != "histogram"
    ],
)
def test_raw_columns_are_the_players_and_the_final_model_keeps_its_path(final, dense):
    pipeline, X = fitted(final, dense=dense)
    assert sparse.issparse(pipeline[0].transform(X)) != dense
    exact = "tree exact" if final == "forest" else "enumeration"
    e = assert_explains(pipeline, X, positive(pipeline), exact + ONCE)
    assert e.feature_names == list(X)
    assert_explains(pipeline, X, positive(pipeline), FINALS[final][1] + ONCE, method="sampling")
    check_adapter(pipeline, X)


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_margins_are_exact(dense, n_classes):
    pipeline, X = fitted("logistic", n_classes, dense=dense)
    assert_explains(pipeline, X, pipeline.decision_function, "linear exact" + ONCE, output="margin")
    pipeline, X = fitted("histogram", n_classes)
    assert_explains(pipeline, X, pipeline.decision_function, "tree exact" + ONCE, output="margin")


@pytest.mark.parametrize("dense", [True, False])
def test_a_margin_that_only_the_final_model_offers_is_used(dense):
    pipeline, X = fitted(dense=dense)

    def margin(rows):
        return pipeline.predict(rows, output_margin=True)

    assert_explains(pipeline, X, margin, "tree exact" + ONCE, output="margin")


def test_xgboost_reads_absent_entries_as_missing():
    pipeline, X = fitted(dense=False)
    densified = pipeline[-1].predict_proba(pipeline[0].transform(X).toarray())
    assert np.abs(densified - pipeline.predict_proba(X)).max() > 0.1
    assert_explains(pipeline, X, positive(pipeline), "enumeration" + ONCE)


def test_a_stored_zero_is_not_taken_for_an_absent_entry():
    def transform(rows):  # stores everything but -1
        stored = np.nonzero(rows != -1)
        return sparse.csr_array((rows[stored], stored), rows.shape)

    random = np.random.default_rng(0)
    X = random.integers(-1, 2, (400, 3)).astype(float)
    booster = XGBClassifier(n_estimators=5).fit(transform(X), (X[:, 0] == 0) | (X[:, 1] == -1))

    def score(rows):
        return booster.predict_proba(transform(rows))

    model = Model(probability=score, stages=(transform, fse.adapt(booster)))
    assert_explains(model, X[:ROWS], score, "tree walks" + ONCE, method="sampling")


@pytest.mark.parametrize("container", ["pandas", "polars"])
@pytest.mark.parametrize("final", ["xgboost", "logistic", "network"])
def test_transformers_may_return_frames(final, container):
    pipeline, X = fitted(final)
    rows, y = raw()
    if container == "polars":  # which scikit-learn cannot fill from nullable columns
        rows = rows.astype({"b": float})
    pipeline.set_output(transform=container).fit(rows, y)
    X = rows[:ROWS]
    assert_explains(pipeline, X, positive(pipeline), FINALS[final][1] + ONCE, method="sampling")


def test_raw_rows_may_be_polars():
    X, y = raw()
    X = X[["a", "job"]].fillna({"job": "none", "a": 0})
    steps = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    pipeline = make_pipeline(steps, FINALS["xgboost"][0]()).fit(X, y)
    rows = pl.from_pandas(X[:ROWS])
    assert_explains(
        pipeline, rows, positive(pipeline), "enumeration" + ONCE, truth=(X[:ROWS], None)
    )


def test_text_may_pass_through_to_a_model_that_reads_it():
    X, y = raw()
    X = X[["a", "job"]].fillna({"job": "none"})
    steps = make_column_transformer((StandardScaler(), ["a"]), remainder="passthrough")
    final = CatBoostClassifier(8, cat_features=[1], verbose=0, allow_writing_files=False)
    pipeline = make_pipeline(steps, final).fit(X, y)
    path = f"enumeration{ONCE} (black box: the model could not be read)"
    assert_explains(pipeline, X[:ROWS], positive(pipeline), path)


@pytest.mark.parametrize("final", ["xgboost", "logistic", "network"])
@pytest.mark.parametrize("method", ["exact", "sampling"])
def test_dropped_and_constant_columns_get_exactly_zero(final, method):
    pipeline, X = fitted(final, remainder="drop")
    X = X.assign(a=1.5)
    path = "enumeration" if method == "exact" else FINALS[final][1]
    e = assert_explains(pipeline, X, positive(pipeline), path + ONCE, method=method)
    assert not e.values[:, [X.columns.get_loc("a"), X.columns.get_loc("owner")]].any()


@pytest.mark.parametrize("dense", [True, False])
def test_a_separate_background_may_hold_other_and_unseen_categories(dense):
    pipeline, X = fitted(dense=dense)
    background = raw()[0][-9:].assign(job=["actor", "clerk", None] * 3)
    assert_explains(
        pipeline,
        X,
        positive(pipeline),
        "enumeration" + ONCE,
        background=cases.relisted(background, sorted)[X.columns[::-1]],
        truth=(X, background),
    )


@pytest.mark.parametrize("final", ["forest", "network"])
def test_feature_groups_join_raw_columns(final):
    pipeline, X = fitted(final, dense=False)
    groups, joined = cases.groups_of(X), {"place": ["region", "a"]}
    e = fse.explain(pipeline, X, sensitive_features=groups, feature_groups=joined, method="exact")
    expected = oracle.parity(pipeline.predict_proba, X, groups, players=[[0, 3], [1], [2], [4]])
    assert e.method == ("tree exact" if final == "forest" else "enumeration") + ONCE
    np.testing.assert_allclose(e.values, expected, atol=1e-9)


@pytest.mark.parametrize("final", ["xgboost", "logistic", "network"])
@pytest.mark.parametrize("method", ["exact", "sampling"])
def test_decisions_at_a_threshold(final, method):
    pipeline, X = fitted(final, dense=False)
    cut = float(np.sort(positive(pipeline)(X))[ROWS // 2]) + 1e-9 * (final != "xgboost")

    def decide(rows):
        return positive(pipeline)(rows) > cut

    path = "enumeration" if method == "exact" else FINALS[final][1]
    assert_explains(pipeline, X, decide, path + ONCE, threshold=cut, method=method)


def test_a_final_model_with_its_own_rule_decides():
    X, y = raw()
    pipeline = make_pipeline(encoder(dense=False), SVC()).fit(X, y)
    assert_explains(pipeline, X[:ROWS], pipeline.predict, "enumeration" + ONCE)


@pytest.mark.parametrize(
    "steps",
    [
        [OrdinalEncoder()],
        [TargetEncoder(target_type="binary")],
        [KBinsDiscretizer(3, strategy="uniform")],
        [SplineTransformer(sparse_output=True)],
        [FunctionTransformer(np.tanh), "passthrough", SelectKBest(k=3)],
        [make_union(StandardScaler(), FunctionTransformer(np.abs))],
    ],
    ids=lambda steps: type(steps[0]).__name__,
)
def test_transformers_that_keep_columns_apart_run_once(steps):
    X, y = cases.numbers()
    pipeline = make_pipeline(*steps, FINALS["xgboost"][0]()).fit(X, y)
    assert_explains(pipeline, X[:ROWS], positive(pipeline), "tree walks" + ONCE, method="sampling")


def test_a_pipeline_may_end_in_a_pipeline():
    X, y = raw()
    last = make_pipeline(StandardScaler(with_mean=False), FINALS["xgboost"][0]())
    pipeline = make_pipeline(encoder(dense=False), last).fit(X, y)
    assert_explains(pipeline, X[:ROWS], positive(pipeline), "tree walks" + ONCE, method="sampling")


def with_ratio(rows):
    return rows.assign(a=rows.a / (1 + rows.b**2))


@pytest.mark.parametrize(
    "mixer",
    [PCA(3), PolynomialFeatures(), Normalizer(), FunctionTransformer(with_ratio)],
    ids=lambda mixer: type(mixer).__name__,
)
def test_transformers_that_mix_columns_leave_a_black_box(mixer):
    X, y = cases.numbers()
    pipeline = make_pipeline(mixer, LogisticRegression()).fit(X, y)
    assert_explains(pipeline, X[:ROWS], positive(pipeline), "enumeration")


def test_stages_that_mix_columns_are_caught_by_the_check():
    X, y = cases.numbers()
    pipeline = make_pipeline(PCA(3), LogisticRegression()).fit(X, y)
    model = Model(pipeline.predict_proba, stages=(pipeline[0].transform, fse.adapt(pipeline[1])))
    path = "enumeration (black box: the transformers mix the features)"
    assert_explains(model, X[:ROWS], positive(pipeline), path)


@pytest.mark.parametrize("width_is_known", [True, False])
def test_an_output_too_large_to_hold_is_refused_before_it_is_made(width_is_known):
    names = pd.DataFrame({"name": np.arange(6_000).astype(str), "a": np.arange(6_000) % 3})
    assert len(names) ** 2 > stages._MAX_VALUES
    pipeline = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(names, names.a == 0)
    whole, sizes = fse.adapt(pipeline), []

    def transform(rows):
        sizes.append(len(rows))
        return whole.stages[0](rows)

    final = whole.stages[1] if width_is_known else replace(whole.stages[1], n_features=None)
    model = Model(whole.probability, stages=(transform, final))
    e = fse.explain(model, names, sensitive_features=names.a == 0)
    assert e.method.endswith("(black box: the transformed rows are too large to hold)")
    assert sizes == ([] if width_is_known else [1])
