"""From what the user passes as subjects and assays to a subject table and an assay table."""

from dataclasses import replace
from typing import Any

from lagmark.cohort.assay_table import ASSAYS, AssaySource, AssayTable
from lagmark.cohort.subjects import Columns
from lagmark.cohort.tables import Table
from lagmark.io import as_frame
from lagmark.io.cells import CellRules

SUBJECTS = "the subject table"


def open_tables(subjects: Any, assays: Any, columns: Columns, rules: CellRules) -> tuple[Table, AssayTable]:
    """Open both inputs."""
    return Table(as_frame(subjects), SUBJECTS, rules, columns.id), open_assays(assays, columns, rules)


def open_assays(source: Any, columns: Columns, rules: CellRules) -> AssayTable:
    """Open assays of any shape."""
    if isinstance(source, AssaySource):
        return source.tabulate(columns, rules)
    return AssayTable(Table(as_frame(source), ASSAYS, rules, columns.id), wide=True)


def as_spelt(columns: Columns, subjects: Table, sheet: Table) -> Columns:
    """The columns' names as the tables spell them."""
    homes = {"id": subjects, "exit": subjects, "event": subjects, "entry": subjects, "time": sheet, "available": sheet}
    asked = {option: name for option in homes if (name := getattr(columns, option)) is not None}
    return replace(columns, **{option: homes[option].names.require(name, option) for option, name in asked.items()})
