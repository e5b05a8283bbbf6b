"""Wording that error messages share."""

import inspect
import threading
import warnings
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

# Warning filters and matplotlib's style belong to the whole process. Two threads that each save,
# change and restore them would leave one's changes behind, so whoever changes them holds this.
SETTINGS_LOCK = threading.RLock()


def listing(items: Iterable[Any], limit: int = 20) -> str:
    """Quote the first few items, and count the rest."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def warn(message: str) -> None:
    """Warn at the line that called into the library, however deep the call has gone."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("fairness_shap_ext."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def require_choice(argument: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{argument}={value!r} is not known. Choose from {listing(choices)}.")


def require_number(
    argument: str, value: Any, low: float, high: float = float("inf"), *, whole: bool = False
) -> None:
    """Refuse anything but a number from `low` to `high`, both included."""
    expected = "a whole number" if whole else "a number"
    expected += f" of at least {low:g}" if high == float("inf") else f" from {low:g} to {high:g}"
    if isinstance(value, bool) or not isinstance(value, Integral if whole else Real):
        raise TypeError(f"{argument}={value!r} is a {type(value).__name__}. Pass {expected}.")
    if not low <= float(value) <= high:
        raise ValueError(f"{argument}={value!r} is out of range. Pass {expected}.")
