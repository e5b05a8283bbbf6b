"""Fairness Shapley values straight from the paper's definitions. Nothing here is the library's."""

from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd


def game_weights(game, n_classes, groups, y=None, controls=None, weights=None, reference=None):
    """``W[row, class, contrast]`` of Eq. 5, 14 and 17, for classes numbered from 0."""
    groups = np.asarray(groups)
    weights = np.ones(len(groups)) if weights is None else np.asarray(weights, float)
    everyone = np.ones(len(groups), bool)
    if game == "accuracy":
        return (np.eye(n_classes)[np.asarray(y)] * weights[:, None] / weights.sum())[..., None]

    if game == "equalized_odds":
        strata = [(np.asarray(y) == k, k) for k in range(n_classes)]
    elif game == "equal_opportunity":
        strata = [(np.asarray(y) == n_classes - 1, n_classes - 1)]
    else:
        strata = [(everyone, k) for k in ([1] if n_classes == 2 else range(n_classes))]
    if controls is not None:
        controls = np.asarray(controls)
        strata = [(rows & (controls == v), k) for v in sorted(set(controls)) for rows, k in strata]

    names = sorted(set(groups.tolist()))
    if reference is not None:
        sides = [(groups == g, groups == reference) for g in names if g != reference]
    else:
        sides = [(groups == g, groups != g) for g in (names[:1] if len(names) == 2 else names)]
    columns = []
    for rows, k in strata:
        for first, second in sides:
            column = np.zeros((len(groups), n_classes))
            for sign, side in ((1, first & rows), (-1, second & rows)):
                column[side, k] = sign * weights[side] / weights[side].sum()
            columns.append(column)
    return np.stack(columns, axis=-1)


def hybrids(X, background, inside):
    """Every row of X on the columns `inside`, with every background row elsewhere."""
    rows = np.repeat(np.arange(len(X)), len(background))
    others = np.tile(np.arange(len(background)), len(X))
    if isinstance(X, pd.DataFrame):
        mixed = background.iloc[others].reset_index(drop=True)
        for name in X.columns[sorted(inside)]:
            mixed[name] = X[name].iloc[rows].reset_index(drop=True)
        return mixed
    return np.where(np.isin(np.arange(X.shape[1]), list(inside)), X[rows], background[others])


def shapley(outputs, X, W, background=None, background_weights=None, players=None):
    """Eq. 1 over every coalition. `outputs` gives (rows, classes); returns values and base."""
    background = X if background is None else background
    players = players or [[column] for column in range(X.shape[1])]
    n = len(players)
    worth = {}
    for size in range(n + 1):
        for coalition in combinations(range(n), size):
            inside = {column for player in coalition for column in players[player]}
            f = np.asarray(outputs(hybrids(X, background, inside)), float)
            local = np.average(f.reshape(len(X), len(background), -1), 1, background_weights)
            worth[frozenset(coalition)] = np.einsum("ikc,ik->c", W, local)
    values = np.zeros((W.shape[2], n))
    for coalition, value in worth.items():
        for player in set(range(n)) - coalition:
            share = factorial(len(coalition)) * factorial(n - len(coalition) - 1) / factorial(n)
            values[:, player] += share * (worth[coalition | {player}] - value)
    return values, worth[frozenset()]


def parity(outputs, X, groups, **options):
    """The demographic parity values of a model whose `outputs` are (rows, classes)."""
    n_classes = np.shape(outputs(X))[1]
    return shapley(outputs, X, game_weights("demographic_parity", n_classes, groups), **options)[0]


def both_classes(score, total=1):
    """From the second class's score to both classes'; margins have a `total` of 0."""
    return lambda rows: np.column_stack([total - np.ravel(score(rows)), np.ravel(score(rows))])


def marginal_draws(score, rows, background, n_draws, seed):
    """Independent draws of each column's marginal contribution: (draws, columns)."""
    rng = np.random.default_rng(seed)
    explained = rows[rng.integers(len(rows), size=n_draws)]
    hybrid = background[rng.integers(len(background), size=n_draws)]
    draws, everyone = np.zeros(hybrid.shape), np.arange(n_draws)
    before = np.array(score(hybrid), float)
    for column in rng.random(hybrid.shape).argsort(axis=1).T:
        hybrid[everyone, column] = explained[everyone, column]
        after = np.array(score(hybrid), float)
        draws[everyone, column], before = after - before, after
    return draws
