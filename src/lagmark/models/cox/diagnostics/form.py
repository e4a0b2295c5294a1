"""Whether a covariate enters the hazard in the right form: observed against expected events along its range."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lagmark.arrays import Floats
from lagmark.errors import LagmarkError
from lagmark.formula.hazard import term_name
from lagmark.models.cox.design import Design
from lagmark.models.cox.diagnostics.labels import effect_names
from lagmark.models.cox.fit import FittedCox
from lagmark.models.cox.inputs import read_term
from lagmark.models.cox.partial import residuals
from lagmark.models.cox.partial.likelihood import risk_sets
from lagmark.records.curves import band


def functional_form(fitted: FittedCox, term: str, bins: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Observed against expected events in bins of a term, and each row's value and martingale residual."""
    if not isinstance(bins, int | np.integer) or not 2 <= bins <= 1000:
        raise LagmarkError(f"bins={bins!r} must be a whole number from 2 to 1000.")
    design, beta, column = _with_term(fitted, term)
    edges = np.unique(np.quantile(_event_values(design, column), np.linspace(0, 1, bins + 1)[1:-1]))
    totals, martingale = np.zeros((3, len(edges) + 1)), np.zeros(len(design.rows))
    at_stop, row_numbers = design.terms.design(design.points)[column], np.arange(len(design.rows))
    moves = design.terms.is_smooth(design.effects[column].term)
    for sets in risk_sets(design.exact_blocks if moves else design.blocks, beta, fitted.options.ties):
        block, ranges, own = sets.block, sets.block.ranges, residuals.martingale(sets)[0]
        values = block.x[column] + block.centre[column, ranges.first] if moves else at_stop[block.rows]
        weight = np.ones(len(own)) if block.weight is None else block.weight
        observed = np.bincount(ranges.events, weight[ranges.events], len(own))
        expected = observed - weight * own
        place = np.searchsorted(edges + 1e-12 * np.abs(edges), values)
        totals += [np.bincount(place, part, len(edges) + 1) for part in (observed, expected, expected * values)]
        np.add.at(martingale, row_numbers[block.rows], own)
    observed, expected, moment = totals[:, totals[1] > 0]
    with np.errstate(divide="ignore"):
        log_ratio = np.log(observed / expected)
    table = {"value": moment / expected, "observed": observed, "expected": expected}
    rows = {"value": at_stop, "martingale": martingale}
    return pd.DataFrame(table | band(log_ratio, 1 / np.sqrt(expected), "log_ratio")), pd.DataFrame(rows)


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
