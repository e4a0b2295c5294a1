"""Olink long exports."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats
from lagmark.assays.long_tables import LongAssays, results
from lagmark.assays.sheets import SampleSheet
from lagmark.cohort.assay_table import AssaySource, AssayTable
from lagmark.cohort.exclusions import Exclusion
from lagmark.cohort.identifiers import as_ids
from lagmark.cohort.subjects import Columns
from lagmark.cohort.tables import Table
from lagmark.errors import LagmarkError
from lagmark.io import as_frame
from lagmark.io.cells import CellRules, distinct_texts
from lagmark.io.names import name_key

EXPORT = "the Olink export"
_QUALITY_COLUMNS = ("QC_Warning", "SampleQC", "Assay_Warning", "AssayQC")
# Each kind of result has its limit on its own scale. Of several, the first that the export has is used.
_NPX_LIMITS = ("LOD", "PlateLOD", "MaxLOD", "LODNPX", "NCLOD", "FixedLOD")
_OWN_LIMITS = {
    "pcnormalizednpx": ("PCNormalizedLOD", "NCPCNormalizedLOD", "FixedPCNormalizedLOD"),
    "ipcnormalizednpx": ("LODIPCNormalizedNPX",),
    "quantified": ("LODQuant",),
    "quantifiedvalue": ("LODQuant",),
    "count": ("LODCount",),
}
_LINEAR = ("quantified", "quantifiedvalue", "count")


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
        value = table.names.require(self.value, "value")
        failed, flagged = (
            np.any([_says(table, name, words) for name in _QUALITY_COLUMNS], axis=0)
            for words in (("fail", "excluded"), ("warn",))
        )
        reported = results(table, value)
        values, notes = _with_limit_rule(table, value, np.where(failed, np.nan, reported), in_study)
        if count := np.count_nonzero(flagged & in_study & ~np.isnan(values)):
            notes.append(f"{count:,} Olink results with a quality warning are used.")
        if is_control.any():
            notes.append("Olink's control assays are not among the features.")
        assays = LongAssays(self.source, "OlinkID", self.value, key=sample_column).pivot(table, values, sheet, columns)
        lost = int(np.count_nonzero(failed & in_study & ~np.isnan(reported)))
        left_out = [Exclusion("results", lost, "failed Olink's quality control")] if lost else []
        return replace(assays, notes=tuple(notes), left_out=(*assays.left_out, *left_out))


def _says(table: Table, name: str, words: tuple[str, ...]) -> Flags:
    """The rows in which this column, if the export has it, contains one of these words."""
    found = table.names.find(name)
    codes, texts = distinct_texts(table.frame[found] if found else pd.Series(np.full(len(table), np.nan)))
    return np.array([*(any(word in text.lower() for word in words) for text in texts), False])[codes]


def _limits(table: Table, value: str) -> tuple[str, Floats] | None:
    """The column that gives the limits of detection, and the limits on the scale of `value`."""
    kind, npx = name_key(value), table.names.find("NPX")
    own, general = (
        next(filter(None, map(table.names.find, names)), None) for names in (_OWN_LIMITS.get(kind, ()), _NPX_LIMITS)
    )
    if own:
        return own, table.numbers(own)
    if general is None:
        return None
    if npx in (None, value):
        is_shifted = npx is None and kind.endswith("normalizednpx") and _says(table, "Normalization", ("intens",)).any()
        return None if is_shifted else (general, table.numbers(general))
    if kind in (*_LINEAR, "ct"):
        return None
    # Normalisation shifts a result and its limit alike.
    return general, table.numbers(general) - table.numbers(npx) + table.numbers(value)


def _with_limit_rule(table: Table, value: str, values: Floats, in_study: Flags) -> tuple[Floats, list[str]]:
    """Olink reports a value even below LOD. NPX is a log2, so half the limit is LOD less one."""
    rule, found = table.rules.detection_limit, _limits(table, value)
    if found is None:
        if rule is not None:
            wanted = _OWN_LIMITS.get(name_key(value), _NPX_LIMITS)[0]
            raise LagmarkError(
                f"detection_limit= needs a column '{wanted}' in {EXPORT}, with the limits of '{value}'. Add it, or "
                "leave the option out."
            )
        return values, []
    name, limit = found
    below = values < limit
    said = f"{np.count_nonzero(below & in_study):,} Olink results"
    if rule is None:
        used = f"{said} below the limit of detection are used as reported. The limit is from '{name}'."
        return values, [used] if np.any(below & in_study) else []
    share, is_linear = table.rules.share_of_limit, name_key(value) in _LINEAR
    if rule == "zero" and not is_linear:
        raise LagmarkError("detection_limit='zero' has no value on NPX's log scale. Use 'half', 'limit' or 'missing'.")
    values = np.where(below, limit * share if is_linear else limit + np.log2(share), values)
    return values, [f"{said} are below the limit of detection. The limit is from '{name}'."]
