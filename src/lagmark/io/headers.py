"""Finding the header among the first rows of a sheet or a text file."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median_low

from lagmark.errors import LagmarkError, first_few

ROWS_EXAMINED = 100
UNNAMED = re.compile(r"Unnamed: \d+")  # as pandas names such a column
ROW_NAMES = "Unnamed: 0"
_OLINK_ID = re.compile(r"OID\d+")
_NUMERIC = re.compile(r"[+-]?[\d.,]+")

Row = Sequence[str]


def find_header(rows: Sequence[Row]) -> int:
    """The position of the first row that spans the table, below any titles, notes and empty rows."""
    used = [position for position, row in enumerate(rows) if any(row)]
    if not used:
        raise LagmarkError("There is no table in it: it is empty.")
    if any(row[0] == "OlinkID" and _OLINK_ID.fullmatch(row[1]) for row in rows[used[0] + 1 :] if len(row) > 1):
        raise LagmarkError(
            "It is Olink's wide layout, with a column an assay. Export the project in the long format, which has a row "
            "for each sample and assay."
        )
    width = usual_width([rows[position] for position in used])
    # A sentence with many commas is longer than any row of the table.
    fitting = [position for position in used if not any(rows[position][width:])]
    spans = {position: _span(rows[position], width) for position in fitting}
    wordy = {position for position in fitting if not any(map(_NUMERIC.fullmatch, rows[position]))}
    full = max([median_low(spans.values()), *(spans[position] for position in wordy)])
    candidates = [position for position in fitting if spans[position] > 0.75 * full]
    for position, following in pairwise(candidates):
        set_apart = rows[position][0].startswith("#") or following > position + 1
        if not (set_apart and following in wordy and len(wordy) < len(fitting)):
            return position
    return candidates[-1]


def usual_width(rows: Iterable[Row]) -> int:
    """The commonest number of fields; the larger if two tie."""
    counts = Counter(len(row) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _span(row: Row, width: int) -> int:
    """The number of columns that a row covers. Row names have an empty heading or, from R's write.table, none."""
    filled = sum(map(bool, row))
    return filled + (filled > 1 and (not row[0] or filled == len(row) == width - 1 > 2))


def column_names(header: Iterable[object]) -> list[str]:
    """Tidy names, with a stand-in for each that is empty. A name used twice is refused."""
    names = [" ".join(str(cell).split()) or f"Unnamed: {position}" for position, cell in enumerate(header)]
    require_distinct(names)
    return names


def require_distinct(names: Sequence[str]) -> None:
    """Refuse a table in which two columns have one name."""
    if len(set(names)) < len(names):
        repeated = first_few(repr(name) for name, count in Counter(names).items() if count > 1)
        raise LagmarkError(f"More than one column is named {repeated}. Give each column its own name.")
