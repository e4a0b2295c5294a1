"""A cohort's markers as a Cox model sees them. Markers with the same visits share their step functions."""

from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort import Cohort
from lagmark.cohort.runs import run_starts
from lagmark.cohort.steps import Steps
from lagmark.cohort.visits import Visits
from lagmark.errors import LagmarkError
from lagmark.formula.evaluate import Columns, Learnt, categories, evaluate
from lagmark.formula.links import Link
from lagmark.formula.scopes import Scope, visit_scope
from lagmark.formula.syntax import Node, columns_in, label
from lagmark.models.cox.integrals import Area, Average, Weighted
from lagmark.models.cox.landmark_reading import LANDMARK, Frozen
from lagmark.models.cox.readings import Baseline, Change, Points, Slope, Value

READINGS: dict[str, type[Value]] = {
    "value": Value,
    "observed": Value,
    "baseline": Baseline,
    "change": Change,
    "slope": Slope,
    "area": Area,
    "average": Average,
    "weighted": Weighted,
}
_TAKE_CATEGORIES = ("value", "observed", "baseline")


class Markers:
    """With `known_by`, only the results known by each subject's time exist."""

    def __init__(self, cohort: Cohort, learnt: Learnt, known_by: Floats | None = None) -> None:
        self.cohort, self.learnt, self._known_by = cohort, learnt, known_by
        self._results: dict[tuple[Node, bool], Columns] = {}
        self._readings: dict[Link, Value] = {}
        self._steps: dict[tuple[Any, ...], Steps] = {}

    @cached_property
    def visits(self) -> Visits:
        return Visits(self.cohort, self._known_by)

    @cached_property
    def _scope(self) -> Scope:
        return visit_scope(self.visits)

    def _is_assay(self, name: str) -> bool:
        return self.cohort.role(name) == "assay"

    def reads_assays(self, node: Node) -> bool:
        return any(map(self._is_assay, columns_in(node)))

    def present(self, marker: Node) -> Flags:
        """The visits that have every assay that the marker needs."""
        absent = [pd.isna(self.visits.column(name).array) for name in columns_in(marker) if self._is_assay(name)]
        return ~reduce(np.logical_or, absent)

    def reading(self, link: Link) -> Value:
        if link not in self._readings:
            present, kind = self.present(link.marker), READINGS[link.kind]
            key = kind, link.lag, link.early, link.expires, np.packbits(present).tobytes()
            reading = kind(link, self.visits, present, self._steps.get(key))
            self._steps[key] = reading.steps
            self._readings[link] = Frozen(reading, self.learnt[LANDMARK]) if LANDMARK in self.learnt else reading
        return self._readings[link]

    def results(self, marker: Node, every_level: bool = False) -> Columns:
        """The marker's columns at every visit."""
        if (marker, every_level) not in self._results:
            self._results[marker, every_level] = evaluate(marker, self._scope, self.learnt, every_level)
        return self._results[marker, every_level]

    def first_values(self, marker: Node) -> Floats:
        """Each subject's first usable value."""
        values = self.results(marker).values[0]
        if np.isnan(values.sum()):
            return self._scope.typical(values)
        return values[self._first_visits]

    @cached_property
    def _first_visits(self) -> Ints:
        return np.flatnonzero(run_starts(self.visits.subject))

    def columns(self, link: Link, points: Points, every_level: bool) -> Columns:
        plain = link.kind in _TAKE_CATEGORIES
        results = self.results(link.marker, every_level and plain)
        suffixes = [name.removeprefix(label(link.marker)) for name in results.names]
        if link.kind in ("slope", "change", "weighted") and suffixes != [""]:
            raise LagmarkError(f"{link.kind}() needs one numeric marker, and {label(link.marker)} is not one.")
        values = self.reading(link).read(results.values, points)
        if suffixes == [""]:
            return Columns(values, link.names, (link.unit(self.cohort.time_unit),) * len(link.names))
        units = results.units if plain else tuple(f"per 1 of the {link.kind} of {name}" for name in results.names)
        return Columns(values, tuple(link.names[0] + suffix for suffix in suffixes), units)

    def constant_columns(self, link: Link, points: Points) -> Columns:
        """The link's value for a marker constant at 1."""
        values = self.reading(link).read(np.ones((1, len(self.visits))), points)
        return Columns(values, link.nuisance_names, ("per 1",) * len(values))

    def groups(self, node: Node, points: Points) -> pd.Categorical:
        """An assay expression as groups, as last observed."""
        visit = points.visit(self.reading(as_observed(node)).steps)
        return categories(node, self._scope, self.learnt).take(visit, allow_fill=True)


def as_observed(node: Node) -> Link:
    """How strata() and offset() read an assay column."""
    return Link("value", node, node)
