"""The report's charts, as SVG with a text alternative. Their unit is the percentage point."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from fairness_shap_ext.auditing import phrases, tables
from fairness_shap_ext.auditing.findings import Alternatives, Drivers, Estimate, Findings
from fairness_shap_ext.explanation import wording
from fairness_shap_ext.inputs.messages import SETTINGS_LOCK

_UP, _DOWN, _GREY, _INK, _PALE = "#D55E00", "#0072B2", "#6B7480", "#1C2430", "#9CC3DB"
_WIDTH, _ROW = 8.0, 0.27  # inches
_MOST_GROUPS, _MOST_LABELS = 40, 8
_STYLE = {
    "font.size": 9,
    "text.parse_math": False,
    "text.color": _INK,
    "axes.edgecolor": _GREY,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.unicode_minus": False,
    "svg.fonttype": "none",  # the browser has fonts for every script
    "svg.hashsalt": "report",  # the same findings give the same bytes
}


@dataclass(frozen=True)
class Chart:
    uri: str
    alt: str


def draw(found: Findings) -> dict[str, Chart]:
    drawings: dict[str, Callable[[Figure], str]] = {"rates": lambda f: _rates(f, found)}
    if drivers := found.drivers:
        drawings["waterfalls"] = lambda figure: _waterfalls(figure, found, drivers)
        if drivers.accuracy is not None:
            drawings["scatter"] = lambda figure: _scatter(figure, drivers)
    if repairs := found.alternatives:
        drawings["frontier"] = lambda figure: _frontier(figure, repairs)
    charts = {}
    with _house_style():
        for name, drawing in drawings.items():
            figure, svg = Figure((_WIDTH, 3.4), layout="constrained"), io.BytesIO()
            alt = drawing(figure)
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
            encoded = base64.b64encode(svg.getvalue()).decode()
            charts[name] = Chart(f"data:image/svg+xml;base64,{encoded}", alt)
    return charts


@contextmanager
def _house_style() -> Iterator[None]:
    """The user's own style neither shapes the report nor is changed by it."""
    with SETTINGS_LOCK, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def _rates(figure: Figure, found: Findings) -> str:
    disparity = found.disparities[-1]
    shown = [(group, group.selection_rate) for group in disparity.groups if group.selection_rate]
    largest = sorted(shown, key=lambda pair: -pair[0].count)[:_MOST_GROUPS]
    largest.sort(key=lambda pair: -pair[1].value)
    figure.set_figheight(0.75 + _ROW * len(largest))
    ax = figure.add_subplot()
    for row, (group, rate) in enumerate(largest):
        value, low, high = _limits(rate)
        ax.plot([low, high], [row, row], color=_PALE, linewidth=4, solid_capstyle="butt")
        ax.plot(value, row, "o", color=_DOWN, mfc="white" if group.small else _DOWN, clip_on=False)
        _label(ax, phrases.percent(rate.value), high, row, rightwards=True)
        if group.name == disparity.reference:
            ax.axvline(value, color=_GREY, linewidth=0.7, linestyle=":", zorder=0)
    _name_rows(ax, [group.name for group, _ in largest])
    ax.set_xlim(0, max(_limits(rate)[2] for _, rate in largest) * 1.12)
    ax.set_xticks([tick for tick in ax.get_xticks() if tick <= min(ax.get_xlim()[1], 100)])
    ax.xaxis.set_major_formatter("{x:g}%")
    some = f", for the {len(largest)} largest groups" if len(largest) < len(shown) else ""
    ax.set_xlabel(f"Selection rate{some}")
    listed = "; ".join(f"{group.name} {phrases.percent(rate.value)}" for group, rate in largest)
    return f"Dot plot of selection rates with their intervals: {listed}."


def _waterfalls(figure: Figure, found: Findings, drivers: Drivers) -> str:
    order = tables.feature_order(drivers)
    panels = [("The gap in decisions", drivers.decisions, drivers.contrast)]
    if drivers.accuracy is not None:
        panels.append(("Accuracy", drivers.accuracy, 0))
    alts = []
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for ax, (title, e, c) in zip(axes, panels, strict=True):
        rows = wording.feature_rows(e, [c], tables.MOST_FEATURES, order)
        values, base = 100 * rows.values[0], 100 * e.base_values[c]
        edges = base + np.append(0, values.cumsum())
        starts, widths = np.append(edges[:-1], base), np.append(values, values.sum())
        y = np.arange(len(widths))
        colors = [_DOWN if value < 0 else _UP for value in values] + [_GREY]
        ax.barh(y, widths, 0.68, starts, color=colors)
        ax.vlines(edges[1:], y[:-1], y[1:], color=_GREY, linewidth=0.6, zorder=0.9)
        ax.axvline(base, color=_GREY, linewidth=0.8, zorder=0.9)
        for row, start, width in zip(y.tolist(), starts, widths, strict=True):
            rightwards = width > 0 or (not width and values.sum() > 0)
            _label(ax, phrases.signed(width / 100), start + width, row, rightwards=rightwards)
        ax.use_sticky_edges = False
        ax.margins(x=0.17)
        ax.set_title(title)
        ax.set_xlabel("Per cent correct" if e.game == "accuracy" else "Percentage points")
        _name_rows(ax, [*rows.names, "Total"])
        parts = zip([*rows.names, "total"], widths / 100, strict=True)
        alts.append(
            f"{title}, in points: {'; '.join(f'{n} {phrases.signed(w)}' for n, w in parts)}."
        )
    figure.set_figheight(0.9 + _ROW * len(y))
    return f"Waterfalls for {phrases.contrast(found, drivers.contrast)}. {' '.join(alts)}"


def _scatter(figure: Figure, drivers: Drivers) -> str:
    assert drivers.accuracy is not None
    e, c = drivers.decisions, drivers.contrast
    x = 100 * drivers.accuracy.values[0]
    y = 100 * e.values[c] * (-1 if e.total[c] < 0 else 1)
    ax = figure.add_subplot()
    ax.axhline(0, color=_GREY, linewidth=0.6, zorder=0)
    ax.axvline(0, color=_GREY, linewidth=0.6, zorder=0)
    ax.scatter(x, y, 28, _DOWN)
    ax.margins(x=0.12, y=0.12)
    if x.sum() > 0:
        ax.axline((0, 0), slope=y.sum() / x.sum(), color=_GREY, linewidth=0.8, linestyle="--")
    ax.set_xlabel("Adds to accuracy, points")
    ax.set_ylabel("Widens the gap, points")
    reach = np.hypot(x / (np.ptp(x) or 1), y / (np.ptp(y) or 1))
    named = np.argsort(-reach, kind="stable")[:_MOST_LABELS]
    _label_apart(ax, [(wording.shorten(e.feature_names[j], 28), x[j], y[j]) for j in named])
    listed = "; ".join(f"{e.feature_names[j]} {x[j]:z.1f} and {y[j]:z.1f}" for j in named)
    return (
        f"Scatter plot of the points that each feature adds to accuracy and to the gap: {listed}."
    )


def _frontier(figure: Figure, found: Alternatives) -> str:
    points = [*found.frontier, found.original]
    gaps = np.array([_limits(point.gap) for point in points])
    accuracies = np.array([_limits(point.accuracy) for point in points])
    x, y = gaps[:, 0], accuracies[:, 0]
    figure.set_figheight(3.0)
    ax = figure.add_subplot()
    ax.hlines(y, gaps[:, 1], gaps[:, 2], color=_PALE, linewidth=1)
    ax.vlines(x, accuracies[:, 1], accuracies[:, 2], color=_PALE, linewidth=1)
    ax.plot(x, y, "o-", color=_DOWN, markersize=4)
    chosen = points.index(found.chosen)
    ax.plot(x[chosen], y[chosen], "D", color=_UP, markersize=7, label="Chosen repair")
    ax.plot(x[-1], y[-1], "s", color=_INK, markersize=6, label="As deployed")
    ax.legend(frameon=False, loc="lower right")
    ax.set_xlim(left=0)
    ax.yaxis.set_major_formatter("{x:g}%")
    ax.set_xlabel("Widest gap in decisions, points")
    ax.set_ylabel("Accuracy")
    listed = "; ".join(f"{gap:.1f} points at {right:.1f}%" for gap, right in zip(x, y, strict=True))
    return f"Line chart of accuracy against the gap, from the tightest repair to none: {listed}."


def _limits(estimate: Estimate) -> Any:
    return 100 * np.array([estimate.value, estimate.low, estimate.high], float)


def _name_rows(ax: Axes, names: list[str]) -> None:
    ax.set_yticks(range(len(names)), [wording.shorten(name, 34) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def _label(ax: Axes, text: str, x: float, y: float, *, rightwards: bool) -> None:
    offset, side = (5, "left") if rightwards else (-5, "right")
    style: dict[str, Any] = {"ha": side, "va": "center_baseline", "size": 8, "in_layout": False}
    backing = {"fc": "white", "lw": 0, "pad": 0.5}
    ax.annotate(text, (x, y), (offset, 0), textcoords="offset points", bbox=backing, **style)


def _label_apart(ax: Axes, labels: list[tuple[str, float, float]]) -> None:
    """Give each point the first corner that is free, or no label if none is."""
    ax.figure.draw_without_rendering()  # type: ignore[union-attr]
    dots = ax.transData.transform([point for _, *point in labels])
    taken = [Bbox([dot, dot]).padded(3) for dot in dots]
    for text, x, y in labels:
        for across, up in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            sides = {"ha": "left" if across > 0 else "right", "va": "bottom" if up > 0 else "top"}
            style: dict[str, Any] = {"size": 8, "in_layout": False, **sides}
            label = ax.annotate(
                text, (x, y), (4 * across, 2 * up), textcoords="offset points", **style
            )
            box = label.get_window_extent()
            if (
                ax.bbox.containsx(box.x0)
                and ax.bbox.containsx(box.x1)
                and not box.count_overlaps(taken)
            ):
                taken.append(box.padded(2))
                break
            label.remove()
