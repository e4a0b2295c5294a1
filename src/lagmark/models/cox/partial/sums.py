"""The two sums of a Cox model: over the rows of each risk set, and over the risk sets of each row.

Both weigh row i in set k by exp(η_i − c_k), where the shift c_k keeps the exponential finite.
"""

from typing import Protocol

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.models.cox.partial.blocks import Interpolation
from lagmark.models.cox.partial.chebyshev import tail
from lagmark.models.cox.partial.ranges import Ranges
from lagmark.numerics.compiling import kernel, lean_kernel
from lagmark.numerics.lanes import WIDTH, as_lanes, lane_zeros

MAX_CANCELLATION = 1e7  # Running sums are trusted while they keep about nine of their sixteen digits.
_MAX_ETA = 200.0
_MAX_TAIL = 1e-7  # as a share of each row's own risk
_TILE = 4 * WIDTH
_FEW_COLUMNS = 24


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
        table = np.zeros((len(values) + 1, ranges.n_times + 1))
        _mark_ends(table, values, self.weighted, ranges.first, *ranges.chain)
        totals = np.ascontiguousarray(table[:, 1:].T)
        self._cancellation = _accumulate(totals, ranges.opens_segment)
        return totals

    def over_times(self, increments: Floats) -> Floats:
        cumulative = np.concatenate(([0.0], np.cumsum(increments)))
        return _differences(cumulative, self.risk, self.ranges.first, self.ranges.last)

    def accurate(self, totals: Floats, event_weight: Floats) -> bool:
        """Whether S⁰, as `over_rows` has just found it, and differences of the cumulative hazard can be trusted."""
        if not (self.largest < _MAX_ETA and self._cancellation < MAX_CANCELLATION and totals.min() > np.exp(-_MAX_ETA)):
            return False
        return bool(np.exp(self.largest) * (event_weight / totals).sum() < MAX_CANCELLATION)


class TooCoarseError(Exception):
    """At this β, a block's sums cannot be interpolated accurately. It has to be split."""


class InterpolatedSums:
    """Running sums at each node, interpolated to the event times. It refuses an η that is not smooth enough."""

    def __init__(
        self, nodes: Interpolation, eta: Floats, weight: Floats | None, event_weight: Floats, n_events: int
    ) -> None:
        self._basis, self._running = nodes.basis, RunningSums(nodes.ranges, eta, weight)
        self._event_weight = np.tile(event_weight, len(nodes.basis))
        self.shift: Floats = np.zeros(nodes.basis.shape[1])
        risk = self._running.risk[n_events:].reshape(len(nodes.basis), -1)
        if not (self._running.largest < _MAX_ETA and (tail(risk) <= _MAX_TAIL * risk.min(axis=0)).all()):
            raise TooCoarseError

    def over_rows(self, values: Floats) -> Floats:
        totals = self._running.over_rows(values)
        if not self._running.accurate(totals[:, 0], self._event_weight):
            raise TooCoarseError
        return np.ascontiguousarray(np.einsum("mk,mkq->kq", self._basis, totals.reshape(*self._basis.shape, -1)))

    def over_times(self, increments: Floats) -> Floats:
        return self._running.over_times((self._basis * increments).ravel())


def weighted_squares(x: Floats, weight: Floats) -> Floats:
    """x diag(weight) x′ for x (p, rows). BLAS is slow on a few long columns, and best on many."""
    if len(x) > _FEW_COLUMNS:
        pieces = (slice(low, low + 2048) for low in range(0, len(weight), 2048))
        return np.asarray(sum((x[:, rows] * weight[rows]) @ x[:, rows].T for rows in pieces))
    products, tile = lane_zeros(len(x), len(x)), lane_zeros(len(x) + 1, _TILE // WIDTH)
    _add_squares(products, tile, tile.reshape(len(tile), _TILE), x, weight)
    lower = products.sum(axis=2)
    return lower + np.tril(lower, -1).T


@lean_kernel
def _mark_ends(
    table: Floats, values: Floats, risk: Floats, first: Ints, enters: Ints, handed_over: Flags, leaving: Ints
) -> None:
    """Add risk × (1, values) where each row enters and take it off where it leaves; see `Ranges.chain`.

    One column at a time, so that its line of the table (1 + q, times + 1) stays in the cache.
    """
    for column in range(len(table)):
        sums, following = table[column], 0.0
        source = values[column - 1] if column else risk
        for place in range(len(risk)):
            row = np.uint64(len(risk) - 1 - place)
            term = risk[row] * (source[row] if column else 1.0)
            sums[enters[row]] += term - following * handed_over[row]
            following = term
        for other in leaving:
            sums[first[other]] -= risk[other] * (source[other] if column else 1.0)


@lean_kernel
def _add_squares(products: Floats, tile: Floats, flat_tile: Floats, x: Floats, weight: Floats) -> None:
    """The lower triangle, with rows in the lanes. `tile` holds some rows of each column and then their weights."""
    sums, columns, p = as_lanes(products), as_lanes(tile), len(x)
    for base in range(0, len(weight), _TILE):
        for column in range(p + 1):
            source = x[column, base : base + _TILE] if column < p else weight[base : base + _TILE]
            for place in range(len(source)):
                flat_tile[column, place] = source[place]
            for place in range(len(source), _TILE):
                flat_tile[column, place] = 0.0
        for j in range(p):
            a, b = columns[p, 0] * columns[j, 0], columns[p, 1] * columns[j, 1]
            c, d = columns[p, 2] * columns[j, 2], columns[p, 3] * columns[j, 3]
            for k in range(j + 1):
                sums[j, k] += a * columns[k, 0] + b * columns[k, 1] + c * columns[k, 2] + d * columns[k, 3]


@kernel
def _accumulate(table: Floats, opens_segment: Flags) -> float:
    """Sum each segment of table (times, 1 + q) backwards in time. Returns the worst peak / S⁰."""
    worst, peak = 1.0, 0.0
    for k in range(len(opens_segment) - 1, -1, -1):
        if k + 1 == len(opens_segment) or opens_segment[k + 1]:
            peak = 0.0
        else:
            for column in range(table.shape[1]):
                table[k, column] += table[k + 1, column]
        peak = max(peak, table[k, 0])
        worst = max(worst, peak / abs(table[k, 0]))
    return worst


@kernel
def _differences(cumulative: Floats, risk: Floats, first: Ints, last: Ints) -> Floats:
    totals = np.empty(len(risk))
    for row in range(len(risk)):
        totals[row] = risk[row] * (cumulative[last[row]] - cumulative[first[row]])
    return totals
