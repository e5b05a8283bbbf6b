"""What each bound costs, measured on held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairness_shap_ext.explanation.wording import SOFT_GROUPS
from fairness_shap_ext.inputs.classes import read_classes
from fairness_shap_ext.inputs.messages import require_number
from fairness_shap_ext.inputs.people import People
from fairness_shap_ext.inputs.table import Indices, Table
from fairness_shap_ext.mitigation.bounds import Bound, Rates
from fairness_shap_ext.mitigation.fitting import Fitting, Outcome, rates_of
from fairness_shap_ext.mitigation.repair import Corrected, Repair
from fairness_shap_ext.mitigation.rule import probabilities
from fairness_shap_ext.mitigation.solvers.direct import Direct
from fairness_shap_ext.shapley.problem import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_POINTS = 20
_TIGHTEST_GAP, _TIGHTEST_RATIO = 0.005, 0.99
_CONFIDENCE = 0.95


@dataclass(frozen=True, eq=False, repr=False)
class Frontier:
    """Accuracy and cost against the gap, from the tightest bound to the original model.

    ``frontier[i]`` is the fitted mitigator of the table's row i.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each bound that could be met: the ``bound`` (or ``min_ratio``), and ``fit_gap``
        on the fitting rows. Then, on the held-out rows, ``gap``, ``accuracy`` and ``cost``, each
        with an interval in ``_low`` and ``_high``, and ``ratio`` and ``selection_rate``.
    unmet : list of float
        The bounds that could not be met.
    game, output, threshold
        What is bounded, and the cut-off t that prices a false positive at t and a false negative
        at 1 - t.
    confidence : float
        The level of the intervals.
    soft_groups : bool
        Whether the held-out rows' groups were probabilities, so that every gap is an estimate.
    """

    table: pd.DataFrame
    unmet: list[float]
    game: str
    output: str
    threshold: float
    confidence: float
    soft_groups: bool
    _models: Sequence[Callable[[], Any]]

    def __len__(self) -> int:
        return len(self._models)

    def __getitem__(self, row: int) -> Any:
        return self._models[row]()

    def to_frame(self) -> pd.DataFrame:
        """Return a copy of `table`."""
        return self.table.copy()

    def plot(self, measure: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw ``"accuracy"`` or ``"cost"`` against the gap; default cost unless the cut is 0.5."""
        from fairness_shap_ext.mitigation.frontier_plot import plot_frontier

        return plot_frontier(self, measure, ax)

    def __repr__(self) -> str:
        unmet = f"\nNot met: {', '.join(f'{b:.4g}' for b in self.unmet)}" if self.unmet else ""
        note = f"\n{SOFT_GROUPS}" if self.soft_groups else ""
        return str(self.table.to_string(float_format="{:.4f}".format)) + unmet + note

    def _repr_html_(self) -> str:
        note = f"<div>{SOFT_GROUPS}</div>" if self.soft_groups else ""
        return str(self.table.to_html(float_format="{:.4f}".format)) + note


def require_traceable(fitting: Fitting | None, control_features: Any) -> Fitting:
    if fitting is None:
        raise ValueError(
            "frontier needs the fitting rows, which are never saved, pickled or deep-copied. "
            "Call fit again first."
        )
    if fitting.is_sample:
        raise ValueError(
            "frontier needs the fitting rows in memory, but this mitigator was fitted on a Dask "
            "DataFrame. Fit it once for each bound, or choose one on a sample in memory."
        )
    if (control_features is None) != (fitting.training.controls is None):
        had = "with" if control_features is None else "without"
        raise ValueError(
            f"The mitigator was fitted {had} control_features. Call frontier {had} them."
        )
    return fitting


def trace_frontier(
    fitting: Fitting,
    table: Table,
    people: People,
    bounds: Sequence[float] | None,
    confidence: float | None,
    as_mitigator: Callable[[Bound, Outcome], Any],
) -> Frontier:
    options, training = fitting.options, fitting.training
    knob = "ratio" if options.bound.ratio < 1 or options.bound.kind == "ratio" else "slack"
    levels = _default_levels(fitting, knob) if bounds is None else list(np.ravel(bounds).tolist())
    for level in levels:
        require_number("bounds", level, 0, 1)
    if confidence is None:
        confidence = options.confidence or _CONFIDENCE
    require_number("confidence", confidence, 0.5, 0.9999)
    n_classes = training.n_logits + 1
    classes = read_classes(fitting.classes.values, n_classes, people.labels, options.positive_label)
    assert classes.of_row is not None
    held_out = _HeldOut(fitting, table, people, rates_of(options, people, classes), classes.of_row)

    rows, models, unmet = [], [], []
    for level in sorted(set(levels), reverse=knob == "ratio"):
        bound = (
            replace(options.bound, ratio=level)
            if knob == "ratio"
            else replace(options.bound, slack=level)
        )
        goal = fitting.goal(bound)
        candidate = fitting.solve(goal)
        if not candidate.is_acceptable:
            unmet.append(level)
            continue
        outcome = fitting.outcome(goal, candidate)
        setting = {"min_ratio" if knob == "ratio" else "bound": level, "fit_gap": outcome.gap}
        rows.append(setting | held_out.measure(outcome.repair, 1 - confidence))
        models.append(partial(as_mitigator, bound, outcome))
    described = options.game.name, options.output, fitting.base.threshold
    is_soft = people.groups is not None and people.groups.membership is not None
    return Frontier(pd.DataFrame(rows), unmet, *described, confidence, is_soft, models)


def _default_levels(fitting: Fitting, knob: str) -> list[float]:
    """From near parity to the tightest round figure that the original model meets."""
    bound, original = fitting.options.bound, fitting.training.original
    if knob == "slack":
        loosest = bound.slack + fitting.goal(bound).excess(original).max()
        loosest = min(max(np.ceil(loosest * 1e3) / 1e3, 0.001), 1)
        return list(np.linspace(min(_TIGHTEST_GAP, loosest / N_POINTS), loosest, N_POINTS).round(4))
    loosest = min(np.floor(fitting.training.rates.ratio(original) * 1e3) / 1e3, _TIGHTEST_RATIO)
    return list(np.linspace(_TIGHTEST_RATIO, loosest, N_POINTS).round(3))


class _HeldOut:
    def __init__(
        self, fitting: Fitting, table: Table, people: People, rates: Rates, labels: Indices
    ) -> None:
        self._fitting, self._rates, self._labels = fitting, rates, labels
        weights = np.ones(table.n_rows) if people.weights is None else people.weights
        self._shares, self._differences = weights / weights.sum(), rates.differences()
        blank = Repair(fitting.layout, fitting.base, fitting.classes.values, None, 1.0, np.zeros(1))
        self._original = Corrected(blank, fitting.estimator, fitting.options.perturbation)
        self._scores, self._inputs = self._original.read(table, people.groups)
        self._shared: dict[int, Floats] = {}  # what several repairs have in common

    def measure(self, repair: Repair, alpha: float) -> dict[str, float]:
        rule, rates, given = self._fitting.training.rule, self._rates, (self._scores, self._inputs)
        if repair.correction is None:
            decisions, chances = (
                self._original.decisions(*given),
                self._original.probabilities(*given),
            )
        else:
            logits = self._inputs.logits + repair.scale * self._shift(repair) + repair.offset
            decisions = rule.decisions(logits)
            chances = probabilities(logits) if rule.output == "probability" else logits
        each = np.eye(len(repair.classes))
        outputs = chances if rule.output == "probability" else each.take(decisions, axis=0)

        # Every pair's interval holds at once (Bonferroni), and so the largest gap's does.
        first, second = rates.of(outputs).ravel()[rates.pairs]
        reach = -ndtri(alpha / len(first)) * rates.errors(self._differences, outputs)
        figures = {
            "gap": (first - second).max(),
            "gap_low": max((first - second - reach).max(), 0),
            "gap_high": (first - second + reach).max(),
        }
        costs = rule.costs(decisions, self._labels)
        for name, values in (("accuracy", 1.0 * (decisions == self._labels)), ("cost", costs)):
            mean = self._shares @ values
            half = -ndtri(alpha / 2) * np.sqrt(self._shares**2 @ (values - mean) ** 2)
            figures |= {name: mean, f"{name}_low": mean - half, f"{name}_high": mean + half}
        selected = self._shares @ (decisions == self._fitting.classes.positive)
        return figures | {"ratio": rates.ratio(outputs), "selection_rate": selected}

    def _shift(self, repair: Repair) -> Floats:
        correction = repair.correction
        if isinstance(correction, Direct):
            if id(correction.basis) not in self._shared:
                self._shared[id(correction.basis)] = correction.basis.columns(self._inputs)
            return self._shared[id(correction.basis)].T @ correction.weights
        if id(correction) not in self._shared:
            corrected = Corrected(
                repair, self._fitting.estimator, self._fitting.options.perturbation
            )
            self._shared[id(correction)] = corrected.shift(self._inputs)
        return self._shared[id(correction)]
