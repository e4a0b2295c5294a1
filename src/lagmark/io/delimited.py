"""CSV and TSV as people save them. The first rows settle the layout, and Arrow reads the rest."""

import codecs
import csv
import gzip
import io
import re
from bisect import bisect
from dataclasses import dataclass
from itertools import accumulate, islice
from pathlib import Path

import charset_normalizer
import pyarrow as pa
import pyarrow.csv

from lagmark.errors import LagmarkError
from lagmark.io.cells import MISSING_AMONG_NUMBERS
from lagmark.io.columns import marks_shown, typed_table
from lagmark.io.headers import ROWS_EXAMINED, column_names, find_header, usual_width
from lagmark.io.options import ReadOptions

MOST_BYTES = 8 << 30
BLOCK_BYTES = 32 << 20  # Arrow's 1 MB would cut a wide table into millions of tiny arrays
_BYTES_EXAMINED = 1 << 20
_SEPARATORS = ("\t", ";", ",", "|")
NULLS = sorted({style(mark) for mark in MISSING_AMONG_NUMBERS for style in (str.lower, str.upper)} | {"NaN"})


@dataclass(frozen=True)
class Layout:
    """What the first rows show."""

    separator: str
    names: list[str]
    lines_above: int  # up to and including the header
    offset: int  # in bytes, of the first row of data
    first_rows: list[list[str]]


def read_delimited(path: Path, options: ReadOptions) -> pa.Table:
    """Read a text table, which may be gzipped."""
    options.allow_only(("decimal", "separator", "skip", "encoding"), "a text file")
    data = text_bytes(path, options)
    return read_rows(data, find_layout(data, options), options)


def text_bytes(path: Path, options: ReadOptions) -> bytes:
    """A text file's content as UTF-8."""
    return _as_utf8(_file_bytes(path), options.encoding)


def read_rows(data: bytes, layout: Layout, options: ReadOptions) -> pa.Table:
    """The typed table below the header."""
    first_cells = dict(zip(layout.names, zip(*layout.first_rows, strict=True), strict=False))
    quantities = {name: cells for name, cells in first_cells.items() if not options.is_label(name)}
    shown = marks_shown(pa.array([cell for cells in quantities.values() for cell in cells], pa.string()))
    file_mark = options.decimal or (shown.pop() if len(shown) == 1 else None)
    point_is_usual = layout.separator != ";"
    # Arrow converts the columns that are plainly decimals. It would read 007 as 7, so the rest stay text for now.
    decimal = re.compile(rf"-?\d+[{file_mark}]\d+(?:[eE][+-]?\d+)?")
    plain = {name for name, cells in quantities.items() if file_mark and any(map(decimal.fullmatch, cells))}
    table = _parse(data, layout, plain, file_mark or ".", options)
    return typed_table(table, options, file_mark, point_is_usual)


def _file_bytes(path: Path) -> bytes:
    too_large = f"It holds more than {MOST_BYTES >> 30} GB of text. Save it as Parquet, which is read in blocks."
    if path.stat().st_size > MOST_BYTES:
        raise LagmarkError(too_large)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    unpacked = io.BytesIO()
    with gzip.open(path) as stream:
        while block := stream.read(BLOCK_BYTES):
            if unpacked.write(block) and unpacked.tell() > MOST_BYTES:
                raise LagmarkError(too_large)
    return unpacked.getvalue()


def _as_utf8(data: bytes, encoding: str | None) -> bytes:
    if encoding is None and data.isascii():  # nothing to convert, and a wide panel is spared a copy
        return data
    try:
        candidates = [codecs.lookup(encoding).name] if encoding else ["utf_8", "utf_16", "cp1252"]
    except LookupError:
        raise LagmarkError(f"encoding={encoding!r} is not known. Give one such as 'utf-8' or 'cp1251'.") from None
    # Tables are not prose, so no text is ranked: the first encoding in which all the bytes are valid is taken.
    reading = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, threshold=9, cp_isolation=candidates, preemptive_behaviour=False
    ).best()
    if reading is None:
        raise LagmarkError(
            "It is not text in UTF-8, UTF-16 or Windows-1252. Name its encoding with encoding= or, if it is a "
            "workbook or Parquet, give its name that ending."
        )
    return reading.output()


def find_layout(data: bytes, options: ReadOptions) -> Layout:
    """Find the separator and the header."""
    head = data[:BLOCK_BYTES]
    if b"\0" in head:
        raise LagmarkError("It is not a text table. If it is a workbook or Parquet, give its name that ending.")
    lines = head.splitlines(keepends=True)
    if len(head) < len(data):
        lines.pop()  # cut short
        if len(lines) < 2:
            raise LagmarkError(f"Its rows are longer than {BLOCK_BYTES >> 21} MB. Save it as Parquet.")
    skipped = options.skip or int(bool(lines) and re.match(rb"sep=.\s*$", lines[0]) is not None)  # Excel's hint
    first_lines = lines[skipped : skipped + 10 * ROWS_EXAMINED]
    enough = bisect(list(accumulate(map(len, first_lines))), _BYTES_EXAMINED) + 3  # Fewer rows, if they are very long.
    texts = [line.decode() for line in first_lines[:enough]]
    separator = options.separator or max(_SEPARATORS, key=lambda candidate: _regularity(texts, candidate))
    rows, ends = _first_rows(texts, separator)
    header = 0 if options.skip is not None and rows else find_header(rows)
    body = [row for row in rows[header + 1 :] if any(row)]
    names = _fit_header(rows[header], body)
    above = skipped + ends[header]
    return Layout(separator, names, above, sum(map(len, lines[:above])), [r for r in body if len(r) == len(names)])


def _first_rows(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the number of lines up to the end of each."""
    reader = csv.reader(lines, delimiter=separator)
    numbered = [([cell.strip() for cell in row], reader.line_num) for row in islice(reader, ROWS_EXAMINED)]
    return [row for row, _ in numbered], [end for _, end in numbered]


def _regularity(lines: list[str], separator: str) -> int:
    """How many rows this separator cuts into the usual number of fields. Ties go to the earlier separator."""
    if not any(separator in line for line in lines):
        return 0
    try:
        rows = [row for row in _first_rows(lines, separator)[0] if len(row) > 1]
    except csv.Error:  # a field past the csv module's limit: not this separator
        return 0
    width = usual_width(rows) if rows else 0
    return sum(len(row) == width for row in rows)


def _fit_header(header: list[str], body: list[list[str]]) -> list[str]:
    """Names for as many fields as the rows have, which may be more or fewer by a trailing separator or row names."""
    width = usual_width(body) if body else len(header)
    if not any(header[width:]):
        header = header[:width]
    if not any(cell for row in body if len(row) == width for cell in row[len(header) :]):
        return column_names(header + [""] * (width - len(header)))
    has_row_names = width == len(header) + 1 and all(len(row) == width for row in body)
    return column_names(["", *header] if has_row_names and len({row[0] for row in body}) == len(body) else header)


def _parse(data: bytes, layout: Layout, plain: set[str], mark: str, options: ReadOptions) -> pa.Table:
    if layout.offset >= len(data):
        return pa.table({name: pa.array([], pa.string()) for name in layout.names})
    if data.find(b'"', layout.offset) >= 0:
        _refuse_open_quote(data, layout)
    faults: list[pyarrow.csv.InvalidRow] = []

    def on_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f"{layout.separator} \t\x1a\xa0") or row.text.startswith("# "):
            return "skip"
        faults.append(row)
        return "error"

    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data).slice(layout.offset)),
            pyarrow.csv.ReadOptions(column_names=layout.names, block_size=BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_ragged_row
            ),
            pyarrow.csv.ConvertOptions(
                column_types={name: pa.string() for name in layout.names if name not in plain},
                null_values=[*NULLS, *options.rules.missing],
                decimal_point=mark,
            ),
        )
    except pa.ArrowInvalid:
        if not faults:
            raise
        raise LagmarkError(_ragged(data, layout, faults[0])) from None


def _line_at(data: bytes, position: int) -> int:
    return 1 + (data.count(b"\n", 0, position) or data.count(b"\r", 0, position))


def _refuse_open_quote(data: bytes, layout: Layout) -> None:
    """A quote that never closes would swallow the rest of the file as one cell."""
    last = data.rfind(b'"')
    opens_field = data[last - 1 : last] in (layout.separator.encode(), b"\n", b"\r")
    if opens_field and data.count(b'"', layout.offset) % 2:
        raise LagmarkError(f"The quotation mark in line {_line_at(data, last)} is never closed. Close or remove it.")


def _ragged(data: bytes, layout: Layout, row: pyarrow.csv.InvalidRow) -> str:
    found = re.compile(rb"[\r\n]" + re.escape(row.text.encode()) + rb"(?:[\r\n]|\Z)").search(data, layout.offset - 1)
    place = f"Line {_line_at(data, found.start() + 1)}" if found else "A line"
    return (
        f"{place} has {row.actual_columns} fields, but the header in line {layout.lines_above} has "
        f"{row.expected_columns}: {row.text[:60]!r}. Remove the line if it is a note, fill it out if it is cut short, "
        f"or put quotes round any cell with {layout.separator!r} in it. If that is not the header, give skip=."
    )
