"""Export a repair as one PyTorch module.

It is a `torch.fx.GraphModule`, which carries its own code, so that loading needs no class of ours.
"""

import copy
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fairness_shap_adapters.network_export import Network, corrected_probabilities
from fairness_shap_adapters.torch import _Network, is_module, placement
from fairness_shap_adapters.torch_learner import TorchLearner
from fairness_shap_ext.models import Blueprint, hookimpl


@hookimpl
def export_repair(blueprint: Blueprint) -> Any:
    model = blueprint.model
    # The adapter's predictor still knows its module after adapt(module, returns=...).
    network = getattr(model.raw, "__self__", None)
    if not isinstance(network, _Network) or not is_module(blueprint.perturbation):
        return None
    if model.raw is model.probability or model.raw is model.margin:  # declared
        gives_probabilities = model.raw is model.probability
    else:
        gives_probabilities = not network._gives_logits(np.zeros((2, blueprint.n_columns)))
    graph = _Graph(placement(network._module))
    members = [
        graph.member(f"perturbation_{number}", cast(TorchLearner, learner).module)
        for number, learner in enumerate(blueprint.members)
    ]
    base = graph.part("base", copy.deepcopy(network._module))
    return graph.finish(
        corrected_probabilities(
            blueprint, graph, graph.rows, base, members, gives_probabilities=gives_probabilities
        )
    )


class _Graph:
    """The user's modules are called whole, so their code need not be traceable."""

    def __init__(self, where: dict[str, Any]) -> None:
        import torch

        self.ops, self._root, self._graph = torch, torch.nn.Module(), torch.fx.Graph()
        self._tracer = torch.fx.proxy.GraphAppendingTracer(self._graph)
        self._device = where["device"]
        self._dtype = torch.promote_types(where["dtype"], torch.float32)
        self.rows = self._record("placeholder", "rows")
        self._like = self.constant(np.zeros(1))

    def constant(self, values: NDArray[np.float64]) -> Any:
        return self._buffer(values, self._dtype)

    def floats(self, tensor: Any) -> Any:
        # By a buffer and not by name, so that the result can still be cast to another dtype.
        return tensor.type_as(self._like)

    def take(self, rows: Any, columns: Sequence[int]) -> Any:
        return rows.index_select(1, self._buffer(columns, self.ops.long))

    def part(self, name: str, module: Any) -> Network:
        self._root.add_module(name, module)
        # The clone keeps a first layer that works in place from changing what others read.
        return lambda tensor: self._record("call_module", name, tensor.clone())

    def member(self, name: str, module: Any) -> Network:
        call = self.part(name, module.to(self._device))
        like = self._buffer([0], placement(module)["dtype"])
        return lambda inputs: call(inputs.type_as(like))

    def finish(self, outputs: Any) -> Any:
        self._graph.output(outputs.node)
        return self.ops.fx.GraphModule(self._root, self._graph).eval()

    def _buffer(self, values: Any, dtype: Any) -> Any:
        name = f"constant_{len([*self._root.buffers(recurse=False)])}"
        self._root.register_buffer(name, self.ops.tensor(values, dtype=dtype, device=self._device))
        return self._record("get_attr", name)

    def _record(self, kind: str, target: str, *arguments: Any) -> Any:
        return self._tracer.create_proxy(kind, target, arguments, {})
