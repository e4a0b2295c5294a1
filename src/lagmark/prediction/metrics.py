"""Discrimination, overall error and calibration of risks for one window and cause.

Every metric comes with each subject's influence on it, which gives its standard error and that of a difference.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from lagmark.arrays import Flags, Floats
from lagmark.numerics.distributions import Z_95
from lagmark.prediction.censoring import Outcomes

METRICS = ("auc", "brier", "scaled_brier", "observed", "expected", "observed_to_expected", "calibration_slope")
_SHARES = ("auc", "brier", "observed", "expected")
_NEWTON_STEPS = 50


class Metric(NamedTuple):
    estimate: float
    influence: Floats

    @property
    def std_error(self) -> float:
        count = len(self.influence)
        return float(self.influence.std(ddof=1) / np.sqrt(count)) if count > 1 else np.nan

    def minus(self, other: "Metric") -> "Metric":
        return Metric(self.estimate - other.estimate, self.influence - other.influence)

    def over(self, other: "Metric") -> "Metric":
        if not other.estimate > 0:
            return unknown(len(self.influence))
        ratio = self.estimate / other.estimate
        return Metric(ratio, (self.influence - ratio * other.influence) / other.estimate)

    def limits(self, name: str = "") -> tuple[float, float]:
        """95% Wald limits: on the log scale for the ratio, and cut at 0 and 1 for a share."""
        reach = Z_95 * self.std_error
        if name == "observed_to_expected" and self.estimate > 0:
            return self.estimate * np.exp(-reach / self.estimate), self.estimate * np.exp(reach / self.estimate)
        low, high = np.clip(
            [self.estimate - reach, self.estimate + reach], *((0, 1) if name in _SHARES else (None, np.inf))
        )
        return float(low), float(high)


def unknown(size: int) -> Metric:
    return Metric(np.nan, np.full(size, np.nan))


def score(risk: Floats, outcomes: Outcomes, cause: int) -> dict[str, Metric]:
    """Cases have this cause by the horizon. Everyone else is a control, including those with a competing event."""
    if not outcomes.followed:
        return dict.fromkeys(METRICS, unknown(outcomes.size))
    case = outcomes.status == cause
    observed, expected = Metric(*outcomes.mean(case * 1.0)), Metric(risk.mean(), risk - risk.mean())
    brier, null = (Metric(*outcomes.mean((case - guess) ** 2)) for guess in (risk, observed.estimate))
    found = (
        auc(risk, case, outcomes),
        brier,
        null.minus(brier).over(null),
        observed,
        expected,
        observed.over(expected),
        calibration_slope(risk, case, outcomes),
    )
    return dict(zip(METRICS, found, strict=True))


def auc(risk: Floats, case: Flags, outcomes: Outcomes) -> Metric:
    """The chance that a case was given a higher risk than a control; a tie counts a half."""
    rank = np.unique(risk, return_inverse=True)[1]
    cases, controls = (np.bincount(rank, outcomes.weight * group) / outcomes.size for group in (case, ~case))
    if not cases.any() or not controls.any():
        return unknown(outcomes.size)
    controls_below = (np.cumsum(controls) - controls / 2) / controls.sum()
    cases_above = 1 - (np.cumsum(cases) - cases / 2) / cases.sum()
    area = float(cases @ controls_below / cases.sum())
    pull = np.where(case, (controls_below[rank] - area) / cases.sum(), (cases_above[rank] - area) / controls.sum())
    return Metric(area, outcomes.mean(pull)[1])


def calibration_slope(risk: Floats, case: Flags, outcomes: Outcomes) -> Metric:
    """The slope of a weighted logistic regression on logit(risk): below 1, the risks are too extreme."""
    logit = special.logit(np.clip(risk, 1e-10, 1 - 1e-10))
    of_cases, of_controls = logit[case], logit[~case & (outcomes.weight > 0)]
    if of_cases.min(initial=np.inf) >= of_controls.max() or of_cases.max() <= of_controls.min():
        return unknown(outcomes.size)  # With no overlap the slope is infinite.
    x = np.column_stack([np.ones_like(logit), logit - logit.mean()])
    beta = np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        fitted = special.expit(x @ beta)
        inverse = np.linalg.pinv((x.T * (outcomes.weight * fitted * (1 - fitted))) @ x / outcomes.size)
        pull = (case - fitted)[:, None] * x @ inverse
        step = outcomes.weight @ pull / outcomes.size
        beta += step
        if np.abs(step).max() < 1e-10 * max(1.0, np.abs(beta).max()):
            return Metric(float(beta[1]), outcomes.mean(pull[:, 1])[1])
    return unknown(outcomes.size)


def observed_risk(outcomes: Outcomes, cause: int) -> tuple[float, float, float]:
    """The Aalen-Johansen risk, with Wilson limits at its effective sample size, which stay open at 0 and 1."""
    if not outcomes.identified:
        return np.nan, np.nan, np.nan
    found = Metric(*outcomes.mean((outcomes.status == cause) * 1.0))
    risk = min(found.estimate, 1.0)
    inside = 1e-12 < risk < 1 - 1e-12
    size = risk * (1 - risk) / found.std_error**2 if inside else np.count_nonzero(outcomes.weight)
    pull = Z_95**2 / size
    centre, reach = risk + pull / 2, np.sqrt(pull * risk * (1 - risk) + pull**2 / 4)
    return risk, max((centre - reach) / (1 + pull), 0.0), min((centre + reach) / (1 + pull), 1.0)
