"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from lagmark.errors import LagmarkError, did_you_mean, first_few
from lagmark.io.columns import marks_shown, typed_table
from lagmark.io.headers import ROWS_EXAMINED, column_names, find_header
from lagmark.io.names import Names
from lagmark.io.options import ReadOptions

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
Corner = tuple[int, int]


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
    columns = {name: [row[place] for row in cells[header + 1 :]] for place, name in enumerate(names)}
    quantities = (column for name, column in columns.items() if not options.is_label(name))
    typed_as_text = {cell.strip() for column in quantities for cell in column if isinstance(cell, str)}
    shown = marks_shown(pa.array(typed_as_text, pa.string()))
    mark = options.decimal or (next(iter(shown)) if len(shown) == 1 else None)
    arrays = {name: _as_array(column, options.is_label(name), mark) for name, column in columns.items()}
    return typed_table(pa.table(arrays), options, mark, point_is_usual="," not in shown)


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
    is_ods = str(workbook.path).lower().endswith(".ods")
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
    cells = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in _ods_merges(str(workbook.path), name) if is_ods else sheet.merged_cell_ranges:
        for row in cells[top + 1 : bottom + 1] if left == right < len(cells[0]) else ():
            row[left] = cells[top][left]
    return cells


def _ods_merges(path: str, name: str) -> Iterator[tuple[Corner, Corner]]:
    """The corners of an OpenDocument sheet's merged cells, which calamine does not report."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    if b"number-rows-spanned" not in content:
        return
    sheets = ElementTree.fromstring(content).iter(f"{_ODS}table")
    top = 0
    for row in next(sheet for sheet in sheets if sheet.get(f"{_ODS}name") == name).iter(f"{_ODS}table-row"):
        left = 0
        for cell in row:
            height, width = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
            for column in range(left, left + _count(cell, "columns-repeated")) if height > 1 else ():
                yield (top, column), (top + height - 1, column + width - 1)
            left += _count(cell, "columns-repeated")
        top += _count(row, "rows-repeated")


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_ODS}number-{what}", 1))


def _as_text(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else str(cell).strip()


def _as_array(cells: list[Any], is_label: bool, mark: str | None) -> pa.Array:
    def spelt(cell: Any) -> str:
        text = _as_text(cell)
        if is_label or not isinstance(cell, float):
            return text
        # A true number takes the mark of the sheet's text. 1.234 must not look as if it might be a thousand and more.
        return (f"{text}0" if text[-4:-3] == "." and text[-3:].isdigit() else text).replace(".", mark or ".")

    return pa.array(map(spelt, cells), pa.string())
