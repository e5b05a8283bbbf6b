"""The library as a guest: among threads and processes, under Ctrl-C, and beside global state."""

import ctypes
import logging
import multiprocessing
import os
import random
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import matplotlib
import matplotlib.pyplot as plt
import numba
import numpy as np
import pytest
import shap
import sklearn
from joblib import Parallel, delayed
from joblib.externals.loky import get_reusable_executor
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_info

import fairness_shap_ext as fse
from fairness_shap_ext.shapley.runtime import in_order, kernel, thread_count

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 5))
SEX = np.where(X[:, 0] + RANDOM.normal(size=400) > 0, "F", "M")
Y = (X[:, 0] + X[:, 1] * X[:, 2] + RANDOM.normal(size=400) > 0).astype(int)
FOREST = RandomForestClassifier(5, max_depth=3, random_state=0).fit(X, Y)
GROUPS = {"sensitive_features": SEX}
OPTIONS = {"tolerance": 0.02, "n_jobs": 2, "progress": False}


def function(rows):
    return expit(rows[:, 0] + rows[:, 1] * rows[:, 2])


def explain(model, **options):
    return fse.explain(model, X, **GROUPS, **OPTIONS | options)


def repair(model, **options):
    return fse.PerturbationMitigator(model, bound=0.1, **options).fit(X, Y, **GROUPS)


def audit(model, **options):
    return fse.audit(model, X, Y, bound=0.1, **GROUPS, **OPTIONS | options)


CALLS = {
    "explain": lambda m, **o: explain(m, method="sampling", confidence=0.9, **o).interval,
    "conditional": lambda m, **o: explain(m, marginalization="conditional", **o).values,
    "shap": lambda m, **o: (
        shap.Explainer(m, X, game="demographic_parity")(X, **GROUPS, **OPTIONS | o).values
    ),
    "local": lambda m, **o: fse.explain_local(m, X[:3], background=X, **OPTIONS | o).values,
    "compare": lambda m, **o: (
        fse.compare(m, FOREST, X, **GROUPS, **OPTIONS | o).perturbation.values
    ),
    "repair": lambda m, **o: repair(m, **o).predict_proba(X),
    "audit": lambda m, **o: audit(m, **o).drivers.decisions.values,
    "leakage": lambda m, **o: fse.metrics.leakage(X[:, 0], **GROUPS, **o),
    "consistency": lambda m, **o: fse.metrics.consistency(X, Y, max_queries=50, **o),
}


def call(name):
    return CALLS[name](FOREST)


@pytest.fixture(scope="module")
def alone():
    return [*map(call, CALLS)]


def global_state():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        "numpy": (repr(np.random.get_state()), np.geterr(), np.get_printoptions()),  # noqa: NPY002
        "random": random.getstate(),
        "logging": [(log.name, log.level, [*log.handlers]) for log in loggers if is_set(log)],
        "matplotlib": (dict(matplotlib.rcParams), plt.get_fignums()),
        "sklearn": sklearn.get_config(),
        "threads": [pool["num_threads"] for pool in threadpool_info()],
        "environment": dict(os.environ),
        "signals": signal.getsignal(signal.SIGINT),
        # scikit-learn's own checks can leave this filter behind when threads overlap in them.
        "warnings": [f for f in warnings.filters if f[2] in (Warning, UserWarning)],
        "showwarning": warnings.showwarning,
    }


def is_set(log):
    return isinstance(log, logging.Logger) and (log.level or log.handlers)


@pytest.mark.usefixtures("alone")  # which imports the libraries whose state is compared
def test_no_global_state_is_touched_even_without_a_seed():
    before = global_state()
    for job in CALLS.values():
        job(FOREST, random_state=None)
    repair(function, solver="adversarial", strength=1.0, random_state=None)
    plt.close(explain(FOREST).plot().figure)
    assert global_state() == before


def test_threads_get_the_results_of_a_lone_caller(alone):
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal([*pool.map(call, [*CALLS] * 2)], alone * 2)


@pytest.mark.usefixtures("alone")
def test_overlapping_audits_leave_no_setting_behind(tmp_path):
    def work(number):
        audit(FOREST, alternatives=False).save(tmp_path / str(number))

    before = global_state()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert global_state() == before
    assert len({path.read_text() for path in tmp_path.glob("*/report.html")}) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the platform cannot fork")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_worker_forked_after_threaded_calls_gets_the_same_results(alone):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_equal(pool.map_async(call, CALLS).get(300), alone)
        assert pool.map(thread_count, [None, 3, -999]) == [1, 3, 1]


def test_joblibs_processes_take_a_call_and_return_its_result():
    job = partial(fse.explain, lambda rows: expit(rows.prod(axis=1)), X, **GROUPS, **OPTIONS)
    (theirs,) = Parallel(2)([delayed(job)()])
    get_reusable_executor().shutdown()
    np.testing.assert_array_equal(theirs.values, job().values)


@pytest.fixture
def _ctrl_c():
    """A shell's background jobs start with the signal ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("_ctrl_c")
@pytest.mark.parametrize("name", [*CALLS][:-2])
def test_ctrl_c_at_any_call_of_the_model_ends_the_job_there(name):
    calls, fatal = [], None

    def model(rows):
        calls.append(len(rows))
        if len(calls) == fatal:
            signal.raise_signal(signal.SIGINT)
        return function(rows)

    expected = CALLS[name](model)
    for fatal in sorted({*np.linspace(1, len(calls), 4, dtype=int)}):
        calls.clear()
        with pytest.raises(KeyboardInterrupt):
            CALLS[name](model)
        assert len(calls) == fatal
    np.testing.assert_array_equal(CALLS[name](model), expected)


@pytest.mark.usefixtures("_ctrl_c")
def test_ctrl_c_inside_a_kernel_is_a_keyboard_interrupt():
    @kernel
    def interrupted(press):
        press()
        return np.zeros(1), np.zeros(1)

    interrupted(ctypes.CFUNCTYPE(None)(lambda: None))  # a first return can swallow the interrupt
    address = ctypes.cast(ctypes.pythonapi.PyErr_SetInterrupt, ctypes.c_void_p).value
    with pytest.raises(KeyboardInterrupt):
        interrupted(ctypes.CFUNCTYPE(None)(address))


def test_kernels_compile_where_no_signal_is_handled():
    threads = []

    def mark():
        pass

    @numba.extending.overload(mark)
    def _():
        threads.append(threading.current_thread())
        return mark

    kernel(eval("lambda: mark()", {"mark": mark}))()  # with no source file, it is not cached
    assert threads
    assert threading.main_thread() not in threads


def test_an_interrupt_waits_for_only_the_tasks_under_way():
    started = []

    def work(task):
        started.append(task)
        if task == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(in_order(work, range(1_000), 2))
    assert len(started) <= 9
