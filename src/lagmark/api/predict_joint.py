"""Prediction from a fitted joint model."""

from dataclasses import replace
from functools import cached_property, partial

from lagmark.api.predict import Predicts, fit_for_prediction
from lagmark.cohort import Cohort
from lagmark.models.joint.fit import FittedJoint
from lagmark.models.joint.forecasting.forecaster import JointForecaster
from lagmark.prediction.predictor import Predictor
from lagmark.prediction.ranges import fitted_ranges, owned_columns
from lagmark.prediction.setting import Setting
from lagmark.records.forecast import leading_cause


class JointPredicts(Predicts):
    fitted: FittedJoint

    @cached_property
    def _predictor(self) -> Predictor:
        return _joint_predictor(self.fitted)

    @property
    def _training(self) -> Cohort:
        return self.fitted.given

    def _refitted(self, cohort: Cohort) -> Predictor:
        return _joint_predictor(self.fitted.refit_on(cohort))


def _joint_predictor(fitted: FittedJoint) -> Predictor:
    cohort = fitted.given
    cause = fitted.model.causes[0] if len(fitted.model.causes) < len(cohort.causes) else None
    used = fit_for_prediction(fitted, cause, partial(_with_every_cause, fitted, cause))
    forecaster = JointForecaster(used.result, used.model)
    names = forecaster.columns(cohort)
    setting = Setting.of(cohort, cause, fitted.cohort.exit, names, fitted_ranges(owned_columns(cohort, names)))
    return Predictor(fitted.result, forecaster, setting)


def _with_every_cause(fitted: FittedJoint, cause: str | None) -> FittedJoint:
    cohort, options = fitted.given, fitted.problem.design.study.options
    if cause is not None:
        codes, causes = leading_cause(cohort.cause, cohort.causes, cause, cohort.ids.get_indexer(fitted.cohort.ids))
        cohort = cohort.with_outcome(cause=codes, causes=causes)
    return FittedJoint.fit(fitted.formula, cohort, replace(options, cause=None), fitted.problem.threads, screens=False)
