"""A folder of finished fits, from which a scan that was stopped resumes.

`scan.json` says which scan the folder belongs to, with every default resolved. Each `fits-*.json` holds some features'
fits and a hash of that identity. Every file appears whole or not at all, and none is rewritten.
"""

import json
import os
import time
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lagmark import __version__
from lagmark.cohort.fingerprints import content_hash
from lagmark.errors import LagmarkError
from lagmark.io.writing import atomic_path
from lagmark.records.protocols import FeatureFit
from lagmark.scanning.job import Fits

FORMAT = 2
SECONDS_BETWEEN_WRITES = 1.0
MANIFEST = "scan.json"
START_AGAIN = "Give checkpoint= another folder, or delete this one to start again."

# A file of fits names its columns. One that does not has these.
_COLUMNS = ("status", "note", "estimate", "std_error", "sd", "chisq", "df", "n_samples", "n_subjects", "n_events")
_OLDER_ROWS = (
    "Rows that the checkpoint held in format 1 keep their numbers. Their sd is that of all subjects, and not of those "
    "at risk, so compare features per unit or by p-value."
)

Manifest = dict[str, Any]


class OtherScanError(LagmarkError):
    """The checkpoint is sound, but this scan cannot go on from it."""

    def __init__(self, folder: Path, reason: str) -> None:
        super().__init__(f"The checkpoint {folder} {reason} lagmark.load() gives its finished rows. {START_AGAIN}")

    @classmethod
    def differing_in(cls, folder: Path, differences: list[str]) -> "OtherScanError":
        return cls(folder, f"comes from another scan: it differs in its {' and '.join(differences)}.")


class Checkpoint:
    """`identity` holds all that decides the fits, in plain values.

    `check_format_1` refuses a manifest of that format unless it is of the same scan.
    """

    def __init__(
        self, folder: str | os.PathLike[str], identity: Manifest, check_format_1: Callable[[Path, Manifest], None]
    ) -> None:
        self._folder = Path(folder).expanduser()
        self._unwritten: Fits = {}
        self._next_write = 0.0
        if self._folder.is_file():
            raise LagmarkError(f"checkpoint= takes a folder, and {self._folder} is a file. Give another path.")
        identity = json.loads(_as_json(identity))
        if not (self._folder / MANIFEST).exists():
            stamped = {"format version": str(FORMAT), **identity, "written by": f"lagmark {__version__}"}
            _write(self._folder / MANIFEST, stamped)
        self._manifest = read_manifest(self._folder)
        if self._manifest["format version"] == "1":
            check_format_1(self._folder, self._manifest)
        elif differences := [what for what, value in identity.items() if self._manifest.get(what) != value]:
            raise OtherScanError.differing_in(self._folder, differences)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the resumed table should know."""
        older = self._manifest["format version"] == "1" and self._manifest["model"] == "joint"
        return (_OLDER_ROWS,) * older

    def finished(self) -> Fits:
        """The fits of earlier runs."""
        return read_fits(self._folder, self._manifest)

    def add(self, fits: Fits) -> None:
        self._unwritten |= fits
        if time.monotonic() >= self._next_write:
            self.flush()

    def flush(self) -> None:
        if self._unwritten:
            rows = {name: [_as_row(fit) for fit in fits] for name, fits in self._unwritten.items()}
            part = {"key": _key(self._manifest), "columns": _COLUMNS, "fits": rows}
            _write(self._folder / f"fits-{uuid.uuid4().hex}.json", part)
            self._unwritten, self._next_write = {}, time.monotonic() + SECONDS_BETWEEN_WRITES


def read_manifest(folder: Path) -> Manifest:
    manifest = _read(folder / MANIFEST, START_AGAIN)
    if manifest.get("format version") not in [str(version + 1) for version in range(FORMAT)]:
        raise LagmarkError(
            f"The checkpoint {folder} has format version {str(manifest.get('format version'))[:20]}, and lagmark "
            f"{__version__} reads those up to {FORMAT}. Upgrade lagmark."
        )
    return manifest


def read_fits(folder: Path, manifest: Manifest) -> Fits:
    fits: Fits = {}
    mend = "Delete that file; its features will be fitted again."
    for path in sorted(folder.glob("fits-*.json")):
        part = _read(path, mend)
        if part.get("key") != _key(manifest):
            raise LagmarkError(f"The checkpoint file {path} comes from another scan. {START_AGAIN}")
        try:
            columns = part.get("columns", _COLUMNS)
            for name, rows in part["fits"].items():
                fits[name] = [FeatureFit(**dict(zip(columns, row, strict=True))) for row in rows]
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise LagmarkError(f"The checkpoint file {path} is damaged. {mend}") from error
    return fits


def _key(manifest: Manifest) -> str:
    return content_hash(item for item in manifest.items() if item[0] != "written by")


def _as_row(fit: FeatureFit) -> list[Any]:
    return [getattr(fit, name) for name in _COLUMNS]


def _as_json(content: Mapping[str, Any]) -> str:
    """JSON keeps every bit of a float."""
    return json.dumps(content, default=lambda number: number.item())


def _write(path: Path, content: Mapping[str, Any]) -> None:
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write(_as_json(content))
        file.flush()
        os.fsync(file.fileno())


def _read(path: Path, mend: str) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise LagmarkError(f"The checkpoint file {path} cannot be read ({error}). {mend}") from error
