"""Fits a joint model: the markers alone, the hazard alone, and then both."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.errors import UnfitError
from lagmark.models.joint.associations import Associations
from lagmark.models.joint.climb import Climb, Summit
from lagmark.models.joint.constraints import Constraints
from lagmark.models.joint.covariance import SMALLER_MODELS, starting_markers
from lagmark.models.joint.design import Design
from lagmark.models.joint.factors import TimedValues, steady_values
from lagmark.models.joint.kernel.tables import Measurements
from lagmark.models.joint.layout import Layout
from lagmark.models.joint.likelihood import Likelihood
from lagmark.models.joint.measurements import Marker, measure, refuse_repeats, remainder_rows
from lagmark.models.joint.mixed import MixedFit, fit_mixed, maximise_mixed
from lagmark.models.joint.null import NullHazard, describe_slot
from lagmark.models.joint.schedule import Schedule, observed_parts
from lagmark.models.joint.timeline import Part
from lagmark.numerics.newton import Point


@dataclass(frozen=True, eq=False)
class MarkerSide:
    """The markers' data and separate fits. It serves every lag."""

    mixed: list[MixedFit]
    layout: Layout
    start: Floats
    measurements: list[Measurements]

    @property
    def markers(self) -> list[Marker]:
        return [each.marker for each in self.mixed]

    def likelihood(self, parts: Sequence[Part], schedule: Schedule | None, threads: int) -> Likelihood:
        remainders = [each.remainder for each in self.mixed]
        return Likelihood(self.layout, parts, self.measurements, schedule, threads, remainders)


@dataclass(frozen=True, eq=False)
class Solution:
    """θ and its covariance in the kernel's terms; `loglik` is of the markers as measured."""

    side: MarkerSide
    theta: Floats
    vcov: Floats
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
        study, parts = self.design.study, self.schedule.parts
        markers = [Marker.learn(*pair) for pair in zip(study.trajectories, responses, strict=True)]
        refuse_repeats(markers)
        changing = {link.marker for link in self.design.readers if link.kind in ("slope", "change")}
        mixed = [fit_mixed(each, parts, self.threads, each.trajectory.formula.response in changing) for each in markers]
        layout, start = starting_markers(mixed, parts, study.options)
        measurements = mixed[0].measurements if len(mixed) == 1 else [measure(markers, part) for part in parts]
        return MarkerSide(mixed, layout, start, measurements)

    def likelihood(self, side: MarkerSide) -> Likelihood:
        return side.likelihood(self.schedule.parts, self.schedule, self.threads)

    def solve(
        self, side: MarkerSide, start: Floats | None = None, quick_level: int | None = None, held: Sequence[int] = ()
    ) -> Solution:
        """From `start`, or else from the separate fits, with the associations in `held` at 0.

        With `quick_level`, that rule is taken as good enough.
        """
        alphas = side.layout.size + np.delete(np.arange(self.n_associations), held)
        likelihood, constraints = self.likelihood(side), self._constraints(side, alphas)
        covariance = np.delete(np.delete(self._column_covariance(side), held, 0), held, 1)
        associations = Associations(
            side.layout.size + np.arange(len(alphas)), covariance, self.design.study.options.ridge
        )

        def objective(values: Floats, level: int) -> Point:
            point = constraints.restrict(partial(likelihood, level=level))(values)
            return associations.penalised(point)

        start = (np.concatenate([side.start, self.null.theta]) if start is None else start)[constraints.free]
        climb = Climb(objective, likelihood.n_points, associations)
        if quick_level is None:
            summit = climb.checked(start, self.design.study.cohort.n_subjects)
        else:
            summit = climb.quick(start, quick_level)
        if not summit.checked and associations.run_away(summit.optimum.theta):
            self._refuse_runaway(alphas[associations.strongest(summit.optimum.theta)] - side.layout.size)
        self._check_identified(summit, constraints, side.layout)
        theta = constraints.full(summit.optimum.theta)
        vcov = constraints.embedding @ summit.optimum.step.inverse @ constraints.embedding.T
        if self.design.study.options.robust:
            vcov = vcov @ self._score_products(side, theta, summit.level) @ vcov
        loglik = summit.optimum.peak + associations.penalty(summit.optimum.theta) - _standardisation(side)
        converged = summit.checked and summit.optimum.converged
        return Solution(side, theta, vcov, loglik, len(constraints.free), summit.level, likelihood.passes, converged)

    def association_chisq(self, solution: Solution) -> float:
        """Twice the gain over the markers and the hazard fitted apart."""
        side = solution.side
        if side.layout == Layout.independent(self.design.study.trajectories):
            markers = sum(each.loglik for each in side.mixed)
        else:
            sampled = [part for part in self.schedule.parts if part.sign > 0]
            together = side.likelihood(sampled, None, self.threads)
            markers = maximise_mixed(together, solution.theta[: side.layout.size]).peak
        return max(0.0, 2 * (solution.loglik + _standardisation(side) - markers - self.null.peak(solution.level)))

    def twin_ratios(self, markers: Sequence[Marker]) -> Iterator[tuple[int, int, float]]:
        """(twin's slot, α's slot, ratio): the kernel's marker is centred, and ratio × α on the twin undoes that."""
        design = self.design
        for index in design.twins:
            twin, marker = design.twin_column(index), markers[self.marker_of(index)]
            ratio = marker.centre / marker.scale * design.scales[twin] / design.scales[index]
            yield from (
                (design.slot(cause, twin), design.slot(cause, index), ratio) for cause in range(design.n_causes)
            )

    def _constraints(self, side: MarkerSide, alphas: Ints) -> Constraints:
        first, ratios = side.layout.size, self.twin_ratios(side.markers) if self.null.literal else ()
        ties = [(first + twin, first + alpha, ratio) for twin, alpha, ratio in ratios if twin in self.null.literal]
        free = np.concatenate([np.arange(first), alphas, first + self.null.free])
        return Constraints.of(free, np.concatenate([np.zeros(first), self.null.fixed]), ties)

    def marker_of(self, association: int) -> int:
        link = self.design.associations[association].link
        assert link is not None
        return self.design.study.marker_index(link.marker)

    def natural_deviations(self, solution: Solution) -> Floats:
        """Each association's link's standard deviation between subjects."""
        side = solution.side
        scales = [side.markers[self.marker_of(index)].scale for index in range(len(self.design.associations))]
        return np.linalg.norm(self._loadings(side.layout, solution.theta), axis=(1, 2)) * scales

    def _loadings(self, layout: Layout, theta: Floats) -> Floats:
        """How ξ moves each link of a standardised marker at the probe: (associations, events, K)."""
        factor, readings = layout.factor(theta), enumerate(self.design.random_readings)
        return np.array([each.T @ factor[layout.effects(self.marker_of(index))] for index, each in readings])

    def _column_covariance(self, side: MarkerSide) -> Floats:
        """Between subjects, of the kernel's column for each α, by the separate fits."""
        design, timed = self.design, TimedValues(*self.design.probe)
        loadings = self._loadings(side.layout, side.start)
        for row, column, scale in zip(loadings, design.associations, design.scales, strict=False):
            steady = steady_values(column.others.part("steady"), design.study.cohort.n_subjects)[timed.subject]
            row *= (steady * timed(column.others.part("timed")) / scale)[:, None]
        return np.kron(np.eye(design.n_causes), np.tensordot(loadings, loadings, axes=((1, 2), (1, 2))))

    def _score_products(self, side: MarkerSide, theta: Floats, level: int) -> Floats:
        scores = np.zeros((self.design.study.cohort.n_subjects, len(theta)))
        for units in self.likelihood(side).by_unit(theta, level):
            scores[units.part.subject[:, None], units.slots] += units.part.sign * units.scores
        for index, marker in enumerate(side.markers):
            betas, log_sigma = side.layout.betas(index), side.layout.log_sigma(index)
            rows = remainder_rows(marker, marker.trajectory.design) * np.exp(-theta[log_sigma])
            rows[:, -1] -= rows[:, :-1] @ theta[betas]
            scores[:, np.r_[betas, log_sigma]] += marker.trajectory.by_subject(rows * rows[:, -1:])
        return scores.T @ scores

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
        raise UnfitError(
            f"'{describe_slot(self.design, slot)}' separates those with events from those without, so its estimate "
            "grows without end. Try ridge=, or fewer terms.",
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


def _standardisation(side: MarkerSide) -> float:
    """The log Jacobian between the markers as measured and as standardised."""
    return float(sum(each.n_samples * np.log(each.marker.scale) for each in side.mixed))
