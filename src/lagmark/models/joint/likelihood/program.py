"""Compiles a model to the lists of entries by which the kernel applies θ."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.models.joint.kernel.tables import Program
from lagmark.models.joint.likelihood.layout import Layout
from lagmark.models.joint.likelihood.time_basis import TimeBasis
from lagmark.models.joint.specification.effects import HazardColumn
from lagmark.models.joint.specification.factors import Pick, Product, steady_values


class Entry(NamedTuple):
    """A hazard parameter adds weight × multiplier × time function, times `partner` (a β or a b) unless that is −1."""

    function: int
    slot: int
    partner: int
    multiplier: int
    weight: float


class Entries:
    """A design's hazard as entries. The kernel's time functions are the random ones of each cause, the other ones
    of each cause, and then the baselines."""

    def __init__(self, basis: TimeBasis) -> None:
        self.basis, self.design = basis, basis.design
        self._multipliers: dict[tuple[tuple[Pick, ...], float], int] = {((), 0.0): 0}
        self.linear: list[Entry] = []
        self.fixed: list[Entry] = []
        self.random: list[Entry] = []
        self._sizes = Layout.independent(self.design.study.trajectories)
        for cause in range(self.design.n_causes):
            for index, column in enumerate(self.design.columns):
                if index < len(self.design.associations):
                    self._add_association(cause, index, column)
                else:
                    self.linear += self._entries(cause, index, column, 0, ())

    @property
    def n_functions(self) -> int:
        return self.design.n_causes * len(self.basis.kept)

    def function(self, cause: int, kept: int) -> int:
        random, causes = self.basis.n_random, self.design.n_causes
        if kept < random:
            return cause * random + kept
        return causes * random + cause * (len(self.basis.kept) - random) + kept - random

    def multipliers(self) -> Floats:
        """(multipliers, subjects); the first is 1."""
        count = self.design.study.cohort.n_subjects
        return np.array([steady_values(picks, count) - centre for picks, centre in self._multipliers])

    def _add_association(self, cause: int, index: int, column: HazardColumn) -> None:
        assert column.link is not None
        marker = self.design.study.marker_index(column.link.marker)
        trajectory = self.design.study.trajectories[marker]

        def whitened(columns: Sequence[Product], transform: Floats, first: int) -> Iterator[Entry]:
            for natural, weights in zip(columns, transform.tolist(), strict=True):
                if not natural.part("sampled"):
                    shape = trajectory.shapes.index(natural.part("timed"))
                    for entry in self._entries(cause, index, column, shape, natural.part("steady")):
                        yield from (
                            Entry(entry.function, entry.slot, first + inner, entry.multiplier, entry.weight * weight)
                            for inner, weight in enumerate(weights)
                            if weight
                        )

        self.fixed += whitened(trajectory.fixed, trajectory.fixed_transform, self._sizes.betas(marker).start)
        self.random += whitened(trajectory.random, trajectory.random_transform, self._sizes.effects(marker).start)

    def _entries(
        self, cause: int, index: int, column: HazardColumn, shape: int, steady: tuple[Pick, ...]
    ) -> list[Entry]:
        key = (*column.others.part("steady"), *steady), float(self.design.centres[index])
        multiplier, slot = self._multipliers.setdefault(key, len(self._multipliers)), self.design.slot(cause, index)
        weight = 1 / float(self.design.scales[index])
        expansion = self.basis.expansion[column.time_key(shape)]
        return [Entry(self.function(cause, kept), slot, -1, multiplier, weight * share) for kept, share in expansion]


def compile_program(layout: Layout, entries: Entries | None = None, n_baseline: int = 0) -> Program:
    """With no entries this is the mixed model alone, and with an empty layout the hazard without the markers."""
    linear = coupled = random = []  # type: list[Entry]
    n_random, n_associations, n_parameters = 0, 0, layout.size
    if entries is not None:
        design = entries.design
        baseline = [Entry(entries.n_functions + k, design.n_shared + k, -1, 0, 1.0) for k in range(n_baseline)]
        linear, n_parameters = entries.linear + baseline, layout.size + design.n_shared + n_baseline
        if layout.sizes:
            coupled, random = entries.fixed, entries.random
            n_random, n_associations = (
                design.n_causes * entries.basis.n_random,
                design.n_causes * len(design.associations),
            )
    means = [(e.function, layout.size + e.slot, e.partner, e.multiplier) for e in (*linear, *coupled)]
    loadings, loading_weights, directions = _loadings(layout, random)
    reach = _reach(
        means, (layout.n_betas, layout.size + n_associations, n_parameters), n_random, min(n_random, layout.n_factors)
    )
    return Program(
        markers=_table([_marker_row(layout, marker) for marker in range(len(layout.sizes))], 5),
        factor=_table([(layout.n_betas + index, *entry) for index, entry in enumerate(layout.entries)], 3),
        means=_table(means, 4),
        mean_weights=np.array([entry.weight for entry in (*linear, *coupled)], dtype=float),
        loadings=_table(loadings, 7),
        loading_weights=np.array(loading_weights, dtype=float),
        atoms=_table(sorted(_atoms(layout, directions)), 3),
        reach_start=np.cumsum([0, *map(len, reach)], dtype=np.int64),
        reach=np.array([local for moved in reach for local in moved], dtype=np.int64),
        n_effects=layout.n_effects,
        n_factors=layout.n_factors,
        n_vectors=layout.n_factors + 2 * layout.n_effects + len(directions),
        n_random=n_random,
        n_coupled=layout.size + n_associations,
    )


@functools.lru_cache(maxsize=64)
def mixed_program(layout: Layout) -> Program:
    return compile_program(layout)


def _table(rows: Sequence[tuple[int, ...]], width: int) -> Ints:
    return np.array(rows, dtype=np.int64).reshape(-1, width)


def _marker_row(layout: Layout, marker: int) -> tuple[int, ...]:
    q, p = layout.sizes[marker]
    return layout.effects(marker).start, q, layout.betas(marker).start, p, layout.log_sigma(marker)


def _loadings(
    layout: Layout, random: list[Entry]
) -> tuple[list[tuple[int, ...]], list[float], dict[tuple[int, int], int]]:
    """Each random entry with each entry in its row of L; and a vector for each (α, column of L) that this meets."""
    in_row = defaultdict(list)
    for index, (row, column) in enumerate(layout.entries):
        in_row[row].append((column, layout.n_betas + index))
    first_vector = layout.n_factors + 2 * layout.n_effects
    loadings: list[tuple[int, ...]] = []
    weights, directions = [], {}  # type: list[float], dict[tuple[int, int], int]
    for entry in random:
        alpha = layout.size + entry.slot
        for column, slot in in_row[entry.partner]:
            vector = directions.setdefault((alpha, column), first_vector + len(directions))
            loadings.append((entry.function, alpha, entry.partner, column, slot, vector, entry.multiplier))
            weights.append(entry.weight)
    return loadings, weights, directions


def _atoms(layout: Layout, directions: dict[tuple[int, int], int]) -> Iterator[tuple[int, int, int]]:
    for index, (row, column) in enumerate(layout.entries):
        yield layout.n_betas + index, layout.n_factors + layout.n_effects + row, column
    for marker in range(len(layout.sizes)):
        for row in range(layout.n_effects)[layout.effects(marker)]:
            yield layout.log_sigma(marker), layout.n_factors + row, layout.n_factors + row
    for (alpha, column), vector in directions.items():
        yield alpha, vector, column


def _reach(means: Sequence[tuple[int, ...]], ends: tuple[int, int, int], n_random: int, r: int) -> list[list[int]]:
    """`ends` are those of the βs, which move m but not C; of the other coupled parameters; and of all."""
    random = range(n_random * (1 + r))
    reach = [set(random[:: 1 + r] if slot < ends[0] else random if slot < ends[1] else ()) for slot in range(ends[2])]
    for function, slot, partner, _ in means:
        for moving in (slot, partner) if partner >= 0 else (slot,):
            reach[moving].add(function + min(function, n_random) * r)
    return [sorted(moved) for moved in reach]
