"""The markers' data and their separate fits, which serve every lag."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lagmark.arrays import Floats
from lagmark.models.joint.kernel.tables import Measurements
from lagmark.models.joint.likelihood.evaluation import Likelihood
from lagmark.models.joint.likelihood.layout import Layout
from lagmark.models.joint.likelihood.measurements import Marker, measure, refuse_repeats
from lagmark.models.joint.likelihood.schedule import Schedule
from lagmark.models.joint.likelihood.timeline import Part
from lagmark.models.joint.search.covariance import starting_markers
from lagmark.models.joint.search.mixed import MixedFit, fit_mixed, maximise_mixed
from lagmark.models.joint.specification.design import Design
from lagmark.models.joint.specification.options import JointOptions

_MOST_RESTARTED = 4  # markers


@dataclass(frozen=True, eq=False)
class MarkerSide:
    """`start` is the markers' part of θ by the separate fits, and `measurements` follow the `parts`."""

    mixed: list[MixedFit]
    layout: Layout
    start: Floats
    parts: Sequence[Part]
    measurements: list[Measurements]
    options: JointOptions
    threads: int

    @classmethod
    def fit(
        cls, design: Design, responses: Sequence[Floats], parts: Sequence[Part], threads: int, screens: bool
    ) -> "MarkerSide":
        markers = [Marker.learn(*pair) for pair in zip(design.study.trajectories, responses, strict=True)]
        refuse_repeats(markers)
        changing = {link.marker for link in design.readers if link.reads_change}
        mixed = [
            fit_mixed(each, parts, threads, each.trajectory.formula.response in changing, screens) for each in markers
        ]
        layout, start = starting_markers(mixed, parts, design.study.options)
        measurements = mixed[0].measurements if len(mixed) == 1 else [measure(markers, part) for part in parts]
        return cls(mixed, layout, start, parts, measurements, design.study.options, threads)

    @property
    def markers(self) -> list[Marker]:
        return [each.marker for each in self.mixed]

    @cached_property
    def other_starts(self) -> list[Floats]:
        """`start` with one marker at a time at another share of noise."""
        loose = [index for index, each in enumerate(self.mixed) if each.others][:_MOST_RESTARTED]
        moved = (
            [*self.mixed[:index], replace(self.mixed[index], theta=theta), *self.mixed[index + 1 :]]
            for index in loose
            for theta in self.mixed[index].others
        )
        starts = (starting_markers(mixed, self.parts, self.options) for mixed in moved)
        return [start for layout, start in starts if layout == self.layout]

    @property
    def log_jacobian(self) -> float:
        """What standardising the markers adds to the log-likelihood."""
        return float(sum(each.n_samples * np.log(each.marker.scale) for each in self.mixed))

    def likelihood(self, schedule: Schedule | None, keeps_units: bool = False) -> Likelihood:
        """With the hazard that the schedule holds, or alone."""
        remainders = [each.remainder for each in self.mixed]
        return Likelihood(self.layout, self.parts, self.measurements, schedule, self.threads, remainders, keeps_units)

    def peak(self, near: Floats) -> float:
        """The maximised log-likelihood of the standardised markers without the hazard."""
        if self.layout == Layout.independent([marker.trajectory for marker in self.markers]):
            return sum(each.loglik for each in self.mixed)
        return maximise_mixed(self.likelihood(None), near[: self.layout.size]).peak
