"""Any table that a user may pass, as a pandas frame."""

import csv
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lagmark.errors import LagmarkError, did_you_mean, first_few, known_options
from lagmark.io import h5ad, statistical
from lagmark.io.cells import CellRules, distinct_texts
from lagmark.io.headers import require_distinct
from lagmark.io.names import Names, as_list, code_key
from lagmark.io.options import ReadOptions

_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNREAD = (".rds", ".rda", ".rdata", ".json", ".pkl", ".feather", ".zip", ".bz2", ".xz", ".7z", ".pdf", ".docx")


@known_options
def read(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    where: Mapping[str, Any] | None = None,
    text: str | Sequence[str] = (),
    ids: str | Sequence[str] = (),
    missing: Any = None,
    decimal: str | None = None,
    separator: str | None = None,
    skip: int | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a table from CSV or TSV (gzipped too), a workbook, Parquet, h5ad, SAS, Stata or SPSS.

    Separators, decimal commas, title rows and encodings are recognised; what is ambiguous is refused. A column of
    numbers with other text in it comes back as text, which `Cohort` then asks you to account for.

    Args:
        path: The file, or a folder of Parquet files. Its ending gives the format; an unknown one is read as text.
        sheet: A workbook's sheet, by name or position from 0. Needed if several have data.
        where: The rows to keep, as {column: value or list of values}; None stands for a missing cell.
        text: Columns that hold categories, however much they look like numbers.
        ids: Columns of ids, which keep their spelling (1.10 is not 1.1), if their names do not end in "id".
        missing: Further marks that mean a missing value, such as "NDEF" or -999; or a dict of them by column.
        decimal: The decimal mark, "." or ",", where the file leaves it in doubt.
        separator: The character between fields, if not a comma, semicolon, tab or bar.
        skip: The number of rows above the header, if it is not found.
        encoding: The encoding, if not UTF-8, UTF-16 or Windows-1252.
    """
    rules = CellRules.of(missing)
    columns = tuple(as_list(text)), tuple(as_list(ids))
    options = ReadOptions(sheet, *columns, rules, decimal, separator, skip, encoding, tuple(where or ()))
    file = as_path(path)
    if file is None:
        raise LagmarkError(f"read() takes the path of a file, not a {type(path).__name__}.")
    frame = _read_file(file, options)
    names = Names(frame.columns, str(file))
    rules.require_columns(names)
    for name in options.text:
        column = frame[names.require(name, "text")]
        frame[column.name] = column.astype("category")
    return _rows_where(frame, where, names) if where else frame


def as_path(source: Any) -> Path | None:
    """The file that a source names, or None if it is not a path. A file that is not there is refused."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source).expanduser()
    with reading_errors(path):
        if path.is_dir() and not any(part.suffix.lower() in _PARQUET for part in path.rglob("*")):
            raise LagmarkError("It is a folder, and not one of Parquet files. Name a file in it.")
        if not path.exists():
            beside = [each.name for each in path.parent.iterdir()] if path.parent.is_dir() else []
            raise LagmarkError(f"There is no such file. {did_you_mean(path.name, beside) if beside else ''}".strip())
    return path


def is_parquet(path: Path) -> bool:
    """Whether a path from `as_path` is a Parquet file or folder."""
    return path.suffix.lower() in _PARQUET or path.is_dir()


def is_delimited(path: Path) -> bool:
    """Whether a path from `as_path` is read as text."""
    return not is_parquet(path) and path.suffix.lower() not in (*_UNREAD, *_WORKBOOKS, *statistical.READERS, ".h5ad")


def as_frame(
    source: Any, keys: Sequence[str] = (), rules: CellRules | None = None, has_names: bool = False
) -> pd.DataFrame:
    """A pandas or Polars frame, an Arrow table, AnnData or a path, as a pandas frame with distinct text names.

    `keys` are columns of ids, which a text file must hand over as they are spelt. If the table `has_names`, its
    first column of words names its rows, so that NA there is not missing.
    """
    if isinstance(source, pd.DataFrame):
        return _with_plain_names(source)
    if (path := as_path(source)) is not None:
        return _read_file(path, ReadOptions(keys=tuple(keys), rules=rules or CellRules(), has_names=has_names))
    if h5ad.is_anndata(source):
        return _with_plain_names(h5ad.as_wide_frame(source))
    if hasattr(source, "collect"):  # a Polars LazyFrame
        source = source.collect()
    if hasattr(source, "to_arrow") and hasattr(source, "columns"):  # Polars' own export avoids string views
        source = source.to_arrow()
    if isinstance(source, Mapping) or (hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.Series)):
        try:
            return from_arrow(pa.table(source))
        except (pa.ArrowException, TypeError) as error:
            raise LagmarkError(f"Cannot make a table of this {type(source).__name__}: {error}") from error
    raise LagmarkError(f"Expected a pandas or Polars frame, an Arrow table or a path, not a {type(source).__name__}.")


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """An Arrow table as a pandas frame."""
    require_distinct(table.column_names)
    return _with_plain_names(table.to_pandas(date_as_object=False))


@contextmanager
def reading_errors(path: Path) -> Iterator[None]:
    """Report whatever stops a file from being read, with the file's name."""
    try:
        yield
    except LagmarkError as error:
        raise LagmarkError(f"Cannot read {path}. {error}") from error.__cause__
    except (OSError, EOFError, zlib.error, csv.Error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise LagmarkError(
            f"Cannot read {path}: {cause}. Check that it is whole and of the kind its name says."
        ) from error


def _read_file(path: Path, options: ReadOptions) -> pd.DataFrame:
    suffix = path.suffix.lower()
    with reading_errors(path):
        if is_delimited(path):
            from lagmark.io.delimited import read_delimited

            frame = from_arrow(read_delimited(path, options))
        elif is_parquet(path):
            from lagmark.io.parquet import open_parquet

            options.allow_only((), "Parquet")
            frame = from_arrow(open_parquet(path).read())
        elif suffix in _WORKBOOKS:
            from lagmark.io.workbooks import read_workbook

            frame = from_arrow(read_workbook(path, options))
        elif suffix in statistical.READERS:
            frame = _with_plain_names(statistical.read_statistical(path, options))
        elif suffix == ".h5ad":
            options.allow_only((), "AnnData")
            frame = _with_plain_names(h5ad.as_wide_frame(path))
        else:
            raise LagmarkError(f"lagmark does not read {suffix} files. Unpack or save the table as CSV or Parquet.")
    return _without_declared(frame, options) if options.rules.missing or options.rules.by_column else frame


def _without_declared(frame: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    for name, column in frame.items():
        if not options.is_key(name) and (declared := options.rules.declared_cells(column)).any():
            frame[name] = column.mask(declared)
    return frame


def _with_plain_names(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with any named index as a column, since ids are often kept there."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.copy(deep=False)
        for name in reversed(levels):
            frame.insert(0, name, frame.index.get_level_values(name))
        frame.index = pd.RangeIndex(len(frame))
    labels = frame.columns.tolist()
    names = [str(label).strip() for label in labels]
    require_distinct(names)
    if names != labels:
        frame = frame.copy(deep=False)
        frame.columns = names
    return frame


def _rows_where(frame: pd.DataFrame, where: Mapping[str, Any], names: Names) -> pd.DataFrame:
    keep = np.ones(len(frame), dtype=bool)
    for name, values in where.items():
        codes, texts = distinct_texts(frame[names.require(name, "where")])
        keys = [*map(code_key, texts), ""]
        wanted = {"" if value is None else code_key(value) for value in (as_list(values) or [None])}
        if absent := sorted(wanted - {*keys}):
            raise LagmarkError(
                f"No row of {names.where} has {name} = {first_few(absent)}. {did_you_mean(absent[0], texts)}"
            )
        keep &= np.array([key in wanted for key in keys])[codes]
    if not keep.any():
        raise LagmarkError(f"No row of {names.where} meets all of where={dict(where)}. Drop one of the conditions.")
    return frame[keep].reset_index(drop=True)
