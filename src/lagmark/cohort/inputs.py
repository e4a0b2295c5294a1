"""From what the user passes as subjects and assays to a subject table and an assay table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from lagmark.cohort.assay_table import ASSAYS, AssaySource, AssayTable
from lagmark.cohort.long_table import split_visits
from lagmark.cohort.subjects import Columns
from lagmark.cohort.tables import Table
from lagmark.errors import LagmarkError, first_few
from lagmark.io import as_frame, h5ad
from lagmark.io.cells import CellRules
from lagmark.io.reading import as_path, is_parquet

SUBJECTS = "the subject table"


def open_tables(
    subjects: Any, assays: Any, columns: Columns, rules: CellRules, time_zero: str | None, features: Sequence[str]
) -> tuple[Table, AssayTable]:
    """Open both inputs, or split the first if it stands alone."""
    if isinstance(subjects, AssaySource):
        raise LagmarkError("The subject table comes first and the assays second: Cohort(subjects, assays).")
    subjects = as_frame(subjects, [columns.id], rules)
    if assays is None:
        subjects, assays = split_visits(Table(subjects, "the table", rules, columns.id), columns, time_zero, features)
    return Table(subjects, SUBJECTS, rules, columns.id), open_assays(assays, columns, rules)


def open_assays(source: Any, columns: Columns, rules: CellRules) -> AssayTable:
    """Open assays of any shape."""
    if isinstance(source, AssaySource):
        return source.tabulate(columns, rules)
    path = as_path(source)
    if h5ad.is_anndata(source) or (path and path.suffix.lower() == ".h5ad"):
        return AnnDataAssays(source).tabulate(columns, rules)
    if path and is_parquet(path):
        return _wide_parquet(path, columns, rules)
    return AssayTable(Table(as_frame(source, [columns.id], rules), ASSAYS, rules, columns.id), wide=True)


def _wide_parquet(path: Path, columns: Columns, rules: CellRules) -> AssayTable:
    from lagmark.cohort.stores import ParquetStore

    store = ParquetStore(path)
    sheet = store.set_aside([name for name in (columns.id, columns.time, columns.available) if name])
    return AssayTable(Table(sheet, ASSAYS, rules, columns.id), store, wide=True)


@dataclass(frozen=True)
class AnnDataAssays(AssaySource):
    """AnnData: `obs` is the sample sheet, `var` the annotations, and X or a layer the features."""

    source: Any
    layer: str | None = None

    def tabulate(self, columns: Columns, rules: CellRules) -> AssayTable:
        from lagmark.cohort.stores import AnnDataStore

        source = as_path(self.source) or self.source
        if not (isinstance(source, Path) or h5ad.is_anndata(source)):
            raise LagmarkError(f"Expected AnnData or the path of an .h5ad file, not a {type(source).__name__}.")
        samples, features = h5ad.sheets(source)
        names = pd.Index([str(name).strip() for name in features.index], name="feature")
        if not names.is_unique:
            repeated = first_few(names[names.duplicated()].unique())
            raise LagmarkError(f"The AnnData repeats the features {repeated}. Call its var_names_make_unique().")
        sheet = Table(as_frame(samples), "the AnnData's obs", rules, columns.id)
        annotations = features.set_axis(names) if len(features.columns) else None
        return AssayTable(sheet, AnnDataStore(source, names.tolist(), self.layer), annotations=annotations)


def as_spelt(columns: Columns, subjects: Table, sheet: Table) -> Columns:
    """The columns' names as the tables spell them."""
    homes = {"id": subjects, "exit": subjects, "event": subjects, "entry": subjects, "time": sheet, "available": sheet}
    asked = {option: name for option in homes if (name := getattr(columns, option)) is not None}
    return replace(columns, **{option: homes[option].names.require(name, option) for option, name in asked.items()})
