"""The audit of a ready-made table of intervals."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Floats
from lagmark.cohort.auditing.cohorts import stale_limit
from lagmark.cohort.auditing.findings import Audit, Finding
from lagmark.cohort.auditing.future import values_from_the_future
from lagmark.cohort.auditing.history import History
from lagmark.cohort.auditing.patterns import informative_visits, sparse_risk_sets, stale_values
from lagmark.cohort.auditing.rows import Rows, read_events
from lagmark.cohort.auditing.values import (
    Ranges,
    checked_ranges,
    implausible_values,
    misspelt_categories,
    numeric_columns,
)
from lagmark.cohort.cohort import Cohort
from lagmark.cohort.identifiers import as_ids, match_ids, require_keys
from lagmark.cohort.inputs import SUBJECTS
from lagmark.cohort.runs import run_continues, run_starts
from lagmark.cohort.samples import Samples
from lagmark.cohort.tables import Table
from lagmark.errors import LagmarkError
from lagmark.io import as_frame
from lagmark.io.cells import CellRules


def audit_rows(
    rows: Rows,
    assays: Any,
    subjects: Any,
    markers: Sequence[str] | Mapping[str, str] | None,
    lag: float,
    recurrent: bool,
    stale_after: float | str | None,
    ranges: Ranges,
) -> Audit:
    """Run every check that applies."""
    others, source = _other_columns(rows), rows.source
    history, limit = _history(rows, others), stale_limit(stale_after, rows.time_unit)
    findings = [
        *rows.findings,
        *_sequence(rows, recurrent),
        *_follow_up(rows, subjects if subjects is not None or not isinstance(assays, Cohort) else assays, recurrent),
        *implausible_values(numeric_columns(others), checked_ranges(ranges, rows.table.names.require), source),
        *misspelt_categories(others, source),
        *sparse_risk_sets(history, source),
    ]
    # With a row or two a subject, a new row is a change of treatment or the like, and not a visit.
    rows_are_visits = len(rows.subject) >= 3 * len(rows.ids)
    if rows_are_visits or limit is not None:
        findings += stale_values(history, {"the row's values": np.ones(len(rows.subject), dtype=bool)}, limit, source)
    if rows_are_visits:
        findings += informative_visits(history, source)
    if assays is not None:
        findings += values_from_the_future(rows, _raw_assays(rows, assays), markers, lag)
    return Audit(findings, history)


def _other_columns(rows: Rows) -> pd.DataFrame:
    typed = {}
    for name in rows.other_columns:
        typed[name] = rows.table.frame[name]
        with suppress(LagmarkError):  # Stray text or a misspelt category: the column is audited as it came.
            typed[name] = rows.table.typed(name)
    return pd.DataFrame(typed, index=rows.table.frame.index).take(rows.source.rows)


def _history(rows: Rows, others: pd.DataFrame) -> History:
    def values(name: str) -> Floats:
        return rows.table.numbers(rows.table.names.require(name))[rows.source.rows]

    follows = run_continues(rows.subject)[:-1]
    varying = (name for name, found in numeric_columns(others) if np.any(follows & (found[1:] > found[:-1])))
    spans, starts = (rows.subject, rows.start, rows.stop, rows.event), Samples(rows.subject, rows.start, rows.start)
    return History(rows.ids, *spans, starts, values, next(varying, None), rows.time_unit)


def _sequence(rows: Rows, recurrent: bool) -> list[Finding]:
    """How each subject's rows follow one another."""
    later, has_next, report = ~run_starts(rows.subject), run_continues(rows.subject), rows.source.report
    reached = np.roll(pd.Series(rows.stop).groupby(rows.subject).cummax().to_numpy(), 1)
    overlaps = later & (rows.start < reached - rows.tolerance)
    overlaps |= has_next & (np.roll(rows.start, -1) < rows.stop - rows.tolerance)
    gaps = later & (rows.start > reached + rows.tolerance)
    unsorted = later & (rows.source.rows < np.roll(rows.source.rows, 1))
    goes_on = rows.event & has_next & (not recurrent)
    return [
        *report("overlaps", "error", overlaps, "Rows of one subject overlap, so that subject is at risk twice."),
        *report("gaps", "warning", gaps, "Rows start after the subject's last one stopped: no risk counts between."),
        *report(
            "order", "warning", unsorted, "Rows are not in order of time. A fit does not mind, but filling down does."
        ),
        *report(
            "event indicator",
            "error",
            goes_on,
            "Rows have an event, yet follow-up goes on. Mark only the last, or give recurrent=True.",
        ),
        *report("no events", "warning", np.full(len(later), not rows.event.any()), "No row has an event."),
    ]


def _follow_up(rows: Rows, subjects: Any, recurrent: bool) -> list[Finding]:
    """The rows against each subject's entry, exit and event, as far as those are known."""
    known, report = _known_follow_up(rows, subjects), rows.source.report
    entry, exit, event = (known[name].to_numpy(dtype=np.float64) for name in ("entry", "exit", "event"))
    last = ~run_continues(rows.subject)
    outside = (rows.start < entry - rows.tolerance) | (rows.stop > exit + rows.tolerance)
    differs = last & ~np.isnan(event) & (event != rows.event) & (not recurrent)
    return [
        *report("outside follow-up", "error", outside, "Rows start before entry or time 0, or stop after exit."),
        *report("gaps", "warning", last & (rows.stop < exit - rows.tolerance), "Last rows stop before exit."),
        *report("event indicator", "error", differs, "Last rows disagree with the subject table about the event."),
        *report("unknown subjects", "error", np.isnan(entry), "Rows belong to no one in the subject table."),
    ]


def _known_follow_up(rows: Rows, subjects: Any) -> pd.DataFrame:
    """Entry, exit and event for each row; all NaN for a stranger."""
    if subjects is None:
        return _follow_up_in(rows.table, rows, has_event=False).take(rows.source.rows)
    if isinstance(subjects, Cohort):
        ids = subjects.ids
        known = pd.DataFrame({"entry": subjects.entry, "exit": subjects.exit, "event": 1.0 * (subjects.cause > 0)})
        known = known if subjects.has_outcome else known.assign(exit=np.nan, event=np.nan)
    else:
        table = Table(as_frame(subjects, [rows.columns.id]), SUBJECTS, CellRules(), rows.columns.id)
        ids = as_ids(table.frame[table.names.require(rows.columns.id, "id")])
        require_keys(ids, rows.columns.id, SUBJECTS, "It needs one row a subject.")
        table.names.require(rows.columns.exit or "exit", "exit")
        known = _follow_up_in(table, rows, has_event=True)
    return known.reindex(match_ids(ids, rows.ids, SUBJECTS, rows.table.where)[rows.subject])


def _follow_up_in(table: Table, rows: Rows, has_event: bool) -> pd.DataFrame:
    columns, known = rows.columns, pd.DataFrame({"entry": 0.0, "exit": np.nan, "event": np.nan}, table.frame.index)
    if columns.entry:
        known["entry"] = np.nan_to_num(table.numbers(table.names.require(columns.entry, "entry")))
    if exit := table.names.require(columns.exit, "exit") if columns.exit else table.names.find("exit"):
        known["exit"] = table.numbers(exit)
    if has_event and (name := table.names.find(columns.event)):
        event, unreadable = read_events(table.frame[name], rows.event_values)
        known["event"] = np.where(unreadable, np.nan, event)
    return known


def _raw_assays(rows: Rows, assays: Any) -> Cohort:
    """The assays with no exit, since samples after it are just those from which a value may have been taken."""
    if isinstance(assays, Cohort):
        return assays
    columns = rows.columns
    subjects = pd.DataFrame({columns.id: rows.ids})
    return Cohort(subjects, assays, id=columns.id, time=columns.time, available=columns.available, exit=None)
