"""The shapes of effects: a covariate's functional form, a coefficient over time, and a weight curve."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lagmark.arrays import Floats
from lagmark.errors import LagmarkError, require_choice
from lagmark.formula.hazard import term_name
from lagmark.models.cox.design import Design
from lagmark.models.cox.diagnostics.labels import effect_names
from lagmark.models.cox.fit import FittedCox
from lagmark.models.cox.inputs import read_term
from lagmark.models.cox.partial import residuals
from lagmark.models.cox.partial.likelihood import RiskSets
from lagmark.numerics.distributions import Z_95
from lagmark.records.result import Result

_GRID = 201


def functional_form(fitted: FittedCox, term: str, bins: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Observed against expected events in bins of a term, and each row's value and martingale residual."""
    if not isinstance(bins, int) or not 2 <= bins <= 1000:
        raise LagmarkError(f"bins={bins!r} must be a whole number from 2 to 1000.")
    design, beta, column = _with_term(fitted, term)
    edges = np.unique(np.quantile(_event_values(design, column), np.linspace(0, 1, bins + 1)[1:-1]))
    totals, martingale = np.zeros((3, len(edges) + 1)), np.zeros(len(design.rows))
    for block in design.blocks:
        ranges, own = block.ranges, residuals.martingale(RiskSets(block, beta, fitted.options.ties))[0]
        values = block.x[column] + block.centre[column, ranges.segment[np.minimum(ranges.first, ranges.n_times - 1)]]
        weight = np.ones(len(own)) if block.weight is None else block.weight
        observed = np.bincount(ranges.events, weight[ranges.events], len(own))
        expected = observed - weight * own
        place = np.searchsorted(edges + 1e-12 * np.abs(edges), values)
        totals += [np.bincount(place, part, len(edges) + 1) for part in (observed, expected, expected * values)]
        martingale += np.bincount(np.arange(len(martingale))[block.rows], own, len(martingale))
    observed, expected, moment = totals[:, totals[1] > 0]
    with np.errstate(divide="ignore"):
        log_ratio = np.log(observed / expected)
    table = {"value": moment / expected, "observed": observed, "expected": expected}
    rows = {"value": design.terms.design(design.points)[column], "martingale": martingale}
    return pd.DataFrame(table | _band(log_ratio, 1 / np.sqrt(expected), "log_ratio")), pd.DataFrame(rows)


def _event_values(design: Design, column: int) -> Floats:
    events = design.ranges.events
    return design.terms.design(design.points_at(events, design.rows.stop[events]))[column]


def _with_term(fitted: FittedCox, term: str) -> tuple[Design, Floats, int]:
    """A design that holds the term, the fit's coefficients on it, and the term's column."""
    if len(fitted.source.causes) > 1:
        raise LagmarkError("A functional form belongs to one hazard. Fit the model with cause=.")
    design, name = fitted.design, term
    if term not in effect_names(fitted):
        extra = read_term(term, fitted.source)
        terms = tuple(dict.fromkeys((*fitted.formula.terms, extra)))
        if terms != fitted.formula.terms:
            design = Design(replace(fitted.formula, terms=terms), fitted.source, fitted.options, dict(fitted.learnt))
        own = [each.name for each in design.effects if each.term == term_name(extra) and each.role != "nuisance"]
        if len(own) != 1:
            raise LagmarkError(f"{term} makes {len(own)} columns. Name one numeric covariate or link, such as age.")
        name = own[0]
    names, estimates = (
        [each.name for each in design.effects],
        dict(zip(effect_names(fitted), fitted.estimate.beta, strict=True)),
    )
    return design, np.array([estimates.get(each, 0.0) for each in names]), names.index(name)


def _band(estimate: Floats, std_error: Floats, name: str = "estimate") -> dict[str, Floats]:
    return {
        name: estimate,
        "std_error": std_error,
        "low": estimate - Z_95 * std_error,
        "high": estimate + Z_95 * std_error,
    }


def _combination(result: Result, weights: Floats) -> dict[str, Floats]:
    """Linear combinations (points, effects) of the coefficients, with 95% limits."""
    return _band(weights @ result.estimate, np.sqrt(np.maximum(((weights @ result.vcov) * weights).sum(axis=1), 0.0)))


def _chosen(curves: dict[str, Floats], term: str | None, hint: str) -> dict[str, Floats]:
    if not curves:
        raise LagmarkError(hint)
    if term is None:
        return curves
    require_choice("term", term, curves)
    return {term: curves[term]}


def _long_table(fitted: FittedCox, curves: dict[str, Floats], axis: str, grids: dict[str, Floats]) -> pd.DataFrame:
    parts = ({"term": name, axis: grids[name], **_combination(fitted.result, curves[name])} for name in curves)
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


def coefficient_curve(fitted: FittedCox, term: str | None, times: Floats | None) -> pd.DataFrame:
    """β(t): a covariate's own coefficient plus its products with functions of time."""
    design = fitted.design
    if times is None:
        low, high = design.times.time.min(), design.times.time.max()
        breaks = np.array([time for time in design.terms.breaks if low <= time < high])
        times = np.union1d(np.linspace(low, high, _GRID), np.append(breaks, breaks + 1e-6 * (high - low)))
    times = np.atleast_1d(np.asarray(times, dtype=float))
    profiles = design.terms.time_profiles(times)
    curves: dict[str, Floats] = {}
    varying: set[str] = set()
    per_cause = len(design.effects) // len(fitted.source.causes)
    for place, (column, effect) in enumerate(zip(fitted.estimate.kept, fitted.result.effects, strict=True)):
        if effect.role != "nuisance":
            covariate, profile = profiles[column % per_cause]
            name = f"{effect.cause}: {covariate}" if effect.cause else covariate
            weights = curves.setdefault(name, np.zeros((len(times), len(fitted.result.effects))))
            weights[:, place] = 1.0 if profile is None else profile
            varying |= set() if profile is None else {name}
    hint = "No coefficient varies with time. Add a product such as x:cut(time, [1, 5]), x:log(time) or x:ns(time, 3)."
    chosen = _chosen({name: weights for name, weights in curves.items() if name in varying}, term, hint)
    return _long_table(fitted, chosen, "time", dict.fromkeys(chosen, times))


def weight_curve(fitted: FittedCox, term: str | None) -> pd.DataFrame:
    """w(u): the log hazard ratio for 1 of the marker held for one unit of time, u earlier."""
    place = {name: column for column, name in enumerate(effect_names(fitted))}
    causes = fitted.source.causes
    curves: dict[str, Floats] = {}
    grids: dict[str, Floats] = {}
    for prefix in [f"{cause}: " for cause in causes] if len(causes) > 1 else [""]:
        for link in fitted.formula.links:
            if link.kind == "weighted" and (link,) in fitted.formula.terms:
                name = prefix + link.name
                grids[name], curves[name] = np.linspace(0, link.reach, _GRID), np.zeros((_GRID, len(place)))
                curves[name][:, [place[prefix + each] for each in link.names]] = link.weight_basis(grids[name]).T
    hint = "The model has no weight curve. Add a term such as weighted(bili, window=2)."
    return _long_table(fitted, _chosen(curves, term, hint), "delay", grids)
