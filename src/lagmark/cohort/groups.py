"""Which columns of a long table describe a group of its rows: a subject, a sample or a feature."""

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Ints


def first_rows(group: Ints) -> Ints:
    """The first row of each group, for groups numbered 0, 1, 2 and so on with none empty."""
    first = np.zeros(group.max(initial=-1) + 1, dtype=np.int64)
    np.minimum.at(first, group, np.arange(len(group)) - len(group))
    return first + len(group)


def differs_from_first(column: pd.Series, group: Ints, first: Ints) -> Flags:
    """The rows whose cell is not that of their group's first row. A missing cell differs from any value."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb":
        values = column.to_numpy()
        expected = values[first][group]
        return (values != expected) & ((values == values) | (expected == expected))
    codes, _ = pd.factorize(column)
    return codes != codes[first][group]


def constant_columns(frame: pd.DataFrame, names: list[str], group: Ints) -> list[str]:
    """Those of these columns that have one value in each group."""
    first = first_rows(group)
    return [name for name in names if not differs_from_first(frame[name], group, first).any()]


def numbered(*columns: pd.Series | pd.Index | Ints) -> Ints:
    """A number for each distinct combination of these columns' cells, in order of appearance."""
    group = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        codes, distinct = pd.factorize(column)
        group, _ = pd.factorize(group * (len(distinct) + 1) + codes + 1)
    return group
