"""A feature-by-sample matrix with a sample sheet."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Floats, Ints
from lagmark.assays.sheets import SHEET, SampleSheet, annotate, feature_names, has_labels
from lagmark.cohort.assay_table import AssaySource, AssayTable
from lagmark.cohort.features import ArrayStore, FeatureStore, RowsOfStore, in_blocks
from lagmark.cohort.identifiers import as_ids, require_keys
from lagmark.cohort.stores import ParquetStore, SpilledStore
from lagmark.cohort.subjects import Columns
from lagmark.cohort.tables import Table
from lagmark.errors import LagmarkError
from lagmark.io import as_frame
from lagmark.io.cells import CellRules
from lagmark.io.grids import FEWEST_COLUMNS, Grid, read_grid
from lagmark.io.headers import ROW_NAMES, UNNAMED
from lagmark.io.options import ReadOptions
from lagmark.io.reading import as_path, is_delimited, is_parquet

MATRIX = "the matrix"
MOST_CELLS_IN_MEMORY = 1 << 25


@dataclass(frozen=True)
class MatrixAssays(AssaySource):
    """See `lagmark.assays.matrix`."""

    source: Any
    samples: Any
    key: str
    feature: str | None = None
    annotations: Any = None

    def tabulate(self, columns: Columns, rules: CellRules) -> AssayTable:
        sheet = SampleSheet.open(self.samples, self.key, columns, rules)
        grid = self._open(set(map(str, sheet.keys)), rules)
        key = grid.sheet.names.find(self.key) or grid.sheet.names.find(ROW_NAMES)
        by_row = key is not None and as_ids(grid.sheet.frame[key]).astype(str).isin(sheet.keys.astype(str)).any()
        if by_row and self.feature is not None:
            raise LagmarkError(f"The rows of {MATRIX} are samples, named by '{key}', so feature= does not apply.")
        keys, store, own = _samples_in_rows(grid, str(key)) if by_row else self._samples_in_columns(grid, sheet)
        rows, left_out = sheet.match(keys, MATRIX)
        return AssayTable(
            Table(sheet.frame.take(rows[rows >= 0]), SHEET, rules, columns.id),
            RowsOfStore(store, np.flatnonzero(rows >= 0)),
            annotations=annotate(store.names, own, self.annotations, self.feature),
            left_out=left_out,
        )

    def _open(self, samples: set[str], rules: CellRules) -> AssayTable:
        """The matrix as it is laid out: its labels in a sheet, and its numbers in a store if they are many."""
        labels, path = [name for name in (self.key, self.feature) if name], as_path(self.source)
        if path is not None and is_parquet(path):
            store = ParquetStore(path)
            frame = store.set_aside(labels)
            return AssayTable(Table(frame, MATRIX, rules, self.feature), store, wide=True)
        grid, has_names = None, self.feature is None
        if path is not None and is_delimited(path) and len(samples) >= FEWEST_COLUMNS:
            grid = read_grid(path, samples, ReadOptions(keys=tuple(labels), rules=rules, has_names=has_names))
        grid = grid or _grid_of(as_frame(self.source, labels, rules, has_names), samples)
        frame = as_frame(grid.frame.rename_axis(ROW_NAMES)) if has_labels(grid.frame) else grid.frame
        sheet = Table(frame, MATRIX, rules, self.feature or next(iter(frame), None))
        return AssayTable(sheet, ArrayStore(grid.names, grid.values.T) if grid.names else None, wide=True)

    def _samples_in_columns(
        self, grid: AssayTable, sheet: SampleSheet
    ) -> tuple[pd.Index, FeatureStore, pd.DataFrame | None]:
        listed = set(map(str, sheet.keys))
        unlisted = [name for name in grid.names if name not in listed]
        label = grid.sheet.names.require(self.feature, "feature") if self.feature else _label_column(grid, unlisted)
        every_row = np.arange(len(grid.sheet))
        names = feature_names(grid.sheet.frame[label] if label in grid.sheet.frame else grid.column(label, every_row))
        require_keys(names, label, MATRIX, "Name a column with a distinct name for each feature with feature=.")
        words = [name for name in unlisted if name not in grid.stored and not grid.sheet.holds_numbers(name)]
        others = {label, *words, *filter(UNNAMED.fullmatch, unlisted)}
        samples = [name for name in grid.names if name not in others]
        used = [name in listed for name in samples]
        store = _transposed(grid, samples, used, names.tolist())
        return pd.Index(samples, dtype=object), store, grid.sheet.frame[[name for name in words if name != label]]


def _grid_of(frame: pd.DataFrame, samples: set[str]) -> Grid:
    """Many samples' numbers are taken out together, since pandas is slow to hand over one column."""
    numeric = np.array([name in samples and dtype.kind in "iuf" for name, dtype in frame.dtypes.items()], dtype=bool)
    numeric &= np.count_nonzero(numeric) >= FEWEST_COLUMNS and samples.isdisjoint(frame.columns[~numeric])
    values = frame.loc[:, numeric].to_numpy(dtype=np.float64, na_value=np.nan)
    return Grid(frame.loc[:, ~numeric], frame.columns[numeric].tolist(), values)


def _label_column(grid: AssayTable, unlisted: list[str]) -> str:
    """The first column that is not a sample, passing over row numbers that were saved with the matrix."""
    words = [name for name in unlisted if name not in grid.stored and not grid.sheet.holds_numbers(name)]
    if words and (words[0] == unlisted[0] or UNNAMED.fullmatch(unlisted[0]) or isinstance(grid.store, ParquetStore)):
        return words[0]
    # Whole numbers may be names, as Entrez ids are. Fractions are a sample that the sheet lacks.
    if not unlisted or np.any(grid.read(unlisted[:1], np.arange(len(grid.sheet))) % 1):
        raise LagmarkError(f"Nothing names the features of {MATRIX}. Name the column that does with feature=.")
    return unlisted[0]


def _transposed(grid: AssayTable, samples: list[str], used: list[bool], names: list[str]) -> FeatureStore:
    """The matrix by feature. A column that the sheet lacks is never read, so nothing in it can be at fault."""
    wanted, rows = {name for name, is_used in zip(samples, used, strict=True) if is_used}, np.arange(len(names))

    def tile(some: Sequence[str]) -> Floats:
        if wanted.issuperset(some):
            return np.ascontiguousarray(grid.read(some, rows).T)
        block = np.full((len(names), len(some)), np.nan)
        block[:, [name in wanted for name in some]] = grid.read([name for name in some if name in wanted], rows).T
        return block

    if not isinstance(grid.store, ParquetStore) or len(names) * len(samples) <= MOST_CELLS_IN_MEMORY:
        return ArrayStore(names, tile(samples))
    return SpilledStore(names, map(tile, in_blocks(samples, len(names))))


def _samples_in_rows(grid: AssayTable, key: str) -> tuple[pd.Index, FeatureStore, None]:
    keys = as_ids(grid.sheet.frame[key])
    require_keys(keys, key, MATRIX, "It needs one row a sample.")
    return keys, _Columns(grid, grid.numeric_names([key])), None


@dataclass
class _Columns:
    """Some columns of a wide table, as a store."""

    table: AssayTable
    names: list[str]

    def read(self, names: Sequence[str], rows: Ints) -> Floats:
        return self.table.read(names, rows)
