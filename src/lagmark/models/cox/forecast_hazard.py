"""A Cox model's hazards on pieces of time in which a subject's terms are constant, and the risks they add up to."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.intervals import Intervals
from lagmark.models.cox.model import Baseline, CoxModel, DesignRows
from lagmark.models.cox.pooling import Periods
from lagmark.records.forecast import Remarks, Risks, Windows, delta_variance

_MOST_LOG_HAZARD = 100.0  # The risk is 1 long before this, and squares of the hazard stay finite.
_NO_JUMP = -1e300


class Hazards(NamedTuple):
    """For each piece and cause: the cumulative hazard, its variance with β known, and its gradient in β."""

    hazard: Floats
    variance: Floats
    gradient: Floats


def piece_hazards(model: CoxModel, periods: Periods, pieces: Intervals, rows: DesignRows, tolerance: float) -> Hazards:
    beta, by_cause, ends = model.result.estimate, [], np.array([pieces.start, pieces.stop])
    for cause in range(len(model.causes)):
        group, parts = cause * len(model.strata) + rows.stratum, []
        if len(model.baseline.time):
            first, last = _count_passed(model.baseline, group, ends + tolerance)
            parts.append(pooled(model.baseline, first, last - first))
        if len(periods.time):
            parts += _within_periods(periods, group, ends)
        jump, x = reduce(_Jumps.plus, parts), rows.x * model.of_cause(cause)
        hazard = np.exp(np.minimum(x @ beta + rows.offset + jump.log_jump, _MOST_LOG_HAZARD))
        by_cause.append((hazard, hazard**2 * jump.relative_variance, hazard[:, None] * (x - jump.mean)))
    return Hazards(*(np.stack(parts, axis=1) for parts in zip(*by_cause, strict=True)))


class _Jumps(NamedTuple):
    log_jump: Floats
    relative_variance: Floats
    mean: Floats

    def take(self, places: Ints) -> "_Jumps":
        return _Jumps(*(part.take(places, axis=0) for part in self))

    def plus(self, other: "_Jumps") -> "_Jumps":
        total = np.logaddexp(self.log_jump, other.log_jump)
        own, others = np.exp(self.log_jump - total), np.exp(other.log_jump - total)
        variance = own**2 * self.relative_variance + others**2 * other.relative_variance
        return _Jumps(total, variance, own[:, None] * self.mean + others[:, None] * other.mean)


def _count_passed(baseline: Baseline, group: Ints, time: Floats) -> Ints:
    """The place of the first jump after each time in its group or, if there is none, in a later group."""
    times, rank = np.unique(baseline.time, return_inverse=True)
    wanted = group * (len(times) + 1) + np.searchsorted(times, time, side="right")
    return np.searchsorted(baseline.group * (len(times) + 1) + rank, wanted)


def _within_periods(periods: Periods, group: Ints, ends: Floats) -> list[_Jumps]:
    """The part of the period in which each piece starts, the whole periods after it, and the part of the last."""
    first, last = _count_passed(periods, group, np.array([ends[0], np.nextafter(ends[1], -np.inf)]))

    def part(place: Ints, counted: Flags | bool = True) -> _Jumps:
        exists, place = place < len(periods.time), np.minimum(place, len(periods.time) - 1)
        share = periods.shares(place, ends)
        counted = counted & exists & (periods.group[place] == group) & (share > 0)
        share = np.where(counted, share, 1.0)
        log_jump = np.where(counted, periods.log_jump[place] + np.log(share), _NO_JUMP)
        return _Jumps(log_jump, periods.relative_variance[place] / share, periods.mean.take(place, axis=0))

    if (last <= first).all():
        return [part(first)]
    whole = pooled(periods, first + 1, np.maximum(last - first - 1, 0))
    return [part(first), whole, part(last, last > first)]


def pooled(baseline: Baseline, first: Ints, count: Ints) -> _Jumps:
    """Each run of jumps as one, put together from runs of 1, 2, 4, ... jumps.

    Differences of one running sum would cancel: at x = 0 the jumps can span hundreds of orders of magnitude.
    """
    runs = _Jumps(baseline.log_jump, baseline.relative_variance, baseline.mean)
    total = runs.take(np.minimum(first, len(runs.log_jump) - 1))
    total.log_jump[count % 2 == 0] = _NO_JUMP
    for length in 1 << np.arange(1, int(count.max(initial=0)).bit_length()):
        starts = np.arange(len(runs.log_jump) - length // 2)
        runs = runs.take(starts).plus(runs.take(starts + length // 2))
        chosen = np.flatnonzero(count & length)
        added = total.take(chosen).plus(runs.take(first[chosen] + count[chosen] % length))
        for part, values in zip(total, added, strict=True):
            part[chosen] = values
    return total


def single_risk(windows: Windows, pieces: Intervals, hazards: Hazards, vcov: Floats, remarks: Remarks) -> Risks:
    hazard, variance, gradient = (windows.totals(pieces, part) for part in hazards)
    return Risks(hazard, np.sqrt(variance + delta_variance(gradient, vcov)), remarks)


def competing_risks(windows: Windows, pieces: Intervals, hazards: Hazards, vcov: Floats, remarks: Remarks) -> Risks:
    """Aalen-Johansen: the events of a piece, S × (1 − exp(−H)), are shared out as the causes' hazards are."""

    def so_far(values: Floats) -> Floats:
        return pd.DataFrame(values).groupby(pieces.subject).cumsum().to_numpy()

    hazard, variance, gradient = hazards
    total = np.einsum("nc->n", hazard)[:, None]  # sum() is slow along so short an axis.
    survival = np.exp(total - so_far(total))
    positive = np.maximum(total, 1e-8)
    damping = -np.expm1(-positive) / positive
    damping_slope = (np.exp(-positive) - damping) / positive
    events = survival * damping * hazard
    risk = windows.totals(pieces, events)

    # The derivative of cause k's risk in cause c's hazard on a piece is lever[k] − risk[k], plus `own` if c = k.
    lever, own = so_far(events) + survival * damping_slope * hazard, survival * damping
    all_gradient, all_variance = np.einsum("ncp->np", gradient)[:, None], np.einsum("nc->n", variance)[:, None]
    in_beta = windows.totals(pieces, lever[..., None] * all_gradient + own[..., None] * gradient)
    in_beta -= risk[..., None] * windows.totals(pieces, all_gradient)
    square = windows.totals(pieces, lever**2 * all_variance + own * (2 * lever + own) * variance)
    cross, plain = windows.totals(pieces, lever * all_variance + own * variance), windows.totals(pieces, all_variance)
    return Risks.of_incidence(
        risk, square - 2 * risk * cross + risk**2 * plain + delta_variance(in_beta, vcov), remarks
    )
