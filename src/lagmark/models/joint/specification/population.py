"""Who and what a joint model uses of a cohort, and the account of the rest."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort import Cohort
from lagmark.cohort.exclusions import Exclusion, first_ids
from lagmark.cohort.visits import subject_origins
from lagmark.disclosure import blurred_range
from lagmark.errors import LagmarkError, UnfitError, first_few
from lagmark.formula.evaluate import Learnt, categories, level_codes
from lagmark.formula.scopes import subject_scope
from lagmark.formula.syntax import Call, Node, changes_with_time, columns_in, label
from lagmark.models.joint.specification.options import JointOptions

MAX_STRATA = 200


def chosen_cause(cohort: Cohort, cause: str | None) -> Cohort:
    """With `cause=`, the other causes censor."""
    if cause is None:
        return cohort
    return cohort.with_outcome(cause=cohort.cause == cohort.causes.index(cause) + 1, causes=[cause])


def complete_subjects(cohort: Cohort, names: Iterable[str]) -> tuple[Flags, list[Exclusion]]:
    """Those with a value in every subject column among `names`."""
    complete = np.ones(cohort.n_subjects, dtype=bool)
    left_out = []
    for name in names:
        if cohort.role(name) != "subject":
            continue
        missing = complete & pd.isna(cohort.labels(name).values)
        if missing.any():
            reason, ids = f"{name} is missing", first_ids(cohort.ids[missing])
            counts = {"subjects": missing.sum(), "events": np.count_nonzero(cohort.cause[missing])}
            counts["samples"] = missing[cohort.samples.subject].sum()
            left_out += [Exclusion(what, int(count), reason, ids) for what, count in counts.items() if count]  # type: ignore[arg-type]
            complete &= ~missing
    if not complete.any():
        raise UnfitError(
            f"No subject has every covariate: {first_few(left.reason for left in left_out[:1])}.", "no_events"
        )
    return complete, left_out


def usable_samples(
    cohort: Cohort, marker: str, measured: Flags, predictors: Sequence[str], washout: float
) -> tuple[Flags, list[Exclusion]]:
    """The samples at which a marker and the covariates of its measurement are known, outside the washout."""
    samples = cohort.samples
    faults = {f"{marker} is missing": ~measured}
    for name in predictors:
        if cohort.role(name) == "assay":
            faults[f"{name} is missing beside {marker}"] = pd.isna(cohort.labels(name).values)
    if washout:
        faults[f"{marker} was sampled within {washout:g} of exit (washout)"] = washed_out(cohort, washout)
    usable = np.ones(len(samples), dtype=bool)
    left_out = []
    for reason, faulty in faults.items():
        if count := np.count_nonzero(faulty := faulty & usable):
            left_out.append(
                Exclusion("samples", int(count), reason, first_ids(cohort.ids[np.unique(samples.subject[faulty])]))
            )
            usable &= ~faulty
    return usable, left_out


def washed_out(cohort: Cohort, washout: float) -> Flags:
    samples = cohort.samples
    return (samples.time > cohort.exit[samples.subject] - washout + cohort.tolerance) & (washout > 0)


def learn_starts(cohort: Cohort, options: JointOptions) -> dict[str, float | None]:
    """A time just before all entries; and everyone's entry and origin, or None where subjects have their own."""
    earliest, origin = float(cohort.entry.min()), options.origin
    if origin is not None and not -np.inf < origin <= earliest + cohort.tolerance:
        raise LagmarkError(f"origin={origin:g} must be at or before the earliest entry, {earliest:g}.")
    if origin is None and not cohort.delayed_entry:
        origin = earliest
    entry = None if np.ptp(cohort.entry) else earliest
    start = earliest if entry is not None else max(blurred_range(cohort.entry)[0], min(earliest, 0.0))
    return {"start": start, "entry": entry, "origin": None if origin is None else min(origin, earliest)}


def origins(cohort: Cohort, common: float | None) -> Floats:
    return subject_origins(cohort) if common is None else np.full(cohort.n_subjects, common)


def stratify(nodes: Sequence[Node], cohort: Cohort, learnt: Learnt) -> tuple[list[str], Ints]:
    """The names of the strata, and each subject's."""
    for node in nodes:
        if changes_with_time(node) or any(cohort.role(name) == "assay" for name in columns_in(node)):
            raise LagmarkError(f"In a joint model, strata are fixed for each subject, and {label(node)} is not.")
    if not nodes:
        return [""], np.zeros(cohort.n_subjects, dtype=np.int64)
    groups = [categories(node, subject_scope(cohort), learnt) for node in nodes]
    combined, stratum = np.unique([group.codes for group in groups], axis=1, return_inverse=True)
    if combined.shape[1] > MAX_STRATA:
        raise LagmarkError(
            f"There are {combined.shape[1]:,} strata; a joint model estimates a baseline for each, and takes at most "
            f"{MAX_STRATA}. Merge small strata, or use a Cox model."
        )
    names = [
        ", ".join(
            f"{label(node)}={group.categories[code]}" for node, group, code in zip(nodes, groups, codes, strict=True)
        )
        for codes in combined.T
    ]
    levels, codes = level_codes(Call("strata", tuple(nodes)), pd.Categorical.from_codes(stratum.ravel(), names), learnt)
    return levels, codes.astype(np.int64)
