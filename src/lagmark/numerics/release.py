"""Which lagmark this is, exactly: two checkouts can share a version number and differ in their code."""

import hashlib
from pathlib import Path

import lagmark


def _source_digest(package: Path) -> str:
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(package).as_posix() for path in package.rglob("[!.]*.py")):
        digest.update(b"\0".join([name.encode(), *(package / name).read_bytes().splitlines(), b""]))
    return digest.hexdigest()[:16]


# Taken on import, so that a process that outlives an upgrade still names the code that it runs.
SOURCE_DIGEST = _source_digest(Path(lagmark.__file__).parent)


def release() -> str:
    return f"{lagmark.__version__} (source {SOURCE_DIGEST})"
