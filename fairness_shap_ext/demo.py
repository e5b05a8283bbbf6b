"""Audit a lending model, on synthetic data with a planted proxy."""

from pathlib import Path

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fairness_shap_ext.auditing import audit, require_writable
from fairness_shap_ext.datasets import make_lending

_OUTCOMES = {0: "declined", 1: "granted"}


def run_demo(folder: Path) -> None:
    require_writable(folder)
    past, new = make_lending(random_state=0), make_lending(random_state=1)
    # Trees would have a first run compile twice as many kernels.
    encoder = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include="category")),
        remainder=StandardScaler(),
    )
    model = make_pipeline(encoder, LogisticRegression())
    model.fit(past.X.drop(columns=past.sensitive), past.y.map(_OUTCOMES))
    print("A logistic model grants loans on synthetic data. It never sees an applicant's sex.")
    print("The first run compiles its kernels, which takes some seconds.\n", flush=True)

    result = audit(
        model,
        new.X,
        new.y.map(_OUTCOMES),
        sensitive_features=new.sensitive,
        positive_label="granted",
        progress=False,
    )
    print(f"{result}\n\nReport: {result.save(folder)}")
