"""A conformance suite for adapters, built in or not."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import permutations, product
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.explanation.api import explain
from fairness_shap_ext.inputs.features import model_columns
from fairness_shap_ext.inputs.grouped import GroupedRows
from fairness_shap_ext.inputs.people import Levels
from fairness_shap_ext.inputs.table import Table, as_table
from fairness_shap_ext.models import Model, TreeEnsemble, adapt, to_probability
from fairness_shap_ext.models.plugins import plugin_manager
from fairness_shap_ext.models.scoring import Output, Scorer, choose_scorer

__all__ = ["check_adapter"]

_OUTPUTS: tuple[Output, ...] = ("probability", "margin", "decision")
_ROWS = 256  # scored, along with as many hybrids
_GAME_ROWS, _GAME_PLAYERS = 12, 4


def check_adapter(
    model: Any,
    X: Any,
    *,
    group: Any = None,
    outputs: Sequence[Output] | None = None,
    tolerance: float = 1e-4,
) -> None:
    """Check that the installed adapter for `model` keeps its side of the contract.

    Parameters
    ----------
    model : object
        A fitted model, or the `Model` that an adapter made of it.
    X : array or frame
        Rows that the model can score: a few dozen, varied enough to reach its branches.
    group : optional
        For a model that reads the group: the one that all rows are given.
    outputs : sequence of {"probability", "margin", "decision"}, optional
        The outputs to check; default all that the adapter gives.
    tolerance : float
        How far rounding may move a score.

    Raises
    ------
    AssertionError
        If no adapter recognises the model; an output has the wrong shape or scale; an answer
        depends on the other rows in its batch; the rows or the model change; the outputs point
        in opposite directions; parsed trees or weights do not reproduce the outputs; or the
        Shapley values differ from brute force.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X = np.random.default_rng(0).normal(size=(50, 3))
    >>> check_adapter(DecisionTreeClassifier().fit(X, X[:, 0] > X[:, 1]), X)
    """
    before = dict(_state(model, "model", set()))
    answer = model if isinstance(model, Model) else plugin_manager().hook.adapt_model(model=model)
    _require(
        isinstance(answer, Model),
        f"The adapters answered {answer!r} for a {type(model).__name__}; expected a Model. "
        "Is the plugin installed, with an entry point in the group 'fairness_shap_ext'?",
    )
    described = adapt(answer)
    if described.reads_group:
        described = _within_group(described, group)
    given = as_table(X)
    columns = model_columns(given, described.feature_names, described.n_features)
    table = _with_hybrids(given.select(columns))
    scorers, scores = {}, {}
    for output in outputs or [name for name in _OUTPUTS if getattr(described, name)]:
        try:
            scorers[output] = choose_scorer(described, output, None, table)[0]
            scores[output] = _steady_scores(scorers[output], table, tolerance)
        except (TypeError, ValueError) as error:
            raise AssertionError(f"The {output} output is not usable: {error}") from error
    _check_directions(scores)
    for output, scorer in scorers.items():
        if scorer.source == output != "decision":
            _check_parsed(described, output, table, scores[output], tolerance)
        _check_values(scorer, table, tolerance)
    after = dict(_state(model, "model", set()))
    for path in sorted(before.keys() & after.keys()):
        _require(before[path] == after[path], f"The model changed while it was used, at {path}.")


def _within_group(model: Model, group: Any) -> Model:
    _require(group is not None, "The model reads the group. Pass one that it knows as group.")

    def call(predictor: Any, rows: Any) -> Any:
        return predictor(GroupedRows(rows, Levels(np.zeros(len(rows), np.intp), [group])))

    changes: dict[str, Any] = {
        name: partial(call, getattr(model, name)) for name in _OUTPUTS if getattr(model, name)
    }
    return replace(model, reads_group=False, **changes)


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _require_close(found: Any, expected: Any, tolerance: float, fault: str) -> None:
    _require(found.shape == expected.shape, f"{fault}: shape {found.shape}, not {expected.shape}.")
    close = np.allclose(found, expected, rtol=tolerance, atol=tolerance)
    _require(close, f"{fault}, by up to {np.abs(found - expected).max():.3g}.")


def _with_hybrids(pool: Table) -> Table:
    """Some of the rows, and then mixes of them, such as the engines make."""
    rows = np.arange(min(pool.n_rows, _ROWS))
    mixed = np.random.default_rng(0).integers(pool.n_rows, size=(pool.n_columns, _ROWS))
    return as_table(pool.mix([np.append(rows, sources) for sources in mixed]))


def _steady_scores(scorer: Scorer, table: Table, tolerance: float) -> NDArray[np.float64]:
    """The outputs for every row, which must not depend on how the rows are batched."""
    every = np.arange(table.n_rows)
    handed = table.take(every)
    scores = scorer.finish(scorer.scores(handed))
    both = table.stack(as_table(handed))
    for column, label in enumerate(table.labels):
        kept = np.array_equal(both.keys(column)[every], both.keys(column)[table.n_rows :])
        _require(kept, f"The {scorer.source} predictor changed column {label} of its rows.")
    for rows in (every[::-1], every[:2], every[2:3], every[-1:], every):
        again = scorer.finish(scorer.scores(table.take(rows)))
        fault = f"The {scorer.output} of a row depends on its batch"
        _require_close(again, scores[rows], tolerance, fault)
    return scores


def _check_directions(scores: Mapping[Output, NDArray[np.float64]]) -> None:
    """Outputs need not be functions of one another, but each class's must rise together."""
    for (first, ours), (second, theirs) in permutations(scores.items(), 2):
        _require(ours.shape == theirs.shape, f"The {first} and {second} differ in their classes.")
        # Several margins may share any shift.
        ours, theirs = (s - s.mean(1, keepdims=True) * (s.shape[1] > 1) for s in (ours, theirs))
        covariance = ((ours - ours.mean(axis=0)) * (theirs - theirs.mean(axis=0))).mean(axis=0)
        _require(
            covariance.min() > -1e-9,
            f"The {first} falls where the {second} rises. Are the classes in the same order?",
        )


def _check_parsed(
    model: Model, output: Output, table: Table, scores: NDArray[np.float64], tolerance: float
) -> None:
    rows = table.take(np.arange(table.n_rows))
    if model.trees and (trees := model.trees()):
        sums = _descend(trees, np.asarray(trees.encode(rows), np.float64))
        if output == "margin":
            sums = sums * trees.margin_scale
        elif trees.link == "logistic":
            sums = to_probability(sums)
        _require_close(sums, scores, tolerance, f"The parsed trees miss the model's {output}")
    # Linear weights describe the margin; their probabilities may come through any link.
    if model.linear and output == "margin" and (linear := model.linear()):
        sums = linear.encode(rows) @ linear.coefficients + linear.intercept
        _require_close(sums, scores, tolerance, "The parsed weights miss the model's margin")


def _descend(trees: TreeEnsemble, encoded: NDArray[np.float64]) -> NDArray[np.float64]:
    """The sums of the leaves, read straight from the definition of the format."""
    sums = np.tile(np.asarray(trees.intercept, np.float64), (len(encoded), 1))
    for tree, root in enumerate(trees.roots):
        pending = [(int(root), np.arange(len(encoded)))]
        while pending:
            node, rows = pending.pop()
            if trees.left[node] < 0:
                score = slice(None) if trees.outputs is None else trees.outputs[tree]
                sums[rows, score] += trees.value[node]
            elif len(rows):
                values = encoded[rows, trees.feature[node]]
                if node in trees.categories_right:
                    left = ~np.isin(values, trees.categories_right[node])
                else:
                    left = values <= trees.threshold[node]
                left = np.where(np.isnan(values), trees.missing_left[node], left)
                pending.append((int(trees.left[node]), rows[left]))
                pending.append((int(trees.right[node]), rows[~left]))
    return sums


def _check_values(scorer: Scorer, table: Table, tolerance: float) -> None:
    """Play demographic parity on a few rows, with the columns dealt out among a few players."""
    n_players = min(table.n_columns, _GAME_PLAYERS)
    player_of = np.arange(table.n_columns) % n_players
    players = {f"player {p}": np.flatnonzero(player_of == p).tolist() for p in range(n_players)}
    first = np.arange(_GAME_ROWS) % 2 == 0
    rows, others = np.divmod(np.arange(_GAME_ROWS**2), _GAME_ROWS)

    def worth(inside: tuple[bool, ...]) -> Any:
        hybrids = table.mix([rows if inside[player] else others for player in player_of])
        outputs = scorer.finish(scorer.scores(hybrids))
        return outputs[first[rows]].mean(axis=0) - outputs[~first[rows]].mean(axis=0)

    worths = {inside: worth(inside) for inside in product((False, True), repeat=n_players)}
    gains = [
        [
            worths[tuple(rank <= own for rank in ranks)] - worths[tuple(r < own for r in ranks)]
            for own in ranks
        ]
        for ranks in permutations(range(n_players))
    ]
    game = table.take(np.arange(_GAME_ROWS))
    explained = explain(
        scorer.model,
        game,
        sensitive_features=~first,
        output=scorer.output,
        feature_groups=_by_name(players, table),
        method="exact",
    )
    values = explained.values[:, [explained.feature_names.index(name) for name in players]]
    fault = f"The {scorer.output}'s Shapley values ({explained.method}) differ from brute force"
    _require_close(values, np.mean(gains, axis=0).T, tolerance, fault)


def _by_name(players: dict[str, list[int]], table: Table) -> dict[str, list[Any]]:
    """A frame's integer labels would be taken for names, not positions."""
    names = table.names or range(table.n_columns)
    return {player: [names[column] for column in columns] for player, columns in players.items()}


def _state(thing: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """The arrays and the public settings that `thing` holds; private ones may be caches."""
    if isinstance(thing, bool | int | float | str):
        if not path.rpartition(".")[2].startswith("_"):
            yield path, repr(thing)
    elif id(thing) not in seen and not isinstance(thing, type) and path.count(".") < 8:
        seen.add(id(thing))
        if hasattr(thing, "__array__"):
            with suppress(Exception):  # symbolic tensors refuse, each framework in its own way
                held = thing.detach().cpu().double() if hasattr(thing, "detach") else thing
                if (array := np.asarray(held)).dtype != object:
                    yield path, hash(array.tobytes())
        elif isinstance(thing, dict | list | tuple):
            for key, part in thing.items() if isinstance(thing, dict) else enumerate(thing):
                yield from _state(part, f"{path}[{key!r}]", seen)
        elif not isinstance(thing, ModuleType):
            for name, part in list(getattr(thing, "__dict__", {}).items()):
                yield from _state(part, f"{path}.{name}", seen)
