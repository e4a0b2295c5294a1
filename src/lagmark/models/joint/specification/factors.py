"""Design columns as products of what is fixed for a subject and what changes with time.

Keeping the two apart is what lets subjects share time nodes.
"""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.cohort import Cohort
from lagmark.cohort.steps import Steps, marker_steps
from lagmark.cohort.visits import Visits
from lagmark.formula.evaluate import Columns, Learnt, evaluate, require_room
from lagmark.formula.functions import operands
from lagmark.formula.kinks import ANYONE, find_kinks, is_rough_at_zero
from lagmark.formula.links import Link
from lagmark.formula.scopes import Scope, subject_scope, time_scope, visit_scope
from lagmark.formula.syntax import (
    ENTRY,
    SINCE_ENTRY,
    TIME,
    Call,
    Node,
    changes_with_time,
    columns_in,
    mentions,
    with_entry,
)

NO_TIMES = np.zeros(0)
_GRADED = 0.25 ** np.arange(1, 9)  # Shares of follow-up, for panels that narrow towards a root or a log at entry


@dataclass(frozen=True, eq=False)
class Factor:
    """One factor of a term.

    A steady factor has `columns` by subject, and a sampled one (a plate, a batch) by sample. A timed one is read
    through `at(time, subject)`. It bends or jumps at the `kinks` that all share and at a subject's `own_kinks`,
    which are None if it is the same function for everyone. If it differs between subjects only by their entry,
    `after_entry` are its own kinks counted from then. `known` says when an observed factor has a value.
    """

    kind: Literal["steady", "timed", "sampled"]
    columns: Columns
    at: Callable[[Floats, Ints], Floats] | None = None
    kinks: Floats | None = None
    own_kinks: tuple[Ints, Floats] | None = None
    rough_at_zero: bool = False
    known: Steps | None = None
    after_entry: Floats | None = None
    natural: bool = False  # whether it is a natural spline in time, whose kinks are gentle

    @property
    def is_clock(self) -> bool:
        """Whether it is a function of `time` or of `since_entry` alone."""
        return self.kind == "timed" and (self.own_kinks is None or self.after_entry is not None)


class Pick(NamedTuple):
    factor: Factor
    column: int


@dataclass(frozen=True)
class Product:
    """One design column: a column picked from each factor of a term."""

    picks: tuple[Pick, ...]

    def part(self, kind: str) -> tuple[Pick, ...]:
        return tuple(pick for pick in self.picks if pick.factor.kind == kind)

    @property
    def name(self) -> str:
        return ":".join(factor.columns.names[column] for factor, column in self.picks) or "(Intercept)"


def products(factors: Iterable[Factor]) -> list[Product]:
    """Every column of a term; the first factor varies fastest."""
    choices = [[Pick(factor, column) for column in range(len(factor.columns.names))] for factor in factors]
    require_room(math.prod(map(len, choices)), 1, "A product of terms")
    return [Product(picks[::-1]) for picks in itertools.product(*choices[::-1])]


def steady_values(picks: Iterable[Pick], n_subjects: int) -> Floats:
    values = np.ones(n_subjects)
    for factor, column in picks:
        values = values * factor.columns.values[column]
    return values


class TimedValues:
    """Products of timed factors at given times, with each factor evaluated once."""

    def __init__(self, time: Floats, subject: Ints) -> None:
        self.time, self.subject = time, subject
        self._seen: dict[Factor, Floats] = {}

    def __call__(self, picks: Iterable[Pick]) -> Floats | float:
        values: Floats | float = 1.0
        for factor, column in picks:
            if factor not in self._seen:
                assert factor.at is not None
                self._seen[factor] = factor.at(self.time, self.subject)
            values = values * self._seen[factor][column]
        return values


class FactorMaker:
    """Makes the factors of one formula. Constants of functions of time are learnt on the rows of `typical`."""

    def __init__(self, cohort: Cohort, typical: Scope, learnt: Learnt, span: tuple[float, float]) -> None:
        self.cohort, self.typical, self.learnt, self.span = cohort, typical, learnt, span
        self._subjects = replace(subject_scope(cohort), entry=cohort.entry)
        self._made: dict[tuple[Node | Link, bool], Factor] = {}

    def __call__(self, node: Node | Link, every_level: bool) -> Factor:
        key = node, every_level
        if key not in self._made:
            self._made[key] = (
                self._observed(node, every_level)
                if isinstance(node, Link)
                else self._make(with_entry(node), every_level)
            )
        return self._made[key]

    def _make(self, node: Node, every_level: bool) -> Factor:
        if any(self.cohort.role(name) == "assay" for name in columns_in(node)):
            return Factor("sampled", evaluate(node, self.typical, self.learnt, every_level))
        if not changes_with_time(node):
            return Factor("steady", evaluate(node, self._subjects, self.learnt, every_level))
        columns = evaluate(node, self.typical, self.learnt, every_level)

        def at(time: Floats, subject: Ints) -> Floats:
            return evaluate(node, time_scope(time, self._subjects, subject), self.learnt, every_level).values

        follows_entry, rough = mentions(node, SINCE_ENTRY), is_rough_at_zero(node)
        if columns_in(node) or mentions(node, ENTRY) or (follows_entry and mentions(node, TIME)):
            return Factor(
                "timed", columns, at, NO_TIMES, find_kinks(node, self._subjects, self.learnt, self.span), rough
            )
        entry, (first, last) = self.cohort.entry, self.span
        natural = isinstance(node, Call) and node.function == "ns" and operands(node)[0] in (TIME, SINCE_ENTRY)
        if not follows_entry:
            return Factor(
                "timed", columns, at, find_kinks(node, ANYONE, self.learnt, self.span)[1], None, rough, natural=natural
            )
        length = last - min(first, entry.min())
        kinks = np.append(find_kinks(node, ANYONE, self.learnt, (0.0, length))[1], length * _GRADED if rough else [])
        if not np.ptp(entry):
            return Factor("timed", columns, at, entry[0] + kinks, natural=natural)
        own = np.repeat(np.arange(len(entry)), len(kinks)), np.add.outer(entry, kinks).ravel()
        return Factor("timed", columns, at, NO_TIMES, own, after_entry=kinks)

    def _observed(self, link: Link, every_level: bool) -> Factor:
        visits = Visits(self.cohort)
        columns = evaluate(link.marker, visit_scope(visits), self.learnt, every_level)
        steps = marker_steps(visits, ~np.isnan(columns.values.sum(axis=0)), link.lag)
        padded = np.pad(columns.values, ((0, 0), (0, 1)))  # NO_VALUE is −1, and that time is not at risk.
        names = link.names if len(columns.names) == 1 else tuple(f"{link.names[0]}{_level(n)}" for n in columns.names)
        return Factor(
            "timed",
            Columns(columns.values, names, columns.units),
            lambda time, subject: padded[:, steps.visit_at(subject, time)],
            NO_TIMES,
            (steps.subject, steps.start),
            known=steps,
        )


def _level(name: str) -> str:
    return name[name.rindex("[") :]
