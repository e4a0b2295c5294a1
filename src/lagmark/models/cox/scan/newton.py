"""Newton's method for a block of features at once. It gives up on any feature that needs a single fit's care."""

from dataclasses import dataclass

import numpy as np

from lagmark.arrays import Flags, Floats
from lagmark.models.cox.partial.sums import MAX_CANCELLATION
from lagmark.models.cox.scan import kernels
from lagmark.models.cox.scan.kernels import (
    CANCELLATION,
    EVENT_WEIGHT,
    LARGEST_RISK,
    LOGLIK,
    TOTAL_HAZARD,
    TOTALS_SIZE,
    Events,
    Runs,
    Workspace,
)
from lagmark.numerics.lanes import WIDTH, lane_zeros

_MAX_PASSES = 40
_MAX_RISE = 6.0  # of any row's η in one step, through the feature
_MAX_RISK = 1e80
# A single fit calls a column collinear, or looks for separation, well below these shares. They only hand it over.
_OWN_SHARE = 1e-6  # of a column's sum of squares, which is neither its mean's nor the earlier columns'
_COLLAPSED = 1e-4  # of its information at the start


def by_feature(lanes: Floats) -> Floats:
    """From (groups, ..., WIDTH) to (groups × WIDTH, ...)."""
    return np.moveaxis(lanes, -1, 1).reshape(len(lanes) * WIDTH, *lanes.shape[1:-1])


@dataclass(frozen=True)
class Points:
    """Each feature's log-likelihood and derivatives at its own θ. `squares` is the information's uncentred diagonal."""

    theta: Floats
    loglik: Floats
    score: Floats
    information: Floats
    squares: Floats
    event_weight: Floats
    accurate: Flags

    def where(self, chosen: Flags, others: "Points") -> "Points":
        """These points for the chosen features, and the others' for the rest."""
        pairs = zip(vars(self).values(), vars(others).values(), strict=True)
        return Points(*(np.where(chosen, ours.T, theirs.T).T for ours, theirs in pairs))


class BlockLikelihood:
    """The partial likelihoods of the features in `x` (groups, rows, WIDTH)."""

    def __init__(self, runs: Runs, events: Events, x: Floats) -> None:
        self._runs, self._events, self._x = runs, events, x
        places, columns = len(events.opens_segment) + 1, runs.z.shape[1] + 2
        shapes = (x.shape[1],), (places, columns), (2 * places,), (3, columns)
        self._work = Workspace(*(lane_zeros(*shape) for shape in shapes))

    def at(self, theta: Floats, wanted: Flags) -> Points:
        """The points at θ (features, parameters). Groups in which no feature is wanted are skipped."""
        groups, size = len(self._x), theta.shape[1]
        lanes = theta.reshape(groups, WIDTH, size).transpose(0, 2, 1).copy()
        sums = [np.zeros((groups, *shape, WIDTH)) for shape in ((TOTALS_SIZE,), (size,), (2, size, size))]
        chosen = np.flatnonzero(wanted.reshape(groups, WIDTH).any(axis=1))
        for group in chosen:
            out = (each[group] for each in sums)
            kernels.evaluate(self._runs, self._events, self._x[group], lanes[group], self._work, *out)
        totals, score, moments = map(by_feature, sums)
        lower = moments[:, 0] - moments[:, 1]
        information = np.where(np.tri(size, dtype=bool), lower, lower.transpose(0, 2, 1))
        largest = totals[:, LARGEST_RISK]
        accurate = np.maximum(totals[:, CANCELLATION], largest * totals[:, TOTAL_HAZARD]) < MAX_CANCELLATION
        accurate &= (largest < _MAX_RISK) & (largest > 1 / _MAX_RISK)
        squares = moments[:, 0].diagonal(0, 1, 2)
        return Points(theta, totals[:, LOGLIK], score, information, squares, totals[:, EVENT_WEIGHT], accurate)


@dataclass(frozen=True)
class Maxima:
    """Meaningful only where `found`. `variance` is that of the last parameter that was fitted."""

    theta: Floats
    loglik: Floats
    variance: Floats
    found: Flags


def climb(
    likelihood: BlockLikelihood, start: Points, wanted: Flags, size: int, extremes: Floats, tolerance: float
) -> Maxima:
    """Fit the first `size` parameters, until the next step is shorter than `tolerance` standard errors.

    `extremes` (2, features) are each feature's least and greatest values. A feature's course does not depend on
    the others in its block.
    """
    point, sound, share = start, wanted & start.accurate, np.ones(len(wanted))
    least_pivots = None
    for _ in range(_MAX_PASSES):
        step, pivots = _newton_steps(point, size)
        least_pivots = _COLLAPSED * pivots if least_pivots is None else least_pivots
        sound &= (pivots > np.maximum(least_pivots, _OWN_SHARE * point.squares[:, :size])).all(axis=1)
        gain = (step * point.score).sum(axis=1) / 2
        moving = sound & ~(2 * gain < tolerance**2)
        if not moving.any():
            break
        rise = (step[:, -1] * extremes).max(axis=0)
        share = np.minimum(share, _MAX_RISE / np.maximum(rise, _MAX_RISE))
        trial = likelihood.at(np.where(moving[:, None], point.theta + share[:, None] * step, point.theta), moving)
        sound &= trial.accurate | ~moving
        better = moving & (trial.loglik >= point.loglik - 1e-13 * np.abs(point.loglik))
        point, share = trial.where(better, point), np.where(better, 1.0, share / 2)
    variance = 1 / pivots[:, -1] if size else np.zeros(len(wanted))
    return Maxima(point.theta + step, point.loglik + gain, variance, sound & ~moving)


def _newton_steps(point: Points, size: int) -> tuple[Floats, Floats]:
    """The steps in the first `size` parameters, and each one's information given those before it.

    Elimination by hand, because a library's solver stops the whole block at one singular matrix.
    """
    system = np.concatenate([point.information[:, :size, :size], point.score[:, :size, None]], axis=2)
    pivots = np.empty((len(system), size))
    for column in range(size):
        pivots[:, column] = system[:, column, column]
        row = system[:, column] / pivots[:, column, None]
        system -= system[:, :, column, None] * row[:, None]
        system[:, column] = row
    step = np.zeros_like(point.score)
    step[:, :size] = system[:, :, -1]
    return step, pivots
