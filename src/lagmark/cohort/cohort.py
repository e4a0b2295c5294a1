"""The validated cohort: who was followed and for how long, and what was measured when."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.clock import Clock
from lagmark.cohort.features import in_blocks
from lagmark.cohort.fingerprints import content_hash
from lagmark.cohort.inputs import as_spelt, open_tables
from lagmark.cohort.samples import Samples, after_exit, join_samples
from lagmark.cohort.subjects import Columns, read_follow_up
from lagmark.cohort.times import duration
from lagmark.cohort.variables import Variables
from lagmark.errors import LagmarkError, UnfitError, encodable, known_options, require_choice
from lagmark.io.cells import CellRules
from lagmark.io.names import Names, as_list

if TYPE_CHECKING:
    from lagmark.cohort.auditing import Audit, Ranges

DUPLICATE_RULES = ("mean", "median", "min", "max", "first", "last")


class Cohort:
    """Subjects with their follow-up, and repeated assays.

    Args:
        subjects: One row a person: a pandas or Polars frame, an Arrow table or a path. Without `assays`, one long
            table with a row a visit, which repeats the outcome and the covariates.
        assays: One row a sample, in any of those forms; or AnnData; or a shape from `lagmark.assays`.
        id: The column that names the subject, in both tables.
        time: The assay column with the time of sampling.
        exit: The subject column with the time of the event or censoring; None for subjects to predict for.
        event: The subject column that says how follow-up ended; None for subjects to predict for.
        entry: The subject column with the start of follow-up, under delayed entry.
        available: The assay column with the time at which each result became known.
        event_values: The value or values of `event` that mean an event, or a dict from the names of competing
            causes to their values. Needed unless the column is 0/1 or boolean.
        baseline_within: How long after the origin a first sample still counts as the baseline.
        duplicates: How a Cox model combines different results for one subject, marker and time: "mean", "median",
            "min", "max", "first" or "last".
        features: The features that a scan covers, if not all.
        time_unit: The unit of time, such as "days" or "years". Dates are converted to it (by default to days).
        time_zero: The subject column with the date, or number, from which time is counted.
        date_format: How dates are written if that is ambiguous: "dmy", "mdy", "ymd" or a format like "%d/%m/%y".
        missing: Further marks that mean a missing value, such as "NDEF" or -999; or a dict of them by column, with
            "*" for every column. An empty list says that numbers which look like such codes are true.
        detection_limit: What stands for a result such as "<0.5": "half", "sqrt2", "limit", "zero" or "missing".
        sample_time_unit: The unit of `time` and `available`, which are converted to `time_unit`.
        same_units: The columns or features that are on one scale, although a column of units names several.

    Subjects are held in order of id, and `samples` in order of subject and time. `entry`, `exit` and `cause`
    (0 for censored, else a place in `causes` from 1) are arrays aligned with the subjects. `left_out` accounts for
    every subject and sample that was set aside.
    """

    @known_options
    def __init__(
        self,
        subjects: Any,
        assays: Any = None,
        *,
        id: str = "id",
        time: str = "time",
        exit: str | None = "exit",
        event: str | None = "event",
        entry: str | None = None,
        available: str | None = None,
        event_values: Any = None,
        baseline_within: float | str = 0.0,
        duplicates: str | None = None,
        features: Sequence[str] | None = None,
        time_unit: str | None = None,
        time_zero: str | None = None,
        date_format: str | None = None,
        missing: Any = None,
        detection_limit: str | None = None,
        sample_time_unit: str | None = None,
        same_units: Sequence[str] | None = None,
    ) -> None:
        if duplicates is not None:
            require_choice("duplicates", duplicates, DUPLICATE_RULES)
        if exit is None and event == "event":
            event = None
        _check_outcome_options(exit, event, event_values)
        rules = CellRules.of(missing, detection_limit, same_units)
        asked = Columns(id, time, exit, event, entry, available)
        subject_table, assay_table = open_tables(subjects, assays, asked, rules, time_zero, as_list(features))
        self.columns = as_spelt(asked, subject_table, assay_table.sheet)
        clock = Clock(subject_table, time_zero, time_unit, date_format, sample_time_unit)
        follow_up = read_follow_up(subject_table, self.columns, event_values, clock)
        kept = follow_up.kept_rows()
        joined = join_samples(assay_table, self.columns, follow_up, kept, clock)

        self.entry, self.exit, self.cause = follow_up.entry[kept], follow_up.exit[kept], follow_up.cause[kept]
        self.causes, self.has_outcome = follow_up.causes, event is not None
        self.samples, self.tolerance = joined.samples, joined.tolerance
        self.time_unit, self.duplicates = clock.time_unit, duplicates
        self.baseline_within = self.duration(baseline_within)
        if self.baseline_within < 0:
            raise LagmarkError(f"baseline_within={baseline_within!r} is negative. Give a time after the origin.")
        self.left_out_rows = follow_up.left_out() | joined.left_out
        self.left_out = (*self.left_out_rows, *assay_table.left_out)
        self.notes = tuple(dict.fromkeys((*assay_table.notes, *rules.notes, *follow_up.notes, *joined.notes)))
        self._variables = Variables(
            subject_table, kept, follow_up.ids[kept], assay_table, joined.rows, self.samples.subject, self.columns
        )
        if features is not None:
            self._variables = self._variables.choosing(as_list(features))
        rules.require_columns(self.column_names)
        self._variables.refuse_stray_text()

    @property
    def subjects(self) -> pd.DataFrame:
        """The subject table's kept rows, in order of id."""
        return self._variables.subject_frame

    @property
    def ids(self) -> pd.Index:
        """The subjects' ids."""
        return self._variables.ids

    @property
    def n_subjects(self) -> int:
        """The number of subjects kept."""
        return len(self.exit)

    @property
    def delayed_entry(self) -> bool:
        """Whether anyone enters after time 0."""
        return bool(self.entry.any())

    @property
    def has_available(self) -> bool:
        """Whether results have their own times of becoming known."""
        return self.columns.available is not None

    @property
    def column_names(self) -> Names:
        """Every name that a formula can use, in any letter case."""
        return self._variables.names

    @property
    def features(self) -> list[str]:
        """What a scan covers: a matrix's or long table's features, or a wide table's numeric columns."""
        return self._variables.features

    @property
    def feature_annotations(self) -> pd.DataFrame | None:
        """What is known of each feature, such as its gene or panel, indexed by feature."""
        return self._variables.assays.annotations

    @property
    def source_rows(self) -> tuple[Ints, Ints]:
        """Each subject's position in the subject table as it was given, and each sample's in the assay table."""
        return self._variables.subject_rows, self._variables.sample_rows

    @property
    def text_features(self) -> list[str]:
        """The features that are stored as text, and so may yet turn out to have words in them."""
        dtypes = self._variables.assays.sheet.frame.dtypes
        return [name for name in self.features if name in dtypes.index and dtypes[name].kind in "OU"]

    def duration(self, value: float | str) -> float:
        """A number, or text such as '30d', '6mo' or '2y', on the cohort's time scale."""
        return duration(value, self.time_unit)

    def spelling(self, name: str) -> str:
        """A name as the tables spell it, which may differ in letter case. An unknown name is refused."""
        return self._variables.names.require(name)

    def role(self, name: str) -> Literal["subject", "assay"]:
        """Whether a name is fixed for each subject or measured on samples."""
        return self._variables.role(name)

    def subject_column(self, name: str) -> pd.Series:
        """A column aligned with `subjects`."""
        return self._variables.subject_column(name)

    def assay_column(self, name: str) -> pd.Series:
        """A column aligned with `samples`; float64 if it is numeric."""
        return self._variables.assay_column(name)

    def labels(self, name: str) -> pd.Series:
        """A column of either table for forming groups, in which 1000 may stand beside F.1."""
        return self._variables.labels(name)

    def require_quantity(self, name: str) -> None:
        """Refuse a column that is to be used as numbers if it has stray text, missing codes or several units."""
        self._variables.require_quantity(name)

    def unsound_features(self, names: Sequence[str], values: Floats) -> dict[str, UnfitError]:
        """The faults that `require_quantity` finds in a block of features (len(names), len(samples))."""
        faults = {}
        for place in np.flatnonzero(self._variables.doubtful(names, values)).tolist():
            try:
                self.with_features([names[place]], values[place, None]).require_quantity(names[place])
            except UnfitError as fault:
                faults[names[place]] = fault
        return faults

    def read_features(self, names: Sequence[str]) -> Floats:
        """A new float64 array (len(names), len(samples)), NaN where missing. Safe to call from threads."""
        return self._variables.read(names)

    @known_options
    def start_stop(
        self, names: Sequence[str] | None = None, lag: float | str = 0, early: str = "carry"
    ) -> pd.DataFrame:
        """The (start, stop] rows on which these markers are constant, with the event and the subject columns."""
        from lagmark.cohort.intervals import start_stop

        return start_stop(self, names, lag, early)

    @known_options
    def audit(self, stale_after: float | str | None = None, ranges: "Ranges | None" = None) -> "Audit":
        """Look for faults in the data. See `lagmark.audit`."""
        from lagmark.cohort.auditing import audit

        return audit(self, stale_after=stale_after, ranges=ranges)

    def take(self, positions: Ints | Flags) -> "Cohort":
        """The cohort of the subjects at these positions, still in order of id."""
        chosen = np.sort(np.arange(self.n_subjects)[positions])
        bounds = np.searchsorted(self.samples.subject, np.arange(self.n_subjects + 1))
        counts = np.diff(bounds)[chosen]
        subject = np.repeat(np.arange(len(chosen)), counts)
        rows = np.arange(len(subject)) + (bounds[chosen] - (np.cumsum(counts) - counts))[subject]
        subset = self._with_samples(rows, replace(self.samples.take(rows), subject=subject))
        subset.entry, subset.exit, subset.cause = self.entry[chosen], self.exit[chosen], self.cause[chosen]
        old = subset._variables
        subset._variables = old.part(subject_rows=old.subject_rows[chosen], ids=old.ids[chosen])
        return subset

    def keep_samples(self, mask: Flags) -> "Cohort":
        """The same subjects with only these samples."""
        rows = np.flatnonzero(mask)
        return self._with_samples(rows, self.samples.take(rows))

    def _with_samples(self, rows: Ints, samples: Samples) -> "Cohort":
        derived, old = copy.copy(self), self._variables
        derived.samples = samples
        derived._variables = old.part(sample_rows=old.sample_rows[rows], sample_subject=samples.subject)
        return derived

    def with_outcome(
        self,
        entry: Floats | None = None,
        exit: Floats | None = None,
        cause: Ints | None = None,
        causes: Sequence[str] | None = None,
    ) -> "Cohort":
        """The same subjects with other follow-up. Samples that are now after exit are dropped and counted."""
        exit = self.exit if exit is None else np.asarray(exit, dtype=np.float64)
        late = self.samples.time > exit[self.samples.subject] + self.tolerance
        derived = self.keep_samples(~late) if late.any() else copy.copy(self)
        derived.exit, derived.left_out = exit, self.left_out + after_exit(self.samples, late, self.ids)
        if entry is not None:
            derived.entry = np.asarray(entry, dtype=np.float64)
        if cause is not None:
            derived.cause, derived.has_outcome = np.asarray(cause, dtype=np.int64), True
        if causes is not None:
            derived.causes = tuple(causes)
        return derived

    def with_features(self, names: Sequence[str], values: Floats) -> "Cohort":
        """The same cohort with this block (len(names), len(samples)) as its features; other columns stay."""
        derived = copy.copy(self)
        derived._variables = self._variables.with_features(list(names), values)
        return derived

    def without_features(self, keep: Sequence[str] = ()) -> "Cohort":
        """A small cohort that can be pickled, whose only assay columns are those in `keep`."""
        derived = copy.copy(self)
        derived._variables = self._variables.without_features(keep)
        return derived

    def feature_fingerprint(self) -> str:
        """A hash of the features' names and values, which are read in blocks."""
        blocks = (self.read_features(names) for names in in_blocks(self.features, len(self.samples)))
        return content_hash(chain([self.features], blocks))

    def fingerprint(self) -> str:
        """A hash of all that a fit depends on: the outcome, both tables, the options and the features."""
        return content_hash(self._content())

    def _content(self) -> Iterator[object]:
        yield from (self.entry, self.exit, self.cause, self.causes, self.baseline_within, self.duplicates)
        yield from (self.time_unit, self.samples.subject, self.samples.time, self.samples.available)
        yield from (column for _, column in self.subjects.items())
        yield from self._variables.other_assay_content()
        yield self.feature_fingerprint()

    def __repr__(self) -> str:
        counts = {"subjects": self.n_subjects, "events": np.count_nonzero(self.cause), "samples": len(self.samples)}
        counts["features"] = len(self.features)
        lines = ["Cohort: " + ", ".join(f"{count:,} {what}" for what, count in counts.items())]
        lines[0] += f"; time in {self.time_unit}" if self.time_unit else ""
        for left in self.left_out:
            named = f" (id {', '.join(left.ids)})" if left.ids else ""
            lines.append(f"Left out: {left.count:,} {left.what}, {left.reason}{named}")
        return encodable("\n".join([*lines, *self.notes]))


def _check_outcome_options(exit: str | None, event: str | None, event_values: Any) -> None:
    if exit is None and event is not None:
        raise LagmarkError(f"event='{event}' needs the time of the event. Give exit=, or set event=None too.")
    if event is None and event_values is not None:
        raise LagmarkError("event_values= needs the column that holds them. Give exit= and event=.")
