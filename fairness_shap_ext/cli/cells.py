"""Turn a column's text into numbers, labels or the categories that a model knows."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairness_shap_ext.cli.errors import InputError, say
from fairness_shap_ext.cli.sheet import Sheet
from fairness_shap_ext.inputs.messages import listing

MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
_OR_TEXT = ". If the model reads the column as text, name the column in --text"
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|NAME\?|(NULL|NUM|REF|VALUE|SPILL|CALC)!|#+)")
_ABBREVIATION = re.compile("[A-Z]{2}")
_TRUTHS = {"true": True, "false": False}
_CODE = re.compile(r"\s*0\d+\s*")
_WORD = re.compile(r".*[^\W\deE].*")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?")
_ZONE = re.compile(r":[\d.]+(Z|[-+]\d)")
_OTHER_DATE = re.compile(r"\d{1,4}[-/. ](\d\d?|[^\W\d]{3,9})[-/. ]\d{1,4}( \d\d?:.*)?")
_NUMBER = {
    point: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}([{thousands} '\u2019]\d{{3}})+)([{point}]\d*)?|[{point}]\d+)"
        r"(e[-+]?\d+)?"
    )
    for point, thousands in (".,", ",.")
}
_INVISIBLE = re.compile(r"[\x00\u200b\ufeff]|\x1b\[[\d;]*m")  # the last is a terminal's colour
_NOT_PLAIN = re.compile(r"[^-+.0-9eE]")


def fold(text: str) -> str:
    """What two spellings of one value share."""
    seen = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return " ".join(seen.casefold().split()).removesuffix(".")


def _tidied(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def to_number(text: str, point: str = ".") -> float:
    """The number, true or false that `text` spells with this decimal mark; otherwise NaN.

    >>> to_number("1.234,5", ","), to_number("1.234,5"), to_number("TRUE")
    (1234.5, nan, 1.0)
    """
    text = fold(text).replace("\u2212", "-")
    if not _NUMBER[point].fullmatch(text):
        return float(_TRUTHS.get(text, np.nan))
    return float(re.sub(rf"[^-+\de{point}]", "", text).replace(point, "."))


class Known:
    """Values of any type, to be found by the text that someone typed for them.

    >>> Known([False, True]).find("TRUE"), Known([0, 1]).find("1.0"), Known(["01234"]).find("1234")
    (True, 1, '01234')
    """

    def __init__(self, values: Sequence[Any]) -> None:
        self._exact = {str(value): value for value in values}
        self._alike: dict[str | float, list[Any]] = {}
        for text, value in self._exact.items():
            self._alike.setdefault(self._likeness(text), []).append(value)

    def find(self, text: str) -> Any:
        """The one value that `text` stands for, or None."""
        alike = self._alike.get(self._likeness(text), [])
        return self._exact.get(text, alike[0] if len(alike) == 1 else None)

    @staticmethod
    def _likeness(text: str) -> str | float:
        number = to_number(text)
        return number if abs(number) < 2**53 else fold(text)  # longer codes would round alike


@dataclass(frozen=True)
class Spelling:
    """How a file writes numbers and missing values."""

    decimal: str | None = None
    missing: Collection[str] = MISSING


class Column:
    """One column of a sheet. Each distinct text is read once."""

    def __init__(self, sheet: Sheet, position: int, name: str, spelling: Spelling) -> None:
        self.name = name
        self._sheet, self._spelling = sheet, spelling
        self._stored = sheet.fetch(position)
        self._is_text = pd.api.types.infer_dtype(self._stored) == "string"
        if self._stored.dtype.kind in "biu" and not isinstance(self._stored.dtype, np.dtype):
            self._stored = self._stored.astype(np.float64)  # DuckDB's types for gaps among these

    def numbers(self) -> Any:
        """A Series of finite numbers, with NaN where a cell is missing."""
        if self._stored.dtype.kind == "b":
            return self._stored.astype(np.int64)
        numbers = self._stored
        if numbers.dtype.kind not in "iuf":
            codes, texts = self._distinct()
            numbers = self._spread(codes, self._all_numbers(codes, texts))
        if (infinite := np.isinf(numbers)).any():
            raise self.fault(infinite, "is infinite. Correct it, or leave it empty")
        return numbers.mask(numbers.isin([*map(to_number, self._spelling.missing)]))

    def numbers_or_words(self) -> Any:
        """As `numbers`, but as `labels` where most cells hold letters, as decisions may."""
        glance = self._stored.dropna().head(1_000) if self._is_text else []
        words = sum(bool(_WORD.fullmatch(text)) for text in glance)
        return self.labels() if 2 * words > len(glance) else self.numbers()

    def text(self) -> Any:
        """A Series of the cells as they are written."""
        return self._spread(*self._distinct(keeping=MISSING))

    def tidy_text(self, keeping: Collection[str] = MISSING) -> Any:
        """As `text`, for a model that would take another spelling for a new value."""
        codes, texts = self._distinct(keeping)
        self._require_no_error(codes, texts)
        advice = "name the column in --text if the model was fitted on it as it is"
        if not self._sheet.is_typed:
            self._require_one_spelling(codes, texts, advice)
            for code in np.flatnonzero([text != _tidied(text) for text in texts])[:1]:
                problem = f"has outer spaces or detached accents. Retype it, or {advice}"
                raise self.fault(codes == code, problem)
        return self._spread(codes, texts)

    def labels(self) -> Any:
        """A Series of groups or classes: all booleans, all numbers, or else text."""
        if not self._is_text:
            return self._stored
        codes, written = self._distinct(keeping=self._na_as_a_name())
        self._require_no_error(codes, written)
        texts = list(map(_tidied, written))
        if not self._sheet.is_typed:
            if all(fold(text) in _TRUTHS for text in texts):
                return self._spread(codes, [_TRUTHS[fold(text)] for text in texts])
            if not any(map(_CODE.fullmatch, texts)) and not np.isnan(self._parse(texts)[0]).any():
                return self._spread(codes, self._all_numbers(codes, texts))
        self._require_one_spelling(codes, texts, "rename one if they are meant to differ")
        return self._spread(codes, texts)

    def among(self, known: Sequence[Any]) -> Any:
        """A categorical Series that lists `known` first, and spells the cells as they do."""
        lookup = Known(known)
        codes, texts = self._distinct(keeping={str(value).strip() for value in known})
        self._require_no_error(codes, texts)
        values = [lookup.find(text) for text in texts]
        if values and all(value is None for value in values):
            raise self.fault(
                codes == 0,
                f"is not one of the model's values there, {listing(known)}, and nor is any other "
                "cell. Code the column as it was in fitting",
            )
        are_numbers = not any(isinstance(value, str) for value in known)
        for code in (code for code, value in enumerate(values) if value is None):
            values[code] = texts[code].strip()
            if are_numbers:
                number = to_number(texts[code], self._spelling.decimal or ".")
                if np.isnan(number):
                    raise self.fault(codes == code, f"is not one of {listing(known)}. Correct it")
                values[code] = int(number) if number.is_integer() else number
        listed = {value: code for code, value in enumerate(dict.fromkeys([*known, *values]))}
        if unseen := list(listed)[len(known) :]:
            say(f"warning: the model was not fitted on {listing(unseen)} in column {self.name!r}.")
        recode = np.array([*(listed[value] for value in values), -1])
        return pd.Series(pd.Categorical.from_codes(recode[codes], list(listed)))

    def inferred(self) -> Any:
        """A Series of whatever most cells hold, for a model that does not say what it expects."""
        if not self._is_text or self._sheet.is_typed:
            return self._stored
        codes, texts = self._distinct()
        counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]

        def mostly(flags: Any) -> bool:
            return bool(2 * counts[np.asarray(flags, bool)].sum() > counts.sum())

        if texts and all(fold(text) in _TRUTHS for text in texts):
            return self._spread(codes, [_TRUTHS[fold(text)] for text in texts])
        if any(map(_CODE.fullmatch, texts)):
            return self.tidy_text(keeping=())
        if not texts or mostly(~np.isnan(self._parse(texts)[0])):
            return self._spread(codes, self._all_numbers(codes, texts, _OR_TEXT))
        if not mostly([_ISO_DATE.fullmatch(t) or _OTHER_DATE.fullmatch(t) for t in texts]):
            return self.tidy_text(keeping=())
        iso = [text if _ISO_DATE.fullmatch(text) else None for text in texts]
        has_zones = any(map(_ZONE.search, texts))
        dates = pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=has_zones)
        for code in np.flatnonzero(dates.isna())[:1]:
            raise self.fault(
                codes == code,
                "is not a date written year first, such as 2024-01-31. Write it so, or name the "
                "column in --text if the model reads its dates as text",
            )
        return self._spread(codes, dates)

    def complete(self, values: Any, flag: str) -> Any:
        """Refuse missing values, since no row is ever left out."""
        if (missing := values.isna()).any():
            raise InputError(
                f"{flag} column {self.name!r} has no value in {missing.sum():,} of "
                f"{len(values):,} rows, first in data row {missing.argmax() + 1:,}. "
                "Fill them in, or delete those rows."
            )
        return values

    def fault(self, rows: Any, problem: str) -> InputError:
        row = int(np.argmax(rows))
        cell = str(self._stored.iloc[row])[:80]
        return InputError(f"{cell!r} in column {self.name!r}, data row {row + 1:,}, {problem}.")

    def _na_as_a_name(self) -> Collection[str]:
        """R writes NA for a missing value, and others for North America or Native American."""
        if self._spelling.missing != MISSING:
            return ()
        if self._sheet.is_typed:  # which has its own mark for a missing value
            return ["NA"]
        texts = {text.strip() for text in self._stored.dropna().unique().tolist()}
        if "NA" in texts and any(map(_ABBREVIATION.fullmatch, texts - {"NA"})):
            raise self.fault(
                self._stored.str.strip() == "NA",
                "may be a name or a missing value. Pass --missing '' if it is a name, and "
                "--missing NA if it is not",
            )
        if marks := sorted(texts.intersection(MISSING)):
            say(f"warning: {listing(marks)} in column {self.name!r} is read as missing.")
        return ()

    def _require_no_error(self, codes: NDArray[np.intp], texts: list[str]) -> None:
        for code in np.flatnonzero([bool(_SPREADSHEET_ERROR.fullmatch(t)) for t in texts])[:1]:
            problem = "is a spreadsheet's error. Correct it, or list it in --missing"
            raise self.fault(codes == code, problem)

    def _require_one_spelling(self, codes: NDArray[np.intp], texts: list[str], advice: str) -> None:
        first: dict[str, str] = {}
        for code, text in enumerate(texts):
            if (other := first.setdefault(fold(text), text)) != text:
                problem = f"is another spelling of {other!r}. Spell both one way, or {advice}"
                raise self.fault(codes == code, problem)

    def _distinct(self, keeping: Collection[str] = ()) -> tuple[NDArray[np.intp], list[str]]:
        """Each row's position among the distinct texts, or -1 where it is missing."""
        codes, distinct = pd.factorize(self._stored)
        texts = distinct.tolist()
        if not self._is_text:
            texts = [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in texts]
        markers = {"", *self._spelling.missing} - set(keeping)
        is_missing = np.array([text.strip() in markers for text in texts], bool)
        if not is_missing.any():
            return codes, texts
        recode = np.append(np.where(is_missing, -1, np.cumsum(~is_missing) - 1), -1)
        return recode[codes], [texts[code] for code in np.flatnonzero(~is_missing).tolist()]

    def _parse(self, texts: list[str]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The better reading of the texts, and where the other would be as good and differ."""
        decimal, settled = self._spelling.decimal, np.zeros(len(texts), bool)
        joined = "".join(texts)
        may_be_point = decimal == "." or not (decimal or self._sheet.is_continental)
        if may_be_point and not _NOT_PLAIN.search(joined):
            try:
                return np.array(texts, np.float64), settled
            except ValueError:
                pass  # the slow way finds which text it was
        if decimal or (may_be_point and "," not in joined):
            return np.array([to_number(text, decimal or ".") for text in texts]), settled
        point, comma = (np.array([to_number(text, mark) for text in texts]) for mark in ".,")
        faults = np.isnan(point).sum(), np.isnan(comma).sum()
        if faults[0] == faults[1]:
            return point, (point != comma) & ~np.isnan(point)
        return point if faults[0] < faults[1] else comma, settled

    def _all_numbers(self, codes: NDArray[np.intp], texts: list[str], advice: str = "") -> Any:
        numbers, ambiguous = self._parse(texts)
        for code in np.flatnonzero(~np.isfinite(numbers))[:1]:
            raise self.fault(
                codes == code,
                "is not a number. Write it as a plain number, or list it in --missing if it marks "
                f"a missing value{advice}",
            )
        for code in np.flatnonzero(ambiguous)[:1]:
            raise self.fault(
                codes == code,
                "may have a decimal mark or a thousands separator. Name the decimal mark with "
                "--decimal point or --decimal comma",
            )
        are_whole = (numbers % 1 == 0).all() and (abs(numbers) < 2**53).all()
        return numbers.astype(np.int64) if are_whole else numbers

    @staticmethod
    def _spread(codes: NDArray[np.intp], values: Any) -> Any:
        return pd.Series(values).reindex(codes).reset_index(drop=True)
