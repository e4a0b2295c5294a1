"""How lagmark's Numba code is compiled, cached and announced."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from lagmark.numerics.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Multiplications may fuse with additions, and no more: the lanes' exp relies on the order of rounding.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}


def piece(function: Function) -> Function:
    """Compile a function that only other compiled functions call. It is cached inside its callers."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def lean_piece(function: Function) -> Function:
    """A piece that allocates nothing. It skips reference counting, which is costly for records of many arrays."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, **_OPTIONS)(function))


def inlined_piece(function: Function) -> Function:
    """A lean piece so short that a call would cost more than its work."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False, "forceinline": True}
    return cast(Function, numba.njit(**options, **_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    return _cached(function)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing; see `lean_piece`."""
    return _cached(function, _nrt=False)


def _cached(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS, **options)(function)
    try:
        dispatcher._cache = _OptionalCache(function)
    except RuntimeError:
        _say_once("lagmark: no folder is writable for compiled kernels; set NUMBA_CACHE_DIR to compile only once.")
    return cast(Function, dispatcher)


class _OptionalCache(KernelCache):
    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError as error:
            _say_once(f"lagmark: compiled kernels cannot be kept ({error.strerror}); set NUMBA_CACHE_DIR to keep them.")


@functools.cache
def _say_once(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class _Announcer(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("lagmark."):
            _say_once("lagmark: compiling kernels for this machine. This happens once and takes up to a minute.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
