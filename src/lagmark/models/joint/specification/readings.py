"""Links applied to a trajectory. Each is linear: a weighted sum of the trajectory at a few times."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.formula.links import Link
from lagmark.models.joint.specification.trajectory import Trajectory
from lagmark.numerics.quadrature import panel_nodes

_POINTS = 5  # Exact for a cubic weight curve times a cubic trajectory, and beyond.
_STEP = 1e-5  # Of the time span, for derivatives: truncation and rounding are both near 1e-10.
_CHUNK = 10_000


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads one link from one trajectory, between each subject's origin and `end`."""

    link: Link
    trajectory: Trajectory
    origins: Floats
    end: float
    tolerance: float

    def __call__(self, time: Floats, subject: Ints) -> Floats:
        """The link's value for each shape of the trajectory: (df, shapes, times)."""
        if len(time) > _CHUNK and self.link.kind != "value":
            parts = [self(time[at : at + _CHUNK], subject[at : at + _CHUNK]) for at in range(0, len(time), _CHUNK)]
            return np.concatenate(parts, axis=2)
        if self.link.kind == "weighted":
            return self._weighted(time, subject)
        origin = self.origins[subject]
        read = getattr(self, f"_{self.link.kind}")(np.maximum(time - self.link.lag, origin), subject)
        if self.link.early == "zero":
            read = read * (time >= origin + self.link.lag - self.tolerance)
        return read[None]

    def delays(self) -> Floats:
        """The delays at which a kink of the trajectory, or the origin, shows in the link."""
        link = self.link
        if link.kind == "weighted":
            return link.weight_knots
        return np.array([link.lag] if link.window is None else [link.lag, link.lag + link.window])

    def kinks(self, gentle: bool) -> Floats:
        """Those that everyone has."""
        inner, delays = self.trajectory.kinks if gentle else self.trajectory.sharp_kinks, self.delays()
        # A weight curve smooths the trajectory's kinks, except at the edges of its window.
        shared = [inner + delays[0], inner + delays[-1]]
        return np.concatenate(shared if np.ptp(self.origins) else [*shared, self.origins[0] + delays])

    def own_kinks(self) -> Iterator[tuple[Ints, Floats]]:
        """(subject, time) of the others."""
        delays = self.delays()
        for subject, time in filter(None, (factor.own_kinks for factor in self.trajectory.timed_factors)):
            yield from ((subject, time + delay) for delay in {delays[0], delays[-1]})
        if np.ptp(self.origins):
            yield from ((np.arange(len(self.origins)), self.origins + delay) for delay in delays)

    def _value(self, time: Floats, subject: Ints) -> Floats:
        return self.trajectory.shapes_at(time, subject)

    def _baseline(self, time: Floats, subject: Ints) -> Floats:
        return self._value(self.origins[subject], subject)

    def _change(self, time: Floats, subject: Ints) -> Floats:
        return self._value(time, subject) - self._baseline(time, subject)

    def _slope(self, time: Floats, subject: Ints) -> Floats:
        """The parabola through three nearby times, none before the origin, differentiated at `time`."""
        step, origin = _STEP * (self.end - self.origins.min()), self.origins[subject]
        centre = np.maximum(time, origin + step)
        before, here, after = (self._value(np.maximum(centre + k * step, origin), subject) for k in (-1, 0, 1))
        return (after - before) / (2 * step) + (time - centre) * ((after - here) - (here - before)) / step**2

    def _window_start(self, time: Floats, subject: Ints) -> Floats:
        return np.maximum(time - (self.link.window or np.inf), self.origins[subject])

    def _area(self, time: Floats, subject: Ints) -> Floats:
        return self._average(time, subject) * (time - self._window_start(time, subject))

    def _average(self, time: Floats, subject: Ints) -> Floats:
        start = self._window_start(time, subject)
        length = time - start
        kinks = np.sort(self.trajectory.kinks_of(subject), axis=0)
        shares = np.clip((kinks - start) / np.maximum(length, 1e-300 + self.tolerance), 0, 1)
        edges = np.vstack([np.zeros_like(time), shares, np.ones_like(time)])
        nodes, weights = panel_nodes(edges[:-1], edges[1:], _POINTS)
        return np.einsum("gjkn,jkn->gn", self._value(start + nodes * length, subject), weights)

    def _weighted(self, time: Floats, subject: Ints) -> Floats:
        link, origin = self.link, self.origins[subject]
        kinks = np.vstack([self.trajectory.kinks_of(subject), origin])
        knots = np.broadcast_to(link.weight_knots[:, None], (len(link.weight_knots), len(time)))
        edges = np.sort(np.vstack([knots, np.clip(time - kinks, 0, link.reach)]), axis=0)
        delay, weights = panel_nodes(edges[:-1], edges[1:], _POINTS)
        if link.early == "zero":
            weights = weights * (time - delay >= origin)
        shapes = self._value(np.maximum(time - delay, origin), subject)
        return np.einsum("djkn,gjkn->dgn", link.weight_basis(delay) * weights, shapes)
