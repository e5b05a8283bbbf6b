"""Train a copy of a Keras model as the perturbation, with compiled TensorFlow steps."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_adapters.network_learners import (
    LEARNING_RATE,
    MOMENTUM,
    NetworkLearner,
    not_one_tensor,
    nothing_to_train,
    require_shapes,
    wrong_input,
)
from fairness_shap_ext.models import Learner, hookimpl, is_instance, projected


@hookimpl
def make_learner(perturbation: Any, n_inputs: int, seed: int) -> Learner | None:
    if not is_instance(perturbation, "keras", "Model"):
        return None
    import keras

    if keras.backend.backend() != "tensorflow":
        raise TypeError(
            "A Keras perturbation is trained by TensorFlow, but Keras runs on "
            f"{keras.backend.backend()}. Set KERAS_BACKEND=tensorflow, or pass a torch module."
        )
    return KerasLearner(perturbation, n_inputs, seed)


class KerasLearner(NetworkLearner):
    """`model` is the copy."""

    def __init__(self, template: Any, n_inputs: int, seed: int) -> None:
        import tensorflow as tf

        with _seeded(seed):
            self.model = _built_copy(template, n_inputs)
        if not self.model.trainable_weights:
            raise nothing_to_train(template)
        self._rows = tf.TensorSpec((None, n_inputs), tf.float32)
        self._predict = _compiled(partial(self._forward, training=False), self._rows)
        self._steps: dict[int, Any] = {}  # by their number of gradients
        self._optimizer: Any = None

    def predict(self, inputs: NDArray[np.float32]) -> NDArray[np.floating]:
        import tensorflow as tf

        self._inputs = tf.constant(inputs, tf.float32)
        return np.asarray(self._predict(self._inputs))

    def step(
        self, task_gradient: NDArray[np.float64], adversary_gradient: NDArray[np.float64] | None
    ) -> None:
        import keras
        import tensorflow as tf

        given = [tf.constant(g) for g in (task_gradient, adversary_gradient) if g is not None]
        if self._optimizer is None:
            self._optimizer = keras.optimizers.Adam(LEARNING_RATE, MOMENTUM, epsilon=1e-8)
            self._optimizer.build(self.model.trainable_weights)
        if len(given) not in self._steps:
            specs = [tf.TensorSpec((None, task_gradient.shape[1]), tf.float64)] * len(given)
            self._steps[len(given)] = _compiled(self._descend, self._rows, *specs)
        self._steps[len(given)](self._inputs, *given)

    def get_weights(self) -> list[NDArray[Any]]:
        return [np.array(weights, np.float64) for weights in self.model.get_weights()]

    def set_weights(self, weights: Sequence[NDArray[Any]]) -> None:
        require_shapes(weights, self.model.weights)
        self.model.set_weights(weights)

    def _forward(self, rows: Any, training: bool) -> Any:
        import tensorflow as tf

        outputs = self.model(rows, training=training)
        return tf.cast(tf.reshape(outputs, (tf.shape(rows)[0], -1)), tf.float64)

    def _descend(self, rows: Any, task_gradient: Any, adversary_gradient: Any = None) -> None:
        import tensorflow as tf

        weights = self.model.trainable_weights
        outputs = self._forward(rows, training=True)
        penalties = sum(tf.cast(loss, tf.float64) for loss in self.model.losses)

        def backward(gradient: Any, penalty: Any = 0.0) -> Any:
            loss = tf.reduce_sum(outputs * gradient) + penalty
            parts = tf.gradients(loss, [w.value for w in weights], unconnected_gradients="zero")
            return tf.concat([tf.cast(tf.reshape(part, [-1]), tf.float64) for part in parts], 0)

        adversary = None if adversary_gradient is None else backward(adversary_gradient)
        direction = projected(backward(task_gradient, penalties), adversary, tf.reduce_sum)
        parts = tf.split(direction, [int(np.prod(weight.shape)) for weight in weights])
        self._optimizer.apply_gradients(
            (tf.cast(tf.reshape(part, weight.shape), weight.dtype), weight)
            for part, weight in zip(parts, weights, strict=True)
        )


def _compiled(function: Any, *specs: Any) -> Any:
    import tensorflow as tf

    # Traced here and now: TensorFlow would take each new learner's first call for a retracing.
    # The lambda hides default arguments, over which it formats an error message on every call.
    return tf.function(lambda *tensors: function(*tensors), autograph=False).get_concrete_function(
        *specs
    )


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """A new layer takes the seeds of its weights and of its dropout from Python's generator."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


def _built_copy(template: Any, n_inputs: int) -> Any:
    """A copy with the weights that the template has, and new ones where it has none yet."""
    twins: list[tuple[Any, Any]] = []
    try:
        model = _clone(template, twins)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise TypeError(
            f"Keras cannot copy the perturbation, a {type(template).__name__}. Give its custom "
            "layers a get_config, and register its custom functions, as for saving it."
        ) from error
    try:
        outputs = model(np.zeros((2, n_inputs), np.float32), training=False)
        for old, new in twins:
            if old.built and new.built:
                new.set_weights(old.get_weights())
                for old_weight, new_weight in zip(old.weights, new.weights, strict=True):
                    new_weight.trainable = old_weight.trainable
                if hasattr(new, "finalize_state"):  # Normalization computes from a copy of them
                    new.finalize_state()
    except Exception as error:  # the user's own code may raise anything
        shape = (template.get_build_config() or {}).get("input_shape") or [None]
        raise wrong_input(template, shape[-1], error) from error
    if isinstance(outputs, dict | list | tuple):
        raise not_one_tensor(template, outputs)
    return model


def _clone(layer: Any, twins: list[tuple[Any, Any]]) -> Any:
    """Copy the architecture, and list each layer beside its copy."""
    import keras

    if is_instance(layer, "keras", "Sequential") or is_instance(layer, "keras", "Functional"):
        return keras.models.clone_model(layer, clone_function=partial(_clone, twins=twins))
    if isinstance(layer, keras.layers.Lambda):  # its config would lose the function's globals
        return keras.layers.Lambda(layer.function, layer._output_shape, arguments=layer.arguments)
    twin = type(layer).from_config(layer.get_config())
    olds, news = layer._flatten_layers(), twin._flatten_layers()
    # Parts that are only made on building have no twin yet; they get their owner's weights.
    for old, new in zip(olds, news, strict=True) if len(olds) == len(news) else [(layer, twin)]:
        new.trainable = old.trainable
        twins.append((old, new))
    return twin
