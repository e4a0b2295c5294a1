"""A joint model fitted to a cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.cohort import Cohort
from lagmark.cohort.coverage import Coverage
from lagmark.cohort.steps import Steps
from lagmark.errors import LagmarkError
from lagmark.formula.hazard import HazardFormula, Vocabulary, hazard_formula
from lagmark.formula.links import Link
from lagmark.formula.parser import parse
from lagmark.formula.syntax import FEATURE, Call, Node, columns_in, mentions, render, with_feature
from lagmark.formula.terms import expand
from lagmark.models.joint.describe import describe, describe_briefly, marker_coverage, reported_effects
from lagmark.models.joint.diagnostics.hazard import Hazard
from lagmark.models.joint.diagnostics.subjects import Posterior
from lagmark.models.joint.model import JointModel
from lagmark.models.joint.search.problem import Problem
from lagmark.models.joint.search.random_part import with_best_random_part
from lagmark.models.joint.search.solution import Solution
from lagmark.models.joint.specification.design import Design
from lagmark.models.joint.specification.options import JointOptions
from lagmark.models.joint.specification.study import Study
from lagmark.numerics.blas import one_blas_thread
from lagmark.records.protocols import SubjectTerms
from lagmark.records.result import Result


@dataclass(frozen=True, eq=False)
class FittedJoint:
    """`given` is the cohort as the user gave it. `path` holds θ by total lag, from the refits that led here."""

    given: Cohort
    problem: Problem
    solution: Solution
    result: Result
    path: Mapping[float, Floats] = field(default_factory=dict)

    @classmethod
    @one_blas_thread()
    def fit(
        cls, formula: HazardFormula, cohort: Cohort, options: JointOptions, threads: int, screens: bool = True
    ) -> "FittedJoint":
        """`screens` says whether a marker must first show that subjects differ in it."""
        study = Study(formula, cohort, options)
        problem = Problem(Design(study, formula), threads)
        solution = problem.solve(problem.marker_side(study.responses, screens))
        return cls._finished(cohort, problem, solution)

    @classmethod
    def _finished(cls, cohort: Cohort, problem: Problem, solution: Solution, in_full: bool = True) -> "FittedJoint":
        result = describe(problem, solution) if in_full else describe_briefly(problem, solution)
        problem.schedule.release()
        return cls(cohort, problem, solution, result)

    def __reduce__(self) -> tuple[Any, ...]:
        """A design holds closures, so a pickled fit is its data, and is fitted again on arrival."""
        return self.fit, (self.formula, self.given, self.problem.design.study.options, self.problem.threads)

    @property
    def formula(self) -> HazardFormula:
        return self.problem.design.formula

    @property
    def cohort(self) -> Cohort:
        """The subjects that the fit used."""
        return self.problem.design.study.cohort

    @cached_property
    def model(self) -> JointModel:
        return JointModel.of(self.problem.design, self.solution)

    @cached_property
    def posterior(self) -> Posterior:
        posterior = Posterior.of(self.problem, self.solution)
        self.problem.schedule.release()
        return posterior

    @cached_property
    def hazard(self) -> Hazard:
        return Hazard(self.problem, self.solution)

    @one_blas_thread()
    def refit(self, formula: HazardFormula, *, alongside: Sequence[HazardFormula] = ()) -> "FittedJoint":
        """A lag never changes whose follow-up a joint model uses, so `alongside` asks for nothing more."""
        old, side, level = self.problem, self.solution.side, self.solution.level
        kept = {name: old.design.learnt[name] for name in ("centres", "scales")}
        problem = Problem(Design(old.design.study, formula, kept), old.threads, level)
        if problem.design.baselines == old.design.baselines and np.array_equal(problem.null.free, old.null.free):
            path = {**self.path, _total_lag(self.formula): self.solution.theta}
            solution = problem.solve(side, _foretold(path, _total_lag(formula)), quick_level=level)
            if solution.converged:
                return replace(self._finished(self.given, problem, solution, in_full=False), path=path)
        return self._solved_afresh(Design(old.design.study, formula))

    @one_blas_thread()
    def refit_within(self, follow_up: Sequence[Steps]) -> "FittedJoint":
        return self._solved_afresh(Design(self.problem.design.study, self.formula, only_within=follow_up))

    @one_blas_thread()
    def for_lag_profile(self, links: Sequence[Link]) -> "FittedJoint":
        study = self.problem.design.study
        for marker in dict.fromkeys(link.marker for link in links if link.kind != "observed"):
            if study.stated[marker] is None:
                study = with_best_random_part(study, self.solution.side, study.marker_index(marker))
        if study is self.problem.design.study:
            return self
        problem = Problem(Design(study, self.formula), self.problem.threads)
        return self._finished(self.given, problem, problem.solve(problem.marker_side(study.responses)))

    def refit_on(self, cohort: Cohort) -> "FittedJoint":
        """The same model on other subjects, with every constant learnt again.

        That subjects differ in the markers was decided on all the data, and a fold's weaker evidence does not undo it.
        """
        design = self.problem.design
        return self.fit(design.formula, cohort, design.study.options, self.problem.threads, screens=False)

    def _solved_afresh(self, design: Design) -> "FittedJoint":
        problem = Problem(design, self.problem.threads)
        return self._finished(self.given, problem, problem.solve(self.solution.side), in_full=False)

    def events(self) -> tuple[Ints, Floats]:
        subject = np.flatnonzero(self.problem.design.cause)
        return subject, self.cohort.exit[subject]

    def coverage(self, link: Link) -> Coverage:
        return marker_coverage(self.problem.design.study, _latent(link))

    def latent_sd(self, link: Link, subject: Ints, time: Floats) -> Floats:
        return self.posterior.latent(self.problem.design.study.marker_index(link.marker), subject, time)[2]

    def terms_at(self, subject: Ints, time: Floats) -> SubjectTerms:
        design = self.problem.design
        values, variance = self.hazard.columns(self.posterior, subject, time)
        values[~design.at_risk(time, subject)] = np.nan
        offset = values[:, [column.offset for column in design.columns]].sum(axis=1)
        return SubjectTerms(values[:, self._effect_columns], offset, design.study.stratum[subject], variance)

    def time_breaks(self) -> tuple[float, float, Sequence[float]]:
        time = self.events()[1]
        return float(time.min()), float(time.max()), self.problem.design.kinks().tolist()

    def time_profiles(self, time: Floats) -> list[tuple[str, Floats | None]]:
        return [self.problem.design.columns[index].time_profile(time) for index in self._effect_columns]

    @cached_property
    def _effect_columns(self) -> list[int]:
        return [self.problem.design.column_of(slot) for slot, _ in reported_effects(self.problem, self.solution)]


def with_common_means(fits: Sequence[FittedJoint]) -> list[FittedJoint]:
    """The fits with the covariates of all their hazards in each default marker model, if their cohorts have them."""
    parts = (
        tuple(dict.fromkeys(each for fit in fits for each in getattr(fit.formula, part)))
        for part in ("terms", "strata", "offsets")
    )
    union, common = HazardFormula(*parts), []
    for fit in fits:
        study = fit.problem.design.study
        markers = fit.result.markers
        if all(name in fit.given.column_names for name in union.columns):
            markers = tuple(study.markers_beside(union))
        if set(map(_terms, markers)) == set(map(_terms, fit.result.markers)):
            common.append(fit)
        else:
            common.append(fit.fit(fit.formula, fit.given, replace(study.options, markers=markers), fit.problem.threads))
    return common


def _terms(marker: str) -> frozenset[frozenset[Node]]:
    """With the response as one more, so that the order of the covariates does not matter."""
    response, right = cast(Call, parse(marker)).arguments
    return frozenset(map(frozenset, [(response,), *expand(right, ())[0]]))


def _latent(link: Link) -> Link:
    if link.kind == "observed":
        raise LagmarkError(f"{link.name} reads no trajectory. Name a link that does.")
    return link


def _total_lag(formula: HazardFormula) -> float:
    return sum(link.lag for link in formula.links)


def _foretold(path: Mapping[float, Floats], lag: float) -> Floats:
    """θ at a new lag, by the polynomial through up to three nearby fits that are not crowded together."""
    near: list[float] = []
    for known in sorted(path, key=lambda known: abs(known - lag)):
        if len(near) < 3 and all(abs(known - other) > 0.25 * abs(known - lag) for other in near):
            near.append(known)
    weights = [np.prod([(lag - other) / (known - other) for other in near if other != known]) for known in near]
    return np.array(weights) @ np.array([path[known] for known in near])


def read_formula(text: str, cohort: Cohort) -> HazardFormula:
    if not isinstance(cohort, Cohort):
        raise LagmarkError(f"A joint model needs a Cohort, not {type(cohort).__name__}: lm.Cohort(subjects, assays).")
    formula = hazard_formula(text, Vocabulary.of(cohort))
    if formula.outcome:
        raise LagmarkError("A cohort knows its outcome, so its formula has no 'Surv(...) ~'.")
    return formula


def marker_columns(options: JointOptions) -> list[str]:
    return [name for text in options.markers for name in columns_in(parse(text))]


def markers_for(options: JointOptions, features: Sequence[str]) -> JointOptions:
    """Repeat each marker formula that holds `feature`, once for each feature."""
    nodes = [parse(text) for text in options.markers]
    named = [with_feature(node, name) for node in nodes for name in (features if mentions(node, FEATURE) else [""])]
    return replace(options, markers=tuple(map(render, named)))
