"""Ties in time, units of time, and durations written as text."""

import math
import re
from numbers import Real

import numpy as np

from lagmark.arrays import Floats
from lagmark.errors import LagmarkError, did_you_mean

# Wide enough for differences of numbers saved with 15 digits; a few milliseconds in a ten-year study.
RELATIVE_TOLERANCE = 1e-11

DAYS_IN = {"minutes": 1 / 1440, "hours": 1 / 24, "days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
_SHORT = {"min": "minutes", "h": "hours", "hr": "hours", "d": "days", "w": "weeks", "wk": "weeks"}
_SHORT |= {"mo": "months", "y": "years", "yr": "years"}
_UNITS = _SHORT | {unit.removesuffix("s"): unit for unit in DAYS_IN}
_DURATION = re.compile(r"([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?)\s*([a-z]*)")


def time_tolerance(*time_arrays: Floats) -> float:
    """The gap at or below which two of these times differ only by rounding."""
    largest, relative = 0.0, RELATIVE_TOLERANCE
    for times in map(np.asarray, time_arrays):
        size = np.abs(times)
        largest = max(largest, float(size.max(initial=0, where=np.isfinite(size))))
        if times.dtype == np.float32:  # Stata's default, and common in Parquet
            relative = float(np.finfo(np.float32).eps)
    return relative * largest


def merge_ties(times: Floats, tolerance: float) -> Floats:
    """Replace each run of times that lie within `tolerance` of one another by its smallest."""
    finite = np.isfinite(times)
    ordered = np.sort(times[finite])
    gaps = np.diff(ordered)
    if not np.any((gaps > 0) & (gaps <= tolerance)):
        return times
    firsts = ordered[np.concatenate(([True], gaps > tolerance))]
    merged = times.copy()
    merged[finite] = firsts[np.searchsorted(firsts, times[finite], side="right") - 1]
    return merged


def unit_name(unit: str) -> str:
    """The full name of a unit of time: "years" for "y", "yr" or "Year"."""
    name = _UNITS.get(str(unit).strip().lower().removesuffix("s"))
    if name is None:
        raise LagmarkError(f"'{unit}' is not a unit of time. {did_you_mean(unit, DAYS_IN)}")
    return name


def duration(value: float | str, time_unit: str | None) -> float:
    """A number, or text such as '30d', '6mo' or '2y', on the scale of `time_unit`."""
    if isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value):
        return float(value)
    written = _DURATION.fullmatch(value.strip().lower()) if isinstance(value, str) else None
    if written is None:
        raise LagmarkError(f"{value!r} is not a duration. Give a number, or text such as '30d', '6mo' or '2y'.")
    amount, unit = float(written[1]), written[2]
    if not unit:
        return amount
    if unit == "m":
        raise LagmarkError(f"{value!r} could be months or minutes. Write '{written[1]}mo' or '{written[1]}min'.")
    unit = unit_name(unit)
    if time_unit is None:
        raise LagmarkError(
            f"The duration {value!r} needs the unit of the data's times. "
            "Give time_unit= (such as 'days' or 'years'), or write the duration as a plain number."
        )
    scale = unit_name(time_unit)
    return amount if unit == scale else amount * DAYS_IN[unit] / DAYS_IN[scale]
