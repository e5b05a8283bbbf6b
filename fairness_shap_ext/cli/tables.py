"""Find the table in a CSV, TSV, Parquet or Excel file. `cells` says what its text means."""

import csv
import glob
import io
import re
import shutil
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np

from fairness_shap_ext.cli.errors import InputError, first_line
from fairness_shap_ext.cli.files import WORKBOOKS
from fairness_shap_ext.cli.sheet import (
    HEAD,
    Sheet,
    find_header,
    has_decimal_commas,
    name_key,
    no_rows,
    require_no_summary,
    rows_below,
)
from fairness_shap_ext.cli.workbooks import open_workbook

MAX_PARQUET_CELLS = 1_000_000_000
MAX_COLUMNS, MAX_ROW_BYTES = 16_384, 2_000_000  # of a text table
_PARQUET = (".parquet", ".pq")
_END = "\x1fend"  # DuckDB drops all that follows an unclosed quote, and so this last row too
_FOR_RAGGED_ROWS = (
    "Quote any value that holds the separator, complete the row, or delete it if it is a note."
)
_OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",  # or it would spill people's rows into the working folder
}


def open_table(
    path: Path,
    wanted: Collection[str],
    *,
    sheet: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> Sheet:
    """Open a table, whose header is the row that holds most of the `wanted` names."""
    suffix = path.suffix.lower()
    keys = set(map(name_key, wanted))
    if suffix in WORKBOOKS:
        return open_workbook(path, keys, sheet, decimal)
    if sheet is not None:
        raise InputError(f"--sheet is for workbooks, and {path} is not one. Leave it out.")
    database = duckdb.connect(config=_OFFLINE)
    database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    try:
        if suffix in _PARQUET:
            return _open_parquet(database, path)
        return _open_text(database, path, keys, encoding)
    except (duckdb.Error, UnicodeDecodeError) as error:  # DuckDB's message may quote any bytes
        if suffix in _PARQUET:
            raise _damaged(path, error) from error
        if found := re.search(r"Line: (\d+).*Number of Columns", str(error), re.DOTALL):
            raise InputError(
                f"Line {found[1]} of {path} has more fields than the header. {_FOR_RAGGED_ROWS}"
            ) from error
        raise InputError(
            f"{path} cannot be read as CSV. Check that every quote is closed, that a quote inside "
            "a quoted value is doubled, and that no row is over 2 MB."
        ) from error


def _open_parquet(database: duckdb.DuckDBPyConnection, path: Path) -> Sheet:
    # DuckDB reads a name as a pattern, and its folders as columns.
    rows = database.read_parquet(glob.escape(str(path.resolve())), hive_partitioning=False)
    n_rows, width = rows.shape
    if not n_rows:
        raise no_rows(path)
    if n_rows * width > MAX_PARQUET_CELLS:
        raise InputError(
            f"{path} has {n_rows * width:,} cells; the limit is {MAX_PARQUET_CELLS:,}. "
            "Pass fewer rows or columns."
        )

    def fetch(position: int) -> Any:
        try:
            return _fetch(rows, position)
        except (duckdb.Error, UnicodeDecodeError) as error:
            raise _damaged(path, error) from error

    return Sheet(path, rows.columns, fetch, is_typed=True)


def _open_text(
    database: duckdb.DuckDBPyConnection, path: Path, keys: set[str], encoding: str
) -> Sheet:
    # A private copy gives DuckDB one encoding, one line end and a name that means nothing to it.
    with TemporaryDirectory() as folder:
        copy = Path(folder, "table.csv")
        try:
            with path.open(encoding=encoding) as source, copy.open("w", encoding="utf-8") as out:
                out.write(start := source.read(MAX_ROW_BYTES).removeprefix("\ufeff"))
                separator, widest = _layout(path, start, keys)
                shutil.copyfileobj(source, out)
                out.write(f"\n{_END}\n")
        except UnicodeError as error:
            raise InputError(
                f"{path} is not {encoding} text. Save it as CSV UTF-8, or name its encoding: "
                "--encoding cp1252 for Excel's plain CSV in the West, utf-16 for its Unicode text."
            ) from error
        database.read_csv(
            glob.escape(str(copy)),
            auto_detect=False,
            header=False,
            delimiter=separator,
            columns={f"c{position}": "VARCHAR" for position in range(widest + 1)},
            quotechar='"',
            escapechar='"',
            max_line_size=MAX_ROW_BYTES,
            null_padding=True,  # titles are short rows, and only their absent fields are null:
            na_values=["\x1f\x1f"],
            parallel=False,  # which padding needs where a field holds a line break
            hive_partitioning=False,
        ).to_table("cells")
    if database.execute(f"DELETE FROM cells WHERE c0 = '{_END}'").fetchall() != [(1,)]:
        raise InputError(f"{path} has a quote that is never closed. Close it, or remove it.")
    cells = database.table("cells")
    head = [[cell for cell in row if cell is not None] for row in cells.limit(HEAD).fetchall()]
    header, _ = find_header(head, keys)
    tally = database.sql(
        "SELECT regexp_matches(concat(*COLUMNS(*)), '[^\\s\\pZ]') AS filled, "
        "list_count(list_value(*COLUMNS(*))) AS fields FROM cells"
    ).fetchnumpy()
    rows = rows_below(path, header, np.asarray(tally["filled"]))

    def fetch(position: int) -> Any:
        return _fetch(cells, position).iloc[rows].reset_index(drop=True)

    require_no_summary(path, cells.limit(1, int(rows[-1])).fetchall()[0], fetch)
    names, fields = [name.strip() for name in head[header]], np.asarray(tally["fields"])[rows]
    # A separator may end the header alone, or every row alone. On some rows it may hide a shift.
    if not names[-1] and (fields == len(names) - 1).all():
        names.pop()
    elif (fields == len(names) + 1).all() and (fetch(len(names)).str.strip() == "").all():
        fields = fields - 1
    for row in np.flatnonzero(fields != len(names))[:1]:
        raise InputError(
            f"Data row {row + 1:,} of {path} has a different number of fields ({fields[row]}) "
            f"from the header ({len(names)}). {_FOR_RAGGED_ROWS}"
        )
    return Sheet(path, names, fetch, is_continental=separator == ";" or has_decimal_commas(head))


def _layout(path: Path, start: str, keys: set[str]) -> tuple[str, int]:
    """The separator under which the wanted names appear, and the most fields in a top row.

    DuckDB's own guess cannot use the names, and fails where every row ends in a separator.
    """
    if not start.strip():
        raise no_rows(path)
    if len(start) == MAX_ROW_BYTES and "\n" not in start:
        raise InputError(f"{path} has a row of over 2 MB. Pass a table, with a line for each row.")
    csv.field_size_limit(MAX_ROW_BYTES)
    layouts = []
    for separator in ",;\t|":
        head = list(islice(csv.reader(io.StringIO(start), delimiter=separator), HEAD))
        if (widest := max(map(len, head))) > MAX_COLUMNS:
            raise InputError(
                f"{path} has {widest:,} columns; the limit is {MAX_COLUMNS:,}. Pass fewer columns."
            )
        header, matches = find_header(head, keys)
        width = len(head[header])
        agreeing = sum(len(row) == width > 1 for row in head)
        layouts.append(((matches, agreeing, width), separator, widest))
    return max(layouts, key=lambda layout: layout[0])[1:]


def _fetch(rows: duckdb.DuckDBPyRelation, position: int) -> Any:
    return rows.project(f"#{position + 1}").df().iloc[:, 0]


def _damaged(path: Path, error: Exception) -> InputError:
    problem = first_line(error).removesuffix(".")
    return InputError(f"{path} cannot be read as Parquet ({problem}). Save it again.")
