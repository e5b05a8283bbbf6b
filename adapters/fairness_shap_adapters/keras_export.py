"""Export a repair as one functional Keras model, joined by Keras's own operations."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fairness_shap_adapters.keras import _raw
from fairness_shap_adapters.keras_learner import KerasLearner
from fairness_shap_adapters.network_export import corrected_probabilities
from fairness_shap_ext.models import Blueprint, hookimpl, is_instance


@hookimpl
def export_repair(blueprint: Blueprint) -> Any:
    # The adapter's predictor still knows its model after adapt(model, returns=...).
    raw = blueprint.model.raw
    if not isinstance(raw, partial) or raw.func is not _raw:
        return None
    if not is_instance(blueprint.perturbation, "keras", "Model"):
        return None
    import keras

    (base,) = raw.args
    members = [cast(KerasLearner, learner).model for learner in blueprint.members]
    for number, member in enumerate(members):
        member.name = f"{base.name}_perturbation_{number}"  # copies share their template's name
    dtype = base.inputs[0].dtype if getattr(base, "inputs", None) else base.variable_dtype
    rows = keras.Input((blueprint.n_columns,), dtype=dtype)
    outputs = corrected_probabilities(
        blueprint,
        _Graph(keras.ops, "float64" if dtype == "float64" else "float32"),
        rows,
        partial(base, training=False),
        [partial(member, training=False) for member in members],
        gives_probabilities=raw is blueprint.model.probability,
    )
    return keras.Model(rows, outputs)


class _Graph:
    def __init__(self, ops: Any, dtype: str) -> None:
        self.ops, self._dtype = ops, dtype

    def constant(self, values: NDArray[np.float64]) -> Any:
        return self.ops.convert_to_tensor(values, self._dtype)

    def floats(self, tensor: Any) -> Any:
        return self.ops.cast(tensor, self._dtype)

    def take(self, rows: Any, columns: Sequence[int]) -> Any:
        return self.ops.take(rows, self.ops.convert_to_tensor(columns, "int32"), axis=1)
