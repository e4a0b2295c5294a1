"""From text cells to numbers: missing marks, decimal commas and results beyond a detection limit."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.errors import LagmarkError, first_few, require_choice
from lagmark.io.names import Names, as_list, name_key, respelt

MISSING_MARKS = frozenset({"", "na", "n/a", "#n/a", "#na", "n.a.", "<na>", "nan", "nat", "null", "."})
# Among words these may be categories ("none" for a drug, "-" for a test), so they mean missing only among numbers.
MISSING_AMONG_NUMBERS = MISSING_MARKS | {"none", "missing", "?", "-", "--", "–", "—"}

_BELOW_LIMIT = {"half": 0.5, "sqrt2": math.sqrt(0.5), "limit": 1.0, "zero": 0.0, "missing": math.nan}
_BELOW_IN_WORDS = {"half": "half the limit", "sqrt2": "the limit over √2", "limit": "the limit", "zero": "0"}
_NUMBER = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?)", re.ASCII | re.IGNORECASE)
_NUMBER_LIKE = re.compile(
    r"[<>≤≥=~(]*\s*[+−-]?[.,]?\d[\d.,'’\s]{0,40}(?:e[+-]?\d+)?\s*[%)-]?|[<>]\s*u?l+o[dq]", re.IGNORECASE
)
_BEYOND_LIMIT = re.compile(r"([<≤>≥])=?\s*(.*)")
_WHOLE = re.compile(r"-?\d+")
_FEW_MARKS = 3  # so few distinct words among decimals are marks, however many cells they fill
_PADDED = re.compile(r"0\d+")
_MEASURED = re.compile(r"[<>≤≥]|[+-]?\d*[.,]\d")

EVERY_COLUMN = "*"
Places = Callable[[Ints], list[str]]


class StrayTextError(LagmarkError):
    """Text in a column of numbers."""


@dataclass(frozen=True)
class CellRules:
    """What the user has declared about cells. `by_column` adds marks for one column; none says it has no codes."""

    missing: tuple[str, ...] = ()
    detection_limit: str | None = None
    # A cohort's fingerprint holds the repr, which must stay as stored checkpoints know it.
    by_column: tuple[tuple[str, tuple[str, ...]], ...] = field(default=(), repr=False)
    has_no_codes: bool = field(default=False, repr=False)
    same_units: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def of(cls, missing: Any, detection_limit: str | None = None, same_units: Any = None) -> "CellRules":
        """From the options as a user gives them."""
        given = missing if isinstance(missing, Mapping) else {} if missing is None else {EVERY_COLUMN: missing}
        marks = {str(name): tuple(map(str, as_list(each))) for name, each in given.items()}
        common = marks.pop(EVERY_COLUMN, None)
        return cls(common or (), detection_limit, tuple(marks.items()), common == (), tuple(as_list(same_units)))

    def __post_init__(self) -> None:
        if self.detection_limit is not None:
            require_choice("detection_limit", self.detection_limit, _BELOW_LIMIT)

    @cached_property
    def _columns(self) -> dict[str, "CellRules"]:
        return {
            name_key(name): replace(
                self, missing=(*self.missing, *marks), by_column=(), has_no_codes=self.has_no_codes or not marks
            )
            for name, marks in self.by_column
        }

    def for_column(self, name: object) -> "CellRules":
        """The rules that hold in one column."""
        return self._columns.get(name_key(name), self) if self.by_column else self

    def require_columns(self, names: Names) -> None:
        """Refuse a declaration about a column that is not there."""
        for name, _ in self.by_column:
            names.require(name, "missing")
        for name in self.same_units:
            names.require(name, "same_units")

    @cached_property
    def declared(self) -> frozenset[str]:
        """The declared marks, as cells are compared with them."""
        return frozenset(mark.strip().casefold() for mark in self.missing)

    @cached_property
    def codes(self) -> list[float]:
        """The declared marks that are numbers, such as -999."""
        return [float(mark) for mark in self.declared if _NUMBER.fullmatch(mark)]

    @property
    def notes(self) -> tuple[str, ...]:
        """The detection-limit rule, in words for a summary."""
        if self.detection_limit is None:
            return ()
        if self.detection_limit == "missing":
            return ("Results beyond a detection limit are treated as missing.",)
        below = _BELOW_IN_WORDS[self.detection_limit]
        return (f"Results below a detection limit are taken as {below}, and results above one as the limit.",)

    def is_missing(self, text: str) -> bool:
        """Whether a cell of a numeric column marks a missing value."""
        mark = text.casefold()
        return mark in MISSING_AMONG_NUMBERS or mark in self.declared

    def is_code(self, values: Floats) -> Flags:
        """Which numbers are declared marks. In single precision 999.9 is a little more."""
        return np.isin(values, [*self.codes, *np.array(self.codes, dtype=np.float32)])

    def declared_cells(self, column: pd.Series) -> Flags:
        """Which cells hold a declared mark."""
        rules = self.for_column(column.name)
        if column.dtype.kind in "iuf" or not rules.missing:
            return column.isin(rules.codes).to_numpy(dtype=bool)
        codes, texts = distinct_texts(column)
        return np.array([*(text.casefold() in rules.declared for text in texts), False])[codes]

    @property
    def share_of_limit(self) -> float:
        """The share of a detection limit that stands for a result below it."""
        return _BELOW_LIMIT[str(self.detection_limit)]

    def number(self, text: str) -> float | None:
        """A cell's value: NaN if it is missing, None if it cannot be read."""
        if self.is_missing(text):
            return math.nan
        if _NUMBER.fullmatch(text):
            return float(text)
        beyond = _BEYOND_LIMIT.fullmatch(text)
        if beyond is None or self.detection_limit is None:
            return None
        if self.detection_limit == "missing":
            return math.nan
        if not _NUMBER.fullmatch(beyond[2]):
            return 0.0 if self.detection_limit == "zero" and beyond[1] in "<≤" else None
        return float(beyond[2]) * (self.share_of_limit if beyond[1] in "<≤" else 1.0)


def is_text(column: pd.Series) -> bool:
    """Whether a column is stored as text or as Python objects."""
    return column.dtype.kind in "OU" and not isinstance(column.dtype, pd.CategoricalDtype)


def distinct_texts(column: pd.Series) -> tuple[Ints, list[str]]:
    """Each cell's position (-1 if null) among the column's distinct texts."""
    codes, distinct = pd.factorize(column)
    return codes, [str(value).strip() for value in distinct.tolist()]


def holds_numbers(column: pd.Series, rules: CellRules) -> bool:
    """Whether a column is a quantity, though perhaps stored as text with stray words in it.

    Whole numbers that are stored as text with nothing to force it, or that are padded with zeros, are codes.
    """
    if not is_text(column):
        return column.dtype.kind in "iuf"
    if pd.api.types.infer_dtype(column) in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        return True
    rules, (codes, texts) = rules.for_column(column.name), distinct_texts(column)
    if all(map(_WHOLE.fullmatch, texts)) or (any(map(_PADDED.fullmatch, texts)) and not is_measured(column)):
        return False
    present = np.array([not rules.is_missing(text) for text in texts])
    numeric = present & [_NUMBER_LIKE.fullmatch(text) is not None and text.count(".") < 2 for text in texts]
    if not present.any():
        return True
    if not any(map(_NUMBER.fullmatch, compress(texts, numeric))):
        first = {text[0] for text in compress(texts, numeric)}
        is_banded = first & set("<≤") and first & set(">≥")  # groups such as "<65" and ">=65"
        return bool(np.all(numeric == present)) and not is_banded
    if np.count_nonzero(present & ~numeric) <= _FEW_MARKS and any(map(_MEASURED.match, compress(texts, numeric))):
        return True
    cells = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
    return bool(2 * cells[numeric].sum() >= cells[present].sum() or 2 * numeric.sum() > present.sum())


def require_one_spelling(column: pd.Series) -> None:
    """Refuse "male" beside "Male", which would be two categories. They are not merged, since AA is not Aa."""
    if is_text(column) and (groups := respelt(text for text in pd.unique(column) if isinstance(text, str))):
        listed = first_few(" and ".join(map(repr, group)) for group in groups)
        raise LagmarkError(
            f"The column '{column.name}' has {listed}. Spell each category in one way. If they are meant to differ, "
            f"say so with read(text=['{column.name}']) or give the column a categorical type."
        )


def is_measured(column: pd.Series) -> bool:
    """Whether a text column has a decimal or a detection limit in it, which no column of codes would."""
    return any(map(_MEASURED.match, distinct_texts(column)[1]))


def beyond_limit(column: pd.Series) -> Flags:
    """Which cells give a result as below or above a limit."""
    codes, texts = distinct_texts(column)
    return np.array([*(_BEYOND_LIMIT.fullmatch(text) is not None for text in texts), False])[codes]


def as_numbers(column: pd.Series, rules: CellRules, places: Places) -> Floats:
    """A column as float64. Text that is neither a number nor declared is refused; `places` names its rows."""
    rules = rules.for_column(column.name)
    if column.dtype.kind in "iufb":
        plain = isinstance(column.dtype, np.dtype)
        values = column.to_numpy(dtype=np.float64) if plain else column.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        codes, texts = distinct_texts(column)
        numbers = [rules.number(text) for text in texts]
        if None in numbers:
            rows = np.flatnonzero(np.array([*(number is None for number in numbers), False])[codes])
            raise StrayTextError(_unreadable(str(column.name), [texts[code] for code in codes[rows]], places(rows[:5])))
        values = np.array([*numbers, np.nan], dtype=np.float64)[codes]
    return np.where(rules.is_code(values), np.nan, values) if rules.codes else values


def _unreadable(name: str, cells: list[str], places: list[str]) -> str:
    shown = ", ".join(f"{cell[:40]!r} in {place}" for cell, place in zip(cells, places, strict=False))
    more = f" and {len(cells) - len(places):,} more" if len(cells) > len(places) else ""
    distinct = list(dict.fromkeys(cells))
    words = [cell for cell in distinct if not _BEYOND_LIMIT.fullmatch(cell)]
    mends = []
    if len(words) < len(distinct):
        mends.append(
            f"State a rule for results beyond a detection limit with detection_limit= ({first_few(_BELOW_LIMIT)}); "
            "only 'zero' and 'missing' apply where the cell gives no limit."
        )
    if any("," in word and _NUMBER_LIKE.fullmatch(word) for word in words):
        mends.append("If a comma is the decimal mark, read the file with lagmark.read(decimal=',').")
    elif any(re.fullmatch(r"\([\d.]+\)|[\d.]+-", word) for word in words):
        mends.append("If these are negative numbers, save them with the minus sign in front.")
    elif words:
        mends.append(
            f"If that means no value, declare it with missing={[word[:40] for word in words[:5]]}. "
            f"If the column holds categories, say so with read(text=['{name}']) or give it a categorical type."
        )
    return f"The column '{name}' should hold numbers but has {shown}{more}. {' '.join(mends)}"
