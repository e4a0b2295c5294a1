"""Compiled kernels on disk, in the folder that Numba chooses.

Numba's own cache watches only a kernel's file, and misses a change to a function or a constant that the kernel takes
from another. It also writes its index before the code, so a full disk leaves a new key that points at old code. Here a
file is named by all that its code depends on, and starts with a checksum.
"""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize

from lagmark.numerics.release import release

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source = release(), self._impl.locator.get_source_stamp()
        self._cache_file = _KernelFiles(Path(self.cache_path), f"{function.__module__}.{function.__name__}", source)


class _KernelFiles:
    """A file for each of Numba's keys, which hold the argument types, the CPU's name and its features."""

    def __init__(self, folder: Path, kernel: str, source: object) -> None:
        self._folder, self._kernel, self._current = folder, kernel, f"{kernel}-{_short_hash(source)}"

    def load(self, key: object) -> Any:
        """None, so that Numba compiles, unless the file is there and whole."""
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return pickle.loads(code) if hashlib.sha256(code).digest() == checksum else None

    def save(self, key: object, compiled: Any) -> None:
        for path in self._folder.glob(f"{self._kernel}-*.nbc"):
            if not path.name.startswith(self._current):
                path.unlink(missing_ok=True)
        code, scratch = serialize.dumps(compiled), self._folder / f"{uuid.uuid4().hex}.tmp"
        try:
            scratch.write_bytes(hashlib.sha256(code).digest() + code)
            scratch.replace(self._path(key))
        finally:
            scratch.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        compiler = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
        return self._folder / f"{self._current}-{_short_hash((key, compiler))}.nbc"


def _short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
