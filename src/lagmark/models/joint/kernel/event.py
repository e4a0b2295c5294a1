"""The event half: log E exp G(m + C u) by adaptive quadrature, with its derivatives in (m, C)."""

import math

from lagmark.models.joint.kernel.algebra import cholesky, clear, diagonalise, set_identity, solve_lower, solve_upper
from lagmark.models.joint.kernel.tables import Gaussian, Integral, Nodes, Rule, Timeline
from lagmark.numerics.compiling import lean_piece
from lagmark.numerics.lanes import Lanes, as_lanes, lane_sum, larger, spread, where_positive

_MODE_STEPS = 60
_MODE_TOLERANCE = 1e-3  # On a block's summed squared steps. The mode only centres the rule, so it need not be exact.


@lean_piece
def gather_nodes(timeline: Timeline, block: int, nodes: Nodes) -> int:
    """Collect the block's shared and own time nodes, and return their number."""
    value, weight, own = as_lanes(nodes.value), as_lanes(nodes.weight), as_lanes(timeline.own)
    count = entry = 0
    for j in range(timeline.most_shared[block]):
        weight[count] = where_positive(as_lanes(timeline.n_shared)[block] - j, timeline.shared_weights[j], 0.0)
        for function in range(len(own)):
            if timeline.shared[j, function] != 0.0:
                nodes.column[entry], value[entry] = function, spread(timeline.shared[j, function])
                entry += 1
        count += 1
        nodes.start[count] = entry
    for j in range(timeline.own_start[block], timeline.own_start[block + 1]):
        weight[count] = as_lanes(timeline.own_weights)[j]
        for function in range(len(own)):
            if lane_sum(abs(own[function, j])) != 0.0:
                nodes.column[entry], value[entry] = function, own[function, j]
                entry += 1
        count += 1
        nodes.start[count] = entry
    return count


@lean_piece
def linearise(event: Lanes, block: int, count: int, gaussian: Gaussian, nodes: Nodes) -> None:
    """Write the log hazard at each node, and then at the event, as coefficients of (1, u)."""
    mean, factor = as_lanes(gaussian.mean), as_lanes(gaussian.spread)
    value, log_hazard = as_lanes(nodes.value), as_lanes(nodes.log_hazard)
    for d in range(log_hazard.shape[1]):
        for j in range(count):
            total = spread(0.0)
            for entry in range(nodes.start[j], nodes.start[j + 1]):
                function = nodes.column[entry]
                if d > 0 and function >= len(factor):
                    break
                total += value[entry] * (factor[function, d - 1] if d else mean[function])
            log_hazard[j, d] = total
        total = spread(0.0)
        for function in range(len(factor) if d else len(mean)):
            total += event[function, block] * (factor[function, d - 1] if d else mean[function])
        log_hazard[count, d] = total


@lean_piece
def _log_integrand(point: Lanes, count: int, nodes: Nodes) -> Lanes:
    """G(u) − u'u/2 at `point` = (1, u), leaving each node's hazard mass behind."""
    log_hazard, weight, mass = as_lanes(nodes.log_hazard), as_lanes(nodes.weight), as_lanes(nodes.mass)
    total = log_hazard[count, 0]
    for d in range(1, len(point)):
        total += point[d] * (log_hazard[count, d] - 0.5 * point[d])
    for j in range(count):
        eta = log_hazard[j, 0]
        for d in range(1, len(point)):
            eta += log_hazard[j, d] * point[d]
        mass[j] = weight[j] * math.exp(eta)
        total -= mass[j]
    return total


@lean_piece
def find_mode(count: int, nodes: Nodes, work: Integral) -> Lanes:
    """Newton's method on the concave log integrand. Returns its height near the mode, and leaves its curvature."""
    point, step, mode = as_lanes(work.point), as_lanes(work.step), as_lanes(work.mode)
    curvature, root = as_lanes(work.curvature), as_lanes(work.root)
    log_hazard, mass = as_lanes(nodes.log_hazard), as_lanes(nodes.mass)
    for d in range(len(point)):
        point[d] = spread(0.0 if d else 1.0)
    height = spread(0.0)
    for _ in range(_MODE_STEPS):
        height = _log_integrand(point, count, nodes)
        set_identity(curvature)
        for d in range(len(step)):
            slope = log_hazard[count, d + 1] - point[d + 1]
            for j in range(count):
                slope -= mass[j] * log_hazard[j, d + 1]
            step[d] = slope
            for k in range(d + 1):
                total = curvature[d, k]
                for j in range(count):
                    total += mass[j] * log_hazard[j, d + 1] * log_hazard[j, k + 1]
                curvature[d, k] = total
        cholesky(curvature, root)
        solve_lower(root, step)
        length = rise = spread(0.0)
        for d in range(len(step)):
            length += step[d] * step[d]
        solve_upper(root, step)
        for d in range(len(step)):
            rise += step[d] * log_hazard[count, d + 1]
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
def integrate(rule: Rule, height: Lanes, event: Lanes, block: int, count: int, nodes: Nodes, work: Integral) -> Lanes:
    """Sum the integrand, over exp(height), and with it the moments of the local scores and of the hazard."""
    point, mode, axes = as_lanes(work.point), as_lanes(work.mode), as_lanes(work.axes)
    score = as_lanes(work.score)
    for i in range(len(score)):
        score[i] = spread(0.0)
    clear(as_lanes(work.second))
    clear(as_lanes(nodes.moments)[:count])
    total = spread(0.0)
    for n in range(len(rule.weights)):
        for d in range(len(mode)):
            u = mode[d]
            for k in range(len(mode)):
                u += axes[d, k] * rule.points[n, k]
            point[d + 1] = u
        density = rule.weights[n] * math.exp(_log_integrand(point, count, nodes) - height)
        total += density
        _local_scores(event, block, count, nodes, work)
        _add_moments(density, count, nodes, work)
    return total


@lean_piece
def _local_scores(event: Lanes, block: int, count: int, nodes: Nodes, work: Integral) -> None:
    """G′ times (1, u) for the random time functions, and G′ for the others."""
    slope, local, point = as_lanes(work.slope), as_lanes(work.local), as_lanes(work.point)
    value, mass = as_lanes(nodes.value), as_lanes(nodes.mass)
    for function in range(len(slope)):
        slope[function] = event[function, block]
    for j in range(count):
        here = mass[j]
        for entry in range(nodes.start[j], nodes.start[j + 1]):
            slope[nodes.column[entry]] -= here * value[entry]
    i = 0
    for function in range(len(slope)):
        for d in range(len(point) if function < len(work.k2) else 1):
            local[i] = slope[function] * point[d]
            i += 1


@lean_piece
def _add_moments(density: Lanes, count: int, nodes: Nodes, work: Integral) -> None:
    local, score, second = as_lanes(work.local), as_lanes(work.score), as_lanes(work.second)
    point, mass, moments = as_lanes(work.point), as_lanes(nodes.mass), as_lanes(nodes.moments)
    for i in range(len(local)):
        weighted = density * local[i]
        score[i] += weighted
        for k in range(i + 1):
            second[i, k] += weighted * local[k]
    pair = 0
    for d in range(len(point)):
        for k in range(d + 1):
            weighted = density * point[d] * point[k]
            for j in range(count):
                moments[j, pair] += weighted * mass[j]
            pair += 1


@lean_piece
def add_hazard_curvature(count: int, nodes: Nodes, work: Integral) -> Lanes:
    """Add G″ times the products of (1, u) to the second moments. Returns the summed cumulative hazard."""
    value, moments, second = as_lanes(nodes.value), as_lanes(nodes.moments), as_lanes(work.second)
    random, width = len(work.k2), len(work.point)
    cumulative = spread(0.0)
    for j in range(count):
        cumulative += moments[j, 0]
        for upper in range(nodes.start[j], nodes.start[j + 1]):
            row, rows = local_index(nodes.column[upper], random, width), width if nodes.column[upper] < random else 1
            for lower in range(nodes.start[j], upper + 1):
                product = value[upper] * value[lower]
                column = local_index(nodes.column[lower], random, width)
                for d in range(rows):
                    for k in range(width if nodes.column[lower] < random else 1):
                        pair = max(d, k) * (max(d, k) + 1) // 2 + min(d, k)
                        second[row + d, column + k] -= product * moments[j, pair]
    return cumulative


@lean_piece
def finish_local_derivatives(total: Lanes, work: Integral) -> None:
    """Louis's identity: the local Hessian is E[G″ + G′G′] less the outer product of the mean score."""
    score, second, k2 = as_lanes(work.score), as_lanes(work.second), as_lanes(work.k2)
    width, share = len(work.point), 1.0 / total
    for i in range(len(score)):
        score[i] *= share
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
