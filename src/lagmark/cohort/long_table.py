"""Splitting one long table, with a row a visit, into a subject table and an assay table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lagmark.arrays import Ints
from lagmark.cohort.groups import constant_columns, differs_from_first, first_rows, numbered
from lagmark.cohort.identifiers import as_ids, require_present
from lagmark.cohort.subjects import Columns
from lagmark.cohort.tables import Table
from lagmark.errors import LagmarkError, first_few


def split_visits(
    table: Table, columns: Columns, time_zero: str | None, features: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The subject table and the assay table. A table with no times and no repeated id is all subjects."""
    frame, id_name = table.frame, table.names.require(columns.id, "id")
    ids = as_ids(frame[id_name])
    require_present(ids, id_name, table.where)
    if ids.is_unique and (table.names.find(columns.time) is None or columns.time == columns.exit):
        return frame, pd.DataFrame({id_name: ids[:0], columns.time: np.empty(0)})
    time = table.names.require(columns.time, "time")
    subject = numbered(ids)
    asked = {"exit": columns.exit, "event": columns.event, "entry": columns.entry, "time_zero": time_zero}
    outcome = [table.names.require(name, option) for option, name in asked.items() if name is not None]
    sampled = {time, *(table.names.find(name) for name in (columns.available, *features) if name)}
    others = [name for name in table.names.names if name not in {id_name, *outcome, *sampled}]
    fixed = _fixed_columns(frame, others, subject, numbered(subject, frame[time]))
    subjects = frame[[name for name in frame if name in {id_name, *outcome, *fixed}]].take(first_rows(subject))
    subjects = subjects.reset_index(drop=True).assign(**{name: _outcome(table, name, subject, ids) for name in outcome})
    return subjects, frame.drop(columns=[name for name in (*outcome, *fixed) if name != time])


def _fixed_columns(frame: pd.DataFrame, names: list[str], subject: Ints, visit: Ints) -> list[str]:
    """The columns seen to repeat from visit to visit. One measured once is an assay, lest it be copied backwards."""
    seen_again = (np.bincount(subject[first_rows(visit)]) > 1)[subject]
    return [
        name for name in constant_columns(frame, names, subject) if frame[name].notna().to_numpy()[seen_again].any()
    ]


def _outcome(table: Table, name: str, subject: Ints, ids: pd.Index) -> pd.Series:
    """Each subject's one value, which may be written on every visit or on only some."""
    column = table.frame[name]
    filled = np.flatnonzero(column.notna().to_numpy())
    source = first_rows(subject)
    source[subject[filled]] = filled
    varies = differs_from_first(column, subject, source)[filled]
    if varies.any():
        raise LagmarkError(
            f"'{name}' changes between the visits of id {first_few(ids[filled[varies]].unique())}. One long table must "
            "repeat each subject's outcome; for rows that are intervals, fit 'Surv(start, stop, event) ~ ...' to it."
        )
    return column.take(source).reset_index(drop=True)
