"""A joint model fitted to a cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lagmark.arrays import Floats
from lagmark.cohort import Cohort
from lagmark.cohort.steps import Steps
from lagmark.errors import LagmarkError
from lagmark.formula.hazard import HazardFormula, Vocabulary, hazard_formula
from lagmark.formula.parser import parse
from lagmark.formula.syntax import FEATURE, columns_in, mentions, render, with_feature
from lagmark.models.joint.describe import describe
from lagmark.models.joint.design import Design
from lagmark.models.joint.model import JointModel
from lagmark.models.joint.options import JointOptions
from lagmark.models.joint.problem import Problem, Solution
from lagmark.models.joint.study import Study
from lagmark.records.result import Result


@dataclass(frozen=True, eq=False)
class FittedJoint:
    """`cohort` is as the user gave it. `trend` is how θ changed with the lags on the way to this fit."""

    cohort: Cohort
    problem: Problem
    solution: Solution
    result: Result
    trend: Floats | None = None

    @classmethod
    def fit(cls, formula: HazardFormula, cohort: Cohort, options: JointOptions, threads: int) -> "FittedJoint":
        study = Study(formula, cohort, options)
        problem = Problem(Design(study, formula), threads)
        solution = problem.solve(problem.marker_side(study.responses))
        return cls._finished(cohort, problem, solution)

    @classmethod
    def _finished(cls, cohort: Cohort, problem: Problem, solution: Solution, with_test: bool = True) -> "FittedJoint":
        result = describe(problem, solution, with_test)
        problem.schedule.release()
        return cls(cohort, problem, solution, result)

    @property
    def formula(self) -> HazardFormula:
        return self.problem.design.formula

    @cached_property
    def model(self) -> JointModel:
        return JointModel.of(self.problem.design, self.solution)

    def refit(self, formula: HazardFormula, *, alongside: Sequence[HazardFormula] = ()) -> "FittedJoint":
        """A lag never changes whose follow-up a joint model uses, so `alongside` asks for nothing more."""
        old, side, level = self.problem, self.solution.side, self.solution.level
        kept = {name: old.design.learnt[name] for name in ("centres", "scales")}
        problem = Problem(Design(old.design.study, formula, kept), old.threads, level)
        shift = sum(link.lag for link in formula.links) - sum(link.lag for link in self.formula.links)
        if problem.design.baselines == old.design.baselines and np.array_equal(problem.null.free, old.null.free):
            start = self.solution.theta if self.trend is None else self.solution.theta + shift * self.trend
            solution = problem.solve(side, start, quick_level=level)
            if solution.converged:
                trend = (solution.theta - self.solution.theta) / shift if shift else None
                return replace(self._finished(self.cohort, problem, solution, with_test=False), trend=trend)
        return self._solved_afresh(Design(old.design.study, formula))

    def refit_within(self, follow_up: Steps) -> "FittedJoint":
        """The same model on only the follow-up where these steps have a value."""
        return self._solved_afresh(Design(self.problem.design.study, self.formula, only_within=follow_up))

    def refit_on(self, cohort: Cohort) -> "FittedJoint":
        """The same model on other subjects, with every constant learnt again."""
        design = self.problem.design
        return self.fit(design.formula, cohort, design.study.options, self.problem.threads)

    def _solved_afresh(self, design: Design) -> "FittedJoint":
        problem = Problem(design, self.problem.threads)
        return self._finished(self.cohort, problem, problem.solve(self.solution.side), with_test=False)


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
