"""CSV in which a spreadsheet finds no formula."""

import csv
import re
import unicodedata

import pandas as pd

_NEGATIVE_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)?")


def as_csv(frame: pd.DataFrame) -> bytes:
    """All text is quoted, since a spreadsheet may also split fields at a semicolon or a tab.

    >>> print(as_csv(pd.DataFrame({"name": ["=1+1", "-5"], "n": [1, 2]})).decode(), end="")
    name,n
    "'=1+1",1
    "-5",2
    """
    columns = [
        column.map(_as_text, na_action="ignore")
        if pd.api.types.infer_dtype(column) == "string"
        else column
        for _, column in frame.items()
    ]
    header = ",".join(name if name.isidentifier() else _quoted(name) for name in frame)
    rows = pd.concat(columns, axis=1).to_csv(
        header=False, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
    )
    return f"{header}\n{rows}".encode()


def _quoted(name: str) -> str:
    return '"' + _as_text(name).replace('"', '""') + '"'


def _as_text(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    start = unicodedata.normalize("NFKC", text).lstrip()[:1]
    is_formula = start in ("=", "+", "-", "@") or text[:1] in ("\t", "\r")
    return f"'{text}" if is_formula and not _NEGATIVE_NUMBER.fullmatch(text) else text
