"""Joining samples to subjects, putting them in order, and counting those that cannot be used."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.assay_table import AssayTable
from lagmark.cohort.clock import Clock
from lagmark.cohort.derived import DERIVED, derived_rows
from lagmark.cohort.exclusions import Exclusion, LeftOutRows, account, first_ids
from lagmark.cohort.identifiers import as_ids, match_ids
from lagmark.cohort.subjects import Columns, FollowUp
from lagmark.cohort.time_scales import check_time_scales
from lagmark.cohort.times import time_tolerance
from lagmark.errors import LagmarkError

AFTER_EXIT = "sampled after exit"
UNKNOWN_SUBJECT = "subject not in the subject table"


@dataclass(frozen=True)
class Samples:
    """One entry a sample, sorted by subject and time. `subject` is a position in the cohort's subjects."""

    subject: Ints
    time: Floats
    available: Floats

    def __len__(self) -> int:
        return len(self.subject)

    def take(self, rows: Ints) -> "Samples":
        """The samples at these positions."""
        time = self.time[rows]
        return Samples(self.subject[rows], time, time if self.available is self.time else self.available[rows])


@dataclass(frozen=True)
class JoinedSamples:
    """The usable samples, each one's row in the assay table, and the account of the others."""

    samples: Samples
    rows: Ints
    tolerance: float
    left_out: LeftOutRows
    notes: tuple[str, ...]


def join_samples(assays: AssayTable, columns: Columns, follow_up: FollowUp, kept: Ints, clock: Clock) -> JoinedSamples:
    """Match the assay table's rows to the `kept` rows of the subject table."""
    sheet = assays.sheet
    ids = as_ids(sheet.frame[sheet.names.require(columns.id, "id")])
    owner = match_ids(follow_up.ids, ids, "the subject table", sheet.where)
    position = np.full(len(follow_up.ids) + 1, -1)  # the last place serves unknown subjects
    position[kept] = np.arange(len(kept))
    subject = position[owner]
    usable = np.ones(len(ids), dtype=bool)
    left_out: LeftOutRows = {}

    def leave_out(rows: Flags, reason: str) -> None:
        left_out.update(account("samples", rows & usable, ids, reason))
        usable[rows] = False

    if ids.dtype == object:
        leave_out(np.array(ids.isna()), "no subject id")
    leave_out(owner < 0, UNKNOWN_SUBJECT)
    leave_out(subject < 0, "subject has no follow-up")
    if assays.wide:
        leave_out(derived_rows(sheet, np.zeros(len(ids), dtype=np.int64)), DERIVED)
    time = clock.read(sheet, columns.time, owner)
    leave_out(_blank_rows(assays, columns, columns.time, usable & ~np.isfinite(time)), "no time and no result")
    tolerance = _tolerance(follow_up, time, columns)
    available = time = time.astype(np.float64)
    notes: tuple[str, ...] = ()
    if columns.event is not None and clock.numbers_in and clock.sample_unit is None:
        timed = slice(None) if usable.all() else usable
        notes = check_time_scales(follow_up, owner[timed], time[timed], columns, has_dates=len(clock.numbers_in) == 1)
    leave_out(time > (follow_up.exit + tolerance)[owner], AFTER_EXIT)
    if columns.available is not None:
        available = clock.read(sheet, columns.available, owner).astype(np.float64)
        leave_out(_blank_rows(assays, columns, columns.available, usable & ~np.isfinite(available)), "no result")
        _refuse_known_early(assays, columns, usable & (available < time - tolerance))
        available = np.maximum(available, time)
    samples, rows = _in_order(Samples(subject, time, available), usable)
    return JoinedSamples(samples, rows, tolerance, left_out, notes)


def _tolerance(follow_up: FollowUp, time: Floats, columns: Columns) -> float:
    if columns.exit is None:
        return max(follow_up.tolerance, time_tolerance(time))
    # Samples lend their precision but not their size: a stray 99999999 must not coarsen every tie.
    return max(follow_up.tolerance, time_tolerance(follow_up.exit, time[:0]))


def _blank_rows(assays: AssayTable, columns: Columns, name: str, timeless: Flags) -> Flags:
    """A row without a time is a missed visit if it has no result either, and otherwise a fault."""
    if timeless.any():
        rows = np.flatnonzero(timeless)
        faulty = rows[assays.has_results(rows, columns)]
        if faulty.size:
            raise LagmarkError(
                f"'{name}' is missing or infinite in {assays.sheet.listed(faulty)} of {assays.sheet.where}. "
                "A result cannot be used without its time: fill it in, or remove those rows."
            )
    return timeless


def _refuse_known_early(assays: AssayTable, columns: Columns, early: Flags) -> None:
    if early.any():
        raise LagmarkError(
            f"'{columns.available}' is before '{columns.time}' in {assays.sheet.listed(np.flatnonzero(early))} of "
            f"{assays.sheet.where}. Give the time at which each result became known, not the delay."
        )


def _in_order(samples: Samples, usable: Flags) -> tuple[Samples, Ints]:
    """The usable samples by subject and time; replicates keep the order of the file."""
    rows = np.flatnonzero(usable)
    if len(rows) < len(samples):
        samples = samples.take(rows)
    subject, time = samples.subject, samples.time
    if np.all((subject[1:] > subject[:-1]) | ((subject[1:] == subject[:-1]) & (time[1:] >= time[:-1]))):
        return samples, rows
    order = np.lexsort((time, subject))
    return samples.take(order), rows[order]


def after_exit(samples: Samples, late: Flags, ids: pd.Index) -> tuple[Exclusion, ...]:
    """The account of samples that an earlier exit has put out of use."""
    if not late.any():
        return ()
    return (Exclusion("samples", int(late.sum()), AFTER_EXIT, first_ids(ids[np.unique(samples.subject[late])])),)
