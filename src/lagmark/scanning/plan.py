"""What a scan covers: its features, and one formula for each lag."""

from typing import Any

import numpy as np

from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError
from lagmark.formula.hazard import HazardFormula
from lagmark.formula.links import Link
from lagmark.formula.syntax import FEATURE, label, mentions
from lagmark.io.names import as_list

MAX_LAGS = 200


def feature_links(formula: HazardFormula) -> list[Link]:
    """The links that read `feature`, in the order written."""
    return [link for link in formula.links if mentions(link.marker, FEATURE)]


def formulas_by_lag(formula: HazardFormula, cohort: Cohort, lags: Any) -> dict[float, HazardFormula]:
    """The formula at each lag of the grid, from the shortest; without a grid, the formula as written."""
    links = feature_links(formula)
    if not links:
        raise LagmarkError(
            "A scan's formula needs the keyword `feature` where each feature goes, as in 'value(feature) + age'."
        )
    if formula.outcome:
        raise LagmarkError("A cohort knows its outcome, so a scan's formula has no 'Surv(...) ~'.")
    formulas = {links[0].lag: formula}
    if lags is not None:
        lagged = _links_to_lag(links)
        formulas = {lag: formula.with_link_options(lagged, lag=lag) for lag in _grid(lags, cohort)}
    for each in formulas.values():
        each.check_lags(_longest_follow_up(cohort))
    return formulas


def _links_to_lag(links: list[Link]) -> list[Link]:
    for link in links:
        if link.states_lag:
            raise LagmarkError(f"{label(link.written)} has a lag, and so does lags=. Give only one of the two.")
    lagged = [link for link in links if link.takes_lag]
    if not lagged:
        raise LagmarkError(f"lags= has nothing to set, as {label(links[0].written)} takes no lag.")
    return lagged


def _grid(lags: Any, cohort: Cohort) -> list[float]:
    grid = sorted({cohort.duration(lag) for lag in as_list(lags)})
    if not 0 < len(grid) <= MAX_LAGS:
        raise LagmarkError(f"lags= takes from 1 to {MAX_LAGS} lags, not {len(grid):,}.")
    if grid[0] < 0:
        raise LagmarkError(f"lags= holds {grid[0]:g}. A lag cannot be negative: that would read the future.")
    return grid


def _longest_follow_up(cohort: Cohort) -> float:
    return float(np.max(cohort.exit, initial=0.0))
