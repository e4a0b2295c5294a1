"""How many threads to use."""

from numbers import Integral

import joblib

from lagmark.errors import LagmarkError


def check_n_jobs(n_jobs: object) -> None:
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise LagmarkError(f"n_jobs={n_jobs!r} is not a number of workers. Give 1 or more, or -1 for all cores.")


def worker_count(n_jobs: int, available: int) -> int:
    """−1 means all that are available, −2 all but one, and so on."""
    return int(n_jobs) if n_jobs > 0 else max(1, available + 1 + int(n_jobs))


def allocated_cores() -> int:
    """The cores that this process may use, which under a scheduler or in a container are not the machine's."""
    return joblib.cpu_count()
