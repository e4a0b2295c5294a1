"""Interpolation in time between Chebyshev nodes τ_m. The symbols are those of docs/methods-cox.md."""

import numpy as np
from numpy.polynomial import chebyshev

from lagmark.arrays import Floats

N_NODES = 12
_NODES = chebyshev.chebpts2(N_NODES)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, N_NODES - 1))


def nodes_and_basis(times: Floats) -> tuple[Floats, Floats]:
    """The nodes that span these ordered times, and Lagrange's polynomials L_m(t_k) as (nodes, times)."""
    middle, half = (times[-1] + times[0]) / 2, (times[-1] - times[0]) / 2
    basis = chebyshev.chebvander((times - middle) / half, N_NODES - 1) @ _TO_COEFFICIENTS
    return np.clip(middle + half * _NODES, times[0], times[-1]), np.ascontiguousarray(basis.T)


def tail(values: Floats) -> Floats:
    """The size of the last two coefficients of values (nodes, n). The error between the nodes is smaller still."""
    last, before = np.abs(_TO_COEFFICIENTS[-2:] @ values)
    return last + before
