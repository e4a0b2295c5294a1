"""Event times from a Weibull hazard that reads polynomial trajectories through a link."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.polynomial import legendre, polynomial

from lagmark.arrays import Flags, Floats, Ints
from lagmark.datasets.simulate_design import HORIZON, WEIBULL_SHAPE, WEIGHT_CURVES, Design

_NODES, _WEIGHTS = legendre.leggauss(4)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2
_NEWTON_STEPS = 6


def link_of_power(design: Design, lag: float, power: int, time: Floats) -> Floats:
    """The link's value at `time` for the trajectory m(s) = s ** power."""
    read_at, window = np.maximum(time - lag, 0.0), design.window or np.inf
    if design.link in ("area", "average"):
        start = np.maximum(read_at - window, 0.0)
        mean = sum(read_at**k * start ** (power - k) for k in range(power + 1)) / (power + 1)
        return np.asarray(mean * (read_at - start) if design.link == "area" else mean)
    if design.link == "weighted":
        return _weighted(design, window, power, time)
    value = power * read_at ** max(power - 1, 0) if design.link == "slope" else read_at**power
    return value * (time >= lag) if design.early == "zero" else value


def _weighted(design: Design, window: float, power: int, time: Floats) -> Floats:
    if power == 0 and design.early == "carry":
        return np.ones_like(time)
    # Delays that reach before the origin add nothing: by the zero rule, or since m(0) is 0 for higher powers.
    reach = np.minimum(time, window)[..., None]
    curve = polynomial.polyval(reach * _NODES / window, WEIGHT_CURVES[design.weights or "recent"]) / window
    return (reach * curve * (time[..., None] - reach * _NODES) ** power) @ _WEIGHTS


@dataclass(frozen=True)
class Hazard:
    """Each subject's hazard on the clock u = t ** shape, where the Weibull baseline is constant.

    `slopes` maps a lag to (subjects, powers): the sum of alpha times the trajectory, over the markers at that lag.
    """

    design: Design
    offset: Floats
    slopes: dict[float, Floats]

    @classmethod
    def of(cls, design: Design, offset: Floats, alpha: Floats, trajectories: Floats) -> "Hazard":
        """`trajectories` is (markers, subjects, powers)."""
        lags = design.lags
        return cls(design, offset, {lag: np.tensordot(alpha * (lags == lag), trajectories, 1) for lag in set(lags)})

    def cumulative(self, time: Floats) -> Floats:
        """Each subject's cumulative hazard at their own time."""
        clock = time**WEIBULL_SHAPE
        return np.sum([self._mass(left, np.clip(clock, left, right)) for left, right in self._panels()], axis=0)

    def invert(self, targets: Floats) -> Floats:
        """The time at which each cumulative hazard reaches its target, or infinity if that is past the horizon."""
        times, remaining = np.full(len(targets), np.inf), targets.copy()
        for left, right in self._panels():
            mass = self._mass(left, np.array([right]))
            hit = np.flatnonzero((remaining > 0) & (remaining <= mass))
            guess = left + (right - left) * remaining[hit] / mass[hit]
            times[hit] = self._of_subjects(hit)._solve(left, right, guess, remaining[hit]) ** (1 / WEIBULL_SHAPE)
            remaining -= mass
        return times

    def _solve(self, left: float, right: float, clock: Floats, targets: Floats) -> Floats:
        # The ends are kept out of reach, since the hazard may jump there.
        margin = 1e-12 * (right - left)
        for _ in range(_NEWTON_STEPS):
            step = (self._mass(left, clock) - targets) / self._rate(clock[:, None])[:, 0]
            clock = np.clip(clock - step, left + margin, right - margin)
        return clock

    def _panels(self) -> list[tuple[float, float]]:
        """Stretches of the clock on which the hazard is smooth: graded towards 0, cut at lags and window edges."""
        kinks = [*self.slopes, *(lag + (self.design.window or 0.0) for lag in self.slopes)]
        edges = np.unique([0.002, 0.02, 0.1, 0.25, *np.linspace(0, HORIZON, 21), *kinks])
        return list(pairwise(edges[edges <= HORIZON] ** WEIBULL_SHAPE))

    def _mass(self, left: float, right: Floats) -> Floats:
        return (right - left) * (self._rate(left + (right - left)[:, None] * _NODES) @ _WEIGHTS)

    def _rate(self, clock: Floats) -> Floats:
        """The hazard (subjects, nodes) at clock times (subjects or 1, nodes)."""
        time, log_rate = clock ** (1 / WEIBULL_SHAPE), self.offset[:, None]
        for lag, slopes in self.slopes.items():
            for power in range(slopes.shape[1]):
                log_rate = log_rate + slopes[:, power, None] * link_of_power(self.design, lag, power, time)
        return np.exp(np.clip(log_rate, -300, 300))

    def _of_subjects(self, chosen: Ints | Flags) -> "Hazard":
        return replace(self, offset=self.offset[chosen], slopes={lag: s[chosen] for lag, s in self.slopes.items()})
