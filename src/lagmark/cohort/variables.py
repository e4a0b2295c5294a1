"""Which table each name belongs to, and its values for a cohort's subjects or samples."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.assay_table import AssayTable
from lagmark.cohort.features import ArrayStore, OverlaidStore, in_blocks
from lagmark.cohort.missing_codes import may_have_codes, missing_codes, refuse_codes
from lagmark.cohort.subjects import Columns
from lagmark.cohort.tables import Table, same_values
from lagmark.cohort.units import mixed_units, require_one_unit, units_columns
from lagmark.errors import LagmarkError, first_few
from lagmark.io.cells import CellRules, StrayTextError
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
    whole: "Variables | None" = None  # for some subjects or samples, all of them, on which a column is judged
    known_units: dict[str, str] | None = None  # `mixed_units`, once the columns of units may be gone
    _cache: dict[tuple[str, str], pd.Series] = field(default_factory=dict, init=False)
    _sound: set[str] = field(default_factory=set, init=False)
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
            sampled = self.assays.column(name, self.sample_rows, as_labels=True)
            fixed = self.subjects.labels(name).take(self.subject_rows[self.sample_subject])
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

    def labels(self, name: str) -> pd.Series:
        """A column of either table, with any words that stand among its numbers."""
        is_fixed = self.role(name) == "subject"
        try:
            return self.subject_column(name) if is_fixed else self.assay_column(name)
        except StrayTextError:
            name = self.names.require(name)
            if is_fixed:
                return self._kept(self.subjects.labels(name))
            return self.assays.column(name, self.sample_rows, as_labels=True)

    def require_quantity(self, name: str) -> None:
        """Refuse a column that is to be used as numbers if it has stray text, missing codes or several units."""
        if self.whole is not None:
            return self.whole.require_quantity(name)
        name, rules = self.names.require(name), self.subjects.rules
        if name in self._sound:
            return None
        is_fixed = self.role(name) == "subject"
        column = self.subject_column(name) if is_fixed else self.assay_column(name)
        if column.dtype.kind in "iuf":
            require_one_unit(name, self.mixed_units.get(name), rules)
            values = column.to_numpy(dtype=np.float64, na_value=np.nan)
            codes = [] if rules.for_column(name).has_no_codes else missing_codes(values)
            if self.columns.event is None and not is_fixed:  # One new subject's wild results harm no one else.
                codes = [code for code in codes if np.ptp(self.sample_subject[values == code])]
            refuse_codes(name, codes, values)
        return self._sound.add(name)

    def doubtful(self, names: Sequence[str], values: Floats) -> Flags:
        """Which rows of a block of features `require_quantity` would refuse, were nothing declared."""
        found = np.array([name in self.mixed_units for name in names], dtype=bool)
        for place in np.flatnonzero(may_have_codes(values)):
            found[place] |= bool(missing_codes(values[place]))
        return found

    @cached_property
    def mixed_units(self) -> dict[str, str]:
        """What is wrong with the units of each column that has several."""
        if self.known_units is not None:
            return self.known_units
        pairs = units_columns(self.subjects, self.names)
        if self.assays.wide:
            lone = self.features[0] if len(self.features) == 1 else None
            pairs |= units_columns(self.assays.sheet, self.names, lone)
        faults: dict[str, str | None] = dict(self.assays.mixed_units)
        for name, beside in pairs.items():
            in_subjects = [each in self.subjects.names.exact for each in (name, beside)]
            fixed = self.subject_rows if all(in_subjects) else self.subject_rows[self.sample_subject]
            results, units = (
                self.subjects.frame[each].take(fixed) if is_fixed else self._as_given(each)
                for each, is_fixed in zip((name, beside), in_subjects, strict=True)
            )
            faults[name] = faults.get(name) or mixed_units(name, units[results.notna().to_numpy()])
        return {name: fault for name, fault in faults.items() if fault}

    def _as_given(self, name: str) -> pd.Series:
        if name in self.assays.stored:
            return self.assays.column(name, self.sample_rows)
        return self.assays.sheet.frame[name].take(self.sample_rows)

    def part(self, **rows: Any) -> "Variables":
        """The same variables for some of the subjects or samples."""
        return replace(self, whole=self.whole or self, **rows)

    def read(self, names: Sequence[str]) -> Floats:
        """Numeric assay columns as (len(names), samples)."""
        return self.assays.read([self.assay_name(name) for name in names], self.sample_rows)

    def other_assay_content(self) -> Iterator[object]:
        """The assay columns that are not features, one at a time, for hashing."""
        features, sheet = set(self.features), self.assays.sheet
        yield sheet.rules
        yield from (self._as_given(name) for name in self._assay_names.names if name not in features)
        # These can turn a scan's status into a fit.
        rules = self.subjects.rules
        blocks = ((names, self.read(names)) for names in in_blocks(self.features, len(self.sample_rows)))
        if rules.by_column or rules.same_units or (rules.has_no_codes and any(self.doubtful(*b).any() for b in blocks)):
            yield rules.by_column, rules.same_units, rules.has_no_codes

    def with_features(self, names: list[str], values: Floats) -> "Variables":
        """These features, already aligned with the samples, laid over the assay table."""
        if values.shape != (len(names), len(self.sample_rows)):
            raise LagmarkError(
                f"Expected {len(names)} features on {len(self.sample_rows)} samples, not {values.shape}."
            )
        store = OverlaidStore(ArrayStore(names, values), self.sample_rows, len(self.assays.sheet), self.assays.store)
        return self._apart(assays=replace(self.assays, store=store), chosen=names)

    def without_features(self, keep: Sequence[str]) -> "Variables":
        """Only the subject table and these assay columns, in memory."""
        names = [name for name in dict.fromkeys(map(self.names.require, keep)) if self.role(name) == "assay"]
        rows = np.arange(len(self.sample_rows))
        frame = pd.DataFrame({name: self.labels(name) for name in names}, index=rows)
        assays = AssayTable(Table(frame, self.assays.sheet.where, CellRules()))
        return self._apart(assays=assays, sample_rows=rows, chosen=[])

    def _apart(self, **changes: Any) -> "Variables":
        return replace(self, whole=None, known_units=(self.whole or self).mixed_units, **changes)
