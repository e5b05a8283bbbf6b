"""Draw the fair network's training history."""

from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fairness_shap_ext.inputs.messages import require_choice
from fairness_shap_ext.mitigation.fair_network_history import PHASES

_TITLES = {"accuracy": "Accuracy", "p_rule": "p%-rule", "loss": "Cross-entropy"}
_CLASSIFIER, _SHADES = "#333333", ("#F2F2F2", "#DFDFDF")
_COLORS = ("#0072B2", "#D55E00", "#007A59", "#CC79A7", "#E69F00", "#56B4E9")  # Okabe and Ito's


def plot_history(
    history: pd.DataFrame, names: list[str], measure: str | None, ax: Any
) -> Axes | list[Axes]:
    if measure is not None:
        require_choice("measure", measure, _TITLES)
    measures = list(_TITLES) if measure is None else [measure]
    if ax is None:
        figure = plt.figure(figsize=(4 * len(measures), 3.4), layout="constrained")
        ax = figure.subplots(1, len(measures))
    axes = list(np.ravel(ax))
    if len(axes) != len(measures):
        raise ValueError(
            f"ax holds {len(axes)} axes for {len(measures)} panels. Pass one measure and one "
            "axes, or three axes and no measure."
        )
    for panel, shown in zip(axes, measures, strict=True):
        _draw(history, names, shown, panel)
    return axes if measure is None else axes[0]


def _draw(history: pd.DataFrame, names: list[str], measure: str, ax: Axes) -> None:
    handles: list[Any] = []
    if measure != "p_rule":
        handles += ax.plot(history[measure], color=_CLASSIFIER, label="Classifier")
    if measure != "accuracy":
        column, prefix = (
            ("p_rule", "By") if measure == "p_rule" else ("adversary_loss", "Adversary of")
        )
        for name, color in zip(names, cycle(_COLORS)):
            handles += ax.plot(history[f"{column}[{name}]"], color=color, label=f"{prefix} {name}")
    start = 0
    for phase, shade in zip(PHASES, _SHADES, strict=False):
        if end := max(history.index[history["phase"] == phase], default=0):
            span = ax.axvspan(start, end, color=shade, zorder=0, label=f"Pre-training {phase}")
            handles += [span] * (measure == "accuracy")
            start = end
    if measure == "p_rule":
        handles.append(ax.axhline(0.8, color="#777777", lw=0.8, ls="--", label="Four fifths"))
    if measure != "loss":
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.set(title=f"{_TITLES[measure]} on the fitting rows", xlabel="Step", xlim=(0, None))
    ax.spines[["top", "right"]].set_visible(False)
    for text in ax.legend(handles=handles, frameon=False, fontsize="small").get_texts():
        text.set(parse_math=False, usetex=False)
