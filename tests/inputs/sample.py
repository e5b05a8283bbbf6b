"""A few applicants and a model of them, small enough for the oracle."""

import numpy as np
import pandas as pd

from tests import oracle

N = 24
_rng = np.random.default_rng(0)
SEX = np.array([*"MF" * (N // 2)])
RACE = np.array([*"ccaabb" * (N // 6)])
DEPARTMENT = np.repeat(["sales", "law"], N // 2)
Y = np.array([0, 0, 0, 1, 1, 0, 1, 1, 1, 0, 1, 1] * 2)
WEIGHTS = _rng.integers(1, 5, N)
X = (_rng.normal(size=(N, 3)) + np.outer(SEX == "M", [1.0, 0.0, -0.5])).round(1)
BACKGROUND = _rng.normal(size=(5, 3)).round(1)
NAMES = ["income", "age", "debt"]


def frame(rows=X, **columns):
    return pd.DataFrame(rows, columns=NAMES).assign(**columns)


def logit(rows):
    a, b, c = np.asarray(rows)[:, :3].astype(float).T
    return a - 0.6 * b * c - 0.4 * c - 0.3137


def score(rows):
    return 1 / (1 + np.exp(-logit(rows)))


def three_scores(rows):
    powers = np.exp(np.asarray(rows) + np.outer(logit(rows), [1, 0, -0.7]))
    return powers / powers.sum(axis=1, keepdims=True)


probabilities = oracle.both_classes(score)


def assert_close(actual, expected, atol=1e-10):
    """Equal, and not merely because both are 0 or NaN."""
    assert np.abs(expected).max() > 1e-4
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=atol, equal_nan=False)
