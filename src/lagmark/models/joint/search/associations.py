"""The size of the associations, in log hazard ratios between subjects: for steps, for separation, and for the ridge."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.models.joint.likelihood.layout import Layout
from lagmark.models.joint.likelihood.posterior import Moments, link_deviation
from lagmark.models.joint.search.marker_side import MarkerSide
from lagmark.models.joint.specification.design import Design
from lagmark.models.joint.specification.factors import TimedValues, steady_values
from lagmark.numerics.newton import Point, largest

_RUNAWAY = 15.0  # The standard deviation of the log hazard


@dataclass(frozen=True, eq=False)
class Associations:
    """`places` are theirs among the free parameters, and `covariance` is their columns'.

    Columns that nearly repeat each other have large coefficients that cancel, so only their sum has a size.
    """

    places: Ints
    covariance: Floats
    ridge: Floats  # the penalty's curvature in each
    loadings: Floats  # (associations, probed events, K)

    @classmethod
    def of(cls, design: Design, side: MarkerSide, held: Sequence[int]) -> "Associations":
        """Those not `held` at 0, with the covariance between subjects that the markers' separate fits give."""
        loadings, timed = _loadings(design, side.layout, side.start), TimedValues(*design.probe)
        for row, column, scale in zip(loadings, design.associations, design.scales, strict=False):
            steady = steady_values(column.others.part("steady"), design.study.cohort.n_subjects)[timed.subject]
            row *= (steady * timed(column.others.part("timed")) / scale)[:, None]
        covariance = np.kron(np.eye(design.n_causes), np.tensordot(loadings, loadings, axes=((1, 2), (1, 2))))
        free = np.delete(np.arange(len(covariance)), held)
        places, ridge = side.layout.size + np.arange(len(free)), _ridge(design, side, covariance)[free]
        return cls(places, covariance[free][:, free], ridge, loadings[free % len(loadings)])

    def variance_over_time(self, theta: Floats) -> Floats:
        """With one cause, proportional to the variance of the log hazard at each of the design's probed events."""
        return np.square(np.tensordot(theta[self.places], self.loadings, axes=1)).sum(axis=1)

    def step_size(self, change: Floats) -> float:
        return max(largest(np.delete(change, self.places)), self._spread(change))

    def run_away(self, theta: Floats) -> bool:
        return self._spread(theta) > _RUNAWAY

    def strongest(self, theta: Floats) -> int:
        return int(np.argmax(theta[self.places] ** 2 * self.covariance.diagonal()))

    def penalty(self, theta: Floats) -> float:
        return 0.5 * float(self.ridge @ theta[self.places] ** 2)

    def penalised(self, point: Point) -> Point:
        if not self.ridge.any():
            return point
        score, information = point.score.copy(), point.information.copy()
        score[self.places] -= self.ridge * point.theta[self.places]
        information[self.places, self.places] += self.ridge
        return Point(point.theta, point.loglik - self.penalty(point.theta), score, information)

    def _spread(self, theta: Floats) -> float:
        return float(np.sqrt(abs(theta[self.places] @ self.covariance @ theta[self.places])))


def _ridge(design: Design, side: MarkerSide, covariance: Floats) -> Floats:
    """λ times each column's variance. A link's is that among those at risk, by the markers' fit without the hazard."""
    variances, ridge = covariance.diagonal().reshape(design.n_causes, -1).copy(), design.study.options.ridge
    if ridge:
        xi = Moments.of(list(side.likelihood(None).by_unit(side.start, 0)))
        for index, column in enumerate(design.associations):
            if not column.others.picks:
                unit = design.scales[index] * side.markers[design.marker_of(index)].scale
                variances[:, index] = (
                    link_deviation(design, index, side.markers, side.layout, side.start, xi) / unit
                ) ** 2
    return ridge * variances.ravel()


def _loadings(design: Design, layout: Layout, theta: Floats) -> Floats:
    """How ξ moves each link of a standardised marker at the design's probe: (associations, events, K)."""
    factor, readings = layout.factor(theta), enumerate(design.random_readings)
    return np.array([each.T @ factor[layout.effects(design.marker_of(index))] for index, each in readings])
