"""Giving a type to each column of a file that holds only text."""

import re
import unicodedata
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from lagmark.errors import LagmarkError
from lagmark.io.cells import MISSING_AMONG_NUMBERS, MISSING_MARKS
from lagmark.io.headers import UNNAMED
from lagmark.io.names import name_key
from lagmark.io.options import ReadOptions

# In these columns NA is sodium. Elsewhere it may be missing, but Na is no program's mark for that.
_FEATURE_COLUMNS = re.compile(r"feature|analyte|paramcd|\w\wtestcd")
_NAME_COLUMNS = re.compile(r"test|marker|param|assay|gene|name|symbol|variable")
_NAMES_LIKE_MARKS = pa.array(["Na", "Nan", "Nat", "NAT"])


def _spelling(mark: str, grouping: str) -> str:
    """The pattern of a number, or of a detection limit, with this decimal mark."""
    grouped = rf"[1-9]\d{{0,2}}([{grouping}'’ \x{{a0}}\x{{202f}}]\d{{3}})+([{mark}]\d*)?"
    plain = rf"(\d+[{mark}]?\d*|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity"
    return rf"(?i)^([<>≤≥]=? *)?[+−-]?({grouped}|{plain})$"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def marks_shown(cells: pa.Array) -> set[str]:
    """The decimal marks that some cell proves: 1,5 proves the comma, and 1,500 proves nothing."""
    point, comma = (pc.match_substring_regex(cells, _SPELLINGS[mark]) for mark in ".,")
    proofs = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    return {mark for mark, proof in proofs.items() if pc.any(proof).as_py()}


def typed_table(table: pa.Table, options: ReadOptions, file_mark: str | None, point_is_usual: bool) -> pa.Table:
    """The table with its text columns typed, less its empty rows and its empty columns that have no name.

    `file_mark` is the decimal mark that the file as a whole shows, if any.
    """

    def typed(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        if not pa.types.is_string(column.type):
            return column.cast(pa.float64())
        cells = _composed(pc.utf8_trim_whitespace(column))
        if options.is_text(name):
            return _without(cells, {"", *options.rules.declared})
        if options.is_key(name):
            return as_keys(_without(cells, {""}))
        found = _typed_cells(name, cells, options, file_mark, point_is_usual)
        if not pa.types.is_string(found.type):
            return found
        if options.is_filter(name) or _FEATURE_COLUMNS.fullmatch(name_key(name)):
            return pc.coalesce(found, _without(cells, {""}))
        if name == first or _NAME_COLUMNS.search(name_key(name)):
            return pc.if_else(pc.is_in(cells, _NAMES_LIKE_MARKS), cells, found)
        return found

    first = next(iter(table.column_names), None)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        columns = dict(zip(table.column_names, pool.map(typed, table.column_names, table.columns), strict=True))
    if options.has_names and (name := _first_words(table, columns)):
        cells = _without(pc.utf8_trim_whitespace(table[name]), {""})
        columns[name] = pc.coalesce(columns[name].cast(pa.string()), cells)
    blank = {name for name, column in columns.items() if column.null_count == len(column) and UNNAMED.fullmatch(name)}
    table = pa.table({name: column for name, column in columns.items() if name not in blank})
    return _without_empty_rows(table)


def _first_words(table: pa.Table, typed: dict[str, pa.ChunkedArray]) -> str | None:
    """The first column that has text and no numbers, if there is one."""
    for name, column in typed.items():
        is_words = pa.types.is_string(column.type) or column.null_count == len(column)
        if is_words and pa.types.is_string(table[name].type) and pc.any(pc.not_equal(table[name], "")).as_py():
            return name
    return None


def _composed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """One spelling for ü, which macOS may write as u and a mark."""
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    distinct = cells.unique().drop_null()
    composed = pa.array([unicodedata.normalize("NFC", text) for text in distinct.to_pylist()], pa.string())
    return composed.take(pc.index_in(cells, distinct))


def _without_empty_rows(table: pa.Table) -> pa.Table:
    empty = pa.scalar(True)
    for column in table.columns:
        empty = pc.and_(empty, column.is_null())
        if not pc.any(empty).as_py():
            return table
    return table.filter(pc.invert(empty)) if table.num_columns else table


def _without(cells: pa.Array, marks: Collection[str]) -> pa.Array:
    lower = pc.ascii_lower if all(mark.isascii() or mark == mark.upper() for mark in marks) else pc.utf8_lower
    return pc.if_else(pc.is_in(lower(cells), pa.array(marks, pa.string())), pa.scalar(None, pa.string()), cells)


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def _all_match(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, pattern)).as_py())


def as_keys(cells: pa.Array) -> pa.Array:
    """Ids as integers only if nothing is lost by it: 007, 1.10 and 12E3 stay as they are."""
    if _all_match(cells, r"^(0|[1-9]\d{0,14})\.0$"):  # saved from a column of floats
        cells = pc.utf8_slice_codeunits(cells, 0, -2)
    return cells.cast(pa.int64()) if _all_match(cells, r"^(0|[1-9]\d{0,14})$") else cells


def _is_padded(cells: pa.Array) -> bool:
    """Whether any cell is a code such as 007 or 0x1F, which Arrow would read as a number."""
    suspects = cells.filter(pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1)))
    return bool(pc.any(pc.match_substring_regex(suspects, r"^0(\d+|[xX].*)$")).as_py())


def _typed_cells(name: str, cells: pa.Array, options: ReadOptions, file_mark: str | None, usual: bool) -> pa.Array:
    declared = options.rules.declared
    if _is_padded(cells):
        return _without(cells, MISSING_MARKS | declared)
    present = _without(cells, MISSING_AMONG_NUMBERS | declared)
    if present.null_count == len(present):
        words = _without(cells, MISSING_MARKS | declared)
        return words.cast(pa.float64()) if words.null_count == len(words) else words
    # Arrow is slow to fail, so the first cells are tried first.
    if _cast(present[:64], pa.int64()) is not None and (whole := _cast(present, pa.int64())) is not None:
        return whole
    if _all_match(present, r"^-?\d+$"):
        return present  # too long for a count: a barcode
    if _all_match(present, r"(?i)^(true|false)$"):
        return present.cast(pa.bool_())
    plain = _with_points(name, present, options.decimal, file_mark, usual)
    if plain is None:
        return _without(cells, MISSING_MARKS | declared)
    numbers = _cast(plain, pa.float64())
    return plain if numbers is None else numbers  # stray text stays, to be declared or refused where it is used


def _with_points(
    name: str, cells: pa.Array, decimal: str | None, file_mark: str | None, usual: bool
) -> pa.Array | None:
    """The cells with every number in plain spelling, or None if the column is not one of numbers."""
    point, comma = (pc.match_substring_regex(cells, _SPELLINGS[mark]) for mark in ".,")
    numeric = cells.filter(pc.or_(point, comma))
    if 2 * len(numeric) < len(cells) - cells.null_count and 2 * len(numeric.unique()) < len(cells.unique()):
        return None
    doubtful = cells.filter(pc.and_(pc.and_(point, comma), pc.match_substring_regex(cells, "[.,]")))
    mark = decimal or (_settle_mark(name, numeric, doubtful, file_mark, usual) if len(doubtful) else ".")
    by_comma = comma if mark == "," else pc.and_not(comma, point)
    bare = pc.replace_substring(pc.replace_substring_regex(cells, r"['’ \x{a0}\x{202f}]", ""), "−", "-")
    from_comma = pc.replace_substring(pc.replace_substring(bare, ".", ""), ",", ".")
    return pc.if_else(by_comma, from_comma, pc.if_else(point, pc.replace_substring(bare, ",", ""), cells))


def _settle_mark(name: str, cells: pa.Array, doubtful: pa.Array, file_mark: str | None, point_is_usual: bool) -> str:
    """The decimal mark of a column that has cells such as 1,234: by its other cells, else by the rest of the file."""
    shown = marks_shown(cells)
    if len(shown) == 1:
        return shown.pop()
    if not shown and file_mark:
        return file_mark
    if not shown and point_is_usual and not pc.any(pc.match_substring(doubtful, ",")).as_py():
        return "."
    raise LagmarkError(
        f"In the column '{name}', {doubtful[0].as_py()!r} could have a decimal mark or a thousands separator. "
        "Say which mark is the decimal one with decimal=',' or decimal='.'."
    )
