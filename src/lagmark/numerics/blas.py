"""Holding BLAS to one thread. Its idle threads spin and take the cores from other work, and its sums change order."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found.
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Any number of threads may be inside at once. The earlier limit returns when the last one leaves.

    Some builds of BLAS have one limit for the process and others one for each thread, so both are set.
    """
    with _PROCESS_LIMIT, _limit():
        yield


def _limit() -> AbstractContextManager[object]:
    return _controller().limit(limits=1, user_api="blas")


class _ProcessLimit:
    """threadpoolctl lets only the thread that set a process's limit lift it, so a thread is kept for that."""

    def __init__(self) -> None:
        self._lock, self._holders = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                _controller()  # Any failure to find BLAS belongs in the caller's thread.
                held, self._released = threading.Event(), threading.Event()
                self._keeper = threading.Thread(target=self._keep, args=(held, self._released), daemon=True)
                self._keeper.start()
                try:
                    held.wait()
                except KeyboardInterrupt:
                    self._released.set()
                    raise
            self._holders += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._released.set()
                self._keeper.join()

    @staticmethod
    def _keep(held: threading.Event, released: threading.Event) -> None:
        with _limit():
            held.set()
            released.wait()


_PROCESS_LIMIT = _ProcessLimit()
