"""The paper's Figure 1: waterfalls of a model, its perturbation and the corrected model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np

from fairness_shap_ext.explanation import wording
from fairness_shap_ext.explanation.plots import contrast_position, waterfall

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fairness_shap_ext.explanation.comparison import Comparison

_MAX_CONTRASTS = 3
_TITLES = ("Original model", "Perturbation", "Corrected model")


def plot_comparison(r: Comparison, contrast: int | str | None, max_features: int) -> Figure:
    first = r.original
    if contrast is None:
        shown = wording.largest_contrasts(first, range(len(first.contrasts)), _MAX_CONTRASTS)
    else:
        shown = [contrast_position(first, contrast)]
    rows = [(r.accuracy, 0)] if r.accuracy else []
    rows += [(r, c) for c in shown]
    # One order for every panel, so that a feature can be followed along and down.
    sizes = np.nan_to_num([np.abs(e.values[shown]) for e in r.parts.values()]).max(axis=(0, 1))
    order = [first.feature_names[j] for j in np.argsort(-sizes, kind="stable")]

    height = 0.26 * min(len(order), max_features + 1) + 1.7
    figure = plt.figure(figsize=(13, height * len(rows) + 0.6), layout="constrained")
    for band, (game, c) in zip(figure.subfigures(len(rows), squeeze=False).flat, rows, strict=True):
        band.suptitle(
            wording.wrap(wording.title(game.original, [c]), 110),
            fontweight="bold",
            parse_math=False,
            usetex=False,
        )
        panels = band.subplots(1, 3, sharey=True)
        for ax, title, e in zip(panels, _TITLES, game.parts.values(), strict=True):
            waterfall(e, c, ax, order=order, title=title, max_features=max_features)
        # Equal widths, so that equal bars mean equal values though the panels start apart.
        limits = np.array([ax.get_xlim() for ax in panels])
        for ax, centre in zip(panels, limits.mean(axis=1), strict=True):
            ax.set_xlim(centre + np.ptp(limits, axis=1).max() * np.array([-0.5, 0.5]))

    error_bars = first.interval is not None or bool((first.std_error > 0).any())
    notes = wording.caption(r.perturbation, error_bars=error_bars)
    if contrast is None and len(shown) < len(first.contrasts):
        notes.append(f"Showing the {len(shown)} largest gaps of {len(first.contrasts):,} contrasts")
    caption = wording.wrap(". ".join(notes), 170, lines=4)
    figure.supxlabel(caption, fontsize="small", parse_math=False, usetex=False)
    return figure
