"""What every kind of table shares: a header to find, and columns to fetch by name."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.cli.errors import InputError
from fairness_shap_ext.inputs.messages import listing

HEAD = 100  # rows, among which the header is sought
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|average|mean):?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"-?[\d.]*\d,(\d{1,2}|\d{4,})|-?0,\d+")


@dataclass(frozen=True)
class Sheet:
    """A table whose columns are fetched one at a time, as text takes much memory."""

    path: Path
    names: list[str]
    fetch: Callable[[int], Any]  # a Series of text, or of the type that the file stores
    is_typed: bool = False  # text is known to be meant as text
    is_continental: bool = False  # a point may separate thousands

    def position(self, name: str, asker: str) -> int:
        """Find a column as it is spelled, or else whatever its letter case and spacing."""
        found = [at for at, own in enumerate(self.names) if own == name]
        key = name_key(name)
        found = found or [at for at, own in enumerate(self.names) if name_key(own) == key]
        if len(found) > 1:
            raise InputError(
                f"{asker} needs the column {name!r}, and {self.path} has {len(found)} of that "
                "name. Rename all but one."
            )
        if not found:
            hint = "Check the name, and that the file has a header."
            if len(self.names) == 1:
                hint = "Check its separators, and that every quote is closed."
            raise InputError(
                f"{asker} needs the column {name!r}, but {self.path} has only "
                f"{listing(self.names)}. {hint}"
            )
        return found[0]


def find_header(head: list[list[str]], keys: set[str]) -> tuple[int, int]:
    """The first row with the most wanted names, or else the first full one; and their count."""
    matches = [len(keys & set(map(name_key, row))) for row in head]
    if any(matches):
        return int(np.argmax(matches)), max(matches)
    filled = np.array([sum(bool(cell.strip()) for cell in row) for row in head])
    return int(np.argmax(2 * filled > filled.max())), 0


def rows_below(path: Path, header: int, filled: NDArray[np.bool_]) -> NDArray[np.intp]:
    rows = np.flatnonzero(filled[header + 1 :]) + header + 1
    if not len(rows):
        raise no_rows(path)
    return rows


def require_no_summary(path: Path, last_row: Sequence[object], fetch: Callable[[int], Any]) -> None:
    texts = ["" if cell is None else str(cell).strip() for cell in last_row]
    position = int(np.argmax([bool(text) for text in texts]))
    first = texts[position]
    # "Average" may also be a grade, which other rows then share.
    if _SUMMARY.fullmatch(first) and (fetch(position) == last_row[position]).sum() == 1:
        raise InputError(
            f"The last row of {path} begins with {first!r}, so it seems to sum up the others and "
            "would be counted as a person. Delete that row."
        )


def has_decimal_commas(rows: Any) -> bool:
    return any(_DECIMAL_COMMA.fullmatch(str(cell).strip()) for row in rows for cell in row)


def name_key(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def no_rows(path: Path) -> InputError:
    return InputError(f"{path} has no rows of data. Pass a table with a header and rows below it.")
