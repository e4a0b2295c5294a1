"""The chain rule: from the Gaussian's vectors and the event's local derivatives to the score and Hessian in θ."""

from numba import uintp

from lagmark.arrays import Floats, Ints
from lagmark.models.joint.kernel.algebra import clear, dot
from lagmark.models.joint.kernel.event import local_index
from lagmark.models.joint.kernel.tables import Chain, Gaussian, Integral, Program
from lagmark.numerics.compiling import inlined_piece, lean_piece
from lagmark.numerics.lanes import Lanes, as_lanes, spread


@lean_piece
def project_vectors(gaussian: Gaussian, integral: Integral, work: Chain) -> None:
    """The score along each vector, before and after the event, and both Gram matrices."""
    white, moved = as_lanes(gaussian.white), as_lanes(gaussian.moved)
    local_score, k2, width = as_lanes(integral.score), as_lanes(integral.k2), len(integral.point)
    prior, full, bent = as_lanes(work.prior_score), as_lanes(work.full_score), as_lanes(work.bent)
    white_gram, event_gram = as_lanes(work.white_gram), as_lanes(work.event_gram)
    for u in range(len(white)):
        total = dot(white, u, white, len(white) - 1)
        prior[u] = total
        for function in range(len(k2)):
            total += local_score[function * width] * moved[u, function]
        full[u] = total
    for u in range(len(bent)):
        for function in range(len(k2)):
            bent[u, function] = dot(k2, function, moved, u)
        for v in range(u + 1):
            white_gram[u, v] = white_gram[v, u] = dot(white, u, white, v)
            event_gram[u, v] = event_gram[v, u] = dot(bent, u, moved, v)


@lean_piece
def start_derivatives(program: Program, gaussian: Gaussian, work: Chain) -> None:
    """The samples' own score, and how the parameters of the Gaussian move m and C."""
    white, moved, omega = as_lanes(gaussian.white), as_lanes(gaussian.moved), as_lanes(gaussian.omega)
    prior, full, white_gram = as_lanes(work.prior_score), as_lanes(work.full_score), as_lanes(work.white_gram)
    score, shift, jacobian = as_lanes(work.score), as_lanes(work.shift), as_lanes(work.jacobian)
    width = len(omega) + 1
    clear(shift)
    for p in range(len(score)):
        score[p] = spread(0.0)
        for entry in range(program.reach_start[p], program.reach_start[p + 1]):
            jacobian[p, program.reach[entry]] = spread(0.0)
    for beta in range(len(white) - 1 - program.n_vectors):
        x = program.n_vectors + beta
        score[beta] = prior[x]
        for k in range(white.shape[1]):
            shift[beta, k] = white[x, k]
        for function in range(program.n_random):
            jacobian[beta, function * width] = moved[x, function]
    for atom in range(len(program.atoms)):
        p, u, v = program.atoms[atom, 0], program.atoms[atom, 1], program.atoms[atom, 2]
        score[p] += prior[u] * prior[v] - white_gram[u, v]
        for k in range(white.shape[1]):
            shift[p, k] += white[u, k] * full[v] + white[v, k] * full[u]
        for function in range(program.n_random):
            jacobian[p, function * width] += moved[u, function] * prior[v] + moved[v, function] * prior[u]
            for d in range(1, width):
                jacobian[p, function * width + d] += moved[u, function] * omega[d - 1, v]


@lean_piece
def add_event_score(
    theta: Floats, program: Program, multipliers: Lanes, block: int, integral: Integral, work: Chain
) -> None:
    """Complete the Jacobian with the hazard's means, and carry the local score through it."""
    score, jacobian, local_score = as_lanes(work.score), as_lanes(work.jacobian), as_lanes(integral.score)
    means = program.means
    for e in range(len(means)):
        local = local_index(means[e, 0], program.n_random, len(integral.point))
        value = program.mean_weights[e] * multipliers[means[e, 3], block]
        if means[e, 2] < 0:
            jacobian[means[e, 1], local] += value
        else:
            jacobian[means[e, 1], local] += value * theta[means[e, 2]]
            jacobian[means[e, 2], local] += value * theta[means[e, 1]]
    for p in range(len(score)):
        for entry in range(program.reach_start[p], program.reach_start[p + 1]):
            score[p] += jacobian[p, program.reach[entry]] * local_score[program.reach[entry]]


@lean_piece
def add_gaussian_hessian(atoms: Ints, n_factors: int, work: Chain, hessian: Lanes) -> None:
    """The terms that a Gaussian likelihood with curvature k₂ would have."""
    shift, full = as_lanes(work.shift), as_lanes(work.full_score)
    white, event = as_lanes(work.white_gram), as_lanes(work.event_gram)
    for p in range(len(shift)):
        for other in range(p + 1):
            hessian[p, other] -= dot(shift, p, shift, other)
    for first in range(len(atoms)):
        p, u, v = atoms[first, 0], atoms[first, 1], atoms[first, 2]
        if v >= n_factors:  # The second derivative of σ in log σ is σ again.
            hessian[p, p] += full[u] * full[v] - white[u, v] + event[u, v]
        for second in range(len(atoms)):
            other, x, y = atoms[second, 0], atoms[second, 1], atoms[second, 2]
            if other > p:
                break
            term = (white[u, x] - event[u, x]) * white[v, y] - white[u, x] * event[v, y]
            term += (white[u, y] - event[u, y]) * white[v, x] - white[u, y] * event[v, x]
            if v == y:
                term += full[u] * full[x] - white[u, x] + event[u, x]
            hessian[p, other] += term


@lean_piece
def add_event_hessian(program: Program, integral: Integral, work: Chain, hessian: Lanes) -> None:
    """J′ H J for the local Hessian H, over the entries of J that are not always 0."""
    jacobian, pulled, local = as_lanes(work.jacobian), as_lanes(work.pulled), as_lanes(integral.second)
    start, reach = program.reach_start, program.reach
    for p in range(len(jacobian)):
        first, last = start[p], start[p + 1]
        if first == last:
            continue
        for i in range(len(local)):
            pulled[i, p] = spread(0.0)
        _add_rows(jacobian[p], reach[first:last], local, pulled[:, p])
        # Later parameters mostly move one local parameter each, which makes them the cheaper side.
        _add_rows(jacobian[p], reach[first:last], pulled, hessian[p, : p + 1])


@inlined_piece
def _add_rows(weights: Lanes, rows: Ints, matrix: Lanes, total: Lanes) -> None:
    """Add weights[row] × matrix[row] for these rows, two at a time to halve the writing."""
    for entry in range(0, len(rows) - 1, 2):
        one, other = uintp(rows[entry]), uintp(rows[entry + 1])
        first, second = weights[one], weights[other]
        for k in range(len(total)):
            total[k] += first * matrix[one, k] + second * matrix[other, k]
    if len(rows) & 1:
        last = uintp(rows[len(rows) - 1])
        weight = weights[last]
        for k in range(len(total)):
            total[k] += weight * matrix[last, k]


@lean_piece
def add_product_hessian(
    program: Program, multipliers: Lanes, block: int, integral: Integral, work: Chain, hessian: Lanes
) -> None:
    """The second derivatives of the products α β and α L."""
    local_score, full, bent = as_lanes(integral.score), as_lanes(work.full_score), as_lanes(work.bent)
    means, loadings, width = program.means, program.loadings, len(integral.point)
    for e in range(len(means)):
        if means[e, 2] >= 0:
            pull = local_score[local_index(means[e, 0], program.n_random, width)]
            hessian[means[e, 1], means[e, 2]] += program.mean_weights[e] * multipliers[means[e, 3], block] * pull
    for e in range(len(loadings)):
        function, column = loadings[e, 0], loadings[e, 3]
        pull = local_score[function * width] * full[column] + bent[column, function]
        hessian[loadings[e, 1], loadings[e, 4]] += (
            program.loading_weights[e] * multipliers[loadings[e, 6], block] * pull
        )


@lean_piece
def write_posterior(work: Chain, posterior: Lanes) -> None:
    """The covariance and then the mean of ξ, given samples and outcome; the random effects are b = L ξ."""
    full, white, event = as_lanes(work.full_score), as_lanes(work.white_gram), as_lanes(work.event_gram)
    factors = posterior.shape[1]
    for i in range(factors):
        posterior[factors, i] = full[i]
        for j in range(factors):
            posterior[i, j] = (1.0 if i == j else 0.0) - white[i, j] + event[i, j]
