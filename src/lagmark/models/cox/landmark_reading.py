"""How a landmark model reads a marker: every link keeps the value that it had at the landmark."""

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.cohort.steps import NO_VALUE, Steps
from lagmark.cohort.times import RELATIVE_TOLERANCE
from lagmark.models.cox.readings import Points, Value

LANDMARK = "the landmark"  # Its key among a model's learnt constants.


def just_after(time: Floats, tolerance: float) -> Floats:
    """Where to read a step function so that a result known exactly at `time` counts."""
    return time + 2 * np.maximum(tolerance, RELATIVE_TOLERANCE * np.abs(time) + 1e-300)


class Frozen(Value):
    """A subject for whom the link has no value at the landmark is never at risk."""

    def __init__(self, moving: Value, landmark: float) -> None:
        count, tolerance = moving.steps.n_subjects, moving.steps.tolerance
        self._moving, self._time = moving, just_after(np.full(count, landmark), tolerance)
        visit = moving.steps.visit_at(np.arange(count), self._time)
        valued = np.flatnonzero((visit != NO_VALUE) & (moving.opens <= landmark + tolerance))
        steps = Steps(valued, np.full(len(valued), -np.inf), visit[valued], count, tolerance)
        super().__init__(moving.link, moving.visits, moving.present, steps)

    @property
    def anchor(self) -> Floats:
        return self._moving.anchor

    def read(self, results: Floats, points: Points) -> Floats:
        return self._moving.read(results, self._at_landmark(points))

    def used(self, points: Points) -> Ints:
        return self._moving.used(self._at_landmark(points))

    def _at_landmark(self, points: Points) -> Points:
        return Points(points.unit, self._time[points.unit])
