"""Keras 3 models that map one tensor of rows to one tensor of scores."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_adapters.errors import not_fitted
from fairness_shap_adapters.frames import as_floats
from fairness_shap_adapters.networks import OnDevice, in_batches, not_one_output
from fairness_shap_ext.models import Model, adapt, hookimpl, is_instance

_METHODS = ("predict", "predict_on_batch")
_RESHAPING = ("Flatten", "Reshape", "Squeeze", "ExpandDims", "Identity", "Dropout")
_BY_LAST_STEP = {"sigmoid": "probabilities", "softmax": "probabilities", "logsoftmax": "logits"}


@hookimpl
def adapt_model(model: Any) -> Model | None:
    if inspect.ismethod(model) and model.__name__ in _METHODS:
        model = model.__self__
    if not is_instance(model, "keras", "Model"):
        return None
    if not model.built:
        raise not_fitted(model)
    inputs, outputs = _graph(model)
    if len(inputs) > 1 or len(outputs) > 1:
        raise not_one_output(model, f"{len(inputs)} inputs and {len(outputs)} outputs")
    shape: tuple[Any, ...] = inputs[0].shape if inputs else ()
    undeclared = Model(
        raw=partial(_raw, model),
        n_features=shape[1] if len(shape) == 2 else None,
        mixer=_mixer if _on_accelerator() else None,
    )
    returns: Any = (outputs and _by_last_step(outputs[0])) or _by_loss(model, outputs)
    return adapt(undeclared, returns=returns) if returns else undeclared


@hookimpl
def load_model(path: Path, allow_code: bool) -> Any:
    if path.suffix != ".keras":  # Keras itself goes by the suffix, in small letters
        return None
    import keras

    try:
        return keras.saving.load_model(path, safe_mode=not allow_code)
    except ValueError as error:
        if "safe_mode" not in str(error):
            raise
        raise ValueError(
            "it holds a Python function, such as a Lambda layer's, that loading would run. "
            "If you trust the file, pass --allow-code."
        ) from error


def _raw(model: Any, rows: Any) -> NDArray[Any]:
    def forward(batch: Any) -> NDArray[Any]:
        scores = model.predict_on_batch(batch)  # predict sets up a data pipeline on every call
        if not isinstance(scores, np.ndarray):
            raise not_one_output(model, f"a {type(scores).__name__} as its output")
        return scores

    # Keras casts the rows to the model's own dtype.
    return in_batches(forward, [weight.shape for weight in model.weights], rows)


def _on_accelerator() -> bool:
    import keras

    if keras.backend.backend() != "tensorflow":
        return False
    import tensorflow as tf

    return bool(tf.config.list_logical_devices("GPU"))


def _mixer(rows: Any) -> Callable[[NDArray[np.intp]], OnDevice]:
    import tensorflow as tf

    columns = tf.identity(as_floats(rows).T)  # an operation, unlike a constant, lands on the GPU
    return lambda sources: OnDevice(tf.transpose(tf.gather(columns, sources, batch_dims=1)))


def _graph(model: Any) -> tuple[list[Any], list[Any]]:
    """The symbolic inputs and outputs; none if the model's `call` needs real tensors."""
    import keras

    if getattr(model, "outputs", None):
        return model.inputs, model.outputs
    try:
        rows = keras.Input(model.get_build_config()["input_shape"][1:])
        return [rows], keras.tree.flatten(model.call(rows))
    except Exception:  # the user's own code, on tensors that it was not written for
        return [], []


def _by_last_step(tensor: Any) -> str | None:
    if not hasattr(tensor, "_keras_history"):
        return None
    step, node, position = tensor._keras_history
    if is_instance(step, "keras", "Model"):
        outputs = _graph(step)[1]
        return _by_last_step(outputs[position]) if outputs else None
    if type(step).__name__ in _RESHAPING:
        return _by_last_step(step._inbound_nodes[node].input_tensors[0])
    if not type(step).__module__.startswith("keras."):
        return None  # a custom layer may do anything after its activation
    name = getattr(getattr(step, "activation", type(step)), "__name__", "")
    return _BY_LAST_STEP.get(name.lower().replace("_", ""))


def _by_loss(model: Any, outputs: list[Any]) -> str | None:
    import keras

    if not model.compiled or model.loss is None or isinstance(model.loss, dict | list | tuple):
        return None
    loss = keras.losses.get(model.loss)
    kind = loss if inspect.isfunction(loss) else type(loss)
    if not kind.__module__.startswith("keras."):
        return None
    if kind.__name__.lower().endswith("crossentropy"):
        if kind.__name__.lower().startswith("binary") and outputs and outputs[0].shape[1:] > (1,):
            return None  # each score has a sigmoid of its own, and they share no softmax
        from_logits = kind is not loss and loss.get_config()["from_logits"]
        return "logits" if from_logits else "probabilities"
    return "margins" if kind.__name__.lower().endswith("hinge") else None
