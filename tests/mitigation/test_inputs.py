"""The kinds of rows, labels, groups and weights that a repair is fitted on and applied to."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairness_shap_ext as fse
from tests.mitigation.loans import (
    MODEL,
    NUMBERS,
    SEX_OLD,
    X_OLD,
    Y_OLD,
    X,
    chance,
    gap,
    raw,
    raw_pipeline,
    repair,
    sex,
    y,
)

RAW = raw(X)
WITH_SEX = X.assign(sex=sex)
BY_GROUP = {"inputs": ["score", "group"]}


@pytest.fixture(scope="module")
def expected():
    return repair().predict(X)


def by_name(rows):
    return MODEL.predict_proba(rows[NUMBERS])


@pytest.mark.parametrize("convert", [np.asarray, pl.from_pandas, lambda X: X.to_numpy().tolist()])
def test_every_kind_of_table_gives_the_same_decisions(convert, expected):
    m = repair(MODEL, convert(X), y.tolist(), pl.Series(sex.tolist()))
    np.testing.assert_array_equal(m.predict(convert(X)), expected)
    np.testing.assert_array_equal(m.predict(X), expected)
    np.testing.assert_array_equal(repair().predict(convert(X)), expected)


@pytest.mark.parametrize("fitted", [True, False])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_pipeline_over_a_raw_frame(convert, fitted):
    rows, model = convert(RAW), raw_pipeline()
    m = repair(model.fit(convert(raw(X_OLD)), Y_OLD) if fitted else model, rows)
    assert gap(m.predict(rows)) <= (0.02 if fitted else 0.05)
    assert m.features_read_ == list(RAW)


def test_decisions_are_the_same_twice_row_by_row_and_after_pickling():
    m = repair(raw_pipeline().fit(raw(X_OLD), Y_OLD), RAW)
    together = m.predict_proba(RAW)
    np.testing.assert_array_equal(m.predict_proba(RAW), together)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(m)).predict_proba(RAW), together)
    rows = [*range(5), *RAW.isna().idxmax()]
    alone = np.vstack([m.predict_proba(RAW.iloc[[row]]) for row in rows])
    np.testing.assert_allclose(alone, together[rows], atol=1e-12)


def test_categories_are_matched_by_value_and_a_new_one_counts_as_missing():
    rows = X.assign(job=RAW["job"].astype("category"))
    m = repair(by_name, rows, inputs=["features"])
    reversed_codes = rows.assign(job=rows["job"].cat.reorder_categories(["part", "full"]))
    np.testing.assert_array_equal(m.predict_proba(reversed_codes), m.predict_proba(rows))
    new, missing = (m.predict_proba(rows.assign(job=value)) for value in ("retired", None))
    np.testing.assert_array_equal(new, missing)
    with pytest.raises(TypeError, match="'job' holds numbers, but held text"):
        m.predict(rows.assign(job=1))


def test_columns_that_are_empty_or_mixed_in_fitting_take_any_row():
    rows = X.assign(note=None, code=pd.Series([1, "a", 2] * 500, dtype=object))
    m = repair(by_name, rows)
    np.testing.assert_allclose(
        m.predict_proba(rows[:1].assign(note="x")), m.predict_proba(rows)[:1]
    )


def test_a_sparse_encoder_before_xgboost_keeps_its_own_predictions():
    xgboost = pytest.importorskip("xgboost")
    model = make_pipeline(
        OneHotEncoder(handle_unknown="ignore"), xgboost.XGBClassifier(n_estimators=20, n_jobs=1)
    ).fit(X_OLD.round(), Y_OLD)
    rows = X.round()
    np.testing.assert_array_equal(repair(model, rows, bound=1).predict(rows), model.predict(rows))
    assert gap(repair(model, rows).predict(rows)) <= 0.02


@pytest.mark.parametrize(
    ("model", "labels"), [(MODEL, NUMBERS), (chance, NUMBERS), (chance, range(4))]
)
def test_reordered_columns_are_matched_by_name(model, labels):
    rows = X.set_axis(labels, axis=1)
    m, turned = repair(model, rows), rows.iloc[:, ::-1]
    np.testing.assert_array_equal(m.predict(turned), m.predict(rows))
    assert hasattr(m, "feature_names_in_") == (labels is NUMBERS)
    found = m.explain(turned[:99], sensitive_features=sex[:99], background=turned[:2])
    assert -found.original.total[0] == pytest.approx(
        gap(repair(model, rows, bound=1).predict(rows[:99]), sex[:99])
    )


def test_a_fit_on_reordered_columns_gives_the_model_its_own_order():
    np.testing.assert_array_equal(
        repair(MODEL, X.iloc[:, ::-1], bound=1).predict(X), MODEL.predict(X)
    )


def test_missing_columns_are_named():
    with pytest.raises(ValueError, match="lacks the model's columns 'income'"):
        repair().predict(X.drop(columns="income"))
    with pytest.raises(ValueError, match=r"X has 3 features, but .* expecting 4"):
        repair().predict(X.to_numpy()[:, 1:])


def dropping_sex():
    columns = make_column_transformer(("passthrough", NUMBERS))
    return make_pipeline(columns, LogisticRegression()).fit(X_OLD.assign(sex=SEX_OLD), Y_OLD)


@pytest.mark.parametrize("groups", ["sex", sex], ids=["named", "given"])
@pytest.mark.parametrize("model", [MODEL, by_name, dropping_sex()], ids=type)
def test_a_sensitive_column_that_the_model_ignores_may_be_absent_later(model, groups, expected):
    m = repair(model, WITH_SEX, y, groups)
    assert m.features_read_ == NUMBERS
    for rows in (X, WITH_SEX, X.assign(sex="Male")):
        np.testing.assert_array_equal(m.predict(rows), expected)


def test_a_function_that_counts_columns_is_never_given_fewer():
    m = repair(lambda rows: chance(rows.iloc[:, 1:]), WITH_SEX.assign(a=0)[["sex", *X, "a"]])
    with pytest.raises(ValueError, match="lacks the model's columns 'sex'"):
        m.predict(X.assign(a=0))


@pytest.mark.parametrize(
    "model", [MODEL, by_name, LogisticRegression().fit(X_OLD.to_numpy(), Y_OLD)], ids=type
)
def test_labels_and_weights_may_be_columns_of_x_and_are_not_read(model):
    rows = WITH_SEX.assign(y=y, w=1 + X.index % 3)
    m = repair(model, rows, "y", "sex", weights="w")
    assert m.features_read_ == NUMBERS
    assert gap(m.predict(X), weights=rows["w"]) <= 0.02
    assert m.score(rows, "y", "w") == pytest.approx(
        np.average(m.predict(X) == y, weights=rows["w"])
    )


def test_a_sensitive_position_of_an_array_may_be_absent_later(expected):
    rows = np.column_stack([sex == "Male", X])
    m = repair(LogisticRegression().fit(X_OLD.to_numpy(), Y_OLD), rows, y, 0)
    assert m.features_read_ == [1, 2, 3, 4]
    np.testing.assert_array_equal(m.predict(rows), expected)
    np.testing.assert_array_equal(m.predict(rows[:, 1:]), expected)


def test_features_leave_out_whatever_recodes_the_group():
    male = sex == "Male"
    title = np.where(male, "Mr", np.where(X.index % 2, "Mrs", "Miss"))
    rows = X.assign(male=male, code=7.5 - male, title=title)
    m = repair(by_name, rows, y, sex.to_numpy())
    assert m.features_read_ == NUMBERS
    np.testing.assert_array_equal(m.predict(rows.assign(male=~male, title="Mr")), m.predict(rows))


def test_features_leave_out_each_part_of_an_intersection():
    parts = pd.DataFrame({"sex": sex, "age, banded": X.index % 2})
    stale = parts.assign(**{"age, banded": X.index % 3})  # no recoding, so only its name tells
    m = repair(by_name, X.join(stale), y, parts, bound=0.1)
    assert m.features_read_ == NUMBERS


@pytest.mark.parametrize("fitted", [True, False])
def test_a_base_model_that_reads_the_group_is_pointed_out(fitted):
    model, rows = LogisticRegression(), X.assign(male=sex == "Male")
    if fitted:
        model.fit(X_OLD.assign(male=SEX_OLD == "Male"), Y_OLD)
    with pytest.warns(UserWarning, match="estimator itself reads 'male'") as caught:
        assert repair(model, rows).features_read_ == NUMBERS
    assert caught[0].filename.endswith("loans.py")
    repair(model, rows, **BY_GROUP)  # where the group is read anyway, nothing is said


@pytest.mark.parametrize("pair", [(1, 2), (-1, 1), (False, True), (0.0, 1.0), ("no", "yes")])
@pytest.mark.parametrize("kind", ["fitted", "unfitted", "function"])
def test_any_two_labels_give_the_decisions_of_0_and_1(pair, kind):
    def decisions(bad, good):
        model = chance if kind == "function" else LogisticRegression()
        if kind == "fitted":
            model.fit(X_OLD, np.where(Y_OLD, good, bad))
        options = {"constraints": "equal_opportunity", "positive_label": good, "bound": 0.03}
        return repair(model, X, np.where(y, good, bad), **options).predict(X)

    assert decisions(*pair).tolist() == np.take(pair, decisions(0, 1)).tolist()


@pytest.mark.parametrize("options", [{"min_ratio": 0.8}, {"constraints": "equal_opportunity"}])
def test_text_labels_need_a_positive_label_where_it_matters(options):
    with pytest.raises(ValueError, match="Name it with positive_label"):
        repair(chance, X, np.where(y, "yes", "no"), **options)


def test_labels_that_the_model_does_not_have_are_refused():
    with pytest.raises(ValueError, match="label 2 is not one of the model's classes"):
        repair(MODEL, X, y + 1)
    with pytest.raises(ValueError, match="label '0' is not one of the model's classes"):
        repair().score(X, y.astype(str))


def test_a_credit_model_keeps_its_cut_off_and_compares_approvals():
    model = LogisticRegression().fit(X_OLD, 1 - Y_OLD)
    options = {"threshold": 0.15, "positive_label": 0}
    before = model.predict_proba(X)[:, 1] <= 0.15
    np.testing.assert_array_equal(repair(model, X, 1 - y, bound=1, **options).predict(X), ~before)
    m = repair(model, X, 1 - y, min_ratio=0.9, **options)
    approved = m.predict(X) == 0
    rates = pd.Series(approved).groupby(sex).mean()
    assert 0.9 <= rates.min() / rates.max() == pytest.approx(m.ratio_)
    assert 0.1 < approved.mean() < 0.35 < np.mean(model.predict(X) == 0)
    np.testing.assert_array_equal(approved, m.predict_proba(X)[:, 1] <= 0.15)


@pytest.mark.parametrize("options", [{}, BY_GROUP], ids=["blind", "by group"])
def test_rows_of_unknown_group_get_decisions_but_join_no_comparison(options):
    groups = sex.astype(object).mask((y == 1) & (sex == "Female") & (X.index % 2 == 0), None)
    decisions = repair(groups=groups, **options).predict(X, sensitive_features=groups)
    assert gap(decisions, groups) <= 0.02 < gap(decisions, sex)


def test_where_the_group_is_read_it_must_be_given_and_known_from_fitting():
    m = repair(**BY_GROUP)
    with pytest.raises(ValueError, match="Pass sensitive_features"):
        m.predict(X)
    with pytest.raises(ValueError, match=r"holds 'Other', but .* 'Female', 'Male'"):
        m.predict(X, sensitive_features=sex.mask(X.index == 3, "Other"))
    assert repair().predict(X[:1], sensitive_features=["Other"]).shape == (1,)


@pytest.mark.parametrize(
    ("fitted", "later"),
    [((0.5, 1.0), (0.5, 1.0)), ((False, True), (0, 1)), ((0, 1), (0.0, 1.0)), ("FM", "FM")],
)
def test_a_group_is_recognised_alone_and_in_an_equal_type(fitted, later):
    male = (sex == "Male").to_numpy(int)
    groups = np.take(list(fitted), male)
    m = repair(groups=groups, **BY_GROUP)
    alone = [m.predict_proba(X[i : i + 1], sensitive_features=[later[male[i]]]) for i in range(9)]
    np.testing.assert_allclose(np.vstack(alone), m.predict_proba(X, sensitive_features=groups)[:9])


def test_groups_whose_joined_names_collide_stay_apart():
    male = sex == "Male"
    groups = pd.DataFrame({"p": np.where(male, "a,b", "a"), "q": np.where(male, "c", "b,c")})
    m = repair(groups=groups, **BY_GROUP)
    assert gap(m.predict(X, sensitive_features=groups)) <= 0.02


def test_a_group_without_positive_labels_is_named_and_the_others_are_repaired():
    groups = sex.mask((y == 0) & (X.index % 5 == 0), "Other")
    with pytest.warns(UserWarning, match="No rows for 'Other among y = 1'"):
        m = repair(groups=groups, constraints="equal_opportunity", bound=0.03)
    assert gap(m.predict(X)[y == 1], groups[y == 1]) <= 0.03


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": ["F"] * len(X)}, "only the group 'F'"),
        ({"groups": X["income"]}, "Bin it first"),
        ({"groups": sex[::-1]}, "in another order"),
        ({"labels": y[::-1]}, "in another order"),
        ({"groups": sex[:900]}, "900 rows but X has 1,500"),
        ({"labels": None}, "requires y"),
        ({"weights": -y}, "negative"),
    ],
)
def test_bad_data_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        repair(**arguments)


@pytest.mark.parametrize("options", [{}, BY_GROUP], ids=["blind", "by group"])
def test_whole_number_weights_act_as_repeated_rows(options):
    weights = np.where(X["credit_score"] > 0, X.index % 4, 1)
    rows = np.repeat(X.index, weights)
    weighted = repair(weights=weights, **options).predict(X, sensitive_features=sex)
    repeated = repair(MODEL, X.loc[rows], y[rows], sex[rows], **options)
    assert gap(weighted[rows], sex[rows]) <= 0.02
    assert np.mean(weighted == repeated.predict(X, sensitive_features=sex)) > 0.96


@pytest.mark.parametrize("convert", [pd.DataFrame, np.array])
def test_the_data_is_unchanged_even_by_a_model_that_writes_to_its_rows(convert):
    def careless(rows):
        answer = chance(rows)
        rows[:] = 0.0
        return answer

    rows, labels, weights = convert(X.copy()), np.array(y), 1.0 + np.arange(len(X)) % 3
    repair(careless, rows, labels, weights=weights).predict(rows)
    np.testing.assert_array_equal(rows, X)
    np.testing.assert_array_equal(labels, y)
    np.testing.assert_array_equal(weights, 1.0 + np.arange(len(X)) % 3)


def test_the_corrected_model_is_explained_without_the_sensitive_column():
    m = repair(MODEL, WITH_SEX, y, "sex")
    options = {"sensitive_features": "sex", "output": "decision", "background": X[:2]}
    e = fse.explain(m, WITH_SEX[:300], **options)
    assert e.feature_names == NUMBERS
    assert abs(e.total[0]) == pytest.approx(gap(m.predict(X[:300]), sex[:300]))
