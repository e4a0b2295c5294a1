"""Blocks of features on the cores of this machine."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from lagmark.cohort import Cohort
from lagmark.numerics.blas import one_blas_thread
from lagmark.numerics.cores import allocated_cores, worker_count
from lagmark.scanning.job import Fits, Job


def fit_on_threads(
    job: Job, cohort: Cohort, blocks: Sequence[Sequence[str]], n_jobs: int
) -> Generator[Fits, None, None]:
    """Each block's fits as they finish. A thread reads its own block, so memory holds one block a thread."""

    def fit(names: Sequence[str]) -> Fits:
        return job.fit(names, cohort.read_features(names))

    workers = worker_count(n_jobs, allocated_cores())
    with one_blas_thread():
        if workers == 1:
            yield from map(fit, blocks)
            return
        pool = ThreadPoolExecutor(workers, thread_name_prefix="lagmark-scan")
        try:
            for finished in as_completed([pool.submit(fit, names) for names in blocks]):
                yield finished.result()
        finally:
            pool.shutdown(cancel_futures=True)
