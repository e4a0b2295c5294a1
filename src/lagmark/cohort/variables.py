"""Which table each name belongs to, and its values for a cohort's subjects or samples."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.assay_table import AssayTable
from lagmark.cohort.features import ArrayStore, OverlaidStore
from lagmark.cohort.subjects import Columns
from lagmark.cohort.tables import Table, same_values
from lagmark.errors import LagmarkError, first_few
from lagmark.io.cells import CellRules
from lagmark.io.names import Names


@dataclass(frozen=True)
class Variables:
    """The two tables, the rows of each that a cohort keeps, and each sample's subject. Lookups are cached."""

    subjects: Table
    subject_rows: Ints
    ids: pd.Index
    assays: AssayTable
    sample_rows: Ints
    sample_subject: Ints
    columns: Columns
    chosen: list[str] | None = None  # the features, where they are not all that the assay table offers
    _cache: dict[tuple[str, str], pd.Series] = field(default_factory=dict, init=False)
    _conflicts: dict[str, Flags] = field(default_factory=dict, init=False)

    @cached_property
    def _assay_names(self) -> Names:
        own_id = self.assays.sheet.names.find(self.columns.id)
        return Names((name for name in self.assays.names if name != own_id), self.assays.sheet.where)

    @cached_property
    def names(self) -> Names:
        """Every usable name, the subject table's first."""
        return Names(dict.fromkeys([*self.subjects.names.names, *self._assay_names.names]), "the cohort")

    @cached_property
    def features(self) -> list[str]:
        """What a scan covers: a column that only repeats the subject table's is not among them."""
        if self.chosen is not None:
            return self.chosen
        offered = self.assays.feature_names(self.columns)
        return [name for name in offered if name not in self.subjects.names.exact or self._conflict(name).any()]

    def choosing(self, features: Sequence[str]) -> "Variables":
        """The same variables with only these features."""
        chosen = [self._assay_names.require(name, "features") for name in features]
        return replace(self, chosen=list(dict.fromkeys(chosen)))

    def refuse_stray_text(self) -> None:
        """Refuse text among a wide table's measurements now, rather than halfway through a scan."""
        if self.assays.wide:
            labels = {self.assays.sheet.names.find(self.columns.id), self.columns.time, self.columns.available}
            self.assays.sheet.refuse_stray_text(set(self.chosen or self.assays.sheet.names.exact) - labels)

    def role(self, name: str) -> Literal["subject", "assay"]:
        """Whether a name is fixed for each subject or measured on samples."""
        name = self.names.require(name)
        if name not in self.subjects.names.exact:
            return "assay"
        if name in self._assay_names.exact and (conflict := self._conflict(name)).any():
            raise LagmarkError(
                f"'{name}' is in both the subject table and the assay table, and they disagree for id "
                f"{first_few(self.ids[self.sample_subject[conflict]].unique())}. Rename or drop one of the two."
            )
        return "subject"

    def _conflict(self, name: str) -> Flags:
        """The samples that give a value, and not their subject's."""
        if name not in self._conflicts:
            sampled = self.assays.column(name, self.sample_rows)
            fixed = self.subjects.typed(name).take(self.subject_rows[self.sample_subject])
            self._conflicts[name] = ~same_values(sampled, fixed) & sampled.notna().to_numpy()
        return self._conflicts[name]

    def subject_column(self, name: str) -> pd.Series:
        """A column of the subject table, one value a subject."""
        if ("subject", name) not in self._cache:
            spelt = self.subjects.names.require(name)
            self.role(spelt)
            self._cache["subject", name] = self._for_subjects(spelt)
        return self._cache["subject", name]

    def _for_subjects(self, name: str) -> pd.Series:
        if name == self.columns.id:
            return pd.Series(self.ids, name=name)
        return self._kept(self.subjects.typed(name))

    def _kept(self, column: pd.Series) -> pd.Series:
        return pd.Series(column.array.take(self.subject_rows), name=column.name, copy=False)

    @cached_property
    def subject_frame(self) -> pd.DataFrame:
        """The kept subjects. A column that cannot be typed stays as it came, to be refused if a model uses it."""
        frame = {}
        for name in self.subjects.names.names:
            with suppress(LagmarkError):
                frame[name] = self._for_subjects(name)
            if name not in frame:
                frame[name] = self._kept(self.subjects.frame[name])
        return pd.DataFrame(frame, copy=False)

    def assay_name(self, name: str) -> str:
        """A name as the assay table spells it, unless the subject table contradicts it."""
        spelt = self._assay_names.require(name)
        self.role(spelt)
        return spelt

    def assay_column(self, name: str) -> pd.Series:
        """A column of the assay table, one value a sample."""
        if ("assay", name) in self._cache:
            return self._cache["assay", name]
        column = self.assays.column(self.assay_name(name), self.sample_rows)
        if len(self._cache) < 64:  # enough for a formula; a loop over a panel must not pile up
            self._cache["assay", name] = column
        return column

    def read(self, names: Sequence[str]) -> Floats:
        """Numeric assay columns as (len(names), samples)."""
        return self.assays.read([self.assay_name(name) for name in names], self.sample_rows)

    def other_assay_content(self) -> Iterator[object]:
        """The assay columns that are not features, one at a time, for hashing."""
        features, sheet = set(self.features), self.assays.sheet
        yield sheet.rules
        for name in self._assay_names.names:
            if name in features:
                continue
            stored = name in self.assays.stored
            yield self.assays.column(name, self.sample_rows) if stored else sheet.frame[name].take(self.sample_rows)

    def with_features(self, names: list[str], values: Floats) -> "Variables":
        """These features, already aligned with the samples, laid over the assay table."""
        if values.shape != (len(names), len(self.sample_rows)):
            raise LagmarkError(
                f"Expected {len(names)} features on {len(self.sample_rows)} samples, not {values.shape}."
            )
        store = OverlaidStore(ArrayStore(names, values), self.sample_rows, len(self.assays.sheet), self.assays.store)
        return replace(self, assays=replace(self.assays, store=store), chosen=names)

    def without_features(self, keep: Sequence[str]) -> "Variables":
        """Only the subject table and these assay columns, in memory."""
        names = [name for name in dict.fromkeys(map(self.names.require, keep)) if self.role(name) == "assay"]
        rows = np.arange(len(self.sample_rows))
        frame = pd.DataFrame({name: self.assay_column(name) for name in names}, index=rows)
        assays = AssayTable(Table(frame, self.assays.sheet.where, CellRules()))
        return replace(self, assays=assays, sample_rows=rows, chosen=[])
