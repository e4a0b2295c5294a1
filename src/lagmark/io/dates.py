"""Dates as they are written, with the order of day and month never guessed."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from lagmark.errors import LagmarkError, first_few
from lagmark.io.cells import CellRules, Places, distinct_texts
from lagmark.io.names import code_key

# Strict formats, since pandas' format="mixed" swaps day and month from one cell to the next.
_IN_ORDER = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
_IN_ANY_ORDER = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p", "%I:%M:%S.%f%p")
_NEEDLESS_HALF = re.compile(r"^(0?0:.*)am|^((?:1[3-9]|2\d):.*)pm")  # as in 13:05 PM
ORDERS = tuple(_IN_ORDER)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?")
_DATE = re.compile(
    r"(?:(\d{1,4})[./-] ?(\d{1,2})[./-] ?(\d{1,4})|(\d{4})(\d\d)(\d\d)"
    r"|(\d{1,4})(?:st|nd|rd|th)?[ ./-]*([a-z]{3})[a-z]{0,6}[ .,/-]*(\d{2,4})"
    r"|([a-z]{3})[a-z]{0,6}[ ./-]*(\d{1,2})(?:st|nd|rd|th)?[ ,/-]+(\d{2,4}))"
    r"(?:[t ,:]+(\d{1,2}:\d\d[\d:.]*(?: ?[ap]m)?))?"
)


def holds_dates(column: pd.Series, rules: CellRules) -> bool:
    """Whether a column holds dates: typed as such, written as such, or as numbers like 20210403."""
    if column.dtype.kind == "M":
        return True
    if column.dtype.kind in "iuf":
        return bool(column.notna().any() and column.min() > 1800_00_00 and column.max() < 2200_00_00)
    texts = [text for text in distinct_texts(column)[1][:1000] if not rules.is_missing(text)]
    return 2 * sum(bool(_ISO.fullmatch(text) or _DATE.fullmatch(text.lower())) for text in texts) >= len(texts) > 0


def as_dates(column: pd.Series, date_format: str | None, rules: CellRules, places: Places) -> np.ndarray:
    """A column as datetime64[us], in UTC if it has time zones. `date_format` is an order or a strptime format."""
    if column.dtype.kind == "M":
        return _plain(pd.DatetimeIndex(column))
    codes, texts = distinct_texts(column)
    texts = [code_key(text) for text in texts] if column.dtype.kind == "f" else texts
    present = np.array([not rules.is_missing(text) for text in texts], dtype=bool)
    dates = np.full(len(texts) + 1, np.datetime64("NaT", "us"))
    dates[:-1][present] = _parse([texts[code] for code in np.flatnonzero(present)], date_format, str(column.name))
    rows = np.flatnonzero(np.append(present & np.isnat(dates[:-1]), False)[codes])
    if rows.size:
        cells = (f"{texts[codes[row]][:40]!r} in {place}" for row, place in zip(rows, places(rows[:5]), strict=False))
        raise LagmarkError(
            f"The column '{column.name}' holds dates, but {rows.size:,} do not fit the rest or date_format=: "
            f"{first_few(cells)}. Write whole dates in one way, best as 2021-04-03."
        )
    return dates[codes]


def _plain(dates: pd.DatetimeIndex) -> np.ndarray:
    return (dates if dates.tz is None else dates.tz_convert(None)).to_numpy().astype("datetime64[us]")


def _parse(texts: list[str], date_format: str | None, name: str) -> np.ndarray:
    if all(map(_ISO.fullmatch, texts)) and date_format in (None, *ORDERS):
        return _plain(pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce"))
    if date_format not in (None, *ORDERS):
        return _by_format(texts, str(date_format))
    days, clocks = zip(*map(_day_and_clock, texts), strict=True)
    time_of_day = _strptime(clocks, _CLOCKS) - np.datetime64("1900-01-01")
    orders = [date_format] if date_format else ORDERS
    readings = {order: _strptime(days, (*_IN_ANY_ORDER, *_IN_ORDER[order])) + time_of_day for order in orders}
    failures = {order: int(np.isnat(dates).sum()) for order, dates in readings.items()}
    best, *rivals = (order for order in readings if failures[order] == min(failures.values()))
    for rival in rivals if failures[best] == 0 else ():
        if (differing := np.flatnonzero(readings[best] != readings[rival])).size:
            one, other = (readings[order][differing[0]].astype("datetime64[D]") for order in (best, rival))
            raise LagmarkError(
                f"The dates in the column '{name}' are ambiguous: {texts[differing[0]]!r} could be {one} or {other}. "
                f"Give the order of day, month and year with date_format='{best}' or date_format='{rival}'."
            )
    return readings[best]


def _by_format(texts: list[str], date_format: str) -> np.ndarray:
    try:
        dates = _plain(pd.to_datetime(texts, format=date_format, utc=True, errors="coerce"))
    except (ValueError, re.error) as error:
        raise LagmarkError(f"date_format={date_format!r} is not a format: {error}") from error
    is_iso = np.array([_ISO.fullmatch(text) is not None for text in texts], dtype=bool) & np.isnat(dates)
    dates[is_iso] = _parse([texts[place] for place in np.flatnonzero(is_iso)], None, "")  # the other table's, perhaps
    return dates


def _day_and_clock(text: str) -> tuple[str, str]:
    """From "3rd April 2021 1:05 PM" to "3 apr 2021" and "1:05pm"."""
    written = _DATE.fullmatch(text.lower())
    *fields, clock = written.groups() if written else [None]
    clock = _NEEDLESS_HALF.sub(r"\1\2", (clock or "0:00").replace(" ", ""))
    return " ".join(filter(None, fields)), clock


def _strptime(texts: Sequence[str], formats: Sequence[str]) -> np.ndarray:
    """Each text in whichever of these formats it has, or NaT. No text has two."""
    codes, distinct = pd.factorize(np.array(texts, dtype=object))
    return np.fmin.reduce([_plain(pd.to_datetime(distinct, format=each, errors="coerce")) for each in formats])[codes]
