"""How near the times that a lagged link reads lie to a subject's samples."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.runs import paired, run_starts
from lagmark.cohort.steps import NO_VALUE, Steps

MUCH_EXTRAPOLATION = 0.3  # The share of thinly supported events at which a summary warns


@dataclass(frozen=True, eq=False)
class Coverage:
    """One marker's sampling times, in order of subject and time. `origin` is each subject's.

    With `looks_back`, a later sample says nothing of an earlier time, as when the last result is carried forward.
    """

    subject: Ints
    time: Floats
    origin: Floats
    tolerance: float
    looks_back: bool = False

    @cached_property
    def usual_gap(self) -> float:
        """The median time between a subject's samples; 0 if nobody has two."""
        gaps = np.diff(self.time)[~run_starts(self.subject)[1:]]
        gaps = gaps[gaps > self.tolerance]
        return float(np.median(gaps)) if len(gaps) else 0.0

    def of_subjects(self, subjects: Ints) -> "Coverage":
        chosen = np.zeros(len(self.origin), dtype=bool)
        chosen[subjects] = True
        kept = chosen[self.subject]
        return replace(self, subject=self.subject[kept], time=self.time[kept])

    def neighbours(self, subject: Ints, time: Floats) -> tuple[Floats, Floats]:
        """The time since the subject's last sample and until the next; infinite where there is none."""
        after = np.searchsorted(paired(self.subject, self.time), paired(subject, time))
        owners, times = np.append(self.subject, -1), np.append(self.time, 0.0)
        since = np.where(owners[after - 1] == subject, time - times[after - 1], np.inf)
        return since, np.where(owners[after] == subject, times[after] - time, np.inf)

    def supported(self, lag: float, gap: float) -> Steps:
        """Has a value at t when t − lag is past the origin and within `gap` of a sample taken before t.

        Looking only at earlier samples keeps the choice of follow-up independent of what happens at t.
        """
        wait = lag if self.looks_back else max(lag - gap, 0.0)
        opens = np.maximum(self.time + wait, self.origin[self.subject] + lag)
        closes = self.time + lag + gap
        subject, opens, closes = (each[closes > opens] for each in (self.subject, opens, closes))
        first = run_starts(subject)
        first[1:] |= opens[1:] > closes[:-1]
        last = np.roll(first, -1)
        start = np.column_stack([opens[first], closes[last]]).ravel()
        visit = np.tile([0, NO_VALUE], np.count_nonzero(first))
        return Steps(np.repeat(subject[first], 2), start, visit, len(self.origin), self.tolerance)

    def thin(self, subject: Ints, time: Floats, lag: float, gap: float) -> Flags:
        """Which of these times are outside the supported follow-up."""
        return self.supported(lag, gap).visit_at(subject, time) == NO_VALUE
