"""Looking for faults in a cohort, or in intervals that were built elsewhere."""

from collections.abc import Mapping, Sequence
from typing import Any

from lagmark.cohort.auditing.cohorts import audit_cohort
from lagmark.cohort.auditing.findings import Audit
from lagmark.cohort.auditing.rows import IntervalColumns, read_rows
from lagmark.cohort.auditing.tables import audit_rows
from lagmark.cohort.auditing.values import Ranges
from lagmark.cohort.cohort import Cohort
from lagmark.cohort.times import duration
from lagmark.errors import LagmarkError, known_options

__all__ = ["Audit", "Ranges", "audit"]


@known_options
def audit(
    data: Any,
    assays: Any = None,
    *,
    subjects: Any = None,
    id: str = "id",
    start: str = "start",
    stop: str = "stop",
    event: str = "event",
    event_values: Any = None,
    recurrent: bool = False,
    entry: str | None = None,
    exit: str | None = None,
    time: str = "time",
    available: str | None = None,
    markers: Sequence[str] | Mapping[str, str] | None = None,
    lag: float | str = 0,
    time_unit: str | None = None,
    stale_after: float | str | None = None,
    ranges: Ranges | None = None,
) -> Audit:
    """Audit a cohort, or a ready-made table of (start, stop] intervals.

    Args:
        data: A `Cohort`, which takes only `stale_after` and `ranges`; or the intervals, as a frame or a path.
        assays: The raw assays behind the intervals, in any form that `Cohort` takes, or a `Cohort`. With them,
            every row that uses a value from the future is found.
        subjects: The subject table, against whose follow-up and events the intervals are checked.
        id: The column that names the subject, in every table.
        start: The column with each interval's start.
        stop: The column with each interval's end.
        event: The column that marks an event at the end of an interval.
        event_values: The values of `event` that mean an event, unless it is 0/1.
        recurrent: Whether follow-up may go on after an event.
        entry: The column, of `subjects` or else of the intervals, with the start of follow-up.
        exit: The column with the end of follow-up; by default one named "exit", if there is one.
        time: The assay column with the time of sampling.
        available: The assay column with the time at which each result became known.
        markers: The columns to compare with the assays, by default all that they share; or a dict from the
            intervals' names to the assays'.
        lag: The lag with which the intervals were built.
        time_unit: The unit of time, so that durations can be text such as "6mo".
        stale_after: The age beyond which a carried value is stale; by default, far beyond the usual gap.
        ranges: Plausible limits, as {column: (low, high)}, in place of the search for outliers.
    """
    columns = IntervalColumns(id, start, stop, event, entry, exit, time, available)
    if isinstance(data, Cohort):
        for_tables = (assays, subjects, event_values, markers, time_unit)
        if any(option is not None for option in for_tables) or recurrent or lag or columns != IntervalColumns():
            raise LagmarkError(
                "A cohort knows its own tables and columns: its audit takes only stale_after= and ranges=."
            )
        return audit_cohort(data, stale_after, ranges or {})
    if assays is None and (markers is not None or available is not None or time != "time" or lag):
        raise LagmarkError("time=, available=, markers= and lag= describe the raw assays. Give those too, as assays=.")
    time_unit = time_unit or (assays.time_unit if isinstance(assays, Cohort) else None)
    delay = duration(lag, time_unit)
    if delay < 0:
        raise LagmarkError(f"lag={lag!r} cannot be negative: that would read the future.")
    rows = read_rows(data, columns, event_values, time_unit)
    return audit_rows(rows, assays, subjects, markers, delay, recurrent, stale_after, ranges or {})
