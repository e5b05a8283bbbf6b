"""An explanation as tables, for a terminal and for a notebook."""

from __future__ import annotations

import math
import textwrap
from collections import defaultdict
from dataclasses import dataclass, replace
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from fairness_shap_ext.explanation import wording
from fairness_shap_ext.explanation.comparison import Comparison

if TYPE_CHECKING:
    from fairness_shap_ext.explanation.result import FairnessExplanation, GroupRate

_MAX_FEATURES, _MAX_CONTRASTS, _MAX_RATES, _MAX_COMPARED = 15, 6, 16, 3
_WIDTH, _LABEL_WIDTH = 100, 36
_GAP = "   "
_BY_CONTRAST = ("values", "std_error", "total", "base_values", "interval", "total_interval")


@dataclass(frozen=True)
class _Table:
    header: list[str]
    rows: list[list[str]]
    n_labels: int = 1  # leading columns of text; the others hold numbers
    n_sums: int = 0  # trailing rows that are ruled off


@dataclass(frozen=True)
class _Line:
    text: str
    strong: bool = False


_Section = list[_Line | _Table]


def as_text(e: FairnessExplanation | Comparison) -> str:
    """Return plain text, at most 100 columns wide."""
    return "\n\n".join(
        "\n".join(
            _text_table(part) if isinstance(part, _Table) else _text_line(part) for part in section
        )
        for section in _sections(e)
    )


def as_html(e: FairnessExplanation | Comparison) -> str:
    """Return an HTML fragment that takes its colours from the page."""
    sections = "".join(
        '<div style="margin-bottom:0.8em;overflow-x:auto">'
        + "".join(
            _html_table(part) if isinstance(part, _Table) else _html_line(part) for part in section
        )
        + "</div>"
        for section in _sections(e)
    )
    # The classes stop MathJax from typesetting whatever lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{sections}</div>'


def _sections(shown: FairnessExplanation | Comparison) -> list[_Section]:
    if isinstance(shown, Comparison):
        e, games = shown.perturbation, filter(None, (shown, shown.accuracy))
        body = [section for game in games for section in _side_by_side(game)]
    else:
        e, body = shown, [_values(shown), _groups(shown)]
    heading: _Section = [
        _Line(f"{wording.game(e)}: Shapley values", strong=True),
        _Line(f"Output: {e.output}; a rate is the {wording.scale(e)}"),
        _Line(f"Positive label: {e.positive_label}"),
    ]
    if e.decision_rule:
        heading.append(_Line(f"Decision rule: {e.decision_rule}"))
    if e.soft_groups:
        heading.append(_Line(wording.SOFT_GROUPS))
    method: _Section = [_Line(f"Method: {e.method}; evaluations: {e.n_evals:,}")]
    if not e.converged:
        method.append(_Line(wording.NOT_CONVERGED, strong=True))
    return [section for section in (heading, *body, method) if section]


def _side_by_side(r: Comparison) -> list[_Section]:
    """A table for each of the largest contrasts, with the three models as its columns."""
    first, sections = r.original, []
    shown = wording.largest_contrasts(first, range(len(first.contrasts)), _MAX_COMPARED)
    for c in shown:
        fields: dict[str, Any] = {
            field: np.array([getattr(e, field)[c] for e in r.parts.values()])
            for field in _BY_CONTRAST
            if getattr(first, field) is not None
        }
        columns = replace(first, contrasts=[name.capitalize() for name in r.parts], **fields)
        sections.append([_Line(wording.title(first, [c]), strong=True), *_values(columns)])
    if len(shown) < len(first.contrasts):
        count = f"{len(shown)} largest gaps of {len(first.contrasts):,} contrasts"
        sections.append([_Line(f"Showing the {count}; to_frame() has every value.")])
    return sections


def _values(e: FairnessExplanation) -> _Section:
    count = len(e.contrasts)
    shown = wording.largest_contrasts(e, range(count), _MAX_CONTRASTS)
    rows = wording.feature_rows(e, shown, _MAX_FEATURES)
    sums = {"Base value": e.base_values} if np.nan_to_num(e.base_values[shown]).any() else {}
    sums["Total"] = e.total
    columns = [[*rows.names, *sums]]
    for position, c in enumerate(shown):
        values, errors = rows.values[position], rows.errors[position]
        cells = [wording.number(v, rows.decimals) for v in values]
        cells += [
            wording.number(v[c], rows.decimals, signed=not e.base_values[c]) for v in sums.values()
        ]
        brackets = [
            f" ({wording.number(error, rows.decimals, signed=False)})" if error > 0 else ""
            for error in np.pad(errors, (0, len(sums)))
        ]
        cells = _joined(cells, brackets)
        if rows.intervals is not None and e.total_interval is not None:
            ends = [*rows.intervals[position], *[[np.nan] * 2] * (len(sums) - 1)]
            ends.append(e.total_interval[c])
            signs = [True] * len(values) + [not e.base_values[c]] * len(sums)
            cells = _joined(cells, [*map(_interval, ends, [rows.decimals] * len(ends), signs)])
        columns.append(cells)
    header = ["Feature", *(e.contrasts[c] for c in shown)]
    body = [list(row) for row in zip(*columns, strict=True)]
    section: _Section = [_Table(header, body, n_sums=len(sums))]

    if (e.std_error[shown] > 0).any():
        kind = "brackets" if e.interval is None else "round brackets"
        section.append(_Line(f"Monte Carlo standard errors are in {kind}."))
    elif not np.isnan(e.total[shown]).all():
        errors_of = "Standard" if e.interval is None else "Monte Carlo standard"
        section.append(_Line(f"{errors_of} errors are 0."))
    if e.interval is not None:
        section.append(_Line(f"In square brackets: {wording.intervals(e)}."))
    if undefined := np.isnan(e.total).sum():
        section.append(_Line(f"{wording.UNDEFINED}: {undefined:,} of {count:,} contrasts."))
    if len(shown) < count:
        section.append(_Line(f"Showing the {len(shown)} largest gaps of {count:,} contrasts."))
    if len(shown) < count or len(rows.names) < len(e.feature_names):
        section.append(_Line("to_frame() has every value."))
    return section


def _joined(cells: list[str], suffixes: list[str]) -> list[str]:
    """Padded so that the values line up whether or not anything follows them."""
    room = max(map(len, suffixes))
    return [cell + suffix.ljust(room) for cell, suffix in zip(cells, suffixes, strict=True)]


def _interval(ends: Any, places: int, signed: bool) -> str:
    if np.isnan(ends).any():
        return ""
    return f" [{', '.join(wording.number(end, places, signed=signed) for end in ends)}]"


def _groups(e: FairnessExplanation) -> _Section:
    section: _Section = []
    rates = _extreme_rates(e.rates)
    places = wording.decimals(np.array([[r.rate or 0.0] for r in rates]))
    if rates:
        skip = 0 if any(r.stratum for r in rates) else 1
        body = [[r.stratum, r.group, f"{r.size:,}", _rate(r.rate, places)][skip:] for r in rates]
        header = ["Stratum", "Group", "Expected rows" if e.soft_groups else "Rows", "Rate"]
        section.append(_Table(header[skip:], body, 2 - skip))
    if len(rates) < len(e.rates):
        section.append(
            _Line(f"Showing the {len(rates)} most extreme of {len(e.rates):,}; .rates has all.")
        )
    if not math.isnan(e.largest_gap):
        within = " of one stratum" if any(r.stratum for r in rates) else ""
        section.append(
            _Line(f"Largest gap between two groups{within}: {_rate(e.largest_gap, places)}")
        )
    if e.n_unknown:
        section.append(_Line(f"Rows left out for an unknown group or control: {e.n_unknown:,}"))
    return section


def _rate(rate: float | None, places: int) -> str:
    return wording.number(math.nan if rate is None else rate, places, signed=False)


def _extreme_rates(rates: list[GroupRate]) -> list[GroupRate]:
    """Keep those furthest from the middle of their stratum, so the largest gap can be seen."""
    strata = defaultdict(list)
    for r in rates:
        if r.rate is not None:
            strata[r.stratum].append(r.rate)
    middle = {stratum: (min(found) + max(found)) / 2 for stratum, found in strata.items()}
    distance = [-1 if r.rate is None else abs(r.rate - middle[r.stratum]) for r in rates]
    # Each distinct rate comes before any tie, or many groups at 0 would crowd out the one at 1.
    first = {(r.stratum, r.rate): i for i, r in reversed(list(enumerate(rates)))}
    ties = [first[r.stratum, r.rate] != i for i, r in enumerate(rates)]
    ranked = sorted(range(len(rates)), key=lambda i: (ties[i], -distance[i]))
    return [rates[i] for i in sorted(ranked[:_MAX_RATES])]


def _text_line(line: _Line) -> str:
    return textwrap.fill(wording.shorten(line.text, 3 * _WIDTH), _WIDTH, subsequent_indent="  ")


def _text_table(table: _Table) -> str:
    """Lay columns out in as many blocks as the width needs, each with the row labels."""
    n_numbers = len(table.header) - table.n_labels
    # Headings wrap, where pandas would make each column as wide as its contrast's name.
    heading_width = 28 if n_numbers <= 2 else 18
    headings = [
        textwrap.wrap(wording.shorten(name, 5 * heading_width), heading_width)
        for name in table.header
    ]
    depth = max(map(len, headings))
    columns = []
    for j, heading in enumerate(headings):
        cells = [""] * (depth - len(heading)) + heading
        cells += [wording.shorten(row[j], _LABEL_WIDTH) for row in table.rows]
        width = max(map(len, cells))
        cells = [cell.ljust(width) if j < table.n_labels else cell.rjust(width) for cell in cells]
        if table.n_sums:
            cells.insert(-table.n_sums, "-" * width)
        cells.insert(depth, "-" * width)
        columns.append(cells)

    labels = columns[: table.n_labels]
    blocks = [list(labels)]
    for column in columns[table.n_labels :]:
        if len(_GAP.join(cells[0] for cells in [*blocks[-1], column])) > _WIDTH:
            blocks.append(list(labels))
        blocks[-1].append(column)
    return "\n\n".join(
        "\n".join(line for row in zip(*block, strict=True) if (line := _GAP.join(row).rstrip()))
        for block in blocks
    )


def _html_line(line: _Line) -> str:
    text = escape(line.text)
    return f"<div><strong>{text}</strong></div>" if line.strong else f"<div>{text}</div>"


def _html_table(table: _Table) -> str:
    def row(cells: list[str], tag: str, style: str = "") -> str:
        # Fixed-width digits keep the padding of the numbers meaningful.
        number = "right" if tag == "th" else "right;white-space:pre;font-family:monospace"
        inner = "".join(
            f'<{tag} style="padding:0.2em 0.7em;'
            f'text-align:{"left" if j < table.n_labels else number}">{escape(cell)}</{tag}>'
            for j, cell in enumerate(cells)
        )
        return f'<tr style="{style}">{inner}</tr>' if style else f"<tr>{inner}</tr>"

    split = len(table.rows) - table.n_sums
    head = row(table.header, "th", "border-bottom:1px solid")
    body = [row(cells, "td") for cells in table.rows[:split]]
    body += [
        row(cells, "td", "border-top:1px solid;font-weight:bold") for cells in table.rows[split:]
    ]
    return (
        '<table style="border-collapse:collapse;margin:0 0 0.4em">'
        f"<thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"
    )
