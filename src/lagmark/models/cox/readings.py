"""How each link reads a marker's step function."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.runs import run_starts
from lagmark.cohort.steps import INACTIVE, NO_VALUE, Steps, arrivals, at_baseline, marker_steps
from lagmark.cohort.visits import Visits
from lagmark.formula.links import Link


@dataclass(frozen=True)
class Points:
    """Units at times, and which step is in force there. `cause` picks the hazard, when several are stacked.

    Where few times recur, `distinct` holds them and each point's place among them. With `piece_time`, each term
    is read on the smooth piece that holds then, continued to `time`.
    """

    unit: Ints
    time: Floats
    cause: Ints | None = None
    distinct: tuple[Floats, Ints] | None = None
    piece_time: Floats | None = None
    _visits: dict[Steps, Ints] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.unit)

    @property
    def piece(self) -> Floats:
        return self.time if self.piece_time is None else self.piece_time

    def visit(self, steps: Steps) -> Ints:
        if steps not in self._visits:
            self._visits[steps] = steps.visit_at(self.unit, self.piece)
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
    def kinks(self) -> tuple[Steps, ...]:
        """Where, besides, a smooth reading changes its form."""
        return ()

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
