"""Train a copy of a PyTorch module as the perturbation."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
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
from fairness_shap_adapters.torch import is_module, placement
from fairness_shap_ext.models import Learner, hookimpl, projected


@hookimpl
def make_learner(perturbation: Any, n_inputs: int, seed: int) -> Learner | None:
    return TorchLearner(perturbation, n_inputs, seed) if is_module(perturbation) else None


class TorchLearner(NetworkLearner):
    """`module` is the copy. It is in training mode only within `step`."""

    def __init__(self, template: Any, n_inputs: int, seed: int) -> None:
        import torch

        self._placement, self._random = placement(template), np.random.default_rng(seed)
        with self._recording():
            self.module = copy.deepcopy(template).eval()
            try:  # this pass also gives lazy layers their weights
                outputs = self.module(torch.zeros(2, n_inputs, **self._placement))
            except (RuntimeError, IndexError, ValueError) as error:
                raise wrong_input(template, _input_width(template), error) from error
        if not isinstance(outputs, torch.Tensor):
            raise not_one_tensor(template, outputs)
        if not outputs.requires_grad:
            raise nothing_to_train(template)

    def predict(self, inputs: NDArray[np.float32]) -> NDArray[np.floating]:
        import torch

        self._inputs = inputs
        with torch.no_grad():
            return np.array(self._forward().cpu().double().numpy())

    def step(
        self, task_gradient: NDArray[np.float64], adversary_gradient: NDArray[np.float64] | None
    ) -> None:
        import torch

        with self._recording():
            self.module.train()
            outputs = self._forward()
            self.module.eval()
            parameters, (flat, optimizer) = self._parameters, self._adam

            def backward(gradient: NDArray[np.float64]) -> Any:
                parts = torch.autograd.grad(
                    outputs,
                    parameters,
                    outputs.new_tensor(gradient),
                    retain_graph=True,
                    materialize_grads=True,
                )
                return torch.cat([part.flatten() for part in parts]).to(flat)

            adversary = None if adversary_gradient is None else backward(adversary_gradient)
            flat.grad = projected(backward(task_gradient), adversary)
            optimizer.step()
            parts = flat.split([parameter.numel() for parameter in parameters])
            for parameter, part in zip(parameters, parts, strict=True):
                parameter.detach().copy_(part.view(parameter.shape))

    def get_weights(self) -> list[NDArray[Any]]:
        return [np.array(tensor.detach().cpu().double().numpy()) for tensor in self._tensors()]

    def set_weights(self, weights: Sequence[NDArray[Any]]) -> None:
        require_shapes(weights, self._tensors())
        for tensor, given in zip(self._tensors(), weights, strict=True):
            tensor.detach().copy_(tensor.new_tensor(given))
        vars(self).pop("_adam", None)

    @cached_property
    def _parameters(self) -> list[Any]:
        return [tensor for tensor in self._tensors() if tensor.requires_grad]

    @cached_property
    def _adam(self) -> tuple[Any, Any]:
        """All parameters as one vector, in at least float32: half precision loses small steps."""
        import torch

        flat = torch.cat([parameter.detach().flatten() for parameter in self._parameters])
        flat = flat.to(torch.promote_types(flat.dtype, torch.float32))
        return flat, torch.optim.Adam([flat], LEARNING_RATE, (MOMENTUM, 0.999))

    def _tensors(self) -> list[Any]:
        from torch.nn.parameter import is_lazy

        # A lazy layer that the forward pass skips never gets its weights.
        tensors = chain(self.module.parameters(), self.module.buffers())
        return [tensor for tensor in tensors if not is_lazy(tensor)]

    def _forward(self) -> Any:
        import torch

        # Always a new tensor, since a first layer may work in place.
        rows = torch.tensor(self._inputs, **self._placement)
        return self.module(rows).reshape(len(rows), -1)

    @contextmanager
    def _recording(self) -> Iterator[None]:
        """Turn autograd on, and lend torch's generators our seed: layers can use no other."""
        import torch

        seed, device = int(self._random.integers(2**63)), self._placement["device"]
        devices = [] if device.type == "cpu" else [device]
        with (
            torch.random.fork_rng(devices, device_type=device.type),
            torch.inference_mode(False),
            torch.enable_grad(),
        ):
            torch.default_generator.manual_seed(seed)
            if devices:
                state = torch.Generator(device).manual_seed(seed).get_state()
                torch.get_device_module(device).set_rng_state(state, device)
            yield


def _input_width(module: Any) -> int | None:
    """That of the first layer to state one; a lazy layer states 0."""
    names = ("in_features", "num_features")
    widths = (
        getattr(part, name) for part in module.modules() for name in names if hasattr(part, name)
    )
    return next(widths, None) or None
