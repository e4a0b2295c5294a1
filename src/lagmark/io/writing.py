"""Writing tables whole or not at all, with text that stays text in a spreadsheet."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from lagmark.errors import LagmarkError

_FORMULA_STARTS = ("=", "+", "-", "@")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block finishes."""
    target = Path(path).expanduser()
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


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a frame as .csv, .tsv (either with .gz) or .parquet. A named index becomes the first column.

    In text files, an apostrophe goes before any text that a spreadsheet would evaluate as a formula.
    """
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in _SEPARATORS and not name.endswith(".parquet"):
        raise LagmarkError(f"Cannot tell the format of {path}. End its name with .csv, .tsv or .parquet.")
    with atomic_path(path) as scratch:
        if suffix in _SEPARATORS:
            # With CRLF as the terminator, the writer quotes a cell that holds either character.
            _as_plain_text(frame).to_csv(scratch, sep=_SEPARATORS[suffix], index=False, lineterminator="\r\n")
        else:
            frame.to_parquet(scratch, index=False)


def _as_plain_text(frame: pd.DataFrame) -> pd.DataFrame:
    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            safe.isetitem(position, frame.iloc[:, position].astype(object).map(_defused))
    return safe.set_axis([_defused(name) for name in frame.columns], axis="columns")


def undefused(cell: str) -> str:
    """A cell of a text file as it was before `write_table` guarded it."""
    return cell[1:] if _defused(cell[1:]) == cell else cell


def _defused(cell: object) -> object:
    if isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r"))):
        return f"'{cell}"
    return cell
