"""The records that the kernel reads and writes. A last axis W holds one subject in each lane.

Sizes: q random effects; K columns of their factor L; F functions of time in the log hazard, of which the first
R carry random effects; r = min(R, K) dimensions of integration; P parameters.
"""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.numerics.lanes import WIDTH, lane_zeros


class Program(NamedTuple):
    """How θ enters the model.

    The vectors are the K + q columns of Λ, then the q columns of Z̃, then the directions in which an α moves a
    column of Λ. An atom (θ, u, v) says that θ moves column v of Λ along vector u.
    """

    markers: Ints  # (markers, 5): first random effect, their number, first β, their number, log σ
    factor: Ints  # (entries, 3): θ, row and column in L
    means: Ints  # (entries, 4): time function, θ, a second θ or −1, multiplier
    mean_weights: Floats
    loadings: Ints  # (entries, 7): time function, α, row and column in L, θ of that entry, vector, multiplier
    loading_weights: Floats
    atoms: Ints  # (atoms, 3), sorted by θ
    reach_start: Ints  # (P + 1,): reach[reach_start[θ]:reach_start[θ + 1]] are the local parameters that θ moves
    reach: Ints
    n_effects: int  # q
    n_factors: int  # K
    n_vectors: int
    n_random: int  # R
    n_coupled: int  # The parameters before this one move the distribution of the samples or the loadings.


class Measurements(NamedTuple):
    """Each subject's samples, rotated into as many rows as there are random effects."""

    rows: Floats  # (blocks, q, columns, W): Z, X and y of the marker that owns the row
    counts: Floats  # (blocks, markers, W)


class Timeline(NamedTuple):
    """Time nodes. Whole panels are shared by all who outlive them; the remaining nodes are each subject's own."""

    cause: Ints  # (F,): whose log hazard each function of time is in
    shared: Floats  # (F, nodes)
    shared_support: Ints  # (F, 2): the range of shared nodes outside which a function is 0
    shared_weights: Floats  # (causes, nodes)
    n_shared: Floats  # (blocks, W): how many shared nodes count for each subject
    most_shared: Ints  # (blocks,)
    own_start: Ints  # (blocks + 1,)
    own: Floats  # (F, nodes, W)
    own_weights: Floats  # (causes, nodes, W)
    event: Floats  # (F, blocks, W): the time functions at the event, or 0
    multipliers: Floats  # (multipliers, blocks, W)


class Rule(NamedTuple):
    """Points (n, r) for a standard normal, with weights divided by its density's kernel."""

    points: Floats
    weights: Floats


class Totals(NamedTuple):
    """What the kernel returns. Arrays by subject that have no blocks are not filled."""

    loglik: Floats  # (blocks, W)
    scores: Floats  # (blocks, P, W)
    posterior: Floats  # (blocks, K + 1, K, W): the covariance of ξ, then its mean
    score: Floats  # (P, W)
    hessian: Floats  # (P, P, W), lower triangle; no rows if it is not wanted


class Gaussian(NamedTuple):
    """Scratch for conditioning on the samples. After the vectors come the columns of X, then the residual."""

    white: Floats  # (vectors, q, W): each vector's sample part, whitened
    moved: Floats  # (vectors, R, W): Ψ of each vector, how far it moves the hazard's coefficients
    root: Floats  # (q, q, W)
    gain: Floats  # (R, q, W)
    mean: Floats  # (F, W): m
    omega: Floats  # (r, K + q, W): ω
    spread: Floats  # (R, r, W): C


class Nodes(NamedTuple):
    """Scratch for one block's time nodes: the shared ones, and then its own."""

    support: Ints  # (F, 4): the range of shared nodes, and of own nodes, outside which a function is 0
    weight: Floats  # (causes, nodes, W)
    log_hazard: Floats  # (causes, 1 + r, nodes, W): coefficients of (1, u)
    at_event: Floats  # (1 + r, W): the same at the event
    mass: Floats  # (causes, nodes, W): each node's share of the cumulative hazard at the current u
    moments: Floats  # (causes, pairs, nodes, W): posterior means of mass × products of (1, u)
    product: Floats  # (nodes, W)


class Integral(NamedTuple):
    """Scratch for the integral over u. The local parameters are (m, C) by row, then the other means."""

    mode: Floats
    step: Floats
    curvature: Floats
    root: Floats
    axes: Floats
    point: Floats  # (1 + r, W): (1, u)
    local: Floats
    score: Floats
    second: Floats  # E[score score' + Hessian], and in the end the local Hessian
    k2: Floats  # (R, R, W): the Hessian in m


class Chain(NamedTuple):
    """Scratch for carrying local derivatives to θ."""

    prior_score: Floats  # (vectors, W): s₀ along each vector
    full_score: Floats  # (vectors, W): s along each vector
    bent: Floats  # (vectors, R, W): k₂ Ψ of each vector
    white_gram: Floats
    event_gram: Floats
    shift: Floats  # (coupled, q, W): x of each parameter, whitened
    jacobian: Floats  # (P, locals, W)
    pulled: Floats  # (locals, P, W): the local Hessian times the Jacobian
    score: Floats


class Scratch(NamedTuple):
    gaussian: Gaussian
    nodes: Nodes
    integral: Integral
    chain: Chain


def allocate_scratch(program: Program, timeline: Timeline, nodes: int) -> Scratch:
    """For blocks with up to so many time nodes."""
    q, factors, vectors, random = program.n_effects, program.n_factors, program.n_vectors, program.n_random
    r, functions, parameters = min(random, factors), len(timeline.event), len(program.reach_start) - 1
    directions = vectors + int(program.markers[:, 3].sum()) + 1
    causes = len(timeline.shared_weights)
    local, pairs = functions + random * r, (r + 1) * (r + 2) // 2
    gaussian = (directions, q), (directions, random), (q, q), (random, q), (functions,), (r, factors + q), (random, r)
    at_nodes = (causes, nodes), (causes, r + 1, nodes), (r + 1,), (causes, nodes), (causes, pairs, nodes), (nodes,)
    adaptive = (r,), (r,), (r, r), (r, r), (r, r), (r + 1,)
    integral = *adaptive, (local,), (local,), (local, local), (random, random)
    by_vector = (directions,), (directions,), (vectors, random), (vectors, vectors), (vectors, vectors)
    chain = *by_vector, (program.n_coupled, q), (parameters, local), (local, parameters), (parameters,)
    return Scratch(
        Gaussian(*_carve(gaussian)),
        Nodes(np.zeros((functions, 4), np.int64), *_carve(at_nodes)),
        Integral(*_carve(integral)),
        Chain(*_carve(chain)),
    )


def _carve(shapes: tuple[tuple[int, ...], ...]) -> list[Floats]:
    ends = list(accumulate(map(math.prod, shapes), initial=0))
    memory = lane_zeros(ends[-1])
    return [
        memory[first:last].reshape(*shape, WIDTH) for shape, (first, last) in zip(shapes, pairwise(ends), strict=True)
    ]
