"""Features that stay in their file until a block of them is asked for."""

import tempfile
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lagmark.arrays import Floats, Ints
from lagmark.errors import LagmarkError
from lagmark.io import h5ad
from lagmark.io.headers import ROW_NAMES, require_distinct
from lagmark.io.names import Names
from lagmark.io.parquet import open_parquet
from lagmark.io.reading import from_arrow, reading_errors

_PANDAS_INDEX = "__index_level_0__"


class WatchedFile:
    """A file or folder that is read again and again, and so must not change in between."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._state = self._current_state()

    def _current_state(self) -> list[tuple[int, int]]:
        with reading_errors(self.path):
            statuses = [part.stat() for part in (sorted(self.path.rglob("*")) if self.path.is_dir() else [self.path])]
        return [(status.st_size, status.st_mtime_ns) for status in statuses]

    def require_unchanged(self) -> None:
        """Refuse to pair new values with the old sample sheet."""
        if self._current_state() != self._state:
            raise LagmarkError(f"{self.path} has changed since the cohort was made from it. Make the cohort again.")


class ParquetStore:
    """The numeric columns of a Parquet file or folder."""

    def __init__(self, path: Path) -> None:
        self._file = WatchedFile(path)
        with reading_errors(path):
            self._parquet = open_parquet(self._file.path)
            schema = self._parquet.schema
            require_distinct([name.strip() for name in schema.names])
        self._in_file = {name.strip(): name for name in schema.names}
        self.names = [field.name.strip() for field in schema if _is_numeric(field)]

    def _table(self, names: Iterable[str]) -> pa.Table:
        self._file.require_unchanged()
        with reading_errors(self._file.path):
            return self._parquet.read([self._in_file[name] for name in dict.fromkeys(names)])

    def set_aside(self, labels: Sequence[str]) -> pd.DataFrame:
        """Take these columns out of the store, and load them with all those that are not numeric."""
        aside = set(map(Names(self._in_file, str(self._file.path)).find, labels))
        self.names = [name for name in self.names if name not in aside]
        stored = set(self.names)
        names = [name for name in self._in_file if name not in stored]
        if not names:
            return pd.DataFrame(index=range(self._parquet.n_rows))
        # pandas' metadata describes every column of the file, and takes long to parse.
        frame = from_arrow(self._table(names).replace_schema_metadata())
        return frame.rename(columns={_PANDAS_INDEX: ROW_NAMES})

    def read(self, names: Sequence[str], rows: Ints) -> Floats:
        block = np.empty((len(names), len(rows)))
        for first in range(0, len(names), 64):  # a few at a time, so that Arrow's copy stays small
            some = names[first : first + 64]
            table = self._table(some)
            for out, name in zip(block[first:], some, strict=False):
                values = table[self._in_file[name]].cast(pa.float64(), safe=False).to_numpy()
                np.take(values, rows, out=out, mode="clip")
        return block


def _is_numeric(field: pa.Field) -> bool:
    is_number = pa.types.is_floating(field.type) or pa.types.is_integer(field.type) or pa.types.is_decimal(field.type)
    return is_number and field.name != _PANDAS_INDEX


class AnnDataStore:
    """The matrix of an AnnData object, or of an .h5ad file."""

    def __init__(self, source: Any, names: list[str], layer: str | None) -> None:
        self._file = WatchedFile(source) if isinstance(source, Path) else None
        self._source, self._layer, self.names = self._file.path if self._file else source, layer, names
        self._position = {name: position for position, name in enumerate(names)}
        with h5ad.matrix(source, layer) as stored:
            # Taking hold of the matrix itself guards against a later subsetting of the AnnData in place.
            self._held = None if self._file else stored.tocsc() if hasattr(stored, "tocsc") else stored

    def read(self, names: Sequence[str], rows: Ints) -> Floats:
        columns = np.array([self._position[name] for name in names], dtype=np.int64)
        if self._file is None:
            return h5ad.read_columns(self._held, columns).take(rows, axis=1)
        self._file.require_unchanged()
        with h5ad.matrix(self._source, self._layer) as stored:
            return h5ad.read_columns(stored, columns).take(rows, axis=1)


class SpilledStore:
    """A large matrix, written to a temporary file a few samples at a time and read a few features at a time."""

    def __init__(self, names: list[str], tiles: Iterable[Floats]) -> None:
        """Each tile is (features, some samples)."""
        self.names, self._position = names, {name: position for position, name in enumerate(names)}
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the store)
        weakref.finalize(self, self._file.close)
        self._tiles: list[tuple[int, int]] = []
        for tile in tiles:
            self._tiles.append((self._file.tell(), tile.shape[1]))
            self._file.write(np.ascontiguousarray(tile).data)
        self._file.flush()

    def read(self, names: Sequence[str], rows: Ints) -> Floats:
        wanted = [self._position[name] for name in names]
        # Each map is dropped at once, so that the pages read do not stay in memory.
        tiles = [
            np.memmap(self._file, np.float64, "r", offset, (len(self.names), width))[wanted]
            for offset, width in self._tiles
        ]
        return np.asarray(np.hstack(tiles)).take(rows, axis=1)
