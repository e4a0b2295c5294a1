"""The Gaussian half: the samples' likelihood, and the hazard's coefficients given them, a = m + C u."""

import math

from lagmark.arrays import Floats, Ints
from lagmark.models.joint.kernel.algebra import cholesky, clear, dot, orthonormalise, solve_lower
from lagmark.models.joint.kernel.tables import Gaussian, Program
from lagmark.numerics.compiling import lean_piece
from lagmark.numerics.lanes import Lanes, as_lanes, spread

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@lean_piece
def lay_out_vectors(
    theta: Floats, program: Program, rows: Lanes, multipliers: Lanes, block: int, out: Gaussian
) -> None:
    """Write the sample part and the hazard part of every vector."""
    white, moved = as_lanes(out.white), as_lanes(out.moved)
    first_z = program.n_factors + program.n_effects
    clear(white)
    clear(moved)
    for marker in range(len(program.markers)):
        first, q, first_beta, p, log_sigma = _marker(program.markers, marker)
        for row in range(first, first + q):
            white[program.n_factors + row, row] = spread(math.exp(theta[log_sigma]))
            for k in range(q):
                white[first_z + first + k, row] = rows[row, k]
            residual = rows[row, q + p]
            for k in range(p):
                white[program.n_vectors + first_beta + k, row] = rows[row, q + k]
                residual -= theta[first_beta + k] * rows[row, q + k]
            white[len(white) - 1, row] = residual
    loadings = program.loadings
    for e in range(len(loadings)):
        function, value = loadings[e, 0], program.loading_weights[e] * multipliers[loadings[e, 6], block]
        moved[loadings[e, 5], function] += value * theta[loadings[e, 4]]
        if loadings[e, 2] == loadings[e, 3]:  # Each random effect has exactly one diagonal entry in L.
            moved[first_z + loadings[e, 2], function] += value * theta[loadings[e, 1]]
    for e in range(len(program.factor)):
        entry, z, column = theta[program.factor[e, 0]], first_z + program.factor[e, 1], program.factor[e, 2]
        for k in range(white.shape[1]):
            white[column, k] += entry * white[z, k]
        for k in range(moved.shape[1]):
            moved[column, k] += entry * moved[z, k]


@lean_piece
def condition_on_samples(n_factors: int, out: Gaussian) -> Lanes:
    """Whiten the vectors, take from their hazard parts what the samples explain, and return the rows' likelihood."""
    white, moved, root, gain = as_lanes(out.white), as_lanes(out.moved), as_lanes(out.root), as_lanes(out.gain)
    q = len(root)
    for i in range(q):
        for j in range(i + 1):
            total = white[n_factors + i, i] * white[n_factors + i, j]
            for column in range(n_factors):
                total += white[column, i] * white[column, j]
            root[i, j] = total
    cholesky(root, root)
    for vector in range(len(white)):
        solve_lower(root, white[vector])
    for function in range(len(gain)):
        for k in range(q):
            total = spread(0.0)
            for column in range(n_factors):
                total += moved[column, function] * white[column, k]
            gain[function, k] = total
        for vector in range(len(white)):
            moved[vector, function] -= dot(gain, function, white, vector)
    loglik = -0.5 * dot(white, len(white) - 1, white, len(white) - 1)
    for i in range(q):
        loglik += math.log(root[i, i])
    return loglik


@lean_piece
def locate_hazard(theta: Floats, program: Program, multipliers: Lanes, block: int, out: Gaussian) -> None:
    """m, the mean of the hazard's coefficients given the samples."""
    mean, moved, means = as_lanes(out.mean), as_lanes(out.moved), program.means
    for function in range(len(mean)):
        mean[function] = -moved[len(moved) - 1, function] if function < program.n_random else spread(0.0)
    for e in range(len(means)):
        weight = program.mean_weights[e] * theta[means[e, 1]] * (theta[means[e, 2]] if means[e, 2] >= 0 else 1.0)
        mean[means[e, 0]] += weight * multipliers[means[e, 3], block]


@lean_piece
def spread_hazard(n_factors: int, out: Gaussian) -> None:
    """Factor ΨΛ = C ω, with as few rows in ω as there are random time functions or factors."""
    white, moved, omega, factor = as_lanes(out.white), as_lanes(out.moved), as_lanes(out.omega), as_lanes(out.spread)
    for d in range(len(omega)):
        for column in range(omega.shape[1]):
            if len(factor) <= n_factors:
                omega[d, column] = moved[column, d]
            else:
                omega[d, column] = (1.0 if d == column else 0.0) - dot(white, d, white, column)
    orthonormalise(omega)
    for function in range(len(factor)):
        for d in range(len(omega)):
            total = spread(0.0)
            for column in range(omega.shape[1]):
                total += moved[column, function] * omega[d, column]
            factor[function, d] = total


@lean_piece
def add_constants(theta: Floats, markers: Ints, counts: Lanes, score: Lanes) -> Lanes:
    """The normal constants of the samples beyond the q rows. Their sum of squares is added outside the kernel."""
    loglik = spread(0.0)
    for marker in range(len(markers)):
        _, q, _, _, log_sigma = _marker(markers, marker)
        # Fewer samples than random effects make this negative, which cancels the empty rows' share.
        freedom = counts[marker] - q
        loglik -= freedom * theta[log_sigma] + _LOG_ROOT_TWO_PI * counts[marker]
        score[log_sigma] -= freedom
    return loglik


@lean_piece
def _marker(markers: Ints, index: int) -> tuple[int, int, int, int, int]:
    return markers[index, 0], markers[index, 1], markers[index, 2], markers[index, 3], markers[index, 4]
