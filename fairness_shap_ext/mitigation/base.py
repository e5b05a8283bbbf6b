"""The model that is being repaired: reading its scores, and fitting it if it came unfitted."""

import inspect
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from fairness_shap_ext.inputs.people import Levels
from fairness_shap_ext.inputs.table import Indices, Table, as_table
from fairness_shap_ext.mitigation.rule import pinned, probabilities, to_logits
from fairness_shap_ext.models import Model, adapt
from fairness_shap_ext.models.scoring import Output, Scorer, choose_scorer
from fairness_shap_ext.shapley.blackbox import Scores, batches
from fairness_shap_ext.shapley.problem import Floats

_BATCH_VALUES = 2**21
_FOLDS = 5
_PROBES = 2_000


@dataclass(frozen=True)
class Base:
    """The output that a repair builds on, and the cut that turns it into decisions."""

    source: Output
    threshold: float  # of the probability; a margin is read as a logit, so 0.5
    margin_cut: float = 0.0  # where the model cuts its margin, which is then measured from there

    def model(self, estimator: Any, classes: list[Any]) -> Model:
        """The estimator with this rule, and no other."""
        model = replace(adapt(estimator), randomized=False)
        if self.source == "decision":
            return replace(model, probability=None, margin=None, stages=None)
        if self.source == "margin":  # its probabilities, if it has any, decide otherwise
            model = replace(model, probability=None)
        if self.margin_cut and model.margin:
            moved = partial(_measured_from, self.margin_cut, model.margin)
            model = replace(model, margin=moved, trees=None, linear=None, stages=None)
        return replace(model, decision=None, threshold=self.threshold, classes=classes)

    def scorer(self, model: Model) -> Scorer:
        return Scorer(
            model, "decision", self.source, 0.0 if self.source == "margin" else self.threshold
        )

    def logits(self, scores: Scores) -> Floats:
        wide = scores.astype(np.float64)
        return pinned(wide) if self.source == "margin" else to_logits(wide)

    def probabilities(self, scores: Scores) -> Floats:
        if self.source == "margin":
            return probabilities(self.logits(scores))
        return every_class(scores.astype(np.float64))


def _measured_from(cut: float, margin: Any, rows: Any) -> Any:
    return np.asarray(margin(rows), np.float64) - cut


def every_class(outputs: Floats) -> Floats:
    return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs


def choose_base(
    estimator: Any, model: Model, pool: Table, output: Output, threshold: float | None
) -> tuple[Base, int]:
    """Use the finest score that the model's own decisions follow. Also counts the classes."""
    if model.reads_group:
        raise TypeError(
            "The estimator itself needs each row's group. Repair the model beneath it instead."
        )
    scorer, n_classes = choose_scorer(
        model, output, threshold if output == "decision" else None, pool
    )
    base = Base(scorer.source, scorer.threshold if scorer.source == "probability" else 0.5)
    if output == "probability" and threshold is not None:
        base = Base("probability", choose_scorer(model, None, threshold, pool)[0].threshold)
    if base.source == "decision":
        rows = pool.take(_spread(pool.n_rows))
        own, classes = scorer.scores(rows), list(model.classes or ())
        margins = [Base("margin", 0.5, cut) for cut in _margin_cuts(estimator)]
        for finer in (Base("probability", model.threshold), *margins):
            if getattr(model, finer.source):
                cut = finer.scorer(finer.model(model, classes))
                if np.array_equal(cut.finish(cut.scores(rows)), own):
                    return finer, n_classes
    if not 0 < base.threshold < 1:
        raise ValueError(
            f"threshold={base.threshold:g} leaves nothing to decide. Pass one between 0 and 1."
        )
    return base, n_classes


def _margin_cuts(estimator: Any) -> list[float]:
    """Where the estimator may cut its margin. Thresholds count ties in, for either class."""
    if isinstance(estimator, Pipeline):
        return _margin_cuts(estimator[-1])
    if isinstance(estimator, FrozenEstimator):
        return _margin_cuts(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return _margin_cuts(estimator.best_estimator_)
    cut = getattr(estimator, "best_threshold_", getattr(estimator, "threshold", None))
    if not isinstance(cut, Real) or not cut:
        return [0.0]
    return [float(np.nextafter(float(cut), -np.inf)), -float(cut), 0.0]


def score_rows(scorer: Scorer, pool: Table) -> Scores:
    size = max(_BATCH_VALUES // pool.n_columns, 1)
    return np.concatenate([scorer.scores(pool.take(rows)) for rows in batches(pool.n_rows, size)])


def runs_without(scorer: Scorer, pool: Table, columns: list[int]) -> bool:
    """Whether the model gives the same scores when these columns are not there at all."""
    rows, kept = _spread(pool.n_rows), [c for c in range(pool.n_columns) if c not in columns]
    try:
        scores = scorer.scores(pool.select(kept).take(rows))
    except Exception:  # a model may miss a column in any way
        return False
    return np.allclose(scores, scorer.scores(pool.take(rows)), rtol=0, atol=1e-6)


def dropped_columns(scorer: Scorer, pool: Table) -> list[int]:
    """Those that the model was fitted on and yet discards, as a ColumnTransformer may."""
    model = scorer.model
    if model.trees or model.linear or not (model.feature_names and pool.names):
        return []
    few = as_table(pool.take(_spread(pool.n_rows)[:64]))
    return [column for column in range(pool.n_columns) if runs_without(scorer, few, [column])]


def is_unfitted(estimator: Any) -> bool:
    if isinstance(estimator, FixedThresholdClassifier) and not hasattr(estimator, "estimator_"):
        return is_unfitted(estimator.estimator)  # a fixed threshold needs no fitting of its own
    if not isinstance(estimator, BaseEstimator):
        is_fitted = getattr(estimator, "is_fitted", None)  # CatBoost's way of telling
        return not isinstance(estimator, type) and callable(is_fitted) and not is_fitted()
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return True
    return False


def fitted_copy(
    estimator: Any, table: Table, labels: Levels, weights: Floats | None, rows: Indices
) -> Any:
    options = {} if weights is None else {_weight_keyword(estimator): weights[rows]}
    y = np.array(labels.values)[labels.codes[rows]]
    copy = clone(estimator)
    copy.fit(table.take(rows), y, **options)
    return copy


def _weight_keyword(estimator: Any) -> str:
    if isinstance(estimator, Pipeline) and not get_config()["enable_metadata_routing"]:
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_keyword(last)}"
    passes_on = inspect.getfullargspec(inspect.unwrap(estimator.fit)).varkw
    if not (passes_on or has_fit_parameter(estimator, "sample_weight")):
        raise TypeError(
            f"sample_weight was given, but the unfitted {type(estimator).__name__} takes none. "
            "Fit it yourself on other rows, and pass it fitted."
        )
    return "sample_weight"


def _spread(n_rows: int) -> Indices:
    return np.arange(0, n_rows, n_rows // _PROBES + 1)


def cross_fitted_scores(
    estimator: Any, base: Base, table: Table, labels: Levels, weights: Floats | None, seed: int
) -> Scores:
    """Each row's scores from a copy of the estimator that was fitted without it."""
    counts = np.bincount(labels.codes)
    if counts.min() < 2:
        raise ValueError(
            f"y has one row of the class {labels.values[counts.argmin()]!r}; cross-fitting an "
            "unfitted estimator needs two of each. Pass more rows, or a fitted estimator."
        )
    folds = StratifiedKFold(min(_FOLDS, counts.min()), shuffle=True, random_state=seed)
    parts, order = [], []
    for seen, held in folds.split(labels.codes, labels.codes):
        model = base.model(fitted_copy(estimator, table, labels, weights, seen), labels.values)
        parts.append(base.scorer(model).scores(table.take(held)))
        order.append(held)
    return np.concatenate(parts)[np.argsort(np.concatenate(order))]
