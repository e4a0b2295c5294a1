"""The partial likelihood laid open: who is at risk at a time, and what each event time contributes."""

from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Floats, Ints
from lagmark.cohort import duration
from lagmark.models.cox.diagnostics.labels import effect_names, groups_of
from lagmark.models.cox.fit import FittedCox
from lagmark.models.cox.readings import Points


def risk_set(fitted: FittedCox, time: float | str) -> pd.DataFrame:
    design, source = fitted.design, fitted.source
    now, rows = duration(time, source.time_unit), design.rows
    at_risk = np.flatnonzero((rows.start + source.tolerance < now) & (now <= rows.stop + source.tolerance))
    points = design.points_at(at_risk, np.full(len(at_risk), now))
    x = design.terms.design(points, len(source.causes))[fitted.estimate.kept]
    offset = design.terms.offset(points)
    eta = fitted.estimate.beta @ x + (0.0 if offset is None else offset)
    weight = np.ones(len(at_risk)) if design.weight is None else design.weight[at_risk]
    stop, group = rows.stop[at_risk], design.stratum[at_risk]

    own = {"id": source.ids[design.person[at_risk]], **groups_of(fitted, group)}
    own |= {"start": rows.start[at_risk], "stop": stop}
    own["event"] = ((rows.cause[at_risk] > 0) & (stop <= now + source.tolerance)).astype(np.int64)
    ending = {} if design.weight is None else {"weight": weight}
    ending |= {"linear_predictor": eta, "probability": _shares(eta, weight, group)}
    values = {
        f"{name}_value" if name in own or name in ending else name: column
        for name, column in zip(effect_names(fitted), x, strict=True)
    }
    return pd.DataFrame(own | values | _provenance(fitted, points) | ending)


def _shares(eta: Floats, weight: Floats, group: Ints) -> Floats:
    largest = np.full(group.max(initial=0) + 1, -np.inf)
    np.maximum.at(largest, group, eta)
    risk = weight * np.exp(eta - largest[group])
    return risk / np.bincount(group, risk)[group]


def _provenance(fitted: FittedCox, points: Points) -> dict[str, Any]:
    """When the latest result behind each link was sampled and became known."""
    columns = {}
    for link in fitted.formula.links:
        reading = fitted.design.terms.markers.reading(link)
        visit = points.visit(reading.steps)
        for what, times in (("sampled", reading.visits.sampled), ("known", reading.visits.known)):
            columns[f"{link.name}_{what}"] = np.where(visit >= 0, times[np.maximum(visit, 0)], np.nan)
    return columns


def contributions(fitted: FittedCox) -> pd.DataFrame:
    design, ranges = fitted.design, fitted.design.ranges
    loglik = np.concatenate([sets.block.ranges.over_ties(sets.event_logliks) for sets in fitted.risk_sets()])
    columns = {"time": design.times.time, "n_at_risk": ranges.sizes, "n_events": ranges.tie_sizes}
    return pd.DataFrame(
        groups_of(fitted, design.times.stratum) | columns | {"contribution": np.exp(loglik), "loglik": loglik}
    )
