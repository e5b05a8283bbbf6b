"""Measures of fairness that are not games. Those that compare groups give the worst pair."""

from fairness_shap_ext.metrics._consistency import consistency
from fairness_shap_ext.metrics._divergence import kl_divergence
from fairness_shap_ext.metrics._leakage import leakage
from fairness_shap_ext.metrics._ordered import dtw_distance, ks_statistic
from fairness_shap_ext.metrics._rates import (
    differential_fairness,
    group_accuracy,
    group_calibration,
    p_rule,
)

__all__ = [
    "consistency",
    "differential_fairness",
    "dtw_distance",
    "group_accuracy",
    "group_calibration",
    "kl_divergence",
    "ks_statistic",
    "leakage",
    "p_rule",
]
