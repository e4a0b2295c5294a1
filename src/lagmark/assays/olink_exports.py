"""Olink long exports."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats
from lagmark.assays.long_tables import LongAssays, results
from lagmark.assays.sheets import SampleSheet
from lagmark.cohort.assay_table import AssaySource, AssayTable
from lagmark.cohort.identifiers import as_ids
from lagmark.cohort.subjects import Columns
from lagmark.cohort.tables import Table
from lagmark.errors import LagmarkError
from lagmark.io import as_frame
from lagmark.io.cells import CellRules, distinct_texts

EXPORT = "the Olink export"
_QUALITY_COLUMNS = ("QC_Warning", "SampleQC", "Assay_Warning", "AssayQC")


@dataclass(frozen=True)
class OlinkAssays(AssaySource):
    """See `lagmark.assays.olink`."""

    source: Any
    manifest: Any
    key: str
    value: str

    def tabulate(self, columns: Columns, rules: CellRules) -> AssayTable:
        table = Table(as_frame(self.source, ["SampleID", "OlinkID"], rules), EXPORT, rules, "SampleID")
        sample_column = table.names.require("SampleID")
        table.names.require("OlinkID")
        is_control = _says(table, "AssayType", ("ctrl", "control"))
        if is_control.any():
            table = Table(table.frame[~is_control], EXPORT, rules, sample_column)
        sheet = SampleSheet.open(self.manifest, self.key, columns, rules)
        in_study = sheet.match(as_ids(table.frame[sample_column]), EXPORT)[0] >= 0
        values, notes = _with_limit_rule(table, results(table, table.names.require(self.value, "value")), in_study)
        flagged = np.any([_says(table, name, ("warn", "fail")) for name in _QUALITY_COLUMNS], axis=0)
        if count := np.count_nonzero(flagged & in_study & ~np.isnan(values)):
            notes.append(f"{count:,} Olink results with a quality warning are used.")
        if is_control.any():
            notes.append("Olink's control assays are not among the features.")
        assays = LongAssays(self.source, "OlinkID", self.value, key=sample_column).pivot(table, values, sheet, columns)
        return replace(assays, notes=tuple(notes))


def _says(table: Table, name: str, words: tuple[str, ...]) -> Flags:
    """The rows in which this column, if the export has it, contains one of these words."""
    found = table.names.find(name)
    codes, texts = distinct_texts(table.frame[found] if found else pd.Series(np.full(len(table), np.nan)))
    return np.array([*(any(word in text.lower() for word in words) for text in texts), False])[codes]


def _with_limit_rule(table: Table, values: Floats, in_study: Flags) -> tuple[Floats, list[str]]:
    """Olink reports a value even below LOD. NPX is a log2, so half the limit is LOD less one."""
    rule, name = table.rules.detection_limit, table.names.find("LOD")
    if name is None:
        if rule is not None:
            raise LagmarkError(f"detection_limit= needs a column 'LOD' in {EXPORT}. Add it, or leave the option out.")
        return values, []
    limit = table.numbers(name)
    below = values < limit
    count = np.count_nonzero(below & in_study)
    if rule is None:
        return values, [f"{count:,} Olink results below the limit of detection are used as reported."] if count else []
    if rule == "zero":
        raise LagmarkError("detection_limit='zero' has no value on NPX's log scale. Use 'half', 'limit' or 'missing'.")
    values = np.where(below, limit + np.log2(table.rules.share_of_limit), values)
    return values, [f"{count:,} Olink results are below the limit of detection."]
