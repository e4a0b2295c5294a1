"""Gauss rules: Legendre panels for time, and Hermite products for a normal density."""

import functools
import itertools

import numpy as np

from lagmark.arrays import Floats

_FIRST_STRETCHED = 14


@functools.cache
def unit_legendre(points: int) -> tuple[Floats, Floats]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return (nodes + 1) / 2, weights / 2


def panel_nodes(start: Floats, stop: Floats, points: int, singular_at: float | None = None) -> tuple[Floats, Floats]:
    """Nodes and weights (points, *start.shape) for each panel.

    A panel that starts at `singular_at` is integrated in a root of the time since, which tames powers and logs.
    """
    nodes, weights = (part.reshape(-1, *[1] * start.ndim) for part in unit_legendre(points))
    if singular_at is not None:
        graded = start == singular_at
        nodes, weights = np.where(graded, nodes**3, nodes), np.where(graded, 3 * nodes**2 * weights, weights)
    return start + (stop - start) * nodes, (stop - start) * weights


def normal_rule(counts: tuple[int, ...], dimensions: int) -> tuple[Floats, Floats]:
    """Points (n, dimensions) and weights for a standard normal.

    The first axes take rules of `counts` points. Any others share one rule that is exact for cubics and
    needs only two points an axis, where a product rule would double with each.
    """
    parts = [_axis_rule(count) for count in counts[:dimensions]]
    if rest := dimensions - len(parts):
        parts.append((np.sqrt(rest) * np.vstack([np.eye(rest), -np.eye(rest)]), np.full(2 * rest, 0.5 / rest)))
    choices = np.array(list(itertools.product(*(range(len(weights)) for _, weights in parts))), dtype=np.int64)
    points, weights = np.zeros((len(choices), 0)), np.ones(len(choices))
    for (part_points, part_weights), chosen in zip(parts, choices.T, strict=True):
        points, weights = np.hstack([points, part_points[chosen]]), weights * part_weights[chosen]
    return np.ascontiguousarray(points), weights


def _axis_rule(count: int) -> tuple[Floats, Floats]:
    """Gauss-Hermite or, with many points, the trapezoid rule in asinh.

    Many points are needed when survival cuts the density off like a cliff. Hermite points thin out too slowly to
    resolve that and reach needlessly far; these are dense in the middle, and 10 to 100 times more accurate.
    """
    if count < _FIRST_STRETCHED:
        nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    else:
        reach, knee = min(3.5 + 0.11 * count, 10.0), max(1.5, 44 / count)
        steps = np.linspace(-1, 1, count) * np.arcsinh(reach / knee)
        nodes = knee * np.sinh(steps)
        weights = np.cosh(steps) * np.exp(-(nodes**2) / 2)
    return nodes[:, None], weights / weights.sum()
