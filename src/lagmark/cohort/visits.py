"""The samples that a step function may use, with replicates combined."""

from functools import cached_property

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.cohort import DUPLICATE_RULES, Cohort
from lagmark.cohort.runs import run_starts, spans
from lagmark.errors import UnfitError, first_few


def subject_origins(cohort: Cohort) -> Floats:
    """Each subject's origin: 0 or, under delayed entry, min(entry, max(0, first sample))."""
    origin, samples = cohort.entry.copy(), cohort.samples
    if cohort.delayed_entry:
        firsts = run_starts(samples.subject)
        sampled = samples.subject[firsts]
        origin[sampled] = np.minimum(origin[sampled], np.maximum(samples.time[firsts], 0.0))
    return origin


class Visits:
    """The samples known before exit or, if given, by `known_by`, in order of subject, `sampled` and `known`.

    Replicates that became known together are one visit. One that comes later is a further visit with the same
    sampling time, which combines all the replicates known by then. `rows` are places among the cohort's samples.
    """

    def __init__(self, cohort: Cohort, known_by: Floats | None = None) -> None:
        self.cohort, self.tolerance = cohort, cohort.tolerance
        samples = cohort.samples
        limit = np.nextafter(cohort.exit - self.tolerance, -np.inf) if known_by is None else known_by + self.tolerance
        usable = samples.available <= limit[samples.subject]
        self.rows: Ints | None = None if usable.all() else np.flatnonzero(usable)
        if self.rows is not None:
            samples = samples.take(self.rows)
        self.subject, self.sampled, self.known = samples.subject, samples.time, samples.available
        self.n_samples = len(samples)
        self.sizes: Ints | None = None  # how many samples each visit stands for, if there are replicates
        new_time = run_starts(self.subject)
        new_time[1:] |= np.diff(self.sampled) > self.tolerance
        if not new_time.all():
            self._pool_replicates(new_time)

    def __len__(self) -> int:
        return len(self.subject)

    def _pool_replicates(self, new_time: Flags) -> None:
        group = np.cumsum(new_time) - 1
        group_start = np.flatnonzero(new_time)[group]
        order = np.lexsort((self.known, group))
        rows, known = order if self.rows is None else self.rows[order], self.known[order]
        closes = np.flatnonzero(np.append(new_time[1:] | (np.diff(known) > self.tolerance), True))
        visit, member = spans(group_start[closes], closes - group_start[closes] + 1)
        shared = group_start[closes][visit] < closes[visit]
        visit, member = visit[shared], member[shared]
        in_file_order = np.lexsort((rows[member], visit))
        self._members = visit, rows[member][in_file_order]  # of the visits that have several
        self.rows, self.sizes = rows[closes], np.diff(closes, prepend=-1)
        self.subject, self.sampled, self.known = self.subject[closes], self.sampled[group_start[closes]], known[closes]

    @cached_property
    def origin(self) -> Floats:
        return subject_origins(self.cohort)

    def column(self, name: str) -> pd.Series:
        """An assay column, one value a visit."""
        column = self.cohort.labels(name)
        if self.rows is None:
            return column
        values = column.array.take(self.rows)
        if self.sizes is not None:
            combined = self._combined(name, column)
            values = values if combined.dtype == column.dtype else values.astype(combined.dtype)
            values[combined.index.to_numpy()] = combined.array
        return pd.Series(values, name=name, copy=False)

    def _combined(self, name: str, column: pd.Series) -> pd.Series:
        """The value of each visit that has replicates, indexed by visit."""
        visit, rows = self._members
        replicates = column.take(rows).groupby(visit)
        rule = self.cohort.duplicates
        rules = DUPLICATE_RULES if column.dtype.kind in "biuf" else ("first", "last")
        if rule in rules:
            return replicates.agg(rule)
        distinct = replicates.nunique()
        clashes = distinct.index[distinct.to_numpy() > 1]
        if clashes.size:
            places = (f"id {self.cohort.ids[self.subject[row]]} at time {self.sampled[row]:g}" for row in clashes)
            raise UnfitError(
                f"'{name}' has different results for {first_few(places)}. Say how to combine them with "
                f"Cohort(duplicates=): {first_few(map(repr, rules), 6)}.",
                "duplicates",
            )
        return replicates.first()
