"""Fits a joint model: the markers alone, the hazard alone, and then both."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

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
from lagmark.models.joint.search.marker_side import MarkerSide
from lagmark.models.joint.search.null import NullHazard, describe_slot
from lagmark.models.joint.search.restarts import other_starts
from lagmark.models.joint.search.sandwich import influence, null_design_effect, widened
from lagmark.models.joint.specification.design import Design
from lagmark.numerics.newton import Point
from lagmark.records.protocols import design_effect


@dataclass(frozen=True, eq=False)
class Solution:
    """θ and its covariance in the kernel's terms; `loglik` is of the markers as measured."""

    side: MarkerSide
    theta: Floats
    vcov: Floats
    model_vcov: Floats  # the inverse information, which `vcov` is unless errors are robust
    sandwich: Floats  # of the associations, where `vcov` takes the larger of the two
    null_design_effect: float  # of the held associations or, with none, of all; infinite where it is not used
    loglik: float
    n_parameters: int
    level: int
    passes: int
    converged: bool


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

    def marker_side(self, responses: Sequence[Floats]) -> MarkerSide:
        return MarkerSide.fit(self.design, responses, self.schedule.parts, self.threads)

    def solve(
        self, side: MarkerSide, start: Floats | None = None, quick_level: int | None = None, held: Sequence[int] = ()
    ) -> Solution:
        """From `start`, or else from the separate fits, with the associations in `held` at 0.

        With `quick_level`, that rule is taken as good enough.
        """
        errors, everything = self.design.study.errors, side.layout.size + np.arange(self.n_associations)
        alphas, tested = np.delete(everything, held), everything[list(held)] if held else everything
        likelihood, constraints = side.likelihood(self.schedule, errors == "larger"), self._constraints(side, alphas)
        associations = Associations.of(self.design, side, held)

        def objective(values: Floats, level: int) -> Point:
            return associations.penalised(constraints.restrict(partial(likelihood, level=level))(values))

        def at_null(point: Point, level: int) -> float:
            free = self._constraints(side, everything)
            return null_design_effect(side, likelihood, free, tested, constraints.full(point.theta), level)

        climb, null_effect = Climb(objective, likelihood.n_points, associations), np.inf
        apart, count = (
            np.concatenate([side.start, self.null.theta])[constraints.free],
            self.design.study.cohort.n_subjects,
        )
        values = apart if start is None else start[constraints.free]
        if quick_level is None:
            first = objective(values, 0)
            null_effect = at_null(first, 0) if errors == "larger" and start is None else null_effect
            summit = climb.checked(first, count)
        else:
            summit = climb.quick(values, quick_level)
        summit = climb.highest(summit, other_starts(side, associations, apart, summit.optimum), count)
        null_effect = at_null(summit.optimum.point, summit.level) if errors == "larger" and held else null_effect
        if not summit.checked and associations.run_away(summit.optimum.theta):
            self._refuse_runaway(alphas[associations.strongest(summit.optimum.theta)] - side.layout.size)
        self._check_identified(summit, constraints, side.layout)
        theta = constraints.full(summit.optimum.theta)
        model_vcov: Floats = constraints.embedding @ summit.optimum.step.inverse @ constraints.embedding.T
        vcov, sandwich = model_vcov, model_vcov[alphas][:, alphas]
        if errors == "sandwich" and summit.optimum.point.finite:
            influences = influence(side, likelihood, theta, summit.level, vcov)
            vcov = influences.T @ influences
        elif errors == "larger" and len(alphas) and summit.optimum.point.finite:
            evaluated = constraints.full(summit.optimum.point.theta)
            influences = influence(side, likelihood, evaluated, summit.level, vcov[:, alphas])
            vcov, sandwich = widened(vcov, alphas, influences), influences.T @ influences
        loglik = summit.optimum.peak + associations.penalty(summit.optimum.theta) - side.log_jacobian
        converged = summit.checked and summit.optimum.converged
        sizes = len(constraints.free), summit.level, likelihood.passes
        return Solution(side, theta, vcov, model_vcov, sandwich, null_effect, loglik, *sizes, converged)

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
