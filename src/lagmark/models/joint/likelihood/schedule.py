"""All that the kernel needs apart from θ and the markers' values. A scan builds it once for every feature."""

from collections.abc import Sequence

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.models.joint.kernel.tables import Program, Timeline
from lagmark.models.joint.likelihood.layout import Layout
from lagmark.models.joint.likelihood.program import Entries, compile_program
from lagmark.models.joint.likelihood.resolution import LADDER
from lagmark.models.joint.likelihood.time_basis import TimeBasis
from lagmark.models.joint.likelihood.timeline import Part, build_timeline
from lagmark.models.joint.specification.design import Design
from lagmark.models.joint.specification.study import Study

_PART_SIZE = 16_384  # Bounds the temporary arrays of a timeline, and keeps them in cache.
_LENGTH_CLASSES = 8


def split_units(study: Study, subject: Ints, end: Floats, cause: Ints) -> list[Part]:
    """Units with like follow-up share a block, so that few lanes idle."""
    order = np.argsort(end, kind="stable")
    if study.own_entries:
        length = end - study.cohort.entry[subject]
        order = order[np.argsort((length[order] * _LENGTH_CLASSES / (length.max() or 1.0)).astype(int), kind="stable")]
    parts = []
    for stratum in range(len(study.strata)):
        members = order[study.stratum[subject[order]] == stratum] if len(study.strata) > 1 else order
        for first in range(0, len(members), _PART_SIZE):
            chosen = members[first : first + _PART_SIZE]
            parts.append(Part(subject[chosen], end[chosen], cause[chosen], chosen, stratum))
    return parts


def observed_parts(design: Design) -> list[Part]:
    """Each subject's follow-up. Positions are subjects."""
    cohort = design.study.cohort
    return split_units(design.study, np.arange(cohort.n_subjects), cohort.exit, design.cause)


class Schedule:
    """Timelines and programs are built when they are first needed."""

    def __init__(self, design: Design, parts: Sequence[Part]) -> None:
        self.design, self.parts = design, parts
        self._entries = Entries(TimeBasis(design))
        multipliers = self._entries.multipliers()
        self._multipliers = [part.in_lanes(multipliers.take(part.subject, axis=1)) for part in parts]
        self._timelines: dict[int, list[Timeline]] = {}
        self._programs: dict[tuple[Layout, int], Program] = {}

    def timelines(self, level: int) -> list[Timeline]:
        if level not in self._timelines:
            self._timelines[level] = [
                build_timeline(self._entries, multipliers, part, LADDER[level])
                for part, multipliers in zip(self.parts, self._multipliers, strict=True)
            ]
        return self._timelines[level]

    def program(self, layout: Layout, part: Part) -> Program:
        key = layout, len(self.design.baseline_slots(part.stratum))
        if key not in self._programs:
            self._programs[key] = compile_program(layout, self._entries, key[1])
        return self._programs[key]

    def slots(self, layout: Layout, part: Part) -> Ints:
        """The places in θ of the parameters that this part depends on."""
        baseline = layout.size + self.design.baseline_slots(part.stratum)
        return np.concatenate([np.arange(layout.size + self.design.n_shared), baseline])

    def release(self) -> None:
        """Free the timelines, which a finished fit rarely needs again."""
        self._timelines = {}
