"""How often the confidence intervals hold the population's values, and what they cost.

Adult's test rows are the population, and each trial draws people from it with replacement.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

import fairness_shap_ext as fse
from benchmarks import models
from benchmarks.harness import Report, adult, duration, timed
from benchmarks.shapes import census

TRIALS = 100
_QUIET = {"n_jobs": 1, "progress": False}


@dataclass(frozen=True)
class Case:
    name: str
    n_rows: int
    options: dict[str, Any] = field(default_factory=dict)
    first_share: float | None = None  # of the sample, for the first of two groups
    n_groups: int = 2
    weighted: bool = False
    soft: bool = False


_DECISIONS = {"output": "decision"}
CASES = (
    Case("probabilities", 2_000),
    Case("decisions", 2_000, _DECISIONS),
    Case("margin, exact path", 2_000, {"output": "margin"}),
    Case("probabilities, a group of 20", 500, first_share=0.04),
    Case("decisions, a group of 20", 500, _DECISIONS, first_share=0.04),
    Case("decisions, a group of 100", 1_000, _DECISIONS, first_share=0.1),
    Case("equalised odds, decisions", 2_000, {"game": "equalized_odds", **_DECISIONS}),
    Case("three groups, sampling weights", 2_000, n_groups=3, weighted=True),
    Case("probabilities of groups", 2_000, soft=True),
    Case("accuracy", 2_000, {"game": "accuracy"}),
)


def run(quick: bool) -> None:
    model = census(quick).fit(models.xgboost(quick))
    cost(model, quick)
    coverage(model, CASES, 2 if quick else TRIALS)


def coverage(model: Any, cases: tuple[Case, ...], n_trials: int) -> None:
    report = Report(
        f"Coverage of 95% intervals, XGBoost on Adult, {n_trials} samples",
        *("Case", "Rows", "Values", "Worst value", "Totals", "Width over ideal"),
    )
    for case in cases:
        truth, results = _trials(model, case, n_trials)
        estimates = np.array([np.column_stack([e.values, e.total]) for e in results])
        ends = np.array([np.hstack([e.interval, e.total_interval[:, None]]) for e in results])
        covered = ((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean(axis=0)
        ideal = 2 * 1.96 * estimates.std(axis=0, ddof=1)
        moves = ideal > 0  # a feature that the model never reads is covered trivially
        widths = np.diff(ends)[..., 0].mean(axis=0)[moves] / ideal[moves]
        values = covered[:, :-1][moves[:, :-1]]
        shares = (f"{share:.1%}" for share in (values.mean(), values.min(), covered[:, -1].mean()))
        report.add(case.name, f"{case.n_rows:,}", *shares, f"{np.median(widths):.2f}")


def cost(model: Any, quick: bool) -> None:
    report = Report("Cost of the intervals", "Output", "Rows", "Without", "With")
    test = census(quick)
    for shape in (test, test.resampled(1_000 if quick else 1_000_000)):
        for output in ("probability", "decision", "margin"):
            job = partial(shape.explain, model, output=output)
            seconds = (timed(partial(job, confidence=level))[0] for level in (None, 0.95))
            report.add(output, f"{len(shape.X):,}", *map(duration, seconds))


def _trials(model: Any, case: Case, n_trials: int) -> tuple[np.ndarray, list[Any]]:
    data, random = adult("test"), np.random.default_rng(0)
    X, y, groups = data.coded(), data.y.to_numpy(), census(False).groups
    if case.n_groups == 3:
        groups = np.digitize(X["age"], [30, 50])
    people: Any = groups
    if case.soft:
        second = np.clip(random.normal(0.25 + 0.5 * groups, 0.2), 0, 1)
        people = fse.SoftGroups(np.column_stack([1 - second, second]), ["first", "second"])
    chances = np.ones(len(X))
    if case.first_share is not None:
        chances = (np.array([case.first_share, 1 - case.first_share]) / np.bincount(groups))[groups]
    if case.weighted:  # those with the favourable label are drawn four times as often
        chances = 1.0 + 3 * y

    def explain(rows: np.ndarray, weights: Any, **options: Any) -> fse.FairnessExplanation:
        options |= {"sensitive_features": people[rows], "sample_weight": weights}
        return fse.explain(model, X.iloc[rows], y[rows], **_QUIET, **case.options, **options)

    whole = explain(np.arange(len(X)), None if case.weighted else chances, tolerance=2e-4)
    tolerance = 2e-3 if case.first_share else 1e-3 if case.options.get("output") else 5e-4
    results = []
    for seed in range(n_trials):
        rows = random.choice(len(X), case.n_rows, p=chances / chances.sum())
        weights = 1 / chances[rows] if case.weighted else None
        results.append(
            explain(rows, weights, confidence=0.95, tolerance=tolerance, random_state=seed)
        )
    return np.column_stack([whole.values, whole.total]), results
