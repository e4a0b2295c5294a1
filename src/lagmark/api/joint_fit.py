"""A fitted joint model, with its diagnostics."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from lagmark.api.fit import Fit
from lagmark.api.links import StudiesLinks, plots
from lagmark.api.predict_joint import JointPredicts
from lagmark.cohort import Cohort
from lagmark.cohort.auditing.notes import audit_notes
from lagmark.errors import require_choice
from lagmark.models.joint.diagnostics import outcomes, subjects
from lagmark.models.joint.diagnostics.pictures import subject_panels
from lagmark.models.joint.fit import FittedJoint
from lagmark.models.joint.model import JointModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESIDUALS = ("martingale", "cox_snell", "subject", "marginal")
_OF_COX = {
    "ph_test": "add a product such as value(m):log(time), and see coefficient_curve() and lm.compare()",
    "risk_set": "see trajectories() and hazard_ratio()",
    "concordance": "see accuracy()",
    "survival_curve": "see predict()",
}


class JointFit(JointPredicts, StudiesLinks, Fit):
    """A fitted joint model. What it says of a subject is given all their samples and their outcome."""

    fitted: FittedJoint

    def __init__(self, fitted: FittedJoint) -> None:
        super().__init__(fitted.result)
        self.fitted = fitted

    @property
    def cohort(self) -> Cohort:
        """The cohort that was fitted."""
        return self.fitted.given

    @property
    def model(self) -> JointModel:
        """The model without its data."""
        return self.fitted.model

    if not TYPE_CHECKING:  # A type checker would take any name for an attribute.

        def __getattr__(self, name: str) -> Any:
            if name in _OF_COX:
                raise AttributeError(f"{name} belongs to a Cox fit. For a joint fit, {_OF_COX[name]}.")
            return object.__getattribute__(self, name)

    def _audit_notes(self) -> tuple[str, ...]:
        return audit_notes(self.cohort, self.fitted.formula.columns)

    def trajectories(self, ids: Any = None, times: Any = None) -> pd.DataFrame:
        """The fitted trajectories, with 95% limits and the population's; by default everyone's, at their samples."""
        return subjects.trajectories(self.fitted.posterior, ids, times)

    def random_effects(self) -> pd.DataFrame:
        """A row a subject: the posterior means of the random effects."""
        return subjects.random_effects(self.fitted.posterior)

    def residuals(self, kind: str = "martingale") -> pd.Series | pd.DataFrame:
        """Residuals of the events, one a subject and cause, or of the markers, one a sample.

        Args:
            kind: "cox_snell" is the subject's cumulative hazard from entry to exit, averaged over their posterior,
                and "martingale" their event less that. "subject" is each sample less the subject's own curve, and
                "marginal" less the population's.
        """
        require_choice("kind", kind, RESIDUALS)
        fitted, design = self.fitted, self.fitted.problem.design
        if kind in ("subject", "marginal"):
            return subjects.sample_residuals(fitted.posterior, marginal=kind == "marginal")
        values = fitted.posterior.cumulative_hazard.copy()
        if kind == "martingale":
            values = design.happened - values
        table = pd.DataFrame(values, fitted.cohort.ids.rename("id"), design.study.causes)
        return table if design.n_causes > 1 else table.iloc[:, 0].rename(kind)

    def baseline_hazard(self, times: Any = None, centered: bool = False) -> pd.DataFrame:
        """The hazard with 95% limits, and its integral from the earliest entry, by cause and stratum.

        It is for covariates at 0 and markers held at 0 or, if `centered`, at their means. Nuisance terms are in it.
        """
        return self.fitted.hazard.baseline(times, centered)

    def survival_check(self) -> pd.DataFrame:
        """The share free of any event, as fitted and by Kaplan-Meier with its 95% limits, by stratum."""
        return outcomes.survival_check(self.fitted.posterior, self.fitted.hazard)

    def plot_trajectories(self, ids: Any = None) -> "Figure":
        """Some subjects' samples and trajectories, with the point that each link reads at their exit."""
        return plots("joint").trajectories(subject_panels(self.fitted.posterior, ids), self.result.time_unit)

    def plot_residuals(self, points: bool = True) -> "Figure":
        """Subject-level residuals in bins and, with `points`, one by one; and the Cox-Snell residuals."""
        expected = pd.DataFrame(self.residuals("cox_snell")).sum(axis=1)
        event = self.fitted.problem.design.cause > 0
        return plots("joint").residuals(self.residuals("subject"), expected, event, self.result.time_unit, points)

    def plot_survival(self) -> "Figure":
        """`survival_check` as a figure."""
        return plots("joint").survival(self.survival_check(), self.result.time_unit)

    def plot_baseline_hazard(self, centered: bool = True) -> "Figure":
        """The baseline hazard of each cause and stratum, with its band."""
        return plots("joint").baseline_hazard(self.baseline_hazard(centered=centered), self.result.time_unit)
