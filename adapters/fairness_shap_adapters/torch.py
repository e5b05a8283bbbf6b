"""PyTorch modules that map one tensor of rows to one tensor of scores."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_adapters.errors import not_fitted
from fairness_shap_adapters.frames import as_floats
from fairness_shap_adapters.networks import OnDevice, as_batch, in_batches, not_one_output
from fairness_shap_adapters.torch_files import read_program
from fairness_shap_ext.models import Model, adapt, hookimpl, is_instance, to_margin, to_probability

# Autograd's names for the steps that only move scores about, and for those that pick some out.
_RESHAPING = ("View", "Reshape", "Squeeze", "Unsqueeze", "Clone", "ToCopy", "Alias")
_PICKING = ("Select", "Slice")
_BY_LOSS = {"BCEWithLogitsLoss": "logits", "CrossEntropyLoss": "logits", "BCELoss": "probabilities"}
_held: Counter[int] = Counter()  # by id: the calls that are keeping a module out of training mode
_holding = threading.Lock()


@hookimpl
def adapt_model(model: Any) -> Model | None:
    if not is_module(model):
        return None
    network = _Network(model)
    mixer = network.mixer if _on_accelerator(model) else None
    return Model(network.probability, network.margin, raw=network.raw, mixer=mixer)


@hookimpl
def load_model(path: Path, allow_code: bool) -> Model | None:
    if path.suffix.lower() != ".pt2":
        return None
    if not allow_code:  # torch.export.load calls pickle.loads, and torch.load(weights_only=False)
        raise ValueError(
            "torch unpickles parts of a .pt2 file, which runs whatever code is in them. "
            "If you trust the file, pass --allow-code."
        )
    module, width = read_program(path)
    return replace(adapt(module), n_features=width)


def is_module(candidate: object) -> bool:
    # On Keras's torch back end, its models are modules too.
    return is_instance(candidate, "torch", "Module") and not is_instance(
        candidate, "keras", "Model"
    )


def placement(module: Any) -> dict[str, Any]:
    """The dtype and device of a module's first floating-point tensor."""
    import torch

    tensors = chain(module.parameters(), module.buffers())
    like = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))
    return {"dtype": like.dtype, "device": like.device}


def _on_accelerator(module: Any) -> bool:
    return any(weight.device.type != "cpu" for weight in module.parameters())


class _Network:
    """Only a forward pass shows which step comes last, so the kind of output is found on use."""

    def __init__(self, module: Any) -> None:
        import torch

        tensors = list(chain(module.parameters(), module.buffers()))
        if any(map(torch.nn.parameter.is_lazy, tensors)):
            raise not_fitted(module)
        self._module = module
        self._shapes = [tuple(tensor.shape) for tensor in tensors]
        self._returns: str | None = None
        self._takes_codes: bool | None = None

    def raw(self, rows: Any) -> NDArray[Any]:
        import torch

        def forward(batch: Any) -> Any:
            scores = self._forward(self._tensor(batch)).detach().cpu()
            return (scores if scores.dtype == torch.float64 else scores.float()).numpy()

        with _evaluating(self._module), torch.no_grad():
            return in_batches(forward, self._shapes, rows)

    def probability(self, rows: Any) -> NDArray[Any]:
        scores = self.raw(rows)
        return to_probability(scores.astype(float)) if self._gives_logits(rows) else scores

    def margin(self, rows: Any) -> NDArray[Any]:
        scores = self.raw(rows)
        if self._gives_logits(rows):
            return scores
        return to_margin(scores.reshape(len(scores), -1).astype(float))

    def mixer(self, rows: Any) -> Callable[[NDArray[np.intp]], OnDevice]:
        import torch

        with _evaluating(self._module):
            pool = self._tensor(as_floats(rows))
        return lambda sources: OnDevice(
            pool.gather(0, torch.as_tensor(sources, device=pool.device).T.contiguous())
        )

    def _tensor(self, rows: Any) -> Any:
        """A copy in the module's own dtype and on its device, either of which may have changed."""
        import torch

        if torch.is_tensor(rows):  # from the mixer
            return rows
        place = placement(self._module)
        if self._takes_codes is None:
            self._takes_codes = self._refuses_floats(torch.tensor(rows[:1].copy()).to(**place))
        if self._takes_codes and (rows % 1).any():
            raise ValueError(
                f"The {type(self._module).__name__} looks its inputs up in an embedding, but the "
                "rows hold numbers that are not whole. Pass the codes that it was trained on."
            )
        dtype = torch.long if self._takes_codes else place["dtype"]
        return torch.tensor(np.ascontiguousarray(rows), dtype=dtype, device=place["device"])

    def _refuses_floats(self, row: Any) -> bool:
        if any(is_instance(part, "torch", "Embedding") for part in self._module.modules()):
            try:
                self._module(row)
            except RuntimeError as error:
                return "indices" in str(error)
        return False

    def _forward(self, tensor: Any) -> Any:
        scores = self._module(tensor)
        if not is_instance(scores, "torch", "Tensor"):
            raise not_one_output(self._module, f"a {type(scores).__name__} as its output")
        # A bare squeeze() drops the axis of a single row.
        return scores.reshape(1, -1) if len(tensor) == 1 else scores

    def _gives_logits(self, rows: Any) -> bool:
        self._returns = self._returns or self._by_last_step(rows) or self._by_loss(rows)
        if self._returns is None:
            raise ValueError(
                "Neither a final sigmoid or softmax nor a loss shows what the "
                f"{type(self._module).__name__} returns. Declare it with "
                "adapt(model, returns='logits'), 'probabilities' or 'margins'."
            )
        return self._returns == "logits"

    def _by_last_step(self, rows: Any) -> str | None:
        """Read autograd's record, which holds functions as well as layers, in the order run."""
        import torch

        if any(weight.is_inference() for weight in self._module.parameters()):
            return None  # autograd cannot record these
        with _evaluating(self._module), torch.inference_mode(False), torch.enable_grad():
            tensor = self._tensor(as_batch(rows)[:2])
            # The clone lets a first layer work in place.
            step = self._forward(tensor.requires_grad_(tensor.is_floating_point()).clone()).grad_fn
        picked = False
        while step is not None and step.name().startswith(_RESHAPING + _PICKING):
            picked |= step.name().startswith(_PICKING)
            step = step.next_functions[0][0]
        name = "" if step is None else step.name()
        if name.startswith(("SigmoidBackward", "SoftmaxBackward")):
            return "probabilities"
        # Log-probabilities are logits, as long as every class has its own.
        return "logits" if name.startswith("LogSoftmaxBackward") and not picked else None

    def _by_loss(self, rows: Any) -> str | None:
        parts = list(self._module.modules())
        losses = [loss for loss in _BY_LOSS if any(is_instance(p, "torch", loss) for p in parts)]
        if len(losses) != 1:
            return None
        # Several binary logits have no softmax, and one class's logit alone has no sigmoid.
        is_single = self.raw(rows).size == len(rows)
        return _BY_LOSS[losses[0]] if is_single == losses[0].startswith("BCE") else None


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Flag by flag, since `train()` would give every submodule the same mode afterwards.

    Of several threads, the last to finish restores the flags.
    """
    with _holding:
        training = [part for part in module.modules() if part.training or id(part) in _held]
        _held.update(map(id, training))
    try:
        for part in training:
            part.training = False
        yield
    finally:
        with _holding:
            for part in training:
                _held[id(part)] -= 1
                if not _held[id(part)]:
                    del _held[id(part)]
                    part.training = True
