"""The elastic-net penalty, and its minimum when added to a quadratic."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from lagmark.arrays import Floats, Ints
from lagmark.numerics.compiling import kernel, piece

_ROUNDS, _SWEEPS_A_ROUND, _HALVINGS = 100, 20, 12
_SETTLED = 1e-6  # A sweep that moves no coefficient by this many of its conditional standard errors is the last.


@dataclass(frozen=True)
class Penalty:
    """Σ_j l1_j |β_j| + ½ l2_j β_j². Both weights are 0 for an adjuster."""

    l1: Floats
    l2: Floats

    def __call__(self, beta: Floats) -> float:
        return float(self.l1 @ np.abs(beta) + self.l2 @ beta**2 / 2)

    def on(self, columns: Ints) -> "Penalty":
        return Penalty(self.l1[columns], self.l2[columns])

    def shrink(self, target: Floats, curvature: float) -> Floats:
        """The β that minimises the penalty plus ½ curvature |β − target|²."""
        pull = curvature * target
        return np.sign(pull) * np.maximum(np.abs(pull) - self.l1, 0.0) / (curvature + self.l2)

    def best_step(self, centre: Floats, gradient: Floats, hessian: Floats) -> Floats:
        """The β that minimises the penalty plus the quadratic with this gradient and Hessian at `centre`.

        Coordinate descent finds which coefficients are 0 quickly, but crawls where columns are nearly dependent.
        So between rounds of it the others are solved for together.
        """
        beta, slope = centre.copy(), gradient.copy()
        for _ in range(_ROUNDS):
            if _descend(beta, slope, hessian, self.l1, self.l2):
                break
            self._solve_active(beta, slope, hessian)
        return beta

    def _solve_active(self, beta: Floats, slope: Floats, hessian: Floats) -> None:
        """Move the non-zero coefficients towards their joint minimum. One that would change sign stops at 0."""
        active = np.flatnonzero(beta)
        penalty, start, curvature = self.on(active), beta[active], hessian[np.ix_(active, active)]
        pull = slope[active] + penalty.l1 * np.sign(start) + penalty.l2 * start
        *_, step, failed = linalg.lapack.dposv(curvature + np.diag(penalty.l2), -pull)
        for share in 0.5 ** np.arange(0 if failed else _HALVINGS):
            trial = start + share * step
            trial[(trial * start < 0) & (penalty.l1 > 0)] = 0.0
            change = trial - start
            if change @ (slope[active] + curvature @ change / 2) + penalty(trial) < penalty(start):
                beta[active] = trial
                slope += change @ hessian[active]
                return


@kernel
def _descend(beta: Floats, gradient: Floats, hessian: Floats, l1: Floats, l2: Floats) -> bool:
    """Cyclic coordinate descent on β and the quadratic's gradient, in place. Returns whether it settled."""
    for _ in range(_SWEEPS_A_ROUND):
        largest = 0.0
        for column in range(len(beta)):
            curvature = hessian[column, column] + l2[column]
            pull = hessian[column, column] * beta[column] - gradient[column]
            best = np.sign(pull) * max(abs(pull) - l1[column], 0.0) / curvature if curvature > 0 else 0.0
            change = best - beta[column]
            if change != 0:
                beta[column] = best
                _add_multiple(gradient, change, hessian[column])
                largest = max(largest, curvature * change * change)
        if largest < _SETTLED**2:
            return True
    return False


@piece
def _add_multiple(total: Floats, factor: float, row: Floats) -> None:
    for index in range(len(total)):
        total[index] += factor * row[index]
