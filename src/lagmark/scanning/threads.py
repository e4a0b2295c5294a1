"""Blocks of features on the cores of this machine."""

import math
import os
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from numbers import Integral
from pathlib import Path

from threadpoolctl import threadpool_limits

from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError
from lagmark.scanning.job import Fits, Job

_CONTAINER_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def fit_on_threads(
    job: Job, cohort: Cohort, blocks: Sequence[Sequence[str]], n_jobs: int
) -> Generator[Fits, None, None]:
    """Each block's fits as they finish. A thread reads its own block, so memory holds one block a thread."""

    def fit(names: Sequence[str]) -> Fits:
        return job.fit(names, cohort.read_features(names))

    workers = worker_count(n_jobs, allocated_cores())
    # Threads of BLAS inside ours would fight for the same cores, and would change the order of its sums.
    with threadpool_limits(limits=1, user_api="blas"):
        if workers == 1:
            yield from map(fit, blocks)
            return
        pool = ThreadPoolExecutor(workers, thread_name_prefix="lagmark-scan")
        try:
            for finished in as_completed([pool.submit(fit, names) for names in blocks]):
                yield finished.result()
        finally:
            pool.shutdown(cancel_futures=True)


def check_n_jobs(n_jobs: object) -> None:
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise LagmarkError(f"n_jobs={n_jobs!r} is not a number of workers. Give 1 or more, or -1 for all cores.")


def worker_count(n_jobs: int, available: int) -> int:
    """−1 means all that are available, −2 all but one, and so on."""
    return int(n_jobs) if n_jobs > 0 else max(1, available + 1 + int(n_jobs))


def allocated_cores() -> int:
    """The cores that this process may use, which under a scheduler or in a container are not the machine's."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["SLURM_CPUS_PER_TASK"]))
    with suppress(OSError, ValueError):  # An unlimited quota reads "max".
        quota, period = map(int, _CONTAINER_QUOTA.read_text().split())
        limits.append(math.ceil(quota / period))
    return max(1, min(limits))
