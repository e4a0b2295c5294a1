"""Dynamic prediction from a joint model: risks with their standard errors, and forecasts of the markers."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from lagmark.arrays import Flags, Floats
from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError, first_few
from lagmark.formula.syntax import label
from lagmark.models.joint.forecasting.subjects import SHARE_LEVEL, SHARE_POINTS, Subjects
from lagmark.models.joint.likelihood.posterior import latent_values
from lagmark.models.joint.likelihood.resolution import LADDER, TOP_LEVEL
from lagmark.models.joint.model import JointModel
from lagmark.models.joint.specification.design import Design
from lagmark.models.joint.specification.study import model_columns, stated_markers
from lagmark.models.joint.specification.trajectory import response_values
from lagmark.records.forecast import Paths, Risks, Windows, delta_variance
from lagmark.records.result import Result

_UNITS_AT_ONCE = 8_192
_SCORES_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class JointForecaster:
    result: Result
    model: JointModel

    landmark = None
    precision = 1e-5  # of the quadrature
    notes = (
        "Risks are conditional on survival to the landmark and on the results known by then, and are averaged over "
        "what these leave unknown of the subject's trajectory.",
        "The 95% intervals carry the uncertainty of the model's parameters, by the delta method.",
    )

    @property
    def causes(self) -> list[str]:
        return self.model.causes

    @property
    def origin(self) -> float:
        return self.model.start

    def state(self) -> dict[str, Any]:
        return self.model.state()

    @classmethod
    def restore(cls, result: Result, state: dict[str, Any]) -> "JointForecaster":
        """The kernel checks no index, so what it takes from a file is checked here."""
        model = JointModel.restore(state)
        layout, size = model.layout, len(model.theta)
        in_bounds = all(0 <= index < min(layout.n_effects, size) for entry in layout.entries for index in entry)
        if not (in_bounds and model.vcov.shape == (size, size) == model.theta.shape * 2):
            raise ValueError("the parameters do not fit their layout")
        if model.level not in range(TOP_LEVEL + 1):
            raise ValueError("there is no such quadrature rule")
        return cls(result, model)

    def columns(self, cohort: Cohort) -> list[str]:
        formula = self.model.formula_for(cohort)
        return list(model_columns(formula, stated_markers(formula, cohort, self.model.options)))

    def measured(self, cohort: Cohort) -> dict[str, Floats]:
        markers = stated_markers(self.model.formula_for(cohort), cohort, self.model.options)
        constants = copy.deepcopy(self.model.study_constants["markers"])
        return {
            label(marker): response_values(marker, cohort, learnt["response_constants"])
            for marker, learnt in zip(markers, constants, strict=True)
        }

    def batch_size(self, cohort: Cohort, windows: Windows) -> int:
        units, causes = 1 + len(windows.within), len(self.causes)
        if causes > 1:
            units += causes * SHARE_POINTS * (len(windows.within) + LADDER[SHARE_LEVEL].panels)
        return max(1, min(_UNITS_AT_ONCE, _SCORES_AT_ONCE // len(self.model.theta)) // units)

    def risks(self, cohort: Cohort, windows: Windows) -> Risks:
        subjects = self._apply(cohort, windows)
        hazard, gradient = subjects.cumulative_hazard(windows)
        vcov, remarks = self.model.vcov, subjects.remarks(windows)
        if len(self.causes) == 1:
            return Risks(hazard[..., None], np.sqrt(delta_variance(gradient, vcov))[..., None], remarks)
        share, share_gradient = subjects.shares(windows)
        risk, risk_gradient = -np.expm1(-hazard)[..., None], np.exp(-hazard)[..., None] * gradient
        gradient = share[..., None] * risk_gradient[:, :, None] + risk[..., None] * share_gradient
        return Risks.of_incidence(risk * share, delta_variance(gradient, vcov), remarks)

    def paths(self, cohort: Cohort, windows: Windows) -> Paths:
        subjects, model = self._apply(cohort, windows), self.model
        known = subjects.evaluate(np.arange(cohort.n_subjects), windows.landmark)
        time, subject = windows.horizon.ravel(), np.repeat(np.arange(cohort.n_subjects), len(windows.within))
        moments = [
            latent_values(marker, index, model.layout, model.theta, known.mean, known.covariance, time, subject)
            for index, marker in enumerate(subjects.markers)
        ]
        value, _, sd = np.stack(moments, axis=-1).reshape(3, *windows.horizon.shape, -1)
        return Paths(value, sd, subjects.remarks(windows))

    def _apply(self, cohort: Cohort, windows: Windows) -> Subjects:
        cohort, remarks = self._entered(cohort, windows)
        design, markers = self.model.apply(cohort, float(max(windows.horizon.max(), windows.landmark.max())))
        self._require_same_columns(design)
        return Subjects(self.model, design, markers, remarks)

    def _entered(self, cohort: Cohort, windows: Windows) -> tuple[Cohort, dict[str, Flags]]:
        """A model that is conditional on each subject's own entry needs one, by the landmark."""
        if self.model.study_constants["entry"] is not None:
            return cohort, {}
        entry, landmark = cohort.entry, windows.landmark
        if cohort.columns.entry is None and not cohort.delayed_entry:
            entry = np.array(landmark)
            np.minimum.at(entry, cohort.samples.subject, cohort.samples.time)
            remarks = {"no entry= is given, so the subject counts as entering at their first sample": entry <= landmark}
        else:
            late = entry > landmark + windows.tolerance
            remarks = {"the landmark is before entry, so the subject counts as entering then": late}
        return cohort.with_outcome(entry=np.minimum(entry, landmark)), remarks

    def _require_same_columns(self, design: Design) -> None:
        """A column that was text and is now numbers, or the reverse, would meet the wrong coefficients."""
        prefix = f"{self.causes[0]}: " * (len(self.causes) > 1)
        fitted = {effect.name.removeprefix(prefix) for effect in self.result.effects}
        fitted |= {parameter.name for parameter in self.result.parameters}
        trajectories, layout = design.study.trajectories, self.model.layout
        names = [column.name for column in design.written] + [x.name for each in trajectories for x in each.fixed]
        if unknown := [name for name in names if name not in fitted]:
            raise LagmarkError(
                f"The new data give {first_few(unknown)}, which the model has no coefficient for. "
                "Code those columns as in the fit: numbers as numbers, and categories as text."
            )
        sizes = tuple((len(each.random), len(each.fixed)) for each in trajectories)
        if sizes != layout.sizes or layout.size + design.size != len(self.model.theta):
            raise LagmarkError("The new data give other columns than the fit had. Code them as in the fit.")
