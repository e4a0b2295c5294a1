"""Event times from a Weibull hazard that reads the markers' courses through a link."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.polynomial import legendre, polynomial

from lagmark.arrays import Flags, Floats, Ints
from lagmark.datasets.simulate_design import COVARIATE_EFFECTS, HORIZON, WEIGHT_CURVES, Design
from lagmark.datasets.simulate_markers import SWING_STEP, Courses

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

    `slopes` maps a lag to (subjects, powers): the sum of alpha times the polynomial, over the markers at that lag.
    `departing` are the alpha, the lag and the courses of the markers that are not polynomials.
    """

    design: Design
    offset: Floats
    slopes: dict[float, Floats]
    departing: Sequence[tuple[float, float, Courses]] = ()

    @classmethod
    def of(
        cls, design: Design, offset: Floats, alpha: Floats, trajectories: Floats, courses: Sequence[Courses] = ()
    ) -> "Hazard":
        """`trajectories` is (markers, subjects, powers)."""
        lags = design.lags
        slopes = {lag: np.tensordot(alpha * (lags == lag), trajectories, 1) for lag in set(lags)}
        departing = list(zip(alpha, lags, courses, strict=False)) if design.bend or design.serial_sd else []
        return cls(design, offset, slopes, departing)

    def cumulative(self, time: Floats) -> Floats:
        """Each subject's cumulative hazard at their own time."""
        clock = time**self.design.weibull_shape
        return np.sum([self._mass(left, np.clip(clock, left, right)) for left, right in self._panels()], axis=0)

    def invert(self, targets: Floats) -> Floats:
        """The time at which each cumulative hazard reaches its target, or infinity if that is past the horizon."""
        times, remaining = np.full(len(targets), np.inf), targets.copy()
        for left, right in self._panels():
            mass = self._mass(left, np.array([right]))
            hit = np.flatnonzero((remaining > 0) & (remaining <= mass))
            guess = left + (right - left) * remaining[hit] / mass[hit]
            times[hit] = self._of_subjects(hit)._solve(left, right, guess, remaining[hit])
            remaining -= mass
        return times ** (1 / self.design.weibull_shape)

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
        if self.design.serial_sd:
            kinks += [lag + step for lag in self.slopes for step in np.arange(0, HORIZON, SWING_STEP)]
        edges = np.unique([0.002, 0.02, 0.1, 0.25, *np.linspace(0, HORIZON, 21), *kinks])
        edges = edges[np.diff(edges, prepend=-1.0) > 1e-9]
        return list(pairwise(edges[edges <= HORIZON] ** self.design.weibull_shape))

    def _mass(self, left: float, right: Floats) -> Floats:
        return (right - left) * (self._rate(left + (right - left)[:, None] * _NODES) @ _WEIGHTS)

    def _rate(self, clock: Floats) -> Floats:
        """The hazard (subjects, nodes) at clock times (subjects or 1, nodes)."""
        time, log_rate = clock ** (1 / self.design.weibull_shape), self.offset[:, None]
        if self.design.on_age_scale:
            log_rate = log_rate + COVARIATE_EFFECTS["age"] * time
        for lag, slopes in self.slopes.items():
            for power in range(slopes.shape[1]):
                log_rate = log_rate + slopes[:, power, None] * link_of_power(self.design, lag, power, time)
        for alpha, lag, courses in self.departing:
            departure = courses.departure(np.arange(len(self.offset))[:, None], np.maximum(time - lag, 0.0))
            log_rate = log_rate + alpha * departure * (self.design.early == "carry" or time >= lag)
        return np.exp(np.clip(log_rate, -300, 300))

    def _of_subjects(self, chosen: Ints | Flags) -> "Hazard":
        slopes = {lag: each[chosen] for lag, each in self.slopes.items()}
        departing = [(alpha, lag, courses.take(chosen)) for alpha, lag, courses in self.departing]
        return Hazard(self.design, self.offset[chosen], slopes, departing)
