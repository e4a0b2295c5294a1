"""What prediction asks of a model that has no data, and what it gets back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort import Cohort
from lagmark.cohort.intervals import Intervals, cut_follow_up
from lagmark.cohort.runs import run_starts, spans
from lagmark.cohort.steps import Steps
from lagmark.records.result import Result


@dataclass(frozen=True)
class Windows:
    """For each subject, the windows (landmark, landmark + within]. `within` increases and is the same for all."""

    landmark: Floats
    within: Floats
    tolerance: float

    @cached_property
    def horizon(self) -> Floats:
        """(subjects, horizons)."""
        return self.landmark[:, None] + self.within

    def cut(self, shared: Floats, own: Sequence[Steps] = ()) -> Intervals:
        """Each subject's longest window, cut at their horizons, at the sorted `shared` times and at their steps."""
        count, end = len(self.landmark), self.horizon[:, -1]
        first = np.searchsorted(shared, self.landmark)
        subject, place = spans(first, np.searchsorted(shared, end) - first)
        horizons = np.repeat(np.arange(count), len(self.within)), self.horizon.ravel()
        cuts = [self.steps(subject, shared[place]), self.steps(*horizons), *own]
        return cut_follow_up(self.landmark, end, np.zeros(count, dtype=np.int64), cuts, self.tolerance)

    def steps(self, subject: Ints, time: Floats) -> Steps:
        """Cuts at these times, which are in order of subject and time."""
        return Steps(subject, time, np.zeros_like(subject), len(self.landmark), self.tolerance)

    def totals(self, pieces: Intervals, values: Floats) -> Floats:
        """Sums (subjects, horizons, ...) of values (pieces, ...) over the pieces of `cut` up to each horizon."""
        middle = (pieces.start + pieces.stop) / 2 - self.landmark[pieces.subject]
        cell = pieces.subject * len(self.within) + np.searchsorted(self.within, middle)
        sums, first = np.zeros((self.horizon.size, *values.shape[1:])), np.flatnonzero(run_starts(cell))
        sums[cell[first]] = np.add.reduceat(values, first)
        return sums.reshape(*self.horizon.shape, *values.shape[1:]).cumsum(axis=1)


@dataclass(frozen=True)
class Remarks:
    """Sentences, each with the subjects it is true of. A subject under a `refusal` has no prediction."""

    refusals: dict[str, Flags] = field(default_factory=dict)
    cautions: dict[str, Flags] = field(default_factory=dict)


class Risks(NamedTuple):
    """−log(1 − risk) and its standard error, (subjects, horizons, causes): that scale keeps risks near 1 apart."""

    hazard: Floats
    std_error: Floats
    remarks: Remarks

    @classmethod
    def of_incidence(cls, risk: Floats, variance: Floats, remarks: Remarks) -> "Risks":
        risk = np.clip(risk, 0.0, 1 - 1e-15)
        return cls(-np.log1p(-risk), np.sqrt(np.maximum(variance, 0.0)) / (1 - risk), remarks)


class Paths(NamedTuple):
    """Each marker's value and its standard deviation, (subjects, times, markers)."""

    value: Floats
    sd: Floats
    remarks: Remarks


class Forecaster(Protocol):
    """A model without its data. The cohorts that it is given hold only the results known by each landmark."""

    @property
    def result(self) -> Result: ...

    @property
    def causes(self) -> Sequence[str]: ...

    @property
    def origin(self) -> float:
        """The earliest landmark."""

    @property
    def precision(self) -> float:
        """The relative difference below which two of its risks differ only by rounding."""

    @property
    def landmark(self) -> float | None:
        """The only landmark, for a model that was fitted at one."""

    @property
    def notes(self) -> Sequence[str]:
        """How its risks come about."""

    def columns(self, cohort: Cohort) -> list[str]:
        """The columns that it reads."""

    def measured(self, cohort: Cohort) -> dict[str, Floats]:
        """Each marker of `paths` at every sample."""

    def batch_size(self, cohort: Cohort, windows: Windows) -> int:
        """How many subjects can be taken at once in bounded memory. The cohort holds only the first of them."""

    def risks(self, cohort: Cohort, windows: Windows) -> Risks: ...

    def paths(self, cohort: Cohort, windows: Windows) -> Paths:
        """The markers at the horizons, which may precede the landmark."""

    def state(self) -> dict[str, Any]:
        """All but the result, as lists, numbers and text."""


def delta_variance(gradient: Floats, vcov: Floats) -> Floats:
    """g′Vg for each gradient g on the last axis."""
    flat = gradient.reshape(int(np.prod(gradient.shape[:-1])), len(vcov))
    return np.maximum(np.einsum("ij,ij->i", flat @ vcov, flat), 0.0).reshape(gradient.shape[:-1])


def leading_cause(codes: Ints, causes: Sequence[str], first: str, used: Ints | slice) -> tuple[Ints, tuple[str, ...]]:
    """Causes numbered anew with this one first, and without those that never occur among the `used` codes."""
    occurring = [causes[code - 1] for code in np.unique(codes[used]) if code]
    kept = tuple(dict.fromkeys([first, *occurring]))
    return np.array([0, *(kept.index(name) + 1 if name in kept else 0 for name in causes)])[codes], kept
