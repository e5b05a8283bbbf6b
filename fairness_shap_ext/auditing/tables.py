"""The report's tables, as text that the page and the terminal both lay out."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_ext.auditing import phrases
from fairness_shap_ext.auditing.findings import (
    Alternatives,
    Disparity,
    Drivers,
    Estimate,
    Findings,
    Group,
    Refit,
)
from fairness_shap_ext.auditing.phrases import MISSING, count, percent, signed
from fairness_shap_ext.explanation import wording

MOST_FEATURES, MOST_CONTRASTS = 12, 30


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""  # an interval, or a mark beside a name


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[Cell]]  # a short row's figures are withheld
    is_prose: bool = False


def selection(found: Findings, disparity: Disparity) -> Table:
    def row(group: Group) -> list[Cell]:
        cells = [_name(group, disparity), Cell(count(group.count))]
        if group.selected is None:
            return cells
        return [
            *cells,
            Cell(count(group.selected)),
            _estimate(group.selection_rate, percent),
            _estimate(group.difference, signed),
            _estimate(group.impact_ratio, phrases.ratio),
            _figure(group.p_value, phrases.p_value),
        ]

    rows = "Expected rows" if found.scope.soft_groups else "Rows"
    header = [rows, "Favourable", "Selection rate", "Gap, points", "Impact ratio", "p-value"]
    caption = f"Decisions by {disparity.title}"
    return Table(caption, ["Group", *header], [*map(row, disparity.groups)])


def scores(found: Findings, disparity: Disparity) -> Table:
    """The scores behind the decisions."""
    kind = found.scope.score
    base = next((g.mean_score for g in disparity.groups if g.name == disparity.reference), None)

    def row(group: Group) -> list[Cell]:
        cells = [_name(group, disparity)]
        if group.difference is None and group.name != disparity.reference:
            return cells
        cells.append(_figure(group.difference.value if group.difference else None, signed))
        if group.mean_score is not None and base is not None:
            gap = group.mean_score - base if group.difference else None
            if kind == "probability":
                cells += [Cell(percent(group.mean_score)), _figure(gap, signed)]
            else:
                cells += [Cell(f"{group.mean_score:,.5g}"), _figure(gap, "{:+,.4g}".format)]
        return [*cells, _figure(group.standardized_mean_difference, "{:+z.2f}".format)]

    gap = "Gap in probability, points" if kind == "probability" else "Gap in score"
    own = [f"Mean {kind}", gap] if kind else []
    header = ["Group", "Gap in decisions, points", *own, "Standardised mean difference"]
    caption = f"{'Scores' if kind else 'Size of the gap'} by {disparity.title}"
    return Table(caption, header, [*map(row, disparity.groups)])


def errors(disparity: Disparity) -> Table | None:
    if not any(group.errors for group in disparity.groups):
        return None
    rates = ["Base rate", "Accuracy", "True positive rate", "False positive rate", "Precision"]
    rows = [
        [_name(group, disparity)]
        + [
            _estimate(rate, percent)
            for rate in (vars(group.errors).values() if group.errors else ())
        ]
        for group in disparity.groups
    ]
    return Table(f"Errors by {disparity.title}", ["Group", *rates], rows)


def game_rates(found: Findings) -> Table:
    rows = [
        [Cell(rate.group + phrases.among(rate.stratum)), Cell(count(rate.count))]
        + ([_estimate(rate.rate, percent)] if rate.rate or not rate.count else [])
        for rate in found.game_rates
    ]
    measure = "Correct decisions" if found.scope.game == "equalized_odds" else "Rate"
    return Table(f"The rates that {phrases.game(found)} compares", ["Group", "Rows", measure], rows)


def feature_order(drivers: Drivers) -> list[int]:
    """Those that matter most to the gap or to accuracy, by their part in the gap."""
    sizes = np.abs(drivers.decisions.values[drivers.contrast])
    merit = sizes / (sizes.sum() or 1)
    if drivers.accuracy is not None:
        own = np.abs(drivers.accuracy.values[0])
        merit = np.maximum(merit, own / (own.sum() or 1))
    kept = np.argsort(-merit, kind="stable")[:MOST_FEATURES]
    return sorted(kept.tolist(), key=lambda feature: -sizes[feature])


def features(found: Findings, drivers: Drivers) -> Table:
    order, c = feature_order(drivers), drivers.contrast
    shown = wording.feature_rows(drivers.decisions, [c], MOST_FEATURES, order)
    columns = [[*map(Cell, shown.names), Cell("Total")]]
    header = ["Feature"]
    parts = (
        ("Gap in decisions", drivers.decisions, c, "Share of the gap"),
        ("Gap in probability", drivers.probabilities, c, None),
        ("Accuracy", drivers.accuracy, 0, "Share of accuracy"),
    )
    for title, e, row, share in parts:
        if e is None:
            continue
        values = wording.feature_rows(e, [row], MOST_FEATURES, order).values[0]
        total = float(e.total[row] - e.base_values[row])
        limits = (
            {} if e.interval is None else dict(zip(e.feature_names, e.interval[row], strict=True))
        )
        cells = [
            _estimate(Estimate(value, *limits.get(name, (None, None))), signed)
            for name, value in zip(shown.names, values, strict=True)
        ]
        header.append(f"{title}, points")
        columns.append([*cells, Cell(signed(total))])
        if share:
            header.append(share)
            shares = [v / total if total else None for v in (*values, total)]
            columns.append([_figure(share, "{:z.0%}".format) for share in shares])
    caption = f"Each feature's part: {phrases.contrast(found, c)}"
    return Table(caption, header, [list(row) for row in zip(*columns, strict=True)])


def largest_error(drivers: Drivers) -> float:
    """The Monte Carlo error of any value that `features` lists."""
    c = drivers.contrast
    rows = (drivers.decisions, c), (drivers.probabilities, c), (drivers.accuracy, 0)
    return max(float(e.std_error[row].max()) for e, row in rows if e is not None)


def other_contrasts(found: Findings, drivers: Drivers) -> Table | None:
    e = drivers.decisions
    defined = np.flatnonzero(~np.isnan(e.total)).tolist()
    if len(defined) < 2:
        return None
    rows = []
    for c in sorted(defined, key=lambda c: -abs(e.total[c]))[:MOST_CONTRASTS]:
        largest = np.argsort(-np.abs(e.values[c]), kind="stable")[:3]
        parts = [Cell(e.feature_names[j], signed(e.values[c, j])) for j in largest]
        rows.append([Cell(phrases.contrast(found, c)), Cell(signed(e.total[c])), *parts])
    which = "every gap" if len(rows) == len(defined) else f"the {len(rows)} widest gaps"
    header = ["Comparison", "Gap", "Largest part", "Second", "Third"][: len(rows[0])]
    return Table(f"The largest parts of {which} in decisions, in points", header, rows, True)


def refit(found: Refit) -> Table:
    rows = [
        [Cell(name), Cell(style(c.before)), Cell(style(c.after)), _estimate(c.difference, signed)]
        for name, c, style in (
            ("Gap, points", found.gap, signed),
            ("Accuracy", found.accuracy, percent),
        )
    ]
    header = ["Measure", "With the feature", "Without it", "Change, points"]
    return Table(f"Two refitted copies, on {found.n_held_out:,} held-out rows", header, rows)


def frontier(found: Alternatives) -> Table:
    rows = [
        [
            Cell(
                "None" if point.bound is None else f"Bound of {phrases.points(point.bound)} points",
                "chosen" if point == found.chosen else "as deployed" if point.bound is None else "",
            ),
            _estimate(point.gap, phrases.points),
            _estimate(point.accuracy, percent),
            Cell(percent(point.selection_rate)),
        ]
        for point in (found.original, *found.frontier[::-1])
    ]
    header = ["Repair", "Widest gap, points", "Accuracy", "Selection rate"]
    return Table(f"Repairs on {found.n_held_out:,} held-out rows", header, rows)


def shifts(found: Findings, repairs: Alternatives) -> list[Table]:
    small = {(d.title, g.name) for d in found.disparities for g in d.groups if g.small}
    by_title: dict[str, list[list[Cell]]] = {}
    for shift in repairs.shifts:
        mark = "small" if (shift.title, shift.group) in small else ""
        cells = [Cell(shift.group, mark), Cell(count(shift.count))]
        if rate := shift.selection_rate:
            cells += [_figure(shift.gain, count), _figure(shift.lose, count)]
            cells += [Cell(percent(rate.before)), Cell(percent(rate.after))]
            cells.append(_estimate(rate.difference, signed))
        by_title.setdefault(shift.title, []).append(cells)
    header = ["Group", "Held-out rows", "Gain", "Lose", "Rate now", "Rate after", "Change, points"]
    return [Table(f"Who gains and loses, by {by}", header, rows) for by, rows in by_title.items()]


def as_frame(found: Findings) -> pd.DataFrame:
    records = []
    for disparity in found.disparities:
        for group in disparity.groups:
            own = asdict(group)
            record: dict[str, Any] = {"by": disparity.title, "group": own.pop("name")}
            rates = own.pop("errors") or {}
            for name, figure in (own | rates).items():
                if isinstance(figure, dict):
                    record[name] = figure["value"]
                    record |= {f"{name}_{end}": figure[end] for end in ("low", "high")}
                else:
                    record[name] = np.nan if figure is None else figure
            records.append(record | {"reference": disparity.reference})
    return pd.DataFrame(records)


def as_lines(table: Table) -> Sequence[str]:
    """For a terminal, without the intervals."""
    rows = [table.header]
    for name, *cells in table.rows:
        label = wording.shorten(name.text, 32) + (f" ({name.detail})" if name.detail else "")
        texts = [cell.text.replace(MISSING, "-") for cell in cells]
        rows.append([label, *texts, *["withheld"] * (len(table.header) - len(texts) - 1)])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
    return [wording.shorten(table.caption, 100), lines[0], "-" * len(lines[0]), *lines[1:]]


def _name(group: Group, disparity: Disparity) -> Cell:
    marks = ["reference"] * (group.name == disparity.reference) + ["small"] * group.small
    return Cell(group.name, ", ".join(marks))


def _figure(value: float | None, style: Callable[[float], str]) -> Cell:
    return Cell(MISSING if value is None else style(value))


def _estimate(estimate: Estimate | None, style: Callable[[float], str]) -> Cell:
    return Cell(
        MISSING if estimate is None else style(estimate.value), phrases.span(estimate, style)
    )
