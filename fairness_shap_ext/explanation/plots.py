"""Waterfall and bar plots of an explanation."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from numpy.typing import NDArray

from fairness_shap_ext.explanation import wording
from fairness_shap_ext.inputs.messages import listing

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes

    from fairness_shap_ext.explanation.result import FairnessExplanation

# Okabe and Ito's palette. Contrasts avoid the two colours that mean a sign.
_UP, _DOWN, _TOTAL = "#D55E00", "#0072B2", "#777777"
_CONTRAST_COLORS = ("#E69F00", "#56B4E9", "#007A59")
_MAX_CONTRASTS = 10
_PLOT_INCHES = 5.5  # the width of a new figure's axes, without their labels
_CHAR_INCHES = 0.6 / 72  # a character's width for each point of font size, roughly
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


class _Bars(NamedTuple):
    y: NDArray[np.float64]
    starts: NDArray[np.float64]
    widths: NDArray[np.float64]
    reach: NDArray[np.float64]  # (bars, 2): how far each error bar runs down and up; 0 for none


def plot(
    e: FairnessExplanation,
    contrast: int | str | None = None,
    *,
    kind: str | None = None,
    max_features: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """Draw `e`; see `FairnessExplanation.plot`."""
    if kind not in (None, "waterfall", "bar"):
        raise ValueError(f"kind is {kind!r}. Pass 'waterfall', 'bar' or None.")
    _check_max_features(max_features)
    chosen = list(range(len(e.contrasts))) if contrast is None else [contrast_position(e, contrast)]
    if kind == "waterfall" and len(chosen) != 1:
        raise ValueError(
            f"A waterfall shows one contrast but there are {len(chosen):,}. "
            f"Pass kind='bar', or as contrast {_choices(e)}."
        )
    if kind != "bar" and len(chosen) == 1:
        drawn = ax or _new_axes(min(len(e.feature_names), max_features + 1) + 1, row_inches=0.3)
        waterfall(e, chosen[0], drawn, max_features=max_features)
    else:
        drawn = _bar_plot(e, chosen, ax, max_features)
    if ax is None:
        _fit_figure(drawn)
    return drawn


def waterfall(
    e: FairnessExplanation,
    contrast: int,
    ax: Axes,
    *,
    order: Sequence[str] | None = None,
    title: str | None = None,
    max_features: int = 15,
) -> Axes:
    """Draw bars that run from one contrast's base value to its total, then the total.

    Parameters
    ----------
    e : FairnessExplanation
    contrast : int
        The position of the contrast.
    ax : matplotlib.axes.Axes
    order : sequence of str, optional
        Feature names from the top down; default largest first. Those left out are summed.
        Panels with the same features and order have the same rows, so they can share a y axis.
    title : str, optional
        A short title for one panel of several. It replaces the game and the contrast, and leaves
        `wording.caption` to the figure.
    max_features : int
        Features beyond this many are summed into one bar.
    """
    contrast = contrast_position(e, contrast)
    _check_max_features(max_features)
    rows = wording.feature_rows(e, [contrast], max_features, _feature_positions(e, order))
    names = [*rows.names, "Total"]
    base, total = e.base_values[contrast], e.total[contrast]
    values, reach = rows.values[0], _reach(e, [contrast], rows, n_sums=1)[0]
    if np.isnan(total):
        _say_undefined(ax)
    else:
        edges = base + np.append(0, np.cumsum(values))
        y = np.arange(len(names), dtype=float)
        bars = _Bars(y, np.append(edges[:-1], base), np.append(values, total - base), reach)
        labels = [wording.number(value, rows.decimals) for value in values]
        labels.append(wording.number(total, rows.decimals, signed=not base))
        _draw_bars(ax, bars, [*_sign_colors(values), _TOTAL])
        # The backing keeps the base line from striking through a label.
        _label_tips(ax, bars, labels, bbox={"fc": ax.get_facecolor(), "lw": 0, "pad": 0.5})
        ax.vlines(edges[1:], y[:-1], y[1:], color=_TOTAL, linewidth=0.6, zorder=0.9)
        ax.axvline(base, color=_TOTAL, linewidth=0.8, zorder=0.9)
        if base:
            text = f"base value {wording.number(base, rows.decimals, signed=False)}"
            _write(ax, text, base, -0.75, rightwards=base < (edges.min() + edges.max()) / 2)
    _label_axes(ax, e, names, wording.title(e, [contrast]) if title is None else title)
    if title is None:
        _write_notes(ax, wording.caption(e, error_bars=bool(reach.any())))
    elif not e.converged:
        _write_notes(ax, ["Not converged"])
    return ax


def _bar_plot(e: FairnessExplanation, chosen: list[int], ax: Axes | None, limit: int) -> Axes:
    defined = [c for c in chosen if not np.isnan(e.total[c])]
    shown = wording.largest_contrasts(e, defined, _MAX_CONTRASTS)
    rows = wording.feature_rows(e, shown, limit)
    sums = {"Base value": e.base_values[shown]} if e.base_values[shown].any() else {}
    sums["Total"] = e.total[shown]
    names = [*rows.names, *sums]
    values = np.column_stack([rows.values, *sums.values()])
    reach = _reach(e, shown, rows, len(sums))
    labels = [[wording.number(value, rows.decimals) for value in row] for row in values]
    contrasts = [e.contrasts[c] for c in shown]

    if len(shown) > len(_CONTRAST_COLORS):
        inches = len(shown) * (2 * max(map(_inches, labels)) + 0.1)
        ax = ax or _new_axes(len(names), row_inches=0.3, plot_inches=inches)
        size = _points("small") * np.clip(_width(ax) / inches, 0.5, 1)
        # Sums appear only as numbers: their bars would dwarf the rest of a narrow column.
        values[:, len(rows.names) :] *= 0
        reach[:, len(rows.names) :] = 0
        _draw_columns(ax, contrasts, values, reach, labels, size)
    else:
        ax = ax or _new_axes(len(names), row_inches=max(0.3, 0.19 * len(shown)))
        colors = [color for color in _CONTRAST_COLORS[: len(shown)] for _ in names]
        if len(shown) == 1:
            colors = _sign_colors(rows.values[0]) + [_TOTAL] * len(sums)
        if shown:
            _draw_grouped(ax, values, reach, labels, colors)
        else:
            _say_undefined(ax)
        if len(shown) > 1:
            _draw_legend(ax, contrasts)
    for row in range(0, len(names), 2):
        ax.axhspan(row - 0.5, row + 0.5, color=_TOTAL, alpha=0.08, linewidth=0, zorder=0)

    notes = wording.caption(e, error_bars=bool(reach.any()))
    if len(shown) < len(defined):
        notes.append(f"Showing the {len(shown)} largest gaps of {len(chosen):,} contrasts")
    if undefined := [e.contrasts[c] for c in chosen if np.isnan(e.total[c])]:
        notes.append(f"{wording.UNDEFINED}: {listing(undefined, 2)}")
    _label_axes(ax, e, names, wording.title(e, shown or chosen))
    _write_notes(ax, notes)
    return ax


def _draw_grouped(
    ax: Axes,
    values: NDArray[np.float64],  # (contrasts, rows), as are labels and the first axes of reach
    reach: NDArray[np.float64],
    labels: list[list[str]],
    colors: list[str],
) -> None:
    count, n_rows = values.shape
    height = 0.84 / count
    y = np.arange(n_rows) + height * (np.arange(count)[:, None] - (count - 1) / 2)
    bars = _Bars(y.ravel(), np.zeros(values.size), values.ravel(), reach.reshape(-1, 2))
    _draw_bars(ax, bars, colors, 0.9 * height)
    _label_tips(ax, bars, [label for row in labels for label in row])
    ax.axvline(0, color=_TOTAL, linewidth=0.8)


def _draw_legend(ax: Axes, contrasts: list[str]) -> None:
    handles = [Patch(color=color) for color in _CONTRAST_COLORS[: len(contrasts)]]
    # Named afterwards, as the legend would drop or typeset some users' names.
    blank = [""] * len(contrasts)
    legend = ax.legend(handles, blank, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text, name in zip(legend.get_texts(), contrasts, strict=True):
        text.set(text=wording.wrap(name, 26, lines=4), fontsize="small", **_LITERAL)


def _draw_columns(
    ax: Axes,
    contrasts: list[str],
    values: NDArray[np.float64],
    reach: NDArray[np.float64],
    labels: list[list[str]],
    size: float,
) -> None:
    """Give each contrast a column on a common scale, where colours would be too many to match."""
    step = 2.15 * ((np.abs(values) + reach.max(axis=-1)).max() or 1)
    zeros, y = step * np.arange(len(values)), np.arange(values.shape[1], dtype=float)
    for zero, row, spread, texts in zip(zeros, values, reach, labels, strict=True):
        _draw_bars(ax, _Bars(y, np.full_like(y, zero), row, spread), _sign_colors(row))
        ax.axvline(zero, color=_TOTAL, linewidth=0.8)
        # Across the zero line from its bar, a label stays clear of the next column.
        places = zero - np.copysign(np.maximum(spread.max(axis=1) - np.abs(row), 0), row)
        for text, x, at, negative in zip(texts, places, y, np.signbit(row), strict=True):
            _write(ax, text, x, at, rightwards=negative, fontsize=size)
    ax.set_xlim(-step / 2, zeros[-1] + step / 2)
    ax.tick_params(axis="x", length=0, labeltop=True, labelbottom=False)
    headings = [wording.wrap(name, 16, lines=6) for name in contrasts]
    ax.set_xticks(zeros, headings, fontsize=size, **_LITERAL)


def _draw_bars(ax: Axes, bars: _Bars, colors: list[str], height: float = 0.7) -> None:
    y, starts, widths, reach = bars
    ax.barh(y, widths, height, starts, color=colors, linewidth=0)
    if (known := reach.any(axis=1)).any():
        x, ink = (starts + widths)[known], plt.rcParams["text.color"]
        spread = reach[known].T
        ax.errorbar(x, y[known], xerr=spread, fmt="none", c=ink, lw=0.7, capsize=1.5, mew=0.5)


def _label_tips(ax: Axes, bars: _Bars, labels: list[str], **style: Any) -> None:
    """Write each label beyond its bar and error bar, and widen the axis to hold it."""
    y, starts, widths, reach = bars
    signs = np.where(widths < 0, -1, 1)
    low, high = starts + widths - reach[:, 0], starts + widths + reach[:, 1]
    tips = np.where(widths < 0, low, high)
    for label, x, at, sign in zip(labels, tips, y, signs, strict=True):
        _write(ax, label, x, at, rightwards=sign > 0, **style)
    inches = 0.8 * _width(ax)  # a layout engine may yet narrow the axes
    share = min(_inches(labels) / inches, 0.35)
    span = np.ptp([starts, low, high]) or 1
    ends = tips + signs * span * share / (1 - 2 * share)
    # Data limits, unlike set_xlim, add up over panels that share the axis.
    ax.update_datalim(np.column_stack([ends, y]))
    ax.use_sticky_edges = False
    ax.margins(x=0.02)
    ax.locator_params(axis="x", nbins=max(int(inches * 1.5), 2))


def _label_axes(ax: Axes, e: FairnessExplanation, names: list[str], title: str) -> None:
    ax.set_yticks(range(len(names)), [wording.wrap(name, 30) for name in names], **_LITERAL)
    for label in ax.get_yticklabels():
        if "\n" in label.get_text():
            label.set(fontsize="x-small", linespacing=1.0)
    ax.yaxis.get_major_ticks()[-1].label1.set_fontweight("bold")
    ax.set_ylim(len(names) - 0.4, -1.1)
    ax.tick_params(axis="y", length=0)
    ax.spines[["left", "top", "right"]].set_visible(False)
    ax.set_title(wording.wrap(title, _chars(ax, "large"), lines=4), **_LITERAL)
    scale = wording.scale(e)
    measure = scale.capitalize() if e.game == "accuracy" else f"Difference in {scale}"
    ax.set_xlabel(wording.wrap(measure, _chars(ax, "medium"), lines=4))


def _write_notes(ax: Axes, notes: list[str]) -> None:
    text = "\n".join(wording.wrap(note, _chars(ax, "small"), lines=4) for note in notes)
    style: dict[str, Any] = {"fontsize": "small", "ha": "center", "va": "top", **_LITERAL}
    ax.annotate(text, (0.5, 0), (0, -5), ax.xaxis.label, "offset points", **style)


def _write(ax: Axes, text: str, x: float, y: float, *, rightwards: bool, **style: Any) -> None:
    offset, side = (3, "left") if rightwards else (-3, "right")
    style = {"fontsize": "small", "ha": side, "va": "center_baseline", "in_layout": False, **style}
    ax.annotate(text, (x, y), (offset, 0), textcoords="offset points", **style)


def _say_undefined(ax: Axes) -> None:
    ax.text(0.5, 0.5, wording.UNDEFINED, transform=ax.transAxes, ha="center", va="center")
    ax.tick_params(axis="x", bottom=False, labelbottom=False)


def _new_axes(n_rows: int, row_inches: float, plot_inches: float = _PLOT_INCHES) -> Axes:
    """Open a figure that the axes fill; `_fit_figure` adds room for the text around them."""
    size = (max(plot_inches, _PLOT_INCHES), row_inches * (n_rows + 1))
    figure = plt.figure(figsize=size, layout="none")
    figure.subplots_adjust(left=0, right=1, bottom=0, top=1)
    return figure.add_subplot()


def _fit_figure(ax: Axes) -> None:
    """Grow the figure around the axes; a layout engine would squeeze them for long names."""
    figure, text, inner = ax.get_figure(root=True), ax.get_tightbbox(), ax.bbox.frozen()
    if figure is not None and text is not None:
        outer = text.padded(0.12 * figure.dpi)
        figure.set_size_inches(outer.width / figure.dpi, outer.height / figure.dpi)
        figure.subplots_adjust(*((inner.get_points() - outer.p0) / outer.size).ravel())


def _reach(
    e: FairnessExplanation, contrasts: list[int], rows: wording.Rows, n_sums: int
) -> NDArray[np.float64]:
    """(contrasts, rows and sums, 2): the intervals if there are any, or else Monte Carlo's."""
    reach = np.zeros((len(contrasts), len(rows.names) + n_sums, 2))
    if rows.intervals is None or e.total_interval is None:
        reach[:, :-n_sums] = wording.Z_95 * rows.errors[..., None]
    else:
        reach[:, :-n_sums] = rows.intervals - rows.values[..., None]
        reach[:, -1] = e.total_interval[contrasts] - e.total[contrasts, None]
    return np.abs(np.nan_to_num(reach))


def _sign_colors(values: NDArray[np.float64]) -> list[str]:
    return [_DOWN if value < 0 else _UP for value in values]


def _width(ax: Axes) -> float:
    return ax.bbox.width / ax.figure.dpi


def _points(size: str) -> float:
    return FontProperties(size=size).get_size_in_points()


def _chars(ax: Axes, size: str) -> int:
    """Estimate how many characters span the axes."""
    return max(int(_width(ax) / _points(size) / _CHAR_INCHES), 20)


def _inches(labels: list[str]) -> float:
    """Estimate the room that the longest value label needs."""
    return (max(map(len, labels)) + 1) * _points("small") * _CHAR_INCHES


def contrast_position(e: FairnessExplanation, contrast: int | str) -> int:
    count = len(e.contrasts)
    if isinstance(contrast, str) and contrast in e.contrasts:
        return e.contrasts.index(contrast)
    if _is_integer(contrast) and -count <= int(contrast) < count:
        return int(contrast) % count
    raise ValueError(f"contrast is {contrast!r}. Pass {_choices(e)}.")


def _feature_positions(e: FairnessExplanation, order: Sequence[str] | None) -> list[int] | None:
    if order is None:
        return None
    if unknown := [name for name in order if name not in e.feature_names]:
        choices = listing(e.feature_names)
        raise ValueError(f"order holds {listing(unknown)}. Choose from {choices}.")
    return [e.feature_names.index(name) for name in dict.fromkeys(order)]


def _check_max_features(max_features: int) -> None:
    if not _is_integer(max_features) or max_features < 1:
        raise ValueError(f"max_features is {max_features!r}. Pass a whole number, 1 or more.")


def _is_integer(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _choices(e: FairnessExplanation) -> str:
    return f"a position from 0 to {len(e.contrasts) - 1} or one of {listing(e.contrasts)}"
