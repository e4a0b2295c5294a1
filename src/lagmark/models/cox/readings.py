"""How each link reads a marker's step function."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.steps import INACTIVE, NO_VALUE, Steps, arrivals, at_baseline, marker_steps
from lagmark.cohort.steps_visits import Visits, run_starts
from lagmark.formula.links import Link
from lagmark.numerics.splines import bspline_integrals


@dataclass(frozen=True)
class Points:
    """Units at times, and which step is in force there. `cause` picks the hazard, when several are stacked."""

    unit: Ints
    time: Floats
    cause: Ints | None = None
    _visits: dict[Steps, Ints] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.unit)

    def visit(self, steps: Steps) -> Ints:
        if steps not in self._visits:
            self._visits[steps] = steps.visit_at(self.unit, self.time)
        return self._visits[steps]


def in_force(results: Floats, visit: Ints) -> Floats:
    """(k, points) from results (k, visits): 0 while inactive and NaN with no value."""
    if visit.min(initial=0) >= 0:
        return results.take(visit, axis=1, mode="clip")
    return np.concatenate((results, np.full((len(results), 2), [0.0, np.nan])), axis=1).take(visit, axis=1)


class Value:
    """`value` and `observed`, and the base of the other readings. A subject is at risk while `steps` has a value."""

    smooth = False  # whether the reading changes between steps

    def __init__(self, link: Link, visits: Visits, present: Flags, steps: Steps | None = None) -> None:
        self.link, self.visits, self.present = link, visits, present
        self.steps = self._own_steps() if steps is None else steps

    def _own_steps(self) -> Steps:
        return marker_steps(self.visits, self.present, self.link.lag, self.link.early, self.link.expires)

    @property
    def cuts(self) -> tuple[Steps, ...]:
        """Where rows must be cut."""
        return (self.steps,)

    @property
    def opens(self) -> Floats:
        """From when each subject has a value."""
        return self.steps.opens

    @property
    def anchor(self) -> Floats:
        """The time, for each subject, from which the reading of a constant marker follows one course."""
        return self.visits.origin

    def read(self, results: Floats, points: Points) -> Floats:
        """(columns, points), from the marker's results (columns, visits)."""
        return in_force(results, points.visit(self.steps))

    def used(self, points: Points) -> Ints:
        """The visits that inform these points; negative entries mean nothing."""
        return points.visit(self.steps)


class Baseline(Value):
    def _own_steps(self) -> Steps:
        return marker_steps(self.visits, at_baseline(self.visits, self.present))


class Change(Value):
    @cached_property
    def _baseline(self) -> Baseline:
        return Baseline(self.link, self.visits, self.present)

    @property
    def cuts(self) -> tuple[Steps, ...]:
        return self.steps, self._baseline.steps

    @property
    def opens(self) -> Floats:
        return np.maximum(self.steps.opens, self._baseline.opens)

    def read(self, results: Floats, points: Points) -> Floats:
        return super().read(results, points) - self._baseline.read(results, points)

    def used(self, points: Points) -> Ints:
        return np.concatenate((super().used(points), self._baseline.used(points)))


class Slope(Value):
    """From the two most recently sampled results that apply; 0 until there are two."""

    @cached_property
    def _previous(self) -> Steps:
        """The step function of the result before the one in force."""
        arrived, visits = arrivals(self.visits, self.present, self.link.lag), self.visits
        occasion = np.cumsum(run_starts(visits.subject) | run_starts(visits.sampled))[arrived.visit]
        newest = np.maximum.accumulate(np.append(0, occasion))[:-1]
        second = np.maximum.accumulate(np.where(occasion == newest, 0, np.minimum(occasion, newest)))
        # Replicates of that occasion may arrive one by one: take the last that has.
        place, count = np.arange(len(occasion)), len(occasion)
        keys = np.sort(occasion * count + place)
        found = keys[np.maximum(np.searchsorted(keys, second * count + place, side="right") - 1, 0)] % max(count, 1)
        paired = (second > 0) & (arrived.subject[found] == arrived.subject)
        visit = np.where(paired, arrived.visit[found], NO_VALUE)
        return Steps(arrived.subject, arrived.start, visit, arrived.n_subjects, arrived.tolerance)

    @property
    def cuts(self) -> tuple[Steps, ...]:
        return self.steps, self._previous

    def read(self, results: Floats, points: Points) -> Floats:
        latest, previous = points.visit(self.steps), points.visit(self._previous)
        slopes = np.where(latest == NO_VALUE, np.nan, np.zeros((len(results), 1)))
        paired = (previous >= 0) & (latest != INACTIVE)
        latest, previous, sampled = latest[paired], previous[paired], self.visits.sampled
        slopes[:, paired] = (results[:, latest] - results[:, previous]) / (sampled[latest] - sampled[previous])
        return slopes

    def used(self, points: Points) -> Ints:
        return np.concatenate((super().used(points), points.visit(self._previous)))


class _Integral(Value):
    """A reading of the marker's whole history."""

    smooth = True

    def used(self, points: Points) -> Ints:
        last = np.full(self.steps.n_subjects, -np.inf)
        np.maximum.at(last, points.unit, points.time)
        return self.steps.visit[self.steps.start < last[self.steps.subject]]


class Area(_Integral):
    """The integral of the lagged step function, from origin + lag or from when it first has a value."""

    @cached_property
    def anchor(self) -> Floats:
        return np.maximum(self.visits.origin + self.link.lag, self.steps.opens)

    def read(self, results: Floats, points: Points) -> Floats:
        return self._integrate(results, points)[0]

    def _integrate(self, results: Floats, points: Points) -> tuple[Floats, Floats]:
        steps, anchor = self.steps, self.anchor[points.unit]
        step = steps.step_at(points.unit, points.time)
        if step.max(initial=-1) < 0:
            return np.full((len(results), len(points)), np.nan), np.zeros(len(points))
        start, value = np.maximum(steps.start, self.anchor[steps.subject]), results[:, steps.visit]
        pieces = np.where(run_starts(steps.subject), 0.0, np.roll(value, 1, axis=1) * (start - np.roll(start, 1)))
        before = pd.DataFrame(pieces.T).groupby(steps.subject).cumsum().to_numpy().T

        def primitive(step: Ints, time: Floats) -> Floats:
            return before[:, step] + value[:, step] * np.maximum(time - start[step], 0.0)

        area, length = primitive(step, points.time), np.maximum(points.time - anchor, 0.0)
        if self.link.window is not None:
            edge = points.time - self.link.window
            edge_step = steps.step_at(points.unit, edge)
            area -= np.where(edge_step < 0, 0.0, primitive(edge_step, edge))
            length = np.minimum(length, self.link.window)
        return np.where(step < 0, np.nan, area), length


class Average(Area):
    def read(self, results: Floats, points: Points) -> Floats:
        area, length = self._integrate(results, points)
        started = length > self.steps.tolerance
        return np.where(started, area / np.where(started, length, 1.0), Value.read(self, results, points))


class Weighted(_Integral):
    """∫ B_j(u) m(t − u) du for each basis function B_j of the weight curve."""

    def _own_steps(self) -> Steps:
        return marker_steps(self.visits, self.present)

    @cached_property
    def opens(self) -> Floats:
        """Nothing is copied backwards, so a subject with no baseline waits until the window is full."""
        baseline = marker_steps(self.visits, at_baseline(self.visits, self.present)).opens
        return np.minimum(baseline, self.steps.opens + self.link.reach)

    def read(self, results: Floats, points: Points) -> Floats:
        """Each step adds its jump × ∫₀^{t − start} B; the walk goes back until a step spans the rest of the window."""
        steps, window = self.steps, self.link.reach
        step = steps.step_at(points.unit, points.time)
        valued = points.time - steps.tolerance > self.opens[points.unit]
        total = np.where(valued, np.zeros((self.link.df, 1)), np.nan)
        value, origin = results[0, steps.visit], self.visits.origin[steps.subject]
        first = run_starts(steps.subject)
        start = np.where(first, -np.inf if self.link.early == "carry" else origin, steps.start)
        start = np.maximum(start, origin) if self.link.early == "zero" else np.where(start <= origin, -np.inf, start)
        rows = np.flatnonzero(valued)
        step = step[rows]
        while len(rows):
            age = np.clip(points.time[rows] - start[step], 0.0, window)
            further = (age < window) & ~first[step]
            jump = np.where(further, value[step] - value[step - 1], value[step])
            total[:, rows] += jump * bspline_integrals(age, self.link.weight_knots, min(self.link.df - 1, 3))
            rows, step = rows[further], step[further] - 1
        return total


READINGS: dict[str, type[Value]] = {
    "value": Value,
    "observed": Value,
    "baseline": Baseline,
    "change": Change,
    "slope": Slope,
    "area": Area,
    "average": Average,
    "weighted": Weighted,
}
