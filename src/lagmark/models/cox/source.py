"""What a Cox model is fitted to: a cohort's subjects, or the rows of a ready-made table."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from lagmark.arrays import Floats, Ints
from lagmark.cohort import Cohort, Exclusion, event_causes, time_tolerance
from lagmark.cohort.events import censoring_notes
from lagmark.cohort.identifiers import as_ids
from lagmark.cohort.intervals import Intervals
from lagmark.cohort.missing_codes import LARGE_CODES
from lagmark.cohort.table_checks import TableChecks
from lagmark.cohort.tables import Table
from lagmark.errors import LagmarkError, first_few, require_choice
from lagmark.formula.evaluate import numbers
from lagmark.formula.functions import check_expression
from lagmark.formula.hazard import HazardFormula
from lagmark.formula.scopes import Scope, subject_scope, table_scope
from lagmark.formula.syntax import Column, Keyword, Node, columns_in, label, rewrite

IdOption = str | Literal[False] | None
USUAL_IDS = (
    "id",
    "usubjid",
    "subject_id",
    "subjid",
    "subject",
    "patient_id",
    "patid",
    "patient",
    "participant_id",
    "person_id",
)


@dataclass(frozen=True)
class Source:
    """Each unit, a subject or a table's row, has one span of follow-up and one row of `scope`.

    `person` is each unit's place in `ids`. A table with no id column counts each row as a person.
    """

    spans: Intervals
    causes: tuple[str, ...]
    scope: Scope
    person: Ints
    ids: pd.Index
    tolerance: float
    cohort: Cohort | None = None
    id_column: str | None = None
    left_out: tuple[Exclusion, ...] = ()
    notes: tuple[str, ...] = ()
    table: Table | None = None
    row_labels: pd.Index | None = None
    all_causes: "Source | None" = None  # what `for_cause` began with

    @property
    def time_unit(self) -> str | None:
        return self.cohort.time_unit if self.cohort else None

    def for_cause(self, cause: str) -> "Source":
        """The same follow-up with the other causes censored."""
        require_choice("cause", cause, self.causes)
        event = (self.spans.cause == self.causes.index(cause) + 1).astype(np.int64)
        return replace(self, spans=replace(self.spans, cause=event), causes=(cause,), all_causes=self)

    def weights(self, given: Any) -> Floats:
        column = self._per_unit(given, "weights")
        # Sampling weights take a few values, such as 1 and 9, so only a large one can be a missing code.
        is_plain = column.dtype.kind in "iuf" and not column.isin(LARGE_CODES).any()
        check = self.scope.require_quantity if isinstance(given, str) and not is_plain else lambda _: None
        scope = replace(self.scope, column=lambda _: column, require_quantity=lambda _: check(given))
        weights = numbers(Column("weights"), scope, {})
        self._refuse(~(weights >= 0), "The weight is missing or negative")
        return np.array(weights)

    def clusters(self, given: Any) -> Ints:
        if isinstance(given, str) and given == "id" and self.id_column:
            return self.person
        codes = pd.factorize(self._per_unit(given, "cluster"))[0]
        self._refuse(codes < 0, "The cluster is missing")
        return codes

    def _per_unit(self, given: Any, option: str) -> pd.Series:
        if isinstance(given, str):
            return self.scope.column(given)
        if self.cohort is not None:
            raise LagmarkError(f"{option}= must name a column of the subject table, so that it is matched by id.")
        if np.shape(given) != (self.scope.size,):
            raise LagmarkError(f"{option}= must name a column or hold one value for each of {self.scope.size:,} rows.")
        labels = self.row_labels
        if not isinstance(given, pd.Series) or labels is None or given.index.equals(labels):
            return pd.Series(given)
        if not (given.index.is_unique and labels.is_unique and labels.isin(given.index).all()):
            raise LagmarkError(f"{option}= has another index than the table. Name a column, or give its .to_numpy().")
        return given.reindex(labels)

    def _refuse(self, faulty: np.ndarray, fault: str) -> None:
        if faulty.any():
            places = first_few(map(self.scope.describe, np.flatnonzero(faulty).tolist()))
            raise LagmarkError(f"{fault} for {places}. Correct it, or remove them.")


def cohort_source(cohort: Cohort) -> Source:
    if not cohort.has_outcome:
        raise LagmarkError("This cohort has no outcome, so it serves only for prediction. Give exit= and event=.")
    subject = np.arange(cohort.n_subjects)
    spans = Intervals(subject, cohort.entry, cohort.exit, cohort.cause)
    return Source(
        spans,
        cohort.causes,
        subject_scope(cohort),
        subject,
        cohort.ids,
        cohort.tolerance,
        cohort,
        cohort.columns.id,
        cohort.left_out,
        cohort.notes,
    )


def table_source(
    table: Table, row_labels: pd.Index, formula: HazardFormula, id: IdOption, event_values: Any, cluster: Any = None
) -> Source:
    """Read Surv(start, stop, event) or Surv(time, event), and check the rows."""
    if len(table) == 0:
        raise LagmarkError("There are no rows in the table.")
    scope = table_scope(table)
    *edges, event = (_as_columns(node, table) for node in formula.outcome)
    of_outcome = replace(scope, require_quantity=TableChecks(table, LARGE_CODES).require_quantity)
    times = [_times(node, table, of_outcome) for node in edges]
    start, stop = times if len(times) == 2 else (np.zeros(len(table)), times[0])
    precisions = [table.frame[table.names.require(name)].to_numpy()[:0] for node in edges for name in columns_in(node)]
    tolerance = time_tolerance(start, stop, *(empty for empty in precisions if empty.dtype.kind == "f"))
    if (backwards := stop < start - tolerance).any():
        fault = f"is before '{label(edges[0])}'" if len(edges) == 2 else "is negative"
        raise LagmarkError(f"'{label(edges[-1])}' {fault} in {table.listed(np.flatnonzero(backwards))}. Correct it.")
    if isinstance(event, Column):
        codes = table.frame[table.names.require(event.name)]
    else:
        codes = pd.Series(numbers(event, of_outcome, {}), name="event")
    cause, causes = event_causes(codes, event_values)
    spans = Intervals(np.arange(len(table)), start, stop, cause)
    person, ids = spans.subject, pd.RangeIndex(1, len(table) + 1)
    name = _usual_id(table) if id is None else table.names.require(id, "id") if id else None
    if name is not None:
        people = _people(table, name)
        grouping = [*formula.columns, *([cluster] if isinstance(cluster, str) else [])]
        if not (overlaps := _overlaps(spans, *people, tolerance)):
            person, ids = people
        elif id is None and name in map(table.names.find, grouping):
            name = None  # The user has said that it groups related rows, such as a patient's two eyes.
        else:
            raise LagmarkError(
                f"Intervals of one subject overlap in {overlaps}. Nobody is at risk twice at once: correct them. If "
                f"the rows are related subjects, give cluster='{name}' in place of id=. If '{name}' names no subject, "
                "give id=False (--id '')."
            )
    notes = censoring_notes(codes, cause, event_values)
    return Source(spans, causes, scope, person, ids, tolerance, None, name, (), notes, table, row_labels)


def _as_columns(node: Node, table: Table) -> Node:
    """Inside Surv(), `time` is the column of that name."""
    node = rewrite(node, lambda part: Column(part.name) if isinstance(part, Keyword) else part)
    check_expression(node, table.names)
    for name in columns_in(node):
        table.names.require(name)
    return node


def _times(node: Node, table: Table, scope: Scope) -> Floats:
    times = numbers(node, scope, {})
    if (missing := np.isnan(times)).any():
        places = table.listed(np.flatnonzero(missing))
        raise LagmarkError(f"'{label(node)}' is missing in {places}. Fill it in, or remove those rows.")
    return times


def _usual_id(table: Table) -> str | None:
    return next(filter(None, map(table.names.find, USUAL_IDS)), None)


def _people(table: Table, name: str) -> tuple[Ints, pd.Index]:
    labels = as_ids(table.frame[name])
    if labels.dtype.kind == "i" and labels.is_monotonic_increasing:
        new = np.append(True, np.diff(labels) > 0)
        return np.cumsum(new) - 1, labels[new]
    person, ids = pd.factorize(labels, sort=True)
    if person.min() < 0:
        raise LagmarkError(
            f"'{name}' is missing in {table.listed(np.flatnonzero(person < 0))}. Fill it in, or give id=False."
        )
    return person, ids


def _overlaps(spans: Intervals, person: Ints, ids: pd.Index, tolerance: float) -> str:
    """The first few pairs of rows in which a subject is at risk twice."""
    same = person[1:] == person[:-1]
    if np.all((person[1:] > person[:-1]) | (same & (spans.start[1:] >= spans.stop[:-1] - tolerance))):
        return ""
    order = np.lexsort((spans.start, person))
    order = order[(spans.start < spans.stop - tolerance)[order]]
    earlier, later = order[:-1], order[1:]
    clash = (person[earlier] == person[later]) & (spans.start[later] < spans.stop[earlier] - tolerance)
    return first_few(
        f"rows {min(a, b) + 1} and {max(a, b) + 1} (id {ids[person[a]]})"
        for a, b in zip(earlier[clash], later[clash], strict=True)
    )
