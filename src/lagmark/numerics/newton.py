"""Newton's method for a log-likelihood with an analytic Hessian."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from lagmark.arrays import Floats

_FLAT = 1e-11  # An eigenvalue of the unit-diagonal information below this is no curvature at all.
_RETREATS = 30
_CHEAP_STEPS, _SHRINKAGE = 3, 0.25


@dataclass(frozen=True)
class Point:
    """A log-likelihood and its first two derivatives at θ."""

    theta: Floats
    loglik: float
    score: Floats
    information: Floats

    @property
    def finite(self) -> bool:
        return all(np.isfinite(part).all() for part in (self.loglik, self.score, self.information))


@dataclass(frozen=True)
class Step:
    """The Newton step from a point. `length` is in standard errors; `inverse` leaves out flat directions."""

    change: Floats
    length: float
    inverse: Floats
    concave: bool


@dataclass(frozen=True)
class Optimum:
    """The last point evaluated, the step that remains from it, and how the search ended."""

    point: Point
    step: Step
    iterations: int
    converged: bool

    @property
    def theta(self) -> Floats:
        """The maximum, after the step that remains if the search converged."""
        return self.point.theta + self.step.change if self.converged else self.point.theta

    @property
    def peak(self) -> float:
        """The log-likelihood at `theta`, by the quadratic."""
        return self.point.loglik + self.converged * self.step.length**2 / 2


def newton_step(point: Point) -> Step:
    """An ascent step, also where the surface is flat or saddle-shaped."""
    scale = 1 / np.sqrt(np.maximum(np.abs(point.information.diagonal()), 1e-8))
    curvature, axes = np.linalg.eigh(point.information * scale * scale[:, None])
    axes = axes * scale[:, None]
    slope = point.score @ axes
    size = np.abs(curvature)
    reciprocal = (size > _FLAT) / np.maximum(size, _FLAT)
    along = slope * reciprocal
    convex = curvature < -1e-6
    if convex.any():
        # At a saddle the slope is zero, so push off it by at least a fraction of a standard error.
        least = np.minimum(0.3 * np.sqrt(reciprocal), 3.0)
        along = np.where(convex, np.copysign(np.maximum(np.abs(along), least), slope), along)
    length = float(np.sqrt(along**2 @ size))
    return Step(axes @ along, length, (axes * reciprocal) @ axes.T, not convex.any())


def largest(change: Floats) -> float:
    return float(np.abs(change).max(initial=0.0))


def maximise(
    evaluate: Callable[[Floats], Point],
    start: Point,
    *,
    tolerance: float,
    max_iter: int,
    max_change: float = np.inf,
    size: Callable[[Floats], float] = largest,
    slack: float = 0.0,
    shortest: float = 0.0,
    score_only: Callable[[Floats], Point] | None = None,
    last_length: float = 0.0,
) -> Optimum:
    """Climb until the next step is shorter than `tolerance` standard errors.

    The `size` of a step is at most `max_change`. A step may lose `slack`, the error of an
    approximate log-likelihood, and still be taken. The search ends if a step fails although it was cut to `shortest`
    standard errors. Where a step should end the search, `score_only` tests that at less cost, with the old information.
    `last_length` is that of a step that led to the start.
    """
    if not start.finite:
        return Optimum(
            start, Step(np.zeros_like(start.theta), np.inf, np.zeros_like(start.information), False), 0, False
        )
    point = start
    for iteration in range(max_iter + 1):
        step = newton_step(point)
        if step.length < tolerance or iteration == max_iter:
            break
        # Newton's steps shrink as their squares.
        nearly = step.concave and step.length**3 < 2 * tolerance * last_length**2
        if nearly and score_only and (found := _finish(score_only, point, step, tolerance)):
            return replace(found, iterations=iteration + 1)
        last_length = step.length
        share = 1 / max(1.0, size(step.change) / max_change)
        loss = slack + 1e-13 * abs(point.loglik)
        better = _backtrack(evaluate, point, share * step.change, loss, shortest / (share * step.length + 1e-300))
        if better is None:
            break
        point = better
    return Optimum(point, step, iteration, bool(step.length < tolerance))


def _finish(score_only: Callable[[Floats], Point], point: Point, step: Step, tolerance: float) -> Optimum | None:
    """Steps with this point's information, for as long as each is far shorter than the last."""
    for _ in range(_CHEAP_STEPS):
        near = replace(score_only(point.theta + step.change), information=point.information)
        if not near.finite:
            return None
        change = step.inverse @ near.score
        rest = replace(step, change=change, length=float(np.sqrt(abs(change @ near.score))))
        shrinkage = rest.length / step.length
        if shrinkage > _SHRINKAGE:
            return None
        if shrinkage * rest.length < tolerance / 8:  # about the length of the step after this one
            return Optimum(near, rest, 0, True)
        point, step = near, rest
    return None


def _backtrack(
    evaluate: Callable[[Floats], Point], point: Point, change: Floats, slack: float, least_share: float
) -> Point | None:
    share = 1.0
    for _ in range(_RETREATS):
        trial = evaluate(point.theta + share * change)
        if trial.finite and trial.loglik >= point.loglik - slack:
            return trial
        # The peak of the parabola through both ends, kept between a tenth and a half of the step.
        rise = share * float(point.score @ change)
        shortfall = point.loglik + rise - trial.loglik if trial.finite else np.inf
        share *= min(max(rise / (2 * shortfall), 0.1), 0.5)
        if share < least_share:
            break
    return None
