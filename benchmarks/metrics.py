"""Each measure in `fse.metrics` against the fastest peer that gives the same number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame, selection_rate
from scipy import special, stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import accuracy_score, precision_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import NearestNeighbors

from benchmarks.harness import Report, timed
from fairness_shap_ext import metrics
from fairness_shap_ext.shapley.runtime import kernel

_QUERIES = 2_000
_PEER_ROWS = 20_000  # for the peers that would take minutes


@dataclass(frozen=True)
class Race:
    measure: str
    ours: Callable[[], Any]
    peer: str
    theirs: Callable[[], Any]
    share: float = 1.0  # of the job that the peer does; its time is scaled up to the whole


def run(quick: bool) -> None:
    header = ("Measure", "Rows", "Time", "Peer", "Its time", "Ratio", "Value", "Its value")
    report = Report("Metrics; * marks a peer's time scaled up from part of the job", *header)
    for race in (*_scores(200), *_neighbours(200)):
        race.ours()  # compiles the kernels
    for n_rows in (1_000,) if quick else (1_000, 1_000_000):
        for race in (race for races in (_rates, _scores, _neighbours) for race in races(n_rows)):
            (ours, value), (theirs, other) = _time(race.ours), _time(race.theirs)
            theirs /= race.share
            whole = race.share == 1
            report.add(
                *(race.measure, f"{n_rows:,}", _milliseconds(ours), race.peer),
                _milliseconds(theirs) + ("" if whole else " *"),
                f"{theirs / ours:,.1f}",
                f"{np.min(value):.4g}",
                f"{np.min(other):.4g}" if whole else "",
            )


def _time(job: Callable[[], Any]) -> tuple[float, Any]:
    """Once if it is slow; otherwise the median of a few more runs."""
    seconds, result = timed(job, warm=False)
    return (seconds, result) if seconds > 2 else timed(job, 5 if seconds < 0.2 else 1, warm=False)


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.{2 if seconds < 0.01 else 0}f} ms"


def _people(n_rows: int) -> tuple[Any, Any, Any]:
    random = np.random.default_rng(0)
    group = (random.random(n_rows) < 0.33).astype(int)
    scores = special.expit(random.normal(size=n_rows) - 0.7 * group)
    return group, scores, (random.random(n_rows) < scores).astype(int)


def _rates(n_rows: int) -> Iterator[Race]:
    from aif360.datasets import BinaryLabelDataset
    from aif360.metrics import BinaryLabelDatasetMetric, ClassificationMetric

    group, scores, y = _people(n_rows)
    decisions, groups = (scores > 0.5).astype(int), {"sensitive_features": group}

    def dataset(labels: Any) -> Any:
        frame = pd.DataFrame({"group": group, "y": labels})
        return BinaryLabelDataset(df=frame, label_names=["y"], protected_attribute_names=["group"])

    # AIF360's data sets are built outside the timing, which favours it.
    true, predicted = dataset(y), dataset(decisions)
    sides = {"unprivileged_groups": [{"group": 1}], "privileged_groups": [{"group": 0}]}
    rates = partial(BinaryLabelDatasetMetric, predicted, **sides)
    errors = partial(ClassificationMetric, true, predicted, **sides)
    frame = partial(MetricFrame, y_true=y, y_pred=decisions, **groups)

    p_rule = partial(metrics.p_rule, decisions, **groups)
    yield Race("p_rule", p_rule, "AIF360", lambda: rates().disparate_impact())
    if n_rows <= _PEER_ROWS:
        yield Race("p_rule", p_rule, "fairlearn", lambda: frame(metrics=selection_rate).ratio())
    yield Race(
        "differential_fairness",
        partial(metrics.differential_fairness, decisions, smoothing=0.5, **groups),
        "AIF360",
        lambda: rates().smoothed_empirical_differential_fairness(),
    )
    for measure, score, name in (
        (metrics.group_accuracy, accuracy_score, "accuracy"),
        (metrics.group_calibration, precision_score, "positive_predictive_value"),
    ):
        ours = partial(measure, y, decisions, **groups)
        yield Race(measure.__name__, ours, "AIF360", partial(_both_sides, errors, name))
        masked = partial(_masked, score, y, decisions, group)
        yield Race(measure.__name__, ours, "scikit-learn", masked)


def _both_sides(metric: Callable[[], Any], name: str) -> list[float]:
    return list(map(getattr(metric(), name), (False, True)))


def _masked(score: Callable[..., float], y: Any, decisions: Any, group: Any) -> list[float]:
    return [score(y[group == g], decisions[group == g]) for g in (0, 1)]


def _scores(n_rows: int) -> Iterator[Race]:
    group, scores, _ = _people(n_rows)
    part = min(n_rows, _PEER_ROWS)

    def ours(measure: Callable[..., float]) -> tuple[str, Callable[[], float]]:
        return measure.__name__, partial(measure, scores, sensitive_features=group)

    def sides(size: int) -> list[Any]:
        return [scores[:size][group[:size] == g] for g in (0, 1)]

    def densities() -> float:
        grid = np.linspace(-0.3, 1.3, 512)
        p, q = (stats.gaussian_kde(side)(grid) + 1e-300 for side in sides(part))
        return max(stats.entropy(p, q), stats.entropy(q, p))

    def attack() -> float:
        rows, attacker = scores[:part, None], HistGradientBoostingClassifier(early_stopping=True)
        return cross_val_score(attacker, rows, group[:part], scoring="roc_auc").mean()

    def test() -> float:
        return stats.ks_2samp(*sides(n_rows), method="asymp").statistic

    def table() -> float:
        return _warping_table(*map(np.sort, sides(part)))

    yield Race(*ours(metrics.ks_statistic), "SciPy", test)
    yield Race(*ours(metrics.kl_divergence), "SciPy", densities, part / n_rows)
    yield Race(*ours(metrics.dtw_distance), "the recurrence, compiled", table, (part / n_rows) ** 2)
    yield Race(*ours(metrics.leakage), "scikit-learn", attack, part / n_rows)


@kernel
def _warping_table(p: Any, q: Any) -> float:
    costs = np.full(len(q) + 1, np.inf)
    for i in range(len(p)):
        diagonal = np.inf if i else 0.0
        for j in range(len(q)):
            best = min(diagonal, costs[j], costs[j + 1])
            diagonal, costs[j + 1] = costs[j + 1], best + abs(p[i] - q[j])
    return costs[-1]


def _neighbours(n_rows: int) -> Iterator[Race]:
    """Both sides average over the same number of rows. AIF360 wraps this search."""
    random, n_queries = np.random.default_rng(0), min(n_rows, _QUERIES)
    for n_features in (12, 100):
        X = random.normal(size=(n_rows, n_features))
        decisions = (X[:, 0] + X[:, 1] > 0).astype(int)
        yield Race(
            f"consistency, {n_features} features",
            partial(metrics.consistency, X, decisions, max_queries=n_queries),
            "scikit-learn",
            partial(_agreement, X, decisions, n_queries),
        )


def _agreement(X: Any, decisions: Any, n_queries: int) -> float:
    search = NearestNeighbors(n_neighbors=6, algorithm="brute").fit(X)
    neighbours = search.kneighbors(X[:n_queries], return_distance=False)[:, 1:]
    return (decisions[neighbours] == decisions[:n_queries, None]).mean()
