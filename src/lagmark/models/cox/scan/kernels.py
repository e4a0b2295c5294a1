"""The partial likelihood of `WIDTH` features at once, one in each lane. Symbols are those of docs/methods-cox.md.

The features share their rows and adjusters z. A feature's value x is NaN on a row where it is not at risk. The
parameters θ are the adjusters' coefficients and then the feature's. A run is a stretch of rows that follow one
another and share z, most often a whole subject, so work that involves z alone is done once a run.
"""

import math
from typing import NamedTuple

from lagmark.arrays import Flags, Floats, Ints
from lagmark.numerics.compiling import kernel, lean_piece
from lagmark.numerics.lanes import Lanes, as_lanes, larger, spread, where_positive


class Runs(NamedTuple):
    """Run j holds the rows bounds[j] to bounds[j + 1], and its last row is in the risk sets before `last[j]`."""

    bounds: Ints
    last: Ints
    z: Floats  # (runs, adjusters)
    offset: Floats  # with the log of the weight
    first: Ints  # by row, its first risk set
    leaves: Ints  # by row, `first`, or 0 where the sums restart and nothing need be taken off
    upper: Ints  # by row, the place in the cumulative hazard at which it ends


class Events(NamedTuple):
    """Risk set k has the events bounds[k] to bounds[k + 1]."""

    bounds: Ints
    row: Ints
    z: Floats
    weight: Floats
    opens_segment: Flags
    efron: float  # 1 for Efron's rule and 0 for Breslow's


class Workspace(NamedTuple):
    """Lanes that one evaluation writes and the next may overwrite."""

    risk: Floats  # (rows,): w exp(η)
    table: Floats  # (times + 1, 1 + parameters): S¹ and then S⁰; set k is at k + 1
    hazard: Floats  # (2 × (times + 1),): Λ before each set, then the same as a row that ends in an event sees it
    scratch: Floats  # (3, 1 + parameters)


LOGLIK, CANCELLATION, LARGEST_RISK, TOTAL_HAZARD, EVENT_WEIGHT = range(5)
TOTALS_SIZE = 5
_TIED, _MEAN, _OBSERVED = range(3)  # The scratch: sums over one set's events, x̄_e, and Σ w_e (z, x, 1) over all.


@kernel
def evaluate(
    runs: Runs,
    events: Events,
    x: Floats,
    theta: Floats,
    work: Workspace,
    totals: Floats,
    score: Floats,
    moments: Floats,
) -> None:
    """Add to `totals`, `score` (parameters,) and the lower triangles of `moments` (2, parameters, parameters).

    The information is moments[0] − moments[1]. The log-likelihood leaves out the offsets of the events.
    """
    values, risk, table, hazard = as_lanes(x), as_lanes(work.risk), as_lanes(work.table), as_lanes(work.hazard)
    out, beta, gradient, products = as_lanes(totals), as_lanes(theta), as_lanes(score), as_lanes(moments)
    scratch = as_lanes(work.scratch)
    work.table.fill(0.0)
    out[LARGEST_RISK] = _mark_ends(runs, values, beta, risk, table)
    _sweep(events, values, risk, table, hazard, scratch, out, gradient, products[1])
    out[TOTAL_HAZARD] = _accumulate_hazard(hazard)
    _weighted_squares(runs, values, risk, hazard, products[0])
    for column in range(len(beta)):
        out[LOGLIK] += beta[column] * scratch[_OBSERVED, column]
        gradient[column] += scratch[_OBSERVED, column]
    out[EVENT_WEIGHT] = scratch[_OBSERVED, len(beta)]


@lean_piece
def _or_zero(x: Lanes, value: Lanes) -> Lanes:
    """`value` where x is not NaN."""
    return where_positive(abs(x) + 1.0, value, 0.0)


@lean_piece
def _mark_ends(runs: Runs, x: Lanes, theta: Lanes, risk: Lanes, table: Lanes) -> Lanes:
    """Write how the sums change, backwards in time, at each row's ends. Returns the largest risk."""
    n_z = runs.z.shape[1]
    slope, largest = theta[n_z], spread(0.0)
    for run in range(len(runs.last)):
        base = spread(runs.offset[run])
        for column in range(n_z):
            base += theta[column] * runs.z[run, column]
        before, before_x = spread(0.0), spread(0.0)
        for row in range(runs.bounds[run], runs.bounds[run + 1]):
            r = _or_zero(x[row], math.exp(base + slope * x[row]))
            r_x = _or_zero(x[row], r * x[row])
            risk[row], largest = r, larger(largest, r)
            _add(table, runs.leaves[row], before - r, before_x - r_x, runs.z, run)
            before, before_x = r, r_x
        _add(table, runs.last[run], before, before_x, runs.z, run)
    return largest


@lean_piece
def _add(table: Lanes, place: int, r: Lanes, r_x: Lanes, z: Floats, owner: int) -> None:
    """table[place] += (r z, r x, r)."""
    n_z = z.shape[1]
    for column in range(n_z):
        table[place, column] += r * z[owner, column]
    table[place, n_z] += r_x
    table[place, n_z + 1] += r


@lean_piece
def _sweep(
    events: Events,
    x: Lanes,
    risk: Lanes,
    table: Lanes,
    hazard: Lanes,
    scratch: Lanes,
    out: Lanes,
    score: Lanes,
    squares: Lanes,
) -> None:
    """Go back through the risk sets, summing the table and taking each event's terms."""
    n_times, size = len(events.opens_segment), len(score)
    peak = spread(0.0)
    for column in range(size + 1):
        scratch[_OBSERVED, column] = spread(0.0)
    for k in range(n_times - 1, -1, -1):
        restarts = k + 1 == n_times or events.opens_segment[k + 1]
        for column in range(size + 1):
            scratch[_TIED, column] = spread(0.0)
            if not restarts:
                table[k + 1, column] += table[k + 2, column]
        peak = table[k + 1, size] if restarts else larger(peak, table[k + 1, size])
        count, weight = spread(0.0), spread(0.0)
        for event in range(events.bounds[k], events.bounds[k + 1]):
            value, r = x[events.row[event]], risk[events.row[event]]
            w = _or_zero(value, spread(events.weight[event]))
            count, weight = count + where_positive(w, 1.0, 0.0), weight + w
            _add(scratch, _TIED, r, _or_zero(value, r * value), events.z, event)
            _add(scratch, _OBSERVED, w, _or_zero(value, w * value), events.z, event)
        out[CANCELLATION] = larger(out[CANCELLATION], where_positive(count, peak / abs(table[k + 1, size]), 0.0))
        jump, spared = spread(0.0), spread(0.0)
        for rank in range(events.bounds[k + 1] - events.bounds[k]):
            # A lane has only the first `count` of these terms, as the others' subjects are not at risk in it.
            share = where_positive(count - rank, weight / count, 0.0)
            fraction = where_positive(share, events.efron * rank / count, 0.0)
            denominator = where_positive(share, table[k + 1, size] - fraction * scratch[_TIED, size], 1.0)
            reciprocal = 1.0 / denominator
            out[LOGLIK] -= share * math.log(denominator)
            jump, spared = jump + share * reciprocal, spared + fraction * share * reciprocal
            for column in range(size):
                mean = (table[k + 1, column] - fraction * scratch[_TIED, column]) * reciprocal
                scratch[_MEAN, column] = mean
                score[column] -= share * mean
                for other in range(column + 1):
                    squares[column, other] += share * mean * scratch[_MEAN, other]
        hazard[k + 1], hazard[n_times + k + 2] = jump, spared


@lean_piece
def _accumulate_hazard(hazard: Lanes) -> Lanes:
    """From each set's jump, and the part of it that its own events are spared, to the two cumulative hazards."""
    half = len(hazard) // 2
    for place in range(1, half):
        hazard[place] += hazard[place - 1]
        hazard[half + place] = hazard[place] - hazard[half + place]
    return hazard[half - 1]


@lean_piece
def _weighted_squares(runs: Runs, x: Lanes, risk: Lanes, hazard: Lanes, squares: Lanes) -> None:
    """Σ_i w_i exp(η_i) ΔΛ_i (z_i, x_i)(z_i, x_i)′."""
    n_z = runs.z.shape[1]
    for run in range(len(runs.last)):
        total, total_x, total_xx = spread(0.0), spread(0.0), spread(0.0)
        for row in range(runs.bounds[run], runs.bounds[run + 1]):
            value = _or_zero(x[row], x[row])
            expected = risk[row] * (hazard[runs.upper[row]] - hazard[runs.first[row]])
            total += expected
            total_x += expected * value
            total_xx += expected * value * value
        squares[n_z, n_z] += total_xx
        for column in range(n_z):
            squares[n_z, column] += total_x * runs.z[run, column]
            for other in range(column + 1):
                squares[column, other] += total * (runs.z[run, column] * runs.z[run, other])
