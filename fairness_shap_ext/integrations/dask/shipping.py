"""Send a model to each worker once, and let only one thread at a time call it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Generic, TypeVar

import cloudpickle
from dask.delayed import delayed

from fairness_shap_ext.inputs.dask_collections import OR_IN_MEMORY
from fairness_shap_ext.models import Model
from fairness_shap_ext.models.remote import RemoteModel

Cargo = TypeVar("Cargo")

# One for the process, since two shipments may hold the same model.
_TURN = threading.RLock()


class Shipment(Generic[Cargo]):
    """Travels as bytes, so that only a worker that uses it loads the model's framework."""

    def __init__(self, cargo: Cargo | None, thread_safe: bool, packed: bytes | None = None) -> None:
        self._cargo, self._thread_safe, self._packed = cargo, thread_safe, packed

    def __reduce__(self) -> tuple[Any, ...]:
        self._packed = self._packed or cloudpickle.dumps(self._cargo)
        return Shipment, (None, self._thread_safe, self._packed)

    @contextmanager
    def opened(self) -> Iterator[Cargo]:
        with _TURN if self._cargo is None else nullcontext():
            if self._cargo is None:
                self._cargo = cloudpickle.loads(self._packed)
        with nullcontext() if self._thread_safe else _TURN:
            yield self._cargo


def ship(cargo: object, model: Model, perturbation: object = None) -> Any:
    """One node of the graph, which all tasks share. The other arguments are what `cargo` calls."""
    require_local(model)
    # Only a model that gives trees promises to be safe in threads.
    thread_safe = model.trees is not None and perturbation is None
    return delayed(Shipment(cargo, thread_safe), traverse=False)


def require_local(model: Model) -> None:
    if isinstance(model.raw, RemoteModel):
        raise TypeError(
            "The model is a RemoteModel, whose budget and answers cannot be shared among Dask's "
            f"workers. Pass the model itself, {OR_IN_MEMORY}"
        )
