"""Two ways to minimise a loss plus a penalty. Each keeps its state from one penalty of a path to the next."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lagmark.arrays import Floats
from lagmark.models.cox.penalized.loss import Evaluation, Loss
from lagmark.models.cox.penalized.penalty import Penalty

TOLERANCE = 3e-4  # The distance from the minimum that may remain, in standard errors.
_MAX_NEWTON_STEPS, _MAX_GRADIENT_STEPS, _HALVINGS = 200, 5_000, 40
_SLOW = 0.25  # A Newton step that is more than this share of the one before shows a stale Hessian.
_COLUMNS_AN_EVALUATION = 40  # A Hessian costs about one evaluation for each so many columns.


@dataclass(frozen=True)
class Solution:
    """`residual` is the rows', from which the gradient follows for columns that the solver did not see."""

    beta: Floats
    loss: float
    residual: Floats
    converged: bool


class Solver(Protocol):
    def solve(self, penalty: Penalty) -> Solution: ...


class ProximalNewton:
    """Minimise the penalty plus a quadratic model of the loss, move there, and repeat.

    The Hessian changes little along a path, so it is kept, mended by BFGS, and recomputed only when progress slows.
    """

    def __init__(self, loss: Loss, start: Floats) -> None:
        self._point = loss.at(start)
        self._renew_hessian()

    def solve(self, penalty: Penalty) -> Solution:
        before = 0.0
        for _ in range(_MAX_NEWTON_STEPS):
            point = self._point
            target = penalty.best_step(point.beta, point.gradient, self._hessian)
            step = target - point.beta
            bend = float(step @ self._hessian @ step)
            length = float(np.sqrt(max(bend, 0.0) + penalty.l2 @ step**2))
            # A step leaves about the share of its length that the step before left; allow for four times that.
            contraction = length / before if before else 1.0
            if length * np.clip(4 * contraction, 0.03, 1.0) < TOLERANCE:
                return Solution(target, point.value + float(point.gradient @ step) + bend / 2, point.residual, True)
            if not self._move(target, penalty):
                break
            if before and contraction > _SLOW and self._age * _COLUMNS_AN_EVALUATION >= len(step):
                self._renew_hessian()
            before = length
        return Solution(self._point.beta, self._point.value, self._point.residual, False)

    def _renew_hessian(self) -> None:
        self._hessian, self._age = self._point.hessian(), 0

    def _move(self, target: Floats, penalty: Penalty) -> bool:
        """Go to the target, or as far towards it as lowers the objective."""
        start = self._point
        for _ in range(_HALVINGS):
            trial = start.moved_to(target)
            if trial.value + penalty(target) <= start.value + penalty(start.beta) + _rounding(start):
                self._learn(target - start.beta, trial.gradient - start.gradient)
                self._point, self._age = trial, self._age + 1
                return True
            target = (start.beta + target) / 2
        return False

    def _learn(self, step: Floats, change: Floats) -> None:
        """BFGS: make the Hessian map this step to the change that it made in the gradient."""
        expected = self._hessian @ step
        if min(change @ step, expected @ step) > TOLERANCE**2:
            pair = np.stack([change, expected])
            self._hessian += (pair.T / [change @ step, -expected @ step]) @ pair


class ProximalGradient:
    """Accelerated proximal gradient descent, which needs no Hessian.

    It serves when too many coefficients are non-zero for one. That takes a ridge penalty, which also keeps the
    problem well conditioned.
    """

    def __init__(self, loss: Loss, start: Floats) -> None:
        self._point = loss.at(start)
        self._curvature = self._information = float(loss.block.event_weight.sum())  # Of one standardised column.

    def solve(self, penalty: Penalty) -> Solution:
        ahead, age = self._point, 0
        for _ in range(_MAX_GRADIENT_STEPS):
            before, point = self._point, self._descend(ahead, penalty)
            self._point, slope = point, self._curvature * (ahead.beta - point.beta)
            if slope @ slope / self._information < TOLERANCE**2:
                return Solution(point.beta, point.value, point.residual, True)
            momentum = point.beta - before.beta
            age = 0 if slope @ momentum > 0 else age + 1  # Restart once momentum leads uphill.
            ahead = point.moved_to(point.beta + (age - 1) / (age + 2) * momentum) if age > 1 else point
        return Solution(point.beta, point.value, point.residual, False)

    def _descend(self, start: Evaluation, penalty: Penalty) -> Evaluation:
        """One proximal step, shortened until its quadratic lies above the loss."""
        self._curvature *= 0.95
        for _ in range(_HALVINGS):
            trial = start.moved_to(penalty.shrink(start.beta - start.gradient / self._curvature, self._curvature))
            step = trial.beta - start.beta
            if trial.value <= start.value + step @ (start.gradient + self._curvature * step / 2) + _rounding(start):
                break
            self._curvature *= 2
        return trial


def _rounding(point: Evaluation) -> float:
    return 1e-14 * abs(point.value)
