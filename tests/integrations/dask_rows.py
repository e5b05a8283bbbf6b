"""Applicants, cut into partitions that are empty, lack a group or a class, or are tiny."""

import os
from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil

FEATURES = ["hours", "debt", "years", "noise"]


def applicants(n_rows, seed=0):
    """Sorted, so that the first rows are all women and the last all unknown."""
    random = np.random.default_rng(seed)
    sex = random.choice(["F", "M", None], n_rows, p=[0.35, 0.6, 0.05])
    male = sex == "M"
    frame = pd.DataFrame(
        {
            "hours": random.normal(male * 1.0, 1),
            "debt": random.normal(male * -0.5, 1),
            "years": random.integers(0, 4, n_rows) + male,
            "noise": random.normal(size=n_rows),
            "sex": pd.array(sex, "str"),
            "region": pd.array(random.choice(["north", "south", "west"], n_rows), "str"),
            "weight": random.choice([0, 0.5, 1, 3], n_rows),
        }
    )
    margin = frame.hours - frame.debt + 0.3 * frame.years - 1.2 + random.logistic(size=n_rows)
    frame["y"], frame["grade"] = 1 * (margin > 0), np.digitize(margin, [-1, 1])
    frame = frame.sort_values(["sex", "y"])
    frame.iloc[:3, frame.columns.get_loc("weight")] = 0
    return frame


def in_pieces(pieces):
    return dd.from_map(lambda piece: piece, pieces, meta=pieces[0].iloc[:0], enforce_metadata=False)


def partitioned(frame):
    n = len(frame)
    cuts = [0, 0, 3, 4, n // 10, n // 2, n // 2, n - n // 50, n]
    return in_pieces([frame.iloc[start:stop] for start, stop in pairwise(cuts)])


def never_computed(X):
    def fail(piece):
        raise AssertionError("A partition was computed.")

    return X.map_partitions(fail, meta=X._meta)


def fatal_once(piece, folder, reading, partition_info=None):
    """Kill the worker that reads the fifth partition for the given time."""
    if partition_info["number"] == 4:
        earlier = len(list(folder.iterdir()))
        (folder / f"{earlier}-{os.getpid()}").touch()
        if earlier + 1 == reading:
            psutil.Process().kill()
    return piece


def curved(rows):
    return 1 / (1 + np.exp(1 - rows.hours + rows.debt * (1 + 0.3 * rows.years)))


def assert_same_game(ours, theirs):
    """Everything but the values, which is exact on every path."""
    for name in ("contrasts", "feature_names", "n_unknown", "positive_label", "decision_rule"):
        assert getattr(ours, name) == getattr(theirs, name)
    for found, expected in zip(ours.rates, theirs.rates, strict=True):
        assert (found.stratum, found.group, found.size) == (
            expected.stratum, expected.group, expected.size,
        )  # fmt: skip
    rates = ([entry.rate for entry in e.rates] for e in (ours, theirs))
    np.testing.assert_allclose(*(np.array(found, float) for found in rates), atol=1e-11)
    np.testing.assert_allclose(ours.total, theirs.total, atol=1e-11)
    np.testing.assert_allclose(ours.base_values, theirs.base_values, atol=1e-11)
    np.testing.assert_allclose(ours.base_values + ours.values.sum(1), ours.total, atol=1e-11)


def assert_equal(ours, theirs):
    assert_same_game(ours, theirs)
    assert "exact" in ours.method
    assert ours.method == theirs.method
    np.testing.assert_allclose(ours.values, theirs.values, atol=1e-11)
    assert not np.nan_to_num(ours.std_error).any()


def assert_within_error(ours, theirs):
    assert_same_game(ours, theirs)
    assert "stratified samples" in ours.method
    assert ours.converged
    error = np.hypot(ours.std_error, theirs.std_error)
    assert (np.abs(ours.values - theirs.values) <= 5 * error + 1e-11).all()
