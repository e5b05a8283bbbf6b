import numpy as np
import pandas as pd
import pytest

from fairness_shap_ext import metrics

pytest.importorskip("dask.dataframe")

from tests.integrations.dask_rows import applicants, in_pieces, partitioned

ROWS = applicants(2_000).assign(decided=lambda rows: 1 * (rows.hours > 0.5))
SPLIT = partitioned(ROWS)
MEASURES = {
    "p_rule": lambda X, **given: metrics.p_rule(X.decided, **given),
    "epsilon": lambda X, **given: metrics.differential_fairness(X.grade, smoothing=1, **given),
    "accuracy": lambda X, **given: metrics.group_accuracy(X.y, X.decided, label=1, **given),
    "calibration": lambda X, **given: metrics.group_calibration(X.y, X.decided, **given),
}


@pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES)
@pytest.mark.parametrize(("groups", "weighted"), [("sex", False), (["sex", "region"], True)])
def test_sums_equal_those_in_memory(measure, groups, weighted):
    ours, theirs = (
        measure(X, sensitive_features=X[groups], sample_weight=X.weight if weighted else None)
        for X in (SPLIT, ROWS)
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-12)
    pd.testing.assert_index_equal(pd.Series(ours).index, pd.Series(theirs).index)


def test_groups_may_be_left_out():
    assert metrics.group_accuracy(SPLIT.y, SPLIT.decided) == (ROWS.y == ROWS.decided).mean()


def test_columns_of_parquet_files_stay_aligned(tmp_path):
    """The optimiser reads a narrow selection in fewer partitions than a wide one."""
    import dask.dataframe as dd

    SPLIT.to_parquet(tmp_path)
    X = dd.read_parquet(tmp_path)
    expected = metrics.p_rule(ROWS.decided, sensitive_features=ROWS[["sex", "region"]])
    assert metrics.p_rule(X.decided, sensitive_features=X[["sex", "region"]]) == expected


@pytest.mark.parametrize(
    ("X", "given", "message"),
    [
        (SPLIT, {"sensitive_features": ROWS.sex}, "expected a Dask Series"),
        (SPLIT, {"sensitive_features": "sex"}, "expected a Dask Series"),
        (SPLIT, {"sample_weight": 0 * SPLIT.weight}, "every row has weight 0"),
        (SPLIT, {"sample_weight": SPLIT.debt}, "negative"),
        (SPLIT[SPLIT.sex == "F"], {}, "only the group 'F'"),
        (in_pieces([ROWS, ROWS.assign(sex="f")]), {}, "differ only in letter case"),
    ],
)
def test_faults_are_named(X, given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        metrics.p_rule(X.decided, **({"sensitive_features": X.sex} | given))
