"""Rows mapped to their ranges of event times. The symbols are those of docs/methods-cox.md."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort import merge_ties
from lagmark.cohort.runs import owned, run_starts
from lagmark.numerics.compiling import kernel


@dataclass(frozen=True)
class Ranges:
    """Row i is in the risk sets first[i] ≤ k < last[i]. `events` are the rows that end in one, in order of k."""

    first: Ints
    last: Ints
    events: Ints
    n_times: int

    @cached_property
    def event_time(self) -> Ints:
        """Each event's k."""
        return self.last[self.events] - 1

    @cached_property
    def tie_starts(self) -> Ints:
        """Where the events of each k begin among `events`."""
        return np.flatnonzero(run_starts(self.event_time))

    @cached_property
    def tie_sizes(self) -> Ints:
        return np.diff(self.tie_starts, append=len(self.events))

    @cached_property
    def sizes(self) -> Ints:
        """How many rows each risk set has."""
        return np.cumsum(np.bincount(self.first, minlength=self.n_times + 1) - np.bincount(self.last))[:-1]

    @cached_property
    def opens_segment(self) -> Flags:
        """The risk sets that share no row with the one before: a new stratum, or a time that cuts every row."""
        return _unshared(self.first, self.last, self.n_times)

    @cached_property
    def chain(self) -> tuple[Ints, Flags, Ints]:
        """How running sums, which go back in time, meet the rows.

        For each row: the k + 1 at which it enters them (0 if never), and whether the next row leaves them just
        there. Then the other rows that have to leave: one that reaches the start of its segment need not.
        """
        enters, handed_over, leaves = _chain(self.first, self.last, self.opens_segment)
        return enters, handed_over, np.flatnonzero(leaves)

    @cached_property
    def segment(self) -> Ints:
        return np.cumsum(self.opens_segment) - 1

    def efron_fractions(self, ties: str) -> Floats:
        """f_e: the share of the tied events' risk that has left the set before each event. Breslow's is 0."""
        if ties == "breslow":
            return np.zeros(len(self.events))
        return self._tie_rank

    @cached_property
    def _tie_rank(self) -> Floats:
        return (np.arange(len(self.events)) - self.tie_starts[self.event_time]) / self.tie_sizes[self.event_time]

    def over_ties(self, values: Floats) -> Floats:
        """Sum values (events, ...) over the events of each k."""
        if len(values) == self.n_times:
            return values
        if values.ndim == 1:
            return np.asarray(np.bincount(self.event_time, values), dtype=float)
        return np.add.reduceat(values, self.tie_starts, axis=0)


@dataclass(frozen=True)
class EventTimes:
    """The risk sets k, in order of stratum and time."""

    time: Floats
    stratum: Ints


def index_rows(
    start: Floats, stop: Floats, event: Flags, stratum: Ints | None, tolerance: float
) -> tuple[Ranges, EventTimes]:
    """Find the risk sets, and the range of them in which each (start, stop] row lies."""
    events = np.flatnonzero(event)
    times = np.unique(merge_ties(stop[events], tolerance))
    first, last = (count_up_to(times, owned(edge), tolerance) for edge in (start, stop))
    strata = np.zeros(len(times), np.int64)
    if stratum is not None:
        base = stratum * float(len(times))
        keys = np.unique(base[events] + last[events])
        first, last = (count_up_to(keys, base + edge, 0.0) for edge in (first, last))
        strata, place = np.divmod(keys.astype(np.int64) - 1, len(times))
        times = times[place]
    first[events] = np.minimum(first[events], last[events] - 1)  # a long chain of ties must not orphan an event
    in_order = np.sort(last[events] * len(first) + events) % len(first)
    return Ranges(first, last, in_order, len(times)), EventTimes(times, strata)


@kernel
def count_up_to(ordered: Floats, values: Floats, tolerance: float) -> Ints:
    """How many of `ordered` are at most each value plus the tolerance. A table of buckets narrows the search."""
    n_buckets, low = 4 * len(ordered), ordered[0]
    scale = n_buckets / (ordered[-1] - low) if ordered[-1] > low else 0.0
    before = np.zeros(n_buckets + 2, np.int32)
    for item in ordered:
        before[int(min((item - low) * scale, n_buckets)) + 1] += 1
    for bucket in range(n_buckets + 1):
        before[bucket + 1] += before[bucket]
    counts = np.empty(len(values), np.int64)
    for row in range(len(values)):
        value = values[row] + tolerance
        bucket = int(min(max((value - low) * scale, 0.0), n_buckets))
        left, right = before[bucket], before[bucket + 1]
        while right - left > 1:
            middle = (left + right) >> 1
            left, right = (middle, right) if ordered[middle] <= value else (left, middle)
        counts[row] = left + ((left < right) & (ordered[min(left, len(ordered) - 1)] <= value))
    return counts


@kernel
def _unshared(first: Ints, last: Ints, n_times: int) -> Flags:
    reach = np.zeros(n_times + 1, np.int64)
    for row in range(len(first)):
        reach[first[row]] = max(reach[first[row]], last[row])
    opens, furthest = np.empty(n_times, np.bool_), 0
    for k in range(n_times):
        opens[k] = furthest <= k
        furthest = max(furthest, reach[k])
    return opens


@kernel
def _chain(first: Ints, last: Ints, opens_segment: Flags) -> tuple[Any, Flags, Flags]:
    enters = np.zeros(len(first), np.uint32)
    handed_over, leaves = np.zeros(len(first), np.bool_), np.zeros(len(first), np.bool_)
    for row in range(len(first)):
        if first[row] < last[row]:
            enters[row] = last[row]
            if not opens_segment[first[row]]:
                if row > 0 and enters[row - 1] == first[row]:
                    handed_over[row - 1] = True
                else:
                    leaves[row] = True
    return enters, handed_over, leaves
