"""Measures of decisions. Each counts the rows, then takes ratios of the counts."""

from typing import Any

from fairness_shap_ext.metrics import _shares
from fairness_shap_ext.metrics._counts import count


def p_rule(
    y_pred: Any, *, sensitive_features: Any, positive_label: Any = None, sample_weight: Any = None
) -> float:
    """The lowest selection rate over the highest: ``min_z P(Ŷ=1 | z) / max_z P(Ŷ=1 | z)``.

    Parameters
    ----------
    y_pred : array-like
        Decisions; scores are refused. With a Dask Series, the other columns are Dask's too.
    sensitive_features : array, Series or frame
        Each row's group. Several columns mean their intersections. Rows with a missing value
        are left out. With `SoftGroups`, a row counts in each group by its probability.
    positive_label : optional
        The favourable decision; default 1, or else the last. Text labels require it.
    sample_weight : array-like, optional
        Weights the rows.

    Returns
    -------
    float
        From 0 to 1, where the four-fifths rule asks for 0.8. NaN, with a warning, if nobody
        is selected.

    Examples
    --------
    >>> p_rule([1, 0, 1, 1], sensitive_features=[*"FFMM"])
    0.5
    """
    return _shares.p_rule(count(None, y_pred, sensitive_features, sample_weight), positive_label)


def differential_fairness(
    y_pred: Any, *, sensitive_features: Any, smoothing: float = 0.0, sample_weight: Any = None
) -> float:
    """The largest ``|log P(Ŷ=y | z) - log P(Ŷ=y | z')|`` over all decisions y and groups z, z'.

    Parameters
    ----------
    y_pred, sensitive_features, sample_weight
        As in `p_rule`. Every decision is compared, so none is named as positive.
    smoothing : float
        Added to each group's count of each decision. Weights are read as counts.

    Returns
    -------
    float
        Epsilon: 0 where all groups are treated alike, and infinite where, with no smoothing,
        one group never gets a decision that another gets.

    Examples
    --------
    >>> decisions = [1, 0, 0, 0, 1, 1, 0, 0]
    >>> round(differential_fairness(decisions, sensitive_features=[*"FFFFMMMM"]), 3)
    0.693
    """
    counts = count(None, y_pred, sensitive_features, sample_weight)
    return _shares.differential_fairness(counts, smoothing)


def group_accuracy(
    y: Any,
    y_pred: Any,
    *,
    sensitive_features: Any = None,
    label: Any = None,
    sample_weight: Any = None,
) -> Any:
    """Each group's accuracy, ``P(Ŷ=Y | z)``, or its accuracy on one class, ``P(Ŷ=y | z, Y=y)``.

    Parameters
    ----------
    y : array-like
        True labels.
    y_pred, sensitive_features, sample_weight
        As in `p_rule`. Leave the groups out inside a fairlearn ``MetricFrame``.
    label : optional
        Count only the rows that truly have this label: the positive one gives the true
        positive rate.

    Returns
    -------
    pandas.Series or float
        A value for each group, or without groups one for all rows. NaN, with a warning, where
        no row has `label`.

    Examples
    --------
    >>> group_accuracy([1, 0, 1, 0], [1, 1, 1, 0], sensitive_features=[*"FFMM"]).to_dict()
    {'F': 0.5, 'M': 1.0}
    """
    return _shares.group_accuracy(count(y, y_pred, sensitive_features, sample_weight), label)


def group_calibration(
    y: Any,
    y_pred: Any,
    *,
    sensitive_features: Any = None,
    positive_label: Any = None,
    sample_weight: Any = None,
) -> Any:
    """How often each group's positive decisions are right: ``P(Y=1 | z, Ŷ=1)``.

    Parameters
    ----------
    y, y_pred, sensitive_features, sample_weight
        As in `group_accuracy`.
    positive_label : optional
        The decision that is judged; the other one gives the negative calibration. Default 1,
        or else the last. Text labels require it, and without groups so do any but 0, 1 and -1.

    Returns
    -------
    pandas.Series or float
        A value for each group, or without groups one for all rows. NaN, with a warning, where
        no row was given that decision.

    Examples
    --------
    >>> group_calibration([1, 0, 1, 0], [1, 1, 1, 0], sensitive_features=[*"FFMM"]).to_dict()
    {'F': 0.5, 'M': 1.0}
    """
    counts = count(y, y_pred, sensitive_features, sample_weight)
    return _shares.group_calibration(counts, positive_label)
