"""Baseline hazards, and survival along given covariate paths."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Floats
from lagmark.cohort import Cohort
from lagmark.cohort.runs import spans
from lagmark.cohort.tables import Table
from lagmark.errors import LagmarkError, first_few
from lagmark.formula.syntax import Column, columns_in
from lagmark.io import as_frame
from lagmark.io.cells import CellRules
from lagmark.models.cox.diagnostics.labels import effect_names, group_columns
from lagmark.models.cox.fit import FittedCox
from lagmark.models.cox.model import CoxModel
from lagmark.models.cox.partial.blocks import changed
from lagmark.models.cox.partial.likelihood import risk_sets
from lagmark.numerics.distributions import Z_95

MOST_CURVE_ROWS = 20_000_000


def baseline_hazard(fitted: FittedCox, centered: bool) -> pd.DataFrame:
    model, baseline = fitted.model, fitted.model.baseline
    centre = _mean_at_risk(fitted) if centered else np.zeros(len(model.result.effects))
    masks = np.array([model.of_cause(cause) for cause in range(len(model.causes))])
    x = (centre * masks)[baseline.group // len(model.strata)]
    cumulative, std_error = baseline.cumulate(model.result.estimate, model.result.vcov, x, runs=baseline.group)
    with np.errstate(over="ignore"):
        hazard = np.exp(x @ model.result.estimate + baseline.log_jump)
    counts = {
        "time": baseline.time,
        "n_at_risk": fitted.design.ranges.sizes,
        "n_events": fitted.design.ranges.tie_sizes,
    }
    curve = {"hazard": hazard, **_curve(model, cumulative, std_error), "centered": centered}
    table = pd.DataFrame(group_columns(model.causes, model.strata, baseline.group) | counts | curve)
    table.attrs["covariates"] = dict(zip(effect_names(fitted), centre.tolist(), strict=True))
    return table


def _mean_at_risk(fitted: FittedCox) -> Floats:
    """Each column's mean in a risk set, averaged over the events. It does not depend on how rows are cut."""
    design, p = fitted.design, len(fitted.result.effects)
    total, events = np.zeros(p), np.zeros(len(fitted.source.causes))
    for sets in risk_sets(changed(fitted.blocks, partial(replace, offset=None)), np.zeros(p), "breslow"):
        block, k = sets.block, sets.block.ranges.event_time
        total += block.event_weight @ (sets.mean + block.centre.T[block.ranges.segment[k]])
        events += np.bincount(
            design.times.stratum[block.times][k] // len(design.strata), block.event_weight, len(events)
        )
    return total / (events @ [fitted.model.of_cause(cause) for cause in range(len(events))])


def _curve(model: CoxModel, cumulative: Floats, std_error: Floats) -> dict[str, Floats]:
    """With competing causes exp(−H) of one of them is no probability, so only the hazard is given."""
    columns = {"cumulative_hazard": cumulative, "std_error": std_error}
    if len(model.causes) > 1:
        return columns
    with np.errstate(invalid="ignore"):
        low, high = cumulative + Z_95 * std_error, np.maximum(cumulative - Z_95 * std_error, 0.0)
    return columns | {"survival": np.exp(-cumulative), "survival_low": np.exp(-low), "survival_high": np.exp(-high)}


def survival_curve(fitted: FittedCox, paths: Any) -> pd.DataFrame:
    model = fitted.model
    cohort = paths if isinstance(paths, Cohort) else _as_cohort(fitted, paths)
    return pd.concat([_along_paths(model, cohort, cause) for cause in range(len(model.causes))], ignore_index=True)


def _along_paths(model: CoxModel, cohort: Cohort, cause: int) -> pd.DataFrame:
    own = model.baseline.take(np.flatnonzero(model.baseline.group // len(model.strata) == cause))
    times, when = np.unique(own.time, return_inverse=True)
    first, last = (np.searchsorted(times, edge + cohort.tolerance, "right") for edge in (cohort.entry, cohort.exit))
    if (last - first).sum() > MOST_CURVE_ROWS:
        raise LagmarkError(
            f"These paths meet {(last - first).sum():,} event times in all; the limit is {MOST_CURVE_ROWS:,}. "
            "Give fewer paths, or use predict() for many subjects' risks."
        )
    subject, k = spans(first, last - first)
    rows = model.design(cohort, times[k], subject)
    if (unknown := np.isnan(rows.x.sum(axis=1) + rows.offset) | (rows.stratum < 0)).any():
        raise LagmarkError(
            f"The path of id {first_few(cohort.ids[np.unique(subject[unknown])])} lacks a value at time "
            f"{times[k[unknown][0]]:g}. Give every covariate from the start of the path, or start it later."
        )
    # A path meets only the jumps of the stratum that it is in at the time.
    keys, wanted = own.group % len(model.strata) * len(times) + when, rows.stratum * len(times) + k
    place = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    met = keys[place] == wanted
    jumps, x = own.take(place[met]), rows.x[met] * model.of_cause(cause)
    curve = jumps.cumulate(model.result.estimate, model.result.vcov, x, rows.offset[met], runs=subject[met])
    labels = {"id": cohort.ids[subject[met]], **group_columns(model.causes, model.strata, jumps.group)}
    return pd.DataFrame(labels | {"time": jumps.time} | _curve(model, *curve))


def _as_cohort(fitted: FittedCox, paths: Any) -> Cohort:
    """A table of paths as subjects who have a result at the start of each row."""
    rows = _path_rows(fitted, Table(as_frame(paths), "the table of paths", CellRules()))
    by_id = rows.groupby("_id", dropna=False)
    broken = (rows["_start"] - by_id["_stop"].shift()).abs() > fitted.source.tolerance
    if broken.any():
        raise LagmarkError(
            f"The path of id {first_few(rows['_id'][broken].unique())} has a gap or an overlap. Give one row a path, "
            "or rows that each start where the one before stops; an id column tells paths apart."
        )
    linked = {name for link in fitted.formula.links for name in columns_in(link.marker)}
    assays = [name for name in fitted.formula.columns if name in linked or by_id[name].nunique().max() > 1]
    subjects = by_id.first().drop(columns=assays).assign(_stop=by_id["_stop"].last()).reset_index()
    samples, unit = rows[["_id", *assays]].assign(_time=rows["_start"]), fitted.source.time_unit
    return Cohort(subjects, samples, id="_id", time="_time", entry="_start", exit="_stop", event=None, time_unit=unit)


def _path_rows(fitted: FittedCox, table: Table) -> pd.DataFrame:
    """The formula's columns with _id, _start and _stop. Without times, each row is a path over all follow-up."""
    edges = [node.name for node in fitted.formula.outcome[:-1] if isinstance(node, Column)]
    start, stop = edges if len(edges) == 2 and table.names.find(edges[0]) else ("start", "stop")
    columns = {name: table.typed(table.names.require(name)) for name in fitted.formula.columns}
    rows = pd.DataFrame(columns, index=table.frame.index)
    if table.names.find(start):
        start, stop = (table.names.require(name) for name in (start, stop))
        rows = rows.assign(_id=1, _start=table.numbers(start), _stop=table.numbers(stop))
    else:
        rows = rows.assign(_id=rows.index + 1, _start=0.0, _stop=fitted.design.times.time.max())
    if id_column := table.names.find(fitted.source.id_column or "id") or table.names.find("id"):
        rows["_id"] = table.frame[id_column]
    return rows.sort_values(["_id", "_start"])
