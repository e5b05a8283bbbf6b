"""Groups, controls, labels and weights."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairness_shap_ext as fse
from tests import oracle
from tests.inputs.sample import (
    BACKGROUND,
    DEPARTMENT,
    RACE,
    SEX,
    WEIGHTS,
    N,
    X,
    Y,
    assert_close,
    frame,
    probabilities,
    score,
)

PARITY = oracle.parity(probabilities, X, SEX)
VECTORS = {
    "list": list,
    "tuple": tuple,
    "array": np.array,
    "column": lambda values: np.array(values)[:, None],
    "series": pd.Series,
    "unrelated index": lambda values: pd.Series(values, index=np.arange(N)[::-1] + 5),
    "nullable": pd.array,
    "categorical": lambda values: pd.Categorical(values, sorted(set(values) - {None})[::-1]),
    "index": pd.Index,
    "frame": pd.DataFrame,
    "polars": pl.Series,
    "polars frame": lambda values: pl.DataFrame({"v": values}),
    "arrow": pa.array,
    "chunked": lambda values: pa.chunked_array([values[:5], values[5:]]),
    "dictionary": lambda values: pa.array(values).dictionary_encode(),
    "arrow table": lambda values: pa.table({"v": values}),
}


def explain(groups=SEX, rows=X, y=None, **options):
    return fse.explain(score, rows, y, sensitive_features=groups, **options)


def conditional_odds():
    W = oracle.game_weights("equalized_odds", 2, SEX, Y, DEPARTMENT, WEIGHTS)
    return oracle.shapley(probabilities, X, W, background_weights=WEIGHTS)[0]


@pytest.mark.parametrize("vector", VECTORS.values(), ids=VECTORS)
def test_any_vector_serves_for_labels_groups_controls_and_weights(vector):
    y, groups, controls, weights = (vector(v.tolist()) for v in (Y, SEX, DEPARTMENT, WEIGHTS))
    options = {"control_features": controls, "sample_weight": weights, "game": "equalized_odds"}
    for rows in (X, frame(), pl.from_pandas(frame())):
        assert_close(explain(groups, rows, y, **options).values, conditional_odds())


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.table])
def test_each_may_be_a_column_of_x(container):
    rows = container(frame(sex=pd.Categorical(SEX), department=DEPARTMENT, y=Y, weight=WEIGHTS))
    e = explain(
        "sex",
        rows,
        "y",
        control_features="department",
        sample_weight="weight",
        game="equalized_odds",
        feature_groups={"unread": ["sex", "department", "y", "weight"]},
    )
    assert_close(e.values, np.pad(conditional_odds(), [(0, 0), (0, 1)]))
    assert e.contrasts[0] == "F - M among department = law, y = 0"


@pytest.mark.parametrize("vector", VECTORS.values(), ids=VECTORS)
@pytest.mark.parametrize("names", [("F", "M"), (1, 2), (False, True)], ids=str)
def test_unknown_groups_are_counted_and_join_no_contrast(vector, names):
    groups = [None] * 3 + [names[sex == "M"] for sex in SEX[3:].tolist()]
    e = explain(vector(groups))
    assert (e.contrasts, e.n_unknown) == ([f"{names[0]} - {names[1]}"], 3)
    assert_close(e.values, oracle.parity(probabilities, X[3:], SEX[3:], background=X))


@pytest.mark.parametrize(
    "groups",
    [
        [np.nan, pd.NA, pd.NaT, *SEX[3:]],
        np.array([np.nan] * 3 + [*SEX[3:]]),  # NumPy turns these into the text "nan"
        ["", " ", None, *SEX[3:]],
        np.ma.array(SEX, mask=np.arange(N) < 3),
    ],
)
def test_every_spelling_of_missing_is_unknown(groups):
    e = explain(groups)
    assert (e.contrasts, e.n_unknown) == (["F - M"], 3)


@pytest.mark.parametrize("twin", ["male", "Male ", " MALE", "Male\N{NO-BREAK SPACE}"])
@pytest.mark.parametrize("argument", ["sensitive_features", "control_features"])
@pytest.mark.parametrize("intersected", [False, True])
def test_names_that_differ_only_in_case_or_spaces_are_refused(twin, argument, intersected):
    names = [twin, *np.where(SEX == "M", "Male", "Female")[1:].tolist()]
    given = {"sex": names, "race": RACE} if intersected else names
    with pytest.raises(ValueError, match=f"{argument}.*letter case or outer spaces") as caught:
        fse.explain(score, X, **{"sensitive_features": SEX, argument: given})
    assert repr(twin) in str(caught.value)
    assert "'Male'" in str(caught.value)
    assert "Female" not in str(caught.value)


@pytest.mark.parametrize(
    "groups",
    [
        ["sex", "race"],
        (3, 4),
        {"sex": SEX, "race": pl.Series(RACE)},
        {"sex": pd.Series(SEX), "race": pd.Series(RACE, index=np.arange(N) + 5)},
        np.column_stack([SEX, RACE]),
        list(zip(SEX, RACE, strict=True)),
        pd.Series(zip(SEX.tolist(), RACE.tolist(), strict=True)),
        pd.MultiIndex.from_arrays([SEX, RACE]),
        pd.MultiIndex.from_arrays([SEX, RACE], names=["a", "a"]),
        pl.DataFrame({"sex": SEX, "race": RACE}),
    ],
)
def test_several_columns_mean_their_intersections(groups):
    e = explain(groups, frame(sex=SEX, race=RACE), reference=("M", "c"))
    W = oracle.game_weights("demographic_parity", 2, np.char.add(SEX, RACE), reference="Mc")
    assert_close(e.values[:, :3], oracle.shapley(probabilities, X, W)[0])
    assert e.contrasts[:2] == ["('F', 'a') - ('M', 'c')", "('F', 'b') - ('M', 'c')"]


@pytest.mark.parametrize("container", [list, pd.Series, pd.DataFrame])
def test_an_intersection_is_unknown_if_a_part_is_and_dropped_if_empty(container):
    race = np.where((SEX == "F") & (RACE == "a"), None, RACE)
    e = explain(container(list(zip(SEX, race, strict=True))))
    assert e.n_unknown == 4
    assert [rate.group for rate in e.rates] == [
        str(tuple(pair)) for pair in ("Fb", "Fc", "Ma", "Mb", "Mc")
    ]


def test_values_that_collide_when_joined_are_distinct_groups():
    e = explain([("a,b", "c") if sex == "M" else ("a", "b,c") for sex in SEX])
    assert_close(e.values, PARITY)


def test_numbers_sort_as_numbers():
    assert explain(np.where(SEX == "F", 9, 10)).contrasts == ["9 - 10"]


def test_a_number_and_its_text_are_told_apart():
    assert explain([1 if sex == "F" else "1" for sex in SEX]).contrasts == ["'1' - 1"]


def test_dates_are_named_alike_in_every_container():
    days = np.where(SEX == "F", "2020-01-01", "2021-01-01").astype("datetime64[ns]")
    for groups, rows in ((days, X), ("day", pl.from_pandas(frame(day=days)))):
        e = fse.explain(lambda r: score(r[:, :3]), rows, sensitive_features=groups)
        assert e.contrasts == ["2020-01-01 00:00:00 - 2021-01-01 00:00:00"]


def test_a_reference_may_be_given_as_it_is_shown():
    bands = pd.cut(np.where(SEX == "F", 20, 40), [0, 30, 60, 90])
    e = explain(bands, reference="(0, 30]")
    assert e.contrasts == ["(30, 60] - (0, 30]"]
    assert_close(e.values, -PARITY)


@pytest.mark.parametrize("number", [float, Decimal])
@pytest.mark.parametrize("argument", ["sensitive_features", "control_features"])
def test_a_continuous_column_must_be_binned(argument, number):
    options = {"sensitive_features": [*"FFM"] * 17, argument: [number(n) for n in range(51)]}
    with pytest.raises(ValueError, match=f"{argument} is continuous.*51 distinct.*Bin it"):
        fse.explain(score, np.zeros((51, 3)), **options)


def test_identifiers_are_too_many_to_be_groups():
    with pytest.raises(ValueError, match="1,001 distinct values; the limit is 1,000"):
        explain([f"id{n}" for n in range(1001)], np.zeros((1001, 3)))


@pytest.mark.parametrize("wrap", [pd.Series, pd.DataFrame, lambda series: {"v": series}])
@pytest.mark.parametrize(
    "argument", ["y", "sensitive_features", "control_features", "sample_weight"]
)
def test_the_index_of_x_in_another_order_is_refused(argument, wrap):
    options = {"sensitive_features": SEX, argument: wrap(pd.Series(Y).iloc[::-1])}
    with pytest.raises(ValueError, match=f"^{argument}.* has the index labels of X in another"):
        fse.explain(score, frame(), **options)


def test_a_shared_index_may_be_shuffled_or_repeat():
    for index in (np.arange(N)[::-1], np.arange(N) % 5):
        e = explain(pd.Series(SEX, index), frame().set_axis(index))
        assert_close(e.values, PARITY)


@pytest.mark.parametrize("vector", [list, np.array, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize(
    "argument", ["y", "sensitive_features", "control_features", "sample_weight"]
)
@pytest.mark.parametrize("length", [0, 3, N - 1])
def test_lengths_that_differ_are_named(argument, vector, length):
    options = {"sensitive_features": SEX, argument: vector(Y[:length].tolist())}
    with pytest.raises(ValueError, match=f"{argument} has {length} rows but X has 24"):
        fse.explain(score, X, **options)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"groups": "gender"}, ValueError, "'gender'.*Choose from 'income', 'age', 'debt'"),
        ({"groups": ["age", "gender"]}, ValueError, "'gender', which is not a column"),
        ({"groups": "sex", "rows": X}, ValueError, "unnamed columns.*feature_names"),
        ({"groups": 3}, ValueError, "names 3, which is not a column"),
        ({"groups": True}, TypeError, "sensitive_features is a bool"),
        ({"groups": {"F", "M"}}, TypeError, "sensitive_features is a set"),
        ({"groups": {"sex": SEX, "race": RACE[1:]}}, ValueError, "'race'.* has 23 rows"),
        ({"groups": [["F"]] * N, "reference": "F"}, ValueError, "only the group 'F'"),
        ({"groups": pd.Series([["F"]] * N)}, TypeError, "sensitive_features holds .*list"),
        ({"groups": [None] * N}, ValueError, "no known group"),
        ({"reference": "W"}, ValueError, "'W' is not one of the groups: 'F', 'M'"),
        ({"y": [None, *Y[1:]]}, ValueError, "y has 1 missing labels"),
        ({"y": np.eye(2)[Y]}, ValueError, "y has 2 columns"),
        ({"sample_weight": [1, -2.5, *WEIGHTS[2:]]}, ValueError, r"negative.*-2\.5 at row 1"),
        ({"sample_weight": [None, *WEIGHTS[1:]]}, ValueError, "missing.*nan at row 0"),
        ({"sample_weight": [np.inf, *WEIGHTS[1:]]}, ValueError, "infinite.*inf at row 0"),
        ({"sample_weight": np.zeros(N)}, ValueError, "0 for every row"),
        ({"sample_weight": SEX}, TypeError, "sample_weight is not numeric"),
        ({"sample_weight": SEX == "F"}, ValueError, "only the group 'F'"),
        # scikit-learn reads a number as the weight of every row, so it must not pick a column.
        ({"sample_weight": 1, "rows": np.abs(X)}, TypeError, "sample_weight is the number 1"),
        ({"sample_weight": 1.0}, TypeError, "sample_weight is a float"),
    ],
)
def test_a_bad_argument_is_named(options, error, message):
    with pytest.raises(error, match=message):
        explain(**{"rows": frame()} | options)


@given(st.lists(st.integers(0, 3), min_size=N - 2, max_size=N - 2), st.booleans())
def test_whole_weights_equal_repeated_rows(counts, with_background):
    counts = [1, 1, *counts]
    background = BACKGROUND if with_background else None
    weighted = explain(sample_weight=counts, background=background)
    repeated = explain(SEX.repeat(counts), X.repeat(counts, axis=0), background=background)
    assert_close(weighted.values, repeated.values)
    assert_close([r.rate for r in weighted.rates], [r.rate for r in repeated.rates])


@given(st.permutations(range(N)), st.sampled_from([1e-200, 0.1, 1e200]))
def test_the_order_of_rows_and_the_unit_of_weights_do_not_matter(order, unit):
    e = explain(
        SEX[order],
        X[order],
        Y[order],
        control_features=DEPARTMENT[order],
        sample_weight=WEIGHTS[order] * unit,
        game="equalized_odds",
    )
    assert_close(e.values, conditional_odds())


def test_a_group_of_no_weight_does_not_exist():
    e = explain(RACE, sample_weight=RACE != "b")
    assert (e.contrasts, e.n_unknown) == (["a - c"], 0)


def test_a_copy_of_x_is_weighted_as_x_is():
    copied = explain(rows=frame(), sample_weight=WEIGHTS, background=pl.from_pandas(frame()))
    assert_close(copied.values, explain(sample_weight=WEIGHTS).values)


def test_the_arguments_are_left_as_they_were():
    given = pd.DataFrame(
        {"y": Y, "sex": pd.Categorical(["", *SEX[1:]]), "weight": np.arange(N) / 2}
    )
    before = given.copy(deep=True)
    explain(given.sex, y=given.y, sample_weight=given.weight, game="equalized_odds")
    pd.testing.assert_frame_equal(given, before)
