"""Data to try things on: a synthetic lending set, and Adult and COMPAS as the paper has them."""

from fairness_shap_ext.datasets._adult import load_adult
from fairness_shap_ext.datasets._compas import load_compas
from fairness_shap_ext.datasets._dataset import Dataset
from fairness_shap_ext.datasets._lending import make_lending

__all__ = ["Dataset", "load_adult", "load_compas", "make_lending"]
