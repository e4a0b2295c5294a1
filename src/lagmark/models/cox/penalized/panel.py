"""A design's columns on their own scales, from which the whole fit and each fold make their problems."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.runs import spans
from lagmark.errors import LagmarkError
from lagmark.formula.hazard import term_name
from lagmark.formula.links import Link
from lagmark.models.cox.design import Design
from lagmark.models.cox.partial.blocks import Block
from lagmark.models.cox.partial.ranges import Ranges
from lagmark.models.cox.readings import Points
from lagmark.records.result import Effect

MAX_EXPANDED_CELLS = 1 << 27


@dataclass(frozen=True)
class Panel:
    """`x` is (effects, rows). `share` is what a row counts for in the sample size and in standard deviations."""

    effects: tuple[Effect, ...]
    penalised: Flags
    x: Floats
    ranges: Ranges
    offset: Floats
    weight: Floats | None
    share: Floats
    person: Ints
    ties: str

    def block(self, x: Floats, offset: Floats | None = None) -> Block:
        """The panel's rows with these columns, which the block takes over and centres."""
        return Block.centred(self.ranges, x, offset, self.weight)

    def of_people(self, chosen: Flags) -> "Panel":
        """The panel of some subjects. Risk sets that no longer have an event are gone."""
        kept, whole = chosen[self.person], self.ranges
        events = whole.events[kept[whole.events]]
        before = np.append(0, np.cumsum(np.bincount(whole.last[events] - 1, minlength=whole.n_times) > 0))
        first, last = before[whole.first[kept]], before[whole.last[kept]]
        return replace(
            self,
            x=self.x.compress(kept, axis=1),
            ranges=Ranges(first, last, np.cumsum(kept)[events] - 1, int(before[-1])),
            offset=self.offset[kept],
            weight=None if self.weight is None else self.weight[kept],
            share=self.share[kept],
            person=self.person[kept],
        )


def build_panel(design: Design, penalised_terms: Collection[str]) -> Panel:
    rows, points, ranges = _rows(design)
    effects, x, offset = design.effects, design.terms.design(points), design.terms.offset(points)
    weight = None if design.weight is None else design.weight[rows]
    share = (1.0 if weight is None else weight) / np.bincount(rows)[rows]
    freed = _remove_origins(design, x, points, share, penalised_terms)
    distinct = _without_repeated_nuisance(effects, x)
    if len(distinct) < len(effects):
        effects, x = [effects[column] for column in distinct], x[distinct]
    penalised = np.array(
        [effect.term in (freed if effect.role == "nuisance" else penalised_terms) for effect in effects]
    )
    offset = np.zeros(len(rows)) if offset is None else offset
    return Panel(tuple(effects), penalised, x, ranges, offset, weight, share, design.person[rows], design.options.ties)


def _rows(design: Design) -> tuple[Ints, Points, Ranges]:
    """The design's rows or, if a column changes between samples, a copy of each for each of its risk sets."""
    whole = design.ranges
    if not design.terms.smooth:
        return np.arange(len(whole.first)), design.points, whole
    count = whole.last - whole.first
    if (cells := int(count.sum()) * len(design.effects)) > MAX_EXPANDED_CELLS:
        raise LagmarkError(
            f"A term changes between samples, so the design needs {cells:,} cells; the limit is "
            f"{MAX_EXPANDED_CELLS:,}. Use step functions, such as value() and cut(time, ...), or fewer features."
        )
    rows, k = spans(whole.first, count)
    ranges = Ranges(k, k + 1, np.cumsum(count)[whole.events] - 1, whole.n_times)
    return rows, design.points_at(rows, design.times.time[k]), ranges


def _remove_origins(design: Design, x: Floats, points: Points, share: Floats, penalised: Collection[str]) -> set[str]:
    """Regress each penalised link on its value for a constant marker, which a nuisance term or the baseline holds.

    Otherwise the column's standard deviation, and so its penalty, would depend on where the marker's zero lies.
    Returns those terms. Their nuisance columns can then be penalised too, as they must be when a few late first
    results give each feature its own.
    """
    links = {term_name(term): term[0] for term in design.formula.terms if len(term) == 1}
    root, freed = np.sqrt(share), set()
    for column, effect in zip(x, design.effects, strict=True):
        link = links.get(effect.term)
        if isinstance(link, Link) and link.brings_nuisance and effect.role == "marker" and effect.term in penalised:
            basis = np.vstack([np.ones(len(points)), design.terms.markers.constant_columns(link, points).values])
            column -= np.linalg.lstsq((basis * root).T, column * root)[0] @ basis
            freed.add(effect.term)
    return freed


def _without_repeated_nuisance(effects: list[Effect], x: Floats) -> list[int]:
    """Every feature brings its own nuisance term, and most of them are the same column."""
    keys = (x[column].tobytes() if effect.role == "nuisance" else column for column, effect in enumerate(effects))
    return sorted({key: column for column, key in enumerate(keys)}.values())
