"""Time nodes and the hazard's functions of time at them, laid out in lanes for the kernel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lagmark.arrays import Floats, Ints
from lagmark.cohort.runs import spans
from lagmark.models.joint.kernel.tables import Timeline
from lagmark.models.joint.likelihood.program import Entries
from lagmark.models.joint.likelihood.resolution import Resolution
from lagmark.models.joint.specification.design import Design
from lagmark.numerics.lanes import WIDTH, lane_zeros
from lagmark.numerics.quadrature import panel_nodes


@dataclass(frozen=True, eq=False)
class Part:
    """Units of one stratum. A unit is a subject followed from entry to `end`, and then having the event `cause`
    (0 for none). `position` is its place in the list that was split into parts.
    """

    subject: Ints
    end: Floats
    cause: Ints
    position: Ints
    stratum: int

    @property
    def n_blocks(self) -> int:
        return -(-len(self.subject) // WIDTH)

    def in_lanes(self, values: np.ndarray) -> Floats:
        """(..., units) to (..., blocks, W), with 0 in the empty lanes."""
        lanes = lane_zeros(*values.shape[:-1], self.n_blocks)
        lanes.reshape(*values.shape[:-1], self.n_blocks * WIDTH)[..., : len(self.subject)] = values
        return lanes


def no_timeline(part: Part) -> Timeline:
    """For the mixed model alone."""
    blocks, none = part.n_blocks, np.zeros(0, dtype=np.int64)
    empty = lane_zeros(0, blocks)
    shared, support = np.zeros((0, 0)), np.zeros((0, 2), dtype=np.int64)
    return Timeline(none, shared, support, shared, lane_zeros(0), none, none, empty, empty, empty, empty)


def panel_edges(design: Design, stratum: int, resolution: Resolution) -> Floats:
    """Cuts at every knot and kink, with long panels split and short ones added towards a singularity."""
    study, baselines = design.study, design.baselines[stratum]
    cuts: list[ArrayLike] = [
        design.kinks(resolution.gentle_kinks),
        [study.start, study.end],
        *(baseline.knots for baseline in baselines),
    ]
    if (zero := singularity(design)) is not None:
        cuts.append(zero + (study.end - zero) / 3.0 ** np.arange(1, resolution.graded + 1))
    edges = np.unique(np.clip(np.concatenate(cuts), study.start, study.end))
    edges = edges[np.diff(edges, prepend=-np.inf) > study.cohort.tolerance]
    pieces = np.ceil(np.diff(edges) * resolution.panels / (study.end - study.start) - 1e-9).astype(np.int64).clip(1)
    panel, piece = spans(np.zeros_like(pieces), pieces)
    return np.append(edges[panel] + np.diff(edges)[panel] * piece / pieces[panel], study.end)


def singularity(design: Design) -> float | None:
    """The time at which the hazard behaves like a power or a logarithm, if there is one."""
    if design.study.options.baseline_hazard == "weibull":
        return min(design.study.start, 0.0)
    return 0.0 if any(factor.rough_at_zero for factor in design.timed_factors) else None


def build_timeline(entries: Entries, multipliers: Floats, part: Part, resolution: Resolution) -> Timeline:
    design, points = entries.design, resolution.points
    edges = panel_edges(design, part.stratum, resolution)
    n_whole, unit, start, stop = _own_panels(design, part, edges)
    first_row, start, stop, owner = _pack_panels(part, unit, start, stop)

    whole = slice(0, int(n_whole.max()))
    shared_time, shared_weight = panel_nodes(edges[:-1][whole], edges[1:][whole], points, singularity(design))
    own_time, own_weight = (np.moveaxis(x, 0, 1) for x in panel_nodes(start, stop, points, singularity(design)))
    events = np.flatnonzero(part.cause)
    time = np.concatenate([shared_time.T.ravel(), own_time.ravel(), part.end[events]])
    own_subject = np.broadcast_to(owner[:, None], own_time.shape).ravel()
    subject = np.concatenate([np.zeros(shared_time.size, dtype=np.int64), own_subject, part.subject[events]])
    weight = np.concatenate(
        [shared_weight.T.ravel(), own_weight.ravel() * design.at_risk(own_time.ravel(), own_subject)]
    )

    shared, own = slice(0, shared_time.size), slice(shared_time.size, len(weight))
    causes, n_functions = design.n_causes, entries.n_functions + len(design.baseline_slots(part.stratum))
    shared_values, shared_weights = np.zeros((n_functions, shared.stop)), np.zeros((causes, shared.stop))
    own_values, own_weights = (lane_zeros(count, own_time.size // WIDTH) for count in (n_functions, causes))
    at_event, cause_of = lane_zeros(n_functions, part.n_blocks), np.zeros(n_functions, dtype=np.int64)
    terms, first_baseline = entries.basis(time, subject), entries.n_functions
    for cause, baseline in enumerate(design.baselines[part.stratum]):
        live = weight * design.live(part.stratum, cause, time[: len(weight)], subject[: len(weight)])
        shared_weights[cause], own_weights[cause] = live[shared], live[own].reshape(-1, WIDTH)
        functions = [entries.function(cause, kept) for kept in range(len(terms))]
        functions += range(first_baseline, first_baseline := first_baseline + baseline.size)
        cause_of[functions], of_cause = cause, np.flatnonzero(part.cause[events] == cause + 1)
        ended = events[of_cause]
        for function, values in zip(functions, (*terms, *baseline.basis(time)), strict=True):
            shared_values[function], own_values[function] = values[shared], values[own].reshape(-1, WIDTH)
            at_event[function].ravel()[ended] = values[own.stop :][of_cause]

    n_shared, reached = part.in_lanes(n_whole * points), shared_values != 0
    before, after = (np.count_nonzero(each.cumsum(axis=1) == 0, axis=1) for each in (reached, reached[:, ::-1]))
    return Timeline(
        cause=cause_of,
        shared=shared_values,
        shared_support=np.column_stack([before, shared.stop - after]).astype(np.int64),
        shared_weights=shared_weights,
        n_shared=n_shared,
        most_shared=n_shared.max(axis=1).astype(np.int64),
        own_start=first_row * points,
        own=own_values,
        own_weights=own_weights,
        event=at_event,
        multipliers=multipliers,
    )


def _own_panels(design: Design, part: Part, edges: Floats) -> tuple[Ints, Ints, Floats, Floats]:
    """How many whole panels each unit shares, and (unit, start, stop) of the rest, cut at the subject's own kinks."""
    last = np.searchsorted(edges[1:-1], part.end)
    if not design.personal:
        wide = np.flatnonzero(part.end > edges[last])
        return last, wide, edges[last[wide]], part.end[wide]
    entry = np.maximum(design.study.cohort.entry[part.subject], edges[0])
    subject, time = design.own_kinks
    first, past = (np.searchsorted(subject, part.subject + shift) for shift in (0, 1))
    kinked, kink = spans(first, past - first)
    after_entry = np.searchsorted(edges, entry, side="right")
    cut, edge = spans(after_entry, np.maximum(last + 1 - after_entry, 0))
    unit, start = np.concatenate([np.arange(len(last)), kinked, cut]), np.concatenate([entry, time[kink], edges[edge]])
    inside = (start >= entry[unit]) & (start < part.end[unit])
    unit, start = unit[inside], start[inside]
    order = np.lexsort((start, unit))
    unit, start = unit[order], start[order]
    stop = np.where(np.append(np.diff(unit), 1) > 0, part.end[unit], np.roll(start, -1))
    wide = stop > start + design.study.cohort.tolerance
    return np.zeros_like(last), unit[wide], start[wide], stop[wide]


def _pack_panels(part: Part, unit: Ints, start: Floats, stop: Floats) -> tuple[Ints, Floats, Floats, Ints]:
    """Rows (rows, W) of panels with their subjects, and each block's first row. An unused place has no length."""
    counts = np.bincount(unit, minlength=part.n_blocks * WIDTH)
    first_row = np.concatenate(([0], np.cumsum(counts.reshape(-1, WIDTH).max(axis=1))))
    rank = np.arange(len(unit)) - (np.cumsum(counts) - counts)[unit]
    place = (first_row[unit // WIDTH] + rank) * WIDTH + unit % WIDTH
    # An unused place repeats a time of a panel in its row, where every function is finite and no further one nonzero.
    source = np.zeros(first_row[-1], dtype=np.int64)
    source[place // WIDTH] = np.arange(len(unit))
    source = np.repeat(source, WIDTH)
    starts, owner = (start[source] + stop[source]) / 2, part.subject[unit[source]]
    stops = starts.copy()
    starts[place], stops[place], owner[place] = start, stop, part.subject[unit]
    return first_row, starts.reshape(-1, WIDTH), stops.reshape(-1, WIDTH), owner.reshape(-1, WIDTH)
