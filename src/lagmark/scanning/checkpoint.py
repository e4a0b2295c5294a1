"""A folder of finished fits, from which a scan that was stopped resumes.

`scan.json` says which scan the folder belongs to. Each `fits-*.json` holds some features' fits and repeats that
identity. Every file appears whole or not at all, and none is rewritten.
"""

import json
import os
import time
import uuid
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from lagmark import __version__
from lagmark.cohort.fingerprints import content_hash
from lagmark.errors import LagmarkError
from lagmark.io.writing import atomic_path
from lagmark.records.protocols import FeatureFit
from lagmark.scanning.job import Fits

FORMAT = 1
SECONDS_BETWEEN_WRITES = 1.0

_FIELDS = [field.name for field in fields(FeatureFit)]
_MEND = "Give checkpoint= another folder, or delete this one to start again."


class Checkpoint:
    """`identity` maps each thing that decides the fits, such as "data" or "formula", to its text or hash."""

    def __init__(self, folder: str | os.PathLike[str], identity: Mapping[str, str]) -> None:
        self._folder = Path(folder).expanduser()
        self._identity = {"format version": str(FORMAT), **identity}
        self._key = content_hash(self._identity.items())
        self._unwritten: Fits = {}
        self._next_write = 0.0
        self._claim()

    def finished(self) -> Fits:
        """The fits of earlier runs."""
        fits: Fits = {}
        for path in sorted(self._folder.glob("fits-*.json")):
            part = _read(path, "Delete that file; its features will be fitted again.")
            if part.get("key") != self._key:
                raise LagmarkError(f"The checkpoint file {path} comes from another scan. {_MEND}")
            fits |= {name: [FeatureFit(*row) for row in rows] for name, rows in part["fits"].items()}
        return fits

    def add(self, fits: Fits) -> None:
        self._unwritten |= fits
        if time.monotonic() >= self._next_write:
            self.flush()

    def flush(self) -> None:
        if self._unwritten:
            rows = {name: [_as_row(fit) for fit in fits] for name, fits in self._unwritten.items()}
            _write(self._folder / f"fits-{uuid.uuid4().hex}.json", {"key": self._key, "fits": rows})
            self._unwritten, self._next_write = {}, time.monotonic() + SECONDS_BETWEEN_WRITES

    def _claim(self) -> None:
        if self._folder.is_file():
            raise LagmarkError(f"checkpoint= takes a folder, and {self._folder} is a file. Give another path.")
        manifest = self._folder / "scan.json"
        if not manifest.exists():
            _write(manifest, self._identity | {"written by": f"lagmark {__version__}"})
        stored = _read(manifest, _MEND)
        if differences := [what for what, value in self._identity.items() if stored.get(what) != value]:
            raise LagmarkError(
                f"The checkpoint {self._folder} comes from another scan: it differs in its "
                f"{' and '.join(differences)}. {_MEND}"
            )


def _as_row(fit: FeatureFit) -> list[Any]:
    return [getattr(fit, name) for name in _FIELDS]


def _write(path: Path, content: Mapping[str, Any]) -> None:
    """JSON keeps every bit of a float."""
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write(json.dumps(content, default=lambda number: number.item()))
        file.flush()
        os.fsync(file.fileno())


def _read(path: Path, mend: str) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise LagmarkError(f"The checkpoint file {path} cannot be read ({error}). {mend}") from error
