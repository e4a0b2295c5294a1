"""The time-dependent Cox model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from lagmark.api.fit import Fit
from lagmark.api.links import StudiesLinks, plots
from lagmark.api.predict_cox import CoxPredicts
from lagmark.cohort import Cohort
from lagmark.cohort.auditing.notes import audit_notes
from lagmark.errors import known_options
from lagmark.io.cells import CellRules
from lagmark.models.cox.design import Options
from lagmark.models.cox.diagnostics import curves, form, proportionality, residual_tables, risk_sets
from lagmark.models.cox.diagnostics.concordance import concordance
from lagmark.models.cox.fit import FittedCox
from lagmark.models.cox.inputs import read_inputs
from lagmark.models.cox.model import CoxModel
from lagmark.models.cox.source import IdOption

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class CoxFit(StudiesLinks, CoxPredicts, Fit):
    """A fitted Cox model."""

    fitted: FittedCox

    def __init__(self, fitted: FittedCox) -> None:
        super().__init__(fitted.result)
        self.fitted = fitted

    @property
    def cohort(self) -> Cohort | None:
        """The cohort that was fitted; None for a ready-made table."""
        return self.fitted.source.cohort

    @property
    def model(self) -> CoxModel:
        """The model without its data."""
        return self.fitted.model

    def risk_set(self, time: float | str) -> pd.DataFrame:
        """Who is at risk at a time, with each term's value and when its latest result was sampled and known.

        `probability` is each subject's chance of being the one, given one event then in their stratum.
        """
        return risk_sets.risk_set(self.fitted, time)

    def contributions(self) -> pd.DataFrame:
        """A row an event time: its factor in the partial likelihood, and the logarithm of that."""
        return risk_sets.contributions(self.fitted)

    def residuals(
        self, kind: str = "martingale", by: str | None = None, weighted: bool | None = None
    ) -> pd.Series | pd.DataFrame:
        """Residuals as R's survival package defines them.

        Args:
            kind: "martingale", "deviance", "score", "dfbeta" or "dfbetas"; or, one for each event, "schoenfeld" or
                "scaled_schoenfeld".
            by: "subject", the default for a cohort, or "row", the default for a table.
            weighted: Whether to multiply by the case weights; by default only dfbeta and dfbetas are.
        """
        return residual_tables.residual_table(self.fitted, kind, by, weighted)

    def ph_test(self, transform: str = "km") -> pd.DataFrame:
        """Score tests of proportional hazards, a row a term and then GLOBAL: chisq, df, p_value.

        `transform` is the scale of time against which a trend is sought: "km", "rank", "identity" or "log".
        """
        return proportionality.ph_test(self.fitted, transform)

    def concordance(self) -> pd.Series:
        """Harrell's C within risk sets, its standard error, and the concordant, discordant and tied pairs."""
        return concordance(self.fitted)

    def baseline_hazard(self, centered: bool = False) -> pd.DataFrame:
        """The hazard at each event time, by stratum, with every term at 0 or, if `centered`, at its mean at risk.

        `attrs["covariates"]` holds those values.
        """
        return curves.baseline_hazard(self.fitted, centered)

    def survival_curve(self, paths: Any) -> pd.DataFrame:
        """Survival along given covariate paths, from each one's start, with 95% limits.

        `paths` is a `Cohort`; a table with `start`, `stop`, the formula's columns and perhaps `id`; or a table with
        one row of constant covariates for each curve.
        """
        return curves.survival_curve(self.fitted, paths)

    def functional_form(self, term: str, bins: int = 10) -> pd.DataFrame:
        """Observed against expected events in bins of a covariate or link, whether or not it is in the model."""
        return form.functional_form(self.fitted, term, bins)[0]

    def plot_ph_test(self, transform: str = "km", points: bool = True) -> "Figure":
        """Each coefficient's smoothed course over time and, with `points`, the scaled Schoenfeld residuals."""
        return plots("cox").proportionality(
            proportionality.smoothed_effects(self.fitted, transform), self._unit, points
        )

    def plot_functional_form(self, term: str, bins: int = 10, points: bool = True) -> "Figure":
        """`functional_form` as a figure and, with `points`, the martingale residuals."""
        table, rows = form.functional_form(self.fitted, term, bins)
        return plots("cox").functional_form(term, table, rows if points else None)

    def plot_baseline_hazard(self, centered: bool = True) -> "Figure":
        """The cumulative baseline hazard of each stratum and cause."""
        return plots("cox").baseline_hazards(self.baseline_hazard(centered), self._unit)

    def plot_survival_curve(self, paths: Any) -> "Figure":
        """`survival_curve` as a figure; with competing causes, their cumulative hazards."""
        return plots("cox").survival_curves(self.survival_curve(paths), self._unit)

    def _audit_notes(self) -> tuple[str, ...]:
        return audit_notes(self.cohort or self.fitted.source.table, self.fitted.formula.columns, carries_values=True)

    @property
    def _unit(self) -> str | None:
        return self.result.time_unit


@known_options
def cox(
    formula: str,
    data: Any,
    *,
    ties: str = "efron",
    weights: Any = None,
    cluster: Any = None,
    robust: bool | None = None,
    id: IdOption = None,
    init: Any = None,
    max_iter: int = 100,
    invariant: bool = True,
    features: Sequence[str] | None = None,
    cause: str | None = None,
    event_values: Any = None,
    missing: Any = None,
    same_units: Sequence[str] | None = None,
) -> CoxFit:
    """Fit a Cox model in which each marker is used as last observed.

    Args:
        formula: The hazard terms, such as "value(log(bili), lag=1) + trt + age". For a ready-made table it starts
            with "Surv(start, stop, event) ~" or "Surv(time, event) ~".
        data: A `Cohort`, or a ready-made table: a pandas or Polars frame, an Arrow table or a path.
        ties: "efron" or "breslow".
        weights: The column of case weights; for a table, also an array.
        cluster: The column of groups for robust standard errors; "id" means the subject.
        robust: Whether standard errors are robust; by default they are with weights, clusters or recurrent events.
            False is for weights that count identical people.
        id: A table's subject column; by default one named as such, and False for none. With it, overlaps are
            refused and recurrent events get robust errors.
        init: Starting values, in the order of `coefficients`.
        max_iter: The most Newton steps; 0 only evaluates the model at `init`.
        invariant: Whether links bring the nuisance terms that free the fit from where a marker's zero lies.
        features: The features for which the keyword `feature` stands; by default all of the cohort's.
        cause: The one competing cause to fit; by default each has its own coefficients.
        event_values: For a table, the values that mean an event, or a dict of competing causes.
        missing: For a table, its marks for a missing value, as in `Cohort`.
        same_units: For a table, the columns that are on one scale whatever their column of units says.
    """
    options = Options(ties, weights, cluster, invariant, max_iter, robust)
    rules = CellRules.of(missing, same_units=same_units)
    hazard, source = read_inputs(
        formula, data, id=id, features=features, cause=cause, event_values=event_values, rules=rules, cluster=cluster
    )
    return CoxFit(FittedCox(hazard, source, options, init))
