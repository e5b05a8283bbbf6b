"""Each way to ask for the gap in decisions between "F" and "M", behind one signature.

`explain` and `shap.Explainer` meet the awkward inputs in tests/inputs and tests/integrations.
"""

import warnings
from dataclasses import dataclass

import numpy as np

import fairness_shap_ext as fse

QUIET = {"progress": False, "n_jobs": 1}
DECISIONS = {"output": "decision", "reference": "M", **QUIET}


@dataclass
class Answer:
    total: np.ndarray  # (contrasts,)
    names: list[str]
    values: np.ndarray | None  # (contrasts, players); None where they are not the marginal ones
    std_error: np.ndarray | float = 0.0
    n_unknown: int | None = None

    @classmethod
    def of(cls, e):
        return cls(e.total, e.feature_names, e.values, e.std_error, e.n_unknown)


def local(model, X, y, **options):
    e = fse.explain_local(model, X, y, **{"game": "demographic_parity"} | DECISIONS | options)
    values = np.average(np.atleast_3d(e.values), 0, options.get("sample_weight")).T
    return Answer(values.sum(axis=1), e.feature_names, values, e.error_std.max())


def compare(model, X, y, **options):
    r = fse.compare(model, model, X, y, **DECISIONS | options)
    assert not np.nan_to_num(r.perturbation.values).any()
    return Answer.of(r.corrected)


def conditional(model, X, y, **options):
    options |= {"marginalization": "conditional", "tolerance": 0.05}
    e = fse.explain(model, X, y, **DECISIONS | options)
    return Answer(e.values.sum(axis=1), e.feature_names, None, n_unknown=e.n_unknown)


def audit(model, X, y, **options):
    quick = {"reference": "M", "min_count": 1, "refit": False, "alternatives": False}
    found = fse.audit(model, X, y, **QUIET | quick | options)
    np.testing.assert_allclose(found.largest_gap, np.nanmax(abs(found.drivers.decisions.total)))
    return Answer.of(found.drivers.decisions)


def mitigator(model, X, y, *, background=None, game="demographic_parity", **options):
    """The original's part of `explain`, after a repair that must have closed the gap."""
    own = {name: options.pop(name) for name in ("threshold", "positive_label") if name in options}
    m = fse.PerturbationMitigator(model, game, bound=0.2, allow_memorized=True, **own)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*partly by their noise")  # true of so few rows
        m.fit(X, y, **options)
    r = m.explain(X, background=background, y=y, reference="M", tolerance=0.02, **QUIET | options)
    assert np.nanmax(abs(r.corrected.total)) <= 0.2 + 1e-12
    return Answer.of(r.original)


ALL = [local, compare, conditional, audit, mitigator]
WITH_A_BACKGROUND = [local, compare, conditional, mitigator]
