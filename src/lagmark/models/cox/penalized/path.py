"""The solutions for a falling sequence of penalties, each started from the one before."""

from dataclasses import dataclass

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.models.cox.penalized.loss import Loss
from lagmark.models.cox.penalized.penalty import Penalty
from lagmark.models.cox.penalized.solvers import ProximalGradient, ProximalNewton, Solution, Solver

MAX_HESSIAN_COLUMNS = 1_500
_SPARE_COLUMNS = 32
_LEAST_L1_RATIO = 1e-3  # No ridge penalty makes a coefficient 0, so its path starts where this ratio's would.


@dataclass(frozen=True)
class Problem:
    """Minimise loss(β) / size + λ Σ_j [l1_ratio |f_j β_j| + ½ (1 − l1_ratio) (f_j β_j)²].

    `factor` holds f_j, which is 0 for an adjuster. `start` is the solution for an infinite λ: the adjusters' own fit.
    """

    loss: Loss
    size: float
    factor: Floats
    l1_ratio: float
    start: Floats

    def penalty(self, strength: float) -> Penalty:
        weight = self.size * strength * self.factor
        return Penalty(weight * self.l1_ratio, weight * (1 - self.l1_ratio) * self.factor)

    def pressure(self, residual: Floats) -> Floats:
        """For each coefficient at 0, the λ × l1_ratio below which it would leave 0. Infinite for an adjuster."""
        slope = np.abs(self.loss.gradient(residual)) / self.size
        return np.divide(slope, self.factor, out=np.full(len(slope), np.inf), where=self.factor > 0)

    def largest_strength(self) -> float:
        """The least λ at which no penalised coefficient has left 0, raised by a hair so that rounding cannot."""
        pressure = self.pressure(self.loss.at(self.start).residual)
        return float(pressure[self.factor > 0].max()) / max(self.l1_ratio, _LEAST_L1_RATIO) * (1 + 1e-4)


@dataclass(frozen=True)
class Path:
    """`beta` is (penalties, columns)."""

    strengths: Floats
    beta: Floats
    loglik: Floats
    objective: Floats
    converged: Flags


def solve_path(problem: Problem, strengths: Floats) -> Path:
    working = _WorkingSet(problem)
    solutions = [working.solve(strength) for strength in strengths]
    beta, loss = np.array([each.beta for each in solutions]), np.array([each.loss for each in solutions])
    objective = (loss + strengths * np.array(list(map(problem.penalty(1.0), beta)))) / problem.size
    return Path(strengths, beta, -loss, objective, np.array([each.converged for each in solutions]))


class _WorkingSet:
    """Solve on the columns that are in the model or near it, and widen them until no other column would enter."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._beta = problem, problem.start
        self._pressure = problem.pressure(problem.loss.at(problem.start).residual)
        self._choose(np.inf)

    def solve(self, strength: float) -> Solution:
        threshold, penalty = strength * self._problem.l1_ratio, self._problem.penalty(strength)
        while True:
            if self._lacks_columns(threshold):
                self._choose(threshold)
            found = self._solver.solve(penalty.on(self._columns))
            self._beta = np.zeros(len(self._beta))
            self._beta[self._columns] = found.beta
            if self._outside.any():
                self._pressure = self._problem.pressure(found.residual)
            if not (found.converged and self._lacks_columns(threshold)):
                return Solution(self._beta, found.loss, np.empty(0), found.converged)

    def _lacks_columns(self, threshold: float) -> bool:
        return bool((self._pressure[self._outside] > threshold).any())

    def _choose(self, threshold: float) -> None:
        """Take the columns that are needed, and as many again of those that press hardest."""
        problem = self._problem
        pressure = np.where(self._beta != 0, np.inf, self._pressure)
        count = _width(int(np.count_nonzero(pressure >= threshold)), len(pressure))
        self._columns: Ints = np.sort(np.argsort(-pressure, kind="stable")[:count])
        self._outside = np.ones(len(pressure), dtype=bool)
        self._outside[self._columns] = False
        method = ProximalNewton if count <= MAX_HESSIAN_COLUMNS else ProximalGradient
        self._solver: Solver = method(problem.loss.on(self._columns), self._beta[self._columns])


def _width(needed: int, available: int) -> int:
    """Each new choice costs a Hessian, so a choice near the whole takes the whole."""
    wanted = 2 * needed + _SPARE_COLUMNS
    if 2 * wanted > available:
        wanted = available
    return min(wanted, MAX_HESSIAN_COLUMNS) if needed + _SPARE_COLUMNS < MAX_HESSIAN_COLUMNS else wanted
