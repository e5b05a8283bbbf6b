"""Read a comma-separated file as text, then convert its columns or say which cell is wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import pandas as pd


@dataclass(frozen=True, eq=False)
class Table:
    """The cells of a file as stripped text, indexed by line number."""

    cells: pd.DataFrame
    path: Path
    layout: str  # The published layout in words, for errors.

    @classmethod
    def read(cls, path: Path, layout: str, names: Sequence[str] | None = None) -> Self:
        """Read `path`, taking the column names from its first line unless `names` is given."""
        table = cls(pd.DataFrame(), path, layout)
        try:
            cells = pd.read_csv(
                path,
                names=names,
                dtype=str,
                na_filter=False,
                skipinitialspace=True,
                skip_blank_lines=False,  # Keeps row numbers in step with line numbers.
            )
        except UnicodeDecodeError as error:
            raise table.error("is not UTF-8 text") from error
        except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
            detail = str(error).strip()
            raise table.error(f"does not split into columns at commas ({detail})") from error
        # pandas turns surplus leading fields into an index, which shifts every column.
        if not isinstance(cells.index, pd.RangeIndex):
            found, expected = cells.index.nlevels + cells.shape[1], cells.shape[1]
            cause = f"{expected} were expected" if names else f"its first line names {expected}"
            raise table.error(f"has rows of {found} fields where {cause}")
        cells.index += 1 if names else 2
        cells.columns = [name.strip().lower() for name in cells.columns]
        cells = cells.loc[:, ~cells.columns.duplicated()].apply(lambda cell: cell.str.strip())
        return replace(table, cells=cells).rows(cells.ne("").any(axis=1))

    def rows(self, keep: pd.Series) -> Self:
        """Return the table of the rows to keep, of which there must be some."""
        if not keep.any():
            raise self.error("has no usable rows")
        return replace(self, cells=self.cells[keep])

    def error(self, problem: str) -> ValueError:
        return ValueError(
            f"{self.path} {problem}. Correct it, or use the file as published: {self.layout}."
        )

    def require(self, name: str, valid: pd.Series, expected: str) -> None:
        """Raise at the first cell of column `name` that is not valid."""
        if not valid.all():
            line = valid.idxmin()
            found = self.cells.at[line, name]
            raise self.error(f"has {found!r} for {name} on line {line:,}; expected {expected}")

    def integers(self, name: str, *, signed: bool = False) -> pd.Series:
        # One decimal zero is how pandas saves a column with gaps; 15.000 could mean 15,000.
        text = self.cells[name].str.removesuffix(".0")
        pattern = "-?[0-9]{1,9}" if signed else "[0-9]{1,9}"
        expected = "a whole number in plain digits" + ("" if signed else ", 0 or more")
        self.require(name, text.str.fullmatch(pattern), expected)
        return text.astype("int64")

    def categories(self, name: str, levels: Sequence[str]) -> pd.Series:
        """Match in any letter case. Fixed levels keep the codes the same from file to file."""
        values = self.cells[name].str.lower().map({level.lower(): level for level in levels})
        self.require(name, values.notna(), f"one of {', '.join(levels)}")
        return values.astype(pd.CategoricalDtype(sorted(levels)))

    def times(self, name: str) -> pd.Series:
        # One format only: 01/02/2013 is ambiguous, and a bare date has lost its hours.
        text = self.cells[name].str.replace("T", " ")
        values = pd.to_datetime(text, format="%Y-%m-%d %H:%M:%S", errors="coerce")
        self.require(name, values.notna(), "a date and time written like 2013-01-31 14:05:00")
        return values
