"""Prediction from a fitted Cox model."""

from dataclasses import replace
from functools import cached_property

import pandas as pd

from lagmark.api.predict import Predicts, fit_for_prediction
from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError
from lagmark.models.cox.fit import FittedCox
from lagmark.models.cox.forecast import CoxForecaster
from lagmark.models.cox.source import cohort_source
from lagmark.prediction.predictor import Predictor
from lagmark.prediction.ranges import fitted_ranges, owned_columns
from lagmark.prediction.setting import Setting


class CoxPredicts(Predicts):
    fitted: FittedCox

    @cached_property
    def _predictor(self) -> Predictor:
        return cox_predictor(self.fitted, self._training)

    @property
    def _training(self) -> Cohort | None:
        return self.fitted.source.cohort

    def _refitted(self, cohort: Cohort) -> Predictor:
        if self._training is None:
            raise LagmarkError("Cross-validation needs a model that was fitted to a Cohort, not to a ready-made table.")
        source, causes = cohort_source(cohort), self.fitted.source.causes
        source = source.for_cause(causes[0]) if len(causes) < len(source.causes) else source
        return cox_predictor(FittedCox(self.fitted.formula, source, replace(self.fitted.options, cluster=None)), cohort)


def cox_predictor(fitted: FittedCox, cohort: Cohort | None) -> Predictor:
    """A covariate may come as an assay, since its last value is held. A marker has to keep its times."""
    source, design, names = fitted.source, fitted.design, fitted.formula.columns
    sampled = [name for name in names if cohort is not None and cohort.role(name) == "assay"]
    if cohort is None:
        columns = {name: (source.person, source.scope.column(name)) for name in names}
    else:
        columns = owned_columns(cohort, names)
    exits = pd.Series(design.rows.stop).groupby(design.person).max().to_numpy()
    cause = source.causes[0] if source.all_causes and len(source.all_causes.causes) > 1 else None
    forecaster = CoxForecaster.of(fit_for_prediction(fitted, cause, fitted.refit_afresh))
    return Predictor(fitted.result, forecaster, Setting.of(cohort, cause, exits, sampled, fitted_ranges(columns)))
