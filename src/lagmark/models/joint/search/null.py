"""The hazard without the markers. It settles which linear columns are free, and is where a joint fit starts."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.errors import UnfitError
from lagmark.models.joint.likelihood.evaluation import Likelihood
from lagmark.models.joint.likelihood.layout import Layout
from lagmark.models.joint.likelihood.measurements import measure
from lagmark.models.joint.likelihood.schedule import Schedule
from lagmark.models.joint.search.constraints import Constraints
from lagmark.models.joint.specification.design import Design
from lagmark.numerics.collinearity import independent_columns
from lagmark.numerics.newton import Optimum, maximise

_NOT_SETTLING = 0.02  # A step this long in a standardised coefficient, once the likelihood has stopped rising


class NullHazard:
    """Slots are among the hazard's parameters.

    A constant twin is `spanned` by other columns, with these coefficients; or a free nuisance term; or `centred`,
    which fixes its nuisance term so that the marker counts from its mean; or `literal`, which leaves the model
    dependent on the marker's zero, as `invariant=False` or a lone interaction asks.
    """

    def __init__(self, schedule: Schedule, threads: int, level: int) -> None:
        self._schedule, self._threads = schedule, threads
        design = self.design = schedule.design
        self.fixed = np.zeros(design.size)
        self.fixed[self._slots([index for index, column in enumerate(design.columns) if column.offset])] = 1.0
        self._start = self.fixed + self._crude_rates()
        twins = {design.twin_column(index): twin for index, twin in design.twins.items()}
        wanted = [index for index, twin in twins.items() if twin.brings_nuisance and design.study.options.invariant]
        # A spline all but spans a smooth twin, and a free term for the little that is left would run wild.
        spline = design.study.options.baseline_hazard == "spline"
        smooth = [index for index in wanted if spline and twins[index].smooth and not design.is_personal(twins[index])]
        wanted = [index for index in wanted if index not in smooth]
        baselines = self._baseline_slots()
        covariates = self._slots(
            list(range(len(design.associations), len(design.associations) + len(design.covariates)))
        )
        passive = self._slots([index for index in twins if index not in wanted])
        order = np.concatenate([baselines, covariates, self._slots(wanted), passive])
        self._likelihood = partial(self._new_likelihood(), level=level)
        self._first_point = self._likelihood(self._start)
        information = self._first_point.information[order][:, order]
        found = independent_columns(information, floor=1e-30, passive=range(len(order) - len(passive), len(order)))
        self.spanned: dict[int, Floats] = {}
        for place, weights in found.dependent.items():
            if order[place] in covariates:
                raise UnfitError(
                    f"'{describe_slot(design, int(order[place]))}' is constant, or repeats other terms or the "
                    "baseline hazard, so its effect cannot be estimated. Leave it out.",
                    "collinear",
                )
            self.spanned[int(order[place])] = np.bincount(order, weights, design.size).astype(float)
        self.free = np.sort(order[found.kept])
        self.centred = [int(slot) for slot in self._slots(smooth) if slot not in self.spanned]
        self.literal = [int(slot) for slot in passive if slot not in self.spanned and slot not in self.centred]
        self._constraints = Constraints.of(self.free, self.fixed, [])
        self._peaks: dict[int, float] = {}

    @cached_property
    def _maximum(self) -> Optimum:
        likelihood = self._constraints.restrict(self._likelihood)
        first = self._constraints.restricted(self._start[self.free], self._first_point)
        score_only = self._constraints.restrict(partial(self._likelihood, with_information=False))
        found = maximise(likelihood, first, tolerance=0.1, max_iter=100, max_change=5.0, score_only=score_only)
        if np.abs(found.step.change).max() > _NOT_SETTLING:
            found = maximise(likelihood, likelihood(found.theta), tolerance=1e-4, max_iter=25, max_change=5.0)
            refuse_runaway(self.design, self.free, found)
        return found

    @property
    def theta(self) -> Floats:
        """The maximum, with every association at 0."""
        return self._constraints.full(self._maximum.theta)

    def peak(self, level: int) -> float:
        """The maximised log-likelihood under the time nodes of one level, so that a ratio to it has no rule in it."""
        if level not in self._peaks:
            likelihood, found = self._new_likelihood(), self._maximum
            near = self._constraints.restricted(found.theta, likelihood(self.theta, level, with_information=False))
            near = replace(near, information=found.point.information)
            exact = self._constraints.restrict(partial(likelihood, level=level))
            self._peaks[level] = maximise(exact, near, tolerance=0.1, max_iter=20).peak
        return self._peaks[level]

    def _new_likelihood(self) -> Likelihood:
        parts = self._schedule.parts
        return Likelihood(Layout(), parts, [measure([], part) for part in parts], self._schedule, self._threads)

    def _slots(self, columns: list[int]) -> Ints:
        slots = [self.design.slot(cause, column) for cause in range(self.design.n_causes) for column in columns]
        return np.array(slots, dtype=np.int64)

    def _baseline_slots(self) -> Ints:
        design = self.design
        rows = enumerate(design.baselines)
        slots = [np.delete(design.baseline_slots(s, c), b.empty or []) for s, row in rows for c, b in enumerate(row)]
        return np.concatenate(slots)

    def _crude_rates(self) -> Floats:
        design, cohort = self.design, self.design.study.cohort
        theta = np.zeros(design.size)
        for stratum, row in enumerate(design.baselines):
            inside = design.study.stratum == stratum
            person_time = (cohort.exit - cohort.entry)[inside].sum()
            for cause, baseline in enumerate(row):
                rate = max(1, np.count_nonzero(design.cause[inside] == cause + 1)) / person_time
                theta[design.baseline_slots(stratum, cause)] = np.log(rate) * baseline.level
        return theta


def describe_slot(design: Design, slot: int) -> str:
    if slot >= design.n_shared:
        return "the baseline hazard"
    index = design.column_of(slot)
    cause = [design.slot(cause, index) for cause in range(design.n_causes)].index(slot)
    return f"{design.study.causes[cause]}: " * (design.n_causes > 1) + design.columns[index].name


def refuse_runaway(design: Design, slots: Ints, found: Optimum) -> None:
    """Refuse a coefficient that keeps moving although the likelihood has stopped. `slots` end the free parameters."""
    change = np.abs(found.step.change[len(found.step.change) - len(slots) :]) * (slots < design.n_shared)
    if change.max() > _NOT_SETTLING:
        raise UnfitError(
            f"'{describe_slot(design, int(slots[change.argmax()]))}' separates those with events from those without, "
            "so its estimate grows without end. Leave it out, or merge its rare categories.",
            "separation",
        )
