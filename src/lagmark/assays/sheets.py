"""Joining results to a sample sheet, and features to their annotations, by name."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Ints
from lagmark.cohort.exclusions import Exclusion, first_ids
from lagmark.cohort.identifiers import as_ids, match_ids, require_keys
from lagmark.cohort.subjects import Columns
from lagmark.errors import LagmarkError, first_few
from lagmark.io import as_frame
from lagmark.io.cells import CellRules
from lagmark.io.names import Names

SHEET = "the sample sheet"


@dataclass(frozen=True)
class SampleSheet:
    """One row a sample, and each row's key."""

    frame: pd.DataFrame
    keys: pd.Index

    @classmethod
    def open(cls, source: Any, key: str, columns: Columns, rules: CellRules) -> "SampleSheet":
        """Read a sheet. A row that is there twice counts once, and one with no key is a sample never assayed."""
        frame = as_frame(source, [key, columns.id], rules)
        name = Names(frame.columns, SHEET).require(key, "key")
        frame = frame[frame[name].notna()].drop_duplicates()
        keys = as_ids(frame[name])
        require_keys(keys, name, SHEET, "It needs one row a sample.")
        return cls(frame, keys)

    def match(self, keys: pd.Index, where: str) -> tuple[Ints, tuple[Exclusion, ...]]:
        """Each key's row in the sheet, or -1, and the account of the samples that only one side has."""
        rows = match_ids(self.keys, keys, SHEET, where)
        lone = {
            f"not in {SHEET}": keys[rows < 0].unique(),
            f"in {SHEET} but not assayed": self.keys.delete(rows[rows >= 0]),
        }
        return rows, tuple(Exclusion("samples", len(ids), why, first_ids(ids)) for why, ids in lone.items() if len(ids))


def feature_names(labels: pd.Series | pd.Index) -> pd.Index:
    """Feature names as text."""
    ids = as_ids(labels)
    return pd.Index(ids if ids.dtype == object else ids.to_numpy().astype(str), dtype=object, name="feature")


def has_labels(frame: pd.DataFrame) -> bool:
    """Whether a frame's index holds names rather than row numbers."""
    return frame.index.dtype.kind not in "iu"


def annotate(names: list[str], own: pd.DataFrame | None, source: Any, feature: str | None) -> pd.DataFrame | None:
    """The annotations that came with the results, joined with the user's table of them."""
    parts = [] if own is None else [own.set_axis(pd.Index(names, name="feature"))]
    if source is not None:
        given = _given_annotations(source, feature)
        if not np.any(given.index.isin(names)):
            raise LagmarkError(
                f"No feature in the annotations ({first_few(given.index)}) is among the results ({first_few(names)}). "
                "Put the features' names in the index or the first column."
            )
        parts = [part.drop(columns=given.columns, errors="ignore") for part in parts]
        parts.append(given.reindex(pd.Index(names, name="feature")))
    return pd.concat(parts, axis="columns") if any(len(part.columns) for part in parts) else None


def _given_annotations(source: Any, feature: str | None) -> pd.DataFrame:
    frame = as_frame(source, [feature or "feature"], has_names=True)
    name = Names(frame.columns, "the annotations").find(feature or "feature")
    if name is None and not has_labels(frame):
        name = frame.columns[0]
    labels = feature_names(frame.index if name is None else frame[name])
    require_keys(labels, name or "index", "the annotations", "They need one row a feature.")
    return frame.drop(columns=[] if name is None else [name]).set_axis(labels)
