"""Interpolation in time between Chebyshev nodes τ_m. The symbols are those of docs/methods-cox.md."""

import numpy as np
from numpy.polynomial import chebyshev

from lagmark.arrays import Floats, Ints

N_NODES = 12
_RESOLVED = 1e-8  # the largest tail, as a share of a column's range
_MOST_GROWTH = 30  # of a column beyond the pieces' own times; sums lose the square of this in precision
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


def centre_smooth(x: Floats, k: Ints, ends: tuple[Ints, Ints], basis: Floats) -> Floats | None:
    """Subtract one typical piece from each column, and return it at the event times (p, times); None if one is rough.

    `x` (p, rows) holds the events, whose risk sets are `k`, and then the pieces at each node. `ends` are each piece's
    first and last risk set.
    """
    centre = np.empty((len(x), basis.shape[1]))
    for column, out in zip(x, centre, strict=True):
        at_events, at_nodes = column[: len(k)], column[len(k) :].reshape(N_NODES, -1)
        if not np.isfinite(at_nodes.sum()):
            return None
        some = at_nodes[:, :: max(at_nodes.shape[1] // 64, 1)]
        typical = some[:, np.argsort(some.sum(axis=0))[some.shape[1] // 2]].copy()
        out[:] = typical @ basis
        at_nodes -= typical[:, None]
        at_events -= out[k]
        reach, rounding = np.ptp(at_nodes), 1e-14 * np.abs(typical).max()
        if tail(at_nodes).max() > _RESOLVED * reach + rounding:
            return None
        if reach > _MOST_GROWTH * np.ptp(at_events) + rounding:
            own = np.array([np.einsum("mn,mn->n", basis[:, end], at_nodes) for end in ends])
            if reach > _MOST_GROWTH * np.ptp(own) + rounding:
                return None
    return centre
