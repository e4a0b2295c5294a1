"""SAS, Stata and SPSS files."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from lagmark.errors import LagmarkError
from lagmark.io.cells import is_text
from lagmark.io.extras import import_extra
from lagmark.io.options import ReadOptions

READERS = {".xpt": "read_xport", ".sas7bdat": "read_sas7bdat", ".dta": "read_dta", ".sav": "read_sav"}
# pyreadstat knows only the commonest display formats, and leaves other dates as counts since the program's origin.
# Each entry is a family of formats, the origin, and the length of one count in one of NumPy's units.
_SAS_DATES = (
    (r"DATETIME|DATEAMPM|MDYAMPM|NLDATM|EURDFDT|DT[A-Z]|(E|B|IS)8601(D[TNZX]|LX)", "1960-01-01", 1, "s"),
    (
        r"DATE|DDMMYY|MMDDYY|YYMM|MMYY|MONYY|YYMON|YYQ|WEEKDAT|WORDDAT|JULIAN|NLDATE|EURDF|(E|B|IS)8601DA"
        r"|(YEAR|QTRR?|MONTH|MONNAME|WEEK[UVW]|WEEKDAY|DOWNAME|DAY|JULDAY)[\d.]*$",
        "1960-01-01",
        1,
        "D",
    ),
)
_DATES = {
    ".xpt": _SAS_DATES,
    ".sas7bdat": _SAS_DATES,
    ".sav": ((r"MOYR|QYR|WKYR", "1582-10-14", 1, "s"),),
    ".dta": (
        (r"%-?t?d", "1960-01-01", 1, "D"),
        (r"%-?tc", "1960-01-01", 1, "ms"),
        (r"%-?tm", "1960-01", 1, "M"),
        (r"%-?tq", "1960-01", 3, "M"),
        (r"%-?th", "1960-01", 6, "M"),
        (r"%-?tw", "1960", 1, "W"),
    ),
}


def read_statistical(path: Path, options: ReadOptions) -> pd.DataFrame:
    """Read the values as they are stored: dates as dates, and labelled codes as their numbers."""
    options.allow_only(("encoding",), "a SAS, Stata or SPSS file")
    pyreadstat = import_extra("pyreadstat", "sas")
    try:
        frame, about = getattr(pyreadstat, READERS[path.suffix.lower()])(str(path), encoding=options.encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeDecodeError) as error:
        raise LagmarkError(f"{error}. If it is whole but not in UTF-8, give encoding=, such as 'cp1252'.") from error
    except OverflowError as error:
        raise LagmarkError("A column's format says that it holds dates, and its numbers are too large.") from error
    for name, column in frame.items():
        stored_as = about.readstat_variable_types[name]
        if stored_as == "string":
            text = column.str.strip()
            frame[name] = text.mask(text == "")  # these formats have no other missing text
        elif is_text(column) and pd.api.types.infer_dtype(column) in ("date", "datetime"):
            frame[name] = pd.to_datetime(column)
        elif _holds_counts(column) and (count := _date_count(path, about.original_variable_types[name])):
            frame[name] = _as_dates(column, *count)
        elif stored_as == "float" and column.dtype.kind == "f":
            frame[name] = column.astype(np.float32)  # so that ties in time allow for its precision
    return frame


def _holds_counts(column: pd.Series) -> bool:
    """Stata's integers come as Python objects if some are missing."""
    return pd.api.types.infer_dtype(column) in ("integer", "floating", "integer-na", "mixed-integer-float")


def _date_count(path: Path, display: str | None) -> tuple[str, int, str] | None:
    """What a column with this display format counts, if it holds dates."""
    families = _DATES[path.suffix.lower()]
    return next((family[1:] for family in families if re.match(family[0], display or "", re.IGNORECASE)), None)


def _as_dates(column: pd.Series, origin: str, step: int, unit: str) -> pd.Series:
    """A month, or another period, stands for its first day."""
    counts = np.floor(np.nan_to_num(column.to_numpy(dtype=np.float64))).astype(np.int64)
    if unit == "W":  # Stata's year has 52 weeks, and the last is longer.
        dates = np.datetime64(origin) + counts // 52 + (counts % 52 * 7).astype("timedelta64[D]")
    else:
        dates = np.datetime64(origin) + (counts * step).astype(f"timedelta64[{unit}]")
    return pd.Series(dates.astype("datetime64[us]"), column.index).where(column.notna())
