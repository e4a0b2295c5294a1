"""A text file with a long run of numeric columns, such as a matrix's samples.

Arrow and pandas take a fixed time for each column, which outweighs the parsing when there are tens of thousands.
So the run's cells are put on a line each, and read as one column.
"""

import re
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from lagmark.arrays import Floats
from lagmark.errors import LagmarkError
from lagmark.io.cells import as_numbers
from lagmark.io.columns import marks_shown, typed_table
from lagmark.io.delimited import NULLS, Layout, find_layout, read_rows, text_bytes
from lagmark.io.options import ReadOptions
from lagmark.io.reading import from_arrow, reading_errors

FEWEST_COLUMNS = 1_000
_CELLS_EXAMINED = 100_000


@dataclass(frozen=True)
class Grid:
    """`values` is (rows, `names`). `frame` has the columns on either side of them."""

    frame: pd.DataFrame
    names: list[str]
    values: Floats


def read_grid(path: Path, numeric: Container[str], options: ReadOptions) -> Grid | None:
    """The columns from the first of `numeric` to the last, and the others.

    None if they are few, or if anything is irregular: `read_delimited` then reads the file or names its fault.
    """
    with reading_errors(path):
        data = text_bytes(path, options)
        layout = find_layout(data, options)
    places = [place for place, name in enumerate(layout.names) if name in numeric]
    if len(places) < FEWEST_COLUMNS:
        return None
    run = slice(places[0], places[-1] + 1)
    with suppress(LagmarkError, pa.ArrowInvalid):
        sides, cells = _split(data, layout, run)
        others = [*layout.names[: run.start], *layout.names[run.stop :]]
        narrow = replace(layout, names=others, offset=0, first_rows=[])
        frame = from_arrow(read_rows(b"\n".join(sides), narrow, options))
        values = _numbers(b"".join(cells), layout, run, options)
        if len(frame) == len(sides) and len(values) == len(sides) * len(layout.names[run]):
            return Grid(frame, layout.names[run], values.reshape(len(sides), -1))
    return None


def _split(data: bytes, layout: Layout, run: slice) -> tuple[list[bytes], list[bytes]]:
    """Each row without the run, and the run's cells with a line each."""
    separator, width = layout.separator.encode(), run.stop - run.start
    escaped = re.escape(separator)
    before = re.compile(rb'(?:(?:"(?:[^"]|"")*"|[^"%s]*)%s){%d}' % (escaped, escaped, run.start))
    sides, cells = [], []
    for line in data[layout.offset :].splitlines():
        if not line.strip(separator + b" "):
            continue
        left = before.match(line)
        rest = line[left.end() :] + separator if left else b""
        lines = rest.replace(separator, b"\n", width)
        end = lines.rfind(b"\n") + 1
        if left is None or lines.count(b"\n") < width or (end < len(rest)) != (run.stop < len(layout.names)):
            raise LagmarkError("A row does not fit the header.")
        sides.append((left[0] + rest[end:])[:-1])
        cells.append(lines[:end])
    return sides, cells


def _numbers(lines: bytes, layout: Layout, run: slice, options: ReadOptions) -> Floats:
    first_cells = [cell for row in layout.first_rows for cell in row[run]]
    shown = marks_shown(pa.array(first_cells[:_CELLS_EXAMINED], pa.string()))
    mark = shown.pop() if len(shown) == 1 else None

    def column(kind: pa.DataType) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(lines),
            pyarrow.csv.ReadOptions(column_names=["cells"]),
            pyarrow.csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types={"cells": kind}, null_values=[*NULLS, *options.rules.missing], decimal_point=mark or "."
            ),
        )

    with suppress(pa.ArrowInvalid):
        if mark or b"." not in lines:
            return column(pa.float64())["cells"].to_numpy()
    texts = column(pa.string())["cells"].dictionary_encode().combine_chunks()
    distinct = pa.table({"cells": texts.dictionary, "place": np.arange(len(texts.dictionary))})  # No row is empty.
    typed = from_arrow(typed_table(distinct, replace(options, has_names=False), mark, layout.separator != ";"))
    return as_numbers(typed["cells"], options.rules, lambda rows: [])[texts.indices.to_numpy()]
