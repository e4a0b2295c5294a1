"""Newton's method up the ladder of quadrature rules."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from lagmark.arrays import Floats
from lagmark.models.joint.likelihood.resolution import TOP_LEVEL
from lagmark.models.joint.search.associations import Associations
from lagmark.numerics.newton import Optimum, Point, maximise

_APPROACH = 0.2  # Standard errors. The step that follows leaves about a hundredth of this.
_AGREEMENT = 0.06  # Standard errors between the optima of two rules. The finer is kept, and is about ten times closer.
_LOGLIK_AGREEMENT = 0.05
_QUICK = 0.3
_SAME_SUMMIT = 0.5  # standard errors
_WORTH_CHECKING = 0.5  # in log-likelihood: what a coarse rule's maximum may fall short by
# A rule that is too coarse has a score at odds with its likelihood. A search that labours is handed to the next.
_MAX_ITER = 15
_SHORTEST_STEP = 0.2
_SPARE_ROUNDS = 6  # of further steps under a rule that the next one agrees with
_LONGEST_STEP = 2.0
_COSTLY_RULE = 5_000  # Points. Such a rule may check a maximum, but is too slow to search for one.


@dataclass(frozen=True)
class Summit:
    """`checked` says that the rule at `level` gave the same optimum as the one below it."""

    optimum: Optimum
    level: int
    checked: bool


@dataclass(frozen=True)
class Climb:
    """`likelihood` takes the free parameters, a level and whether the information is wanted.

    `n_points` is the size of a level's rule.
    """

    likelihood: Callable[..., Point]
    n_points: Callable[[int], int]
    associations: Associations

    def checked(self, start: Point, n_subjects: int, last_length: float = 0.0) -> Summit:
        """Maximise under the coarsest rule, which gave `start`, then under finer ones until one confirms the last."""
        loglik_agreement = _LOGLIK_AGREEMENT * max(1.0, n_subjects / 1000)
        found, level, spare = self._maximise(start, 0, _APPROACH, False, last_length), 0, _SPARE_ROUNDS
        while level < TOP_LEVEL:
            if not found.converged and self.n_points(level + 1) > _COSTLY_RULE:
                break
            point = self.likelihood(found.theta, level + 1)
            if not point.finite or (level > 1 and not found.converged and self.associations.run_away(found.theta)):
                break
            if (
                found.iterations == _MAX_ITER
                and not found.converged
                and abs(point.loglik - found.peak) < loglik_agreement
            ):
                # The way is long, and the rule is not to blame.
                if not spare:
                    break
                found, spare = self._maximise(found.point, level, _APPROACH), spare - 1
                continue
            level += 1
            finer = self._maximise(point, level, _APPROACH / 2)
            confirmed = finer.iterations == 0 and finer.converged
            confirmed &= finer.step.length < _AGREEMENT or level == TOP_LEVEL
            if confirmed and abs(finer.peak - found.peak) < loglik_agreement:
                return Summit(finer, level, True)
            found = finer
        return Summit(found, level, False)

    def highest(self, summit: Summit, starts: Iterable[Floats], n_subjects: int) -> Summit:
        """The best of a summit and those above other starts. A coarse search tells which are worth checking."""
        for start in starts:
            found = self._maximise(self.likelihood(start, 0), 0, _APPROACH)
            if not found.converged and found.iterations == _MAX_ITER:
                found = self._maximise(found.point, 0, _APPROACH)
            best = summit.optimum
            if not found.point.finite or self.associations.run_away(found.theta):
                continue
            if summit.checked:
                gap = found.theta - best.theta
                if gap @ best.point.information @ gap < _SAME_SUMMIT**2:
                    continue
                if not self.likelihood(found.theta, summit.level).loglik > best.peak - _WORTH_CHECKING:
                    continue
            rival = self.checked(found.point, n_subjects)
            if rival.checked and rival.optimum.peak > best.peak + (
                _LOGLIK_AGREEMENT if summit.checked else -_WORTH_CHECKING
            ):
                summit = rival
        return summit

    def quick(self, start: Point, level: int) -> Summit:
        """For a start that is already near, under a rule that has been checked on a neighbouring model."""
        found = self._maximise(start, level, _QUICK)
        return Summit(found, level, found.converged)

    def _maximise(
        self, start: Point, level: int, tolerance: float, last: bool = True, last_length: float = 0.0
    ) -> Optimum:
        """Only the `last` search needs the information at its end."""
        return maximise(
            lambda theta: self.likelihood(theta, level),
            start,
            tolerance=tolerance,
            max_iter=_MAX_ITER,
            max_change=_LONGEST_STEP,
            size=self.associations.step_size,
            slack=0.01,
            shortest=_SHORTEST_STEP / 4**level,
            score_only=None if last else lambda theta: self.likelihood(theta, level, False),
            last_length=last_length,
        )
