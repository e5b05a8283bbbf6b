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

# The output is held dense, in at most 200 MB. Beyond that the rows tend to outnumber the hybrids,
# so little is lost by transforming both in batches, as a black box does.
_MAX_VALUES = 25_000_000


def after_transformers(model: BlackBox, transform: Predictor, final: Model) -> BlackBox:
    """The final model on the transformed pool, if that reproduces the whole pipeline."""
    width = final.n_features or np.shape(transform(model.pool.take(np.zeros(1, np.intp))))[-1]
    most_probes = PROBES + width * (1 + len(model.players).bit_length())
    if max(model.n_rows, most_probes) * width > _MAX_VALUES:
        return _declined(model, "the transformed rows are too large to hold")
    output = transform(model.pool.take(np.arange(model.n_rows)))
    if len(np.shape(output)) != 2:
        return _declined(model, "the transformed rows are not a table")
    if sparse.issparse(output):
        final = _on_sparse_rows(final, type(output))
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


def _trace(model: BlackBox, transform: Predictor, pool: Table) -> tuple[Indices, Indices] | None:
    """Find the player behind each output column, and hybrids that put the finding to the test.

    For each output column take a row where it differs from the first row. A hybrid of the two
    for each bit of the players' numbers then spells out the number of the column's owner.
    """
    n_players = len(model.players)
    examples = np.array([_differs(pool, column).argmax() for column in range(pool.n_columns)])
    distinct, example_of = np.unique(np.append(0, examples), return_inverse=True)
    bits = np.arange(max(n_players - 1, 1).bit_length())
    taken = np.arange(n_players)[:, None] >> bits & 1
    seen = _as_pool(transform(model.mix((taken[..., None] * distinct).reshape(n_players, -1))))
    owners = np.zeros(pool.n_columns, np.intp)
    for column, example in enumerate(example_of[1:]):
        owners[column] = _differs(seen, column).reshape(len(bits), -1)[:, example] @ (1 << bits)
    if owners.max() >= n_players:
        return None

    random = np.random.default_rng(0)
    probes = random.integers(pool.n_rows, size=(n_players, PROBES + pool.n_columns))
    probes[owners, np.arange(pool.n_columns)] = examples
    return owners, probes


def _differs(table: Table, column: int) -> NDArray[np.bool_]:
    keys = table.keys(column)
    return np.asarray(keys != keys[0])


def _as_pool(output: Any) -> Table:
    """To XGBoost an absent entry is missing and a stored zero is not, so that is held as -0.0."""
    if not sparse.issparse(output):
        return as_table(output)
    entries = output.tocoo()
    dense = np.zeros(output.shape, np.float32 if output.dtype == np.float32 else np.float64)
    dense[entries.row, entries.col] = np.where(entries.data == 0, -0.0, entries.data)
    return as_table(dense)


def _on_sparse_rows(model: Model, container: Any) -> Model:
    """Hand the model sparse rows again."""
    csr = sparse.csr_array if issubclass(container, sparse.sparray) else sparse.csr_matrix

    def call(function: Predictor, rows: NDArray[np.floating]) -> Any:
        stored = np.flatnonzero(rows.view(f"i{rows.itemsize}") != 0)
        starts = np.searchsorted(stored, np.arange(len(rows) + 1) * rows.shape[1])
        columns = stored.astype(np.int32) % np.int32(rows.shape[1])
        return function(csr((rows.take(stored), columns, starts.astype(np.int32)), rows.shape))

    def parse(parser: Any) -> Any:
        parsed = parser()
        return parsed and replace(parsed, encode=partial(call, parsed.encode))

    changes: dict[str, Any] = {}
    for name in ("probability", "margin", "decision", "trees", "linear"):
        if function := getattr(model, name):
            changes[name] = partial(parse if name in ("trees", "linear") else call, function)
    if model.stages:
        changes["stages"] = partial(call, model.stages[0]), model.stages[1]
    return replace(model, **changes)
