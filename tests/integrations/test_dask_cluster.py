"""Worker processes give the local scheduler's answers to the last bit, even if one dies."""

import multiprocessing
from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier

import fairness_shap_ext as fse

distributed = pytest.importorskip("distributed")

import dask  # noqa: E402

from fairness_shap_ext.integrations.dask import explaining, repairing  # noqa: E402
from tests.integrations.dask_rows import (  # noqa: E402
    FEATURES,
    applicants,
    assert_equal,
    assert_within_error,
    fatal_once,
    partitioned,
)

ROWS, TRAIN = applicants(12_000), applicants(1_000, seed=1)
SPLIT = partitioned(ROWS)
MODEL = GradientBoostingClassifier(n_estimators=10, random_state=0).fit(TRAIN[FEATURES], TRAIN.y)


@contextmanager
def quick_restarts():
    """Import once, and not again in the worker that follows each death."""
    method = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
    with dask.config.set({"distributed.worker.multiprocessing-method": method}):
        modules = ["distributed", "sklearn.ensemble", explaining.__name__, repairing.__name__]
        distributed.utils.get_mp_context().set_forkserver_preload(modules)
        yield


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    # Even with no dashboard, the scheduler would take port 8787 and warn if that is in use.
    addresses = {"host": "127.0.0.1", "dashboard_address": None}
    addresses["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    folder = tmp_path_factory.mktemp("workers")
    with (
        quick_restarts(),
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, local_directory=folder, **addresses
        ) as cluster,
        distributed.Client(cluster) as active,
    ):
        yield active


def margin(X):
    return fse.explain(MODEL, X, sensitive_features="sex", output="margin")


def probability(X):
    return fse.explain(MODEL, X, sensitive_features="sex", tolerance=3e-3)


def repair(X):
    return fse.PerturbationMitigator(MODEL, bound=0.1).fit(X, "y", sensitive_features="sex")


def locally(job):
    with dask.config.set(scheduler="threads"):
        return job(SPLIT)


@pytest.fixture
def despite_a_death(client, tmp_path):
    """Run a job on the cluster. Passes over the rows are numbered from 1."""

    def run(job, in_pass):
        client.wait_for_workers(2)
        result = job(SPLIT.map_partitions(fatal_once, tmp_path, in_pass, meta=SPLIT._meta))
        readers = [path.name.split("-")[1] for path in sorted(tmp_path.iterdir())]
        assert readers[in_pass - 1] != readers[in_pass]  # another process read it again
        return result

    return run


def test_the_work_is_done_on_the_workers(client):
    with distributed.get_task_stream(client) as stream:
        assert_equal(margin(SPLIT), margin(ROWS))
    assert any("_sum_partition" in str(task["key"]) for task in stream.data)
    found = fse.metrics.p_rule(SPLIT.y, sensitive_features=SPLIT.sex)
    assert found == fse.metrics.p_rule(ROWS.y, sensitive_features=ROWS.sex)


def test_a_function_travels_and_its_error_comes_back(client):
    def fussy(rows):
        if (rows.noise == ROWS.noise.iloc[5_001]).any():
            raise LookupError("no score for this person")
        return 1.0 * (rows.hours > 0)

    with pytest.raises(LookupError, match="no score for this person"):
        fse.explain(fussy, SPLIT, sensitive_features="sex")


def test_exact_values_survive_a_death(despite_a_death):
    found = despite_a_death(margin, in_pass=2)
    assert_equal(found, margin(ROWS))
    np.testing.assert_array_equal(found.values, locally(margin).values)


def test_sampled_values_survive_a_death(despite_a_death):
    found = despite_a_death(probability, in_pass=2)
    assert_within_error(found, probability(ROWS))
    np.testing.assert_array_equal(found.values, locally(probability).values)


def test_a_repair_survives_a_death(despite_a_death, monkeypatch):
    monkeypatch.setattr(repairing, "SAMPLE_ROWS", 3_000)
    found, expected = despite_a_death(repair, in_pass=3), locally(repair)
    assert found.gap_ == expected.gap_ <= 0.1
    np.testing.assert_array_equal(found.predict(ROWS), expected.predict(ROWS))


def test_decisions_survive_a_death(despite_a_death):
    m = repair(ROWS)
    found = despite_a_death(lambda X: m.predict(X).compute(), in_pass=1)
    np.testing.assert_array_equal(found, m.predict(ROWS))
