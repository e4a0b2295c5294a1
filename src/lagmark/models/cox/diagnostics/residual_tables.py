"""Residuals as labelled tables, by row, by subject or by event."""

from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Floats, Ints
from lagmark.errors import LagmarkError, require_choice
from lagmark.models.cox.diagnostics.labels import effect_names, groups_of
from lagmark.models.cox.fit import FittedCox
from lagmark.models.cox.partial import residuals

KINDS = ("martingale", "deviance", "score", "dfbeta", "dfbetas", "schoenfeld", "scaled_schoenfeld")
_R_NAMES = {"scaledsch": "scaled_schoenfeld"}


def residual_table(fitted: FittedCox, kind: str, by: str | None, weighted: bool | None) -> pd.Series | pd.DataFrame:
    kind = _R_NAMES.get(kind, kind)
    require_choice("kind", kind, KINDS)
    weighted = kind.startswith("dfbeta") if weighted is None else weighted
    if kind.endswith("schoenfeld"):
        if by is not None:
            raise LagmarkError(f"Schoenfeld residuals belong to events, so by={by!r} does not apply. Leave it out.")
        return _by_event(fitted, kind == "scaled_schoenfeld", weighted)
    by = ("subject" if fitted.source.cohort else "row") if by is None else by
    require_choice("by", by, ("row", "subject"))
    group, index = _by_subject(fitted) if by == "subject" else _by_row(fitted)
    if kind in ("martingale", "deviance"):
        return _counts(fitted, kind, group, index, weighted)
    values = residuals.by_group(fitted.risk_sets(), residuals.score, group, weighted)
    if kind != "score":
        vcov = fitted.estimate.vcov
        values = (vcov if kind == "dfbeta" else vcov / np.sqrt(vcov.diagonal())[:, None]) @ values
    return _reported(fitted, values.T, index)


def _reported(fitted: FittedCox, values: Floats, index: pd.Index) -> pd.DataFrame:
    frame = pd.DataFrame(values, index=index, columns=effect_names(fitted), copy=False)
    return (
        frame.iloc[:, fitted.result.positions("marker", "covariate")] if fitted.result.positions("nuisance") else frame
    )


def _renumbered(codes: Ints) -> tuple[Ints, Ints]:
    """The codes counted from 0 without gaps, and those that occur."""
    occurs = np.bincount(codes) > 0
    return (codes if occurs.all() else (np.cumsum(occurs) - 1)[codes]), np.flatnonzero(occurs)


def _by_subject(fitted: FittedCox) -> tuple[Ints, pd.Index]:
    if fitted.source.id_column is None:
        raise LagmarkError("Residuals by subject need to know the subjects. Fit the table with id=.")
    group, people = _renumbered(fitted.design.person)
    return group, fitted.source.ids[people].rename("id")


def _by_row(fitted: FittedCox) -> tuple[Ints, pd.Index]:
    """A table's own rows, or a cohort's intervals."""
    source, rows = fitted.source, fitted.design.rows
    if source.row_labels is not None:
        group, units = _renumbered(rows.subject)
        return group, source.row_labels[units]
    count = len(rows) // len(source.causes)
    edges = [source.ids[rows.subject[:count]], rows.start[:count], rows.stop[:count]]
    return np.arange(len(rows)) % count, pd.MultiIndex.from_arrays(edges, names=["id", "start", "stop"])


def _counts(fitted: FittedCox, kind: str, group: Ints, index: pd.Index, weighted: bool) -> pd.Series | pd.DataFrame:
    """Martingale or deviance residuals: a column a cause, if there are several."""
    design, causes = fitted.design, fitted.source.causes
    if design.points.cause is not None:
        group = group + design.points.cause * len(index)
    values = residuals.by_group(fitted.risk_sets(), residuals.martingale, group, weighted)[0]
    if kind == "deviance":
        events = design.ranges.events
        weight = design.weight[events] if weighted and design.weight is not None else None
        values = _deviance(values, np.bincount(group[events], weight, len(values)))
    if len(causes) == 1:
        return pd.Series(values, index=index, name=kind)
    return pd.DataFrame(values.reshape(len(causes), -1).T, index=index, columns=list(causes))


def _deviance(martingale: Floats, observed: Any) -> Floats:
    """The signed root of the Poisson deviance, which also serves a subject with several events."""
    with np.errstate(divide="ignore", invalid="ignore"):
        log_term = np.where(observed > 0, observed * np.log1p(-martingale / observed), 0.0)
    return np.sign(martingale) * np.sqrt(np.maximum(-2 * (martingale + log_term), 0.0))


def schoenfeld_values(fitted: FittedCox, scaled: bool, weighted: bool = False) -> Floats:
    """(events, p), in order of stratum and time. Scaled, each is a rough estimate of β at its time."""
    design = fitted.design
    values = np.concatenate([residuals.schoenfeld(sets) for sets in fitted.risk_sets()])
    if weighted and design.weight is not None:
        values *= design.weight[design.ranges.events, None]
    if not scaled:
        return values
    return fitted.estimate.beta + events_behind(fitted) * (values @ fitted.estimate.vcov)


def events_behind(fitted: FittedCox) -> Ints:
    """For each effect, the number of events of its cause."""
    counts = np.bincount(fitted.design.rows.cause)[1:]
    return counts[[fitted.source.causes.index(effect.cause) if effect.cause else 0 for effect in fitted.result.effects]]


def _by_event(fitted: FittedCox, scaled: bool, weighted: bool) -> pd.DataFrame:
    design, k = fitted.design, fitted.design.ranges.event_time
    levels = groups_of(fitted, design.times.stratum[k]) | {"time": design.times.time[k]}
    index = pd.DataFrame(levels).set_index(list(levels)).index
    return _reported(fitted, schoenfeld_values(fitted, scaled, weighted), index)
