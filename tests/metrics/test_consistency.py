"""Consistency, against scikit-learn's neighbours and the full table of distances."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn.metrics import MetricFrame
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from fairness_shap_ext.metrics import _consistency, consistency


def brute(points, decisions, k, weights=None):
    distances = cdist(points, points)
    np.fill_diagonal(distances, np.inf)
    last = np.sort(distances)[:, [k - 1]]
    tied = np.isclose(distances, last, rtol=1e-10, atol=0)
    inside = (distances < last) & ~tied
    places = inside + tied * ((k - inside.sum(axis=1)) / tied.sum(axis=1))[:, None]
    agree = np.equal.outer(decisions, decisions)
    return np.average((places * agree).sum(axis=1) / k, weights=weights)


def sample(n_rows, n_columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_columns))
    return X, (X[:, 0] + random.normal(size=n_rows) > 0).astype(int)


@pytest.mark.parametrize("k", [1, 5, 30])
@pytest.mark.parametrize("n_columns", [1, 4, 12, 100])
def test_it_is_the_mean_agreement_with_scikit_learns_neighbours(n_columns, k):
    X, y = sample(2_500, n_columns)
    neighbours = NearestNeighbors(n_neighbors=k).fit(X).kneighbors(return_distance=False)
    expected = 1 - np.abs(y[:, None] - y[neighbours]).mean()
    assert consistency(X, y, n_neighbors=k) == pytest.approx(expected, abs=1e-12)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    seed=st.integers(0, 999),
    n_rows=st.integers(8, 120),
    n_columns=st.sampled_from([1, 2, 5, 9, 12]),
    n_values=st.integers(1, 4),
    k=st.integers(1, 7),
)
def test_duplicates_and_ties_share_the_last_places(seed, n_rows, n_columns, n_values, k):
    random = np.random.default_rng(seed)
    X = random.integers(n_values, size=(n_rows, n_columns)) / 10
    y, weights = random.permutation(n_rows) % 3, random.random(n_rows) + 0.1
    found = consistency(X, y, k, sample_weight=weights)
    assert found == pytest.approx(brute(X, y, k, weights), abs=1e-12)


@pytest.mark.parametrize("n_columns", [3, 12])
@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_far_apart_clusters_do_not_blur_near_neighbours(n_columns, unit):
    X, y = sample(300, n_columns)
    X[:, 1] += 1e6 * (np.arange(300) % 2)
    assert consistency(X * unit, y) == pytest.approx(brute(X, y, 5), abs=1e-12)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("n_towns", [2, 60])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_text_times_and_gaps_count_as_documented(library, n_towns, standardize):
    X, y = sample(300, 2)
    random = np.random.default_rng(1)
    X[random.random(300) < 0.1, 1] = np.nan
    days, towns = random.integers(4, size=300), random.integers(n_towns, size=300).astype(str)
    frame = library({"a": X[:, 0], "b": X[:, 1], "day": days.astype("M8[D]"), "town": towns})
    gaps = np.isnan(X[:, 1])
    numbers = np.column_stack([X[:, 0], np.where(gaps, np.nanmean(X[:, 1]), X[:, 1]), days])
    numbers /= numbers.std(axis=0) if standardize else 1
    points = np.column_stack([numbers, gaps, ~gaps, pd.get_dummies(towns)])
    found = consistency(frame, y, standardize=standardize)
    assert found == pytest.approx(brute(points, y, 5), abs=1e-12)


def test_the_rows_are_left_unchanged():
    X, y = sample(50, 3)
    X[0, 0] = np.nan
    before = X.copy()
    consistency(X, y, standardize=True)
    np.testing.assert_array_equal(X, before)


def test_many_copies_of_few_rows_are_exact():
    X = np.arange(200_000)[:, None] % 2 * np.ones(12)
    y = np.arange(200_000) % 4 == 0  # half of one row's copies
    assert consistency(X, y) == pytest.approx(1 - 0.5 * 50_000 / 99_999)


def test_a_row_of_no_weight_is_nobodys_neighbour():
    X, y = sample(100, 2)
    found = consistency(X, y, sample_weight=np.arange(100) < 60)
    assert found == pytest.approx(brute(X[:60], y[:60], 5))


def test_a_sample_is_unbiased_and_its_warning_gives_its_error(monkeypatch):
    X, y = sample(3_000, 2)
    weights = 1 + 4 * (np.abs(X[:, 0]) > 1)
    estimates = [
        consistency(X, y, sample_weight=weights, max_queries=200, random_state=seed)
        for seed in range(60)
    ]
    exact = consistency(X, y, sample_weight=weights)
    assert abs(np.mean(estimates) - exact) < 3 * np.std(estimates) / np.sqrt(60)
    monkeypatch.setattr(_consistency, "_WORK", 0)
    monkeypatch.setattr(_consistency, "_FEWEST_QUERIES", 200)
    with pytest.warns(UserWarning, match="from 200 of 3,000 rows") as caught:
        consistency(X, y, sample_weight=weights)
    stated = float(re.search(r"about (0\.\d+)", str(caught[0].message))[1])
    assert stated == pytest.approx(np.std(estimates), rel=0.3)


def test_a_metric_frame_gives_it_within_each_group():
    X, y = sample(100, 3)
    groups = np.arange(100) % 2
    frame = MetricFrame(metrics=consistency, y_true=X, y_pred=y, sensitive_features=groups)
    np.testing.assert_allclose(frame.by_group, [brute(X[g::2], y[g::2], 5) for g in (0, 1)])


def test_constant_decisions_are_wholly_consistent():
    assert consistency(sample(20, 2)[0], np.zeros(20)) == 1


def test_bad_input_is_refused_with_its_cause():
    X, y = sample(20, 2)
    for arguments, message in [
        ((X[:5], y[:5]), "5 rows, too few for each to have n_neighbors=5"),
        ((X, X[:, 0]), "y_pred holds scores"),
        ((X, y[:9]), "9 rows but X has 20"),
        ((X, y, 0), "n_neighbors=0"),
        ((np.where(X > 1, np.inf, X), y), "infinite"),
    ]:
        with pytest.raises(ValueError, match=message):
            consistency(*arguments)
