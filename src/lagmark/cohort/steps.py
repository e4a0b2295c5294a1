"""Which result of a marker is in force when: the time rules, as step functions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.runs import owned, run_starts
from lagmark.cohort.visits import Visits
from lagmark.numerics.compiling import kernel

NO_VALUE = -1  # before the first result, or after one has expired
INACTIVE = -2  # the zero rule's stretch before a full lag has passed


@dataclass(frozen=True, eq=False)
class Steps:
    """Step j holds the result of `visit[j]` for t > `start[j]`, until the subject's next step.

    Steps are in order of subject and start; of those that start together, the last holds.
    """

    subject: Ints
    start: Floats
    visit: Ints
    n_subjects: int
    tolerance: float

    @cached_property
    def bounds(self) -> Ints:
        """Subject i has the steps bounds[i] to bounds[i + 1]."""
        return np.concatenate(([0], np.cumsum(np.bincount(self.subject, minlength=self.n_subjects))))

    @cached_property
    def opens(self) -> Floats:
        """When each subject's first step starts; infinite if there is none."""
        opens = np.full(self.n_subjects, np.inf)
        has_steps = self.bounds[1:] > self.bounds[:-1]
        opens[has_steps] = self.start[self.bounds[:-1][has_steps]]
        return opens

    def step_at(self, subject: Ints, time: Floats) -> Ints:
        """The step that holds at each time, or −1. It is fastest when each subject's times are together."""
        return _last_started(self.bounds, self.start, owned(subject), owned(time), self.tolerance)

    def visit_at(self, subject: Ints, time: Floats) -> Ints:
        """The visit whose result is in force at each time, or NO_VALUE or INACTIVE."""
        return np.append(self.visit, NO_VALUE)[self.step_at(subject, time)]

    def take(self, chosen: Flags) -> "Steps":
        return replace(self, subject=self.subject[chosen], start=self.start[chosen], visit=self.visit[chosen])

    def gaps_only(self) -> "Steps":
        """Only the steps at which a value appears or expires."""
        return self.take(run_starts(self.subject) | run_starts(self.visit == NO_VALUE))


def marker_steps(
    visits: Visits, present: Flags, lag: float = 0.0, early: str = "carry", expires: float | None = None
) -> Steps:
    """The step function of a marker that has results at the `present` visits."""
    steps = arrivals(visits, present, lag)
    if visits.cohort.has_available:
        # Of the results that apply, the most recently sampled holds: one that is overtaken never does.
        steps = steps.take(steps.visit == np.maximum.accumulate(steps.visit))
    if early == "zero" and lag > 0:
        steps = _inactive_until(steps, visits.origin + lag)
    return steps if expires is None else _expiring(steps, visits, lag, expires)


def arrivals(visits: Visits, present: Flags, lag: float) -> Steps:
    """Every result, in the order in which they start to apply. The baseline does not wait for the lag."""
    visit = np.flatnonzero(present)
    chosen = slice(None) if len(visit) == len(visits) else visit
    subject, start = visits.subject[chosen], visits.known[chosen]
    if lag > 0:
        delayed = np.maximum(visits.sampled[chosen] + lag, start)
        start = np.where(at_baseline(visits, present)[chosen], start, delayed)
    if visits.cohort.has_available and np.any((start[1:] < start[:-1]) & (subject[1:] == subject[:-1])):
        order = np.lexsort((start, subject))
        start, visit = start[order], visit[order]
    return Steps(subject, owned(start), visit, visits.cohort.n_subjects, visits.tolerance)


def at_baseline(visits: Visits, present: Flags) -> Flags:
    """The results sampled by the origin or, for a subject with none, first and within `baseline_within` of it."""
    limit = visits.origin
    if visits.cohort.baseline_within > 0:
        visit = np.flatnonzero(present)
        firsts = visit[run_starts(visits.subject[visit])]
        subject, sampled = visits.subject[firsts], visits.sampled[firsts]
        timely = sampled <= limit[subject] + visits.cohort.baseline_within + visits.tolerance
        limit = limit.copy()
        limit[subject[timely]] = np.maximum(limit[subject], sampled)[timely]
    return present & (visits.sampled <= (limit + visits.tolerance)[visits.subject])


def _inserted(steps: Steps, places: Ints, subject: Ints, start: Floats, visit: int) -> Steps:
    return replace(
        steps,
        subject=np.insert(steps.subject, places, subject),
        start=np.insert(steps.start, places, start),
        visit=np.insert(steps.visit, places, visit),
    )


def _inactive_until(steps: Steps, active_from: Floats) -> Steps:
    """Only a baseline can start before `active_from`, so a subject without one still waits for a result."""
    waiting = np.flatnonzero(steps.opens < active_from - steps.tolerance)
    delayed = replace(steps, start=np.maximum(steps.start, active_from[steps.subject]))
    return _inserted(delayed, steps.bounds[waiting], waiting, steps.opens[waiting], INACTIVE)


def _expiring(steps: Steps, visits: Visits, lag: float, expires: float) -> Steps:
    """A result lasts while the time that is read, max(t − lag, origin), is within `expires` of its sampling."""
    fresh_until = visits.sampled[np.maximum(steps.visit, 0)] + expires
    stale_at_origin = fresh_until < visits.origin[steps.subject] - steps.tolerance
    end = np.where(stale_at_origin, steps.start, np.maximum(fresh_until + lag, steps.start))
    next_start = np.where(np.roll(run_starts(steps.subject), -1), np.inf, np.roll(steps.start, -1))
    lapsed = np.flatnonzero((steps.visit >= 0) & (end < next_start - steps.tolerance))
    return _inserted(steps, lapsed + 1, steps.subject[lapsed], end[lapsed], NO_VALUE)


def fixed_steps(breaks: list[float], n_subjects: int, tolerance: float) -> Steps:
    """Steps at the same times for every subject."""
    subject = np.repeat(np.arange(n_subjects), len(breaks))
    start = np.tile(np.array(sorted(breaks), dtype=float), n_subjects)
    return Steps(subject, start, np.zeros_like(subject), n_subjects, tolerance)


@kernel
def _last_started(bounds: Ints, start: Floats, subject: Ints, time: Floats, tolerance: float) -> Ints:
    """For each (subject, time), the last of the subject's steps with start < time, by a walk from the one before."""
    found = np.empty(len(subject), np.int64)
    step = 0
    for row in range(len(subject)):
        low, high, limit = bounds[subject[row]], bounds[subject[row] + 1], time[row] - tolerance
        step = min(max(step, low), high)
        while step < high and start[step] < limit:
            step += 1
        while step > low and start[step - 1] >= limit:
            step -= 1
        found[row] = step - 1 if step > low else -1
    return found
