"""Tracing each value in a ready-made interval table back to the raw assays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.auditing.findings import Finding, Severity
from lagmark.cohort.auditing.rows import Rows
from lagmark.cohort.cohort import Cohort
from lagmark.cohort.identifiers import match_ids
from lagmark.cohort.runs import paired, run_continues, run_starts
from lagmark.errors import LagmarkError, first_few
from lagmark.io.names import Names, as_list

SAME_VALUE = 2e-7  # relative: a value may have passed through single precision
_VERDICTS: dict[str, tuple[Severity, str]] = {
    "future values": ("error", "Rows use a value of {} that was not yet known at their start, or lean towards one."),
    "outdated values": ("warning", "Rows use an older value of {} than the latest. If by design, give lag=."),
    "untraced values": ("warning", "Rows have a value of {} that is in no sample. An imputed one may use the future."),
}


@dataclass(frozen=True)
class _Results:
    """One marker's results in order of subject and time, and the time after which each may be used."""

    subject: Ints
    time: Floats
    usable: Floats
    value: Floats


def values_from_the_future(
    rows: Rows, raw: Cohort, markers: Sequence[str] | Mapping[str, str] | None, lag: float
) -> list[Finding]:
    """Find the rows whose value is not the one in force at their start, and say where it came from."""
    subject = match_ids(raw.ids, rows.ids, "the assays", rows.table.where)[rows.subject]
    samples, known_by = raw.samples, rows.start + max(rows.tolerance, raw.tolerance)
    origin = _origins(rows, raw, subject)
    faults = {check: np.zeros(len(subject), dtype=bool) for check in _VERDICTS}
    names: dict[str, list[str]] = {check: [] for check in _VERDICTS}
    for name, assay in _marker_pairs(rows, raw, markers).items():
        used, measured = _comparable(rows, name, raw.assay_column(assay))
        kept = samples.take(np.flatnonzero(np.isfinite(measured)))
        is_baseline = kept.time <= origin[kept.subject] + rows.tolerance
        is_baseline |= run_starts(kept.subject) & (kept.time <= origin[kept.subject] + raw.baseline_within)
        usable = np.maximum(kept.time + np.where(is_baseline, 0, lag), kept.available)
        results = _Results(kept.subject, kept.time, usable, measured[np.isfinite(measured)])
        # Under the zero rule a marker is 0 until a full lag has passed.
        checked = np.isfinite(used) & ~((used == 0) & (known_by < origin[subject] + lag))
        for check, faulty in zip(_VERDICTS, _trace(results, subject, known_by, used, checked), strict=True):
            faults[check] |= faulty
            names[check] += [name] * bool(faulty.any())
    return [
        finding
        for check, (severity, message) in _VERDICTS.items()
        for finding in rows.source.report(check, severity, faults[check], message.format(first_few(names[check])))
    ]


def _origins(rows: Rows, raw: Cohort, subject: Ints) -> Floats:
    """Each subject's origin: the earlier of entry and the first sample, and never before 0."""
    origin = np.full(raw.n_subjects + 1, np.inf)  # the last place serves strangers
    np.minimum.at(origin, subject, rows.start)
    np.minimum.at(origin, raw.samples.subject, raw.samples.time)
    return np.maximum(origin, 0)


def _marker_pairs(rows: Rows, raw: Cohort, markers: Sequence[str] | Mapping[str, str] | None) -> dict[str, str]:
    if markers is not None:
        pairs = markers if isinstance(markers, Mapping) else {name: name for name in as_list(markers)}
        return {rows.table.names.require(name, "markers"): assay for name, assay in pairs.items()}
    fixed = {*raw.subjects, raw.columns.time, raw.columns.available}
    assayed = Names((name for name in raw.column_names if name not in fixed), "the assays")
    shared = {name: assay for name in rows.other_columns if (assay := assayed.find(name))}
    if not shared:
        raise LagmarkError(
            f"The intervals ({first_few(rows.other_columns)}) and the assays ({first_few(assayed.names)}) share no "
            "column. Pair them with markers={name in the intervals: name in the assays}."
        )
    varying = {name: assay for name, assay in shared.items() if not _only_repeats(raw, assay)}
    return varying or shared


def _only_repeats(raw: Cohort, name: str) -> bool:
    """Whether a column is a covariate, such as sex, that is written beside every sample."""
    codes, follows = pd.factorize(raw.assay_column(name))[0], run_continues(raw.samples.subject)[:-1]
    return bool(follows.any() and not np.diff(codes)[follows].any())


def _comparable(rows: Rows, name: str, measured: pd.Series) -> tuple[Floats, Floats]:
    """The table's values and the assays' as numbers; categories are numbered."""
    if measured.dtype.kind in "fb":
        return rows.table.numbers(name)[rows.source.rows], measured.to_numpy(dtype=np.float64, na_value=np.nan)
    both = pd.concat([rows.table.frame[name].take(rows.source.rows).astype(object), measured.astype(object)])
    codes = np.where(both.isna(), np.nan, pd.factorize(both.astype(str))[0] + 1)
    return codes[: len(rows.subject)], codes[len(rows.subject) :]


def _trace(results: _Results, subject: Ints, known_by: Floats, used: Floats, checked: Flags) -> tuple[Flags, ...]:
    """The rows whose value is from the future, those whose value is outdated, and those whose value is neither."""
    if not len(results.value):
        return np.zeros_like(checked), np.zeros_like(checked), checked
    slack = SAME_VALUE * np.abs(np.where(checked, used, 0))
    current = _in_force(results, subject, known_by)
    low, high = _replicate_range(results)
    wrong = checked & ~((current >= 0) & (used >= low[current] - slack) & (used <= high[current] + slack))
    latest = _latest_with_value(results, subject, np.where(checked, used, 0), slack)
    untraced = wrong & np.isnan(latest)
    interpolated = _interpolated(results, current, used, untraced)
    return wrong & (latest > known_by) | interpolated, wrong & (latest <= known_by), untraced & ~interpolated


def _in_force(results: _Results, subject: Ints, known_by: Floats) -> Ints:
    """The most recently sampled of the results known at each row's start, or -1."""
    order = np.lexsort((results.usable, results.subject))
    place = np.searchsorted(paired(results.subject, results.usable)[order], paired(subject, known_by), "right") - 1
    newest = np.maximum.accumulate(order)[place]
    return np.where((place >= 0) & (results.subject[newest] == subject), newest, -1)


def _replicate_range(results: _Results) -> tuple[Floats, Floats]:
    """The range of each result's replicates, in which any way of combining them falls."""
    replicates = pd.Series(results.value).groupby([results.subject, results.time], sort=False)
    return replicates.transform("min").to_numpy(), replicates.transform("max").to_numpy()


def _latest_with_value(results: _Results, subject: Ints, used: Floats, slack: Floats) -> Floats:
    """When the last of the subject's results with each row's value became usable; NaN if there is none."""
    keys, group = np.unique(paired(results.subject, results.value), return_inverse=True)
    latest = np.full(len(keys) + 1, -np.inf)
    np.maximum.at(latest, group, results.usable)
    first = np.searchsorted(keys, paired(subject, used - slack))
    last = np.searchsorted(keys, paired(subject, used + slack), "right") - 1
    return np.where(last >= first, np.maximum(latest[first], latest[last]), np.nan)


def _interpolated(results: _Results, current: Ints, used: Floats, untraced: Flags) -> Flags:
    """Untraced values that lie between the result in force and the next, if nearly all do: chance would not."""
    has_next = untraced & (current >= 0) & run_continues(results.subject)[current]
    before, after = results.value[current], np.roll(results.value, -1)[current]
    between = has_next & (used > np.minimum(before, after)) & (used < np.maximum(before, after))
    return between & (np.count_nonzero(between) >= 0.9 * np.count_nonzero(has_next))
