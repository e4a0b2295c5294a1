"""Follow-up cut into the (start, stop] rows on which step functions are constant."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.cohort import Cohort
from lagmark.cohort.exclusions import Exclusion, first_ids
from lagmark.cohort.runs import owned
from lagmark.cohort.steps import INACTIVE, Steps, marker_steps
from lagmark.cohort.visits import Visits
from lagmark.errors import LagmarkError, first_few, require_choice
from lagmark.io.names import as_list
from lagmark.numerics.compiling import kernel

_OWN_COLUMNS = ("id", "start", "stop", "event")


@dataclass(frozen=True)
class Intervals:
    """Rows in order of subject and time. `cause` is 0 unless the row ends in an event."""

    subject: Ints
    start: Floats
    stop: Floats
    cause: Ints

    def __len__(self) -> int:
        return len(self.subject)

    def take(self, rows: Ints | Flags) -> "Intervals":
        return Intervals(self.subject[rows], self.start[rows], self.stop[rows], self.cause[rows])


def cut_follow_up(entry: Floats, exit: Floats, cause: Ints, steps: Sequence[Steps], tolerance: float) -> Intervals:
    """Cut each (entry, exit] wherever a step starts. No row is as short as the tolerance."""
    if not steps:
        whole = Intervals(np.arange(len(entry)), entry, exit, cause)
        followed = entry < exit - tolerance
        return whole if followed.all() else whole.take(followed)
    starts = steps[0].start if len(steps) == 1 else np.concatenate([each.start for each in steps])
    offsets = np.cumsum([0, *(len(each.start) for each in steps[:-1])])
    bounds = np.stack([each.bounds + offset for each, offset in zip(steps, offsets, strict=True)], axis=1)
    capacity = len(starts) + len(entry)
    rows = np.empty(capacity, np.int64), np.empty(capacity), np.empty(capacity), np.zeros(capacity, np.int64)
    count = _cut(owned(entry), owned(exit), owned(cause), starts, bounds, tolerance, *rows)
    subject, start, stop, ending = rows
    return Intervals(subject[:count], start[:count], stop[:count], ending[:count])


@kernel
def _cut(
    entry: Floats,
    exit: Floats,
    cause: Ints,
    starts: Floats,
    bounds: Ints,
    tolerance: float,
    row_subject: Ints,
    row_start: Floats,
    row_stop: Floats,
    row_cause: Ints,
) -> int:
    """Merge each subject's step functions, whose starts lie at bounds (subjects + 1, functions). Returns the count."""
    cursor = np.empty(bounds.shape[1], np.int64)
    count = 0
    for subject in range(len(entry)):
        for function in range(len(cursor)):
            cursor[function] = bounds[subject, function]
        now, end = entry[subject], exit[subject]
        while now < end - tolerance:
            stop = end
            for function in range(len(cursor)):
                step, high = cursor[function], bounds[subject + 1, function]
                while step < high and now >= starts[step] - tolerance:
                    step += 1
                cursor[function] = step
                if step < high and starts[step] < end - tolerance:
                    stop = min(stop, starts[step])
            row_subject[count], row_start[count], row_stop[count] = subject, now, stop
            row_cause[count] = cause[subject] if stop == end else 0
            count += 1
            now = stop
    return count


def losses(ids: pd.Index, subjects: Ints, events: Ints, timed: Ints, time: float, reason: str) -> list[Exclusion]:
    """What one reason costs. The arrays hold the subjects who are lost, lose an event, and lose follow-up."""
    counts: list[tuple[Any, float, Ints]] = [("subjects", len(subjects), subjects), ("events", len(events), events)]
    counts.append(("person-time", float(time), timed))
    return [Exclusion(what, size, reason, first_ids(ids[np.unique(who)[:5]])) for what, size, who in counts if size]


def start_stop(cohort: Cohort, names: Sequence[str] | None, lag: float | str = 0, early: str = "carry") -> pd.DataFrame:
    """The table behind `Cohort.start_stop`. Its `attrs["left_out"]` counts the follow-up that has no value."""
    require_choice("early", early, ("carry", "zero"))
    delay = _checked_lag(cohort, lag)
    markers = list(dict.fromkeys(map(cohort.spelling, cohort.features if names is None else as_list(names))))
    _check_markers(cohort, markers)
    visits = Visits(cohort)
    results = {name: visits.column(name) for name in markers}
    patterns = {name: np.packbits(column.notna()).tobytes() for name, column in results.items()}
    examples = {pattern: name for name, pattern in patterns.items()}
    steps = {
        key: marker_steps(visits, results[name].notna().to_numpy(), delay, early) for key, name in examples.items()
    }
    entry = np.maximum.reduce([cohort.entry, *(each.opens for each in steps.values())])
    rows = cut_follow_up(entry, cohort.exit, cohort.cause, list(steps.values()), cohort.tolerance)
    in_force = {pattern: each.visit_at(rows.subject, rows.stop) for pattern, each in steps.items()}

    table = {"id": cohort.ids.take(rows.subject), "start": rows.start, "stop": rows.stop, "event": rows.cause}
    table |= {name: _values_in_force(results[name], in_force[patterns[name]]) for name in markers}
    outcome = (cohort.columns.id, cohort.columns.entry, cohort.columns.exit, cohort.columns.event)
    for name, column in cohort.subjects.items():
        if name not in outcome:
            table[f"{name}_subject" if name in table else name] = column.array.take(rows.subject)
    frame = pd.DataFrame(table, copy=False)
    frame.attrs["left_out"] = (*cohort.left_out, *_late_entries(cohort, entry))
    return frame


def _checked_lag(cohort: Cohort, lag: float | str) -> float:
    if not np.isfinite(cohort.exit).all():
        raise LagmarkError("Intervals need the end of follow-up. Build the cohort with exit=.")
    delay = cohort.duration(lag)
    if delay < 0:
        raise LagmarkError(f"lag={lag!r} cannot be negative: that would read the future.")
    if delay > cohort.exit.max():
        raise LagmarkError(
            f"lag={lag!r} is longer than all follow-up ({cohort.exit.max():g}). "
            "A number is on the cohort's own time scale; text such as '6mo' carries its unit."
        )
    return delay


def _check_markers(cohort: Cohort, markers: list[str]) -> None:
    if fixed := [name for name in markers if cohort.role(name) == "subject"]:
        raise LagmarkError(f"Name assay columns only, not {first_few(fixed)}: the subject columns come anyway.")
    for name in markers:
        cohort.require_quantity(name)
    if taken := [name for name in markers if name in _OWN_COLUMNS]:
        raise LagmarkError(f"The intervals have their own column '{taken[0]}'. Rename that assay column.")


def _values_in_force(results: pd.Series, visit: Ints) -> Any:
    inactive = visit == INACTIVE
    if not inactive.any():
        return results.array.take(visit)
    if results.dtype.kind not in "biuf":
        raise LagmarkError(f"'{results.name}' holds categories, which cannot be 0. Use early='carry'.")
    return np.where(inactive, 0.0, results.to_numpy(float, na_value=np.nan)[np.maximum(visit, 0)])


def _late_entries(cohort: Cohort, entry: Floats) -> list[Exclusion]:
    never = np.flatnonzero(entry >= cohort.exit - cohort.tolerance)
    late = np.flatnonzero(entry > cohort.entry + cohort.tolerance)
    time = (np.minimum(entry, cohort.exit) - cohort.entry)[late].sum()
    return losses(cohort.ids, never, never[cohort.cause[never] > 0], late, time, "no marker value yet")
