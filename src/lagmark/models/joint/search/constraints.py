"""Which parameters are free. The others are fixed, or tied to a free one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.numerics.newton import Point


@dataclass(frozen=True, eq=False)
class Constraints:
    """θ = fixed + embedding @ θ[free]. `ties` are (tied slot, free slot, ratio)."""

    free: Ints
    fixed: Floats
    embedding: Floats

    @classmethod
    def of(cls, free: Ints, fixed: Floats, ties: list[tuple[int, int, float]]) -> "Constraints":
        embedding = np.zeros((len(fixed), len(free)))
        embedding[free, np.arange(len(free))] = 1.0
        for tied, leader, ratio in ties:
            embedding[tied] = ratio * embedding[leader]
        return cls(free, fixed, embedding)

    def full(self, values: Floats) -> Floats:
        return self.fixed + self.embedding @ values

    def restrict(self, likelihood: Callable[[Floats], Point]) -> Callable[[Floats], Point]:
        return lambda values: self.restricted(values, likelihood(self.full(values)))

    def restricted(self, values: Floats, point: Point) -> Point:
        """The point at `full(values)`, in the free parameters."""
        if not point.finite:
            return Point(values, -np.inf, point.score[self.free], point.information[self.free][:, self.free])
        embedding = self.embedding
        return Point(values, point.loglik, point.score @ embedding, embedding.T @ point.information @ embedding)
