"""Feature values, handed out in blocks wherever they are kept."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from lagmark.arrays import Floats, Ints

CELLS_IN_A_BLOCK = 1 << 22


class FeatureStore(Protocol):
    """Named features measured on the rows of a sample sheet."""

    names: list[str]

    def read(self, names: Sequence[str], rows: Ints) -> Floats:
        """A new C-contiguous float64 array (len(names), len(rows)), NaN where missing. Safe to call from threads."""


class ArrayStore:
    """Features in memory, as the rows of an array (features, samples)."""

    def __init__(self, names: Sequence[str], values: Floats) -> None:
        self.names, self._values = list(names), values
        self._position = {name: position for position, name in enumerate(self.names)}

    def read(self, names: Sequence[str], rows: Ints) -> Floats:
        if len(rows) < len(names):  # a matrix's samples
            return self._values[np.ix_(np.array([self._position[name] for name in names]), rows)]
        block = np.empty((len(names), len(rows)))
        for out, name in zip(block, names, strict=True):
            out[:] = self._values[self._position[name]][rows]
        return block


def in_blocks(names: Sequence[str], n_samples: int) -> Iterator[Sequence[str]]:
    """The names in runs whose values take a few tens of megabytes."""
    size = max(1, CELLS_IN_A_BLOCK // max(n_samples, 1))
    return (names[first : first + size] for first in range(0, len(names), size))


class OverlaidStore:
    """A block of features known only at `rows` of a sheet, which hides any of the same names `beneath` it."""

    def __init__(self, block: ArrayStore, rows: Ints, sheet_length: int, beneath: FeatureStore | None) -> None:
        self._block, self._beneath, self._own = block, beneath, frozenset(block.names)
        self.names = list(dict.fromkeys([*block.names, *beneath.names])) if beneath else block.names
        self._place = np.zeros(sheet_length, dtype=np.int64)
        self._place[rows] = np.arange(len(rows))

    def read(self, names: Sequence[str], rows: Ints) -> Floats:
        if self._beneath is None or self._own.issuperset(names):
            return self._block.read(names, self._place[rows])
        return np.concatenate([(self if name in self._own else self._beneath).read([name], rows) for name in names])


class LongStore:
    """Features as a list of (feature, row, value), which stays small when most samples have few of them."""

    def __init__(self, names: list[str], feature: Ints, row: Ints, value: Floats, sheet_length: int) -> None:
        order = np.argsort(feature, kind="stable")
        bounds = np.searchsorted(feature[order], np.arange(len(names) + 1))
        self.names, self._row, self._value, self._sheet_length = names, row[order], value[order], sheet_length
        self._span = {name: slice(*bounds[position : position + 2]) for position, name in enumerate(names)}

    def read(self, names: Sequence[str], rows: Ints) -> Floats:
        block = np.empty((len(names), len(rows)))
        for out, name in zip(block, names, strict=True):
            column = np.full(self._sheet_length, np.nan)
            column[self._row[self._span[name]]] = self._value[self._span[name]]
            out[:] = column[rows]
        return block


class RowsOfStore:
    """A store seen through a choice of its rows."""

    def __init__(self, store: FeatureStore, rows: Ints) -> None:
        self.names, self._store, self._rows = store.names, store, rows

    def read(self, names: Sequence[str], rows: Ints) -> Floats:
        return self._store.read(names, self._rows[rows])
