"""What a run prints and writes. Nothing is written until all of it has been computed."""

import json
import math
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lagmark.cli.analysis import describe, identity, input_files, read_analysis, recorded_files, write_analysis
from lagmark.cli.exits import Exit, OverwriteError, tell
from lagmark.cli.parameters import Settings
from lagmark.cli.replacing import Writer, replace_files
from lagmark.errors import LagmarkError, first_few

if TYPE_CHECKING:
    import pandas as pd

_TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")
_FILE_SUFFIXES = (*_TABLE_SUFFIXES, ".html", ".xlsx", ".json", ".txt")


class Run:
    """One run of a command. `writes` names the files that it always writes, the record of the analysis last.

    If the only other file is a table, `out` may name that table in place of a folder.
    """

    def __init__(
        self,
        command: str,
        settings: Settings,
        writes: tuple[str, ...],
        out: Path | None = None,
        overwrite: bool = False,
        as_json: bool = False,
        quiet: bool = False,
    ) -> None:
        self.command, self.settings, self.writes = command, settings, writes
        self.folder, self.overwrite, self.as_json, self.quiet = out, overwrite, as_json, quiet
        self.exit_code = Exit.OK
        self.repeats = False  # Whether the folder holds the results of this very analysis.
        self.superseded: list[Path] = []  # Folders to remove once the results are in place.
        self._table_file = ""
        self._texts: list[str] = []
        self._content: Settings = {}
        self._writers: dict[Path, Writer] = {}
        self._names: list[str] = []  # The files that belong to the folder, which a saved model does not.
        if out is not None and out.name.lower().endswith(_TABLE_SUFFIXES) and len(writes) == 2:
            self.folder, self._table_file = out.parent, out.name
        elif out is not None and (out.is_file() or out.name.lower().endswith(_FILE_SUFFIXES)):
            table = ", or a .csv, .tsv or .parquet file" * (len(writes) == 2)
            raise LagmarkError(f"--out takes a folder{table}, and {out} names another kind of file.")

    @cached_property
    def analysis(self) -> Settings:
        assert self.folder is not None
        return describe(self.command, self.settings, self.folder)

    def path(self, name: str) -> Path:
        assert self.folder is not None
        if not self._table_file:
            return self.folder / name
        own = {self.writes[0]: self._table_file, self.writes[-1]: f"{self._table_file}.toml"}
        return self.folder / own.get(name, f"{self._table_file.partition('.')[0]}-{name}")

    def check_destination(self, resumes: bool) -> None:
        """Refuse before the work, and not after it, where results would be lost."""
        if self.folder is None:
            return
        record = self.path(self.writes[-1])
        self.repeats = resumes and record.is_file() and identity(read_analysis(record)) == identity(self.analysis)
        self.protect(map(self.path, self.writes))

    def protect(self, paths: Iterable[Path]) -> None:
        paths = list(paths)
        for path in paths:
            nearest = next(folder for folder in path.absolute().parents if folder.exists())
            if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
                raise LagmarkError(f"Cannot write {path}: {nearest} is not a folder that can be written to.")
        existing = [path for path in paths if path.exists()]
        inputs = input_files(self.settings).values()
        for path in existing:
            if any(map(path.samefile, inputs)):
                raise OverwriteError(f"{path} is an input of this run, so it is not replaced. Write somewhere else.")
        if existing and not (self.overwrite or self.repeats):
            raise OverwriteError(
                f"Earlier results are in the way: {first_few(existing)}. Write somewhere else, or add --overwrite."
            )

    def progress(self, message: str) -> None:
        if not self.quiet:
            tell(message)

    def show(self, text: object) -> None:
        self._texts.append(str(text))

    def facts(self, **facts: Any) -> None:
        """Entries of the --json output."""
        self._content |= facts

    def table(self, name: str, frame: "pd.DataFrame", in_json: bool = True) -> None:
        """A table for the folder, as `name`.csv, and for the --json output."""
        from lagmark.io import write_table

        if in_json:
            self._content[name] = frame
        self.file(f"{name}.csv", lambda path: write_table(frame, path))

    def figure(self, name: str, draw: Callable[[], Any]) -> None:
        """A picture for the folder, as `name`.png. It is drawn only if there is a folder."""
        from lagmark.io import atomic_path

        def write(path: Path) -> None:
            with atomic_path(path) as scratch:
                figure.savefig(scratch, dpi=150)

        if self.folder is not None:
            figure = draw()
            self.file(f"{name}.png", write)

    def file(self, name: str, write: Writer) -> None:
        if self.folder is not None:
            self._writers[self.path(name)] = write
            self._names.append(self.path(name).name)

    def file_at(self, path: Path, write: Writer) -> None:
        if path.resolve() in map(Path.resolve, self._writers):
            raise LagmarkError(f"This run writes {path} already. Choose another name.")
        self._writers[path] = write

    def finish(self) -> int:
        self.file(self.writes[-1], lambda path: write_analysis(self.analysis, self._names, path))
        self.protect(self._writers)
        if not self.as_json:
            with suppress(BrokenPipeError):  # A reader such as `head` must not cost the files.
                click.echo("\n\n".join(self._texts))
        replace_files(self._writers, self._stale())
        for folder in self.superseded:
            shutil.rmtree(folder)
        if self.as_json:
            print_json({"command": self.command, **self._content, "files": list(self._writers)})
        if self._writers:
            self.progress(f"wrote {first_few(self._writers, 20)}")
        return int(self.exit_code)

    def _stale(self) -> list[Path]:
        """An earlier run's files, which would pass for this one's. This run's inputs stay."""
        if self.folder is None or not self.overwrite:
            return []
        names = {*recorded_files(self.path(self.writes[-1])), *(self.path(name).name for name in self.writes)}
        kept = {path.resolve() for path in (*self._writers, *input_files(self.settings).values())}
        return [self.folder / name for name in sorted(names) if (self.folder / name).resolve() not in kept]


def print_json(content: Settings) -> None:
    click.echo(json.dumps(_plain(content), allow_nan=False, default=str))


def _plain(value: Any) -> Any:
    """Values that JSON can hold. A table is a list of rows, and a number that is not finite is null."""
    if hasattr(value, "columns"):
        from lagmark.io.writing import with_index_as_columns

        frame = with_index_as_columns(value)
        value = frame.astype(object).where(frame.notna(), None).to_dict("records")
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
