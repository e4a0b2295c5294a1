"""The time rules read one subject and one moment at a time, and small awkward cohorts to try them on.

All times are multiples of 1/4, which floats hold exactly. `Study.cohort(unit)` rescales them so that they do not.
"""

from dataclasses import dataclass
from math import inf, nan

import numpy as np
import pandas as pd

import lagmark as lm

TICK = 0.25


def cohort_of(subjects, assays, **options):
    """From tuples (id, exit, event) and (id, time, z)."""
    subjects = pd.DataFrame(subjects, columns=["id", "exit", "event"])
    return lm.Cohort(subjects, pd.DataFrame(assays, columns=["id", "time", "z"]), **options)


@dataclass
class Study:
    subjects: pd.DataFrame
    assays: pd.DataFrame
    within: float

    @classmethod
    def random(cls, seed, size=12):
        """Early, late, missing, repeated and slowly reported samples; every other study has delayed entry."""
        rng = np.random.default_rng(seed)
        entry = rng.integers(0, 6, size) * TICK * (seed % 2)
        subjects = pd.DataFrame(
            {"id": np.arange(size), "entry": entry, "exit": entry + rng.integers(1, 20, size) * TICK}
        )
        subjects = subjects.assign(event=rng.random(size) < 0.7, age=rng.normal(size=size))
        owner = np.repeat(np.arange(size), rng.integers(0, 8, size))
        time = rng.integers(-3, 18, len(owner)) * TICK * (rng.random(len(owner)) < 0.8)
        delay = rng.integers(0, 7, len(owner)) * TICK * (rng.random(len(owner)) < 0.5) * (seed % 3 > 0)
        assays = pd.DataFrame({"id": owner, "time": time, "available": time + delay})
        for name in "ab":
            assays[name] = np.where(rng.random(len(owner)) < 0.2, nan, rng.normal(size=len(owner)))
        return cls(subjects, assays, 0.5 * (seed % 4 > 1))

    def cohort(self, unit=1.0):
        subjects = self.subjects.assign(entry=self.subjects["entry"] * unit, exit=self.subjects["exit"] * unit)
        assays = self.assays.assign(
            time=(self.assays["time"] + 1) * unit - unit, available=self.assays["available"] * unit
        )
        options = {"entry": "entry", "available": "available", "duplicates": "mean"}
        return lm.Cohort(subjects, assays, baseline_within=self.within * unit, **options)

    def histories(self, marker):
        for row in self.subjects.itertuples():
            own = self.assays[(self.assays["id"] == row.id) & (self.assays["time"] <= row.exit)]
            origin = min(row.entry, max(0.0, min(own["time"], default=inf)))
            results = own[["time", "available", marker]].dropna().query(f"available < {row.exit}")
            yield row, History(list(results.itertuples(index=False, name=None)), origin, self.within)


@dataclass
class History:
    """One subject's results (sampled, known, value) for one marker. A reading is NaN while there is no value."""

    results: list
    origin: float
    within: float

    def is_baseline(self, sampled):
        first = min(time for time, _, _ in self.results)
        return sampled <= self.origin or sampled == first <= self.origin + self.within

    def applying(self, t, lag=0.0):
        """(sampled, mean of the replicates known) for each occasion that applies at t, oldest first."""
        replicates = {}
        for sampled, known, value in self.results:
            if t > known and (self.is_baseline(sampled) or t > sampled + lag):
                replicates.setdefault(sampled, []).append(value)
        return [(sampled, np.mean(values)) for sampled, values in sorted(replicates.items())]

    def value(self, t, lag=0.0, early="carry", expires=inf):
        applying = self.applying(t, lag)
        if applying and early == "zero" and t <= self.origin + lag:
            return 0.0
        return applying[-1][1] if applying and max(t - lag, self.origin) - applying[-1][0] <= expires else nan

    observed = value

    def baseline(self, t):
        return next((value for sampled, value in self.applying(t)[::-1] if self.is_baseline(sampled)), nan)

    def change(self, t, lag=0.0):
        return self.value(t, lag) - self.baseline(t)

    def slope(self, t, lag=0.0, early="carry"):
        applying = self.applying(t, lag)
        if len(applying) < 2 or (early == "zero" and t <= self.origin + lag):
            return 0.0 if applying else nan
        (then, before), (now, after) = applying[-2:]
        return (after - before) / (now - then)

    def _ticks(self, t, window, lag):
        """The lagged value on each tick of the window, where there is one."""
        values = [self.value(u, lag) for u in np.arange(t, max(t - window, self.origin + lag), -TICK)]
        return [value for value in values if not np.isnan(value)]

    def area(self, t, window=inf, lag=0.0):
        return TICK * sum(self._ticks(t, window, lag)) + 0 * self.value(t, lag)

    def average(self, t, window=inf, lag=0.0):
        return np.mean(self._ticks(t, window, lag) or self.value(t, lag))

    def delayed(self, t, delay, early):
        """m(t − delay) as a weighted link reads it: the first baseline to be known serves back to the origin."""
        if early == "zero" and t - delay <= self.origin:
            return 0.0
        known = min((known for sampled, known, _ in self.results if self.is_baseline(sampled)), default=inf)
        first = min(known for _, known, _ in self.results)
        if known < t and t - delay <= max(first, self.origin):
            return self.value(max(first, self.origin) + TICK / 2)
        return self.value(t - delay)
