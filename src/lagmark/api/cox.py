"""The time-dependent Cox model."""

from collections.abc import Sequence
from typing import Any

from lagmark.api.fit import Fit
from lagmark.cohort import Cohort
from lagmark.models.cox.design import Options
from lagmark.models.cox.fit import FittedCox
from lagmark.models.cox.inputs import read_inputs
from lagmark.models.cox.model import CoxModel


class CoxFit(Fit):
    """A fitted Cox model."""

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


def cox(
    formula: str,
    data: Any,
    *,
    ties: str = "efron",
    weights: Any = None,
    cluster: Any = None,
    id: str | None = None,
    init: Any = None,
    max_iter: int = 100,
    invariant: bool = True,
    features: Sequence[str] | None = None,
    cause: str | None = None,
    event_values: Any = None,
) -> CoxFit:
    """Fit a Cox model in which each marker is used as last observed.

    Args:
        formula: The hazard terms, such as "value(log(bili), lag=1) + trt + age". For a ready-made table it starts
            with "Surv(start, stop, event) ~" or "Surv(time, event) ~".
        data: A `Cohort`, or a ready-made table: a pandas or Polars frame, an Arrow table or a path.
        ties: "efron" or "breslow".
        weights: The column of case weights; for a table, also an array. Fractional weights make errors robust.
        cluster: The column of groups for robust standard errors; "id" means the subject.
        id: A table's subject column. With it, overlaps are refused and recurrent events get robust errors.
        init: Starting values, in the order of `coefficients`.
        max_iter: The most Newton steps; 0 only evaluates the model at `init`.
        invariant: Whether links bring the nuisance terms that free the fit from where a marker's zero lies.
        features: The features for which the keyword `feature` stands; by default all of the cohort's.
        cause: The one competing cause to fit; by default each has its own coefficients.
        event_values: For a table, the values that mean an event, or a dict of competing causes.
    """
    options = Options(ties, weights, cluster, invariant, max_iter)
    hazard, source = read_inputs(formula, data, id=id, features=features, cause=cause, event_values=event_values)
    return CoxFit(FittedCox(hazard, source, options, init))
