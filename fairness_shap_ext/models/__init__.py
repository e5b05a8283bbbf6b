"""What an adapter needs: everything that a plugin may import is named here."""

from fairness_shap_ext.models.blueprint import Blueprint
from fairness_shap_ext.models.hooks import hookimpl, is_instance
from fairness_shap_ext.models.learner import Learner, projected
from fairness_shap_ext.models.linear import LinearScores
from fairness_shap_ext.models.model import Model
from fairness_shap_ext.models.plugins import adapt
from fairness_shap_ext.models.scales import to_margin, to_probability
from fairness_shap_ext.models.trees import TreeEnsemble

__all__ = [
    "Blueprint",
    "Learner",
    "LinearScores",
    "Model",
    "TreeEnsemble",
    "adapt",
    "hookimpl",
    "is_instance",
    "projected",
    "to_margin",
    "to_probability",
]
