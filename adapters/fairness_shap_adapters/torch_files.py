"""Read a program that `torch.export.save` wrote."""

from pathlib import Path
from typing import Any


def read_program(path: Path) -> tuple[Any, int | None]:
    """The program as a module, and the number of columns that it takes."""
    import torch

    with path.open("rb") as file:
        program = torch.export.load(file)
    names = program.graph_signature.user_inputs
    inputs = [node.meta.get("val") for node in program.graph.nodes if node.name in names]
    if len(inputs) != 1 or getattr(inputs[0], "ndim", 0) != 2:
        raise ValueError("it must take one tensor of rows by columns. Export it so.")
    n_rows, width = inputs[0].shape
    if isinstance(n_rows, int):
        raise ValueError(
            f"it was exported for exactly {n_rows} rows. Export it again with "
            "dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)."
        )
    if any(map(_is_training, program.graph.nodes)):
        raise ValueError(
            "it was exported in training mode, so its scores would be random or depend on the "
            "batch. Call eval() on the module, and export it again."
        )
    return program.module(), width if isinstance(width, int) else None


def _is_training(node: Any) -> bool:
    """The mode of dropout and batch normalisation is fixed in the graph."""
    arguments = getattr(getattr(node.target, "_schema", None), "arguments", ())
    given = dict(zip((argument.name for argument in arguments), node.args, strict=False))
    return any((given | node.kwargs).get(name) is True for name in ("train", "training"))
