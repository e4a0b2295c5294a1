"""B-spline and natural-spline bases. Both continue as straight lines beyond their boundary knots."""

import functools
import math

import numpy as np
import scipy  # Its submodules load on first use, and most Cox fits need no spline.

from lagmark.arrays import Floats
from lagmark.numerics.compiling import kernel


def quantile_knots(values: Floats, interior: int) -> Floats:
    """Boundary knots at the range and up to `interior` more at quantiles; tied quantiles count once."""
    return np.unique(np.quantile(values, np.linspace(0, 1, interior + 2)))


def bspline_basis(x: Floats, knots: Floats, degree: int = 3) -> Floats:
    """The basis (len(knots) + degree − 1, *x.shape), which sums to 1. `knots` includes both boundaries."""
    return _evaluate(_polynomials(tuple(knots.tolist()), degree, False), x, knots)


def bspline_integrals(knots: Floats, degree: int = 3) -> Floats:
    """Each basis function's integral from the first knot, as polynomials (pieces, functions, powers) in x − knot."""
    integral = _bsplines(knots, degree).antiderivative()
    return np.stack([integral(knots[:-1], nu=power) / math.factorial(power) for power in range(degree + 2)], axis=-1)


def natural_basis(x: Floats, knots: Floats) -> Floats:
    """The natural cubic basis (len(knots) − 1, *x.shape), without an intercept: it is 0 at the first knot."""
    return _evaluate(_polynomials(tuple(knots.tolist()), 3, True), x, knots)


@functools.lru_cache(maxsize=256)
def _polynomials(knots: tuple[float, ...], degree: int, natural: bool) -> Floats:
    """The basis as polynomials (pieces, powers, functions) in x − knot. The first and last piece are the lines."""
    spline = _bsplines(np.array(knots), degree)
    starts = np.array([knots[0], *knots])
    pieces = np.stack([spline(starts, nu=power) / math.factorial(power) for power in range(degree + 1)], axis=1)
    pieces[[0, -1], 2:] = 0.0
    if not natural:
        return pieces
    end_curvature = spline(starts[[0, -1]], nu=2)[:, 1:]
    return pieces[..., 1:] @ np.linalg.qr(end_curvature.T, mode="complete").Q[:, 2:]


def _bsplines(knots: Floats, degree: int) -> "scipy.interpolate.BSpline":
    padded = np.concatenate([[knots[0]] * degree, knots, [knots[-1]] * degree], dtype=float)
    return scipy.interpolate.BSpline.construct_fast(padded, np.eye(len(knots) + degree - 1), degree)


def _evaluate(pieces: Floats, x: Floats, knots: Floats) -> Floats:
    values = np.empty((pieces.shape[2], x.size))
    _horner(pieces, np.array(knots, dtype=float), np.require(x, float, ["C", "W"]).ravel(), values)
    return values.reshape(len(values), *x.shape)


@kernel
def _horner(pieces: Floats, knots: Floats, x: Floats, values: Floats) -> None:
    """Several times faster than SciPy's evaluation, which a joint fit would call at every sample and time node."""
    top = pieces.shape[1] - 1
    for row in range(len(x)):
        piece = 0
        for knot in knots:
            piece += x[row] >= knot
        offset, own = x[row] - knots[max(piece - 1, 0)], pieces[piece]
        for function in range(len(values)):
            if top == 3:  # The usual case, unrolled
                total = ((own[3, function] * offset + own[2, function]) * offset + own[1, function]) * offset
            else:
                total = 0.0 * offset
                for power in range(top, 0, -1):
                    total = (total + own[power, function]) * offset
            values[function, row] = total + own[0, function]
