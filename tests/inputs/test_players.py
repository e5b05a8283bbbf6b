"""Which columns play together."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import fairness_shap_ext as fse
from tests import oracle
from tests.inputs.sample import (
    DEPARTMENT,
    RACE,
    SEX,
    N,
    X,
    Y,
    assert_close,
    frame,
    probabilities,
    score,
)

JOBS = np.where(X[:, 0] > 0.9, "x", np.where(X[:, 0] > 0, "y", "z"))


def linear(rows):
    numbers = np.asarray(rows, float)
    return 1 / (1 + np.exp(-numbers @ np.cos(np.arange(numbers.shape[1]))))


def players_of(rows):
    options = {"feature_groups": "auto", "tolerance": 0.1}
    return fse.explain(linear, rows, sensitive_features=SEX, **options).feature_names


@pytest.mark.parametrize(
    "members",
    [["income", "debt"], ("debt", 0), np.array([2, 0]), pd.Index(["debt", "income"]), {0, 2}],
)
def test_a_group_is_one_player_and_not_the_sum_of_its_columns(members):
    e = fse.explain(score, frame(), sensitive_features=SEX, feature_groups={"money": members})
    assert e.feature_names == ["money", "age"]
    assert_close(e.values, oracle.parity(probabilities, X, SEX, players=[[0, 2], [1]]))


@pytest.mark.parametrize("member", ["age", 1, np.int64(1)])
def test_a_group_of_one_renames_its_column(member):
    e = fse.explain(score, frame(), sensitive_features=SEX, feature_groups={"years": member})
    assert e.feature_names == ["income", "years", "debt"]


def test_positions_count_the_columns_of_x_and_not_the_models():
    model = LogisticRegression().fit(frame(), Y)
    rows = frame(sex=SEX)[["sex", "debt", "age", "income"]]
    e = fse.explain(model, rows, sensitive_features="sex", feature_groups={"g": [1, 2]})
    assert e.feature_names == ["g", "income"]
    assert_close(e.values, oracle.parity(model.predict_proba, frame(), SEX, players=[[1, 2], [0]]))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("drop_first", [False, True])
def test_auto_finds_the_blocks_of_get_dummies(container, drop_first):
    raw = pd.DataFrame({"age": X[:, 1], "job_title": JOBS, "job_site": RACE})
    rows = pd.get_dummies(raw, drop_first=drop_first)
    e = fse.explain(linear, container(rows), sensitive_features=SEX, feature_groups="auto")
    players = [np.flatnonzero(rows.columns.str.startswith(name)).tolist() for name in raw]
    assert e.feature_names == list(raw)
    assert_close(e.values, oracle.parity(oracle.both_classes(linear), rows, SEX, players=players))


def test_auto_finds_complete_blocks_without_names():
    rows = np.column_stack([X[:, 0], pd.get_dummies(JOBS), pd.get_dummies(DEPARTMENT), Y])
    assert players_of(rows) == ["x0", "x1..x3", "x4..x5", "x6"]


def test_auto_leaves_flags_that_overlap_or_exclude_each_other_by_chance():
    row = np.arange(N)
    flags = {"has_car": row < 9, "has_home": row > 5, "twin": row == 0, "pilot": row == 1}
    assert players_of(pd.DataFrame(flags)) == list(flags)


def test_auto_keeps_a_block_apart_from_the_column_that_it_was_made_from():
    rows = pd.get_dummies(JOBS, prefix="income").assign(income=X[:, 0])
    assert players_of(rows) == ["income (one-hot)", "income"]


@pytest.mark.parametrize(
    ("groups", "error", "message"),
    [
        ({"g": ["wage"]}, ValueError, r"feature_groups\['g'\] names 'wage'.*'income', 'age'"),
        ({"g": [3]}, ValueError, "names 3, which is not a column"),
        ({"g": [True, False, True]}, ValueError, "names True, which is not a column"),
        ({"g": []}, ValueError, "is empty"),
        ({"g": ["age"], "h": [1]}, ValueError, "'age' in both 'g' and 'h'"),
        ({"age": ["debt"]}, ValueError, "two players named 'age'"),
        ([["age", "debt"]], TypeError, r"Pass \{player: \[columns\]\} or 'auto'"),
        ("all", TypeError, "or 'auto'"),
    ],
)
def test_bad_groups_are_named(groups, error, message):
    with pytest.raises(error, match=message):
        fse.explain(score, frame(), sensitive_features=SEX, feature_groups=groups)
