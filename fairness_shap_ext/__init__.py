"""Find the features that make a classifier unfair, with Shapley values that sum to the gap."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import _fairness_shap_hook

if TYPE_CHECKING:
    from fairness_shap_ext import datasets as datasets
    from fairness_shap_ext import metrics as metrics
    from fairness_shap_ext import testing as testing
    from fairness_shap_ext.auditing import Audit as Audit
    from fairness_shap_ext.auditing import audit as audit
    from fairness_shap_ext.explanation.api import compare as compare
    from fairness_shap_ext.explanation.api import explain as explain
    from fairness_shap_ext.explanation.comparison import Comparison as Comparison
    from fairness_shap_ext.explanation.local import explain_local as explain_local
    from fairness_shap_ext.explanation.result import FairnessExplanation as FairnessExplanation
    from fairness_shap_ext.games import Game as Game
    from fairness_shap_ext.games import Labels as Labels
    from fairness_shap_ext.games import Stratum as Stratum
    from fairness_shap_ext.inputs.soft_groups import SoftGroups as SoftGroups
    from fairness_shap_ext.integrations.shap import FairnessExplainer as FairnessExplainer
    from fairness_shap_ext.integrations.shap import FairnessMasker as FairnessMasker
    from fairness_shap_ext.mitigation.fair_network import (
        FairAdversarialClassifier as FairAdversarialClassifier,
    )
    from fairness_shap_ext.mitigation.mitigator import (
        PerturbationMitigator as PerturbationMitigator,
    )
    from fairness_shap_ext.models import adapt as adapt
    from fairness_shap_ext.models.remote import RemoteModel as RemoteModel

# Names load on first use, so that importing the package imports no framework.
_HOMES = {
    "Audit": "auditing",
    "Comparison": "explanation.comparison",
    "FairAdversarialClassifier": "mitigation.fair_network",
    "FairnessExplainer": "integrations.shap",
    "FairnessExplanation": "explanation.result",
    "FairnessMasker": "integrations.shap",
    "Game": "games",
    "Labels": "games",
    "PerturbationMitigator": "mitigation.mitigator",
    "RemoteModel": "models.remote",
    "SoftGroups": "inputs.soft_groups",
    "Stratum": "games",
    "adapt": "models",
    "audit": "auditing",
    "compare": "explanation.api",
    "explain": "explanation.api",
    "explain_local": "explanation.local",
}
_SUBPACKAGES = (
    "datasets",
    "metrics",
    "testing",
)
__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("fairness-shap-ext")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)


# The start-up hook does not run in a checkout, or in a kernel started before installation.
_fairness_shap_hook.install()
