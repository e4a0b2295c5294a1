"""A baseline hazard that gives nobody away: the jumps at single events, summed over periods of ten events or more.

Jump by jump, the sums over two risk sets differ by one person, whose covariates and event time can then be read off.
docs/methods-cox.md describes the periods.
"""

from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.runs import run_starts
from lagmark.disclosure import FEWEST, crowd_edges, round_end, round_range, round_step
from lagmark.models.cox.design import Design
from lagmark.models.cox.model import Baseline
from lagmark.records.result import Result

_MOST_PERIODS = 2_000
_BORROWED_PERIODS = 6
_STEEPEST = 0.9  # At a slope of 1 the hazard would reach 0.


@dataclass(frozen=True)
class Periods(Baseline):
    """Each jump is spread over (start, time]. The periods of one group do not overlap.

    A share u of the way through, the hazard is 1 + `slope` × (2u − 1) times its mean over the period.
    """

    start: Floats
    slope: Floats

    def take(self, places: Ints | slice) -> "Periods":
        return Periods(*(getattr(self, each.name)[places] for each in fields(self)))

    def shares(self, place: Ints, ends: Floats) -> Floats:
        """The share of each of these periods' hazard that falls between ends[0] and ends[1]."""
        start = self.start[place]
        low, high = np.clip((ends - start) / (self.time[place] - start), 0.0, 1.0)
        return (high - low) * (1 + self.slope[place] * (high + low - 1))


def pool(baseline: Baseline, design: Design, result: Result) -> tuple[Baseline, Periods]:
    """The jumps at times that ten events share, and the periods that hold all other events."""
    counts = design.ranges.tie_sizes
    borrows = np.bincount(baseline.group, counts)[baseline.group] < FEWEST
    cause = baseline.group // len(design.strata)
    cause_means = pd.DataFrame(baseline.mean).groupby(cause).transform("mean").to_numpy(float)
    baseline = _without_small_risk_sets(baseline, design.ranges.sizes, borrows, cause_means, result.estimate)
    follow_up = _FollowUp(design)
    parts = [_borrowed(baseline, counts, borrows, cause_means @ result.estimate, result.estimate, follow_up)]
    for places in np.split(np.arange(len(counts)), np.flatnonzero(run_starts(baseline.group))[1:]):
        if not borrows[places[0]]:
            span = follow_up.of_group(baseline.group[places[0]])
            parts.append(_pooled_group(baseline.take(places), counts[places], *span))
    joined = Periods(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(Periods)))
    order = np.lexsort((joined.time, joined.group))
    instant = (joined.start == joined.time)[order]
    return Baseline.take(joined, order[instant]), joined.take(order[~instant])


def _without_small_risk_sets(
    baseline: Baseline, sizes: Ints, borrows: Flags, cause_means: Floats, beta: Floats
) -> Baseline:
    """The mean of a small risk set is nearly one person's covariates, so a larger set's stands in for it.

    Its jump stays within a factor of e of what that mean would give, so that nobody's risk dominates a period.
    """
    means = pd.DataFrame(baseline.mean)
    large = means[sizes >= FEWEST].reindex(means.index).groupby(baseline.group)
    nearest = large.ffill().fillna(large.bfill())
    mean = nearest.fillna(pd.DataFrame(cause_means)).to_numpy(float)
    shift, leeway = (baseline.mean - mean) @ beta, np.where(borrows, 0.0, 1.0)
    return replace(baseline, log_jump=baseline.log_jump + shift - np.clip(shift, -leeway, leeway), mean=mean)


class _FollowUp:
    """Round limits of the time at risk, overall and in each group."""

    def __init__(self, design: Design) -> None:
        first = np.flatnonzero(run_starts(design.person) | run_starts(design.stratum))
        order = np.argsort(design.stratum[first], kind="stable")
        self._group = design.stratum[first][order]
        self._start = np.minimum.reduceat(design.rows.start, first)[order]
        self._stop = np.maximum.reduceat(design.rows.stop, first)[order]
        self.overall = round_range(self._start)[0], round_end(self._stop)

    def of_group(self, group: int) -> tuple[float, float]:
        own = slice(*np.searchsorted(self._group, [group, group + 1]))
        if own.stop - own.start < FEWEST:
            return self.overall
        return max(round_range(self._start[own])[0], self.overall[0]), min(round_end(self._stop[own]), self.overall[1])


def _pooled_group(jumps: Baseline, counts: Ints, low: float, high: float) -> Periods:
    shared = counts >= FEWEST
    start = stop = jumps.time[shared]
    if counts[~shared].sum() < FEWEST:  # Too few for a period, they join the nearest shared time.
        label = np.searchsorted((stop[1:] + stop[:-1]) / 2, jumps.time)
    else:
        size = max(FEWEST, int(counts.sum()) // _MOST_PERIODS)
        opens, closes = _periods(jumps.time[~shared], counts[~shared], low, high, size)
        label = np.where(shared, np.cumsum(shared) - 1, len(stop) + np.searchsorted(closes[:-1], jumps.time))
        start, stop = np.append(start, opens), np.append(stop, closes)
    log_total, variance, mean = _summed(jumps, label)
    # The slope gives the hazard the same mean time as the jumps have.
    middle = np.bincount(label, np.exp(jumps.log_jump - log_total[label]) * jumps.time)
    lateness = np.divide(middle - (start + stop) / 2, stop - start, out=np.zeros(len(stop)), where=stop > start)
    slope = np.clip(6 * lateness, -_STEEPEST, _STEEPEST).round(1)
    return Periods(stop, np.full(len(stop), jumps.group[0]), log_total, variance, mean, start, slope)


def _periods(times: Floats, counts: Ints, low: float, high: float, size: int) -> tuple[Floats, Floats]:
    """Starts and stops. A period does not reach far into a stretch with no event."""
    edges = np.concatenate([[low], crowd_edges(times, counts, size), [high]])
    cuts = np.searchsorted(times, edges[1:-1])
    first, last = times[np.append(0, cuts)], times[np.append(cuts, len(times)) - 1]
    slack = np.where(last > first, last - first, np.diff(edges)) / 2
    step = np.array([round_step(each / 2) for each in slack])
    start = np.where(first - edges[:-1] > slack, (np.ceil(first / step - 1e-6) - 1) * step, edges[:-1])
    stop = np.where(edges[1:] - last > slack, (np.floor(last / step + 1e-6) + 1) * step, edges[1:])
    return start, stop


def _summed(jumps: Baseline, label: Ints) -> tuple[Floats, Floats, Floats]:
    """The log_jump, relative_variance and mean of each label's total."""
    peak = np.full(label.max(initial=-1) + 1, -np.inf)
    np.maximum.at(peak, label, jumps.log_jump)
    size = np.exp(jumps.log_jump - peak[label])
    total = np.bincount(label, size)
    share, mean = size / total[label], np.zeros((len(total), jumps.mean.shape[1]))
    np.add.at(mean, label, share[:, None] * jumps.mean)
    variance = np.bincount(label, share**2 * jumps.relative_variance).astype(float)
    return peak + np.log(total), variance, mean


def _borrowed(
    baseline: Baseline, counts: Ints, borrows: Flags, centre: Floats, beta: Floats, follow_up: _FollowUp
) -> Periods:
    """A group with too few events takes its course in time from all the events, and keeps only its rounded total."""
    groups, first, label = np.unique(baseline.group[borrows], return_index=True, return_inverse=True)
    log_total, variance, mean = _summed(baseline.take(np.flatnonzero(borrows)), label)
    step, level = np.bincount(label, counts[borrows]) ** -0.5 / 2, centre[borrows][first]
    log_total = np.round((log_total + level) / step) * step - level
    variance = 2.0 ** (np.round(2 * np.log2(variance)) / 2)

    times, place = np.unique(baseline.time, return_inverse=True)
    size = max(FEWEST, int(counts.sum()) // _BORROWED_PERIODS)
    opens, closes = _periods(times, np.bincount(place, counts).astype(np.int64), *follow_up.overall, size)
    hazard = np.bincount(np.searchsorted(closes[:-1], baseline.time), np.exp(baseline.log_jump + baseline.mean @ beta))
    low, high = np.reshape([follow_up.of_group(group) for group in groups], (-1, 2)).T
    start, stop = np.maximum(opens, low[:, None]), np.minimum(closes, high[:, None])
    weight = hazard * np.maximum(stop - start, 0.0) / (closes - opens)
    group, period = np.nonzero(weight)
    share = weight[group, period] / weight.sum(axis=1)[group]
    parts = log_total[group] + np.log(share), variance[group] / share, mean[group]
    return Periods(stop[group, period], groups[group], *parts, start[group, period], np.zeros(len(share)))
