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
_RANGES = dict.fromkeys(("auc", "brier", "expected"), (0, 1)) | {"difference": (-1, 1)}
_NEWTON_STEPS = 50
_NO_OVERLAP = "the risks of those with and without the event do not overlap"
_FEWEST_FOR_LIMITS = 5  # With fewer cases or controls, their influences say too little of the variance.


class Metric(NamedTuple):
    """`reason` says why the estimate or its limits are NaN. `interval` is for limits that are not Wald's."""

    estimate: float
    influence: Floats
    reason: str = ""
    interval: tuple[float, float] | None = None

    @property
    def std_error(self) -> float:
        count = len(self.influence)
        return float(self.influence.std(ddof=1) / np.sqrt(count)) if count > 1 else np.nan

    def minus(self, other: "Metric") -> "Metric":
        return Metric(self.estimate - other.estimate, self.influence - other.influence)

    def over(self, other: "Metric") -> "Metric":
        if not other.estimate > 0:
            return unknown(len(self.influence), "every predicted risk is 0")
        ratio = self.estimate / other.estimate
        return Metric(ratio, (self.influence - ratio * other.influence) / other.estimate)

    def without_limits(self, reason: str) -> "Metric":
        return self if self.reason else Metric(self.estimate, np.full(len(self.influence), np.nan), reason)

    def limits(self, name: str = "") -> tuple[float, float]:
        """95% Wald limits: on the log scale for a ratio, and cut at the ends of the range for the rest."""
        reach = Z_95 * self.std_error
        if self.interval is not None:
            return self.interval
        if name == "observed_to_expected":
            return _ratio_limits(self.estimate, reach)
        if name == "scaled_brier":
            low, high = _ratio_limits(1 - self.estimate, reach)
            return 1 - high, 1 - low
        low, high = np.clip([self.estimate - reach, self.estimate + reach], *_RANGES.get(name, (-np.inf, np.inf)))
        return float(low), float(high)


def _ratio_limits(ratio: float, reach: float) -> tuple[float, float]:
    factor = float(np.exp(reach / ratio)) if ratio > 0 else np.nan
    return ratio / factor, ratio * factor


def unknown(size: int, reason: str = "") -> Metric:
    return Metric(np.nan, np.full(size, np.nan), reason)


def tied_risks(risk: Floats, precision: float) -> Floats:
    """Risks that differ only by rounding, made equal. A long chain of close risks is a continuum, and stays."""
    values, place = np.unique(risk, return_inverse=True)
    opens = np.diff(values, prepend=-np.inf) > precision * values
    low, high, run = values[opens], values[np.roll(opens, -1)], np.cumsum(opens) - 1
    return np.where((high - low <= 10 * precision * high)[run], low[run], values)[place]


def score(risk: Floats, outcomes: Outcomes, cause: int) -> dict[str, Metric]:
    """Cases have this cause by the horizon. Everyone else is a control, including those with a competing event."""
    if not outcomes.followed:
        return dict.fromkeys(METRICS, unknown(outcomes.size))
    case = outcomes.status == cause
    observed = Metric(*outcomes.mean(case * 1.0), interval=observed_risk(outcomes, cause)[1:])
    expected = Metric(risk.mean(), risk - risk.mean())
    brier, null = (Metric(*outcomes.mean((case - guess) ** 2)) for guess in (risk, observed.estimate))
    found = (
        auc(risk, case, outcomes),
        brier,
        null.minus(brier).over(null) if case.any() else unknown(outcomes.size),
        observed,
        expected,
        observed.over(expected),
        calibration_slope(risk, case, outcomes) if case.any() else unknown(outcomes.size),
    )
    metrics = dict(zip(METRICS, found, strict=True))
    for group, members in (("with", case), ("without", ~case & (outcomes.weight > 0))):
        if np.count_nonzero(members) < _FEWEST_FOR_LIMITS:
            reason = f"fewer than {_FEWEST_FOR_LIMITS} subjects {group} the event, too few for limits"
            metrics |= {
                name: metrics[name].without_limits(reason) for name in metrics.keys() - {"observed", "expected"}
            }
    return metrics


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
    found = Metric(float(np.clip(area, 0, 1)), outcomes.mean(pull)[1])
    return found if 1e-12 < area < 1 - 1e-12 else found.without_limits(_NO_OVERLAP)


def calibration_slope(risk: Floats, case: Flags, outcomes: Outcomes) -> Metric:
    """The slope of a weighted logistic regression on logit(risk): below 1, the risks are too extreme."""
    logit = special.logit(np.clip(risk, 1e-10, 1 - 1e-10))
    of_cases, of_controls = logit[case], logit[~case & (outcomes.weight > 0)]
    if np.ptp(logit[outcomes.weight > 0]) == 0:
        return unknown(outcomes.size, "all risks are equal")
    if of_cases.min(initial=np.inf) >= of_controls.max() or of_cases.max() <= of_controls.min():
        return unknown(outcomes.size, _NO_OVERLAP)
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
    return unknown(outcomes.size, "the regression on the risks does not converge")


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
