"""Checking the subject table and reading each subject's follow-up."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.clock import Clock
from lagmark.cohort.events import SINGLE_CAUSE, censoring_notes, event_causes
from lagmark.cohort.exclusions import LeftOutRows, account
from lagmark.cohort.identifiers import as_ids, require_keys
from lagmark.cohort.tables import Table
from lagmark.cohort.times import merge_ties, time_tolerance
from lagmark.errors import LagmarkError, first_few

NO_FOLLOW_UP = "no follow-up (exit equals entry)"


@dataclass(frozen=True)
class Columns:
    """The user's names for the columns with a fixed meaning; `id` is the subject table's."""

    id: str
    time: str
    exit: str | None
    event: str | None
    entry: str | None = None
    available: str | None = None


@dataclass(frozen=True)
class FollowUp:
    """Every row of the subject table, in the table's order."""

    ids: pd.Index
    entry: Floats
    exit: Floats
    cause: Ints
    causes: tuple[str, ...]
    tolerance: float
    notes: tuple[str, ...] = ()

    def kept_rows(self) -> Ints:
        """The rows with some follow-up, in order of id."""
        kept = self.exit > self.entry
        if self.ids.is_monotonic_increasing:
            return np.flatnonzero(kept)
        order = self.ids.argsort()
        return order[kept[order]]

    def left_out(self) -> LeftOutRows:
        """The subjects with no follow-up, and their events."""
        empty = self.exit == self.entry
        events = account("events", empty & (self.cause > 0), self.ids, NO_FOLLOW_UP)
        return account("subjects", empty, self.ids, NO_FOLLOW_UP) | events


def read_follow_up(table: Table, columns: Columns, event_values: Any, clock: Clock) -> FollowUp:
    """Read and check ids, entry, exit and event."""
    if len(table) == 0:
        raise LagmarkError(f"There are no rows in {table.where}.")
    ids = as_ids(table.frame[columns.id])
    mend = "It needs one row a subject: if it holds several endpoints, pick one with read(where=)."
    require_keys(ids, columns.id, table.where, mend)
    entry = np.zeros(len(ids)) if columns.entry is None else _required_times(table, columns.entry, ids, clock)
    exit = np.full(len(ids), np.inf) if columns.exit is None else _required_times(table, columns.exit, ids, clock)
    tolerance = time_tolerance(entry, exit)
    both: Floats = np.concatenate((entry, exit), dtype=np.float64) if columns.entry else exit.astype(np.float64)
    both[np.abs(both) <= tolerance] = 0.0
    both = merge_ties(both, tolerance)
    entry, exit = (both[: len(ids)] if columns.entry else entry), both[-len(ids) :]
    _refuse(entry < 0, ids, f"'{columns.entry}' is negative", "Time starts at 0: correct it, or move the origin.")
    _refuse(exit < 0, ids, f"'{columns.exit}' is negative", "Time starts at 0: correct it, or remove them.")
    _refuse(exit < entry, ids, f"'{columns.exit}' is before '{columns.entry}'", "Correct it, or remove them.")
    if not np.any(exit > entry):
        raise LagmarkError(f"No subject has any follow-up: '{columns.exit}' equals the entry for id {first_few(ids)}.")
    if columns.event is None:
        return FollowUp(ids, entry, exit, np.zeros(len(ids), dtype=np.int64), SINGLE_CAUSE, tolerance)
    codes = table.frame[columns.event]
    cause, causes = event_causes(codes, event_values, ids)
    return FollowUp(ids, entry, exit, cause, causes, tolerance, censoring_notes(codes, cause, event_values))


def _required_times(table: Table, name: str, ids: pd.Index, clock: Clock) -> Floats:
    times = clock.read(table, name)
    _refuse(~np.isfinite(times), ids, f"'{name}' is missing or infinite", "Fill it in, or remove them.")
    return times


def _refuse(faulty: Flags, ids: pd.Index, fault: str, mend: str) -> None:
    if faulty.any():
        raise LagmarkError(f"{fault} for id {first_few(ids[faulty])}. {mend}")
