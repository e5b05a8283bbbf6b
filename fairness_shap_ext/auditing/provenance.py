"""Hashes and versions, which let someone else check that they hold the same audit."""

import dataclasses
import hashlib
import platform
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_ext.auditing.decisions import Decisions
from fairness_shap_ext.auditing.findings import Provenance
from fairness_shap_ext.explanation.subject import Subject

_PACKAGES = ("fairness-shap-ext", "numpy", "scipy", "pandas", "numba", "scikit-learn")
_FRAMEWORKS = ("xgboost", "lightgbm", "catboost", "torch", "keras", "fairlearn")
_version = cache(metadata.version)


def record(
    model: Any, subject: Subject | None, decisions: Decisions, seed: int, options: dict[str, str]
) -> Provenance:
    name = model_hash = hashed = None
    answers = _digest([decisions.decided, decisions.scores])
    if subject is not None:
        # Never its repr, which may hold an address in memory, a path or a key.
        name = getattr(model, "__qualname__", type(model).__qualname__)
        hashed, parameters = _parameters(subject)
        model_hash = answers if parameters is None else _digest([parameters])
    versions = {"python": platform.python_version()} | {p: _version(p) for p in _PACKAGES}
    versions |= {f: str(sys.modules[f].__version__) for f in _FRAMEWORKS if sys.modules.get(f)}
    data_hash = _digest(_data(decisions))
    return Provenance(name, model_hash, hashed, data_hash, answers, seed, options, versions)


def _parameters(subject: Subject) -> tuple[str, Any]:
    """A pickle differs from one process to the next; what a model computes does not."""
    model = subject.readers[0].scorer.model
    for kind, parse in (("trees", model.trees), ("coefficients", model.linear)):
        try:
            if parse and (parsed := parse()):
                return f"its {kind}", parsed
        except Exception:  # a framework's next release may change what its parser reads
            break
    return "its answers on these rows", None


def _data(decisions: Decisions) -> Iterator[Any]:
    table, people = decisions.table, decisions.people
    for position, label in enumerate(table.labels):
        column = pd.Series(table.column(position))
        yield label
        yield pd.util.hash_pandas_object(column, index=False, categorize=False).to_numpy()
    for levels in (people.groups, people.controls, people.labels):
        yield levels and [levels.names, levels.codes, levels.membership]
    yield people.weights


def _digest(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        for piece in _pieces(part):
            digest.update(len(piece).to_bytes(8, "little") + piece)
    return digest.hexdigest()


def _pieces(part: Any) -> Iterator[bytes]:
    if dataclasses.is_dataclass(part):
        part = [getattr(part, field.name) for field in dataclasses.fields(part)]
    if isinstance(part, dict):
        part = sorted(part.items())
    if isinstance(part, set | frozenset):
        part = sorted(part)
    if isinstance(part, np.ndarray) and part.dtype != object:
        yield repr(part.shape).encode()
        yield part.astype(part.dtype.newbyteorder("<"), copy=False).tobytes()
    elif isinstance(part, list | tuple | np.ndarray):
        yield str(len(part)).encode()
        for item in part:
            yield from _pieces(item)
    elif not callable(part):
        yield str(part).encode()
