"""CDISC's results beyond a detection limit: the numeric column is empty, and a text column has "<0.5"."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.tables import Table
from lagmark.errors import LagmarkError
from lagmark.io.cells import as_numbers, beyond_limit

Scale = Callable[[Floats], Floats]
_NAMES_A_LOG = re.compile(r"\bl(og|g10|n\b)|(log|lg|ln)(10|2)?\W*$|^ln", re.IGNORECASE)


def with_limits(table: Table, value: str, values: Floats, feature: Ints, names: list[str], used: Flags) -> Floats:
    """The values, with the cohort's substitute for each limit in a `used` row, on the scale of its feature's values."""
    values = values.copy()
    for column in _text_columns(table, value):
        texts = table.frame[column]
        censored = used & np.isnan(values) & beyond_limit(texts)
        if not censored.any():
            continue
        limits = as_numbers(texts.where(censored), table.rules, table.places)
        reported = pd.to_numeric(texts.astype(object), errors="coerce").to_numpy(dtype=np.float64)
        for each in np.unique(feature[~np.isnan(limits)]):
            own = np.flatnonzero(used & (feature == each))
            scale, rows = _scale(reported[own], values[own], names[each]), own[~np.isnan(limits[own])]
            with np.errstate(all="ignore"):
                values[rows] = np.nan if scale is None else scale(limits[rows])
            if not np.isfinite(values[rows]).all():
                raise LagmarkError(
                    f"'{value}' of {names[each]} is not on the scale of '{column}', and {texts[rows[0]]!r} in "
                    f"{table.listed(rows[:1])} has no value there under detection_limit="
                    f"{table.rules.detection_limit!r}. Give detection_limit='missing', or read the results as "
                    f"reported with value='{column}'."
                )
    return values


def _text_columns(table: Table, value: str) -> list[str]:
    if value.upper() == "AVAL":
        meant = ["AVALC", *(name for name in table.names if name.upper().endswith("STRESC"))]
    else:
        meant = [f"{value[:-1]}C"] * value.upper().endswith("STRESN")
    return list(filter(None, map(table.names.find, meant)))


def _scale(reported: Floats, values: Floats, name: str) -> Scale | None:
    """How the analysis values follow from the reported ones: as they are, by a logarithm or in another unit."""
    paired = (reported > 0) & np.isfinite(values)
    if not paired.any():
        return None if _NAMES_A_LOG.search(name) or np.any(values < 0) else np.positive
    reported, values = reported[paired], values[paired]
    factor = np.median(values / reported)
    scales: list[Scale] = [np.positive, np.log10, np.log, np.log2]
    if factor > 0 and np.ptp(reported) > 0.2 * reported.max():  # Over a narrow range, any curve looks like a factor.
        scales.append(lambda x: factor * x)
    # Either column may be rounded, and a few rows corrected by hand.
    agreeing = (each for each in scales if _share_close(each(reported), values) >= 0.9)
    return next(agreeing, None)


def _share_close(expected: Floats, values: Floats) -> float:
    rounding = next((0.51 / 10**digits for digits in range(4) if np.all(values == values.round(digits))), 0.0)
    return float(np.isclose(expected, values, rtol=0.05, atol=min(rounding, 0.1 * np.abs(values).max())).mean())
