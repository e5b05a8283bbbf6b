"""However a job gathered its frame, or kept its partitions, the peak of memory would show it."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import fairness_shap_ext as fse

dd = pytest.importorskip("dask.dataframe")

import dask  # noqa: E402

from fairness_shap_ext.integrations.dask import repairing  # noqa: E402

FEATURES = [*"abcd"]
N_PARTITIONS, N_ROWS = 40, 25_000


def partition(number):
    random = np.random.default_rng(number)
    sex = random.integers(2, size=N_ROWS)
    rows = pd.DataFrame(
        random.normal(np.outer(sex, [1, 0, 0, 0]), 1, (N_ROWS, 4)), columns=FEATURES
    )
    return rows.assign(sex=sex, y=1 * (rows.sum(axis=1) + random.logistic(size=N_ROWS) > 0.6))


FIRST = partition(0)
MODEL = LogisticRegression().fit(FIRST[FEATURES], FIRST.y)
TWO_COLUMNS = 2 * 8 * N_PARTITIONS * N_ROWS  # bytes; every job reads at least as many


def repair(X):
    return fse.PerturbationMitigator(MODEL).fit(X, "y", sensitive_features="sex")


JOBS = {
    "exact": lambda X: fse.explain(MODEL, X, sensitive_features="sex", output="margin"),
    "sampled": lambda X: fse.explain(MODEL, X, sensitive_features="sex", tolerance=0.01),
    "metric": lambda X: fse.metrics.p_rule(X.y, sensitive_features=X.sex),
    "fit": repair,
    "predict": lambda X: repair(FIRST[:3_000]).predict(X).sum().compute(),
}


def peak_bytes(job):
    X = dd.from_map(partition, range(N_PARTITIONS), meta=FIRST[:0])
    with dask.config.set(scheduler="synchronous"):
        job(X.partitions[:1])  # loads the code
        tracemalloc.start()
        try:
            job(X)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_no_job_holds_even_two_whole_columns(job, monkeypatch):
    monkeypatch.setattr(repairing, "SAMPLE_ROWS", 3_000)
    assert peak_bytes(job) < TWO_COLUMNS


def test_gathering_would_be_seen():
    assert peak_bytes(lambda X: X[["y", "sex"]].compute()) > TWO_COLUMNS
