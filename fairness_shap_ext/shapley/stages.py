"""Run a pipeline's transformers once, and make hybrids from blocks of their output columns."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fairness_shap_ext.inputs.players import Players
from fairness_shap_ext.inputs.table import Indices, Table, as_table
from fairness_shap_ext.models.model import Model, Predictor
from fairness_shap_ext.shapley.blackbox import BlackBox
from fairness_shap_ext.shapley.standin import PROBES, agree

_MAX_VALUES = 2**27  # a sparse output is held dense: at most 1 GB
_MAX_COLUMNS = 4_096


def after_transformers(model: BlackBox, transform: Predictor, final: Model) -> BlackBox:
    """The final model on the transformed pool, if that reproduces the whole pipeline."""
    output = transform(model.pool.take(np.arange(model.n_rows)))
    if sparse.issparse(output):
        if output.shape[1] > _MAX_COLUMNS or np.prod(output.shape) > _MAX_VALUES:
            return _declined(model, "the transformed rows are too wide")
        final = _on_sparse_rows(final)
    pool = _as_pool(output)
    traced = _trace(model, transform, pool)
    if traced is not None:
        owners, probes = traced
        players = Players(model.players.names, owners)
        inner = BlackBox(replace(model.scorer, model=final), pool, players, " (transformed once)")
        if agree(inner.score_hybrids(probes), model.score_hybrids(probes)):
            return inner
    return _declined(model, "the transformers mix the features")


def _declined(model: BlackBox, reason: str) -> BlackBox:
    return BlackBox(model.scorer, model.pool, model.players, f" (black box: {reason})")


def _as_pool(output: Any) -> Table:
    return as_table(output.toarray() if sparse.issparse(output) else output)


def _trace(model: BlackBox, transform: Predictor, pool: Table) -> tuple[Indices, Indices] | None:
    """Find the player behind each output column, and hybrids that put the finding to the test.

    For each output column take a row where it differs from the first row. A hybrid of the two
    for each bit of the players' numbers then spells out the number of the column's owner.
    """
    n_players = len(model.players)
    examples = np.array([_differs(pool, column, 0).argmax() for column in range(pool.n_columns)])
    distinct, example_of = np.unique(np.append(0, examples), return_inverse=True)
    bits = np.arange(max(n_players - 1, 1).bit_length())
    taken = np.arange(n_players)[:, None] >> bits & 1
    by_player = (taken[..., None] * distinct).reshape(n_players, -1)
    seen = _as_pool(transform(model.pool.mix([by_player[p] for p in model.players.of_column])))
    owners = np.zeros(pool.n_columns, np.intp)
    for column, example in enumerate(example_of[1:]):
        moved = _differs(seen, column, 0).reshape(len(bits), -1)[:, example]
        owners[column] = moved @ (1 << bits)
    if owners.max() >= n_players:
        return None

    random = np.random.default_rng(0)
    probes = random.integers(pool.n_rows, size=(n_players, PROBES + pool.n_columns))
    probes[owners, np.arange(pool.n_columns)] = examples
    return owners, probes


def _differs(table: Table, column: int, row: int) -> NDArray[np.bool_]:
    keys = table.keys(column)
    return np.asarray(keys != keys[row])


def _on_sparse_rows(model: Model) -> Model:
    """Hand the model sparse rows again: to XGBoost an absent entry is missing, not zero."""

    def parse(parser: Any) -> Any:
        parsed = parser()
        return parsed and replace(parsed, encode=partial(_sparsely, parsed.encode))

    changes: dict[str, Any] = {}
    for name in ("probability", "margin", "decision", "trees", "linear"):
        if function := getattr(model, name):
            changes[name] = partial(parse if name in ("trees", "linear") else _sparsely, function)
    return replace(model, **changes)


def _sparsely(function: Predictor, rows: Any) -> Any:
    return function(sparse.csr_matrix(rows))
