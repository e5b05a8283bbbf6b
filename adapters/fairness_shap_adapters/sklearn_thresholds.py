"""scikit-learn's `FixedThresholdClassifier` and `TunedThresholdClassifierCV`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairness_shap_ext.models import Model


def with_threshold(scores: Model, wrapper: Any, predict: Callable[[Any], Any]) -> Model:
    """The model of these `scores` that decides as `wrapper` does, which is by `predict`."""
    own = replace(scores, decision=predict, stages=None)
    if scores.probability is None or wrapper.response_method == "decision_function":
        return own
    if hasattr(wrapper, "best_threshold_"):
        cut = wrapper.best_threshold_
        try:  # the positive label hides in the scorer
            positive = wrapper._curve_scorer._get_pos_label()
        except AttributeError:
            return own
    else:
        cut, positive = 0.5 if wrapper.threshold == "auto" else wrapper.threshold, wrapper.pos_label
    if positive is not None and positive != wrapper.classes_[1]:
        return replace(own, threshold=1 - float(cut))
    return _cut_at(scores, cut)


def _cut_at(model: Model, cut: Any) -> Model:
    """A plain cut of the second class's probability, which keeps every fast path."""
    return replace(
        model,
        probability=model.probability and partial(_ties_lifted, model.probability, cut),
        decision=None,
        threshold=float(cut),
        stages=model.stages and (model.stages[0], _cut_at(model.stages[1], cut)),
    )


def _ties_lifted(probability: Callable[[Any], Any], cut: Any, rows: Any) -> Any:
    """The wrapper cuts by ``>=`` and the library by ``>``, so ties rise by their last bit."""
    scores = np.array(probability(rows))
    second = scores.reshape(len(scores), -1)[:, -1]
    tied = (second >= cut) & ~(second > float(cut))
    second[tied] = np.nextafter(second[tied], 2)
    return scores
