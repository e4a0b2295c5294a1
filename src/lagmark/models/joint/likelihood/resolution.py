"""The ladder of quadrature rules that a fit climbs until the next rung no longer changes its answer."""

import functools
from typing import NamedTuple

import numpy as np

from lagmark.models.joint.kernel.tables import Rule
from lagmark.numerics.quadrature import normal_rule


class Resolution(NamedTuple):
    """For time: `points` a panel, at least `panels` of them, and `graded` more towards a singularity at the origin.

    For the random effects: points by axis, `low` in up to two dimensions and `high` in more. Without
    `gentle_kinks`, panels are not cut at the knots of a marker's mean, where only its third derivative jumps.
    """

    points: int
    panels: int
    graded: int
    low: tuple[int, ...]
    high: tuple[int, ...]
    gentle_kinks: bool = True


LADDER = (
    Resolution(3, 6, 4, (3, 2), (4, 2), gentle_kinks=False),
    Resolution(4, 6, 6, (6, 3), (6, 3, 2), gentle_kinks=False),
    Resolution(5, 7, 9, (9, 5), (9, 4, 3)),
    Resolution(6, 9, 12, (14, 8), (13, 6, 4, 3)),
    Resolution(7, 12, 15, (23, 13), (19, 9, 5, 3, 3)),
    Resolution(8, 16, 18, (41, 21), (27, 12, 7, 4, 3)),
    Resolution(9, 20, 21, (61, 35), (41, 17, 9, 5, 3)),
)
TOP_LEVEL = len(LADDER) - 1


@functools.cache
def rule_at(level: int | None, dimensions: int) -> Rule:
    """With no level, the smallest rule with the right variance, which is exact while every α is 0."""
    counts = () if level is None else LADDER[level].low if dimensions <= 2 else LADDER[level].high
    points, weights = normal_rule(counts, dimensions)
    return Rule(points, weights * np.exp(0.5 * (points**2).sum(axis=1)))
