"""The landmark Cox model, the usual comparator for dynamic prediction."""

import math
from collections.abc import Sequence

from lagmark.api.cox import CoxFit
from lagmark.api.predict_cox import cox_predictor
from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError, known_options
from lagmark.formula.hazard import HazardFormula
from lagmark.models.cox.design import Options
from lagmark.models.cox.inputs import read_inputs
from lagmark.models.cox.landmark import FittedLandmark
from lagmark.prediction.predictor import Predictor
from lagmark.prediction.request import read_fixed_landmarks, read_within


class LandmarkFit(CoxFit):
    """A Cox model fitted at one landmark. Its `cohort` holds those who were at risk then."""

    def __init__(
        self, formula: HazardFormula, cohort: Cohort, options: Options, window: tuple[float, float], cause: str | None
    ) -> None:
        super().__init__(FittedLandmark.fit(formula, cohort, options, window, cause))
        self._whole, self._window, self._cause = cohort, window, cause

    @property
    def _training(self) -> Cohort:
        return self._whole

    def _refitted(self, cohort: Cohort) -> Predictor:
        fitted = FittedLandmark.fit(self.fitted.formula, cohort, self.fitted.options, self._window, self._cause)
        return cox_predictor(fitted, cohort)


@known_options
def landmark_cox(
    formula: str,
    cohort: Cohort,
    landmark: float | str,
    within: float | str | None = None,
    *,
    ties: str = "efron",
    weights: str | None = None,
    cluster: str | None = None,
    robust: bool | None = None,
    features: Sequence[str] | None = None,
    cause: str | None = None,
) -> LandmarkFit:
    """Fit a Cox model to those at risk at a landmark, with every marker term fixed at its value then.

    Args:
        formula: The hazard terms, such as "log(bili) + slope(log(bili)) + age".
        cohort: The subjects and their assays.
        landmark: The one time from which the model predicts.
        within: Follow-up is censored this long after the landmark; by default it is not.
        ties: "efron" or "breslow".
        weights: The subject column of case weights.
        cluster: The subject column of groups for robust standard errors.
        robust: Whether standard errors are robust; by default they are with weights or clusters.
        features: The features for which the keyword `feature` stands; by default all of the cohort's.
        cause: The one competing cause to fit; by default each has its own coefficients.
    """
    if not isinstance(cohort, Cohort):
        raise LagmarkError(
            f"A landmark model needs a Cohort, not {type(cohort).__name__}: lm.Cohort(subjects, assays)."
        )
    hazard, _ = read_inputs(formula, cohort, features=features, cause=cause)
    starts = read_fixed_landmarks(landmark, cohort.time_unit, 0.0)
    lengths = [math.inf] if within is None else read_within(within, cohort.time_unit)
    if len(starts) > 1 or len(lengths) > 1 or lengths[0] == 0:
        raise LagmarkError("A landmark model has one landmark= and one positive within=. Fit one model for each.")
    window = float(starts[0]), float(starts[0] + lengths[0])
    return LandmarkFit(hazard, cohort, Options(ties, weights, cluster, robust=robust), window, cause)
