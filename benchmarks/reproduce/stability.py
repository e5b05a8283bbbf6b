"""Figures 3 and 4 and Table 4: the spread of adversarial training over a grid of settings."""

from functools import partial
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.patches import Patch

from benchmarks.reproduce import paper
from benchmarks.reproduce.page import GAMES, NOTHING, save, table
from benchmarks.reproduce.plan import Plan, Point
from benchmarks.reproduce.runs import Job, Runs
from benchmarks.reproduce.splits import Classifier, Setting, baseline, feed, split
from fairness_shap_ext.mitigation.network import Network
from fairness_shap_ext.mitigation.solvers.adversary import Adversary
from fairness_shap_ext.mitigation.solvers.loop import Loop

_COLORS = {"Perturbed": "#0072B2", "Zhang": "#E69F00", "Adel": "#007A59"}
_BINS = [f"[{low}, {high})" for low, high in paper.INTERVALS]
_FEWEST_FOR_VIOLIN = 4


class _OneNetwork:
    """Adel's classifier, whose last hidden layer takes the adversary's gradient, reversed."""

    def __init__(self, trunk: Network, head: Network, seed: int) -> None:
        self._trunk, self._head, self.batch_size = trunk, head, trunk.batch_size
        weights = trunk.get_weights()  # its last layer is a hidden one here, so cannot start at 0
        last = weights[-2]
        last[:] = np.random.default_rng([seed, 1]).normal(0, np.sqrt(2 / len(last)), last.shape)
        trunk.set_weights(weights)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        self.hidden = np.maximum(self._trunk.predict(inputs), 0)
        return self._head.predict(self.hidden)

    def step(self, task_gradient: np.ndarray, hidden_gradient: np.ndarray) -> None:
        gradient = self._head.step_through(task_gradient) - hidden_gradient
        self._trunk.step(gradient * (self.hidden > 0), None)


class _HiddenAdversary(Adversary):
    """Reads the classifier's last hidden layer in place of its scores."""

    def __init__(self, classifier: _OneNetwork, *arguments, **options) -> None:
        super().__init__(*arguments, **options)
        self._classifier = classifier

    def learn(self, rows: np.ndarray, scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return super().learn(rows, self._classifier.hidden, shares)


def grid_run(
    setting: Setting, game: str, method: str, point: Point, strength: float, seed: int
) -> dict:
    """Plain Adam for a fixed number of steps: the library's damping would hide the instability."""
    rows = split(setting.data, seed)
    base = baseline(setting, seed) if method == "Perturbed" else None
    inputs, start = feed(rows.train.matrix, base)
    sized = partial(
        Network, n_hidden=point.width, batch_size=setting.batch_size, damped=False, dtype=np.float32
    )
    architect = partial(sized, depth=point.depth, rate=0.01)
    options = {"n_steps": point.adversary_steps, "architect": architect}
    cells, layers = rows.train.game(game), partial(sized, seed=seed, rate=point.rate)
    if method == "Adel":
        trunk = layers(inputs.shape[1], point.width, depth=max(point.depth - 1, 0))
        network = _OneNetwork(trunk, layers(point.width, 1, depth=0), seed)
        adversary = _HiddenAdversary(network, cells, point.width, strength, seed, **options)
    else:
        network = layers(inputs.shape[1], 1, depth=point.depth)
        adversary = Adversary(cells, 1, strength, seed, **options)
    Loop(network, rows.train.task(inputs, start), seed, [adversary]).run(point.n_steps)
    decisions = Classifier(rows, network, base).logits(rows.test.matrix) > 0
    return {"accuracy": 100 * rows.test.accuracy(decisions), "gap": rows.test.gap(decisions, game)}


def report(plan: Plan, runs: Runs, pictures: Path) -> list[str]:
    jobs = [
        Job(
            grid_run,
            (setting, game, method, point, strength, plan.seeds[(i + j) % len(plan.seeds)]),
        )
        for i, strength in enumerate(plan.grid_strengths)
        for setting, grid in plan.grids.items()
        for (j, point), game, method in product(enumerate(grid), GAMES, _COLORS)
    ]
    found = pd.DataFrame(
        {"data": job.arguments[0].data, "game": job.arguments[1], "method": job.arguments[2]} | run
        for job, run in zip(jobs, runs.results("Stability", jobs), strict=True)
    )
    intervals = pd.IntervalIndex.from_tuples(paper.INTERVALS, closed="left")
    found["bin"] = intervals.get_indexer(found["gap"])  # -1 above the widest
    for number, game in enumerate(GAMES, 3):
        save(_violins(found[found["game"] == game], game), pictures / f"figure-{number}.png")
    return [_grid(plan), _counts(found)]


def _grid(plan: Plan) -> str:
    rows = [
        [setting.data, p.depth, p.width, f"{p.rate:g}", f"{p.n_steps:,}", p.adversary_steps]
        for setting, grid in plan.grids.items()
        for p in grid
    ]
    header = ["Data", "Hidden layers", "Width", "Learning rate", "Iterations", "Adversary's steps"]
    weights = ", ".join(map(str, sorted(plan.grid_strengths)))
    return table(f"Points of Table 3's grid, each at the weights {weights}", header, rows)


def _counts(found: pd.DataFrame) -> str:
    rows = []
    for (game, data, method), runs in found.groupby(["game", "data", "method"]):
        printed = paper.COUNTS.get((game, data), {}).get(method)
        counts = [
            f"{(runs['bin'] == k).sum()}" + (f" ({printed[k]:,})" if printed else "")
            for k in range(len(_BINS))
        ]
        binned = runs["accuracy"][runs["bin"] >= 0]
        figures = [
            NOTHING if np.isnan(value) else f"{value:.1f}"
            for value in binned.agg(["max", "mean", "std"])
        ]
        rows.append([GAMES[game], data, method, len(runs), *counts, *figures])
    header = [
        "Game",
        "Data",
        "Method",
        "Runs",
        *_BINS,
        "Best accuracy, %",
        "Mean",
        "Standard deviation",
    ]
    return table("Table 4: runs in each interval of the gap, ours (the paper's)", header, rows)


def _violins(found: pd.DataFrame, game: str) -> plt.Figure:
    by_data = found.groupby("data", sort=False)
    figure, axes = plt.subplots(
        1,
        by_data.ngroups,
        figsize=(5.5 * by_data.ngroups, 3.8),
        layout="constrained",
        squeeze=False,
    )
    for ax, (data, runs) in zip(axes.flat, by_data, strict=True):
        for (slot, (method, color)), k in product(enumerate(_COLORS.items()), range(len(_BINS))):
            values = runs["accuracy"][(runs["method"] == method) & (runs["bin"] == k)]
            x = k + 0.28 * (slot - 1)
            if len(values) >= _FEWEST_FOR_VIOLIN and values.nunique() > 1:
                violin = ax.violinplot(values, [x], widths=0.26, showextrema=False)
                violin["bodies"][0].set(facecolor=color, alpha=0.35)
            ax.plot(np.full(len(values), x), values, ".", color=color, markersize=5)
        ax.set_xticks(range(len(_BINS)), _BINS)
        ax.set(title=data, xlabel=f"Test gap in {GAMES[game]}", xlim=(-0.5, len(_BINS) - 0.5))
        ax.set_ylabel("Test accuracy, %")
        ax.spines[["top", "right"]].set_visible(False)
    patches = [Patch(color=color, label=method) for method, color in _COLORS.items()]
    figure.legend(handles=patches, loc="outside upper center", ncols=3, frameon=False)
    return figure
