"""Dates as they are written, with the order of day and month never guessed."""

import re
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from lagmark.errors import LagmarkError, first_few
from lagmark.io.cells import CellRules, Places, distinct_texts
from lagmark.io.names import code_key

ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBER = {name[:end]: number for number, name in enumerate(_MONTHS.split(), 1) for end in (3, 4, None)}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?")
_DATE = re.compile(
    r"(?:(\d{1,4})[./-] ?(\d{1,2})[./-] ?(\d{1,4})|(\d{4})(\d\d)(\d\d)"
    r"|(\d{1,4})(?:st|nd|rd|th)?[ ./-]*([a-z]{3,9})[ .,/-]*(\d{2,4})"
    r"|([a-z]{3,9})[ ./-]*(\d{1,2})(?:st|nd|rd|th)?[ ,/-]+(\d{2,4}))"
    r"(?:[t ,:]+(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?)?"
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
    readings = {order: _in_order(texts, order) for order in ([date_format] if date_format else ORDERS)}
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


def _in_order(texts: list[str], order: str) -> np.ndarray:
    return np.array([_one_date(text, order) for text in texts], dtype="datetime64[us]")


def _one_date(text: str, order: str) -> datetime | None:
    written = _DATE.fullmatch(text.lower())
    if written is None:
        return None
    *fields, hours, minutes, seconds, half = written.groups()
    first, second, third = (field for field in fields if field is not None)
    if first.isalpha():
        order = "mdy"
    elif len(first) == 4:
        order = "ymd"
    elif second.isalpha():
        order = "dmy"
    part = dict(zip(order, (first, second, third), strict=True))
    if len(part["y"]) not in (2, 4):
        return None
    year = int(part["y"]) + (0 if len(part["y"]) == 4 else 1900 if int(part["y"]) >= 69 else 2000)  # as POSIX has it
    month = _MONTH_NUMBER.get(part["m"], 0) if part["m"].isalpha() else int(part["m"])
    hour = int(hours or 0) if half is None else int(hours) % 12 + 12 * (half == "pm")
    try:
        return datetime(year, month, int(part["d"]), hour, int(minutes or 0)) + timedelta(seconds=float(seconds or 0))
    except ValueError:
        return None
