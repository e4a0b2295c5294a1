"""Reading landmarks and horizons as users give them."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from lagmark.arrays import Floats
from lagmark.cohort import Cohort, duration
from lagmark.errors import LagmarkError, did_you_mean, first_few
from lagmark.io.names import Names, as_list

Times: TypeAlias = float | str | Sequence[float | str]

LAST_VISIT = "last"
MAX_TIMES = 2_000
MAX_ROWS = 50_000_000


def require_few_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise LagmarkError(
            f"That is {count:,} predictions, and the limit is {MAX_ROWS:,}. Ask for fewer landmarks or horizons, or "
            "for fewer subjects at a time."
        )


def read_times(given: Times | None, option: str, time_unit: str | None) -> Floats:
    """One time or several, sorted and without repeats."""
    if isinstance(given, Mapping):
        raise LagmarkError(
            f"{option}= takes a time or a list of times, the same for everyone, and not a dict. For a landmark of each "
            "subject's own, put it in the subject table and give its name."
        )
    values = as_list(given)
    if not 0 < len(values) <= MAX_TIMES:
        raise LagmarkError(f"{option}= needs from 1 to {MAX_TIMES:,} times, such as 3 or [1, 3]; got {len(values):,}.")
    try:
        times = np.unique([duration(value, time_unit) for value in values])
    except LagmarkError as error:
        raise LagmarkError(f"{option}=: {error}") from None
    if not np.isfinite(times).all():
        raise LagmarkError(f"{option}= must be finite.")
    return times


def read_within(given: Times | None, time_unit: str | None) -> Floats:
    if given is None:
        raise LagmarkError("Give within=: how far past the landmark to look, as one length of time or a list.")
    within = read_times(given, "within", time_unit)
    if within[0] < 0:
        raise LagmarkError(f"within={within[0]:g} is negative. It is the time from the landmark to the horizon.")
    return within


def read_fixed_landmarks(given: Times | None, time_unit: str | None, origin: float) -> Floats:
    times = read_times(given, "landmark", time_unit)
    if times[0] < origin and not np.isclose(times[0], origin, rtol=1e-9, atol=0):
        raise LagmarkError(
            f"landmark={times[0]:g} is before the model's origin, {origin:g}. Give a time on the scale of follow-up."
        )
    return np.maximum(times, origin)


def is_personal(given: Times | None, cohort: Cohort) -> bool:
    """Whether a landmark is a name, for a time of each subject's own, and not a duration."""
    return isinstance(given, str) and (given in cohort.column_names or not given.strip().lstrip("+-.")[:1].isdigit())


def read_landmarks(given: Times | None, cohort: Cohort, origin: float) -> Floats:
    """(subjects, landmarks); NaN where a column gives none."""
    if is_personal(given, cohort):
        return _named_landmark(str(given), cohort, origin)[:, None]
    if hasattr(given, "iloc"):
        raise LagmarkError(
            "landmark= is a pandas column. For a landmark of each subject's own, put it in the subject table and "
            "give its name; for the same landmarks for everyone, give a list."
        )
    times = read_fixed_landmarks(given, cohort.time_unit, origin)
    return np.broadcast_to(times, (cohort.n_subjects, len(times)))


def _named_landmark(name: str, cohort: Cohort, origin: float) -> Floats:
    column = Names(cohort.column_names, "the cohort").find(name)
    if name == LAST_VISIT and column is not None and cohort.role(column) == "subject":
        raise LagmarkError(f"landmark='last' could be each last visit or the column '{column}'. Rename that column.")
    if name == LAST_VISIT:
        last = np.maximum(cohort.entry, origin)
        np.maximum.at(last, cohort.samples.subject, cohort.samples.available)
        return last
    if column is None:
        hint = did_you_mean(name, [LAST_VISIT, *cohort.subjects.columns])
        raise LagmarkError(f"landmark='{name}' is not a time, 'last' or a column of the subject table. {hint}")
    return _from_column(column, cohort)


def _from_column(name: str, cohort: Cohort) -> Floats:
    if cohort.role(name) != "subject":
        raise LagmarkError(
            f"landmark='{name}' is an assay column. Name a subject column, or use 'last' for each last visit."
        )
    column = cohort.subject_column(name)
    if column.dtype.kind not in "iuf":
        raise LagmarkError(
            f"The landmarks in '{name}' are not numbers. Give them as time since the origin, in the cohort's unit."
        )
    times = column.to_numpy(float, na_value=np.nan)
    if np.isinf(times).any():
        raise LagmarkError(f"'{name}' is infinite for id {first_few(cohort.ids[np.isinf(times)])}. Correct it.")
    return times
