"""Effects that are curves, with 95% bands: a coefficient over time, and a weight curve."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Floats
from lagmark.errors import LagmarkError, require_choice
from lagmark.numerics.distributions import Z_95
from lagmark.records.forecast import delta_variance
from lagmark.records.protocols import Fitted
from lagmark.records.result import Result

GRID_POINTS = 201

Curves = Mapping[str, tuple[Floats, Floats]]  # a name's points, and the weights (points, effects) there


def band(estimate: Floats, std_error: Floats, name: str = "estimate") -> dict[str, Floats]:
    """Columns for an estimate with its 95% limits."""
    margin = Z_95 * std_error
    return {name: estimate, "std_error": std_error, "low": estimate - margin, "high": estimate + margin}


def coefficient_curve(fitted: Fitted, term: str | None, times: Any) -> pd.DataFrame:
    """β(t): a covariate's own coefficient plus its products with functions of time."""
    effects = fitted.result.effects
    time = stepped_grid(*fitted.time_breaks()) if times is None else np.atleast_1d(np.asarray(times, dtype=float))
    weights: dict[str, Floats] = {}
    varying = set()
    for place, (effect, (covariate, profile)) in enumerate(zip(effects, fitted.time_profiles(time), strict=True)):
        if effect.role != "nuisance":
            name = f"{effect.cause}: {covariate}" if effect.cause else covariate
            weights.setdefault(name, np.zeros((len(time), len(effects))))[:, place] = 1 if profile is None else profile
            varying |= set() if profile is None else {name}
    if not varying:
        raise LagmarkError(
            "No coefficient varies with time. Add a product such as x:cut(time, [1, 5]), x:log(time) or x:ns(time, 3)."
        )
    return _long_table(
        fitted.result, {name: (time, weights[name]) for name in weights if name in varying}, term, "time"
    )


def weight_curve(fitted: Fitted, term: str | None) -> pd.DataFrame:
    """w(u): the log hazard ratio for 1 of the marker held for one unit of time, u earlier."""
    effects, formula = fitted.result.effects, fitted.formula
    place = {effect.name: column for column, effect in enumerate(effects)}
    curves = {}
    for prefix in dict.fromkeys(f"{effect.cause}: " * bool(effect.cause) for effect in effects):
        for link in formula.links:
            if link.kind == "weighted" and (link,) in formula.terms:
                delay, weights = np.linspace(0, link.reach, GRID_POINTS), np.zeros((GRID_POINTS, len(effects)))
                weights[:, [place[prefix + name] for name in link.names]] = link.weight_basis(delay).T
                curves[prefix + link.name] = delay, weights
    if not curves:
        raise LagmarkError("The model has no weight curve. Add a term such as weighted(bili, window=2).")
    return _long_table(fitted.result, curves, term, "delay")


def stepped_grid(low: float, high: float, breaks: Any) -> Floats:
    """Even points, with one at and one just after each break, so that a jump is drawn upright."""
    inside = np.array([time for time in breaks if low <= time < high])
    return np.union1d(np.linspace(low, high, GRID_POINTS), np.append(inside, inside + 1e-6 * (high - low)))


def _long_table(result: Result, curves: Curves, term: str | None, axis: str) -> pd.DataFrame:
    if term is not None:
        require_choice("term", term, curves)
        curves = {term: curves[term]}
    parts = [
        {"term": name, axis: points, **band(weights @ result.estimate, np.sqrt(delta_variance(weights, result.vcov)))}
        for name, (points, weights) in curves.items()
    ]
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)
