"""The profile likelihood of a lag."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Floats
from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError, UnfitError, first_few
from lagmark.formula.links import Link
from lagmark.formula.syntax import Call, label
from lagmark.lags.choice import cohort_of, lagged_links
from lagmark.lags.curve import Curve, refined
from lagmark.lags.points import Point, Points
from lagmark.numerics.distributions import chi_square_p, two_sided_p
from lagmark.records.protocols import Fitted
from lagmark.records.result import Result, wald_table

MOST_LAGS = 500
_RIVAL_DIP = 1.0  # in deviance
_CLEAR_ASSOCIATION = 0.01
_CURVED = (
    "The profile gives each subject their own spline, which BIC prefers to the fit's random intercept and slope. "
    "To fit that model at one lag, give the profile's markers to markers=."
)


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """The likelihood as a function of the lag.

    Attributes:
        term: The links whose lag varies.
        table: A row for each lag asked for, with the log-likelihood and the association there.
        curve: The same between those lags, on a fine grid.
        best: The lag with the highest likelihood.
        interval: The lowest and highest lag that a likelihood-ratio test does not reject at 5%.
        formula: The hazard at the best lag.
        markers: A joint model's marker formulas, as the profile used them.
        association: The first coefficient of the link at the best lag.
        association_interval: Its 95% profile interval, which allows for the lag being estimated.
        p_value: Of lag 0 against a positive lag.
        descriptive: Why the ranges and the test are only a description; empty if they have their stated level.
        notes: What to know about the profile's shape.
    """

    term: str
    table: pd.DataFrame
    curve: pd.DataFrame
    best: float
    interval: tuple[float, float]
    formula: str
    markers: tuple[str, ...]
    association: float
    association_interval: tuple[float, float]
    p_value: float
    descriptive: str
    notes: tuple[str, ...]
    association_name: str
    association_unit: str
    result: Result


def lag_profile(fitted: Fitted, lags: Any, term: str | Sequence[str] | None) -> Profile:
    cohort, links = cohort_of(fitted, "A lag profile"), lagged_links(fitted.formula.links, term)
    grid = _grid(default_lags(fitted, links) if lags is None else lags, cohort)
    as_fitted, fitted = fitted.result, fitted.for_lag_profile(links)
    result = fitted.result
    points = Points(fitted, links, np.union1d(grid, 0.0).tolist())
    if len(converged := points.within(grid[0], grid[-1])) < 2:
        raise UnfitError("The model converged at fewer than two of the lags. Try a simpler model.", "not_converged")
    smooth = result.estimator == "joint" and all(link.early == "carry" for link in links)
    curve = refined(points, grid) if smooth else Curve.through(converged, smooth=False)
    best, asked = float(curve.lag[curve.peak]), [points.at(lag) for lag in grid.tolist()]
    gain = 2 * (curve.loglik.max() - points.at(0.0).loglik)
    effect = result.effects[result.positions("marker", "covariate")[points.association]]
    unlagged = [_without_lag(link) for link in links]
    return Profile(
        term=", ".join(map(label, unlagged)),
        table=_table(asked, curve.loglik.max()),
        curve=pd.DataFrame(vars(curve) | {"deviance": curve.deviance}),
        best=best,
        interval=curve.interval,
        formula=points.formula_at(float(f"{best:.4g}")).text,
        markers=result.markers,
        association=float(curve.estimate[curve.peak]),
        association_interval=curve.association_interval,
        p_value=float(chi_square_p(gain, 1)) / 2 if best > 0 and gain > 0 else 1.0,
        descriptive=_why_descriptive(result, links),
        notes=(*_notes(curve, asked, result), *[_CURVED] * (result.markers != as_fitted.markers)),
        association_name=effect.name.replace(links[0].name, label(unlagged[0])),
        association_unit=effect.unit,
        result=result,
    )


def default_lags(fitted: Fitted, links: Sequence[Link]) -> Floats:
    """Round lags from 0 to about the median time from the origin to an event, or past the lag as written."""
    subject, time = fitted.events()
    since_origin = time - fitted.coverage(links[0]).origin[subject]
    reach = max(float(np.median(since_origin)), min(1.5 * links[0].lag, float(np.quantile(since_origin, 0.9))))
    steps = 10.0 ** np.floor(np.log10(reach / 8)) * np.array([1, 2, 2.5, 5, 10])
    step = steps[np.searchsorted(steps, reach / 9.5)]
    return (np.arange(int(reach / step) + 1) * step).round(12)


def _without_lag(link: Link) -> Call:
    call = link.rewritten()
    return replace(call, options=tuple(option for option in call.options if option[0] != "lag"))


def _grid(lags: Any, cohort: Cohort) -> Floats:
    if isinstance(lags, str) or not hasattr(lags, "__len__"):
        raise LagmarkError(f"lags={lags!r} must be a list of lags, such as [0, 0.5, 1, 2].")
    if len(lags) > MOST_LAGS:
        raise LagmarkError(f"There are {len(lags):,} lags; the limit is {MOST_LAGS}. A coarse grid is refined for you.")
    grid = np.unique([cohort.duration(lag) for lag in lags])
    grid = grid[np.diff(grid, prepend=-np.inf) > cohort.tolerance]
    if len(grid) < 2:
        raise LagmarkError("A profile needs at least two different lags, such as [0, 0.5, 1, 2].")
    if grid[0] < 0:
        raise LagmarkError(f"The lag {grid[0]:g} is negative: that would read the future.")
    return grid


def _table(points: list[Point], peak: float) -> pd.DataFrame:
    table = pd.DataFrame(points)
    table.insert(2, "deviance", np.maximum(2 * (peak - table["loglik"]), 0.0))
    ratios = wald_table(list(table["lag"]), table["estimate"].to_numpy(), table["std_error"].to_numpy())
    for place, name in enumerate(("hazard_ratio", "hr_low", "hr_high"), start=5):
        table.insert(place, name, ratios[name].to_numpy())
    return table


def _why_descriptive(result: Result, links: Sequence[Link]) -> str:
    if result.estimator == "cox":
        return "A Cox model's best lag reflects the time since sampling, not a biological delay."
    if any(link.early == "zero" for link in links):
        return "Under the zero rule the likelihood jumps at event times, and a positive lag brings a nuisance term."
    if result.penalised:
        return "The associations are penalised."
    return "The profile rests on the likelihood, which robust errors put in doubt." * result.robust


def _notes(curve: Curve, asked: list[Point], result: Result) -> Iterator[str]:
    first, last = curve.lag[[0, -1]]
    if curve.inside.all():
        yield f"The profile is flat: the data cannot tell apart the lags from {first:g} to {last:g}."
    for edge, place, further in ((first, 0, "shorter"), (last, len(curve.lag) - 1, "longer")):
        if edge > 0 and curve.peak == place:
            yield f"The profile peaks at the edge of the grid, {edge:g}. The best lag may be {further}: widen the grid."
        elif edge > 0 and curve.inside[place] and not curve.inside.all():
            yield f"The interval reaches the edge of the grid, {edge:g}, and may go on to {further} lags."
    if curve.lag[curve.peak] == 0:
        yield "The profile peaks at its edge, lag 0: these data give no sign of a delay."
    if rivals := curve.rival_peaks(_RIVAL_DIP):
        yield (
            f"The profile has several peaks: also at {first_few(f'{lag:.3g}' for lag in rivals)}. "
            "The interval spans them all, with whatever lies between."
        )
    if two_sided_p(curve.estimate[curve.peak] / curve.std_error[curve.peak]) > _CLEAR_ASSOCIATION:
        yield "The association is not clear even at the best lag. Without one a lag has no meaning, nor has its test."
    if failed := [f"{point.lag:g}" for point in asked if not point.converged]:
        yield f"The fit did not converge at lag {first_few(failed)}, which the curve leaves out."
    if lost := result.n_events - asked[0].n_events:
        yield f"So that the likelihoods compare, {lost:,} event(s) that some lag cannot use are left out at all lags."
