"""The columns that are conditioned on, whatever their dtype, as numbered values."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairness_shap_ext.shapley.problem import Floats

Codes = NDArray[np.int32]

_FEWEST_NAMES = 17
_DISTINCT_SHARE = 0.95
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
_TIMES = ("date", "datetime", "datetime64", "timedelta", "timedelta64")


@dataclass(frozen=True)
class Column:
    """One column of the pool. A gap is a value like any other, and has the last code."""

    name: str
    player: int
    codes: Codes  # (pool,)
    numbers: Floats | None  # ascending, one for each code but the gap's; None for categories
    is_set_aside: bool = False

    @property
    def n_values(self) -> int:
        return int(np.count_nonzero(np.bincount(self.codes)))

    def unless_identifier(self, n_rows: int) -> "Column":
        """Set aside a column that names or counts the first `n_rows`, by making it constant."""
        distinct = np.unique(self.codes[:n_rows])
        if len(distinct) < max(_FEWEST_NAMES, _DISTINCT_SHARE * n_rows):
            return self
        if self.numbers is not None:
            numbers = self.numbers[distinct[distinct < len(self.numbers)]]
            if not np.isfinite(numbers).all() or (np.diff(numbers) != 1).any():
                return self
        return replace(self, codes=np.zeros_like(self.codes), numbers=None, is_set_aside=True)


def read_column(name: str, player: int, values: Any) -> Column:
    series = pd.Series(values)
    numbers = _as_numbers(series)
    try:
        codes, distinct = pd.factorize(
            series if numbers is None else numbers, sort=numbers is not None
        )
    except (TypeError, NotImplementedError):  # lists and the like: every row counts as distinct
        return Column(name, player, np.arange(len(series), dtype=np.int32), None)
    codes = np.where(codes < 0, len(distinct), codes).astype(np.int32)
    return Column(name, player, codes, None if numbers is None else distinct)


def _as_numbers(series: Any) -> Floats | None:
    """Numbers and times as floats, with NaN for a gap; None for anything else."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return None
    known = series.notna().to_numpy()
    present = series[known]
    kind = pd.api.types.infer_dtype(present)
    if kind in _TIMES:
        is_span = kind.startswith("timedelta")
        times = pd.to_timedelta(present) if is_span else pd.to_datetime(present, utc=True)
        present = (times - times.min()).dt.total_seconds()
    elif kind not in _NUMBERS:
        return None
    numbers = np.full(len(series), np.nan)
    numbers[known] = present.to_numpy(np.float64) + 0.0  # which turns -0.0 into 0.0
    return numbers
