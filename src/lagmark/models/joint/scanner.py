"""The joint model for one feature after another, with all that they share built once."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from lagmark.arrays import Floats
from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError, UnfitError
from lagmark.formula.hazard import HazardFormula, uses_feature
from lagmark.formula.syntax import FEATURE, label, mentions, with_feature
from lagmark.models.joint.describe import SD_OF, fit_notes
from lagmark.models.joint.fit import FittedJoint, markers_for
from lagmark.models.joint.search.marker_side import MarkerSide
from lagmark.models.joint.search.problem import Problem
from lagmark.models.joint.search.solution import Solution
from lagmark.models.joint.specification.design import Design
from lagmark.models.joint.specification.options import JointOptions, read_options
from lagmark.models.joint.specification.study import Study, model_columns, stated_markers
from lagmark.models.joint.specification.trajectory import response_values
from lagmark.models.joint.wording import conventions
from lagmark.numerics.cores import allocated_cores
from lagmark.records.protocols import FeatureFit

_NOTES = {
    "invalid_values": "the transform is undefined or infinite for some samples",
    "no_subject_variance": "no subject-level variance, so the association is not identified",
}


class JointScanner:
    """Each row comes from the steps that a single fit takes. The options are those of `lagmark.joint`."""

    block_size = 8

    def __init__(
        self,
        formulas: Sequence[HazardFormula],
        cohort: Cohort,
        *,
        markers: Sequence[str] | str | None = None,
        baseline_hazard: str | None = None,
        knots: Sequence[float | str] | None = None,
        origin: float | str | None = None,
        washout: float | str | None = None,
        invariant: bool | None = None,
        covariance: str | None = None,
        robust: bool | None = None,
        cause: str | None = None,
    ) -> None:
        baseline = {"baseline_hazard": baseline_hazard, "knots": knots, "origin": origin, "invariant": invariant}
        options = read_options(
            cohort, markers=markers, washout=washout, covariance=covariance, robust=robust, cause=cause, **baseline
        )
        self.columns = list(model_columns(formulas[0], stated_markers(formulas[0], cohort, options)))
        self._prepare(list(formulas), cohort.without_features(self.columns), options)

    def _prepare(self, formulas: list[HazardFormula], cohort: Cohort, options: JointOptions) -> None:
        self._formulas, self._cohort, self._options = formulas, cohort, options
        if any(link.kind == "observed" and mentions(link.marker, FEATURE) for link in formulas[0].links):
            raise LagmarkError("A joint scan reads each feature's trajectory. For observed(feature), use model='cox'.")
        self._study = Study(formulas[0], cohort, options)
        self._rows = np.flatnonzero(self._study.complete[cohort.samples.subject])
        self._problems = [Problem(Design(self._study, formula)) for formula in formulas]
        self._scanned = [
            index for index, each in enumerate(self._study.trajectories) if mentions(each.formula.response, FEATURE)
        ]
        if len(self._scanned) > 1:
            raise LagmarkError("In a joint scan, every link must read the same transform of `feature`.")
        for problem in self._problems:
            problem.null.peak(1)  # Faults of the adjusters show now, once, and threads find the shared work done.

    def __getstate__(self) -> dict[str, Any]:
        return {"columns": self.columns, "prepare": (self._formulas, self._cohort, self._options)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.columns = state["columns"]
        self._prepare(*state["prepare"])

    @property
    def conventions(self) -> dict[str, str]:
        stated = conventions(self._problems[0].design, self._formulas)
        stated["Markers"] = f"The mixed models are {'; '.join(t.formula.text for t in self._study.trajectories)}."
        if self._study.stated[self._study.trajectories[self._scanned[0]].formula.response] is None:
            stated["Markers"] += " A feature whose own samples cannot bear this mean has a smaller one."
        stated["Standard deviation"] = f"Effects per standard deviation use that of {SD_OF}."
        return stated

    @property
    def resolved(self) -> dict[str, Any]:
        options = asdict(self._options) | {"robust": self._study.errors}
        return {"options": options, "markers": [each.formula.text for each in self._study.trajectories]}

    @property
    def causes(self) -> list[str]:
        return self._study.causes

    def fit_block(self, names: Sequence[str], values: Floats) -> list[list[FeatureFit]]:
        cohort = self._study.cohort.with_features(
            names, values if self._study.complete.all() else values[:, self._rows]
        )
        return [self._fit_feature(cohort, name) for name in names]

    def fit_one(self, cohort: Cohort, name: str, formula_index: int) -> FittedJoint:
        formula = self._formulas[formula_index].with_features([name])
        return FittedJoint.fit(formula, cohort, markers_for(self._options, [name]), allocated_cores())

    def _fit_feature(self, cohort: Cohort, name: str) -> list[FeatureFit]:
        try:
            problems, responses = self._problems_for(cohort, name)
            side = problems[0].marker_side(responses)
        except UnfitError as fault:
            return [_refused(fault)] * len(self._problems) * len(self.causes)
        return [row for problem in problems for row in self._rows_of(problem, side)]

    def _problems_for(self, cohort: Cohort, name: str) -> tuple[list[Problem], list[Floats]]:
        trajectory = self._study.trajectories[self._scanned[0]]
        values = response_values(with_feature(trajectory.formula.response, name), cohort, {})[trajectory.rows]
        if name in self.columns or not self._study.serves(self._scanned[0], ~np.isnan(values)):
            formulas = [formula.with_features([name]) for formula in self._formulas]
            if name in self.columns and len(set(formulas[0].terms)) < len(formulas[0].terms):
                raise UnfitError("the feature is also an adjuster", "collinear")
            study = Study(formulas[0], cohort, markers_for(self._options, [name]))
            return [Problem(Design(study, formula)) for formula in formulas], study.responses
        responses = list(self._study.responses)
        responses[self._scanned[0]] = values
        return self._problems, responses

    def _rows_of(self, problem: Problem, side: MarkerSide) -> list[FeatureFit]:
        """All the causes are fitted together, and each is tested on its own."""
        try:
            solution = problem.solve(side)
            notes = " ".join(fit_notes(problem, solution))
            return [self._row(problem, solution, cause, notes) for cause in range(len(self.causes))]
        except UnfitError as fault:
            return [_refused(fault)] * len(self.causes)

    def _row(self, problem: Problem, solution: Solution, cause: int, notes: str) -> FeatureFit:
        design, side = problem.design, solution.side
        scanned = [index for index in range(len(design.associations)) if self._is_scanned(index)]
        first, mixed = scanned[0], side.mixed[design.marker_of(scanned[0])]
        counts: dict[str, Any] = {"n_samples": mixed.n_samples, "n_subjects": design.study.cohort.n_subjects}
        counts["n_events"] = int(np.count_nonzero(design.cause == cause + 1))
        held = [design.slot(cause, index) for index in scanned]
        chisq = problem.likelihood_ratio(solution, held) if solution.converged else None
        if chisq is None:
            return FeatureFit("not_converged", "the fit or its quadrature did not settle", **counts)
        tested, unit = [side.layout.size + slot for slot in held], design.scales[first] * mixed.marker.scale
        return FeatureFit(
            "ok",
            notes,
            float(solution.theta[tested[0]] / unit),
            float(np.sqrt(solution.vcov[tested[0], tested[0]]) / unit),
            solution.link_deviation(design, first),
            chisq,
            len(scanned),
            **counts,
        )

    def _is_scanned(self, association: int) -> bool:
        link = self._problems[0].design.associations[association].link
        return link is not None and uses_feature((link,))


def _refused(fault: UnfitError) -> FeatureFit:
    return FeatureFit(fault.status, _NOTES.get(fault.status, str(fault).replace(label(FEATURE), "the feature", 1)))
