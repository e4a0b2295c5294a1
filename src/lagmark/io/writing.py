"""Writing tables whole or not at all, with text that stays text in a spreadsheet."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from lagmark.errors import LagmarkError

_FORMULA_STARTS = ("=", "+", "-", "@")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def target_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise LagmarkError(f"Give the path of the file to write, as text or a Path; got {type(path).__name__}.")
    return Path(path).expanduser()


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block finishes."""
    target = target_path(path)
    if not target.name:
        raise LagmarkError(f"'{path}' names no file to write. End it with a file's name.")
    scratch = target.with_name(f".{uuid.uuid4().hex[:12]}-{target.name}")  # same suffix, for writers that read it
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise LagmarkError(f"Cannot write {target}: {error.strerror or error}. Choose another place.") from error


def with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """A named index, such as `term`, is part of a table. Row numbers are not."""
    named = any(name is not None and name not in frame.columns for name in frame.index.names)
    return frame.reset_index() if named else frame


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a frame as .csv, .tsv (either with .gz) or .parquet. A named index becomes the first column.

    In text files, an apostrophe goes before any text that a spreadsheet would evaluate as a formula.
    """
    frame, name = with_index_as_columns(frame), Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in _SEPARATORS and not name.endswith(".parquet"):
        raise LagmarkError(f"Cannot tell the format of {path}. End its name with .csv, .tsv or .parquet.")
    # Arrow takes a name that is not UTF-8 only as bytes.
    with atomic_path(path) as scratch, pa.OSFile(os.fsencode(scratch), "wb") as file:
        if suffix in _SEPARATORS:
            _write_text(frame, file, _SEPARATORS[suffix], name.endswith(".gz"))
        else:
            frame.to_parquet(file, index=False)


def _write_text(frame: pd.DataFrame, file: pa.NativeFile, separator: str, zipped: bool) -> None:
    """Arrow quotes all text, and writes numbers with the fewest digits that read back the same."""
    names = [_defused(str(name)) for name in frame.columns]
    table = pa.Table.from_arrays([_cells(column) for _, column in frame.items()], names)
    with pa.output_stream(file, compression="gzip" if zipped else None) as stream:
        pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(delimiter=separator))


def _cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iufb":
        return pa.array(column, from_pandas=True)
    codes, distinct = pd.factorize(column)
    distinct = distinct.astype(str) if column.dtype.kind == "M" else distinct
    texts = [_defused(value) if isinstance(value, str) else str(value) for value in distinct]
    return pa.array(texts, pa.string()).take(pa.array(codes, mask=codes < 0))


def undefused(cell: str) -> str:
    """A cell of a text file as it was before `write_table` guarded it."""
    return cell[1:] if _defused(cell[1:]) == cell else cell


def _defused(cell: str) -> str:
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r")) else cell
