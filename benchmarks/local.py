"""`explain_local` against shap's explainers, on the same background of 100 rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import shap

import fairness_shap_ext as fse
from benchmarks.boosted import fitted
from benchmarks.harness import Report, duration, timed
from benchmarks.peers import against, background_of

_QUIET: dict[str, Any] = {"n_jobs": 1, "progress": False}


def trees(quick: bool) -> None:
    report = Report(
        "Local values of XGBoost, against TreeExplainer",
        *("Data", "Output", "Rows", "shap", "Ours", "Speed", "shap's error", "Our error"),
    )
    for shape, model in fitted(quick):
        background = background_of(shape, 0)
        for output, theirs in (("margin", "raw"), ("probability", "probability")):
            ours = partial(fse.explain_local, model, background=background, output=output, **_QUIET)
            truth = ours(shape.X[:5], tolerance=1e-3 if quick else 2e-4, random_state=1)
            for rows in (shape.X[:1], shape.X[: 20 if quick else 1_000]):
                call = partial(_tree_shap, model, background, theirs, rows)
                their_time, their_values = timed(call, warm=len(rows) == 1)
                seconds, e = timed(partial(ours, rows), 3)
                errors = (_error(v[:5], truth.values[: len(v)]) for v in (their_values, e.values))
                report.add(
                    *(shape.name, output, f"{len(rows):,}", duration(their_time)),
                    *(duration(seconds), against(their_time / seconds, 2)),
                    *(f"{error:.0e}" for error in errors),
                )
    print("\nErrors are root mean squares over the first five rows, against our own long run.")


def black_box(quick: bool) -> None:
    report = Report(
        "Local values of a black box: evaluations for each row, at equal error",
        *("Data", "shap's explainer", "Evaluations", "Error", "Ours", "Our error", "Saving"),
    )
    for shape, model in fitted(quick):
        rows = shape.X[: 2 if quick else 10].to_numpy(np.float32)
        background = background_of(shape, 0).to_numpy(np.float32)
        ours = partial(fse.explain_local, rows=rows, background=background, max_evals=10**10)
        truth = ours(model, tolerance=1e-3 if quick else 2e-4, random_state=1, **_QUIET).values
        predict = partial(model.get_booster().inplace_predict, validate_features=False)
        for name, explainer in _explainers(rows.shape[1]).items():
            counted = _Counted(predict)
            error = _error(explainer(counted, background, rows), truth)
            tolerance, found = 4 * error, np.inf
            while found > error:
                tolerance /= 1.5
                e = ours(predict, tolerance=tolerance, **_QUIET)
                found = _error(e.values, truth)
            report.add(
                *(shape.name, name, f"{counted.n_rows / len(rows):,.0f}", f"{error:.1e}"),
                *(f"{e.n_evals / len(rows):,.0f}", f"{found:.1e}"),
                against(counted.n_rows / e.n_evals, 2),
            )


def _explainers(n_features: int) -> dict[str, Callable[..., np.ndarray]]:
    def permutation(f: Any, background: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return shap.PermutationExplainer(f, background, seed=0)(rows, silent=True).values

    def kernel(n_samples: int, f: Any, background: np.ndarray, rows: np.ndarray) -> np.ndarray:
        explainer = shap.KernelExplainer(f, background)
        return explainer.shap_values(rows, nsamples=n_samples, l1_reg=False, silent=True)

    def sampling(f: Any, background: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return shap.SamplingExplainer(f, background).shap_values(rows, silent=True)

    # With every coalition, KernelExplainer is the exact explainer.
    sizes = [size for size in (128, 2_048) if size < 2 ** (n_features - 1) + 1]
    kernels = {f"Kernel, {size:,} coalitions": partial(kernel, size) for size in sizes}
    return {"Permutation": permutation, "Sampling": sampling, **kernels}


class _Counted:
    def __init__(self, predict: Callable[[np.ndarray], np.ndarray]) -> None:
        self._predict, self.n_rows = predict, 0

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        self.n_rows += len(rows)
        return self._predict(rows)


def _tree_shap(model: Any, background: Any, output: str, rows: Any) -> np.ndarray:
    explainer = shap.TreeExplainer(model, background, model_output=output)
    return explainer.shap_values(rows, check_additivity=False)


def _error(values: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean((values - truth) ** 2)))
