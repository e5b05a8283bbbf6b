"""Figures 1, 2 and 5: what a perturbation changes, and what suppressing `sex` does not."""

from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

import fairness_shap_ext as fse
from benchmarks.reproduce import paper
from benchmarks.reproduce.methods import train_zhang
from benchmarks.reproduce.page import save, table
from benchmarks.reproduce.plan import Plan
from benchmarks.reproduce.runs import Job, Runs
from benchmarks.reproduce.splits import PARITY, Classifier, Setting, baseline, split
from fairness_shap_ext.explanation.plots import waterfall

_STRENGTH = 10.0  # of the adversary that trains the perturbation
_ALPHA, _BATCHES = 3.0, 200  # the paper's, for Eq. 20
_RATE = 5e-3  # which the paper does not give
_SHOWN = 3  # features, in a table


@dataclass(frozen=True)
class Change:
    """From the baseline to another model, on the test rows."""

    values: fse.Comparison
    accuracies: tuple[float, float]
    agreement: float


def perturbation(setting: Setting, seed: int, tolerance: float, blind: bool) -> Change:
    base = baseline(setting, seed, blind)
    corrected = train_zhang(setting, base.rows, base, PARITY, seed, _STRENGTH)
    return _change(setting, seed, tolerance, base, corrected)


def suppression(setting: Setting, seed: int, tolerance: float) -> Change:
    base = baseline(setting, seed)
    return _change(setting, seed, tolerance, base, suppress(setting, base, seed))


def suppress(setting: Setting, base: Classifier, seed: int) -> Classifier:
    """Train on, with the loss ``cross-entropy + alpha |f(x, a = 1) - f(x, a = 0)|`` of Eq. 20."""
    rows, random = base.rows, np.random.default_rng(seed)
    train, column = rows.train, rows.train.X[rows.sensitive]
    swapped = column.cat.rename_categories(column.cat.categories[::-1])
    twins = rows.encode(train.X.assign(**{rows.sensitive: swapped}))
    network = setting.network(train.matrix.shape[1], seed, n_steps=_BATCHES, rate=_RATE)
    network.set_weights(base.network.get_weights())
    for batch in random.integers(len(train.y), size=(_BATCHES, setting.batch_size)):
        logits = network.predict(np.vstack([train.matrix[batch], twins[batch]]))
        own, twin = expit(logits).reshape(2, -1)
        pull = _ALPHA * np.sign(own - twin)
        slopes = [own - train.y[batch] + pull * own * (1 - own), -pull * twin * (1 - twin)]
        network.step(np.concatenate(slopes)[:, None] / len(batch), None)
    return Classifier(rows, network)


def _change(
    setting: Setting, seed: int, tolerance: float, before: Classifier, after: Classifier
) -> Change:
    whole, test = split(setting.data, seed), before.rows.test
    groups = whole.test.X[whole.sensitive]
    values = fse.compare(
        before,
        after,
        test.X,
        test.y,
        sensitive_features=groups,
        reference=groups.cat.categories[0],  # men less women, as in the paper
        tolerance=tolerance,
        progress=False,
    )
    old, new = (model.logits(test.matrix) > 0 for model in (before, after))
    return Change(values, (test.accuracy(old), test.accuracy(new)), float(np.mean(old == new)))


def report(plan: Plan, runs: Runs, pictures: Path) -> list[str]:
    setting, first = plan.explained, plan.seeds[0]
    jobs = [Job(perturbation, (setting, first, plan.tolerance, blind)) for blind in (False, True)]
    jobs += [Job(suppression, (setting, seed, plan.tolerance)) for seed in plan.seeds]
    seeing, blind, *suppressed = runs.results("Figures 1, 2 and 5", jobs)
    save(seeing.values.plot(), pictures / "figure-1.png")
    save(_before_and_after(suppressed[0].values), pictures / "figure-2.png")
    save(blind.values.plot(), pictures / "figure-5.png")
    return [_perturbations({"1": seeing, "5, without sex": blind}), _suppressions(suppressed)]


def _perturbations(changes: dict[str, Change]) -> str:
    rows = []
    for figure, change in changes.items():
        before, after = (f"{100 * accuracy:.2f}" for accuracy in change.accuracies)
        for (name, e), accuracy in zip(
            change.values.parts.items(), (before, "", after), strict=True
        ):
            largest = np.argsort(-np.abs(e.values[0]))[:_SHOWN]
            named = ", ".join(f"`{e.feature_names[j]}` {e.values[0, j]:+.3f}" for j in largest)
            rows.append([figure, name, accuracy, f"{e.total[0]:+.3f}", named])
    header = ["Figure", "Model", "Accuracy, %", "Gap in mean probability", "Largest values"]
    return table("Figures 1 and 5", header, rows)


def _suppressions(changes: list[Change]) -> str:
    pairs = [(change.values.original, change.values.corrected) for change in changes]
    names = pairs[0][0].feature_names
    values = np.array([[e.values[0] for e in pair] for pair in pairs])  # (seeds, 2, features)
    risers = np.argsort((values[:, 0] - values[:, 1]).mean(axis=0))[:2]
    measures = {
        "Decisions that agree with the original's, %": [[100, 100 * c.agreement] for c in changes],
        "Accuracy, %": 100 * np.array([change.accuracies for change in changes]),
        "Gap in parity": [[e.total[0] for e in pair] for pair in pairs],
        **{f"Value of `{names[j]}`": values[..., j] for j in (names.index("sex"), *risers)},
    }
    rows = []
    for name, measured in measures.items():
        digits, (before, after) = 2 if name.endswith("%") else 4, np.transpose(measured)
        cells = [f"{v:.{digits}f}" for v in (before.mean(), after.mean(), after.min(), after.max())]
        rows.append([name, *cells[:2], " to ".join(cells[2:]), paper.SUPPRESSION.get(name, "")])
    header = ["Mean over seeds", "Original", "Suppressed", "Suppressed, over seeds", "Paper"]
    return table("Figure 2: the suppression attack", header, rows)


def _before_and_after(values: fse.Comparison) -> plt.Figure:
    original = values.original
    order = [original.feature_names[j] for j in np.argsort(-np.abs(original.values[0]))]
    figure, axes = plt.subplots(
        2, 2, figsize=(10, 8), sharex="row", sharey=True, layout="constrained"
    )
    games = {"Accuracy": values.accuracy, f"Parity, {original.contrasts[0]}": values}
    for (left, right), (title, game) in zip(axes, games.items(), strict=True):
        waterfall(game.original, 0, left, order=order, title=f"{title}: original")
        waterfall(game.corrected, 0, right, order=order, title=f"{title}: suppressed")
    return figure
