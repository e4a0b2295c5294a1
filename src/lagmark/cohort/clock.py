"""Putting columns of numbers or dates on the study's time scale."""

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.cohort.missing_codes import LARGE_CODES, require_no_codes
from lagmark.cohort.tables import Table
from lagmark.cohort.times import DAYS_IN, unit_name
from lagmark.errors import LagmarkError, did_you_mean
from lagmark.io.dates import ORDERS, as_dates, holds_dates

_DAY = np.timedelta64(1, "D")
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30")
_DAY_NUMBERS_FROM = 10_000  # a count of weeks, months or years this large must be a date stored as a count of days


class Clock:
    """Reads time columns as time since each subject's zero. `time_unit` is days if dates are read without one."""

    def __init__(
        self,
        subjects: Table,
        time_zero: str | None,
        time_unit: str | None,
        date_format: str | None,
        sample_time_unit: str | None,
    ) -> None:
        if sample_time_unit is not None and time_unit is None:
            raise LagmarkError("sample_time_unit= needs time_unit= too, the unit of follow-up.")
        if date_format is not None and date_format not in ORDERS and "%" not in date_format:
            raise LagmarkError(
                f"date_format={date_format!r} is no order or format. {did_you_mean(date_format, ORDERS)}"
            )
        if date_format is not None and time_zero is None:
            raise LagmarkError("date_format= applies to dates, which need time_zero= too.")
        self._stated_unit = self.time_unit = None if time_unit is None else unit_name(time_unit)
        self.sample_unit = None if sample_time_unit is None else unit_name(sample_time_unit)
        self.numbers_in: set[Table] = set()  # the tables whose times were numbers, and so may be in the wrong unit
        self._date_format, self._zero_name = date_format, time_zero
        self._zero = (
            None if time_zero is None else self._read_zero(subjects, subjects.names.require(time_zero, "time_zero"))
        )

    def read(self, table: Table, name: str, subject_rows: Ints | None = None) -> Floats:
        """A column's times, NaN where missing. For samples, `subject_rows` has their subjects' rows, or -1."""
        column = table.frame[name]
        if column.empty:
            return np.empty(0)
        scale = 1.0
        if subject_rows is not None and self.sample_unit not in (None, self.time_unit):
            if column.dtype.kind == "m" or holds_dates(column, table.rules):
                raise LagmarkError(f"sample_time_unit= is for numbers, and '{name}' holds dates. Leave it out.")
            scale = DAYS_IN[str(self.time_unit)] / DAYS_IN[str(self.sample_unit)]
        if column.dtype.kind == "m":
            return self._in_units(column.to_numpy(dtype="timedelta64[us]"))
        if self._zero is None:
            if column.dtype.kind not in "iuf" and holds_dates(column, table.rules):
                raise LagmarkError(
                    f"'{name}' in {table.where} holds dates. Name the subject column with the date from which time is "
                    "counted with time_zero=, and the unit with time_unit=."
                )
            times = self._numbers(table, name, scale)
            return times.astype(np.float32 if column.dtype == np.float32 else np.float64, copy=False)
        zero = self._zero if subject_rows is None else self._zero[subject_rows]
        times = self._dates_or_numbers(table, name, scale)
        if zero.dtype.kind == "M":
            return self._in_units(times - zero) if times.dtype.kind == "M" else self._already_elapsed(name, times, zero)
        if times.dtype.kind == "M":
            raise LagmarkError(
                f"'{name}' holds dates, but time_zero='{self._zero_name}' holds numbers. Make both dates."
            )
        return times - zero

    def _dates_or_numbers(self, table: Table, name: str, scale: float = 1.0) -> np.ndarray:
        column = table.frame[name]
        has_format = self._date_format not in (None, *ORDERS) and not table.holds_numbers(name)
        if has_format or holds_dates(column, table.rules):
            return as_dates(column, self._date_format, table.rules, table.places)
        return self._numbers(table, name, scale)

    def _numbers(self, table: Table, name: str, scale: float) -> Floats:
        times = table.numbers(name)
        self.numbers_in.add(table)
        require_no_codes(name, times, table.rules, LARGE_CODES)
        return times if scale == 1 else times / scale

    def _read_zero(self, subjects: Table, name: str) -> np.ndarray:
        zero = self._dates_or_numbers(subjects, name)
        if (rows := np.flatnonzero(~np.isfinite(zero))).size:
            raise LagmarkError(f"time_zero='{name}' is missing in {subjects.listed(rows)}. Fill it in, or remove them.")
        is_coarse = self.time_unit in ("weeks", "months", "years")
        if zero.dtype.kind != "M" and is_coarse and zero.size and zero.min() > _DAY_NUMBERS_FROM:
            raise LagmarkError(
                f"time_zero='{name}' holds numbers such as {zero[0]:g}, which look like dates as counts of days, "
                f"not {self.time_unit}. Format them as dates, or give time_unit='days'."
            )
        return zero

    def _in_units(self, elapsed: np.ndarray) -> Floats:
        self.time_unit = self.time_unit or "days"
        return elapsed / _DAY / DAYS_IN[self.time_unit]

    def _already_elapsed(self, name: str, times: Floats, zero: np.ndarray) -> Floats:
        """Numbers beside a date of zero, such as ADaM's AVAL, are taken as times since it."""
        if self._stated_unit is None:
            raise LagmarkError(f"'{name}' holds numbers while time_zero= holds dates. Give its unit with time_unit=.")
        known = np.isfinite(times)
        near_zero_date = times[known] - (zero[known] - _SPREADSHEET_EPOCH) / _DAY
        if (
            DAYS_IN[self._stated_unit] >= 1
            and known.any()
            and times[known].min() > 25_000
            and np.median(near_zero_date) >= 0
        ):
            raise LagmarkError(
                f"'{name}' holds numbers such as {times[known][0]:g}, which look like a spreadsheet's dates that have "
                "lost their format. Format them as dates."
            )
        return times
