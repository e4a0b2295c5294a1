"""Prediction from a fitted joint model."""

from functools import cached_property

from lagmark.api.predict import Predicts
from lagmark.cohort import Cohort
from lagmark.models.joint.fit import FittedJoint
from lagmark.models.joint.forecasting.forecaster import JointForecaster
from lagmark.prediction.predictor import Predictor
from lagmark.prediction.setting import Setting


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
    model = fitted.model
    forecaster = JointForecaster(fitted.result, model)
    setting = Setting.of(fitted.given, model.causes, model.last_time, forecaster.columns(fitted.given))
    return Predictor(forecaster, setting)
