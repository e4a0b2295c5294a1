"""Long tables: one row for each sample and feature."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.assays.cdisc import with_limits
from lagmark.assays.sheets import SHEET, SampleSheet, annotate, feature_names
from lagmark.cohort.assay_table import ASSAYS, AssaySource, AssayTable
from lagmark.cohort.derived import DERIVED, derived_rows
from lagmark.cohort.exclusions import Exclusion
from lagmark.cohort.features import LongStore
from lagmark.cohort.groups import constant_columns, first_rows, numbered
from lagmark.cohort.identifiers import as_ids, require_present
from lagmark.cohort.subjects import Columns
from lagmark.cohort.tables import Table
from lagmark.cohort.units import mixed_units, units_columns
from lagmark.errors import LagmarkError
from lagmark.io import as_frame
from lagmark.io.cells import CellRules
from lagmark.io.names import respelt

_MOST_RESPELT = 100  # pairs examined, each in one pass over the table


@dataclass(frozen=True)
class LongAssays(AssaySource):
    """See `lagmark.assays.long`."""

    source: Any
    feature: str
    value: str
    samples: Any = None
    key: str | None = None
    annotations: Any = None

    def tabulate(self, columns: Columns, rules: CellRules) -> AssayTable:
        keys = [name for name in (columns.id, self.feature, self.key) if name]
        table = Table(as_frame(self.source, keys, rules), ASSAYS, rules, columns.id)
        sheet = None if self.samples is None else SampleSheet.open(self.samples, str(self.key), columns, rules)
        return self.pivot(table, results(table, table.names.require(self.value, "value")), sheet, columns)

    def pivot(self, table: Table, values: Floats, sheet: SampleSheet | None, columns: Columns) -> AssayTable:
        """One row a sample, from the long table and its results as numbers."""
        feature_column, value = table.names.require(self.feature, "feature"), table.names.require(self.value, "value")
        frame, labels = table.frame, feature_names(table.frame[feature_column])
        require_present(labels, feature_column, table.where)
        feature, distinct = pd.factorize(labels)
        names, identity = distinct.tolist(), self._identity(table, columns, sheet is not None)
        derived = derived_rows(table, feature)
        values = with_limits(table, value, values, feature, names, ~derived)
        left_out: tuple[Exclusion, ...] = ()
        if derived.any():
            frame, feature, values = frame[~derived], feature[~derived], values[~derived]
            left_out = (Exclusion("results", int(derived.sum()), DERIVED),)
        units = units_columns(table, table.names, value).get(value)
        sample = numbered(*(frame[name] for name in identity))
        _refuse_respelt(names, feature, sample)
        sample = _split_replicates(sample, feature)
        others = [name for name in frame if name not in (feature_column, value, *identity)]
        of_feature = constant_columns(frame, others, feature)
        of_sample = constant_columns(frame, [name for name in others if name not in of_feature], sample)
        own = frame[of_feature].take(first_rows(feature)).dropna(axis="columns", how="all")
        samples = frame[[*identity, *of_sample]].take(first_rows(sample))
        place = np.arange(len(samples))
        if sheet is not None:
            samples, place, unmatched = _joined(samples, identity[0], sheet)
            left_out += unmatched
        kept = place[sample] >= 0
        return AssayTable(
            Table(samples, ASSAYS if sheet is None else SHEET, table.rules, columns.id),
            LongStore(names, feature[kept], place[sample][kept], values[kept], len(samples)),
            annotations=annotate(names, own, self.annotations, self.feature),
            left_out=left_out,
            mixed_units=_mixed(frame[units], names, feature, kept & ~np.isnan(values)) if units else {},
        )

    def _identity(self, table: Table, columns: Columns, has_sheet: bool) -> list[str]:
        """The columns that together tell one sample from another."""
        asked = {"key": self.key} if has_sheet else {"key": self.key, "id": columns.id, "time": columns.time}
        names = [table.names.require(name, option) for option, name in asked.items() if name]
        available = columns.available and table.names.find(columns.available)  # it may differ by feature
        return list(dict.fromkeys([*names, available] if available else names))


def results(table: Table, value: str) -> Floats:
    """The value column as numbers."""
    if len(table) == 0:
        raise LagmarkError(f"There are no rows in {table.where}.")
    return table.numbers(value)


def _mixed(units: pd.Series, names: list[str], feature: Ints, has_result: Flags) -> dict[str, str]:
    """The features whose results have several units, each with a sentence that says so."""
    pairs = pd.DataFrame({"feature": feature, "unit": units.to_numpy()})[has_result].drop_duplicates()
    several = pairs[pairs.duplicated("feature", keep=False)].groupby("feature")["unit"]
    faults = {names[each]: mixed_units(names[each], own.rename(units.name)) for each, own in several}
    return {name: fault for name, fault in faults.items() if fault}


def _refuse_respelt(names: list[str], feature: Ints, sample: Ints) -> None:
    """CRP and crp are two features only if some sample has both, as it may for genes that differ in case."""
    for group in respelt(names)[:_MOST_RESPELT]:
        first, second = (sample[feature == names.index(name)] for name in group[:2])
        if not np.isin(first, second).any():
            raise LagmarkError(
                f"The features {group[0]!r} and {group[1]!r} look like one, spelt in two ways. Use one spelling or, "
                "if they differ, give them names that differ by more than case."
            )


def _split_replicates(sample: Ints, feature: Ints) -> Ints:
    """Renumber the samples so that a second result for a feature belongs to a second sample."""
    cell = pd.Series(sample * (feature.max() + 1) + feature)
    return sample if cell.is_unique else numbered(sample, cell.groupby(cell).cumcount())


def _joined(samples: pd.DataFrame, key: str, sheet: SampleSheet) -> tuple[pd.DataFrame, Ints, tuple[Exclusion, ...]]:
    """The sheet's row for each matched sample, each sample's place among those (or -1), and the account of the rest."""
    rows, left_out = sheet.match(as_ids(samples[key]), ASSAYS)
    matched = rows >= 0
    extra = samples[matched].drop(columns=[key, *sheet.frame.columns], errors="ignore")
    parts = [part.reset_index(drop=True) for part in (sheet.frame.take(rows[matched]), extra)]
    return pd.concat(parts, axis="columns"), np.where(matched, np.cumsum(matched) - 1, -1), left_out
