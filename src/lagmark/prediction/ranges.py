"""The range of each column that a model was fitted to, and the new subjects who lie outside it."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort import Cohort
from lagmark.disclosure import round_range

Ranges = Mapping[str, Sequence[float]]
Owned = tuple[Ints, pd.Series]  # a column, after the subject of each of its rows


def owned_columns(cohort: Cohort, names: Iterable[str]) -> dict[str, Owned]:
    owners = {"subject": np.arange(cohort.n_subjects), "assay": cohort.samples.subject}
    return {name: (owners[cohort.role(name)], cohort.labels(name)) for name in names}


def fitted_ranges(columns: Mapping[str, Owned]) -> Ranges:
    """Round limits for the numeric columns. Each subject counts once, however many rows they have."""
    ranges = {}
    for name, (subject, column) in columns.items():
        if np.isfinite(values := _numbers(column)).any():
            by_subject = pd.Series(values).where(np.isfinite(values)).groupby(subject)
            least, greatest = by_subject.min().dropna().to_numpy(), by_subject.max().dropna().to_numpy()
            ranges[name] = [round_range(least)[0], round_range(greatest)[1]]
    return ranges


def outside_ranges(ranges: Ranges, cohort: Cohort) -> dict[str, Flags]:
    """A sentence for each column, with the subjects it is true of."""
    found = {}
    for name, (subject, column) in owned_columns(cohort, ranges).items():
        (low, high), values = ranges[name], _numbers(column)
        outside = np.bincount(subject[(values < low) | (values > high)], minlength=cohort.n_subjects) > 0
        found[f"{name} is outside the fitted range, {low:g} to {high:g}"] = outside
    return found


def _numbers(column: pd.Series) -> Floats:
    return column.to_numpy(float, na_value=np.nan) if column.dtype.kind in "iuf" else np.full(len(column), np.nan)
