"""Residuals of the follow-up rows and of the events. The symbols are those of docs/methods-cox.md."""

from collections.abc import Callable, Iterable

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.models.cox.partial.likelihood import RiskSets


def martingale(sets: RiskSets) -> Floats:
    """(1, rows): M_i, observed less expected events."""
    residuals = -sets.expected()
    residuals[sets.block.ranges.events] += 1.0
    return residuals[None]


def schoenfeld(sets: RiskSets) -> Floats:
    """(events, p): x_e less the mean of its risk set, averaged over tied events."""
    ranges = sets.block.ranges
    return sets.block.event_x - (ranges.over_ties(sets.mean) / ranges.tie_sizes[:, None])[ranges.event_time]


def score(sets: RiskSets) -> Floats:
    """(p, rows): U_i = ∫ (x_i − x̄) dM_i."""
    block, expected = sets.block, sets.expected()
    residuals = np.empty_like(block.x)
    for out, x, mean, own in zip(residuals, block.x, sets.mean.T, schoenfeld(sets).T, strict=True):
        np.subtract(sets.expected(mean), x * expected, out=out)
        out[block.ranges.events] += own
    return residuals


def by_group(
    all_sets: Iterable[RiskSets], residual: Callable[[RiskSets], Floats], group: Ints, weighted: bool
) -> Floats:
    """(q, groups): a residual summed over the follow-up rows of each group."""
    total, size = None, int(group.max()) + 1
    for sets in all_sets:
        block, values = sets.block, residual(sets)
        if weighted and block.weight is not None:
            values *= block.weight
        members, sums = group[block.rows], np.empty((len(values), size))
        for out, column in zip(sums, values, strict=True):
            out[:] = np.bincount(members, column, size)
        total = sums if total is None else total + sums
    assert total is not None
    return total
