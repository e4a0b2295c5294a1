"""Finding a column by name, and comparing codes, whatever their letter case and stray spaces."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sized
from functools import cached_property

import numpy as np

from lagmark.errors import LagmarkError, did_you_mean, first_few

MAX_LISTED = 10_000_000
_WHOLE_WITH_DECIMALS = re.compile(r"(-?\d+)\.0+")


def folded(name: object) -> str:
    """A name without its letter case and stray spaces; an underscore counts as a space."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).replace("_", " ").split()).casefold()


def name_key(name: object) -> str:
    """One spelling for a column's name, so that "SampleID", "Sample Id" and "sample_id" meet."""
    return folded(name).replace(" ", "")


def code_key(value: object) -> str:
    """One spelling for a code, so that 1, 1.0, "1" and True meet, as do "Death" and "death"."""
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    text = folded(value).removesuffix(".")
    whole = _WHOLE_WITH_DECIMALS.fullmatch(text)
    return whole[1] if whole else {"true": "1", "false": "0"}.get(text, text)


class Names:
    """The names of a table's columns. An exact match wins; failing that, the only one equal but for case."""

    def __init__(self, names: Iterable[str], where: str) -> None:
        self.names, self.where = list(names), where
        self.exact = set(self.names)

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self.names:
            groups.setdefault(name_key(name), []).append(name)
        return groups

    def __contains__(self, name: object) -> bool:
        return name in self.exact or name_key(name) in self._by_key

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def find(self, name: str) -> str | None:
        """The name as the table spells it, or None."""
        if name in self.exact:
            return name
        matches = self._by_key.get(name_key(name), [])
        if len(matches) > 1:
            raise LagmarkError(f"'{name}' could be {first_few(map(repr, matches))} in {self.where}. Spell it exactly.")
        return matches[0] if matches else None

    def require(self, name: str, option: str | None = None) -> str:
        """The name as the table spells it. `option` is the argument that asked for it."""
        found = self.find(name)
        if found is None:
            mend = f" Name the right one with {option}=." if option else ""
            raise LagmarkError(f"There is no column '{name}' in {self.where}. {did_you_mean(name, self.names)}{mend}")
        return found


def respelt(texts: Iterable[str]) -> list[list[str]]:
    """The groups of distinct texts that differ only in letter case, spaces or a final full stop."""
    groups: dict[str, list[str]] = {}
    for text in texts:
        groups.setdefault(folded(text).removesuffix("."), []).append(text)
    return [group for group in groups.values() if len(group) > 1]


def as_list(value: object) -> list:
    """An option that takes one value or several, as a list."""
    if value is None:
        return []
    if isinstance(value, np.ndarray):
        value = np.atleast_1d(value)
    if not isinstance(value, Iterable) or isinstance(value, str | bytes):
        return [value]
    if isinstance(value, Sized) and len(value) > MAX_LISTED:
        raise LagmarkError(f"An option lists {len(value):,} values; the limit is {MAX_LISTED:,}.")
    return list(value)
