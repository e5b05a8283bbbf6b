"""Audit a lending model, on synthetic data with a planted proxy."""

from pathlib import Path

from sklearn.ensemble import HistGradientBoostingClassifier

from fairness_shap_ext.auditing import audit, require_writable
from fairness_shap_ext.datasets import make_lending

_OUTCOMES = {0: "declined", 1: "granted"}


def run_demo(folder: Path) -> None:
    require_writable(folder)
    past, new = make_lending(random_state=0), make_lending(random_state=1)
    model = HistGradientBoostingClassifier(max_depth=4, max_iter=60, random_state=0)
    model.fit(past.X.drop(columns=past.sensitive), past.y.map(_OUTCOMES))
    print("A boosted model grants loans on synthetic data. It never sees an applicant's sex.")
    print("The first run compiles its kernels, which takes some seconds.\n", flush=True)

    result = audit(
        model,
        new.X,
        new.y.map(_OUTCOMES),
        sensitive_features=new.sensitive,
        positive_label="granted",
        tolerance=5e-3,  # loose enough to spare a first run the compiling of more kernels
        progress=False,
    )
    print(f"{result}\n\nReport: {result.save(folder)}")
