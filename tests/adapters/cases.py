"""Small data sets, and comparisons with the oracle, for the tests of every adapter."""

import numpy as np
import pandas as pd

import fairness_shap_ext as fse
from fairness_shap_ext.testing import check_adapter
from tests import oracle

ROWS = 24  # explained; the rest are only for fitting
UNREAD = "enumeration (black box: the model could not be read)"
JOBS = ["clerk", "farmer", "nurse", "pilot", "smith", "tutor"]


def numbers(n_classes=2, missing=False):
    """Four interacting columns, rounded so that many rows share a value, and zero is common."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(400, 4)).round(1), columns=[*"abcd"])
    X["d"] = X.d.round()
    score = X.a + X.b * X.c + (X.d == 0) + random.normal(scale=0.5, size=len(X))
    if missing:
        X = X.mask((random.random(X.shape) < 0.2) & (X.columns != "c"))
        score += 2 * X.a.isna() - 2 * X.b.isna()
    return X, pd.qcut(score, n_classes, labels=False).to_numpy()


def categories(n_classes=2, jobs=JOBS):
    """Two numeric columns, and two categorical ones (text and integers) with missing values."""
    random = np.random.default_rng(1)
    job, region = random.integers(-1, len(jobs), 400), random.integers(-1, 4, 400)
    a, b = random.normal(size=(2, 400)).round(1)
    X = pd.DataFrame(
        {
            "a": a,
            "job": pd.Categorical.from_codes(job, jobs),
            "b": b,
            "region": pd.Categorical.from_codes(region, [10, 20, 30, 40]),
        }
    )
    score = a + 2 * (job % 2) + b * (region == 2) + 2 * (region % 3 == 0)
    return X, pd.qcut(score, n_classes, labels=False)


def relisted(X, how):
    """The same values, with each list of categories changed by `how`."""
    changed = X.select_dtypes("category")
    return X.assign(**{c: X[c].cat.set_categories(how([*X[c].cat.categories])) for c in changed})


def groups_of(X):
    return np.arange(len(X)) % 3 == 0


def per_class(score, total=1):
    """A score as the oracle takes it, with a column for each class."""

    def outputs(rows):
        scores = np.asarray(score(rows), float).reshape(len(rows), -1)
        return scores if scores.shape[1] > 1 else np.hstack([total - scores, scores])

    return outputs


def decisions(predict, classes):
    return lambda rows: np.ravel(predict(rows))[:, None] == np.asarray(classes)


def assert_explains(model, X, score, path, *, truth=None, atol=2e-6, **options):
    """`explain` takes `path` and agrees with brute force on the model's own `score`.

    `truth` is ``(X, background)`` as `score` needs them, where that differs from what is passed.
    """
    options = {"method": "exact", "sensitive_features": groups_of(X), **options}
    e = fse.explain(model, X, tolerance=1e-2, **options)
    rows, background = truth or (X, options.get("background"))
    outputs = per_class(score, total=float(e.output != "margin"))
    expected = oracle.parity(outputs, rows, groups_of(X), background=background)
    assert e.method == path, e.method
    assert np.abs(expected).max() > 1e-3, "the case is too weak to tell right from wrong"
    np.testing.assert_allclose(e.total, expected.sum(axis=1), atol=atol)
    assert (np.abs(e.values - expected) <= atol + 6 * e.std_error).all(), (e.values, expected)
    return e


def assert_tree_paths(model, X, probability, margin, **options):
    """A boosted model: margins are counted exactly, and probabilities are walked."""
    assert_explains(model, X, margin, "tree exact", output="margin", **options)
    check_adapter(model, X)
    assert_explains(model, X, probability, "enumeration", **options)
    assert_explains(model, X, probability, "tree walks", method="sampling", **options)


def around(cuts, dtype):
    """Rows that lie on each column's `cuts`, and on the nearest numbers of `dtype` either side."""
    columns = []
    for values in cuts:
        on = np.asarray(values, dtype)
        near = np.column_stack([np.nextafter(on, -np.inf), on, np.nextafter(on, np.inf)])
        columns.append(np.resize(near, ROWS))
    return np.random.default_rng(2).permuted(np.column_stack(columns), axis=0)
