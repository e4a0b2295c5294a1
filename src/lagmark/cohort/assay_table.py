"""The one shape to which every kind of assay input is brought: a sample sheet and its features."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.exclusions import Exclusion
from lagmark.cohort.features import FeatureStore, in_blocks
from lagmark.cohort.subjects import Columns
from lagmark.cohort.tables import Table
from lagmark.io.cells import CellRules
from lagmark.io.headers import UNNAMED

ASSAYS = "the assay table"


@dataclass(frozen=True)
class AssayTable:
    """`sheet` has one row a sample. If the table is `wide`, the sheet's own numeric columns are features too."""

    sheet: Table
    store: FeatureStore | None = None
    wide: bool = False
    annotations: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    left_out: tuple[Exclusion, ...] = ()
    mixed_units: Mapping[str, str] = field(default_factory=dict)  # by feature of a long table, what is wrong

    @cached_property
    def stored(self) -> frozenset[str]:
        """The names in the store."""
        return frozenset(self.store.names if self.store else ())

    @cached_property
    def names(self) -> list[str]:
        """Every column and feature."""
        return list(dict.fromkeys([*self.sheet.names.names, *(self.store.names if self.store else ())]))

    def feature_names(self, columns: Columns) -> list[str]:
        """The stored features and, in a wide table, the numeric columns that have no fixed meaning."""
        if not self.wide:
            return self.store.names if self.store else []
        return self.numeric_names([name for name in (columns.id, columns.time, columns.available) if name])

    def numeric_names(self, but: Sequence[str]) -> list[str]:
        """The numeric columns, less these and any row numbers that were saved with the table."""
        fixed = {self.sheet.names.find(name) for name in but}
        in_sheet = (name for name in self.sheet.numeric_names() if name not in fixed and not UNNAMED.fullmatch(name))
        return [*(self.store.names if self.store else ()), *in_sheet]

    def read(self, names: Sequence[str], rows: Ints) -> Floats:
        """The numbers in these columns and rows, as (len(names), len(rows))."""
        block = self._read(names, rows)
        rules = self.sheet.rules
        parts = zip(block, map(rules.for_column, names), strict=True) if rules.by_column else [(block, rules)]
        for values, own in parts:
            if own.codes:
                values[own.is_code(values)] = np.nan
        return block

    def _read(self, names: Sequence[str], rows: Ints) -> Floats:
        in_store = np.array([name in self.stored for name in names], dtype=bool)
        if self.store and in_store.all():
            return self.store.read(names, rows)
        block = np.empty((len(names), len(rows)))
        if self.store and in_store.any():
            block[in_store] = self.store.read([name for name in names if name in self.stored], rows)
        for position in np.flatnonzero(~in_store).tolist():
            # "clip" only spares NumPy a buffered copy: the rows are in range.
            np.take(self.sheet.numbers(names[position]), rows, out=block[position], mode="clip")
        return block

    def column(self, name: str, rows: Ints, as_labels: bool = False) -> pd.Series:
        """One column at these rows: float64 if it is numeric."""
        whole = self.sheet.labels if as_labels else self.sheet.typed
        if name in self.stored or whole(name).dtype.kind in "iuf":
            return pd.Series(self.read([name], rows)[0], name=name, copy=False)
        return whole(name).take(rows).reset_index(drop=True)

    def has_results(self, rows: Ints, columns: Columns) -> Flags:
        """Which of these rows have a value for any feature."""
        found = np.zeros(len(rows), dtype=bool)
        for names in in_blocks(self.feature_names(columns), len(self.sheet)):
            found |= ~np.isnan(self.read(names, rows)).all(axis=0)
        return found


class AssaySource(ABC):
    """Assays in a shape that can be tabulated only once the id and time columns are known."""

    @abstractmethod
    def tabulate(self, columns: Columns, rules: CellRules) -> AssayTable:
        """Bring the assays to one row a sample."""
