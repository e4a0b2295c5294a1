"""Design rows with their risk sets, centred. The symbols are those of docs/methods-cox.md."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.models.cox.partial.ranges import Ranges
from lagmark.numerics.compiling import kernel


@dataclass(frozen=True)
class Interpolation:
    """The sum over risk set k is Σ_m basis[m, k] × the sum over set m × times + k of `ranges`: its rows at node m.

    `split` gives the same risk sets as shorter blocks.
    """

    ranges: Ranges
    basis: Floats
    split: Callable[[], Iterable["Block"]]

    @classmethod
    def of(
        cls, first: Ints, last: Ints, basis: Floats, n_events: int, split: Callable[[], Iterable["Block"]]
    ) -> "Interpolation":
        """For rows that are the events, which count in no sum, and then pieces with these ranges at each node."""
        shifts, outside = np.arange(len(basis))[:, None] * basis.shape[1], np.zeros(n_events, np.int64)
        first, last = np.append(outside, first + shifts), np.append(outside, last + shifts)
        return cls(Ranges(first, last, outside[:0], basis.size), basis, split)


@dataclass(frozen=True)
class Block:
    """Whole risk sets with their design rows: a Cox problem in itself.

    `x` is (p, rows), less `centre` (p, segments), which cancels in every risk set; the offset is centred likewise.
    `rows` are places in the fit's follow-up and `times` in its risk sets. With an `interpolation`, `ranges` covers
    only the first rows, which are the events.
    """

    ranges: Ranges
    x: Floats
    centre: Floats
    offset: Floats | None
    offset_centre: Floats
    weight: Floats | None
    rows: Ints | slice
    times: slice
    interpolation: Interpolation | None = None

    @classmethod
    def centred(
        cls,
        ranges: Ranges,
        x: Floats,
        offset: Floats | None = None,
        weight: Floats | None = None,
        rows: Ints | slice = slice(None),
        times: slice = slice(None),
    ) -> "Block":
        """The block of these columns. It takes over `x` and `offset`, which must be C-contiguous, and changes them."""
        centre = _centre_in_place(x, ranges)
        offset_centre = np.zeros(centre.shape[1]) if offset is None else _centre_in_place(offset[None], ranges)[0]
        return cls(ranges, x, centre, offset, offset_centre, weight, rows, times)

    @cached_property
    def event_x(self) -> Floats:
        """(events, p)."""
        return np.ascontiguousarray(self.x.take(self.ranges.events, axis=1).T)

    @cached_property
    def event_weight(self) -> Floats:
        return np.ones(len(self.ranges.events)) if self.weight is None else self.weight[self.ranges.events]

    @cached_property
    def tie_weight(self) -> Floats:
        """For each event, the mean weight of those tied with it."""
        return (self.ranges.over_ties(self.event_weight) / self.ranges.tie_sizes)[self.ranges.event_time]


@dataclass(frozen=True)
class Afresh:
    """Blocks that are made again each time they are read."""

    make: Callable[[], Iterable[Block]] = field(repr=False)

    def __iter__(self) -> Iterator[Block]:
        return iter(self.make())


def changed(blocks: Iterable[Block], change: Callable[[Block], Block]) -> Iterable[Block]:
    """Each block with a change, which also reaches those that it may be split into."""

    def each(block: Block) -> Block:
        if (old := block.interpolation) is None:
            return change(block)
        return replace(change(block), interpolation=replace(old, split=lambda: map(each, old.split())))

    return list(map(each, blocks)) if isinstance(blocks, list) else Afresh(lambda: map(each, blocks))


def mapped(blocks: Iterable[Block], matrix: Floats) -> Iterable[Block]:
    """The blocks with the columns matrix @ x."""
    if matrix.shape[0] == matrix.shape[1] and np.array_equal(matrix, np.eye(len(matrix))):
        return blocks
    return changed(blocks, lambda block: replace(block, x=matrix @ block.x, centre=matrix @ block.centre))


def _centre_in_place(x: Floats, ranges: Ranges) -> Floats:
    """Subtract a typical row from each segment of x (p, rows), and return those rows (p, segments).

    It is the median of three members: one outlier does not move it, and a constant column becomes exactly 0.
    """
    members = _three_members(ranges.first, ranges.last, ranges.segment)
    a, b, c = (x[:, rows] for rows in members)
    centre = np.ascontiguousarray(np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)))
    _subtract_centre(x, centre, ranges.first, ranges.last, ranges.segment)
    return centre


@kernel
def _three_members(first: Ints, last: Ints, segment: Ints) -> Ints:
    """(3, segments): each segment's first row, its last, and one that lies well between them."""
    members, seen = np.zeros((3, segment[-1] + 1), np.int64), np.zeros(segment[-1] + 1, np.int64)
    for row in range(len(first)):
        if first[row] < last[row]:
            part = segment[first[row]] if len(seen) > 1 else 0
            count = seen[part]
            if count == 0:
                members[0, part] = members[2, part] = row
            if count & (count - 1) == 0:
                members[1, part] = members[2, part]
            members[2, part], seen[part] = row, count + 1
    return members


@kernel
def _subtract_centre(x: Floats, centre: Floats, first: Ints, last: Ints, segment: Ints) -> None:
    """A row that is in no risk set becomes 0, so that its values cannot overflow."""
    for low in range(0, len(first), 2048):
        starts, ends = first[low : low + 2048], last[low : low + 2048]
        for column in range(len(x)):
            values, typical = x[column, low : low + 2048], centre[column]
            if len(typical) == 1:
                only = typical[0]
                for row in range(len(values)):
                    values[row] = values[row] - only if starts[row] < ends[row] else 0.0
            else:
                for row in range(len(values)):
                    values[row] = values[row] - typical[segment[starts[row]]] if starts[row] < ends[row] else 0.0
