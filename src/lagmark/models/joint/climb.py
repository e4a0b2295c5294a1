"""Newton's method up the ladder of quadrature rules."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from lagmark.arrays import Floats
from lagmark.models.joint.resolution import LADDER
from lagmark.numerics.newton import Optimum, Point, maximise

_APPROACH = 0.2  # Standard errors. The step that follows leaves about a hundredth of this.
_AGREEMENT = 0.03  # Standard errors between the optima of two rules. The finer is kept, and is several times closer.
_LOGLIK_AGREEMENT = 0.05
_QUICK = 0.3
_MAX_ITER = 60

AtLevel = Callable[[Floats, int], Point]


@dataclass(frozen=True)
class Summit:
    """`checked` says that the rule at `level` gave the same optimum as the one below it."""

    optimum: Optimum
    level: int
    checked: bool


def climb(likelihood: AtLevel, start: Floats, n_subjects: int) -> Summit:
    """Maximise under the coarsest rule, then under finer ones until one confirms the last."""
    loglik_agreement = _LOGLIK_AGREEMENT * max(1.0, n_subjects / 1000)
    found = _maximise(likelihood, start, 0, _APPROACH)
    for level in range(1, len(LADDER)):
        point = likelihood(found.theta, level)
        check = maximise(lambda _: point, point, tolerance=_AGREEMENT, max_iter=0) if point.finite else None  # noqa: B023
        if check is None:
            return Summit(found, level - 1, False)
        if check.converged and abs(check.peak - found.peak) < loglik_agreement:
            return Summit(check, level, True)
        stalled, found = not found.converged, _maximise(likelihood, point, level, _APPROACH / 2)
        if stalled and not found.converged and found.iterations == _MAX_ITER:
            return Summit(found, level, False)
    return Summit(found, len(LADDER) - 1, False)


def climb_quickly(likelihood: AtLevel, start: Floats, level: int) -> Summit:
    """For a start that is already near, under a rule that has been checked on a neighbouring model."""
    found = _maximise(likelihood, start, level, _QUICK)
    return Summit(found, level, found.converged)


def _maximise(likelihood: AtLevel, start: Floats | Point, level: int, tolerance: float) -> Optimum:
    point = start if isinstance(start, Point) else likelihood(start, level)
    at_level = partial(_at, likelihood, level)
    return maximise(at_level, point, tolerance=tolerance, max_iter=_MAX_ITER, max_change=2.0, slack=0.01)


def _at(likelihood: AtLevel, level: int, theta: Floats) -> Point:
    return likelihood(theta, level)
