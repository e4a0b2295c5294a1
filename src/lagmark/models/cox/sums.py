"""The two sums of a Cox model: over the rows of each risk set, and over the risk sets of each row.

Both weigh row i in set k by exp(η_i − c_k), where the shift c_k keeps the exponential finite.
"""

from typing import Protocol

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.models.cox.blocks import Ranges
from lagmark.numerics.compiling import kernel

MAX_CANCELLATION = 1e7  # Running sums are trusted while they keep about nine of their sixteen digits.
_MAX_ETA = 200.0


class Sums(Protocol):
    shift: Floats

    def over_rows(self, values: Floats) -> Floats:
        """(times, 1 + q): Σ_i w_i exp(η_i − c_k) (1, values_i) over each risk set, for values (q, rows)."""

    def over_times(self, increments: Floats) -> Floats:
        """(rows,): Σ_k exp(η_i − c_k) increments_k over each row's risk sets."""


class RunningSums:
    """Add a row where it enters and subtract it where it leaves: O(rows), but a huge η cancels badly."""

    def __init__(self, ranges: Ranges, eta: Floats, weight: Floats | None) -> None:
        self.ranges = ranges
        self.shift: Floats = np.zeros(ranges.n_times)
        self.largest = float(eta.max())
        with np.errstate(over="ignore"):
            self.risk = np.exp(eta)
            self.weighted = self.risk if weight is None else self.risk * weight
        self._cancellation = np.inf

    def over_rows(self, values: Floats) -> Floats:
        ranges = self.ranges
        table = np.zeros((ranges.n_times + 1, len(values) + 1))
        _mark_ends(table, values, self.weighted, ranges.first, ranges.last, ranges.opens_segment)
        self._cancellation = _accumulate(table, ranges.opens_segment)
        return table[1:]

    def over_times(self, increments: Floats) -> Floats:
        cumulative = np.concatenate(([0.0], np.cumsum(increments)))
        return _differences(cumulative, self.risk, self.ranges.first, self.ranges.last)

    def accurate(self, totals: Floats, event_weight: Floats) -> bool:
        """Whether S⁰, as `over_rows` has just found it, and differences of the cumulative hazard can be trusted."""
        if not (self.largest < _MAX_ETA and self._cancellation < MAX_CANCELLATION and totals.min() > np.exp(-_MAX_ETA)):
            return False
        return bool(np.exp(self.largest) * (event_weight / totals).sum() < MAX_CANCELLATION)


@kernel
def _mark_ends(table: Floats, values: Floats, risk: Floats, first: Ints, last: Ints, opens_segment: Flags) -> None:
    """Add risk × (1, values) at a row's last set, and take it off before its first unless the sums restart there."""
    for row in range(len(risk)):
        low, high, r = first[row], last[row], risk[row]
        if low < high:
            leaves = 0 if opens_segment[low] else low
            table[high, 0] += r
            table[leaves, 0] -= r
            for column in range(len(values)):
                term = r * values[column, row]
                table[high, column + 1] += term
                table[leaves, column + 1] -= term


@kernel
def _accumulate(table: Floats, opens_segment: Flags) -> float:
    """Sum each segment backwards in time, so that table[k + 1] serves set k. Returns the worst peak / S⁰."""
    worst, peak = 1.0, 0.0
    for k in range(len(opens_segment) - 1, -1, -1):
        if k + 1 == len(opens_segment) or opens_segment[k + 1]:
            peak = 0.0
        else:
            for column in range(table.shape[1]):
                table[k + 1, column] += table[k + 2, column]
        peak = max(peak, table[k + 1, 0])
        worst = max(worst, peak / abs(table[k + 1, 0]))
    return worst


@kernel
def _differences(cumulative: Floats, risk: Floats, first: Ints, last: Ints) -> Floats:
    totals = np.empty(len(risk))
    for row in range(len(risk)):
        totals[row] = risk[row] * (cumulative[last[row]] - cumulative[first[row]])
    return totals
