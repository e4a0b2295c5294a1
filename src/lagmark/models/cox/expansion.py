"""The blocks of a design in which some column changes between samples.

A row for each member of each risk set is exact, but costs subjects × event times. Over a stretch of many event
times, each smooth piece of a row is instead evaluated at a few nodes, and the sums are interpolated between them.
A stretch on which that is not accurate to rounding is halved, until it is or until exact rows cost no more.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.cohort.runs import run_continues, spans
from lagmark.errors import LagmarkError, UnfitError
from lagmark.models.cox.partial.blocks import Block, Interpolation
from lagmark.models.cox.partial.chebyshev import N_NODES, centre_smooth, nodes_and_basis
from lagmark.models.cox.partial.ranges import Ranges
from lagmark.models.cox.time_functions import common_kinks

if TYPE_CHECKING:
    from lagmark.models.cox.design import Design

CELLS_IN_A_BLOCK = 1 << 20
CELLS_KEPT = 1 << 26  # The blocks beyond this are made afresh on every pass.
MOST_EXACT_ROWS = 1_000_000_000
LEAST_SAVING = 1.5  # the ratio of exact to interpolated rows from which interpolation pays
_CELLS_A_ROW = 4  # what a row costs beside its columns
_MOST_TURNOVER = 80_000  # the rows that a block may hold beyond those of its largest risk set


Stretch = tuple[int, int]  # the risk sets low ≤ k < high


class Expansion:
    """An iterable of blocks, in order of their risk sets. Unless it `interpolates`, all are exact."""

    def __init__(self, design: "Design", interpolates: bool) -> None:
        self._design, self._interpolates = design, interpolates
        self._width = len(design.effects) + _CELLS_A_ROW
        self._members_before = np.append(0, np.cumsum(design.ranges.sizes))
        self._kept: dict[Stretch, Block] = {}
        self._middles: dict[Stretch, int] = {}  # where each stretch that has been split was
        self._room = CELLS_KEPT if interpolates else 0
        if not interpolates and self._members_before[-1] > MOST_EXACT_ROWS:
            raise LagmarkError(
                f"A term changes between samples, so this needs every member of every risk set: "
                f"{self._members_before[-1]:,}, and the limit is {MOST_EXACT_ROWS:,}. Use fewer subjects, or round "
                "the exit times."
            )

    def __iter__(self) -> Iterator[Block]:
        return self._blocks((0, self._design.ranges.n_times))

    def _blocks(self, stretch: Stretch) -> Iterator[Block]:
        block = None if stretch in self._middles else self._kept.get(stretch) or self._new_block(stretch)
        yield from self._split(stretch) if block is None else (block,)

    def _split(self, stretch: Stretch) -> Iterator[Block]:
        if dropped := self._kept.pop(stretch, None):
            self._room += self._width * dropped.x.shape[1]
        middle = self._middles.get(stretch) or self._middles.setdefault(stretch, self._middle(*stretch))
        yield from self._blocks((stretch[0], middle))
        yield from self._blocks((middle, stretch[1]))

    def _middle(self, low: int, high: int) -> int:
        """An edge if there is one, or else the middle in time, which grades the stretches towards log(0)."""
        if len(edges := self._edges_within(low, high)):
            return int(edges[len(edges) // 2])
        times = self._design.times.time[low:high]
        return low + max(int(np.searchsorted(times, (times[0] + times[-1]) / 2)), 1)

    def _edges_within(self, low: int, high: int) -> Ints:
        return self._edges[np.searchsorted(self._edges, low, "right") : np.searchsorted(self._edges, high)]

    @cached_property
    def _edges(self) -> Ints:
        """The risk sets that open a stratum, or follow a kink in a function of time."""
        times, terms = self._design.times, self._design.terms
        kinks = common_kinks(terms.time_factors, terms.learnt, (times.time.min(), times.time.max()))
        period = np.searchsorted(kinks, times.time)
        return np.flatnonzero((np.diff(times.stratum) != 0) | (np.diff(period) != 0)) + 1

    @cached_property
    def _joined_before(self) -> Ints:
        ranges = self._design.ranges
        return np.append(0, np.cumsum(np.bincount(ranges.first[ranges.first < ranges.last], minlength=ranges.n_times)))

    def _new_block(self, stretch: Stretch) -> Block | None:
        """None if the stretch has to be split."""
        (low, high), sizes = stretch, self._design.ranges.sizes
        exact = self._members_before[high] - self._members_before[low]
        rows = sizes[low] + self._joined_before[high] - self._joined_before[low + 1]
        pieces, block = rows * max(len(self._design.terms.link_kinks), 1), None  # each kink may cut each row
        if not self._interpolates or high - low <= N_NODES or exact <= LEAST_SAVING * N_NODES * pieces:
            if high - low == 1 or exact * self._width <= CELLS_IN_A_BLOCK:
                block = self._exact(low, high)
        elif not len(self._edges_within(low, high)):
            largest = sizes[low:high].max()
            most = max(CELLS_IN_A_BLOCK // (N_NODES * self._width), largest + min(2 * largest, _MOST_TURNOVER))
            block = self._interpolated(low, high) if rows <= most else None
        if block is not None and self._width * block.x.shape[1] <= self._room:
            self._kept[stretch], self._room = block, self._room - self._width * block.x.shape[1]
        return block

    def _rows(self, low: int, high: int) -> tuple[Ints, Ints, Ints]:
        """The rows at risk in a stretch, and their ranges counted from its start."""
        whole = self._design.ranges
        rows = np.flatnonzero((whole.first < high) & (whole.last > low) & (whole.first < whole.last))
        return rows, np.maximum(whole.first[rows], low) - low, np.minimum(whole.last[rows], high) - low

    def _events(self, low: int, high: int) -> tuple[Ints, Ints]:
        """The rows that end in an event in a stretch, and their risk sets counted from its start."""
        whole = self._design.ranges
        chosen = slice(*np.searchsorted(whole.event_time, [low, high]))
        return whole.events[chosen], whole.event_time[chosen] - low

    def _exact(self, low: int, high: int) -> Block:
        design, (rows, first, last) = self._design, self._rows(low, high)
        member, k = spans(first, last - first)
        events = np.cumsum(last - first)[np.searchsorted(rows, self._events(low, high)[0])] - 1
        times = design.times.time[low:high]
        points = replace(design.points_at(rows[member], times[k]), distinct=(times, k))
        return design.block(Ranges(k, k + 1, events, high - low), points, rows[member], slice(low, high))

    def _interpolated(self, low: int, high: int) -> Block | None:
        """The events at their own times, and then every piece at each node. None if some column is not smooth."""
        design, times = self._design, self._design.times.time[low:high]
        (events, k), (nodes, basis) = self._events(low, high), nodes_and_basis(times)
        pieces, first, last = self._pieces(*self._rows(low, high), times)
        if len(shared := np.flatnonzero(Ranges(first, last, k[:0], len(times)).opens_segment[1:])):
            # Where all pieces change form at once, so does what they have in common, which has to be centred away.
            self._middles[low, high] = low + 1 + int(shared[len(shared) // 2])
            return None
        rows, distinct = np.append(events, np.tile(pieces, N_NODES)), np.append(times, nodes)
        place = np.append(k, np.repeat(len(times) + np.arange(N_NODES), len(pieces)))
        piece_time = np.append(times[k], np.tile(times[first], N_NODES))
        points = replace(design.points_at(rows, distinct[place]), distinct=(distinct, place), piece_time=piece_time)
        try:
            with np.errstate(all="ignore"):
                x, offset = design.terms.design(points, len(design.source.causes)), design.terms.offset(points)
        except UnfitError:  # Beyond its own row, a function of time may leave its domain.
            return None
        ends = first, last - 1
        centre = centre_smooth(x, k, ends, basis)
        offset_centre = np.zeros((1, len(times))) if offset is None else centre_smooth(offset[None], k, ends, basis)
        if centre is None or offset_centre is None:
            return None
        interpolation = Interpolation.of(first, last, basis, len(events), partial(self._split, (low, high)))
        ranges, weight = Ranges(k, k + 1, np.arange(len(k)), len(times)), design.weights_of(rows)
        return Block(ranges, x, centre, offset, offset_centre[0], weight, rows, slice(low, high), interpolation)

    def _pieces(self, rows: Ints, first: Ints, last: Ints, times: Floats) -> tuple[Ints, Ints, Ints]:
        """The rows and their ranges, cut wherever a link bends."""
        design, size = self._design, len(times)
        unit, keys = design.rows.subject[rows], [np.arange(len(rows)) * size + first]
        for kinks in design.terms.link_kinks:
            before, latest = kinks.step_at(unit, times[first]), kinks.step_at(unit, times[last - 1])
            after = np.maximum(before + 1, kinks.bounds[unit])
            row, kink = spans(after, np.maximum(latest + 1 - after, 0))
            keys.append(row * size + np.searchsorted(times - kinks.tolerance, kinks.start[kink], "right"))
        ordered = np.sort(np.concatenate(keys))
        row, start = np.divmod(ordered[~run_continues(ordered)], size)
        return rows[row], start, np.where(run_continues(row), np.roll(start, -1), last[row])
