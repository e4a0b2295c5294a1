"""An analysis as a TOML file: a command, its options and, where a run wrote it, versions and hashes of the inputs."""

import hashlib
import json
import os
import platform
import tomllib
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes

import click

from lagmark import __version__
from lagmark.cli.data_options import FILES
from lagmark.cli.parameters import Settings
from lagmark.errors import LagmarkError, did_you_mean

LARGEST_FILE = 16 * 2**20
_LIBRARIES = ("numpy", "scipy", "pandas", "pyarrow", "numba")
_ENCODED = "file:"  # TOML holds only UTF-8, so any other name is percent-encoded, as in a URL.


def describe(command: str, settings: Settings, folder: Path) -> Settings:
    """The analysis to be stored in `folder`. Its paths are relative to that folder, so the two can move together."""
    stored = {name: _stored(value, folder) for name, value in settings.items()}
    versions = {"lagmark": __version__, "python": platform.python_version()}
    versions |= {library: metadata.version(library) for library in _LIBRARIES}
    hashes = {name: _sha256(path) for name, path in input_files(settings).items()}
    return {"command": command, **stored, "provenance": {"versions": versions, "sha256": hashes}}


def input_files(settings: Settings) -> dict[str, Path]:
    """The files that the settings name, by option. A pipe cannot be read twice, so it is not among them."""
    named = {name: value for name, value in settings.items() if not isinstance(value, tuple)}
    for name in settings.keys() - named.keys():
        named |= {f"{name}_{place}": item for place, item in enumerate(settings[name], start=1)}
    return {name: path for name, path in named.items() if isinstance(path, Path) and _is_input(name, path)}


def _is_input(name: str, path: Path) -> bool:
    return path.is_file() or (name in FILES and path.is_dir())


def identity(analysis: Settings) -> str:
    """A short hash of the command, its options and its inputs' contents."""
    content = analysis | {"provenance": _table(_table(analysis, "provenance"), "sha256")}
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:16]


def write_analysis(analysis: Settings, files: list[str], path: Path) -> None:
    """`files` names the results beside it, which a later run with --overwrite removes."""
    import tomli_w

    from lagmark.io import atomic_path

    provenance = analysis["provenance"] | {"files": list(map(_path_as_text, files))}
    text = tomli_w.dumps(analysis | {"provenance": provenance})
    with atomic_path(path) as scratch:
        scratch.write_text(f"# To repeat: lagmark run THIS_FILE --out DIR\n{text}", "utf-8", "backslashreplace")


def recorded_files(path: Path) -> list[str]:
    """The names of the results that a run wrote beside this record. A record cannot name a file elsewhere."""
    try:
        files = _table(read_analysis(path), "provenance").get("files", [])
    except (LagmarkError, OSError):
        return []
    return [name for name in map(_text_as_path, _as_typed(files)) if name == Path(name).name]


def read_analysis(path: Path) -> Settings:
    if path.stat().st_size > LARGEST_FILE:
        raise LagmarkError(f"{path} is over {LARGEST_FILE // 2**20} MB, too large for an analysis file.")
    try:
        analysis = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise LagmarkError(f"{path} is not TOML in UTF-8: {error}.") from error
    return {key.replace("-", "_").lower(): value for key, value in analysis.items()}


def as_defaults(analysis: Settings, command: click.Command, path: Path) -> Settings:
    """The analysis's options as if they had been typed, by parameter name."""
    parameters = {key_of(parameter): parameter for parameter in command.params}
    defaults = {}
    for key, value in analysis.items():
        if key in ("command", "provenance"):
            continue
        if key not in parameters:
            raise LagmarkError(f"{path}: {command.name} has no option '{key}'. {did_you_mean(key, parameters)}")
        parameter, texts = parameters[key], _as_typed(value)
        if isinstance(parameter.type, click.Path):
            texts = [str(path.parent / Path(_text_as_path(text)).expanduser()) for text in texts]
        many = parameter.multiple or parameter.nargs != 1
        if not texts or (len(texts) > 1 and not many):
            raise LagmarkError(f"{path}: '{key}' takes {'at least ' * many}one value, and has {len(texts)}.")
        defaults[str(parameter.name)] = texts if many else texts[0]
    return defaults


def changes_since(analysis: Settings, settings: Settings) -> list[str]:
    """How the inputs and lagmark's version differ from those that a run recorded."""
    hashes, versions = (_table(_table(analysis, "provenance"), name) for name in ("sha256", "versions"))
    inputs = {name: path for name, path in input_files(settings).items() if name in hashes}
    changes = [f"{path} is not the file that it used" for name, path in inputs.items() if _sha256(path) != hashes[name]]
    if versions.get("lagmark", __version__) != __version__:
        changes.append(f"it used lagmark {versions['lagmark']}, and this is {__version__}")
    return changes


def key_of(parameter: click.Parameter) -> str:
    """A parameter's name in a file: --time-unit is time_unit."""
    return parameter.opts[0].lstrip("-").replace("-", "_")


def _table(parent: Settings, name: str) -> Settings:
    return parent[name] if isinstance(parent.get(name), dict) else {}


def _as_typed(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [f"{name}={text}" for name, values in value.items() for text in _as_typed(values)]
    return [str(item) for item in (value if isinstance(value, list) else [value])]


def _stored(value: Any, folder: Path) -> Any:
    if isinstance(value, Path):
        file, base = value.resolve(), folder.resolve()
        return _path_as_text(Path(os.path.relpath(file, base) if file.anchor == base.anchor else file).as_posix())
    return [_stored(item, folder) for item in value] if isinstance(value, tuple) else value


def _path_as_text(path: str) -> str:
    return path if path.isprintable() and not path.startswith(_ENCODED) else _ENCODED + quote(os.fsencode(path))


def _text_as_path(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text.removeprefix(_ENCODED))) if text.startswith(_ENCODED) else text


def _sha256(path: Path) -> str:
    if path.is_dir():  # Its parts' names may hold values, as site=A does.
        parts = [(part.relative_to(path).as_posix(), _sha256(part)) for part in sorted(path.glob("*"))]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
