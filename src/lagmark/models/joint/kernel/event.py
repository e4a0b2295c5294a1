"""The event half: log E exp G(m + C u) by adaptive quadrature, with its derivatives in (m, C)."""

import math
from typing import NamedTuple

from numba import uintp  # An unsigned index spares the test for a negative one.

from lagmark.arrays import Floats, Ints
from lagmark.models.joint.kernel.algebra import cholesky, clear, diagonalise, set_identity, solve_lower, solve_upper
from lagmark.models.joint.kernel.tables import Gaussian, Integral, Nodes, Rule, Timeline
from lagmark.numerics.compiling import inlined_piece, lean_piece
from lagmark.numerics.lanes import Lanes, as_lanes, lane_sum, larger, spread, where_positive

_MODE_STEPS = 60
_MODE_TOLERANCE = 1e-3  # On a block's summed squared steps. The mode only centres the rule, so it need not be exact.


class BlockNodes(NamedTuple):
    """The functions of time at one block's `size` nodes, of which the first `n_shared` are shared."""

    cause: Ints
    shared: Floats
    own: Lanes
    event: Lanes
    support: Ints
    block: int
    n_shared: int
    size: int
    own_offset: int  # from a node of the block to its place in `own`


@lean_piece
def gather_nodes(timeline: Timeline, block: int, nodes: Nodes) -> BlockNodes:
    """Write each node's weight, and the ranges of nodes on which each function is not 0."""
    weight, own, support = as_lanes(nodes.weight), as_lanes(timeline.own), nodes.support
    n_shared, first, last = timeline.most_shared[block], timeline.own_start[block], timeline.own_start[block + 1]
    offset, outlived = first - n_shared, as_lanes(timeline.n_shared)[block]
    for cause in range(len(weight)):
        for j in range(n_shared):
            weight[cause, j] = where_positive(outlived - j, timeline.shared_weights[cause, j], 0.0)
        for j in range(first, last):
            weight[cause, j - offset] = as_lanes(timeline.own_weights)[cause, j]
    for function in range(len(own)):
        low, high = first, last
        while low < high and lane_sum(abs(own[function, low])) == 0.0:
            low += 1
        while low < high and lane_sum(abs(own[function, high - 1])) == 0.0:
            high -= 1
        support[function, 0] = timeline.shared_support[function, 0]
        support[function, 1] = min(timeline.shared_support[function, 1], n_shared)
        support[function, 2], support[function, 3] = low - offset, high - offset
    event = as_lanes(timeline.event)
    return BlockNodes(timeline.cause, timeline.shared, own, event, support, block, n_shared, last - offset, offset)


@inlined_piece
def _sum_over_nodes(at: BlockNodes, function: int, within: int, values: Lanes) -> Lanes:
    """Σ function × values, over the nodes where the function `within` is not 0 either."""
    support, total, odd = at.support, spread(0.0), spread(0.0)
    first, last = max(support[function, 0], support[within, 0]), min(support[function, 1], support[within, 1])
    for j in range(first, last - 1, 2):  # Two sums, so that neither waits for the other.
        total += at.shared[uintp(function), uintp(j)] * values[uintp(j)]
        odd += at.shared[uintp(function), uintp(j + 1)] * values[uintp(j + 1)]
    if last > first and (last - first) & 1:
        odd += at.shared[function, last - 1] * values[last - 1]
    for j in range(max(support[function, 2], support[within, 2]), min(support[function, 3], support[within, 3])):
        total += at.own[uintp(function), uintp(j + at.own_offset)] * values[uintp(j)]
    return total + odd


@lean_piece
def linearise(at: BlockNodes, gaussian: Gaussian, nodes: Nodes) -> None:
    """Write the log hazard at each node, and at the event, as coefficients of (1, u)."""
    mean, factor = as_lanes(gaussian.mean), as_lanes(gaussian.spread)
    log_hazard, at_event = as_lanes(nodes.log_hazard), as_lanes(nodes.at_event)
    for d in range(len(at_event)):
        at_event[d] = spread(0.0)
        for cause in range(len(log_hazard)):
            for j in range(at.size):
                log_hazard[cause, d, j] = spread(0.0)
        for function in range(len(factor) if d else len(mean)):
            coefficient, row = factor[function, d - 1] if d else mean[function], log_hazard[at.cause[function], d]
            at_event[d] += coefficient * at.event[function, at.block]
            for j in range(at.support[function, 0], at.support[function, 1]):
                row[uintp(j)] += coefficient * at.shared[function, uintp(j)]
            for j in range(at.support[function, 2], at.support[function, 3]):
                row[uintp(j)] += coefficient * at.own[function, uintp(j + at.own_offset)]


@lean_piece
def _log_integrand(point: Lanes, count: int, nodes: Nodes) -> Lanes:
    """G(u) − u'u/2 at `point` = (1, u), leaving each node's hazard mass behind."""
    log_hazard, weight, mass = as_lanes(nodes.log_hazard), as_lanes(nodes.weight), as_lanes(nodes.mass)
    at_event = as_lanes(nodes.at_event)
    total = at_event[0]
    for d in range(1, len(point)):
        total += point[d] * (at_event[d] - 0.5 * point[d])
    for cause in range(len(mass)):
        for j in range(count):
            eta = log_hazard[cause, 0, j]
            for d in range(1, len(point)):
                eta += log_hazard[cause, d, j] * point[d]
            mass[cause, j] = weight[cause, j] * math.exp(eta)
            total -= mass[cause, j]
    return total


@lean_piece
def find_mode(count: int, nodes: Nodes, work: Integral) -> Lanes:
    """Newton's method on the concave log integrand. Returns its height near the mode, and leaves its curvature."""
    point, step, mode = as_lanes(work.point), as_lanes(work.step), as_lanes(work.mode)
    curvature, root = as_lanes(work.curvature), as_lanes(work.root)
    log_hazard, at_event, mass = as_lanes(nodes.log_hazard), as_lanes(nodes.at_event), as_lanes(nodes.mass)
    for d in range(len(point)):
        point[d] = spread(0.0 if d else 1.0)
    height = spread(0.0)
    for _ in range(_MODE_STEPS):
        height = _log_integrand(point, count, nodes)
        set_identity(curvature)
        for d in range(len(step)):
            slope = at_event[d + 1] - point[d + 1]
            for cause in range(len(mass)):
                for j in range(count):
                    slope -= mass[cause, j] * log_hazard[cause, d + 1, j]
                for k in range(d + 1):
                    total = curvature[d, k]
                    for j in range(count):
                        total += mass[cause, j] * log_hazard[cause, d + 1, j] * log_hazard[cause, k + 1, j]
                    curvature[d, k] = total
            step[d] = slope
        cholesky(curvature, root)
        solve_lower(root, step)
        length = rise = spread(0.0)
        for d in range(len(step)):
            length += step[d] * step[d]
        solve_upper(root, step)
        for d in range(len(step)):
            rise += step[d] * at_event[d + 1]
        # A step up an exponential overshoots, so the log hazard at the event rises by at most 2 at once.
        damping = 1.0 / larger(0.5 * rise, 1.0)
        for d in range(len(step)):
            point[d + 1] += damping * step[d]
            mode[d] = point[d + 1]
        if not lane_sum(length) > _MODE_TOLERANCE:
            break
    return height


@lean_piece
def orient_rule(work: Integral) -> Lanes:
    """Point the rule's first axes where the event bends the density most. Returns the axes' determinant."""
    curvature, axes = as_lanes(work.curvature), as_lanes(work.axes)
    diagonalise(curvature, axes)
    volume = spread(1.0)
    for d in range(len(axes)):
        width = 1.0 / math.sqrt(curvature[d, d])
        volume *= width
        for k in range(len(axes)):
            axes[k, d] *= width
    return volume


@lean_piece
def integrate(rule: Rule, height: Lanes, at: BlockNodes, nodes: Nodes, work: Integral, second_order: bool) -> Lanes:
    """Sum the integrand, over exp(height), with the local scores and, if asked, the moments for their Hessian."""
    point, mode, axes = as_lanes(work.point), as_lanes(work.mode), as_lanes(work.axes)
    score, local = as_lanes(work.score), as_lanes(work.local)
    for i in range(len(score)):
        score[i] = spread(0.0)
    clear(as_lanes(work.second))
    for cause in range(len(nodes.moments)):
        clear(as_lanes(nodes.moments)[cause, :, : at.size])
    total, used = spread(0.0), _locals_in_use(at, work)
    for n in range(len(rule.weights)):
        for d in range(len(mode)):
            u = mode[d]
            for k in range(len(mode)):
                u += axes[d, k] * rule.points[n, k]
            point[d + 1] = u
        density = rule.weights[n] * math.exp(_log_integrand(point, at.size, nodes) - height)
        total += density
        _local_scores(at, nodes, work)
        for i in range(len(score)):
            score[i] += density * local[i]
        if second_order:
            _add_moments(density, at.size, used, nodes, work)
    for i in range(len(score)):
        score[i] /= total
    return total


@lean_piece
def _locals_in_use(at: BlockNodes, work: Integral) -> int:
    """The local parameters after these belong to a late stretch of the baseline, which nobody in the block reaches."""
    used, support = len(at.cause), at.support
    while (
        used > len(work.k2)
        and support[used - 1, 0] >= support[used - 1, 1]
        and support[used - 1, 2] >= support[used - 1, 3]
    ):
        if lane_sum(abs(at.event[used - 1, at.block])) != 0.0:
            break
        used -= 1
    return local_index(used, len(work.k2), len(work.point))


@lean_piece
def _local_scores(at: BlockNodes, nodes: Nodes, work: Integral) -> None:
    """G′ times (1, u) for the random time functions, and G′ for the others."""
    local, point, mass = as_lanes(work.local), as_lanes(work.point), as_lanes(nodes.mass)
    i = 0
    for function in range(len(at.cause)):
        slope = at.event[function, at.block] - _sum_over_nodes(at, function, function, mass[at.cause[function]])
        for d in range(len(point) if function < len(work.k2) else 1):
            local[i] = slope * point[d]
            i += 1


@lean_piece
def _add_moments(density: Lanes, count: int, used: int, nodes: Nodes, work: Integral) -> None:
    local, second = as_lanes(work.local), as_lanes(work.second)
    point, mass, moments = as_lanes(work.point), as_lanes(nodes.mass), as_lanes(nodes.moments)
    for i in range(used):
        weighted = density * local[i]
        for k in range(i + 1):
            second[i, k] += weighted * local[k]
    pair = 0
    for d in range(len(point)):
        for k in range(d + 1):
            weighted = density * point[d] * point[k]
            for cause in range(len(mass)):
                for j in range(count):
                    moments[cause, uintp(pair), j] += weighted * mass[cause, j]
            pair += 1


@lean_piece
def add_hazard_curvature(at: BlockNodes, nodes: Nodes, work: Integral) -> None:
    """Add G″ times the products of (1, u) to the second moments."""
    moments, product, second = as_lanes(nodes.moments), as_lanes(nodes.product), as_lanes(work.second)
    random, width, support = len(work.k2), len(work.point), at.support
    for lower in range(len(at.cause)):
        cause, column = at.cause[lower], local_index(lower, random, width)
        for k in range(width if lower < random else 1):
            for d in range(width if lower < random else 1):
                moment = moments[cause, max(d, k) * (max(d, k) + 1) // 2 + min(d, k)]
                for j in range(support[lower, 0], support[lower, 1]):
                    product[uintp(j)] = at.shared[lower, uintp(j)] * moment[uintp(j)]
                for j in range(support[lower, 2], support[lower, 3]):
                    product[uintp(j)] = at.own[lower, uintp(j + at.own_offset)] * moment[uintp(j)]
                for upper in range(lower, random if d else len(at.cause)):
                    row = local_index(upper, random, width) + d
                    if at.cause[upper] == cause and row >= column + k:
                        second[row, column + k] -= _sum_over_nodes(at, upper, lower, product)


@lean_piece
def finish_local_derivatives(total: Lanes, work: Integral) -> None:
    """Louis's identity: the local Hessian is E[G″ + G′G′] less the outer product of the mean score."""
    score, second, k2 = as_lanes(work.score), as_lanes(work.second), as_lanes(work.k2)
    width, share = len(work.point), 1.0 / total
    for i in range(len(score)):
        for k in range(i + 1):
            second[i, k] = second[i, k] * share - score[i] * score[k]
            second[k, i] = second[i, k]
    for i in range(len(k2)):
        for k in range(len(k2)):
            k2[i, k] = second[i * width, k * width]
            # The chain rule is written for S = CC′, so the curvature of that square comes out here.
            square = k2[i, k] + score[i * width] * score[k * width]
            for d in range(1, width):
                second[i * width + d, k * width + d] -= square


@lean_piece
def local_index(function: int, random: int, width: int) -> int:
    """Where a time function's mean stands among the local parameters."""
    return function + min(function, random) * (width - 1)
