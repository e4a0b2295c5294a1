"""The links that integrate a marker's step function, and so change between its samples."""

from collections.abc import Iterable
from dataclasses import replace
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

    def _delayed(self, start: Floats, delays: Iterable[float]) -> tuple[Steps, ...]:
        return tuple(replace(self.steps, start=start + delay) for delay in delays)


class Area(_Integral):
    """The integral of the lagged step function, from origin + lag or from when it first has a value."""

    @cached_property
    def anchor(self) -> Floats:
        return np.maximum(self.visits.origin + self.link.lag, self.steps.opens)

    @cached_property
    def _start(self) -> Floats:
        return np.maximum(self.steps.start, self.anchor[self.steps.subject])

    @cached_property
    def kinks(self) -> tuple[Steps, ...]:
        """Where a step starts to count, and where it starts to leave the window."""
        return self._delayed(self._start, [0.0, self.link.window] if self.link.window else [0.0])

    def read(self, results: Floats, points: Points) -> Floats:
        step, times = self.steps.step_at(points.unit, points.piece), (owned(points.time), owned(points.piece))
        history = self.steps.visit, self._start, self._first
        return np.array([_areas(owned(row), *history, step, *times, self.link.window or np.inf) for row in results])


class Average(Area):
    def read(self, results: Floats, points: Points) -> Floats:
        anchor, window = self.anchor[points.unit], self.link.window or np.inf
        started = points.piece - anchor > self.steps.tolerance
        length = np.where(points.piece - anchor < window, points.time - anchor, window)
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

    @cached_property
    def kinks(self) -> tuple[Steps, ...]:
        """Where a step reaches each knot of the weight curve."""
        return self._delayed(self._start, self.link.weight_knots)

    def read(self, results: Floats, points: Points) -> Floats:
        valued = points.piece - self.steps.tolerance > self.opens[points.unit]
        step = np.where(valued, self.steps.step_at(points.unit, points.piece), -1)
        history = owned(results[0]), self.steps.visit, self._start, self._first
        return _weighted_sums(*history, step, owned(points.time), owned(points.piece), self.link.reach, self._masses)


@kernel
def _areas(
    results: Floats, visit: Ints, start: Floats, first: Flags, step: Ints, time: Floats, piece: Floats, window: float
) -> Floats:
    """Linear in time on each piece. `earlier` sums the whole steps from `oldest` to the one before `own`."""
    areas, earlier, own, oldest = np.empty(len(step)), 0.0, -1, -1
    for point in range(len(step)):
        edge = piece[point] - window
        if step[point] < 0:
            areas[point] = np.nan
            continue
        if window == np.inf and own >= 0 and step[point] == own + 1 and not first[own + 1]:
            earlier, own = earlier + results[visit[own]] * (start[own + 1] - start[own]), own + 1
        elif window < np.inf or step[point] != own:
            earlier, own, oldest = 0.0, step[point], step[point]
            while not first[oldest] and start[oldest - 1] > edge:
                earlier += results[visit[oldest - 1]] * (start[oldest] - start[oldest - 1])
                oldest -= 1
        if start[own] <= edge:
            areas[point] = results[visit[own]] * window
            continue
        areas[point] = earlier + (
            results[visit[own]] * (time[point] - start[own]) if piece[point] > start[own] else 0.0
        )
        if not first[oldest]:  # The window's edge lies in the step before.
            areas[point] += results[visit[oldest - 1]] * (start[oldest] - (time[point] - window))
    return areas


@kernel
def _weighted_sums(
    results: Floats,
    visit: Ints,
    start: Floats,
    first: Flags,
    step: Ints,
    time: Floats,
    piece: Floats,
    window: float,
    masses: Floats,
) -> Floats:
    """(functions, points). Each step adds its jump × ∫₀^{t − start} B_j, back to the one that fills the window.

    That integral is a polynomial in the step's age between knots, so the steps first sum their jumps × its powers.
    """
    n_spans, n_functions, n_powers = masses.shape
    sums, width = np.zeros((n_functions, len(step))), window / n_spans
    moments = np.zeros((n_spans, n_powers))
    for point in range(len(step)):
        past, further = step[point], step[point] >= 0
        moments.fill(0.0 if further else np.nan)
        while further:
            age = piece[point] - start[past]
            further = age < window and not first[past]
            term = results[visit[past]] - (results[visit[past - 1]] if further else 0.0)
            span = min(int(min(max(age, 0.0), window) / width), n_spans - 1)
            beyond = (time[point] - start[past] if 0 < age < window else min(max(age, 0.0), window)) - span * width
            for power in range(n_powers):
                moments[span, power] += term
                term *= beyond
            past -= 1
        for function in range(n_functions):
            total = 0.0
            for span in range(n_spans):
                for power in range(n_powers):
                    total += masses[span, function, power] * moments[span, power]
            sums[function, point] = total
    return sums
