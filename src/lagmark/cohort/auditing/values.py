"""Values that cannot be right, or are too far from the rest to be believed."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Real

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats
from lagmark.cohort.auditing.findings import Finding, Source
from lagmark.errors import LagmarkError, first_few
from lagmark.io.names import as_list, respelt

Ranges = Mapping[str, tuple[float | None, float | None]]
FEWEST_VALUES = 10
_CODES = (9, 99, 999, 9999, 99999, 888, 8888, 777, 7777)  # and their negatives: how forms mark "not done"


def checked_ranges(ranges: Ranges, spelling: Callable[[str], str]) -> dict[str, tuple[float, float]]:
    """The declared limits, under the names that the tables use. None leaves a side open."""
    checked = {}
    for name, limits in ranges.items():
        pair = as_list(limits)
        if len(pair) != 2 or not all(limit is None or isinstance(limit, Real) for limit in pair):
            raise LagmarkError(f"ranges= needs (low, high) for '{name}', not {limits!r}.")
        checked[spelling(name)] = (-np.inf if pair[0] is None else pair[0], np.inf if pair[1] is None else pair[1])
    return checked


def implausible_values(
    columns: Iterable[tuple[str, Floats]], ranges: Mapping[str, tuple[float, float]], source: Source
) -> list[Finding]:
    """Infinite values, values outside a declared range, and gross outliers."""
    faults = {kind: np.zeros(len(source.rows), dtype=bool) for kind in ("infinite", "range", "outlier")}
    names: dict[str, list[str]] = {kind: [] for kind in faults}
    for name, values in columns:
        finite = np.isfinite(values)
        low, high = ranges[name] if name in ranges else _believable(np.sort(values[finite]))
        beyond = finite & ((values < low) | (values > high))
        for kind, faulty in (("infinite", np.isinf(values)), ("range" if name in ranges else "outlier", beyond)):
            if faulty.any():
                faults[kind] |= faulty
                names[kind].append(name)
    listed = {kind: first_few(found) for kind, found in names.items()}
    far = f"Values of {listed['outlier']} lie far from all others. Look for another unit, a slip or a missing code."
    return [
        *source.report("infinite values", "error", faults["infinite"], f"{listed['infinite']} has infinite values."),
        *source.report("implausible values", "error", faults["range"], f"{listed['range']} is outside its range."),
        *source.report("implausible values", "warning", faults["outlier"], far),
    ]


def _believable(ordered: Floats) -> tuple[float, float]:
    """The lowest and highest believable values among these, which are sorted. Skew alone must not fail."""
    tail = max(1, len(ordered) // 20)
    if len(ordered) < FEWEST_VALUES or ordered[tail] == ordered[-1 - tail]:
        return -np.inf, np.inf
    low, high = -_highest_believable(-ordered[::-1], tail), _highest_believable(ordered, tail)
    bottom, middle, top = ordered[tail], ordered[len(ordered) // 2], ordered[-1 - tail]
    if bottom > top - bottom and ordered[0] < bottom / 20:  # a tightly held quantity, such as albumin, near zero
        low = max(low, bottom / 20)
    negatives = int(np.searchsorted(ordered, 0))
    if 0 < negatives <= tail and top - middle > 2 * (middle - bottom):  # a concentration below zero
        step, typical = ordered[negatives] - ordered[negatives - 1], bottom - ordered[negatives]
        low = max(low, 0.0) if step > 2 * typical and len(ordered) >= 10 * FEWEST_VALUES else low
    return low, high


def _highest_believable(ordered: Floats, tail: int) -> float:
    bottom, middle, top = ordered[tail], ordered[len(ordered) // 2], ordered[-1 - tail]
    previous, upper = ordered[-1 - tail : -1], ordered[-tail:]
    far = upper > top + 4 * (top - bottom)
    is_code = (
        np.isin(np.abs(upper), _CODES) & (upper - previous > 2 * (previous - middle)) & (upper - top > top - bottom)
    )
    detached = far & (upper - middle > 10 * (previous - middle))
    if bottom > 0:  # far even on the log scale
        detached |= far & (np.log(upper / top) > 1.5 * np.log(top / bottom))
    elif top - middle < 2 * (middle - bottom):  # not skewed, so far is enough
        detached = far
    faulty = np.flatnonzero(detached | is_code)
    return float(previous[faulty[0]]) if faulty.size else np.inf


def misspelt_categories(frame: pd.DataFrame, source: Source) -> list[Finding]:
    """Categories that differ from a commoner one only in letter case or spaces."""
    faulty: Flags = np.zeros(len(frame), dtype=bool)
    names = []
    for name, column in frame.items():
        if variants := odd_spellings(column):
            faulty |= column.astype(str).isin(variants).to_numpy()
            names.append(name)
    message = f"{first_few(names)} has categories that differ only in letter case or spaces. Spell each in one way."
    return source.report("misspelt categories", "warning", faulty, message)


def odd_spellings(column: pd.Series) -> list[str]:
    """The texts that respell a commoner one."""
    if column.dtype.kind not in "OU":
        return []
    return [text for _, *others in respelt(column.dropna().astype(str).value_counts().index) for text in others]


def numeric_columns(frame: pd.DataFrame) -> Iterable[tuple[str, Floats]]:
    """The numeric columns of a frame, by name."""
    for name, column in frame.items():
        if column.dtype.kind in "iuf":
            yield name, column.to_numpy(dtype=np.float64, na_value=np.nan)
