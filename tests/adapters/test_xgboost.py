import json
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit, softmax

import fairness_shap_ext as fse
from fairness_shap_ext.testing import check_adapter
from tests.adapters import cases
from tests.adapters.cases import ROWS, assert_explains, assert_tree_paths

xgboost = pytest.importorskip("xgboost")


def classifier(**options):
    return xgboost.XGBClassifier(**{"n_estimators": 8, "max_depth": 4, "n_jobs": 1, **options})


def train(X, y, rounds=8, **parameters):
    matrix = xgboost.DMatrix(X, y, enable_categorical=True)
    return xgboost.train(
        {"objective": "binary:logistic", "nthread": 1, **parameters}, matrix, rounds
    )


def margin_of(model):
    if isinstance(model, xgboost.Booster):
        return partial(model.inplace_predict, predict_type="margin")
    return partial(model.predict, output_margin=True)


def assert_on_trees(model, X, **options):
    probability = getattr(model, "predict_proba", None) or model.inplace_predict
    assert_tree_paths(model, X, probability, margin_of(model), **options)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"base_score": 0.2},
        {"missing": 0},
        {"num_parallel_tree": 3, "subsample": 0.7},
        {"tree_method": "exact", "gamma": 3},  # pruning leaves dead nodes behind
        {"grow_policy": "lossguide", "max_depth": 0, "min_child_weight": 0},
        pytest.param(
            {"booster": "dart", "rate_drop": 0.5},
            marks=pytest.mark.filterwarnings("ignore:(?s).*dart.*deprecated"),
        ),
    ],
    ids=str,
)
def test_classifier_takes_the_tree_paths(options, n_classes):
    X, y = cases.numbers(n_classes, missing="missing" not in options)
    assert_on_trees(classifier(**options).fit(X, y), X[:ROWS])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_booster_takes_the_tree_paths(n_classes):
    X, y = cases.numbers(n_classes, missing=True)
    many = {"objective": "multi:softprob", "num_class": 3} if n_classes == 3 else {}
    assert_on_trees(train(X, y, **many), X[:ROWS])


@pytest.mark.filterwarnings("ignore:(?s).*XGBRF.*deprecated")
def test_random_forest_mode():
    X, y = cases.numbers()
    model = xgboost.XGBRFClassifier(n_estimators=5, max_depth=4, n_jobs=1).fit(X, y)
    assert_on_trees(model, X[:ROWS])


def test_softmax_over_two_classes_has_one_margin():
    X, y = cases.numbers()
    model = train(X, y, objective="multi:softprob", num_class=2)
    assert_tree_paths(
        model, X[:ROWS], model.inplace_predict, lambda rows: np.diff(margin_of(model)(rows))
    )


@pytest.mark.parametrize(
    ("n_classes", "parameters", "link"),
    [
        (2, {"objective": "binary:logitraw"}, expit),
        (2, {"objective": "reg:logistic"}, expit),
        (3, {"objective": "multi:softmax", "num_class": 3}, partial(softmax, axis=1)),
    ],
)
def test_probabilities_follow_from_the_objective(n_classes, parameters, link):
    X, y = cases.numbers(n_classes)
    model = train(X, y, **parameters)
    margin = margin_of(model)
    assert_tree_paths(model, X[:ROWS], lambda rows: link(margin(rows)), margin)


@pytest.mark.parametrize(
    ("objective", "path"), [("binary:hinge", "tree walks"), ("binary:logitraw", "sampling")]
)
def test_decisions_without_a_link_are_the_classifiers_own(objective, path):
    X, y = cases.numbers()
    model = classifier(objective=objective).fit(X, y)
    assert_explains(model, X[:ROWS], model.predict, path, output="decision", method="sampling")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifier_stops_at_its_best_round_and_its_booster_does_not(n_classes):
    X, y = cases.numbers(n_classes)
    model = classifier(n_estimators=60, learning_rate=0.9, early_stopping_rounds=4)
    model.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    assert_on_trees(model, X[:ROWS])
    assert_on_trees(model.get_booster(), X[:ROWS])


def test_a_model_loaded_from_a_file(tmp_path):
    X, y = cases.categories(3)
    classifier(enable_categorical=True).fit(X, y).save_model(tmp_path / "model.json")
    model = xgboost.XGBClassifier(enable_categorical=True)
    model.load_model(tmp_path / "model.json")
    assert_on_trees(model, X[:ROWS])
    assert_on_trees(xgboost.Booster(model_file=tmp_path / "model.json"), X[:ROWS])


@pytest.mark.parametrize("one_hot_up_to", [1, 10])
def test_categories(one_hot_up_to):
    X, y = cases.categories()
    model = classifier(enable_categorical=True, max_cat_to_onehot=one_hot_up_to).fit(X, y)
    assert_on_trees(model, X[:ROWS])


@pytest.mark.parametrize(
    "jobs", [cases.JOBS, ["búðarþjónn", "农民", "nurse", "pilote", "żołnierz"]]
)
@pytest.mark.parametrize("as_booster", [False, True])
def test_categories_are_matched_by_value(jobs, as_booster):
    X, y = cases.categories(jobs=jobs)
    model = train(X, y) if as_booster else classifier(enable_categorical=True).fit(X, y)
    rows, background = X[:ROWS], X[ROWS : 2 * ROWS]
    if jobs is not cases.JOBS and xgboost.__version__ < "3.3":
        # These versions store such names cut short, and know them again only in the same list.
        return assert_on_trees(model, rows, background=background)
    return assert_on_trees(
        model,
        cases.relisted(rows, lambda listed: [*listed[::-1], listed[0] * 7]),
        background=cases.relisted(background, lambda listed: listed[2:] + listed[:2]),
        truth=(rows, background),
    )


def test_text_stands_for_its_category():
    X, y = cases.categories()
    model = classifier(enable_categorical=True).fit(X, y)
    assert_on_trees(model, X[:ROWS].astype({"job": "str"}), truth=(X[:ROWS], None))


def test_an_unseen_category_is_named():
    X, y = cases.categories()
    model = classifier(enable_categorical=True).fit(X, y)
    rows = X[:ROWS].assign(job=pd.Categorical(["nurse", "astronaut"] * (ROWS // 2)))
    with pytest.raises(ValueError, match="astronaut"):
        fse.explain(model, rows, sensitive_features=cases.groups_of(rows))


@pytest.mark.parametrize("fit_on_polars", [False, True])
@pytest.mark.parametrize("data", [partial(cases.numbers, missing=True), cases.categories])
def test_polars(data, fit_on_polars):
    X, y = data()
    X = X.drop(columns="region", errors="ignore").assign(flag=X.b > 0)
    frame = pl.from_pandas(X)
    if "job" in X:
        frame = frame.with_columns(pl.col("job").cast(pl.Enum(cases.JOBS)))
    model = classifier(enable_categorical=True).fit(frame if fit_on_polars else X, y)
    assert_on_trees(model, frame[:ROWS], truth=(X[:ROWS], None))


def test_arrays_frames_and_nullable_columns_stand_for_one_another():
    X, y = cases.numbers(missing=True)
    rows = X[:ROWS]
    named, unnamed = classifier().fit(X, y), classifier().fit(X.to_numpy(), y)
    assert_on_trees(named, rows.to_numpy(), truth=(rows, None))
    assert_on_trees(named, rows.convert_dtypes(), truth=(rows, None))
    assert_on_trees(unnamed, rows, truth=(rows.to_numpy(), None))


def test_columns_are_matched_by_name():
    X, y = cases.numbers()
    model, rows = classifier().fit(X, y), X[:ROWS]
    shuffled = rows[[*"dbca"]].assign(group=cases.groups_of(rows))
    e = fse.explain(model, shuffled, sensitive_features="group", output="margin")
    expected = assert_explains(model, rows, margin_of(model), "tree exact", output="margin")
    by_name = dict(zip(e.feature_names, e.values[0], strict=True))
    assert by_name == pytest.approx(dict(zip("abcd", expected.values[0], strict=True)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_on_the_split_thresholds(dtype):
    X, y = cases.numbers()
    model = classifier().fit(X.to_numpy(), y)
    saved = json.loads(model.get_booster().save_raw("json"))
    nodes = pd.concat(
        pd.DataFrame(
            {key: tree[key] for key in ("split_indices", "split_conditions", "left_children")}
        )
        for tree in saved["learner"]["gradient_booster"]["model"]["trees"]
    )
    cuts = nodes[nodes.left_children >= 0].groupby("split_indices").split_conditions.unique()
    assert_on_trees(model, cases.around([np.float32(cut) for cut in cuts], dtype))


@pytest.mark.parametrize("row", range(6))
def test_rows_on_the_cut_off_are_decided_as_the_model_decides(row):
    X, y = cases.numbers()
    model, rows = classifier().fit(X, y), X[:ROWS]
    cut = float(model.predict_proba(rows)[row, 1])

    def decide(rows):
        return model.predict_proba(rows)[:, 1] > cut

    assert_explains(model, rows, decide, "enumeration", threshold=cut)
    assert_explains(model, rows, decide, "tree walks", threshold=cut, method="sampling")


def test_absent_sparse_entries_are_encoded_as_missing():
    X, y = cases.numbers()
    trees = fse.adapt(classifier().fit(sparse.csr_matrix(X), y)).trees()
    np.testing.assert_array_equal(trees.encode(sparse.csr_matrix(X)), np.float32(X.mask(X == 0)))


def test_leaves_that_hold_vectors_are_a_black_box():
    X, y = cases.numbers(3)
    model = classifier(multi_strategy="multi_output_tree").fit(X, y)
    assert_explains(model, X[:ROWS], model.predict_proba, cases.UNREAD)


def test_bound_methods():
    X, y = cases.categories()
    model, rows = classifier(enable_categorical=True).fit(X, y), X[:ROWS]
    assert_tree_paths(model.predict_proba, rows, model.predict_proba, margin_of(model))
    extra = cases.relisted(rows, lambda listed: [listed[0] * 7, *listed])
    e = assert_explains(model.predict, extra, model.predict, "enumeration", truth=(rows, None))
    assert e.output == "decision"


@pytest.mark.filterwarnings("ignore:(?s).*gblinear.*deprecated")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_linear_booster(n_classes):
    X, y = cases.numbers(n_classes, missing=True)
    model = classifier(booster="gblinear", max_depth=None).fit(X, y)
    for form in (model, model.get_booster()):
        assert_explains(form, X[:ROWS], margin_of(model), "linear exact", output="margin")
        assert_explains(form, X[:ROWS], model.predict_proba, "linear walks", method="sampling")
        check_adapter(form, X)


@pytest.mark.parametrize("make", [xgboost.XGBClassifier, xgboost.Booster])
def test_unfitted_models_are_refused(make):
    with pytest.raises(ValueError, match="not fitted"):
        fse.adapt(make())


def test_models_that_are_no_single_classifier_are_refused():
    X, y = cases.numbers()
    with pytest.raises(TypeError, match="reg:squarederror"):
        fse.adapt(train(X, y, objective="reg:squarederror"))
    with pytest.raises(TypeError, match="not a classifier"):
        fse.adapt(xgboost.XGBRegressor(n_estimators=2).fit(X, y))
    with pytest.raises(ValueError, match="several targets"):
        fse.adapt(classifier().fit(X, np.column_stack([y, 1 - y])))
