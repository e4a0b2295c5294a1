"""Newton's method up the ladder of quadrature rules."""

from collections.abc import Callable
from dataclasses import dataclass

from lagmark.arrays import Floats
from lagmark.models.joint.resolution import TOP_LEVEL
from lagmark.numerics.newton import Optimum, Point, maximise

_APPROACH = 0.2  # Standard errors. The step that follows leaves about a hundredth of this.
_AGREEMENT = 0.06  # Standard errors between the optima of two rules. The finer is kept, and is about ten times closer.
_LOGLIK_AGREEMENT = 0.05
_QUICK = 0.3
# A rule that is too coarse has a score at odds with its likelihood. A search that labours is handed to the next.
_MAX_ITER = 15
_SHORTEST_STEP = 0.2


@dataclass(frozen=True)
class Summit:
    """`checked` says that the rule at `level` gave the same optimum as the one below it."""

    optimum: Optimum
    level: int
    checked: bool


@dataclass(frozen=True)
class Climb:
    """`max_change` bounds a step in each parameter. Where `hopeless`, no finer rule is tried."""

    likelihood: Callable[[Floats, int], Point]
    max_change: Floats
    hopeless: Callable[[Floats], bool]

    def checked(self, start: Floats, n_subjects: int) -> Summit:
        """Maximise under the coarsest rule, then under finer ones until one confirms the last."""
        loglik_agreement = _LOGLIK_AGREEMENT * max(1.0, n_subjects / 1000)
        found = self._maximise(self.likelihood(start, 0), 0, _APPROACH)
        for level in range(1, TOP_LEVEL + 1):
            point = self.likelihood(found.theta, level)
            if not point.finite or (self.hopeless(found.theta) and not found.converged and level > 2):
                return Summit(found, level - 1, False)
            finer = self._maximise(point, level, _APPROACH / 2)
            confirmed = finer.iterations == 0 and finer.converged
            confirmed &= finer.step.length < _AGREEMENT or level == TOP_LEVEL
            if confirmed and abs(finer.peak - found.peak) < loglik_agreement:
                return Summit(finer, level, True)
            found = finer
        return Summit(found, TOP_LEVEL, False)

    def quick(self, start: Floats, level: int) -> Summit:
        """For a start that is already near, under a rule that has been checked on a neighbouring model."""
        found = self._maximise(self.likelihood(start, level), level, _QUICK)
        return Summit(found, level, found.converged)

    def _maximise(self, start: Point, level: int, tolerance: float) -> Optimum:
        return maximise(
            lambda theta: self.likelihood(theta, level),
            start,
            tolerance=tolerance,
            max_iter=_MAX_ITER,
            max_change=self.max_change,
            slack=0.01,
            shortest=_SHORTEST_STEP / 4**level,
        )
