"""A user's table, whose columns are found and typed when they are first used."""

from collections.abc import Container

import numpy as np
import pandas as pd

from lagmark.arrays import Floats, Ints
from lagmark.io.cells import (
    CellRules,
    StrayTextError,
    as_numbers,
    distinct_texts,
    holds_numbers,
    is_measured,
    require_one_spelling,
)
from lagmark.io.names import Names

# A private copy shields a cohort from later edits to the frame, but an omics panel is too large to hold twice.
MOST_CELLS_COPIED = 1 << 22


class Table:
    """A frame, with the words that errors use for it and the rules for its text cells."""

    def __init__(self, frame: pd.DataFrame, where: str, rules: CellRules, id_column: str | None = None) -> None:
        self.frame = frame.copy(deep=frame.size <= MOST_CELLS_COPIED)
        self.frame.index = pd.RangeIndex(len(frame))
        self.where, self.rules = where, rules
        self.names = Names(frame.columns.tolist(), where)
        self._id_column = id_column
        self._typed: dict[str, pd.Series] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def places(self, rows: Ints) -> list[str]:
        """How errors name these rows."""
        name = self._id_column and self.names.find(self._id_column)
        if not name:
            return [f"row {row + 1}" for row in rows]
        return [f"row {row + 1} (id {label})" for row, label in zip(rows, self.frame[name].iloc[rows], strict=True)]

    def listed(self, rows: Ints) -> str:
        """The first few of these rows, and a count of the rest."""
        return ", ".join(self.places(rows[:5])) + (f" and {len(rows) - 5:,} more" if len(rows) > 5 else "")

    def numbers(self, name: str) -> Floats:
        """A column as float64, however it is stored."""
        return as_numbers(self._typed[name] if name in self._typed else self.frame[name], self.rules, self.places)

    def typed(self, name: str) -> pd.Series:
        """A column as numbers if it holds a quantity, or else as it is but for blanks and declared missing marks."""
        if name not in self._typed:
            self._typed[name] = self._convert(self.frame[name])
        return self._typed[name]

    def _convert(self, column: pd.Series) -> pd.Series:
        if (
            isinstance(column.dtype, np.dtype)
            and column.dtype.kind in "iufb"
            and not self.rules.for_column(column.name).codes
        ):
            return column
        if holds_numbers(column, self.rules):
            return pd.Series(as_numbers(column, self.rules, self.places), name=column.name, copy=False)
        return self._as_categories(column)

    def labels(self, name: str) -> pd.Series:
        """A column for forming groups, in which 1000 may stand beside F.1."""
        try:
            return self.typed(name)
        except StrayTextError:
            codes, texts = distinct_texts(self.frame[name])
            labels = [None if self.rules.is_missing(text) else text for text in texts]
            return self._as_categories(pd.Series(np.array([*labels, None], dtype=object)[codes], name=name))

    def _as_categories(self, column: pd.Series) -> pd.Series:
        if column.dtype.kind in "OU":
            codes, texts = distinct_texts(column)
            column = column.mask(np.append(np.equal(texts, ""), False)[codes]) if "" in texts else column
        if self.rules.for_column(column.name).missing:
            column = column.mask(self.rules.declared_cells(column))
        if not self._id_column or column.name != self.names.find(self._id_column):
            require_one_spelling(column)
        return column

    def holds_numbers(self, name: str) -> bool:
        """Whether a column is a quantity."""
        return holds_numbers(self.frame[name], self.rules)

    def numeric_names(self) -> list[str]:
        """The columns that hold quantities."""
        typed = zip(self.names.names, self.frame.dtypes, strict=True)
        return [name for name, dtype in typed if dtype.kind in "iuf" or self.holds_numbers(name)]

    def refuse_stray_text(self, names: Container[str]) -> None:
        """Convert those of these columns that are measurements stored as text, so that a fault shows at once."""
        for name, dtype in zip(self.names.names, self.frame.dtypes, strict=True):
            if dtype.kind in "OU" and name in names and self.holds_numbers(name) and is_measured(self.frame[name]):
                self.typed(name)


def same_values(left: pd.Series, right: pd.Series) -> np.ndarray:
    """Where two aligned columns agree but for rounding; two missing cells agree."""
    absent = left.isna().to_numpy(), right.isna().to_numpy()
    if left.dtype.kind in "iufb" and right.dtype.kind in "iufb":
        a, b = (column.to_numpy(dtype=np.float64, na_value=np.nan) for column in (left, right))
        equal = np.isclose(a, b, rtol=1e-12, atol=0)
    else:
        equal = left.astype(str).to_numpy() == right.astype(str).to_numpy()
    return np.where(absent[0] | absent[1], absent[0] & absent[1], equal)
