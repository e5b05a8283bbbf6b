"""The rates that a game compares, and the widest gap between two of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fairness_shap_ext.auditing.decisions import Decisions
from fairness_shap_ext.auditing.findings import Change, Estimate, Gap, StratumRate
from fairness_shap_ext.auditing.groupings import Grouping
from fairness_shap_ext.auditing.means import Means, critical_value, times
from fairness_shap_ext.games import GameWeights
from fairness_shap_ext.inputs.table import Indices
from fairness_shap_ext.shapley.problem import Floats


@dataclass(frozen=True)
class GameRows:
    """Each row's weight in each of a game's rates, (strata * groups, rows), by the class read."""

    game: GameWeights
    by_class: list[sparse.csr_array]

    @classmethod
    def of(cls, game: GameWeights, n_classes: int) -> "GameRows":
        by_class = (game.rates[:, k::n_classes] @ game.cells for k in range(n_classes))
        return cls(game, [weights.sorted_indices() for weights in by_class])

    def among(self, rows: Indices) -> "GameRows":
        return GameRows(self.game, [weights[:, rows] for weights in self.by_class])

    def means(self, stratum: int, outputs: Floats) -> Means:
        size = len(self.game.groups)
        blocks = [weights[stratum * size : (stratum + 1) * size] for weights in self.by_class]
        terms = [times(block, outputs[:, k]) for k, block in enumerate(blocks)]
        return Means.from_terms(sum(blocks[1:], blocks[0]), sum(terms[1:], terms[0]))


def selection_gap(decisions: Decisions, grouping: Grouping) -> Gap:
    means = Means.of(times(grouping.members, decisions.weights), decisions.favoured)
    gap = _widest([("", means, grouping.leading)], grouping)
    assert gap is not None
    return gap


def measure_game(
    rows: GameRows, decided: Floats, grouping: Grouping
) -> tuple[Gap | None, list[StratumRate]]:
    game, z = rows.game, critical_value(grouping.scope.confidence)
    shown = game.sizes >= grouping.scope.min_count
    strata = [(name, rows.means(s, decided), shown[s]) for s, name in enumerate(game.strata)]
    rates = [
        StratumRate(name, group, float(sizes[g]), means.rate(g, z) if enough[g] else None)
        for (name, means, enough), sizes in zip(strata, game.sizes, strict=True)
        for g, group in enumerate(grouping.names)
    ]
    return _widest(strata, grouping), rates


def widest_among(
    rows: GameRows, decided: Floats, compared: NDArray[np.bool_], grouping: Grouping
) -> Gap | None:
    """The game's widest gap between these groups, on a part of the rows."""
    strata = []
    for s, name in enumerate(rows.game.strata):
        means = rows.means(s, decided)
        enough = means.effective_rows.round(6) >= grouping.scope.min_count
        strata.append((name, means, compared & enough))
    return _widest(strata, grouping)


def change_in_mean(before: Floats, after: Floats, weights: Floats, z: float) -> Change:
    """The interval is paired, as both are measured on the same rows."""
    difference = Means.of(sparse.csr_array(weights[None]), after - before)
    old, new = (float(np.average(outcome, weights=weights)) for outcome in (before, after))
    return Change(old, new, difference.combination(np.ones(1), z))


def _widest(
    strata: Sequence[tuple[str, Means, NDArray[np.bool_]]], grouping: Grouping
) -> Gap | None:
    """Every pair's interval holds at once, and so the widest gap's does."""
    n_pairs = sum(comb(int(compared.sum()), 2) for _, _, compared in strata)
    if not n_pairs:
        return None
    z = critical_value(grouping.scope.confidence, n_pairs)
    low = high = 0.0
    extremes = []
    for name, means, compared in strata:
        groups = np.flatnonzero(compared)
        if len(groups) < 2:
            continue
        pairs = np.outer(compared, compared) & ~np.eye(len(compared), dtype=bool)
        lows, highs = means.differences(z)
        low, high = max(low, float(lows[pairs].max())), max(high, float(highs[pairs].max()))
        bottom, top = groups[np.argsort(means.values[groups], kind="stable")[[0, -1]]]
        rates = float(means.values[top]), float(means.values[bottom])
        extremes.append((name, grouping.names[top], grouping.names[bottom], *rates))
    widest = max(extremes, key=lambda extreme: extreme[3] - extreme[4])
    return Gap(Estimate(widest[3] - widest[4], low, high), *widest)
