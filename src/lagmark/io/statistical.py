"""SAS, Stata and SPSS files."""

from pathlib import Path

import numpy as np
import pandas as pd

from lagmark.errors import LagmarkError
from lagmark.io.cells import is_text
from lagmark.io.extras import import_extra
from lagmark.io.options import ReadOptions

READERS = {".xpt": "read_xport", ".sas7bdat": "read_sas7bdat", ".dta": "read_dta", ".sav": "read_sav"}


def read_statistical(path: Path, options: ReadOptions) -> pd.DataFrame:
    """Read the values as they are stored: dates as dates, and labelled codes as their numbers."""
    options.allow_only(("encoding",), "a SAS, Stata or SPSS file")
    pyreadstat = import_extra("pyreadstat", "sas")
    try:
        frame, about = getattr(pyreadstat, READERS[path.suffix.lower()])(str(path), encoding=options.encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeDecodeError) as error:
        raise LagmarkError(f"{error}. If it is whole but not in UTF-8, give encoding=, such as 'cp1252'.") from error
    for name, column in frame.items():
        stored_as = about.readstat_variable_types[name]
        if stored_as == "string":
            text = column.str.strip()
            frame[name] = text.mask(text == "")  # these formats have no other missing text
        elif is_text(column) and pd.api.types.infer_dtype(column) in ("date", "datetime"):
            frame[name] = pd.to_datetime(column)
        elif stored_as == "float" and column.dtype.kind == "f":
            frame[name] = column.astype(np.float32)  # so that ties in time allow for its precision
    return frame
