"""A profile likelihood between the lags at which it was computed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from lagmark.arrays import Flags, Floats
from lagmark.lags.points import Point, Points
from lagmark.numerics.distributions import CHI_SQUARE_95

_POINTS_A_STEP = 200
_ROUNDS = 5
_AGREEMENT = 0.03  # in log-likelihood, between a new fit and the curve that foretold it
_CROWDED = 0.05  # Of a grid step. A fit this near another would add only the quadrature's noise to the curve.


@dataclass(frozen=True)
class Curve:
    """The log-likelihood and the association on a fine grid of lags."""

    lag: Floats
    loglik: Floats
    estimate: Floats
    std_error: Floats

    @classmethod
    def through(cls, points: Sequence[Point], smooth: bool) -> "Curve":
        known = np.array([point[:4] for point in points])
        lag = np.unique(np.linspace(known[:-1, 0], known[1:, 0], _POINTS_A_STEP))
        spline = scipy.interpolate.make_interp_spline(
            known[:, 0], known[:, 1:], k=min(3, len(points) - 1) if smooth else 1
        )
        return cls(lag, *spline(lag).T)

    @property
    def peak(self) -> int:
        return int(self.loglik.argmax())

    @property
    def deviance(self) -> Floats:
        return 2 * (self.loglik.max() - self.loglik)

    @property
    def inside(self) -> Flags:
        """Where the likelihood-ratio test does not reject the lag at 5%."""
        return self.deviance <= CHI_SQUARE_95

    @property
    def interval(self) -> tuple[float, float]:
        low, high = self.lag[self.inside][[0, -1]]
        return float(low), float(high)

    @property
    def association_interval(self) -> tuple[float, float]:
        """The α that some lag brings within the cut-off, the likelihood being quadratic in α at each lag."""
        estimate, std_error, deviance = (each[self.inside] for each in (self.estimate, self.std_error, self.deviance))
        margin = std_error * np.sqrt(CHI_SQUARE_95 - deviance)
        return float((estimate - margin).min()), float((estimate + margin).max())

    def rival_peaks(self, dip: float) -> list[float]:
        """Other maxima inside the interval, which the deviance parts from the highest by at least `dip`."""
        deviance, padded = self.deviance, np.pad(self.deviance, 1, constant_values=np.inf)
        peaks = np.flatnonzero((deviance < padded[:-2]) & (deviance <= padded[2:]) & self.inside).tolist()
        parted = [deviance[min(peak, self.peak) : max(peak, self.peak) + 1].max() - deviance[peak] for peak in peaks]
        return [float(self.lag[peak]) for peak, depth in zip(peaks, parted, strict=True) if depth >= dip]


def refined(points: Points, grid: Floats) -> Curve:
    """Fit at the curve's maximum and at its interval's ends, until the curve foretells those fits."""
    span = float(grid[0]), float(grid[-1])
    curve = Curve.through(points.within(*span), smooth=True)
    for _ in range(_ROUNDS):
        error = 0.0
        for lag in (float(curve.lag[curve.peak]), *curve.interval):
            step = np.diff(grid)[max(int(np.searchsorted(grid, lag)) - 1, 0)]
            crowded = _CROWDED * min(step, np.ptp(curve.interval) or step)
            if min(abs(lag - point.lag) for point in points.within(*span)) > crowded:
                error = max(error, abs(points.at(lag).loglik - float(np.interp(lag, curve.lag, curve.loglik))))
        curve = Curve.through(points.within(*span), smooth=True)
        if error < _AGREEMENT:
            break
    return curve
