"""A hazard formula's design columns, offset and strata, for any units at any times."""

import typing
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.steps import Steps
from lagmark.errors import LagmarkError
from lagmark.formula.evaluate import MAX_CELLS, Columns, Learnt, categories, evaluate, interact, numbers, require_room
from lagmark.formula.hazard import Factor, HazardFormula, Term, term_name
from lagmark.formula.links import Link
from lagmark.formula.scopes import Scope, time_scope
from lagmark.formula.syntax import TIME, Call, Node, label, mentions
from lagmark.models.cox.markers import Markers, as_observed
from lagmark.models.cox.readings import Points
from lagmark.models.cox.time_functions import is_time_only, time_breaks, time_factors, with_time_units
from lagmark.records.result import Effect


@dataclass(frozen=True)
class Product:
    """A term or, with some of its links read for a marker constant at 1, one of its nuisance terms."""

    term: Term
    at_one: tuple[Link, ...] = ()

    @property
    def role(self) -> typing.Literal["marker", "covariate", "nuisance"]:
        if self.at_one:
            return "nuisance"
        return "marker" if any(isinstance(factor, Link) for factor in self.term) else "covariate"


class Terms:
    """Constants and levels that `learnt` lacks are learnt from the units chosen by `restrict`.

    `breaks` are the times at which a function of time jumps.
    """

    def __init__(
        self, formula: HazardFormula, units: Scope, markers: Markers | None, learnt: Learnt, tolerance: float
    ) -> None:
        self.formula, self._markers, self.learnt, self._tolerance = formula, markers, learnt, tolerance
        self._units = units
        self._place: Ints | None = None
        self._fixed: dict[tuple[Node, bool], Columns] = {}
        self.time_factors = time_factors(formula)
        self.breaks = sorted({time for node in self.time_factors for time in time_breaks(node) or ()})
        self.products = [Product(term) for term in formula.terms]

    @property
    def markers(self) -> Markers:
        assert self._markers is not None, "only a cohort's formula has links"
        return self._markers

    def _reads_assays(self, node: Node) -> bool:
        return self._markers is not None and self._markers.reads_assays(node)

    def links(self, formula: HazardFormula | None = None) -> list[Link]:
        """The links of this formula or another, with those that its strata and offsets imply."""
        formula = formula or self.formula
        special = [node for node in (*formula.strata, *formula.offsets) if self._reads_assays(node)]
        return [*formula.links, *map(as_observed, special)]

    @property
    def smooth(self) -> bool:
        """Whether any column changes between samples and breaks."""
        links = any(self.markers.reading(link).smooth for link in self.formula.links)
        return links or any(time_breaks(node) is None for node in self.time_factors)

    def is_smooth(self, name: str) -> bool:
        """Whether the term of this name changes between samples and breaks."""
        return any(
            self.markers.reading(factor).smooth if isinstance(factor, Link) else time_breaks(factor) is None
            for term in self.formula.terms
            if term_name(term) == name
            for factor in term
        )

    @cached_property
    def link_kinks(self) -> list[Steps]:
        return [kinks for link in self.formula.links for kinks in self.markers.reading(link).kinks]

    def restrict(self, kept: Flags) -> None:
        """Look at these units only, so that a level or a faulty value among the others plays no part."""
        if not kept.all():
            everyone, rows = self._units, np.flatnonzero(kept)
            subset = time_scope(np.zeros(len(rows)), everyone, rows)
            self._units = replace(subset, time=None, describe=lambda row: everyone.describe(rows[row]))
            self._place = np.cumsum(kept) - 1

    def add_nuisance(self, kept: Flags | None = None) -> None:
        """Add the nuisance terms, but for those that are one function of time for all the `kept` units."""
        for term in self.formula.terms:
            bringing = [factor for factor in term if isinstance(factor, Link) and factor.brings_nuisance]
            for choice in islice(product(*(((), (link,)) for link in bringing)), 1, None):
                at_one = sum(choice, ())
                alone = all(factor in at_one or is_time_only(factor) for factor in term)
                if kept is None or not alone or not all(self._same_course(link, kept) for link in at_one):
                    self.products.append(Product(term, at_one))

    def _same_course(self, link: Link, kept: Flags) -> bool:
        return bool(np.ptp(self.markers.reading(link).anchor[kept]) <= self._tolerance)

    def effects(self, causes: tuple[str, ...]) -> list[Effect]:
        """What the columns are. With several causes, each has its own copy of them."""
        if len(causes) == 1:
            return self._effects
        return [replace(each, name=f"{cause}: {each.name}", cause=cause) for cause in causes for each in self._effects]

    def design(self, points: Points, n_causes: int = 1) -> Floats:
        """x (p, points). A point that names its cause is 0 in the columns of the others."""
        require_room(len(self._effects) * n_causes, len(points), "The model", most_columns=MAX_CELLS)
        x, row = np.empty((len(self._effects), len(points))), 0
        for _, columns in self._columns(points):
            x[row : row + len(columns.values)] = columns.values
            row += len(columns.values)
        if n_causes == 1:
            return x
        return np.concatenate([x if points.cause is None else x * (points.cause == c) for c in range(n_causes)])

    def learn(self, rows: Points, events: Points) -> None:
        """Learn a function of time from the event times or, if it only jumps, its levels from all the rows."""
        for node in self.time_factors:
            points = events if time_breaks(node) is None else rows
            if node not in self.formula.strata:
                evaluate(node, self._time_scope(node, points), self.learnt)

    def time_profiles(self, times: Floats) -> list[tuple[str, Floats | None]]:
        """Each column as a covariate, by name, and the function of time that multiplies it, if any."""
        profiles: list[tuple[str, Floats | None]] = []
        for term in self.formula.terms:
            choices: list[list[Any]] = []
            for factor in term:
                every_level = self._keeps_every_level(factor, term)
                if is_time_only(factor):
                    points = Points(np.zeros(len(times), np.int64), times)
                    choices.append(list(self._factor(factor, points, every_level).values))
                else:
                    choices.append(list(self._factor(factor, _nowhere(), every_level).names))
            for parts in product(*reversed(choices)):
                clocks = [part for part in parts if not isinstance(part, str)]
                name = ":".join(sorted(part for part in parts if isinstance(part, str)))
                profiles.append((name, np.prod(clocks, axis=0) if clocks else None))
        return profiles

    @cached_property
    def _effects(self) -> list[Effect]:
        return [
            Effect(name, term_name(each.term), unit, each.role)
            for each, columns in self._columns(_nowhere())
            for name, unit in zip(columns.names, columns.units, strict=True)
        ]

    def _columns(self, points: Points) -> Iterator[tuple[Product, Columns]]:
        for each in self.products:
            factors = [
                self.markers.constant_columns(factor, points)
                if isinstance(factor, Link) and factor in each.at_one
                else self._factor(factor, points, self._keeps_every_level(factor, each.term))
                for factor in each.term
            ]
            yield each, with_time_units(interact(factors), factors, each.term)

    def _keeps_every_level(self, factor: Factor, term: Term) -> bool:
        """The baseline hazard stands in for terms made of time and strata alone."""
        strata = [Call("C", (node,)) for node in self.formula.strata]
        in_baseline = all(is_time_only(other) or other in strata for other in term if other != factor)
        return not in_baseline and self.formula.keeps_every_level(factor, term)

    def _factor(self, factor: Factor, points: Points, every_level: bool) -> Columns:
        if isinstance(factor, Link):
            return self.markers.columns(factor, points, every_level)
        if points.distinct and is_time_only(factor) and time_breaks(factor) is None:
            times, place = points.distinct
            columns = self._factor(factor, Points(np.zeros(len(times), np.int64), times), every_level)
            return replace(columns, values=columns.values.take(place, axis=1, mode="clip"))
        if mentions(factor, TIME):
            return evaluate(factor, self._time_scope(factor, points), self.learnt, every_level)
        if (factor, every_level) not in self._fixed:
            self._fixed[factor, every_level] = evaluate(factor, self._units, self.learnt, every_level)
        columns = self._fixed[factor, every_level]
        return replace(columns, values=columns.values.take(self._places(points), axis=1, mode="clip"))

    def _places(self, points: Points) -> Ints:
        return points.unit if self._place is None else self._place[points.unit]

    def _time_scope(self, node: Node, points: Points) -> Scope:
        # A time that equals a break but for rounding belongs to the period that the break ends.
        time = points.time if time_breaks(node) is None else points.piece - self._tolerance
        return time_scope(time, self._units, self._places(points))

    def offset(self, points: Points) -> Floats | None:
        parts = []
        for node in self.formula.offsets:
            if self._reads_assays(node):
                columns = self._factor(as_observed(node), points, False)
                if columns.names != (label(node),):
                    raise LagmarkError(f"offset() needs one numeric column, and {label(node)} is not one.")
                parts.append(columns.values[0])
            elif mentions(node, TIME):
                parts.append(numbers(node, self._time_scope(node, points), self.learnt))
            else:
                parts.append(numbers(node, self._units, self.learnt)[self._places(points)])
        return np.sum(parts, axis=0) if parts else None

    def strata(self, points: Points) -> tuple[Ints, list[str]]:
        """Each point's place among the labels of the strata, or −1 where one of its columns is missing."""
        codes, labels = np.zeros(len(points), np.int64), [""]
        for node in self.formula.strata:
            groups = self._groups(node, points)
            levels, missing = groups.categories, (codes < 0) | (groups.codes < 0)
            codes, found = pd.factorize(np.where(missing, -1, codes * len(levels) + groups.codes), sort=True)
            codes, found = (codes - 1, found[1:]) if missing.any() else (codes, found)
            pairs = zip(*np.divmod(found, max(len(levels), 1)), strict=True)
            labels = [f"{labels[old]}, {label(node)}={levels[new]}".removeprefix(", ") for old, new in pairs]
        return codes, labels

    def _groups(self, node: Node, points: Points) -> pd.Categorical:
        if self._reads_assays(node):
            return self.markers.groups(node, points)
        if mentions(node, TIME):
            return categories(node, self._time_scope(node, points), self.learnt)
        return categories(node, self._units, self.learnt)[self._places(points)]


def _nowhere() -> Points:
    """No points at all: enough to learn the columns' names."""
    return Points(np.zeros(0, np.int64), np.zeros(0))
