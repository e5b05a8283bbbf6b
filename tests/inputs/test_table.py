"""X and the background, in every container and dtype."""

import copy
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import fairness_shap_ext as fse
from tests import oracle
from tests.inputs.sample import (
    BACKGROUND,
    NAMES,
    SEX,
    X,
    assert_close,
    frame,
    probabilities,
    score,
)

FRAMES = {
    "pandas": lambda rows: rows,
    "polars": pl.from_pandas,
    "arrow": lambda rows: pa.Table.from_pandas(rows, preserve_index=False),
}
TABLES = FRAMES | {
    "numpy": pd.DataFrame.to_numpy,
    "objects": lambda rows: rows.to_numpy(object),
    "lists": lambda rows: rows.to_numpy().tolist(),
}
GROUPS = [*"FFFMMM"]
DAYS = pd.to_datetime(["2024-01-01", "2024-01-03", None, "2024-01-06", "2024-01-06", "2024-01-02"])
WORDS = ["a", "bb", None, "ccc", "ccc", "bb"]
COLUMNS = {
    "text": pd.Series(WORDS, dtype="str"),
    "object": pd.Series(WORDS, dtype=object),
    "category": pd.Series(WORDS, dtype=pd.CategoricalDtype(["ccc", "unused", "a", "bb"])),
    "ordered": pd.Series(WORDS, dtype=pd.CategoricalDtype(["ccc", "a", "bb"], ordered=True)),
    "bool": pd.Series([True, False, False, True, True, False]),
    "boolean": pd.Series([True, False, None, True, True, False], dtype="boolean"),
    "int8": pd.Series([1, 2, 0, 3, 3, 2], dtype="int8"),
    "Int32": pd.Series([1, 2, None, 3, 3, 2], dtype="Int32"),
    "float32": pd.Series([0.1, 2, None, 3, 3, 2], dtype="float32"),
    "arrow": pd.Series([1, 2, None, 3, 3, 2], dtype="int16[pyarrow]"),
    "datetime": pd.Series(DAYS),
    "zoned": pd.Series(DAYS.tz_localize("Asia/Tokyo")),
    "duration": pd.Series(DAYS - DAYS[0]),
}


def values_of(rows, name):
    column = rows[name]
    values = column.to_pylist() if isinstance(rows, pa.Table) else column.to_list()
    return [None if pd.isna(value) else value for value in values]


def types_of(rows):
    return type(rows), list(rows.schema.types if isinstance(rows, pa.Table) else rows.dtypes)


def lookup_model(kinds, seen=None):
    """Scores each kind of value differently, and fails on a value that it was not told of."""

    def model(rows):
        if seen is not None:
            seen.append(types_of(rows))
        ranks = np.array([kinds.index(value) for value in values_of(rows, "kind")])
        return (1 + ranks) * np.array(values_of(rows, "size")) / (10 * len(kinds))

    return model


def sized(column):
    return pd.DataFrame({"kind": column, "size": np.arange(1.0, len(column) + 1)})


@pytest.mark.parametrize("theirs", TABLES)
@pytest.mark.parametrize("ours", TABLES)
def test_any_container_meets_any_other(ours, theirs):
    e = fse.explain(
        score,
        TABLES[ours](frame()),
        sensitive_features=SEX,
        background=TABLES[theirs](frame(BACKGROUND)),
    )
    assert_close(e.values, oracle.parity(probabilities, X, SEX, background=BACKGROUND))
    assert e.feature_names == (NAMES if ours in FRAMES else ["x0", "x1", "x2"])


@pytest.mark.parametrize("dtype", COLUMNS)
@pytest.mark.parametrize("ours", FRAMES)
def test_hybrids_keep_each_dtype_whatever_holds_the_background(ours, dtype):
    rows, seen = sized(COLUMNS[dtype]), []
    kinds = list(dict.fromkeys(values_of(rows, "kind")))
    given = FRAMES[ours](rows)
    outputs = oracle.both_classes(lookup_model(kinds))
    for convert in (None, *FRAMES.values()):
        others = rows.iloc[1:4] if convert else None
        e = fse.explain(
            lookup_model(kinds, seen),
            given,
            sensitive_features=GROUPS,
            background=convert and convert(others),
        )
        assert_close(e.values, oracle.parity(outputs, rows, GROUPS, background=others))
    assert all(types == types_of(given) for types in seen)


@pytest.mark.parametrize("container", FRAMES)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (pd.Series([1, 2, 3] * 2, dtype="int8"), [1.5, 300.0]),
        (pd.Series([1, 2, 3] * 2, dtype="uint8"), [-1, 300]),
        ([1, 2, 3] * 2, [np.nan, 2.0]),
        (COLUMNS["bool"], [0.25, 1.0]),
        (COLUMNS["float32"], [0.1, 0.7]),
        (COLUMNS["category"], pd.Categorical(["new", "a"])),
        (COLUMNS["category"], ["new", None]),
        (COLUMNS["text"], pd.Categorical(["new", "a"])),
        (COLUMNS["text"], [np.nan, np.nan]),
        ([np.nan] * 6, ["a", "b"]),
        (DAYS.as_unit("ms"), DAYS[:2].as_unit("us") + pd.Timedelta(microseconds=5)),
    ],
)
def test_background_values_that_do_not_fit_the_dtype_of_x_are_kept(container, ours, theirs):
    rows, others = sized(ours), sized(theirs)
    kinds = values_of(rows, "kind") + values_of(others, "kind")
    model, convert = lookup_model(kinds), FRAMES[container]
    e = fse.explain(model, convert(rows), sensitive_features=GROUPS, background=convert(others))
    loose = [part.astype(object) for part in (rows, others)]
    expected = oracle.parity(oracle.both_classes(model), loose[0], GROUPS, background=loose[1])
    assert_close(e.values, expected)


def test_a_polars_enum_takes_the_background_by_value():
    rows, others = sized(WORDS), sized(["new", "a"])
    model = lookup_model(["a", "bb", None, "ccc", "new"])
    e = fse.explain(
        model,
        pl.from_pandas(rows).cast({"kind": pl.Enum(["ccc", "bb", "a"])}),
        sensitive_features=GROUPS,
        background=pl.from_pandas(others).cast({"kind": pl.Enum(["a", "new"])}),
    )
    expected = oracle.parity(oracle.both_classes(model), rows, GROUPS, background=others)
    assert_close(e.values, expected)


@pytest.mark.parametrize("container", FRAMES)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("text", "int8"),
        ("int8", "text"),
        ("category", "int8"),
        ("datetime", "int8"),
        ("int8", "datetime"),
        ("text", "datetime"),
        ("datetime", "zoned"),
    ],
)
def test_a_background_column_of_another_kind_is_refused(container, ours, theirs):
    rows, others = (FRAMES[container](sized(COLUMNS[name])) for name in (ours, theirs))
    with pytest.raises(TypeError, match=r"Column 'kind' holds .* to explain but .* in background"):
        fse.explain(score, rows, sensitive_features=GROUPS, background=others)


@pytest.mark.parametrize("container", [pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "column",
    [
        [None, None, float("nan"), float("nan")],
        [2**60, 2**60, 2**60 + 1, 2**60 + 1, None],
        [[1], [1], [1, 2], [1, 2]],
        [{"a": 1}, {"a": 1}, {"a": 2}, {"a": 2}],
        [date(2024, 1, 1)] * 2 + [date(2024, 1, 2)] * 2,
    ],
    ids=["null and NaN", "large integers", "lists", "structs", "dates"],
)
def test_values_that_numpy_would_confuse_stay_apart(container, column):
    def model(rows):
        values = rows["kind"].to_pylist() if isinstance(rows, pa.Table) else rows["kind"].to_list()
        return [0.75 if value == column[0] else 0.25 for value in values]

    groups = [*"FFMMM"][: len(column)]
    rows = container({"kind": column, "other": range(len(column))})
    e = fse.explain(model, rows, sensitive_features=groups, feature_groups="auto")
    assert_close(e.values, [[0.5, 0]])


def test_a_pandas_column_may_hold_lists():
    rows = pd.DataFrame({"tags": [["a"], ["a"], ["a", "b"], ["b", "c"]], "other": range(4)})
    e = fse.explain(lambda rows: rows.tags.str.len() / 4, rows, sensitive_features=[*"FFMM"])
    assert_close(e.values, [[-0.25, 0]])


@pytest.mark.parametrize("method", ["exact", "sampling"])
@pytest.mark.parametrize("container", ["numpy", "pandas", "polars"])
@pytest.mark.parametrize("with_background", [False, True])
def test_a_model_that_writes_to_its_input_harms_nothing(container, method, with_background):
    def vandal(rows):
        answer = score(rows)
        if container == "numpy":
            rows[:] = 0
        elif container == "polars":
            rows[0, "income"] = 0.0
            rows.drop_in_place("age")
        else:
            rows["income"].array[:] = 0  # goes round copy-on-write
            del rows["age"]
        return answer

    rows, others = (copy.deepcopy(TABLES[container](frame(part))) for part in (X, BACKGROUND))
    if container == "pandas":
        rows = rows.astype("Float64")
    options = {"sensitive_features": SEX, "method": method, "tolerance": 0.02}
    options["background"] = others if with_background else None
    expected = fse.explain(score, rows, **options)
    assert_close(fse.explain(vandal, rows, **options).values, expected.values)
    assert_close(np.asarray(rows, float), X)
    assert_close(np.asarray(others), BACKGROUND)


def test_arrays_may_be_read_only_strided_or_of_any_precision():
    frozen = np.asfortranarray(X[::-1])
    frozen.setflags(write=False)
    for rows in (frozen[::-1], X.astype(np.longdouble), X.astype(">f8")):
        e = fse.explain(score, rows, sensitive_features=SEX)
        assert_close(e.values, oracle.parity(probabilities, X, SEX))


def test_feature_names_name_the_columns_of_an_array():
    rows = np.column_stack([X, SEX == "M"])
    e = fse.explain(score, rows, sensitive_features="male", feature_names=[*NAMES, "male"])
    assert e.feature_names == [*NAMES, "male"]
    assert_close(e.values[:, :3], oracle.parity(probabilities, X, SEX))


@pytest.mark.parametrize(
    ("rows", "options", "error", "message"),
    [
        (X[:0], {}, ValueError, "X has 0 rows"),
        (frame().iloc[:0], {}, ValueError, "X has 0 rows"),
        (pl.from_pandas(frame()).clear(), {}, ValueError, "X has 0 rows"),
        ([], {}, ValueError, r"X is a list of shape \(0,\)"),
        (X[:, :0], {}, ValueError, "0 columns"),
        (X[:, 0], {}, ValueError, "Pass a 2-D array"),
        ([[1, 2], [3]], {}, ValueError, "X has rows of different lengths"),
        (None, {}, ValueError, "X is a NoneType"),
        (sparse.csr_array(X), {}, TypeError, "X is a sparse matrix"),
        (pl.from_pandas(frame()).lazy(), {}, TypeError, "Collect it first"),
        (frame().set_axis([*"aba"], axis=1), {}, ValueError, "several columns named 'a'"),
        (pa.table([*X.T], names=[*"aba"]), {}, ValueError, "'a'"),
        (X, {"feature_names": ["a", "b"]}, ValueError, "2 names but X has 3 columns"),
        (frame(), {"feature_names": [*"abc"]}, ValueError, "already named 'income'"),
        (X, {"background": X[:0]}, ValueError, "background has 0 rows"),
        (X, {"background": X[:, :2]}, ValueError, "background has 2 columns but X has 3"),
        (frame(), {"background": frame()[NAMES[1:]]}, ValueError, "lacks the columns 'income'"),
    ],
)
def test_a_bad_table_is_named(rows, options, error, message):
    with pytest.raises(error, match=message):
        fse.explain(score, rows, sensitive_features=SEX, **options)
