"""Explain ONNX Runtime sessions that take one tensor of rows."""

from typing import Any

import numpy as np

from fairness_shap_ext.models import Model, hookimpl, is_instance

DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}
PROBABILITIES = ("probabilities", "output_probability")  # as skl2onnx names them


@hookimpl
def adapt_model(model: Any) -> Model | None:
    if not is_instance(model, "onnxruntime", "InferenceSession"):
        return None
    first, *others = model.get_inputs()
    if others or first.type not in DTYPES or len(first.shape) != 2:
        raise TypeError(
            "The session must take one 2-D tensor of floats. Otherwise pass a function of rows."
        )
    output = model.get_outputs()[-1].name  # a classifier's labels come before its scores

    def scores(rows: Any) -> Any:
        (answer,) = model.run([output], {first.name: np.asarray(rows, DTYPES[first.type])})
        if isinstance(answer, list):  # a {label: probability} for each row
            return np.array([[row[label] for label in sorted(row)] for row in answer])
        return answer

    width = first.shape[1]  # a name or None where the graph leaves it open
    return Model(
        probability=scores if output in PROBABILITIES else None,
        raw=scores,
        n_features=width if isinstance(width, int) else None,
    )
