"""Where the parameters of the markers stand in θ: every β, then the free entries of L, then each log σ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.models.joint.specification.trajectory import Trajectory


@dataclass(frozen=True)
class Layout:
    """`sizes` are each marker's (q, p). `entries` are (row, column) in L, where D = L L′, diagonal included."""

    sizes: tuple[tuple[int, int], ...] = ()
    entries: tuple[tuple[int, int], ...] = ()

    @classmethod
    def independent(cls, trajectories: list[Trajectory]) -> "Layout":
        """Random effects that are correlated only within their marker's brackets."""
        entries, first = [], 0
        for trajectory in trajectories:
            entries += [(first + b, first + c) for block in trajectory.blocks for b in block for c in block if c <= b]
            first += len(trajectory.random)
        return cls(tuple((len(each.random), len(each.fixed)) for each in trajectories), tuple(entries))

    @cached_property
    def n_effects(self) -> int:
        return sum(q for q, _ in self.sizes)

    @cached_property
    def n_factors(self) -> int:
        return max((column + 1 for _, column in self.entries), default=0)

    @cached_property
    def n_betas(self) -> int:
        return sum(p for _, p in self.sizes)

    @cached_property
    def size(self) -> int:
        return self.n_betas + len(self.entries) + len(self.sizes)

    def effects(self, marker: int) -> slice:
        first = sum(q for q, _ in self.sizes[:marker])
        return slice(first, first + self.sizes[marker][0])

    def betas(self, marker: int) -> slice:
        first = sum(p for _, p in self.sizes[:marker])
        return slice(first, first + self.sizes[marker][1])

    @property
    def factor_slots(self) -> slice:
        return slice(self.n_betas, self.n_betas + len(self.entries))

    def log_sigma(self, marker: int) -> int:
        return self.factor_slots.stop + marker

    @cached_property
    def pattern(self) -> tuple[Ints, Ints]:
        rows, columns = np.array(self.entries, dtype=np.int64).reshape(-1, 2).T
        return rows, columns

    def factor(self, theta: Floats) -> Floats:
        """L."""
        factor = np.zeros((self.n_effects, self.n_factors))
        factor[self.pattern] = theta[self.factor_slots]
        return factor
