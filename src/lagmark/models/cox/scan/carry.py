"""From `WIDTH` features' cells to their values on shared rows. Each carries its own last result forward."""

import math
from typing import NamedTuple

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.numerics.compiling import kernel, lean_piece
from lagmark.numerics.lanes import WIDTH, Lanes, as_lanes, larger, spread, where_positive


class Arrivals(NamedTuple):
    """Visits in the order in which their results start to apply. Row i has seen those before `seen[i]`."""

    visit: Ints
    bounds: Ints  # by subject
    seen: Ints


class Timeline(NamedTuple):
    """The follow-up of a feature that is present at every visit, cut wherever any result arrives.

    A feature puts a subject at risk once one of its results is among the `admitting` arrivals: those of the
    scan's longest lag, so that all lags share their events.
    """

    visit_bounds: Ints  # by subject
    visit_size: Floats  # the samples that a visit stands for
    row_bounds: Ints  # by subject
    arrivals: Arrivals
    admitting: Arrivals
    active: Flags  # by row; False before a zero rule's lag
    event: Flags
    slot: Ints  # by row, its place among the rows that lie in a risk set; one past them if it lies in none
    literal_zero: bool  # whether an inactive row is 0 on the feature's own scale; otherwise any constant serves


# The rows of a summary. Deviations are from CENTRE, the mean of each subject's first value; SD is theirs too.
CENTRE, SD, LOWEST, HIGHEST, SAMPLES, SUBJECTS, EVENTS, INACTIVE_EVENTS = range(8)
SUMMARY_SIZE = 8
_TILE = 128  # visits transposed at a time, so that they stay in the cache


@kernel
def carry(timeline: Timeline, values: Floats, columns: Ints, cells: Floats, x: Floats, summary: Floats) -> None:
    """Fill `x` (slots + 1, WIDTH) and a zeroed `summary` from up to WIDTH rows of `values`.

    `columns` is each visit's place in `values`, and `cells` (visits, WIDTH) is scratch.
    """
    for low in range(0, len(columns), _TILE):
        places, tile = columns[low : low + _TILE], cells[low : low + _TILE]
        for feature in range(WIDTH):
            row = values[min(feature, len(values) - 1)]
            for visit in range(len(places)):
                tile[visit, feature] = row[np.uint64(places[visit])]
    results, out = as_lanes(cells), as_lanes(summary)
    _summarise_first_values(timeline.visit_bounds, results, out)
    _centre(results, out)
    _fill_rows(timeline, results, as_lanes(x), out)


@lean_piece
def if_present(x: Lanes, value: Lanes, otherwise: Lanes) -> Lanes:
    return where_positive(abs(x) + 1.0, value, otherwise)


@lean_piece
def _summarise_first_values(bounds: Ints, results: Lanes, out: Lanes) -> None:
    """Welford's running mean and sum of squares, which is exactly 0 for equal values."""
    count, mean, squares = spread(0.0), spread(0.0), spread(0.0)
    for subject in range(len(bounds) - 1):
        first = spread(np.nan)
        for visit in range(bounds[subject], bounds[subject + 1]):
            first = if_present(first, first, results[visit])
        count += if_present(first, spread(1.0), spread(0.0))
        deviation, share = if_present(first, first - mean, spread(0.0)), 1.0 / larger(count, 1.0)
        mean += deviation * share
        squares += deviation * deviation * (1.0 - share)
    out[CENTRE], out[SD] = mean, math.sqrt(squares / larger(count - 1.0, 1.0))


@lean_piece
def _centre(results: Lanes, out: Lanes) -> None:
    centre, below, above = out[CENTRE], spread(0.0), spread(0.0)
    for visit in range(len(results)):
        deviation = results[visit] - centre
        results[visit], below, above = deviation, larger(below, -deviation), larger(above, deviation)
    out[LOWEST], out[HIGHEST] = -below, above


@lean_piece
def _fill_rows(timeline: Timeline, results: Lanes, x: Lanes, out: Lanes) -> None:
    """Of the results that have arrived, the most recently sampled holds. A row that is not at risk gets NaN."""
    arrivals, admitting = timeline.arrivals, timeline.admitting
    inactive = -out[CENTRE] if timeline.literal_zero else spread(0.0)
    for subject in range(len(timeline.row_bounds) - 1):
        arrived, admitted = arrivals.bounds[subject], admitting.bounds[subject]
        value, newest, uncounted, at_risk = spread(np.nan), spread(-1.0), spread(0.0), spread(0.0)
        for row in range(timeline.row_bounds[subject], timeline.row_bounds[subject + 1]):
            for step in range(arrived, arrivals.seen[row]):
                visit = arrivals.visit[step]
                newer = if_present(results[visit], visit - newest, spread(0.0))
                value, newest = where_positive(newer, results[visit], value), where_positive(newer, visit, newest)
                uncounted = where_positive(newer, timeline.visit_size[visit], uncounted)
            for step in range(admitted, admitting.seen[row]):
                at_risk = if_present(results[admitting.visit[step]], spread(1.0), at_risk)
            arrived, admitted = arrivals.seen[row], admitting.seen[row]
            x[timeline.slot[row]] = where_positive(at_risk, value if timeline.active[row] else inactive, np.nan)
            if timeline.active[row]:
                out[SAMPLES] += at_risk * uncounted
                uncounted -= at_risk * uncounted
            if timeline.event[row]:
                out[EVENTS if timeline.active[row] else INACTIVE_EVENTS] += at_risk
        out[SUBJECTS] += at_risk
