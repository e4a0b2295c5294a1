"""The size of the associations, in log hazard ratios between subjects: for steps, for separation, and for the ridge."""

from dataclasses import dataclass

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.numerics.newton import Point, largest

_RUNAWAY = 15.0  # The standard deviation of the log hazard


@dataclass(frozen=True, eq=False)
class Associations:
    """`places` are theirs among the free parameters, and `covariance` is their columns'.

    Columns that nearly repeat each other have large coefficients that cancel, so only their sum has a size.
    """

    places: Ints
    covariance: Floats
    ridge: float

    def step_size(self, change: Floats) -> float:
        return max(largest(np.delete(change, self.places)), self._spread(change))

    def run_away(self, theta: Floats) -> bool:
        return self._spread(theta) > _RUNAWAY

    def strongest(self, theta: Floats) -> int:
        return int(np.argmax(theta[self.places] ** 2 * self.covariance.diagonal()))

    def penalty(self, theta: Floats) -> float:
        return 0.5 * self.ridge * float(self.covariance.diagonal() @ theta[self.places] ** 2)

    def penalised(self, point: Point) -> Point:
        if not self.ridge:
            return point
        score, information, curvature = (
            point.score.copy(),
            point.information.copy(),
            self.ridge * self.covariance.diagonal(),
        )
        score[self.places] -= curvature * point.theta[self.places]
        information[self.places, self.places] += curvature
        return Point(point.theta, point.loglik - self.penalty(point.theta), score, information)

    def _spread(self, theta: Floats) -> float:
        return float(np.sqrt(abs(theta[self.places] @ self.covariance @ theta[self.places])))
