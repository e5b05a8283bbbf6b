from functools import partial

import numpy as np
import polars as pl
import pytest

import fairness_shap_ext as fse
from fairness_shap_ext.testing import check_adapter
from tests.adapters import cases
from tests.adapters.cases import ROWS, UNREAD, assert_explains, assert_tree_paths

catboost = pytest.importorskip("catboost")
SMALL = {"iterations": 8, "depth": 4, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


def classifier(**options):
    return catboost.CatBoostClassifier(**{**SMALL, **options})


def margin_of(model):
    return partial(model.predict, prediction_type="RawFormulaVal")


def assert_on_trees(model, X, **options):
    probability = partial(model.predict, prediction_type="Probability")
    assert_tree_paths(model, X, probability, margin_of(model), **options)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"nan_mode": "Max"}, {"grow_policy": "Depthwise"}, {"grow_policy": "Lossguide"}],
    ids=str,
)
def test_classifier_takes_the_tree_paths(options, n_classes):
    X, y = cases.numbers(n_classes, missing=True)
    model = classifier(**options).fit(X, y)
    assert_on_trees(model, X[:ROWS].assign(c=X.c.mask(X.c > 1)))  # never missing in training


@pytest.mark.parametrize(("n_classes", "bias"), [(2, [0.7]), (3, [0.7, 0, -1])])
def test_scale_and_bias(n_classes, bias):
    X, y = cases.numbers(n_classes)
    model = classifier().fit(X, y)
    model.set_scale_and_bias(2.5, bias)
    assert_on_trees(model, X[:ROWS])


def test_softmax_over_two_classes_has_one_margin():
    X, y = cases.numbers()
    model = classifier(loss_function="MultiClass").fit(X, y)
    margin = margin_of(model)
    assert_tree_paths(model, X[:ROWS], model.predict_proba, lambda rows: np.diff(margin(rows)))


def test_constant_and_ignored_columns_do_not_shift_the_others():
    X, y = cases.numbers(missing=True)
    X.insert(0, "constant", 1.0)
    assert_on_trees(classifier(ignored_features=["a"], nan_mode="Max").fit(X, y), X[:ROWS])


def test_plain_summed_and_loaded_models(tmp_path):
    X, y = cases.numbers()
    plain = catboost.CatBoost({**SMALL, "loss_function": "Logloss", "depth": 2}).fit(X, y)
    classifier().fit(X, y).save_model(str(tmp_path / "model"))
    loaded = catboost.CatBoostClassifier().load_model(str(tmp_path / "model"))
    for model in (plain, loaded, catboost.sum_models([plain, loaded], [0.3, 0.7])):
        assert_on_trees(model, X[:ROWS])


def test_polars_and_arrays_stand_for_a_frame():
    X, y = cases.numbers(missing=True)
    named, unnamed = classifier().fit(X, y), classifier().fit(X.to_numpy(), y)
    assert_on_trees(named, pl.from_pandas(X[:ROWS]), truth=(X[:ROWS], None))
    assert_on_trees(named, X[:ROWS].to_numpy())
    assert_on_trees(unnamed, X[:ROWS])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_on_the_borders(dtype):
    X, y = cases.numbers()
    model = classifier().fit(X.to_numpy(), y)
    assert_on_trees(model, cases.around(model.get_borders().values(), dtype))


def test_its_own_threshold_and_labels():
    X, y = cases.numbers()
    model = classifier().fit(X, np.array(["no", "yes"])[y])
    model.set_probability_threshold(0.4)
    decide = cases.decisions(model.predict, model.classes_)
    assert_explains(model, X[:ROWS], decide, "enumeration", output="decision")
    assert_explains(model.predict, X[:ROWS], decide, "enumeration")


def test_one_against_all_has_margins_only():
    X, y = cases.numbers(3)
    model = classifier(loss_function="MultiClassOneVsAll").fit(X, y)
    assert assert_explains(model, X[:ROWS], margin_of(model), "tree exact").output == "margin"


def test_categorical_features_are_a_black_box_and_keep_their_types():
    X, y = cases.categories()
    X = X.assign(job=X.job.fillna("clerk"), region=X.region.fillna(10).astype(int))
    model, rows = classifier(cat_features=["job", "region"]).fit(X, y), X[:ROWS]
    for form in (rows, rows.astype({"region": float}), rows.to_numpy(), pl.from_pandas(rows)):
        assert_explains(model, form, model.predict_proba, UNREAD, truth=(rows, None))
    check_adapter(model, X)


def test_what_is_no_fitted_classifier_is_refused():
    X, y = cases.numbers()
    with pytest.raises(ValueError, match="CatBoostClassifier is not fitted"):
        fse.adapt(classifier())
    with pytest.raises(TypeError, match="'RMSE'"):
        fse.adapt(catboost.CatBoostRegressor(**SMALL).fit(X, y))
    with pytest.raises(TypeError, match="'MultiLogloss'"):
        fse.adapt(classifier(loss_function="MultiLogloss").fit(X, np.column_stack([y, 1 - y])))
