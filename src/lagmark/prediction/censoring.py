"""Outcomes in one window under censoring, by inverse-probability weights from the Kaplan-Meier estimate."""

import numpy as np

from lagmark.arrays import Floats, Ints


class Outcomes:
    """What had happened by the horizon to subjects who were all at risk at the landmark.

    `status` is the cause of an event by the horizon, or 0. `weight` is 1 / G, where G is the chance of still being
    uncensored just before the event, or at the horizon; it is 0 for those censored on the way. At a tied time,
    events come before censoring.
    """

    def __init__(self, exit: Floats, cause: Ints, horizon: float, tolerance: float) -> None:
        beyond = exit > horizon + tolerance
        if not beyond.any():
            # When follow-up closes at the horizon itself, those censored then are the only ones seen to survive.
            beyond = (exit >= horizon - tolerance) & (cause == 0)
        self.status, self.size = np.where(beyond, 0, cause), len(exit)
        self._censored = ~beyond & (cause == 0)
        times = np.unique(exit[self._censored])
        # The number of censoring times at which a subject was still open to censoring, and came through.
        self._passed = np.where(beyond, len(times), np.searchsorted(times, exit))
        lost = np.bincount(self._passed[self._censored], minlength=len(times))
        self._through = self._beyond_each(np.ones(self.size), len(times))
        self._rate = lost / (self._through + lost)
        uncensored = np.append(1.0, np.cumprod(1 - self._rate))
        self.weight = np.divide(1.0, uncensored[self._passed], out=np.zeros(self.size), where=~self._censored)
        self.followed = bool(beyond.any())
        self.identified = bool(uncensored[-1] > 0)

    def _beyond_each(self, values: Floats, count: int) -> Floats:
        """For each censoring time, the sum of the values of those who came through it."""
        return np.cumsum(np.bincount(self._passed, values, count + 1)[::-1], dtype=float)[::-1][1:]

    def mean(self, values: Floats) -> tuple[float, Floats]:
        """The weighted mean, and each subject's influence on it, which allows for G being estimated."""
        terms = self.weight * values
        carried = self._beyond_each(terms, len(self._rate)) / np.maximum(self._through, 1)
        compensator = np.append(0.0, np.cumsum(carried * self._rate))[self._passed + self._censored]
        correction = np.append(carried, 0.0)[self._passed] * self._censored - compensator
        return float(terms.mean()), terms - terms.mean() + correction
