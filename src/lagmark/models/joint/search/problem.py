"""Fits a joint model: the markers alone, the hazard alone, and then both."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.errors import UnfitError
from lagmark.models.joint.likelihood.layout import Layout
from lagmark.models.joint.likelihood.measurements import Marker
from lagmark.models.joint.likelihood.schedule import Schedule, observed_parts
from lagmark.models.joint.search.associations import Associations
from lagmark.models.joint.search.climb import Climb, Summit
from lagmark.models.joint.search.constraints import Constraints
from lagmark.models.joint.search.covariance import SMALLER_MODELS
from lagmark.models.joint.search.first_step import first_step
from lagmark.models.joint.search.marker_side import MarkerSide
from lagmark.models.joint.search.null import NullHazard, describe_slot
from lagmark.models.joint.search.restarts import other_starts
from lagmark.models.joint.search.sandwich import null_design_effect
from lagmark.models.joint.search.solution import Solution
from lagmark.models.joint.specification.design import Design
from lagmark.numerics.newton import Point
from lagmark.records.protocols import design_effect


class Problem:
    """A design prepared for fitting. Nothing in it depends on the markers' values, so threads may share it."""

    def __init__(self, design: Design, threads: int = 1, first_level: int = 0) -> None:
        self.design, self.threads, self._first_level = design, threads, first_level
        self.n_associations = design.n_causes * len(design.associations)
        self._check_size()
        self.schedule = Schedule(design, observed_parts(design))

    @cached_property
    def null(self) -> NullHazard:
        return NullHazard(self.schedule, self.threads, self._first_level)

    def marker_side(self, responses: Sequence[Floats], screens: bool = True) -> MarkerSide:
        return MarkerSide.fit(self.design, responses, self.schedule.parts, self.threads, screens)

    def solve(
        self, side: MarkerSide, start: Floats | None = None, quick_level: int | None = None, held: Sequence[int] = ()
    ) -> Solution:
        """From `start`, or else from the separate fits, with the associations in `held` at 0.

        With `quick_level`, that rule is taken as good enough.
        """
        everything, count = side.layout.size + np.arange(self.n_associations), self.design.study.cohort.n_subjects
        alphas, errors = np.delete(everything, held), self.design.study.errors
        likelihood, constraints = side.likelihood(self.schedule, keeps_units=True), self._constraints(side, alphas)
        associations = Associations.of(self.design, side, held)

        def objective(values: Floats, level: int, with_information: bool = True) -> Point:
            point = likelihood(constraints.full(values), level, with_information)
            return associations.penalised(constraints.restricted(values, point))

        def effect_at_null(tested: Ints, point: Point, level: int) -> float:
            if errors != "larger":
                return np.inf
            free, theta = self._constraints(side, everything), constraints.full(point.theta)
            return null_design_effect(side, likelihood, free, tested, theta, level)

        climb, level = Climb(objective, likelihood.n_points, associations), quick_level or 0
        apart, null_effect, stride = np.concatenate([side.start, self.null.theta])[constraints.free], np.inf, 0.0
        if start is None or not (first := objective(start[constraints.free], level)).finite:
            first = objective(apart, level)
            null_effect = effect_at_null(everything, first, level)
            step = first_step(self.design, constraints, associations, first)
            if step and (further := objective(step[0], level)).finite and further.loglik > first.loglik:
                first, stride = further, step[1]
        summit = climb.checked(first, count, stride) if quick_level is None else climb.quick(first, level)
        summit = climb.highest(summit, other_starts(side, associations, apart, summit.optimum), count)
        if not summit.checked and associations.run_away(summit.optimum.theta):
            self._refuse_runaway(alphas[associations.strongest(summit.optimum.theta)] - side.layout.size)
        self._check_identified(summit, constraints, side.layout)
        if held:
            null_effect = effect_at_null(everything[list(held)], summit.optimum.point, summit.level)
        return Solution.at(summit, side, likelihood, constraints, associations, errors, null_effect)

    def likelihood_ratio(self, solution: Solution, tested: Sequence[int]) -> float | None:
        """Against these associations at 0, over its design effect; None if that fit does not converge.

        With a skewed marker the sandwich can be far too small, at the maximum or at the null, but not at both. So a
        design effect below the standard error's own counts only as far as it holds at both.
        """
        side, null_effect = solution.side, solution.null_design_effect
        if len(tested) == self.n_associations:
            gain = solution.loglik + side.log_jacobian - side.peak(solution.theta) - self.null.peak(solution.level)
        else:
            without = self.solve(side, solution.theta, held=tested)
            if not without.converged:
                return None
            gain, null_effect = solution.loglik - without.loglik, without.null_design_effect
        alphas = slice(side.layout.size, side.layout.size + self.n_associations)
        model = solution.model_vcov[alphas, alphas]
        reported, at_maximum = (
            design_effect(model, each, tested) for each in (solution.vcov[alphas, alphas], solution.sandwich)
        )
        return max(0.0, 2 * gain) / min(reported, max(at_maximum, null_effect))

    def twin_ratios(self, markers: Sequence[Marker]) -> Iterator[tuple[int, int, float]]:
        """(twin's slot, α's slot, ratio): the kernel's marker is centred, and ratio × α on the twin undoes that."""
        design = self.design
        for index in design.twins:
            twin, marker = design.twin_column(index), markers[design.marker_of(index)]
            ratio = marker.centre / marker.scale * design.scales[twin] / design.scales[index]
            yield from (
                (design.slot(cause, twin), design.slot(cause, index), ratio) for cause in range(design.n_causes)
            )

    def _constraints(self, side: MarkerSide, alphas: Ints) -> Constraints:
        first, ratios = side.layout.size, self.twin_ratios(side.markers) if self.null.literal else ()
        ties = [(first + twin, first + alpha, ratio) for twin, alpha, ratio in ratios if twin in self.null.literal]
        free = np.concatenate([np.arange(first), alphas, first + self.null.free])
        return Constraints.of(free, np.concatenate([np.zeros(first), self.null.fixed]), ties)

    def _check_size(self) -> None:
        design = self.design
        unpenalised = len(design.covariates) + (0 if design.study.options.ridge else len(design.associations))
        for cause, name in enumerate(design.study.causes):
            if (events := np.count_nonzero(design.cause == cause + 1)) <= unpenalised:
                raise UnfitError(
                    f"The hazard of '{name}' has {unpenalised} coefficients and only {events} event(s). "
                    "Use fewer terms, or shrink the associations with ridge=.",
                    "too_few_events",
                )

    def _refuse_runaway(self, slot: int) -> None:
        link = self.design.columns[self.design.column_of(slot)].link
        of_change = link is not None and link.reads_change
        raise UnfitError(
            f"'{describe_slot(self.design, slot)}' separates those with events from those without, "
            + "or subjects differ too little in it, " * of_change
            + f"so its estimate grows without end. Try {'adding value(), ' * of_change}ridge=, or fewer terms.",
            "separation",
        )

    def _check_identified(self, summit: Summit, constraints: Constraints, layout: Layout) -> None:
        found = summit.optimum
        slots: Ints = constraints.free - layout.size
        reported = (slots >= 0) & (slots < self.design.n_shared)
        lost = reported & (np.einsum("ij,ji->i", found.step.inverse, found.point.information) < 0.999)
        if found.converged and found.step.concave and lost.any():
            mend = SMALLER_MODELS if len(layout.sizes) > 1 else "Leave it out, or give the marker more random effects."
            name = describe_slot(self.design, int(slots[np.flatnonzero(lost)[-1]]))
            raise UnfitError(f"'{name}' repeats other terms, so its effect cannot be estimated. {mend}", "collinear")
