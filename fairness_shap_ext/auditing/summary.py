"""The few plain sentences that open a report. They describe, and never pass judgement."""

import textwrap

from fairness_shap_ext.auditing import phrases, tables
from fairness_shap_ext.auditing.findings import Alternatives, Findings, Gap
from fairness_shap_ext.auditing.phrases import percent, points
from fairness_shap_ext.explanation import wording

SOFT_GROUPS = (
    "Groups are known only as probabilities, so each row counts towards every group in "
    "proportion. The rates are unbiased if those probabilities are calibrated and, among people "
    "with the same probabilities, the decision is unrelated to the true group. Otherwise gaps are "
    "usually understated, and the intervals do not allow for that."
)
_WIDTH, _MOST_NAMED = 100, 3


def opening(found: Findings) -> list[tuple[str, str]]:
    """Each heading, with its sentences."""
    parts = {
        "Decision": _decision(found),
        "Disparity": _disparity(found),
        "Chance": _chance(found),
        "Drivers": _drivers(found),
        "Alternative": _alternative(found),
    }
    return [(heading, " ".join(sentences)) for heading, sentences in parts.items() if sentences]


def as_text(found: Findings) -> str:
    texts = [text for _, text in opening(found)] + [f"Note: {note}" for note in found.notes]
    blocks = [textwrap.fill(wording.shorten(text, 20 * _WIDTH), _WIDTH) for text in texts]
    blocks += ["\n".join(tables.as_lines(tables.selection(found, d))) for d in found.disparities]
    return "\n\n".join(blocks)


def _decision(found: Findings) -> list[str]:
    scope, finest = found.scope, found.disparities[-1]
    unknown = f", of which {finest.n_unknown:,} are of unknown group" if finest.n_unknown else ""
    outcome = f"{scope.outcome} = {scope.favourable}" if scope.outcome else f'"{scope.favourable}"'
    sentences = [
        f"The favourable outcome is {outcome}.",
        f"The decision rule gives it when {scope.decision_rule}.",
        f"The audit covers {scope.n_rows:,} rows{unknown}.",
    ]
    return (
        sentences
        + ["Rates use the sample weights."] * scope.weighted
        + [SOFT_GROUPS] * scope.soft_groups
    )


def _disparity(found: Findings) -> list[str]:
    gap, finest = found.selection_gap, found.disparities[-1]
    groups = {group.name: group for group in finest.groups}
    higher, lower = groups[gap.higher], groups[gap.lower]
    n_small = 0 if higher.small or lower.small else sum(group.small for group in finest.groups)
    opener = (
        f"Setting aside {n_small:,} small group{'s' * (n_small > 1)}, the" if n_small else "The"
    )
    if len(groups) - n_small > 2:
        rates = f"runs from {percent(gap.lower_rate)} for {gap.lower} to"
    else:
        rates = f"is {percent(gap.lower_rate)} for {gap.lower} and"
    ratio = ""
    if gap.higher_rate:
        ratio = f", and an impact ratio of {phrases.ratio(gap.lower_rate / gap.higher_rate)}"
    sentences = [
        f"{opener} rate of favourable decisions {rates} {percent(gap.higher_rate)} for "
        f"{gap.higher}: a gap of {points(gap.size.value)} percentage points{ratio}."
    ]
    if found.scope.score == "probability":
        assert higher.mean_score is not None
        assert lower.mean_score is not None
        difference = higher.mean_score - lower.mean_score
        turned = " the other way" if difference < 0 else ""
        sentences.append(
            f"In mean probability the gap is {points(abs(difference))} points{turned}."
        )
    widest = found.game_gap
    if not phrases.is_plain_parity(found):
        name = phrases.game(found)
        sentences.append(
            f"By {name}, {_widest(widest)}"
            if widest
            else f"No two groups can be compared by {name}."
        )
    elif widest and widest.size.value > gap.size.value + 1e-9:
        sentences.append(f"With small groups counted, {_widest(widest)}")
    if left := [r.group + phrases.among(r.stratum) for r in found.game_rates if r.rate is None]:
        more = f"; and {len(left) - _MOST_NAMED:,} more" if len(left) > _MOST_NAMED else ""
        sentences.append(
            f"Not compared, for having fewer than {found.scope.min_count} rows: "
            f"{'; '.join(left[:_MOST_NAMED])}{more}."
        )
    has_totals = found.drivers or found.alternatives or len(found.disparities) > 1
    if has_totals and any(group.selection_rate is None for group in finest.groups):
        sentences.append(
            "A withheld group still counts in the totals, so subtraction can reveal its outcomes. "
            "Merge it with another before this report goes to anyone who may not see the data."
        )
    return sentences


def _widest(gap: Gap) -> str:
    return (
        f"the widest gap is {points(gap.size.value)} points, between {gap.lower} and "
        f"{gap.higher}{phrases.among(gap.stratum)}."
    )


def _chance(found: Findings) -> list[str]:
    gaps = {"in favourable decisions": found.selection_gap}
    if found.game_gap and not phrases.is_plain_parity(found):
        gaps[f"by {phrases.game(found)}"] = found.game_gap
    return [
        f"The gap of {points(gap.size.value)} points {name} has a "
        f"{phrases.level(found.scope.confidence)} confidence interval of "
        f"{_range(gap)}, so "
        + (
            "sampling noise alone is unlikely to explain it."
            if gap.size.low
            else "these rows cannot tell it from sampling noise."
        )
        for name, gap in gaps.items()
    ]


def _range(gap: Gap) -> str:
    """A limit that rounds to zero must not seem to include it."""
    text = phrases.span(gap.size, points)
    return f"just over {text}" if gap.size.low and text.startswith("0.0 ") else text


def _drivers(found: Findings) -> list[str]:
    drivers = found.drivers
    if drivers is None or drivers.top_feature is None:
        return []
    e, c, name = drivers.decisions, drivers.contrast, drivers.top_feature
    feature = e.feature_names.index(name)
    part, total = abs(e.values[c, feature]), abs(e.total[c])
    offset = ", which other features partly offset" if part > total else ""
    sentences = [
        f"The feature that adds most to the gap of {points(total)} points for "
        f"{phrases.contrast(found, c)} is {name}, with {points(part)} points{offset}."
    ]
    if refit := found.refit:
        sign = 1 if refit.gap.before >= 0 else -1
        turned = " the other way" if sign * refit.gap.after < 0 else ""
        sentences.append(
            f"Refitting a copy of the model without it moved that gap from "
            f"{points(abs(refit.gap.before))} to {points(abs(refit.gap.after))} points{turned}, "
            "and accuracy "
            f"from {percent(refit.accuracy.before)} to {percent(refit.accuracy.after)}."
        )
    return sentences


def _alternative(found: Findings) -> list[str]:
    repairs = found.alternatives
    if repairs is None:
        return [f"The search for an alternative gave none. {found.skipped['alternatives']}"]
    old, new, aim = repairs.original, repairs.chosen, f"{points(repairs.bound)} points"
    if (old.gap, old.accuracy) == (new.gap, new.accuracy) and new.bound == repairs.bound:
        return [
            f"The model's gap was already within {aim} on the rows set aside for fitting a "
            f"repair, so none was made. On the other rows it is {points(old.gap.value)} points."
        ]
    sentences = []
    widest = "gap between groups that are not small" if repairs.unbounded else "gap"
    if new.bound is not None and new.bound > repairs.bound:
        sentences.append(
            f"No repair met the bound of {aim}; the tightest met was {points(new.bound)}."
        )
    sentences.append(
        f"On {repairs.n_held_out:,} held-out rows, a repair that is not given the group moves the "
        f"widest {widest} from {points(old.gap.value)} to {points(new.gap.value)} points, and "
        f"accuracy from {percent(repairs.accuracy.before)} to {percent(repairs.accuracy.after)}."
    )
    if new.gap.value >= old.gap.value:
        sentences.append("So it did not narrow the gap on new rows.")
    elif new.bound is not None and round(new.gap.value, 3) > new.bound:
        sentences.append(
            f"That gap is over the bound of {points(new.bound)} points that it met in fitting."
        )
    return sentences + _who_gains(repairs)


def _who_gains(repairs: Alternatives) -> list[str]:
    finest = [s for s in repairs.shifts if s.title == repairs.shifts[-1].title]
    changes = {s.group: s.selection_rate.difference for s in finest if s.selection_rate}
    ranked = sorted((c.value, g) for g, c in changes.items() if g not in repairs.unbounded)
    if len(ranked) < 2:
        return []
    (least, loser), (most, gainer) = ranked[0], ranked[-1]
    overall = repairs.chosen.selection_rate - repairs.original.selection_rate
    sentences = [
        f"The rate of favourable decisions changes by {phrases.signed(most)} points for {gainer}, "
        f"by {phrases.signed(least)} for {loser}, and by {phrases.signed(overall)} overall."
    ]
    # No bound protects a small group, so it may be the one that pays most.
    losses = [(c.value, g) for g, c in changes.items() if c.value < least and (c.high or 0) < 0]
    if losses:
        loss, group = min(losses)
        sentences.append(f"The small group {group} loses more: {points(-loss)} points.")
    return sentences
