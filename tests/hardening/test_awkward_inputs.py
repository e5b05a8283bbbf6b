"""Inputs that are known to break such tools, through each interface and against brute force."""

import copy
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from scipy import sparse
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairness_shap_ext as fse
from tests import oracle
from tests.hardening import interfaces

everywhere = pytest.mark.parametrize("ask", interfaces.ALL)
with_a_background = pytest.mark.parametrize("ask", interfaces.WITH_A_BACKGROUND)

N = 120
random = np.random.default_rng(0)
SEX = random.choice(["F", "M"], N)
X = pd.DataFrame(
    {
        "income": random.integers(4, size=N) + 1.0 * (SEX == "M"),
        "debt": random.integers(3, size=N) * 1.0,
        "years": random.integers(3, size=N) * 1.0,
    }
)
Y = (X.income - X.debt + X.years / 2 + random.logistic(0, 0.6, N) > 1.5).to_numpy(int)
JOB = np.array(["nurse", "clerk", "welder"])[X.debt.astype(int)]
MODEL = LogisticRegression().fit(X, Y)
BOOSTER = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1}


def truth(decide, rows=X, groups=SEX, game="demographic_parity", y=None, **options):
    """The values, by feature. A row of neither group has no weight in any contrast."""
    known = np.isin(groups, ["F", "M"])
    W = oracle.game_weights(game, 2, np.where(known, groups, "M"), y, None, known, "M")
    values = oracle.shapley(oracle.both_classes(decide), rows, W, **options)[0]
    return dict(zip(rows.columns, values.T, strict=True))


@cache
def plain():
    return truth(MODEL.predict)


def assert_agrees(answer, expected):
    total = sum(expected.values())
    assert np.abs(total).max() > 0.05, "the case shows nothing"
    np.testing.assert_allclose(answer.total, total, atol=1e-9)
    if answer.values is not None:
        assert sorted(answer.names) == sorted(expected)
        errors = np.abs(answer.values - np.transpose([expected[name] for name in answer.names]))
        assert (errors <= 4 * answer.std_error + 1e-9).all()


@cache
def raw_pipeline():
    rows = pd.DataFrame(
        {
            "income": X.income.astype("Int64").mask(X.index % 11 == 0),
            "job": pd.Series(JOB, dtype="string"),
            "band": pd.Categorical(np.where(X.years > 0, "long", "short"), ["short", "long"]),
            "owner": X.index % 3 == 0,
        }
    )
    encoder = make_column_transformer(
        (SimpleImputer(), ["income"]), (OneHotEncoder(), ["job", "band", "owner"])
    )
    model = make_pipeline(encoder, LogisticRegression()).fit(rows, Y)
    return model, rows, truth(model.predict, rows)


@everywhere
def test_a_pipeline_is_explained_on_its_raw_frame(ask):
    model, rows, expected = raw_pipeline()
    before = rows.copy()
    assert_agrees(ask(model, rows, Y, sensitive_features=SEX), expected)
    pd.testing.assert_frame_equal(rows, before)


@cache
def sparse_pipeline():
    model = make_pipeline(OneHotEncoder(), xgboost.XGBClassifier(**BOOSTER)).fit(X, Y)
    encoded = model[0].transform(X)
    assert sparse.issparse(encoded)
    assert (model[1].predict(encoded.toarray()) != model.predict(X)).any()
    return model, truth(model.predict)


@everywhere
def test_a_sparse_encoder_stays_sparse(ask):
    model, expected = sparse_pipeline()
    assert_agrees(ask(model, X, Y, sensitive_features=SEX), expected)


@everywhere
def test_columns_are_matched_by_name_and_the_unread_sensitive_one_is_no_player(ask):
    answer = ask(MODEL, X.assign(sex=SEX).iloc[:, ::-1], Y, sensitive_features="sex")
    assert_agrees(answer, plain())
    assert "sex" not in answer.names


@with_a_background
def test_all_5000_rows_of_a_reordered_background_count(ask):
    """Its last row alone is of its kind."""
    counts = np.array([2_500, 1_500, 999, 1])
    background = X.iloc[np.arange(4).repeat(counts), ::-1]
    expected = truth(MODEL.predict, background=X[:4], background_weights=counts)
    assert_agrees(ask(MODEL, X, Y, sensitive_features=SEX, background=background), expected)


def with_jobs(order):
    return X[["income"]].assign(job=pd.Categorical(JOB, order))


@cache
def reads_categories(library):
    rows = with_jobs(["clerk", "nurse", "welder"])
    if library == "xgboost":
        model = xgboost.XGBClassifier(enable_categorical=True, **BOOSTER)
    else:
        model = lightgbm.LGBMClassifier(min_child_samples=5, min_data_per_group=5, verbose=-1)
        model.set_params(**BOOSTER)
    return model.fit(rows, Y), truth(model.predict, rows)


@everywhere
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_categories_are_matched_by_value(ask, library):
    model, expected = reads_categories(library)
    options = {"sensitive_features": SEX}
    if ask in interfaces.WITH_A_BACKGROUND:
        options["background"] = with_jobs(["nurse", "welder", "clerk"])[::-1]
    assert_agrees(ask(model, with_jobs(["welder", "clerk", "nurse"]), Y, **options), expected)


@cache
def boosted(kind):
    if kind == "zero as missing":
        model = lightgbm.LGBMClassifier(zero_as_missing=True, min_child_samples=5, verbose=-1)
        model.set_params(**BOOSTER).fit(X, Y)
    elif kind == "early stopping":
        model = xgboost.XGBClassifier(early_stopping_rounds=5, base_score=0.3, n_jobs=1)
        model.fit(X[:60], Y[:60], eval_set=[(X[60:], Y[60:])], verbose=False)
        assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    else:
        model = xgboost.XGBClassifier(booster="dart", rate_drop=0.5, **BOOSTER).fit(X, Y)
    return model, truth(model.predict)


@everywhere
@pytest.mark.parametrize("kind", ["early stopping", "dart", "zero as missing"])
def test_boosted_models_are_explained_as_they_predict(ask, kind):
    model, expected = boosted(kind)
    assert_agrees(ask(model, X, Y, sensitive_features=SEX), expected)


@cache
def opportunity():
    return truth(MODEL.predict, game="equal_opportunity", y=Y)


@everywhere
@pytest.mark.parametrize("labels", [(1, 2), (-1, 1), (False, True), ("denied", "approved")])
def test_any_two_labels_give_the_values_of_0_and_1(ask, labels):
    y = np.array(labels)[Y]
    options = {"sensitive_features": SEX, "positive_label": labels[1], "game": "equal_opportunity"}
    assert_agrees(ask(LogisticRegression().fit(X, y), X, y, **options), opportunity())


@everywhere
def test_a_credit_model_gives_the_gap_in_approvals(ask):
    risk = LogisticRegression().fit(X, 1 - Y)
    answer = ask(risk, X, 1 - Y, sensitive_features=SEX, threshold=0.15, positive_label=0)
    assert_agrees(answer, truth(lambda rows: risk.predict_proba(rows)[:, 1] <= 0.15))


@everywhere
def test_rows_of_unknown_group_are_counted_and_join_no_contrast(ask):
    groups = np.where(np.arange(N) < 9, None, SEX)
    answer = ask(MODEL, X, Y, sensitive_features=list(groups))
    assert_agrees(answer, truth(MODEL.predict, groups=groups))
    assert answer.n_unknown == (None if ask is interfaces.local else 9)


@pytest.mark.parametrize("ask", [interfaces.local, interfaces.compare, interfaces.conditional])
def test_a_group_with_no_positive_label_is_nan_and_the_others_stand(ask):
    groups = np.where((Y == 0) & (np.arange(N) < 40), "X", SEX)
    with pytest.warns(UserWarning, match="No rows for 'X among y = 1'"):
        answer = ask(MODEL, X, Y, sensitive_features=groups, game="equal_opportunity")
    np.testing.assert_allclose(answer.total, [*sum(opportunity().values()), np.nan])


@pytest.mark.parametrize("ask", [interfaces.local, interfaces.compare, interfaces.audit])
def test_values_that_collide_when_joined_are_distinct_groups(ask):
    groups = pd.DataFrame([("a,b", "c") if sex == "F" else ("a", "b,c") for sex in SEX])
    assert_agrees(ask(MODEL, X, Y, sensitive_features=groups, reference=("a", "b,c")), plain())


@everywhere
def test_unrelated_indexes_are_matched_by_position(ask):
    y, groups = pd.Series(Y, X.index + 500), pd.Series(SEX, X.index[::-1] + 900)
    assert_agrees(ask(MODEL, X, y, sensitive_features=groups), plain())


@everywhere
def test_probabilities_of_exactly_0_and_1_are_taken(ask):
    assert_agrees(ask(lambda x: MODEL.predict(x) * 1.0, X, Y, sensitive_features=SEX), plain())


@everywhere
def test_whole_weights_repeat_the_rows(ask):
    weights = np.arange(N) % 3
    rows = np.arange(N).repeat(weights)
    answer = ask(MODEL, X, Y, sensitive_features=SEX, sample_weight=weights)
    assert_agrees(answer, truth(MODEL.predict, X.iloc[rows], SEX[rows]))


@everywhere
def test_a_module_in_training_mode_is_evaluated_and_left_as_it_was(ask):
    last = torch.nn.Linear(3, 1)
    last.weight.data, last.bias.data = torch.tensor([[1.0, -1.0, 0.5]]), torch.tensor([-1.7])
    module = torch.nn.Sequential(
        torch.nn.BatchNorm1d(3), torch.nn.Dropout(), last, torch.nn.Sigmoid()
    )
    before = copy.deepcopy(module).eval()
    expected = truth(lambda x: before(torch.tensor(x.to_numpy("f4"))).detach().numpy() > 0.5)
    assert_agrees(ask(module, X, Y, sensitive_features=SEX), expected)
    assert all(part.training for part in module.modules())
    torch.testing.assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)


BAD_GROUPS = {
    "only the group 'F'|has 1 group": ["F"] * N,
    "Bin it": random.random(N),
    "another order": pd.Series(SEX)[::-1],
}
BAD_ARGUMENTS = {
    **{message: {"sensitive_features": groups} for message, groups in BAD_GROUPS.items()},
    "y has the index labels": {"y": pd.Series(Y)[::-1]},
    "logits": {"model": lambda rows: MODEL.decision_function(rows)},
    "rows": {"model": lambda rows: MODEL.predict(rows)[1:]},
    "NaN": {"model": lambda rows: np.where(rows.debt > 1, np.nan, 0.5)},
    "different answers": {"model": lambda rows: expit(random.normal(size=len(rows)))},
}


@everywhere
@pytest.mark.parametrize("message", BAD_ARGUMENTS)
def test_bad_input_names_its_cause(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(**{"model": MODEL, "X": X, "y": Y, "sensitive_features": SEX} | BAD_ARGUMENTS[message])


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_a_bad_number_of_threads_is_named(n_jobs):
    with pytest.raises(ValueError, match="counts no threads"):
        fse.explain(MODEL, X, sensitive_features=SEX, n_jobs=n_jobs)


DECIDED, SCORES = pd.Series(MODEL.predict(X)), pd.Series(MODEL.predict_proba(X)[:, 1])
MEASURES = {
    "p_rule": [DECIDED],
    "differential_fairness": [DECIDED],
    "group_accuracy": [pd.Series(Y), DECIDED],
    "group_calibration": [pd.Series(Y), DECIDED],
    "ks_statistic": [SCORES],
    "kl_divergence": [SCORES],
    "dtw_distance": [SCORES],
    "leakage": [SCORES],
}
every_measure = pytest.mark.parametrize("name", MEASURES)


def measure(name, groups, rows=slice(None), **options):
    columns = [column.iloc[rows] for column in MEASURES[name]]
    return np.sort(getattr(fse.metrics, name)(*columns, sensitive_features=groups, **options), None)


@every_measure
def test_measures_leave_out_unknown_rows_and_keep_colliding_groups_apart(name):
    groups = [None] * 9 + [("a,b", "c") if sex == "F" else ("a", "b,c") for sex in SEX[9:]]
    groups = pd.DataFrame([group or (None, "c") for group in groups], X.index + 500)
    expected = measure(name, SEX[9:] == "M", slice(9, None))
    # The order of the groups sets leakage's folds.
    np.testing.assert_allclose(measure(name, groups), expected, 0.15 if name == "leakage" else 1e-9)


@every_measure
@pytest.mark.parametrize("message", BAD_GROUPS)
def test_measures_refuse_bad_groups(name, message):
    if name.startswith("group_") and message.startswith("only"):
        assert measure(name, BAD_GROUPS[message]) == measure(name, None)
    else:
        with pytest.raises(ValueError, match=message):
            measure(name, BAD_GROUPS[message])


@pytest.mark.parametrize("name", [*MEASURES][:4])
@pytest.mark.parametrize("labels", [(1, 2), (-1, 1), (False, True), ("denied", "approved")])
def test_measures_of_decisions_take_any_two_labels(name, labels):
    columns = [np.array(labels)[column] for column in MEASURES[name]]
    options = {"positive_label": labels[1]} if name in ("p_rule", "group_calibration") else {}
    found = getattr(fse.metrics, name)(*columns, sensitive_features=SEX, **options)
    np.testing.assert_allclose(np.sort(found, None), measure(name, SEX))
