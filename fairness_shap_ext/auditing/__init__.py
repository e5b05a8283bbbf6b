"""From a model and its rows to a report that a reviewer can sign."""

from fairness_shap_ext.auditing.api import audit
from fairness_shap_ext.auditing.files import require_writable
from fairness_shap_ext.auditing.result import Audit

__all__ = ["Audit", "audit", "require_writable"]
