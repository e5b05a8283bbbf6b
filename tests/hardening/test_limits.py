"""A job past a stated limit is refused before its work is done or its memory is taken."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import expit, softmax

import fairness_shap_ext as fse

ROWS = np.arange(20_000)
X = np.random.default_rng(0).normal(size=(len(ROWS), 17))
TWO, THOUSAND, Y = ROWS % 2, (ROWS % 1_000).astype(str), ROWS // 7 % 2
FOUR_HUNDRED = (ROWS % 400).astype(str)
WIDE = np.zeros((4, 10_001))
LONG_AND_WIDE = np.broadcast_to(np.float32(0), (2_000_001, 100))


def explain(rows, **options):
    return lambda model: fse.explain(
        model, rows, **{"sensitive_features": np.arange(len(rows)) % 2} | options
    )


def repair(groups):
    return lambda model: fse.PerturbationMitigator(model).fit(X, Y, sensitive_features=groups)


def of_three_classes(job):
    return lambda model: job(lambda x: softmax(np.outer(model(x), [0, 1, 2]), axis=1))


JOBS = {
    "10,001 players; the limit is 10,000": explain(WIDE),
    "rows makes 10,001 players": lambda model: fse.explain_local(model, WIDE),
    "20,000 distinct values; the limit is 1,000": explain(X, sensitive_features=ROWS.astype(str)),
    "1 to 5,000 contrasts": explain(X, sensitive_features=THOUSAND, control_features=THOUSAND),
    "17 players are over the limit of 16": explain(X, method="exact"),
    "may need more than max_evals": explain(X[:, :16], method="exact"),
    "groups, strata and classes are over the limit": of_three_classes(
        explain(X[:, :16], method="exact", sensitive_features=FOUR_HUNDRED, max_evals=10**18)
    ),
    "at most 100 players": explain(WIDE[:, :101], marginalization="conditional"),
    "limit of 200,000,000 values": lambda model: fse.explain_local(model, LONG_AND_WIDE),
    "a repair takes 1 to 20,000": repair(FOUR_HUNDRED),
    "leakage takes 100": lambda _: fse.metrics.leakage(X[:, 0], sensitive_features=THOUSAND),
    "n_neighbors=1001": lambda _: fse.metrics.consistency(X, Y, 1_001),
}


@pytest.fixture(scope="module", autouse=True)
def _imported():
    """What the first call imports is not part of any job."""
    repair(TWO)(lambda rows: expit(rows[:, 0]))
    fse.explain(lambda rows: expit(rows[:, 0]), X[:4, :2], sensitive_features=TWO[:4])
    fse.metrics.p_rule(Y, sensitive_features=TWO)


@pytest.mark.parametrize("message", JOBS)
def test_a_job_past_a_limit_is_refused_at_once(message):
    scored = []

    def model(rows):
        scored.append(len(rows))
        return expit(rows[:, 0])

    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            JOBS[message](model)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sum(scored) < 2 * len(X)
    assert peak < 100e6
