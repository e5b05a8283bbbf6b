"""XGBoost, with 100 trees of depth 6, on three shapes of data."""

import statistics
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import shap

from benchmarks import models, peers
from benchmarks.harness import Report, duration, timed
from benchmarks.peers import against
from benchmarks.reference import Reference, gaps, independent_evaluations, monte_carlo
from benchmarks.shapes import Shape, three_shapes

_REFERENCE_EVALUATIONS = 40_000_000
# The largest of many errors is up to about 2.5 standard errors, and a tenth of shap's is wanted.
_SHAP_ERROR_IN_TOLERANCES = 25


@cache
def fitted(quick: bool) -> list[tuple[Shape, Any]]:
    return [(shape, shape.fit(models.xgboost(quick))) for shape in three_shapes(quick)]


def probability_gap(quick: bool) -> None:
    seeds = range(2 if quick else 10)
    report = Report(
        f"Probability gap, against TreeExplainer with 100 background rows ({len(seeds)} seeds)",
        *("Data", "shap", "Its error", "Our call", "tolerance", "Ours", "Our error"),
        *("Speed", "Accuracy", "Reference's standard error"),
    )
    for shape, model in fitted(quick):
        truth = _reference(shape, model, quick)
        peers.tree_explainer(model, peers.background_of(shape, 0))(shape.X[:1])
        their_time, theirs = _over(seeds, partial(_tree_shap, model, shape), warm=False)
        their_error = truth.error(theirs)
        tolerance = float(f"{their_error / _SHAP_ERROR_IN_TOLERANCES:.1e}")
        for name, call in (("explain", _explain), ("shap.Explainer", _drop_in)):
            seconds, ours = _over(seeds, partial(call, model, shape, tolerance))
            error = truth.error([e.values for e in ours])
            report.add(
                *(shape.label, duration(their_time), f"{their_error:.1e}"),
                *(f"`{name}`", f"{tolerance:.1e}", duration(seconds), f"{error:.1e}"),
                *(against(their_time / seconds, 150), against(their_error / error, 10)),
                f"{truth.std_error:.1e}",
            )
    print(
        "\nTimes are medians. An error is the largest over the features and contrasts, averaged "
        "over the seeds, and includes the reference's own. Our tolerance is shap's error over "
        f"{_SHAP_ERROR_IN_TOLERANCES}."
    )


def margin_gap(quick: bool) -> None:
    report = Report(
        "Exact margin gap, with rows drawn with replacement as their own background",
        *("Data", "WOODELF", "Ours", "Speed", "Largest difference", "Ours, with sample weights"),
    )
    for shape, model in fitted(quick):
        large = shape.resampled(2_000 if quick else 200_000)
        peers.woodelf_gaps(model, shape.some(100))
        their_time, theirs = timed(partial(peers.woodelf_gaps, model, large), warm=False)
        exact = partial(large.explain, model, output="margin", method="exact")
        seconds, e = timed(exact, 5)
        weights = np.random.default_rng(0).exponential(size=len(large.X))
        report.add(
            *(large.label, duration(their_time), duration(seconds)),
            *(against(their_time / seconds, 40), f"{np.abs(e.values - theirs).max():.0e}"),
            duration(timed(partial(exact, sample_weight=weights))[0]),
        )


def fused_walks(quick: bool) -> None:
    report = Report(
        "Fused walks, against our black-box path at the same tolerance",
        *("Data", "Black box", "Its error", "Fused", "Its error", "Speed"),
    )
    for shape, model, (their_time, theirs) in _black_box_runs(quick):
        truth = _reference(shape, model, quick)
        call = partial(_explain, model, shape, _tolerance(quick))
        seconds, ours = _over(range(len(theirs)), call)
        report.add(
            *(shape.label, duration(their_time), f"{truth.error([e.values for e in theirs]):.1e}"),
            *(duration(seconds), f"{truth.error([e.values for e in ours]):.1e}"),
            against(their_time / seconds, 5),
        )


def sampler(quick: bool) -> None:
    report = Report(
        "Black box: evaluations for the same largest standard error",
        *("Data", "Standard error", "Spread over the seeds", "Ours", "Independent draws", "Saving"),
    )
    for shape, model, (_, runs) in _black_box_runs(quick):
        error = np.sqrt(np.mean([e.std_error**2 for e in runs], axis=0))
        spread = np.std([e.values for e in runs], axis=0, ddof=1)
        ours = statistics.mean(e.n_evals for e in runs)
        X, n_draws = shape.X.to_numpy(np.float32), 500 if quick else 20_000
        theirs = independent_evaluations(_native(model), X, shape.groups, error.max(), n_draws)
        report.add(
            *(shape.label, f"{error.max():.1e}"),
            f"{np.sqrt((spread**2).sum() / (error**2).sum()):.2f} of the reported",
            *(f"{ours:,.0f}", f"{theirs:,.0f}", against(theirs / ours, 5)),
        )
    print("\nThe count for independent draws follows from their measured variance.")


def _tolerance(quick: bool) -> float:
    return 5e-3 if quick else 5e-4


def _black_box_runs(quick: bool) -> Iterator[tuple[Shape, Any, tuple[float, list[Any]]]]:
    return ((shape, model, _as_black_box(shape, model, quick)) for shape, model in fitted(quick))


@cache
def _as_black_box(shape: Shape, model: Any, quick: bool) -> tuple[float, list[Any]]:
    call = partial(_explain, lambda rows: model.predict_proba(rows), shape, _tolerance(quick))
    return _over(range(2 if quick else 10), call)


@cache
def _reference(shape: Shape, model: Any, quick: bool) -> Reference:
    X = shape.X.to_numpy(np.float32)
    n_draws = 500 if quick else _REFERENCE_EVALUATIONS // (X.shape[1] * (shape.groups.max() + 1))
    return monte_carlo(_native(model), X, shape.groups, X, n_draws)


def _native(model: Any) -> Callable[[np.ndarray], np.ndarray]:
    return partial(model.get_booster().inplace_predict, validate_features=False)


def _over(seeds: range, job: Callable[[int], Any], *, warm: bool = True) -> tuple[float, list[Any]]:
    runs = [timed(partial(job, seed), warm=warm and not seed) for seed in seeds]
    return statistics.median(seconds for seconds, _ in runs), [result for _, result in runs]


def _tree_shap(model: Any, shape: Shape, seed: int) -> np.ndarray:
    local = peers.tree_explainer(model, peers.background_of(shape, seed))
    return gaps(local(shape.X), shape.groups)


def _explain(model: Any, shape: Shape, tolerance: float, seed: int) -> Any:
    return shape.explain(model, tolerance=tolerance, random_state=seed)


def _drop_in(model: Any, shape: Shape, tolerance: float, seed: int) -> Any:
    options = {"tolerance": tolerance, "random_state": seed, "n_jobs": 1, "progress": False}
    explainer = shap.Explainer(model, shape.X, game="demographic_parity", **options)
    return explainer(shape.X, sensitive_features=shape.groups)
