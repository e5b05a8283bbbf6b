"""From weighted counts to the measures that are ratios of them."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_ext.inputs.messages import listing, require_number, warn
from fairness_shap_ext.inputs.people import MAX_NUMERIC_LEVELS, find
from fairness_shap_ext.metrics._counts import Counts
from fairness_shap_ext.metrics._rows import require_two
from fairness_shap_ext.shapley.problem import Floats


def p_rule(counts: Counts, positive_label: Any) -> float:
    _require_comparable(counts)
    label = _positive(counts, positive_label)
    rates = _column(counts, counts.decided, label) / counts.decided.sum(axis=1)
    if not rates.any():
        warn(f"No row of y_pred is {label!r}, so the ratio of selection rates is 0 / 0: NaN.")
        return np.nan
    return float(rates.min() / rates.max())


def differential_fairness(counts: Counts, smoothing: float) -> float:
    require_number("smoothing", smoothing, 0, 1e18)
    _require_comparable(counts)
    seen = counts.decided.sum(axis=0) > 0
    smoothed = counts.decided[:, seen] + smoothing
    if seen.sum() == 1:
        warn(
            f"Every decision is {listing(compress(counts.labels, seen))}, so no group can differ "
            "from another. Check that y_pred holds the model's decisions."
        )
    with np.errstate(divide="ignore"):
        log_rates = np.log(smoothed / smoothed.sum(axis=1, keepdims=True))
    return float(np.ptp(log_rates, axis=0).max())


def group_accuracy(counts: Counts, label: Any) -> Any:
    _require_same_coding(counts)
    if label is None:
        right, rows = counts.correct.sum(axis=1), counts.actual.sum(axis=1)
    else:
        _require_known(counts, label, "label")
        right, rows = (_column(counts, table, label) for table in (counts.correct, counts.actual))
    return _by_group(counts, right, rows, "accuracy", f"y is never {label!r}")


def group_calibration(counts: Counts, positive_label: Any) -> Any:
    _require_same_coding(counts)
    label = _positive(counts, positive_label)
    right, rows = (_column(counts, table, label) for table in (counts.correct, counts.decided))
    return _by_group(counts, right, rows, "calibration", f"y_pred is never {label!r}")


def _by_group(counts: Counts, right: Floats, rows: Floats, name: str, cause: str) -> Any:
    if empty := list(compress(counts.groups, rows == 0)):
        where = "these rows" if counts.title is None else listing(empty)
        warn(f"The {name} of {where} is NaN, because {cause} there.")
    shares = right / np.where(rows > 0, rows, np.nan)
    if counts.title is None:
        return float(shares[0])
    index = pd.Index(counts.groups, name=counts.title or None, tupleize_cols=False)
    return pd.Series(shares, index, name=name)


def _column(counts: Counts, table: Floats, label: Any) -> Floats:
    return table[:, counts.labels.index(label)] if label in counts.labels else np.zeros(len(table))


def _positive(counts: Counts, positive_label: Any) -> Any:
    if positive_label is not None:
        _require_known(counts, positive_label, "positive_label")
        return positive_label
    labels = set(counts.labels)
    if labels <= {0, 1} or labels <= {-1, 1}:  # even where no row has it
        return 1
    # A MetricFrame shows one group at a time, whose last label need not be the last of all.
    if counts.title is None or any(isinstance(label, str) for label in labels):
        raise ValueError(
            f"The measure depends on which label is favourable, and the labels are "
            f"{listing(counts.labels)}. Name it with positive_label."
        )
    return counts.labels[-1]


def _require_known(counts: Counts, label: Any, argument: str) -> None:
    """A lone group, or a model that decides one way, may lack a label that is no mistake."""
    may_lack = counts.title is None or len(counts.labels) == 1
    if not may_lack or isinstance(label, str) != isinstance(counts.labels[0], str):
        find(label, counts.labels, argument, "labels")


def _require_comparable(counts: Counts) -> None:
    if counts.title is None:
        raise TypeError("sensitive_features is None. Pass one group for each row of y_pred.")
    require_two(counts.groups)
    require_few(counts.labels)


def require_few(decisions: list[Any]) -> None:
    """Scores may be whole numbers, as a scorecard's points are."""
    if len(decisions) > MAX_NUMERIC_LEVELS and not isinstance(decisions[0], str):
        raise ValueError(
            f"y_pred has {len(decisions):,} distinct numbers, which are taken for scores. Pass "
            "decisions, such as y_pred=scores > 600, or give that many classes as text."
        )


def _require_same_coding(counts: Counts) -> None:
    """Labels that are spelt in two ways would give an accuracy of 0."""
    if not counts.groups:
        require_two(counts.groups)
    if not counts.actual.any():
        raise TypeError("y is None. Pass the true label of each row of y_pred.")
    true, given = (
        list(compress(counts.labels, table.sum(axis=0) > 0))
        for table in (counts.actual, counts.decided)
    )
    strangers = [label for label in given if label not in true]
    require_few(strangers)
    found = f"y has the labels {listing(true)} but y_pred has {listing(given)}."
    is_whole = counts.title is not None and len(true) > 1
    if strangers == given and (is_whole or isinstance(true[0], str) != isinstance(given[0], str)):
        raise ValueError(f"{found} Spell the classes in the same way in both.")
    # A MetricFrame's small group of two classes may be all wrong, but shows no third label.
    share_none = strangers == given and len(true) + len(given) > 2
    if share_none or (strangers and is_whole and len(true) == len(given) == 2):
        warn(f"{found} Check that both spell the classes in the same way.")
