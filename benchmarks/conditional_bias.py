"""How far conditional values lie from known truths: ``python -m benchmarks.conditional_bias``.

Each line gives the gap, the largest error of a player in one sample (as a mean over samples), and
the largest error of the mean over samples, in which the samples' own luck mostly cancels.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from scipy.spatial import KDTree
from scipy.special import ndtr

import fairness_shap_ext as fse
from fairness_shap_ext.shapley.conditional.exact import factors

SAMPLES = 8
_NEIGHBOURS = 10
_TRUE_WALKS = 100_000


def shapley(worth: Callable[[Any], float], n_players: int) -> Any:
    bits = np.arange(n_players)
    return sum(worth(c >> bits & 1 == 1) * factors(c, n_players) for c in range(1, 2**n_players))


def explained(model: Any, X: Any, groups: Any) -> Any:
    e = fse.explain(
        model, X, sensitive_features=groups, marginalization="conditional", progress=False
    )
    return e.values[0]


def gaussian(
    n_players: int, n_rows: int, correlation: float, link: str, estimator: str, seed: int
) -> tuple[Any, Any]:
    """A linear score on a Gaussian chain. Its conditional mean is known, also through a probit."""
    random, places = np.random.default_rng(seed), np.arange(n_players)
    covariance = correlation ** np.abs(places[:, None] - places)
    X = random.multivariate_normal(np.zeros(n_players), covariance, n_rows)
    groups = X[:, 0] + X[:, n_players // 2] + random.normal(size=n_rows) > 0
    weights = np.where(groups, -1 / groups.sum(), 1 / (~groups).sum())
    slopes = np.resize([0.5, -0.3, 0.4, 0, 0.6], n_players)

    def output(mean: Any, variance: float = 0) -> Any:
        return ndtr((mean - 0.5) / np.sqrt(1 + variance)) if link == "probit" else mean

    def worth(on: Any) -> float:
        shared = covariance[on] @ slopes
        own = np.linalg.solve(covariance[on][:, on], shared)
        return float(weights @ output(X[:, on] @ own, slopes @ covariance @ slopes - own @ shared))

    def by_neighbours(on: Any) -> float:
        near = KDTree(X[:, on]).query(X[:, on], _NEIGHBOURS + 1)[1][:, 1:]
        absent = (X[:, ~on] @ slopes[~on])[near]
        return float(weights @ output((X[:, on] @ slopes[on])[:, None] + absent).mean(axis=1))

    if estimator == "neighbours":
        return shapley(by_neighbours, n_players), shapley(worth, n_players)
    returns: Any = "probabilities" if link == "probit" else "margins"
    model = fse.adapt(lambda rows: output(rows @ slopes), returns=returns)
    return explained(model, X, groups), shapley(worth, n_players)


def like_adult(adult: Any, model: Any, n_rows: int, seed: int) -> tuple[Any, Any]:
    """Adult, with its columns shuffled within each sex, relationship and occupation.

    That is a mixture of independent columns, so its conditional distributions can be drawn from.
    """
    random = np.random.default_rng(seed)
    kinds = adult.groupby(["sex", "relationship", "occupation"], observed=True).ngroup().to_numpy()
    sizes, by_kind = np.bincount(kinds), np.argsort(kinds)

    def members(kind: Any) -> Any:
        return by_kind[(np.cumsum(sizes) - sizes)[kind] + random.integers(sizes[kind])]

    def frame(sources: Any) -> Any:
        return pd.DataFrame({c: adult[c].array[s] for c, s in zip(adult, sources, strict=True)})

    drawn = random.choice(kinds, n_rows)
    sources = np.array([members(drawn) for _ in adult])
    X = frame(sources)
    codes = np.array([pd.factorize(adult[column])[0] for column in adult])
    likelihoods = np.zeros((len(codes), codes.max() + 1, len(sizes)))
    np.add.at(likelihoods, (np.arange(len(codes))[:, None], codes, kinds), 1 / sizes[kinds])

    truth, walks = np.zeros(len(codes)), np.arange(_TRUE_WALKS)
    orders = random.random((_TRUE_WALKS, len(codes))).argsort(axis=1)
    for sex, sign in (("Female", 1), ("Male", -1)):
        own = sources[:, np.resize(np.flatnonzero(X["sex"] == sex), _TRUE_WALKS)]
        odds = np.tile(sizes * 1.0, (_TRUE_WALKS, 1))
        present, before = np.zeros(own.shape, bool), 0.0
        for player in orders.T:
            odds *= likelihoods[player, codes[player, own[player, walks]]]
            present[player, walks] = True
            upper = odds.cumsum(axis=1)
            kind = (upper < random.random((_TRUE_WALKS, 1)) * upper[:, -1:]).sum(axis=1)
            hybrids = frame(np.where(present, own, [members(kind) for _ in adult]))
            after = model.predict_proba(hybrids.drop(columns="sex"))[:, 1]
            truth += sign * np.bincount(player, after - before) / _TRUE_WALKS
            before = after
    return explained(model, X, X["sex"]), truth


def report(name: str, case: Callable[[int], tuple[Any, Any]], n_samples: int = SAMPLES) -> None:
    values, truths = np.array([case(seed) for seed in range(n_samples)]).swapaxes(0, 1)
    errors = values - truths
    print(
        f"{name}: gap {abs(truths.sum(axis=1).mean()):.3f}, "
        f"one sample {np.abs(errors).max(axis=1).mean():.4f}, "
        f"mean of {n_samples} {np.abs(errors.mean(axis=0)).max():.4f}",
        flush=True,
    )


def main(folder: str | None = None) -> None:
    for case in (
        (10, 2_000, 0.8, "margin", "neighbours"),
        (10, 2_000, 0.8, "margin", "ours"),
        (10, 2_000, 0.8, "probit", "ours"),
        (10, 20_000, 0.8, "probit", "ours"),
        (10, 2_000, 0.0, "probit", "ours"),
    ):
        report(str(case), partial(gaussian, *case))

    data = fse.datasets.load_adult(folder=folder)
    model = xgboost.XGBClassifier(n_estimators=100, max_depth=4, enable_categorical=True, n_jobs=1)
    model.fit(data.X.drop(columns="sex"), data.y)
    report("like Adult", partial(like_adult, data.X, model, len(data.X)), 1)
    start = time.process_time()
    explained(model, data.X, data.X["sex"])
    print(f"Adult: {time.process_time() - start:.1f} CPU seconds")


if __name__ == "__main__":
    main(*sys.argv[1:])
