"""How figures read: rates in per cent, and differences between rates in points."""

from collections.abc import Callable

from fairness_shap_ext.auditing.findings import Estimate, Findings
from fairness_shap_ext.explanation import wording

MISSING = "\N{EN DASH}"


def percent(rate: float) -> str:
    return f"{100 * rate:.1f}%"


def points(difference: float) -> str:
    return f"{100 * difference:z.1f}"


def signed(difference: float) -> str:
    text = f"{100 * difference:+z.1f}"
    return "0.0" if text == "+0.0" else text


def ratio(value: float) -> str:
    """Three places, so that 0.796 is not taken for four fifths."""
    return f"{value:.3f}"


def count(rows: float) -> str:
    return f"{rows:,.0f}"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def level(share: float) -> str:
    return f"{100 * share:.6g}%"


def span(estimate: Estimate | None, style: Callable[[float], str]) -> str:
    if estimate is None or estimate.low is None or estimate.high is None:
        return ""
    return f"{style(estimate.low).removesuffix('%')} to {style(estimate.high)}"


def game(found: Findings) -> str:
    name = found.scope.game
    return wording.GAMES[name].lower() if name in wording.GAMES else name


def among(stratum: str) -> str:
    return f" among {stratum}" if stratum else ""


def contrast(found: Findings, position: int) -> str:
    """Contrasts are each group against the reference, stratum by stratum."""
    disparity = found.disparities[-1]
    others = [group.name for group in disparity.groups if group.name != disparity.reference]
    stratum, group = divmod(position, len(others))
    where = among(found.game_rates[stratum * len(disparity.groups)].stratum)
    return f"{others[group]} against {disparity.reference}{where}"


def is_plain_parity(found: Findings) -> bool:
    """Whether the game compares just the selection rates."""
    is_whole = not any(rate.stratum for rate in found.game_rates)
    return is_whole and found.scope.game == "demographic_parity"
