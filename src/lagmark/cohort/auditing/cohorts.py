"""The audit of a cohort. What would make a fit impossible was refused when the cohort was made."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats
from lagmark.cohort import missing_codes, units
from lagmark.cohort.auditing.findings import Audit, Finding, Source
from lagmark.cohort.auditing.history import History
from lagmark.cohort.auditing.patterns import informative_visits, sparse_risk_sets, stale_values
from lagmark.cohort.auditing.values import (
    Ranges,
    checked_ranges,
    implausible_values,
    misspelt_categories,
    numeric_columns,
    odd_spellings,
)
from lagmark.cohort.cohort import Cohort
from lagmark.cohort.exclusions import Exclusion
from lagmark.cohort.features import in_blocks
from lagmark.cohort.runs import run_continues, run_starts
from lagmark.cohort.samples import AFTER_EXIT, UNKNOWN_SUBJECT
from lagmark.cohort.subjects import NO_FOLLOW_UP
from lagmark.cohort.times import duration
from lagmark.errors import LagmarkError, UnfitError, first_few

MOST_FEATURES_APART = 50  # in a larger panel, staleness is judged for the samples as a whole
_CHECKS = {AFTER_EXIT: "samples after exit", UNKNOWN_SUBJECT: "unknown subjects", NO_FOLLOW_UP: "no follow-up"}


def audit_cohort(cohort: Cohort, stale_after: float | str | None, ranges: Ranges) -> Audit:
    """Run every check that applies."""
    subjects, samples = _sources(cohort)
    limits, history = checked_ranges(ranges, cohort.spelling), _history(cohort)
    unusable = _unusable_columns(cohort)
    declared = [name for name in limits if cohort.role(name) == "assay"]
    features = [name for name in dict.fromkeys([*cohort.features, *declared]) if name not in unusable]
    roles = (cohort.columns.id, cohort.columns.event)
    covariates = cohort.subjects[[name for name in cohort.subjects if name not in roles]]
    findings = [
        *(_left_out(cohort, left) for left in cohort.left_out),
        *_report_unusable([name for name in unusable if name not in covariates or not odd_spellings(covariates[name])]),
        *_unsound(cohort, features, list(dict(numeric_columns(covariates)))),
        *implausible_values(_read(cohort, features), limits, samples),
        *implausible_values(numeric_columns(covariates), limits, subjects),
        *misspelt_categories(covariates, subjects),
        *_replicates(cohort, features, samples),
    ]
    if cohort.has_outcome:
        limit = stale_limit(stale_after, cohort.time_unit)
        findings += _follow_up(cohort, subjects, samples) + sparse_risk_sets(history, subjects)
        findings += stale_values(history, _present(cohort, features), limit, samples)
        findings += informative_visits(history, samples)
    elif stale_after is not None:
        raise LagmarkError("stale_after= needs the end of follow-up. Build the cohort with exit= and event=.")
    return Audit(findings, history)


def audit_model(cohort: Cohort, quantities: list[str], carries_values: bool, has_panel: bool) -> list[Finding]:
    """The checks that bear on a model of these columns. A fit itself says what it left out or refuses."""
    (subjects, samples), history = _sources(cohort), _history(cohort)
    markers = [name for name in quantities if cohort.role(name) == "assay"]
    covariates = pd.DataFrame({name: cohort.labels(name) for name in quantities if cohort.role(name) == "subject"})
    return [
        *implausible_values(_read(cohort, markers), {}, samples),
        *implausible_values(numeric_columns(covariates), {}, subjects),
        *sparse_risk_sets(history, subjects),
        *(informative_visits(history, samples) if markers or has_panel else ()),
        *(stale_values(history, _present(cohort, markers), None, samples) if carries_values else ()),
    ]


def _sources(cohort: Cohort) -> tuple[Source, Source]:
    subject_rows, sample_rows = cohort.source_rows
    sampled = cohort.ids[cohort.samples.subject]
    return Source("subjects", subject_rows, cohort.ids), Source("assays", sample_rows, sampled)


def _unsound(cohort: Cohort, features: list[str], covariates: list[str]) -> list[Finding]:
    """The columns that a fit would refuse for their missing codes or units."""
    faults: dict[str, UnfitError] = {}
    for names in in_blocks(features, len(cohort.samples)):
        faults |= cohort.unsound_features(names, cohort.read_features(names))
    for name in covariates:
        try:
            cohort.require_quantity(name)
        except UnfitError as fault:
            faults[name] = fault
        except LagmarkError:
            continue  # among the unusable columns
    findings = []
    for status, check in ((missing_codes.STATUS, "missing codes"), (units.STATUS, "mixed units")):
        if names := [name for name, fault in faults.items() if fault.status == status]:
            message = f"A fit refuses {first_few(names)}. {faults[names[0]]}"
            findings.append(Finding(check, "error", len(names), message, "columns", (), ()))
    return findings


def stale_limit(stale_after: float | str | None, time_unit: str | None) -> float | None:
    """The option as a number."""
    limit = None if stale_after is None else duration(stale_after, time_unit)
    if limit is not None and limit <= 0:
        raise LagmarkError(f"stale_after={stale_after!r} must be positive.")
    return limit


def _history(cohort: Cohort) -> History:
    last_sample = cohort.entry.copy()
    np.maximum.at(last_sample, cohort.samples.subject, cohort.samples.time)
    exit = np.where(np.isfinite(cohort.exit), cohort.exit, last_sample)
    spans = (np.arange(cohort.n_subjects), cohort.entry, exit, cohort.cause > 0)
    marker = next(iter(cohort.features), None)
    return History(
        cohort.ids, *spans, cohort.samples, lambda name: cohort.read_features([name])[0], marker, cohort.time_unit
    )


def _read(cohort: Cohort, features: list[str]) -> Iterator[tuple[str, Floats]]:
    for names in in_blocks(features, len(cohort.samples)):
        yield from zip(names, cohort.read_features(names), strict=True)


def _present(cohort: Cohort, features: list[str]) -> dict[str, Flags]:
    if len(features) > MOST_FEATURES_APART:
        return {"the panel": np.ones(len(cohort.samples), dtype=bool)}
    return {name: ~np.isnan(values) for name, values in _read(cohort, features)}


def _left_out(cohort: Cohort, left: Exclusion) -> Finding:
    rows, ids = cohort.left_out_rows.get(left, (np.empty(0, dtype=np.int64), left.ids))
    message = f"{left.what.capitalize()} left out: {left.reason}."
    source = "assays" if left.what in ("samples", "results") else "subjects"
    check = _CHECKS.get(left.reason, "samples left out")
    return Finding(check, "warning", int(left.count), message, source, tuple(rows.tolist()), tuple(map(str, ids)))


def _unusable_columns(cohort: Cohort) -> list[str]:
    """The columns that a formula could not use: they disagree between the tables, or have text among numbers."""
    usable = set()
    doubtful = [*cohort.subjects, *cohort.text_features]
    for name in doubtful:
        with suppress(LagmarkError):
            (cohort.subject_column if cohort.role(name) == "subject" else cohort.assay_column)(name)
            usable.add(name)
    return [name for name in dict.fromkeys(doubtful) if name not in {*usable, cohort.columns.time}]


def _report_unusable(names: list[str]) -> list[Finding]:
    message = f"{first_few(names)} has text among its numbers, or differs between the two tables. Using it is an error."
    return [Finding("unusable columns", "warning", len(names), message, "columns", (), ())] if names else []


def _replicates(cohort: Cohort, features: list[str], source: Source) -> list[Finding]:
    samples = cohort.samples
    repeats = run_continues(samples.subject) & (np.diff(samples.time, append=np.inf) <= cohort.tolerance)
    if cohort.duplicates is not None or not repeats.any():
        return []
    firsts = np.flatnonzero(~np.roll(repeats, 1))
    differ = np.zeros(len(firsts), dtype=bool)
    for _, values in _read(cohort, features):
        differ |= np.fmax.reduceat(values, firsts) > np.fmin.reduceat(values, firsts)
    message = "Samples of one subject and time have different results. A Cox model needs duplicates= to combine them."
    return source.report("replicates", "warning", np.repeat(differ, np.diff(firsts, append=len(samples))), message)


def _follow_up(cohort: Cohort, subjects: Source, samples: Source) -> list[Finding]:
    sampled, tolerance = cohort.samples, cohort.tolerance
    findings = subjects.report(
        "no events",
        "warning",
        np.full(cohort.n_subjects, not cohort.cause.any()),
        "No subject has an event. Check event_values=.",
    )
    if not len(sampled):
        return findings
    first, firsts = np.full(cohort.n_subjects, np.inf), run_starts(sampled.subject)
    first[sampled.subject[firsts]] = sampled.time[firsts]
    late = np.isfinite(first) & (first > cohort.entry + cohort.baseline_within + tolerance)
    exit = cohort.exit[sampled.subject]
    unknown = (sampled.time < exit - tolerance) & (sampled.available >= exit - tolerance)
    return [
        *findings,
        *subjects.report(
            "no samples",
            "warning",
            np.isinf(first),
            "Subjects have no usable sample. A Cox model with a marker leaves them out.",
        ),
        *subjects.report(
            "late first sample",
            "note",
            late,
            "The first sample comes after entry. A Cox model counts these subjects as at risk only from then.",
        ),
        *samples.report(
            "samples not yet available",
            "warning",
            unknown,
            "Results became known only at or after exit, so a Cox model never uses them.",
        ),
    ]
