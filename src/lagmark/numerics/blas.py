"""Holding BLAS to one thread. Its idle threads spin, and take the cores from lagmark's own."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found.
from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so only the main thread sets it: others could not undo it in turn."""
    in_charge = threading.current_thread() is threading.main_thread()
    with _controller().limit(limits=1, user_api="blas") if in_charge else nullcontext():
        yield
