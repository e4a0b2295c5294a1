"""Putting a run's files in place: all of them or, after any failure, none."""

import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from lagmark.errors import LagmarkError

Writer = Callable[[Path], object]


def replace_files(writers: Mapping[Path, Writer], stale: Iterable[Path]) -> None:
    """Write each file and remove the `stale` ones. Old files leave before new ones arrive, so the two never mix."""
    for path in writers:
        if path.is_dir():
            raise LagmarkError(f"Cannot write {path}: a folder has that name. Move it, or write somewhere else.")
    new = {path: _hidden(path) for path in writers}
    old = {path: _hidden(path) for path in (*writers, *stale) if path.is_file()}
    with ExitStack() as undo:
        for path, write in writers.items():
            undo.callback(new[path].unlink, missing_ok=True)
            try:
                write(new[path])
            except LagmarkError as error:
                raise LagmarkError(str(error).replace(new[path].name, path.name)) from error
        for source, target in (*old.items(), *zip(new.values(), new, strict=True)):
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()
    for path in old.values():
        path.unlink()


def _hidden(path: Path) -> Path:
    """Beside the file, so that a rename moves it, and with the suffix that tells a writer its format."""
    return path.with_name(f".{uuid.uuid4().hex[:12]}-{path.name}")
