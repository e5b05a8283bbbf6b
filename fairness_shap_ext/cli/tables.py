"""Find the table in a CSV, TSV, Parquet or Excel file. `cells` says what its text means."""

import glob
import re
import shutil
import unicodedata
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairness_shap_ext.cli.errors import InputError, first_line
from fairness_shap_ext.cli.files import require_readable
from fairness_shap_ext.inputs.messages import listing

MAX_MEGABYTES = 2_000
MAX_WORKBOOK_MEGABYTES = 1_000  # unpacked
MAX_PARQUET_CELLS = 1_000_000_000
_HEAD = 100  # rows, among which the header is sought
_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",  # or it would spill people's rows into the working folder
}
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
        found = found or [at for at, own in enumerate(self.names) if _key(own) == _key(name)]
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
    is_workbook = suffix in _WORKBOOKS
    require_readable(path, "--data", MAX_WORKBOOK_MEGABYTES if is_workbook else MAX_MEGABYTES)
    keys = set(map(_key, wanted))
    if is_workbook:
        return _open_workbook(path, keys, sheet, decimal)
    if sheet is not None:
        raise InputError(f"--sheet is for workbooks, and {path} is not one. Leave it out.")
    database = duckdb.connect(config=_OFFLINE)
    database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    try:
        if suffix in _PARQUET:
            return _open_parquet(database, path)
        return _open_text(database, path, keys, encoding)
    except duckdb.Error as error:
        if suffix in _PARQUET:
            problem = first_line(error).removesuffix(".")
            raise InputError(f"{path} cannot be read as Parquet ({problem}).") from error
        if found := re.search(r"Line: (\d+).*Columns: (\d+) Found: (\d+)", str(error), re.DOTALL):
            raise _ragged(f"Line {found[1]} of {path}", int(found[3]), int(found[2])) from error
        raise InputError(
            f"{path} cannot be read as CSV. Check that every row has as many separators as the "
            "header, that every quote is closed, and that no row is over 2 MB."
        ) from error


def _open_parquet(database: duckdb.DuckDBPyConnection, path: Path) -> Sheet:
    # DuckDB reads a name as a pattern, and its folders as columns.
    rows = database.read_parquet(glob.escape(str(path.resolve())), hive_partitioning=False)
    n_rows, width = rows.shape
    if not n_rows:
        raise _no_rows(path)
    if n_rows * width > MAX_PARQUET_CELLS:
        raise InputError(
            f"{path} has {n_rows * width:,} cells; the limit is {MAX_PARQUET_CELLS:,}. "
            "Pass fewer rows or columns."
        )
    return Sheet(path, rows.columns, lambda position: _fetch(rows, position), is_typed=True)


def _open_text(
    database: duckdb.DuckDBPyConnection, path: Path, keys: set[str], encoding: str
) -> Sheet:
    # A private copy gives DuckDB one encoding, one line end and a name that means nothing to it.
    with TemporaryDirectory() as folder:
        copy = Path(folder, "table.csv")
        try:
            with path.open(encoding=encoding) as source, copy.open("w", encoding="utf-8") as out:
                out.write(start := source.read(2**16))
                shutil.copyfileobj(source, out)
        except UnicodeError as error:
            raise InputError(
                f"{path} is not {encoding} text. Save it as CSV UTF-8, or name its encoding: "
                "--encoding cp1252 for Excel's plain CSV in the West, utf-16 for its Unicode text."
            ) from error
        if not start.strip("\ufeff \t\n"):
            raise _no_rows(path)
        database.read_csv(
            glob.escape(str(copy)),
            header=False,
            all_varchar=True,
            quotechar='"',
            escapechar='"',
            comment="",  # a guess at comments would drop the rows that begin with "#"
            null_padding=True,  # titles are short rows, and only their absent fields are null:
            na_values=["\x1f\x1f"],
            parallel=False,  # which padding needs where a field holds a line break
            hive_partitioning=False,
        ).to_table("cells")
    cells = database.table("cells")
    head = cells.limit(_HEAD).fetchall()
    header, _ = _find_header([[cell or "" for cell in row] for row in head], keys)
    tally = database.sql(
        "SELECT regexp_matches(concat(*COLUMNS(*)), '[^\\s\\pZ]') AS filled, "
        "list_count(list_value(*COLUMNS(*))) AS fields FROM cells"
    ).fetchnumpy()
    rows = _rows_below(path, header, np.asarray(tally["filled"]))

    def fetch(position: int) -> Any:
        return _fetch(cells, position).iloc[rows].reset_index(drop=True)

    _require_no_summary(path, cells.limit(1, int(rows[-1])).fetchall()[0], fetch)
    fields, width = np.asarray(tally["fields"])[rows], int(tally["fields"][header])
    for row in np.flatnonzero(fields != width)[:1]:
        raise _ragged(f"Data row {row + 1:,} of {path}", int(fields[row]), width)
    return Sheet(
        path,
        [name.strip() for name in head[header][:width]],
        fetch,
        is_continental=start.count(";") > start.count(",") or _has_decimal_commas(head),
    )


def _open_workbook(path: Path, keys: set[str], sheet: str | None, decimal: str | None) -> Sheet:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*load_merged_cells")  # calamine's notice to pandas
            grids = pd.read_excel(
                path.resolve(), None, header=None, dtype=object, na_filter=False, engine="calamine"
            )
    except Exception as error:  # calamine has an error for each part of a workbook
        raise InputError(
            f"{path} cannot be read as a workbook ({first_line(error)}). Save it again, with no "
            "password."
        ) from error
    if sheet is not None and sheet not in grids:
        raise InputError(f"--sheet {sheet!r} is not in {path}. Choose from {listing(grids)}.")
    headers = {
        name: _find_header(grid.head(_HEAD).map(str).to_numpy().tolist(), keys)
        for name, grid in grids.items()
        if sheet in (None, name) and grid.size
    }
    if not headers:
        raise _no_rows(path)
    most = max(matches for _, matches in headers.values())
    name, *rivals = (name for name, (_, matches) in headers.items() if matches == most)
    if rivals:
        raise InputError(
            f"The table could be on any of the sheets {listing([name, *rivals])} of {path}. "
            "Choose one with --sheet."
        )
    grid, header = grids[name], headers[name][0]
    filled = [any(str(cell).strip() for cell in row) for row in grid.to_numpy()]
    body = grid.iloc[_rows_below(path, header, np.array(filled))].reset_index(drop=True)

    def fetch(position: int) -> Any:
        cells = body.iloc[:, position]
        stored = cells.mask(cells == "").infer_objects()
        if stored.dtype.kind in "biufM":
            return stored
        point = decimal or "."  # so that numbers read as the text beside them does
        return cells.map(lambda c: str(c).replace(".", point) if isinstance(c, float) else str(c))

    _require_no_summary(path, body.iloc[-1].tolist(), fetch)
    names = [str(cell).strip() for cell in grid.iloc[header]]
    return Sheet(path, names, fetch, is_continental=_has_decimal_commas(body.head(_HEAD).values))


def _fetch(rows: duckdb.DuckDBPyRelation, position: int) -> Any:
    return rows.project(f"#{position + 1}").df().iloc[:, 0]


def _find_header(head: list[list[str]], keys: set[str]) -> tuple[int, int]:
    """The first row with the most wanted names, or else the first full one; and their count."""
    matches = [len(keys & set(map(_key, row))) for row in head]
    if any(matches):
        return int(np.argmax(matches)), max(matches)
    filled = np.array([sum(bool(cell.strip()) for cell in row) for row in head])
    return int(np.argmax(2 * filled > filled.max())), 0


def _rows_below(path: Path, header: int, filled: NDArray[np.bool_]) -> NDArray[np.intp]:
    rows = np.flatnonzero(filled[header + 1 :]) + header + 1
    if not len(rows):
        raise _no_rows(path)
    return rows


def _require_no_summary(
    path: Path, last_row: Sequence[object], fetch: Callable[[int], Any]
) -> None:
    texts = ["" if cell is None else str(cell).strip() for cell in last_row]
    position = int(np.argmax([bool(text) for text in texts]))
    first = texts[position]
    # "Average" may also be a grade, which other rows then share.
    if _SUMMARY.fullmatch(first) and (fetch(position) == last_row[position]).sum() == 1:
        raise InputError(
            f"The last row of {path} begins with {first!r}, so it seems to sum up the others and "
            "would be counted as a person. Delete that row."
        )


def _has_decimal_commas(rows: Any) -> bool:
    return any(_DECIMAL_COMMA.fullmatch(str(cell).strip()) for row in rows for cell in row)


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def _no_rows(path: Path) -> InputError:
    return InputError(f"{path} has no rows of data. Pass a table with a header and rows below it.")


def _ragged(where: str, fields: int, width: int) -> InputError:
    return InputError(
        f"{where} has a different number of fields ({fields}) from the header ({width}). Quote "
        "any value that holds the separator, complete the row, or delete it if it is a note."
    )
