"""Find the table in an Excel or OpenDocument workbook."""

from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum

from fairness_shap_ext.cli.errors import InputError, first_line
from fairness_shap_ext.cli.sheet import (
    HEAD,
    Sheet,
    find_header,
    has_decimal_commas,
    no_rows,
    require_no_summary,
    rows_below,
)
from fairness_shap_ext.inputs.messages import listing


def open_workbook(path: Path, keys: set[str], sheet: str | None, decimal: str | None) -> Sheet:
    try:
        grid, header, merges = _choose_sheet(path, keys, sheet)
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:  # a panic in calamine is no Exception
        raise InputError(
            f"{path} cannot be read as a workbook ({first_line(error)}). Save it again, with no "
            "password."
        ) from error
    filled = np.array([any(str(cell).strip() for cell in row) for row in grid])
    for top, bottom, column in merges:
        if header < top < len(grid) and 0 <= column < grid.shape[1]:
            grid[top : bottom + 1, column] = grid[top, column]
    body = grid[rows_below(path, header, filled)]

    def fetch(position: int) -> Any:
        cells = pd.Series([_value(cell) for cell in body[:, position]], dtype=object)
        stored = cells.mask(cells == "").infer_objects()
        if stored.dtype.kind in "biufM":
            return stored
        point = decimal or "."  # so that numbers read as the text beside them does
        return cells.map(lambda c: str(c).replace(".", point) if isinstance(c, float) else str(c))

    require_no_summary(path, body[-1].tolist(), fetch)
    names = [str(_value(cell)).strip() for cell in grid[header]]
    return Sheet(path, names, fetch, is_continental=has_decimal_commas(body[:HEAD]))


def _choose_sheet(
    path: Path, keys: set[str], wanted: str | None
) -> tuple[Any, int, list[tuple[int, int, int]]]:
    """Its cells, its header's row, and the top, bottom and column of each merged cell."""
    can_merge = path.suffix.lower() != ".ods"
    with CalamineWorkbook.from_path(path.resolve()) as book:
        names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        if wanted is not None and wanted not in names:
            raise InputError(f"--sheet {wanted!r} is not in {path}. Choose from {listing(names)}.")
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=can_merge)
            for name in (names if wanted is None else [wanted])
        }
    headers = {
        name: find_header([[str(_value(cell)) for cell in row] for row in head], keys)
        for name, sheet in sheets.items()
        if (head := sheet.to_python(nrows=HEAD))
    }
    if not headers:
        raise no_rows(path)
    most = max(matches for _, matches in headers.values())
    name, *rivals = (name for name, (_, matches) in headers.items() if matches == most)
    if rivals:
        raise InputError(
            f"The table could be on any of the sheets {listing([name, *rivals])} of {path}. "
            "Choose one with --sheet."
        )
    sheet = sheets[name]
    row, column = sheet.start or (0, 0)
    ranges = sheet.merged_cell_ranges if can_merge else []
    merges = [(top - row, bottom - row, left - column) for (top, left), (bottom, _) in ranges]
    return np.array(sheet.to_python(preserve_errors=True), object), headers[name][0], merges


def _value(cell: Any) -> Any:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float) and cell.is_integer():  # a workbook holds no other kind of number
        return int(cell)
    return pd.Timestamp(cell) if isinstance(cell, date) else cell
