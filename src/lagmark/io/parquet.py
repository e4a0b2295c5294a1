"""Parquet: one file, or a folder of parts as Spark, Dask and Arrow write a large table."""

import os
from collections import deque
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lagmark.errors import LagmarkError
from lagmark.io.columns import as_keys


def open_parquet(path: Path) -> "ParquetFile | ParquetFolder":
    """The table's schema, ready to read some of its columns from any thread."""
    return ParquetFolder(path) if path.is_dir() else ParquetFile(path)


class ParquetFile:
    """The footer is parsed once, and each thread borrows a reader."""

    def __init__(self, path: Path) -> None:
        reader = pq.ParquetFile(pa.OSFile(os.fsencode(path)))  # Arrow takes a name that is not UTF-8 only as bytes.
        self.schema, self.n_rows = reader.schema_arrow, reader.metadata.num_rows
        self._path, self._metadata, self._idle = path, reader.metadata, deque([reader])

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_idle": deque()}

    def read(self, names: list[str] | None = None) -> pa.Table:
        """All the columns or, on the calling thread alone, these."""
        try:
            reader = self._idle.pop()
        except IndexError:
            reader = pq.ParquetFile(pa.OSFile(os.fsencode(self._path)), metadata=self._metadata)
        table = reader.read(names, use_threads=names is None)
        self._idle.append(reader)
        return table


class ParquetFolder:
    """Subfolders such as site=A give a column."""

    def __init__(self, path: Path) -> None:
        import pyarrow.dataset as ds

        try:
            found = ds.dataset(path, format="parquet", partitioning="hive")
        except UnicodeError as error:
            raise LagmarkError("A Parquet folder and its parts need names in UTF-8. Rename them.") from error
        schemas = [part.physical_schema for part in found.get_fragments()]
        if len({frozenset(schema.names) for schema in schemas}) != 1:
            raise LagmarkError("Its Parquet files are not parts of one table: their columns differ. Name one file.")
        self._partitions = [name for name in found.schema.names if name not in schemas[0].names]
        as_text = pa.schema([(name, pa.string()) for name in self._partitions])  # Arrow would read id=007 as 7.
        self.schema = pa.unify_schemas([*schemas, as_text], promote_options="permissive")
        self._parts = ds.dataset(path, self.schema, "parquet", partitioning=ds.partitioning(as_text, flavor="hive"))
        self.n_rows = self._parts.count_rows()

    def read(self, names: list[str] | None = None) -> pa.Table:
        """All the columns or, on the calling thread alone, these."""
        table = self._parts.to_table(names, use_threads=names is None)
        for place, name in enumerate(table.column_names):
            if name in self._partitions:
                table = table.set_column(place, name, as_keys(table[name]))
        return table
