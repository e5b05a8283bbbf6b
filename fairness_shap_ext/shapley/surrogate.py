"""Spare a costly black box, by sampling only what small trees fail to imitate.

Shapley values are linear in the model, so ``phi(f) = phi(f - g) + phi(g)`` for any g. A surrogate
g is boosted on a pilot of hybrids and read by the tree kernels. A poor one costs evaluations, but
cannot bias the result.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.inputs.players import Players
from fairness_shap_ext.inputs.table import Indices, as_table
from fairness_shap_ext.models.trees import TreeEnsemble
from fairness_shap_ext.shapley.blackbox import BlackBox, Scores, batches
from fairness_shap_ext.shapley.controls import bin_players
from fairness_shap_ext.shapley.evaluator import Evaluator, together
from fairness_shap_ext.shapley.problem import Budget, Floats, Problem, Solution
from fairness_shap_ext.shapley.sampling import sample
from fairness_shap_ext.shapley.trees.boosting import N_BINS, Boosted, distil
from fairness_shap_ext.shapley.trees.fused import FusedTrees
from fairness_shap_ext.shapley.walks import Walks

Solve = Callable[..., Solution]

_PILOT_SHARE = 0.03  # of the evaluations that plain sampling is expected to take
_PILOT_ROWS = (10_000, 100_000)
_SURROGATE_ERROR = 0.4  # of the tolerance
_LOOSEST = 6e-4  # beyond it, the search for rare effects sets the number of walks
_FITTING_SECONDS = 1.0
_SECONDS_PER_EVAL = 1e-6  # spent on the surrogate, for each that plain sampling would make


def pays(problem: Problem, models: Sequence[BlackBox], budget: Budget, expected: float) -> bool:
    """Whether half of the `expected` evaluations would take longer than the surrogates do.

    Costs are declared and never timed, so that a seed always gives the same values. Only
    probabilities gain: a decision jumps at a different step in the model and in its surrogate.
    """
    if any(model.scorer.output != "probability" for model in models):
        return False
    if budget.max_evals < models[0].n_rows + 10 * _pilot_size(problem, expected):
        return False
    if budget.tolerance > _LOOSEST:
        return False
    seconds = sum(model.scorer.model.seconds_per_row for model in models) * expected
    return seconds / 2 > len(models) * (_FITTING_SECONDS + expected * _SECONDS_PER_EVAL)


def _pilot_size(problem: Problem, expected: float) -> int:
    return max(int(np.clip(_PILOT_SHARE * expected, *_PILOT_ROWS)), 10 * problem.n_players)


def sample_rest(
    problem: Problem, models: Sequence[BlackBox], budget: Budget, expected: float, solve: Solve
) -> Solution:
    """`solve` explains the surrogates. Only the models' own evaluations count."""
    n_pilot = _pilot_size(problem, expected)
    random = np.random.default_rng(budget.random_state)
    seeds = [int(seed) for seed in random.integers(2**32, size=2)]
    surrogates = [_imitate(problem, model, n_pilot, random, budget.n_threads) for model in models]
    tight = budget.tolerance * _SURROGATE_ERROR
    own = replace(budget, tolerance=tight, max_evals=10**10, random_state=seeds[0])
    imitated = solve(problem, surrogates, budget=own)
    rest = sample(
        problem,
        _Difference(together(models), together(surrogates)),
        replace(
            budget,
            tolerance=budget.tolerance * np.sqrt(1 - _SURROGATE_ERROR**2),
            max_evals=budget.max_evals - n_pilot,
            random_state=seeds[1],
        ),
    )
    return replace(
        rest,
        replicates=rest.replicates + imitated.replicates,
        cell_means=rest.cell_means + imitated.cell_means,
        background_mean=rest.background_mean + imitated.background_mean,
        n_evals=rest.n_evals + n_pilot,
    )


def _imitate(
    problem: Problem, model: BlackBox, n_pilot: int, random: np.random.Generator, n_threads: int
) -> FusedTrees:
    n_players = problem.n_players
    rows = random.choice(problem.cells.indices, n_pilot).astype(np.intp)
    others = random.choice(problem.background, n_pilot)
    inside = random.random((n_players, n_pilot), np.float32) < random.random(n_pilot)
    by_player = np.where(inside, rows, others)
    # The first hybrids come in pairs that differ in one player. A player that never tells them
    # apart is hidden from the surrogate, so that one which the model ignores stays at exactly 0.
    n_pairs = n_pilot // 10 // n_players * n_players
    pair, player = np.arange(n_pairs), np.arange(n_pairs) % n_players
    by_player[:, n_pairs + pair] = by_player[:, pair]
    by_player[player, pair], by_player[player, n_pairs + pair] = rows[pair], others[pair]
    parts = batches(n_pilot, model.batch_rows)
    scores = np.concatenate([model.score_hybrids(by_player[:, part]) for part in parts])
    moved = np.abs(scores[pair] - scores[n_pairs + pair]).max(axis=1) > 1e-6
    codes = bin_players(model, n_players, N_BINS) * moved.reshape(-1, n_players).any(axis=0)

    order = random.permutation(n_pilot)
    boosted = distil(np.take_along_axis(codes.T, by_player[:, order], axis=1), scores[order])
    on_codes = BlackBox(
        model.scorer, as_table(codes), Players(model.players.names, player[:n_players])
    )
    return FusedTrees(on_codes, _ensemble(boosted), n_threads)


def _ensemble(boosted: Boosted) -> TreeEnsemble:
    """Write oblivious trees out in full: node i has the children 2i + 1 and 2i + 2."""
    n_trees, n_scores, n_leaves = boosted.leaves.shape
    node = np.arange(2 * n_leaves - 1)
    depth = n_leaves.bit_length() - 1
    level = np.log2(node + 1).astype(np.intp)
    roots = len(node) * np.arange(n_trees)
    is_leaf = level == depth
    # The first test sets the lowest bit of a leaf's number.
    leaf = [int(f"{n:0{depth}b}"[::-1], 2) for n in range(n_leaves)]
    value = np.zeros((n_trees, len(node), n_scores))
    value[:, is_leaf] = boosted.leaves.swapaxes(1, 2)[:, leaf]
    column, low, high = (
        boosted.tests[:, np.minimum(level, depth - 1)].reshape(-1, 3).T.astype(np.intp)
    )
    left = np.where(is_leaf, -1, roots[:, None] + 2 * node + 1).ravel()
    return TreeEnsemble(
        roots=roots,
        outputs=None,
        left=left,
        right=np.where(left < 0, -1, left + 1),
        feature=column,
        threshold=np.zeros(len(left)),
        missing_left=np.zeros(len(left), bool),
        value=value.reshape(len(left), -1),
        intercept=np.zeros(n_scores),
        link="logistic",
        encode=np.asarray,
        categories_right={
            int(n): np.arange(low[n], high[n] + 1) for n in np.flatnonzero(left >= 0)
        },
    )


class _Difference:
    """The `Evaluator` of a model less its surrogate, whose bins follow from the model's keys."""

    sampler = "sampling with a surrogate"

    def __init__(self, model: Evaluator, surrogate: Evaluator) -> None:
        self._model, self._surrogate = model, surrogate
        self.n_rows, self.batch_rows = model.n_rows, model.batch_rows
        self.n_threads, self.note = model.n_threads, model.note

    def column_keys(self) -> Iterator[tuple[int, NDArray[Any]]]:
        return self._model.column_keys()

    def differs(self, rows: Indices, others: Indices) -> NDArray[np.bool_]:
        return self._model.differs(rows, others)

    def ends(self) -> tuple[Floats, Scores]:
        outputs, key = self._model.ends()
        return outputs - self._surrogate.ends()[0], key

    def hybrids(self, by_player: Indices) -> Floats:
        return self._model.hybrids(by_player) - self._surrogate.hybrids(by_player)

    def walk(self, walks: Walks) -> Floats:
        return self._model.walk(walks) - self._surrogate.walk(walks)
