"""The score test of proportional hazards, and the smoothed residuals that picture it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Floats
from lagmark.errors import LagmarkError, require_choice
from lagmark.models.cox.diagnostics.residual_tables import events_behind, schoenfeld_values
from lagmark.models.cox.fit import FittedCox
from lagmark.models.cox.partial.ranges import index_rows
from lagmark.numerics.collinearity import independent_columns
from lagmark.numerics.distributions import Z_95, chi_square_p
from lagmark.numerics.splines import natural_basis, quantile_knots

TRANSFORMS = ("km", "rank", "identity", "log")


def transformed_times(fitted: FittedCox, transform: str) -> Floats:
    """g(t) at each event."""
    require_choice("transform", transform, TRANSFORMS)
    if not fitted.result.effects:
        raise LagmarkError("The model has no term whose hazards could be tested for proportionality.")
    design, tolerance = fitted.design, fitted.source.tolerance
    time = design.times.time[design.ranges.event_time]
    if transform == "km":
        return _kaplan_meier(fitted)
    if transform == "rank":
        stops = np.sort(design.rows.stop)
        return (np.searchsorted(stops, time - tolerance) + np.searchsorted(stops, time + tolerance, "right") + 1) / 2
    if transform == "log" and time.min() <= 0:
        raise LagmarkError("transform='log' needs positive event times. Use 'km', 'rank' or 'identity'.")
    return np.log(time) if transform == "log" else time


def _kaplan_meier(fitted: FittedCox) -> Floats:
    """1 − S(t−) at each event, for its cause, without strata or weights."""
    design, rows = fitted.design, fitted.design.rows
    ranges, times = design.ranges, design.times
    if fitted.formula.strata:
        ranges, times = index_rows(rows.start, rows.stop, rows.cause > 0, design.points.cause, fitted.source.tolerance)
    by_cause = np.split(1 - ranges.tie_sizes / ranges.sizes, np.flatnonzero(np.diff(times.stratum)) + 1)
    before = np.concatenate([np.cumprod(np.append(1.0, surviving[:-1])) for surviving in by_cause])
    return 1 - before[ranges.last[design.ranges.events] - 1]


def ph_test(fitted: FittedCox, transform: str) -> pd.DataFrame:
    """Score tests for adding x g(t) to the model: a term at a time, then all together."""
    effects, p = fitted.result.effects, len(fitted.result.effects)
    g = transformed_times(fitted, transform)
    g = (g - g.mean()) / (g.std() or 1.0)
    score, moments, done = np.zeros(p), np.zeros((3, p, p)), 0
    for sets in fitted.risk_sets():
        own = g[done : (done := done + len(sets.jump))]
        score += sets.score(own)
        moments += [sets.information(own**power) for power in range(3)]
    scale = 1 / np.sqrt(moments[0].diagonal())
    score, (plain, mixed, timed) = score * scale, moments * scale * scale[:, None]
    efficient = timed - mixed @ np.linalg.solve(plain, mixed)

    terms: dict[str, list[int]] = {}
    for place, effect in enumerate(effects):
        terms.setdefault(f"{effect.cause}: {effect.term}" if effect.cause else effect.term, []).append(place)
    tested = [*terms.items(), ("GLOBAL", list(range(p)))]
    chisq, df = zip(*(_quadratic_form(score, efficient, places) for _, places in tested), strict=True)
    index = pd.Index([name for name, _ in tested], name="term")
    return pd.DataFrame({"chisq": chisq, "df": df, "p_value": chi_square_p(np.array(chisq), df)}, index=index)


def _quadratic_form(score: Floats, variance: Floats, places: Sequence[int]) -> tuple[float, int]:
    """A column that the model already lets vary as g(t) adds nothing, and no degree of freedom."""
    free = [places[place] for place in independent_columns(variance[np.ix_(places, places)], 1e-9).kept]
    if not free:
        return float("nan"), 0
    return float(score[free] @ np.linalg.solve(variance[np.ix_(free, free)], score[free])), len(free)


def smoothed_effects(fitted: FittedCox, transform: str, df: int = 4) -> dict[str, dict[str, Any]]:
    """For each coefficient: its scaled Schoenfeld residuals, and their spline in g(t) with a 95% band."""
    design, result = fitted.design, fitted.result
    g, time = transformed_times(fitted, transform), design.times.time[design.ranges.event_time]
    scaled, cause = schoenfeld_values(fitted, scaled=True), design.rows.cause[design.ranges.events]
    spread = np.sqrt(events_behind(fitted) * fitted.estimate.vcov.diagonal())
    smoothers, panels = {}, {}
    for place in result.positions("marker", "covariate"):
        effect = result.effects[place]
        own = cause == (fitted.source.causes.index(effect.cause) + 1 if effect.cause else 1)
        if effect.cause not in smoothers:
            smoothers[effect.cause] = _smoother(g[own], df)
        grid, basis, solver = smoothers[effect.cause]
        smooth = basis @ (solver @ scaled[own, place])
        margin = Z_95 * spread[place] * np.sqrt(((basis @ (solver @ solver.T)) * basis).sum(axis=1))
        panels[effect.name] = {
            "events": pd.DataFrame({"g": g[own], "time": time[own], "residual": scaled[own, place]}),
            "curve": pd.DataFrame({"g": grid, "estimate": smooth, "low": smooth - margin, "high": smooth + margin}),
            "estimate": float(result.estimate[place]),
        }
    return panels


def _smoother(g: Floats, df: int) -> tuple[Floats, Floats, Floats]:
    """A grid, the spline basis on it, and the matrix that takes values at g to the basis's coefficients."""
    knots, grid = quantile_knots(g, df - 2), np.linspace(g.min(), g.max(), 100)

    def basis(x: Floats) -> Floats:
        return np.column_stack([np.ones(len(x)), *(natural_basis(x, knots) if len(knots) > 1 else ())])

    return grid, basis(grid), np.linalg.pinv(basis(g))
