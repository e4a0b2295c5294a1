"""The rows on which an expression is evaluated: subjects, samples, a table's rows, or chosen times."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Floats, Ints
from lagmark.cohort import Cohort
from lagmark.cohort.table_checks import TableChecks
from lagmark.cohort.tables import Table
from lagmark.cohort.visits import Visits
from lagmark.errors import LagmarkError
from lagmark.formula.syntax import ENTRY, SINCE_ENTRY, TIME, Column, Keyword


def _unchecked(name: str) -> None:
    """For columns that do not come from a user's table."""


def _present(values: Floats) -> Floats:
    return values[~np.isnan(values)]


@dataclass(frozen=True)
class Scope:
    """`typical` picks the values that constants are learnt from; `describe` names a row in a message.

    `column` may hold labels, so `require_quantity` must pass before it is used as numbers.
    """

    size: int
    column: Callable[[str], Any]
    describe: Callable[[int], str]
    time: Floats | None = None
    typical: Callable[[Floats], Floats] = _present
    entry: Floats | None = None  # Each row's subject's, where `since_entry` may be used
    require_quantity: Callable[[str], None] = field(default=_unchecked, kw_only=True)

    def lookup(self, node: Column | Keyword) -> Any:
        if isinstance(node, Column):
            return self.column(node.name)
        if node == TIME and self.time is not None:
            return self.time
        if node == ENTRY and self.entry is not None:
            return self.entry
        if node == SINCE_ENTRY and self.entry is not None and self.time is not None:
            return self.time - self.entry
        if node == SINCE_ENTRY:
            raise LagmarkError(
                "The keyword `since_entry` serves in a joint model's hazard terms and right of a marker formula's '~'. "
                "For a column of that name, use backticks."
            )
        raise LagmarkError(f"The keyword `{node.name}` cannot be used here. For a column of that name, use backticks.")


def subject_scope(cohort: Cohort) -> Scope:
    column, describe = partial(_subject_labels, cohort), partial(_name_subject, cohort)
    return Scope(cohort.n_subjects, column, describe, require_quantity=cohort.require_quantity)


def sample_scope(cohort: Cohort, rows: Ints | None = None, first_values: bool = True) -> Scope:
    """The samples, or some of them. With `first_values`, constants come from each subject's first usable value."""
    chosen = slice(None) if rows is None else rows
    subject, time = cohort.samples.subject[chosen], cohort.samples.time[chosen]
    return _assay_scope(cohort, subject, time, lambda name: _take(cohort.labels(name), chosen), first_values)


def visit_scope(visits: Visits) -> Scope:
    """The samples that a step function may use, with replicates combined."""
    return _assay_scope(visits.cohort, visits.subject, visits.sampled, visits.column, first_values=True)


def _assay_scope(cohort: Cohort, subject: Ints, time: Floats, assay: Callable[[str], Any], first_values: bool) -> Scope:
    def column(name: str) -> Any:
        return _take(cohort.labels(name), subject) if cohort.role(name) == "subject" else assay(name)

    def first_of_each_subject(values: Floats) -> Floats:
        present = ~np.isnan(values)
        return values[present][np.diff(subject[present], prepend=-1) > 0]

    def describe(row: int) -> str:
        return f"id {cohort.ids[subject[row]]} at time {time[row]:g}"

    typical = first_of_each_subject if first_values else _present
    return Scope(len(time), column, describe, time, typical, require_quantity=cohort.require_quantity)


def time_scope(time: Floats, owners: Scope | None = None, owner: Ints | None = None) -> Scope:
    """Chosen times. Columns come from row `owner` of the scope `owners`."""

    def column(name: str) -> Any:
        if owners is None or owner is None:
            raise LagmarkError(f"Only functions of time can be used here, not the column '{name}'.")
        return _take(owners.column(name), owner)

    entry = None if owners is None or owners.entry is None else owners.entry[owner]
    require = owners.require_quantity if owners else _unchecked
    return Scope(len(time), column, lambda row: f"time {time[row]:g}", time, entry=entry, require_quantity=require)


def table_scope(table: Table) -> Scope:
    return Scope(
        len(table), partial(_table_column, table), _name_row, require_quantity=TableChecks(table).require_quantity
    )


# A fit keeps the scope of its subjects or its table, so those are made of functions that pickle.
def _name_subject(cohort: Cohort, row: int) -> str:
    return f"id {cohort.ids[row]}"


def _subject_labels(cohort: Cohort, name: str) -> Any:
    return cohort.labels(name) if cohort.role(name) == "subject" else cohort.subject_column(name)  # which refuses it


def _table_column(table: Table, name: str) -> Any:
    return table.labels(table.names.require(name))


def _name_row(row: int) -> str:
    return f"row {row + 1}"


def _take(column: Any, rows: Ints | slice) -> Any:
    return (column.values if isinstance(column, pd.Series) else column)[rows]
