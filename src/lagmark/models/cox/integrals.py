"""The links that integrate a marker's step function, and so change between its samples."""

from functools import cached_property

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.runs import owned, run_starts
from lagmark.cohort.steps import Steps, at_baseline, marker_steps
from lagmark.models.cox.readings import Points, Value
from lagmark.numerics.compiling import kernel
from lagmark.numerics.splines import bspline_integrals


class _Integral(Value):
    smooth = True

    def used(self, points: Points) -> Ints:
        last = np.full(self.steps.n_subjects, -np.inf)
        np.maximum.at(last, points.unit, points.time)
        return self.steps.visit[self.steps.start < last[self.steps.subject]]

    @cached_property
    def _first(self) -> Flags:
        """Each subject's first step."""
        return run_starts(self.steps.subject)


class Area(_Integral):
    """The integral of the lagged step function, from origin + lag or from when it first has a value."""

    @cached_property
    def anchor(self) -> Floats:
        return np.maximum(self.visits.origin + self.link.lag, self.steps.opens)

    @cached_property
    def _start(self) -> Floats:
        return np.maximum(self.steps.start, self.anchor[self.steps.subject])

    def read(self, results: Floats, points: Points) -> Floats:
        step, time = self.steps.step_at(points.unit, points.time), owned(points.time)
        window = self.link.window or np.inf
        history = self.steps.visit, self._start, self._first
        return np.array([_areas(owned(row), *history, step, time, window) for row in results])


class Average(Area):
    def read(self, results: Floats, points: Points) -> Floats:
        length = np.minimum(points.time - self.anchor[points.unit], self.link.window or np.inf)
        started = length > self.steps.tolerance
        averages = super().read(results, points) / np.where(started, length, 1.0)
        return averages if started.all() else np.where(started, averages, Value.read(self, results, points))


class Weighted(_Integral):
    """∫ B_j(u) m(t − u) du for each basis function B_j of the weight curve."""

    def _own_steps(self) -> Steps:
        return marker_steps(self.visits, self.present)

    @cached_property
    def opens(self) -> Floats:
        """Nothing is copied backwards, so a subject with no baseline waits until the window is full."""
        baseline = marker_steps(self.visits, at_baseline(self.visits, self.present)).opens
        return np.minimum(baseline, self.steps.opens + self.link.reach)

    @cached_property
    def _start(self) -> Floats:
        """The value at the origin reaches back for ever under the carry rule, and no further under the zero rule."""
        origin = self.visits.origin[self.steps.subject]
        at_origin = self._first | (self.steps.start <= origin + self.steps.tolerance)
        return np.where(at_origin, -np.inf if self.link.early == "carry" else origin, self.steps.start)

    @cached_property
    def _masses(self) -> Floats:
        return bspline_integrals(self.link.weight_knots, min(self.link.df - 1, 3))

    def read(self, results: Floats, points: Points) -> Floats:
        valued = points.time - self.steps.tolerance > self.opens[points.unit]
        step = np.where(valued, self.steps.step_at(points.unit, points.time), -1)
        history = owned(results[0]), self.steps.visit, self._start, self._first
        return _weighted_sums(*history, step, owned(points.time), self.link.reach, self._masses)


@kernel
def _areas(
    results: Floats, visit: Ints, start: Floats, first: Flags, step: Ints, time: Floats, window: float
) -> Floats:
    """Walk back from each point's step. With no window, the walk is kept for the next point of the same step."""
    areas, earlier = np.empty(len(step)), 0.0
    for point in range(len(step)):
        own, edge = step[point], time[point] - window
        if own < 0:
            areas[point] = np.nan
            continue
        if point == 0 or own != step[point - 1] or window < np.inf:
            earlier, past = 0.0, own
            while not first[past] and start[past] > edge:
                earlier += results[visit[past - 1]] * (start[past] - max(start[past - 1], edge))
                past -= 1
        areas[point] = earlier + results[visit[own]] * max(time[point] - max(start[own], edge), 0.0)
    return areas


@kernel
def _weighted_sums(
    results: Floats, visit: Ints, start: Floats, first: Flags, step: Ints, time: Floats, window: float, masses: Floats
) -> Floats:
    """(functions, points). Each step adds its jump × ∫₀^{t − start} B_j, back to the one that fills the window."""
    n_pieces, n_functions, n_powers = masses.shape
    sums, width = np.zeros((n_functions, len(step))), window / n_pieces
    for point in range(len(step)):
        past, further = step[point], step[point] >= 0
        if past < 0:
            for function in range(n_functions):
                sums[function, point] = np.nan
        while further:
            age = min(max(time[point] - start[past], 0.0), window)
            further = age < window and not first[past]
            jump = results[visit[past]] - (results[visit[past - 1]] if further else 0.0)
            piece = min(int(age / width), n_pieces - 1)
            for function in range(n_functions):
                mass = 0.0
                for power in range(n_powers - 1, -1, -1):
                    mass = mass * (age - piece * width) + masses[piece, function, power]
                sums[function, point] += jump * mass
            past -= 1
    return sums
