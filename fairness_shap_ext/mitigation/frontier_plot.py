"""Draw a frontier."""

from __future__ import annotations

from typing import TYPE_CHECKING

import matplotlib.pyplot as plt

from fairness_shap_ext.explanation import wording
from fairness_shap_ext.inputs.messages import require_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fairness_shap_ext.mitigation.frontier import Frontier

_LINE, _BARS = "#0072B2", "#9CC3DB"
_LABELS = 7


def plot_frontier(frontier: Frontier, measure: str | None, ax: Axes | None) -> Axes:
    t, table = frontier.threshold, frontier.table
    measure = measure or ("accuracy" if t == 0.5 else "cost")
    require_choice("measure", measure, ("accuracy", "cost"))
    if table.empty:
        raise ValueError("No bound was met, so there is nothing to draw. Pass looser bounds.")
    ax = ax or plt.figure(figsize=(7, 4.5), layout="constrained").add_subplot()
    x, y = table["gap"], table[measure]
    reach = {
        n: [table[n] - table[f"{n}_low"], table[f"{n}_high"] - table[n]] for n in ("gap", measure)
    }
    label = f"{100 * frontier.confidence:g}% intervals"
    ax.errorbar(x, y, reach[measure], reach["gap"], "none", ecolor=_BARS, lw=0.8, label=label)
    setting = table.columns[0]
    ax.plot(x, y, "o-", color=_LINE, markersize=4, label=f"Repairs, labelled by row and {setting}")
    step = -(-len(table) // _LABELS)
    for row in range(len(table) - 1, -1, -step):
        text = f"[{row}] {table[setting][row]:.3g}"
        ax.annotate(text, (x[row], y[row]), (5, -11), textcoords="offset points", fontsize="small")
    ax.set_title(
        f"{wording.GAMES.get(frontier.game, frontier.game)}, on held-out rows", parse_math=False
    )
    rate = "share of decisions" if frontier.output == "decision" else "mean probability"
    note = f"\n{wording.SOFT_GROUPS}" if frontier.soft_groups else ""
    ax.set_xlabel(f"Largest gap between two groups in {rate}{note}")
    cost = f"Mean cost ({t:g} a false positive, {1 - t:g} a false negative)"
    ax.set_ylabel("Accuracy" if measure == "accuracy" else cost)
    ax.set_xlim(left=0)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(
        frameon=False,
        fontsize="small",
        loc="lower right" if measure == "accuracy" else "upper right",
    )
    return ax
