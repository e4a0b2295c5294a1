"""The envelope of a model file: what it is, its format version, and a checksum of its content."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lagmark import __version__
from lagmark.errors import LagmarkError
from lagmark.io import atomic_path
from lagmark.storage.migrations import migrated
from lagmark.storage.schema import check_content

KIND = "lagmark model"
FORMAT_VERSION = 2
MAX_BYTES = 1 << 30
_HEAD = 256  # bytes, within which a model file says what it is
_MEND = "Copy it again, or refit the model and save it."


def write_content(content: dict[str, Any], path: str | os.PathLike[str]) -> Path:
    """The file appears whole or not at all."""
    plain = json.loads(json.dumps(content, default=_plain))
    envelope = {"kind": KIND, "format": FORMAT_VERSION, "written_by": __version__, "sha256": checksum(plain)}
    text = json.dumps(envelope | {"content": plain}, separators=(",", ":")) + "\n"
    if len(text) > MAX_BYTES:
        raise LagmarkError(f"The model would take {len(text):,} bytes; the limit is {MAX_BYTES:,}. Use fewer terms.")
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
    return Path(path).expanduser()


def read_content(path: str | os.PathLike[str]) -> dict[str, Any]:
    """In the current schema, whichever format the file has."""
    envelope = _parsed(path)
    version = envelope.get("format")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise LagmarkError(
            f"{path} was saved by a newer lagmark ({str(envelope.get('written_by'))[:20]!r}) in format {version}; "
            f"this one, {__version__}, reads formats up to {FORMAT_VERSION}. Upgrade lagmark."
        )
    content = envelope.get("content")
    if not (isinstance(version, int) and version > 0 and isinstance(content, dict)) or envelope.get(
        "sha256"
    ) != checksum(content):
        raise damaged(path, "its content does not match its checksum")
    with refusing_malformed(path):
        content = migrated(content, version)
        check_content(content)
    return content


@contextmanager
def refusing_malformed(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, "a part of the model is missing or malformed") from error


def checksum(content: dict[str, Any]) -> str:
    """Of the values, not the bytes, so that new line endings or indentation do no harm."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def damaged(path: str | os.PathLike[str], how: str) -> LagmarkError:
    return LagmarkError(f"The model file {path} is damaged or was edited: {how}. {_MEND}")


def _parsed(path: str | os.PathLike[str]) -> dict[str, Any]:
    raw = _read(path)
    try:
        envelope = json.loads(raw)
    except (ValueError, RecursionError):
        raise LagmarkError(f"The model file {path} is truncated or damaged. {_MEND}") from None
    if not isinstance(envelope, dict) or envelope.get("kind") != KIND:
        raise _foreign(path)
    return envelope


def _foreign(path: str | os.PathLike[str]) -> LagmarkError:
    return LagmarkError(f"{path} is not a lagmark model. Give a file written by fit.save() or by --save.")


def _read(path: str | os.PathLike[str]) -> bytes:
    """A file of another kind is known by its first bytes, however large it is."""
    if not isinstance(path, str | os.PathLike):
        raise LagmarkError(f"load() needs the path of a saved model, not {type(path).__name__}.")
    try:
        with Path(path).expanduser().open("rb") as file:
            head = file.read(_HEAD)
            if KIND.encode() not in head and not f'{{"kind":"{KIND}'.encode().startswith(head):
                raise _foreign(path)
            if (size := os.fstat(file.fileno()).st_size) > MAX_BYTES:
                raise LagmarkError(f"{path} has {size:,} bytes, and a model file has at most {MAX_BYTES:,}. {_MEND}")
            return head + file.read()
    except OSError as error:
        raise LagmarkError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error


def _plain(value: object) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"A model file cannot hold a {type(value).__name__}.")
