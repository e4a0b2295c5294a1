"""One model refitted at many lags, on follow-up that all of them can use."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lagmark.errors import UnfitError
from lagmark.formula.hazard import HazardFormula, term_name
from lagmark.formula.links import Link
from lagmark.records.protocols import Fitted
from lagmark.records.result import Result


class Point(NamedTuple):
    """The fit at one lag, and its association."""

    lag: float
    loglik: float
    estimate: float
    std_error: float
    n_subjects: int
    n_events: int
    converged: bool


class Points:
    """The fits made so far. Each starts from those before it."""

    def __init__(self, fitted: Fitted, links: Sequence[Link], lags: Sequence[float]) -> None:
        self._formula, self._links, self._latest = fitted.formula, links, fitted
        self._alongside = [self.formula_at(lag) for lag in lags]
        self.association = association_place(fitted, links[0])
        self._found: dict[float, Point] = {}
        for lag in sorted(lags, key=lambda lag: abs(lag - links[0].lag)):
            self.at(lag)

    def formula_at(self, lag: float) -> HazardFormula:
        return self._formula.with_link_options(self._links, lag=lag)

    def at(self, lag: float) -> Point:
        if lag not in self._found:
            try:
                self._latest = self._latest.refit(self.formula_at(lag), alongside=self._alongside)
            except UnfitError as fault:
                raise UnfitError(f"At lag {lag:g}: {fault}", fault.status) from fault
            result = self._latest.result
            association = reported(result, self.association)
            self._found[lag] = Point(
                lag, result.loglik, *association, result.n_subjects, result.n_events, result.converged
            )
        return self._found[lag]

    def within(self, low: float, high: float) -> list[Point]:
        """The converged fits in a range, in order of lag."""
        return [point for lag, point in sorted(self._found.items()) if low <= lag <= high and point.converged]


def association_place(fitted: Fitted, link: Link) -> int:
    """The place, among the reported effects, of the link's first coefficient: its own, or else an interaction's."""
    result, formula = fitted.result, fitted.formula
    term = min((term for term in formula.terms if link in term), key=len)
    terms = [result.effects[place].term for place in result.positions("marker", "covariate")]
    return terms.index(term_name(term))


def reported(result: Result, place: int) -> tuple[float, float]:
    """The estimate and standard error of one reported effect."""
    position = result.positions("marker", "covariate")[place]
    return float(result.estimate[position]), float(np.sqrt(result.vcov[position, position]))
