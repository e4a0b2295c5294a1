"""Excel and OpenDocument workbooks."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from lagmark.errors import LagmarkError, did_you_mean, first_few
from lagmark.io.columns import typed_table
from lagmark.io.headers import ROWS_EXAMINED, column_names, find_header
from lagmark.io.names import Names
from lagmark.io.options import ReadOptions


def read_workbook(path: Path, options: ReadOptions) -> pa.Table:
    """Read one sheet. Its cells pass through text, so that numbers typed as text get a text file's treatment."""
    options.allow_only(("sheet", "decimal", "skip"), "a workbook")
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            cells = _cells(workbook, _chosen_sheet(workbook, options))[options.skip :]
    except CalamineError as error:
        raise LagmarkError(f"It is not a readable workbook ({error}). Save it again, without a password.") from error
    first_rows = [[_as_text(cell) for cell in row] for row in cells[:ROWS_EXAMINED]]
    header = 0 if options.skip is not None and cells else find_header(first_rows)
    names = column_names(first_rows[header])
    columns = [
        _as_array([row[place] for row in cells[header + 1 :]], name, options) for place, name in enumerate(names)
    ]
    return typed_table(pa.table(columns, names=names), options, options.decimal, point_is_usual=True)


def _chosen_sheet(workbook: CalamineWorkbook, options: ReadOptions) -> str:
    """Unless one is named, the only sheet with data or, of several, the only one with the columns of ids."""
    names, sheet = workbook.sheet_names, options.sheet
    if sheet is None:
        visible = [each.name for each in workbook.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        filled = [name for name in visible if len(visible) == 1 or _has_cells(workbook, name)]
        keyed = [name for name in filled if len(filled) > 1 and options.keys and _has_keys(workbook, name, options)]
        if len(keyed) == 1:
            return keyed[0]
        if len(filled) > 1:
            raise LagmarkError(f"It has the sheets {first_few(map(repr, filled), 12)}. Choose one with sheet=.")
        return (filled or names)[0]
    if isinstance(sheet, int) and 0 <= sheet < len(names):
        return names[sheet]
    found = Names(names, "the workbook").find(str(sheet))
    if found is None:
        raise LagmarkError(f"It has no sheet {sheet!r}. {did_you_mean(str(sheet), names)}")
    return found


def _has_cells(workbook: CalamineWorkbook, name: str) -> bool:
    return workbook.get_sheet_by_name(name, load_merged_cells=False).height > 0


def _has_keys(workbook: CalamineWorkbook, name: str, options: ReadOptions) -> bool:
    """A data dictionary lists the names down a column, so they must stand in the header."""
    cells = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=ROWS_EXAMINED)
    rows = [[_as_text(cell) for cell in row] for row in cells]
    return any(map(any, rows)) and any(key in Names(rows[find_header(rows)], name) for key in options.keys)


def _cells(workbook: CalamineWorkbook, name: str) -> list[list[Any]]:
    """A sheet's rows. A cell merged down several rows, such as an id beside its visits, belongs to each of them."""
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=not str(workbook.path).lower().endswith(".ods"))
    cells = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in cells[top + 1 : bottom + 1] if left == right < len(cells[0]) else ():
            row[left] = cells[top][left]
    return cells


def _as_text(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else str(cell).strip()


def _as_array(cells: list[Any], name: str, options: ReadOptions) -> pa.Array:
    texts = [_as_text(cell) for cell in cells]
    if not (options.is_text(name) or options.is_key(name)):
        # A true number is never in doubt, so 1.234 must not look as if it might be a thousand and more.
        doubtful = (isinstance(cell, float) and text[-4:-3] == "." for cell, text in zip(cells, texts, strict=True))
        texts = [f"{text}0" if padded else text for text, padded in zip(texts, doubtful, strict=True)]
    return pa.array(texts, pa.string())
