"""Reading a ready-made table of intervals without refusing the faults that an audit is there to find."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.auditing.findings import Finding, Source
from lagmark.cohort.events import event_causes
from lagmark.cohort.identifiers import as_ids
from lagmark.cohort.tables import Table
from lagmark.cohort.times import time_tolerance, unit_name
from lagmark.errors import LagmarkError, first_few
from lagmark.io import as_frame
from lagmark.io.cells import MISSING_MARKS, CellRules, distinct_texts
from lagmark.io.names import code_key


@dataclass(frozen=True)
class IntervalColumns:
    """The user's names for the columns of the intervals, and of the tables behind them."""

    id: str = "id"
    start: str = "start"
    stop: str = "stop"
    event: str = "event"
    entry: str | None = None
    exit: str | None = None
    time: str = "time"
    available: str | None = None


@dataclass(frozen=True)
class Rows:
    """The rows with an id and a positive length, in order of subject and start, and what was wrong with the others."""

    table: Table
    columns: IntervalColumns
    event_values: Any
    source: Source
    ids: pd.Index
    subject: Ints
    start: Floats
    stop: Floats
    event: Flags
    tolerance: float
    time_unit: str | None
    findings: list[Finding]

    @property
    def other_columns(self) -> list[str]:
        """The markers and covariates."""
        names, columns = self.table.names, self.columns
        fixed = (columns.id, columns.start, columns.stop, columns.event, columns.entry, columns.exit or "exit")
        taken = {names.find(name) for name in fixed if name}
        return [name for name in names.names if name not in taken]


def read_rows(data: Any, columns: IntervalColumns, event_values: Any, time_unit: str | None) -> Rows:
    """Read and sort the intervals."""
    table = Table(as_frame(data, [columns.id]), "the interval table", CellRules(), columns.id)
    id_name, *ends, event_name = (
        table.names.require(getattr(columns, key), key) for key in ("id", "start", "stop", "event")
    )
    if len(table) == 0:
        raise LagmarkError(f"There are no rows in {table.where}.")
    labels = as_ids(table.frame[id_name])
    subject, ids = pd.factorize(labels, sort=True)
    start, stop = map(table.numbers, ends)
    tolerance = time_tolerance(
        start, stop, *(np.empty(0, np.float32) for name in ends if table.frame[name].dtype == np.float32)
    )
    complete = (subject >= 0) & np.isfinite(start) & np.isfinite(stop)
    empty = complete & (stop <= start + tolerance)
    event, miscoded = read_events(table.frame[event_name], event_values)
    every = Source("intervals", np.arange(len(table)), labels)
    found = first_few(sorted(set(map(str, table.frame[event_name][miscoded]))))
    findings = [
        *every.report("missing times", "error", ~complete, "Rows lack an id, a start or a stop."),
        *every.report("order", "error", empty, "Rows stop at or before their start, so no one is at risk in them."),
        *every.report(
            "event indicator",
            "error",
            miscoded,
            f"The event is missing or not 0/1: {found}. If that is its coding, give event_values=.",
        ),
    ]
    kept = np.flatnonzero(complete & ~empty)
    kept = kept[np.lexsort((stop[kept], start[kept], subject[kept]))]
    source, unit = Source("intervals", kept, labels[kept]), time_unit and unit_name(time_unit)
    return Rows(
        table,
        columns,
        event_values,
        source,
        ids,
        subject[kept],
        start[kept],
        stop[kept],
        event[kept],
        tolerance,
        unit,
        findings,
    )


def read_events(column: pd.Series, event_values: Any) -> tuple[Flags, Flags]:
    """Which rows have an event, and which have a value that says neither yes nor no."""
    codes, texts = distinct_texts(column)
    keys = list(map(code_key, texts))
    says = [key in ("0", "1") if event_values is None else key not in MISSING_MARKS for key in keys]
    readable = np.array([*says, False])[codes]
    event = np.zeros(len(column), dtype=bool)
    event[readable] = event_causes(column[readable], event_values)[0] > 0
    return event, ~readable
