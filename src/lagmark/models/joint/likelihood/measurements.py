"""Markers' values, standardised and reduced to the few rows a subject that the kernel reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lagmark.arrays import Floats
from lagmark.errors import UnfitError, first_few
from lagmark.models.joint.kernel.rotation import rotate_samples
from lagmark.models.joint.kernel.tables import Measurements
from lagmark.models.joint.likelihood.timeline import Part
from lagmark.models.joint.specification.trajectory import Trajectory
from lagmark.numerics.collinearity import independent_columns
from lagmark.numerics.lanes import WIDTH, lane_zeros

_REPEATS = 1e-4  # The share of a marker's variance that the others leave unexplained
EXTREME_TAILS = 20.0  # kurtosis, beyond which most subjects lie within a fraction of a standard deviation
_FEW_SAMPLES = 25


@dataclass(frozen=True, eq=False)
class Marker:
    """`standard` is (marker − centre) / scale at the trajectory's rows, NaN where it is missing."""

    trajectory: Trajectory
    standard: Floats
    centre: float
    scale: float

    @classmethod
    def learn(cls, trajectory: Trajectory, values: Floats) -> "Marker":
        present = values[~np.isnan(values)]
        if not len(present):
            raise UnfitError(f"{trajectory.name} has no usable sample.", "all_missing")
        mean = float(present.mean())
        deviations = present - mean
        spread = float(np.sqrt(np.einsum("i,i", deviations, deviations) / len(present)))
        if spread <= 1e-13 * abs(mean):
            raise UnfitError(f"{trajectory.name} is constant, so it cannot explain anything.", "constant")
        return cls.using(trajectory, values, mean if trajectory.has_intercept else 0.0, spread)

    @classmethod
    def using(cls, trajectory: Trajectory, values: Floats, centre: float, scale: float) -> "Marker":
        return cls(trajectory, (values - centre) * (1 / scale), centre, scale)

    @cached_property
    def kurtosis(self) -> float:
        squares = np.square(self.standard[~np.isnan(self.standard)])
        return float(squares @ squares * len(squares) / squares.sum() ** 2)

    @property
    def dominated(self) -> bool:
        """Whether a few extreme samples hold most of the variance. Their number is about n / kurtosis."""
        return self.kurtosis > max(EXTREME_TAILS, np.count_nonzero(~np.isnan(self.standard)) / _FEW_SAMPLES)


def refuse_repeats(markers: Sequence[Marker]) -> None:
    """A marker that is a linear function of others has errors that are too, and no likelihood has a maximum."""
    if len(markers) == 1:
        return
    values = np.zeros((len(markers), 1 + max(marker.trajectory.rows[-1] for marker in markers)))
    for row, marker in zip(values, markers, strict=True):
        row[marker.trajectory.rows] = np.nan_to_num(marker.standard)
    gram = values @ values.T
    for index, weights in independent_columns(gram, _REPEATS * gram.diagonal()).dependent.items():
        others = first_few(
            each.trajectory.name for each, weight in zip(markers, weights, strict=True) if abs(weight) > 0.01
        )
        raise UnfitError(f"{markers[index].trajectory.name} repeats {others}. Leave it out.", "collinear")


def measure(markers: Sequence[Marker], part: Part, left: Floats | None = None) -> Measurements:
    """For a single marker, `left` receives what remains of each row."""
    sizes = [(len(marker.trajectory.random), len(marker.trajectory.fixed)) for marker in markers]
    width = max((q + p + 1 for q, p in sizes), default=0)
    out = Measurements(
        lane_zeros(part.n_blocks, sum(q for q, _ in sizes), width), lane_zeros(part.n_blocks, len(markers))
    )
    first, left = 0, np.empty((0, 0)) if left is None else left
    for index, (marker, (q, _)) in enumerate(zip(markers, sizes, strict=True)):
        design, start = marker.trajectory.design, marker.trajectory.sample_start
        rotate_samples(
            design, marker.standard, start, part.subject, (index, first, q), out, left, lane_zeros(design.shape[1] + 1)
        )
        first += q
    return out


def remainder_rows(marker: Marker, design: Floats) -> Floats:
    """Of each sample's (X, y), what its subject's random effects cannot reach. `design` is Z and then this X."""
    start, q = marker.trajectory.sample_start, len(marker.trajectory.random)
    blocks, left = -(-(len(start) - 1) // WIDTH), np.zeros((len(design), design.shape[1] + 1 - q))
    out = Measurements(lane_zeros(blocks, q, design.shape[1] + 1), lane_zeros(blocks, 1))
    rotate_samples(
        design, marker.standard, start, np.arange(len(start) - 1), (0, 0, q), out, left, lane_zeros(design.shape[1] + 1)
    )
    return left
