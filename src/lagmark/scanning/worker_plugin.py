"""What a Dask worker holds for the length of a scan."""

from typing import Any

from distributed import WorkerPlugin
from threadpoolctl import threadpool_limits

from lagmark.scanning.job import Job


class JobPlugin(WorkerPlugin):
    """The scheduler hands the shared arrays once to each worker, also to one that joins or restarts later."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def setup(self, worker: Any) -> None:
        self._limits = threadpool_limits(limits=1, user_api="blas")

    def teardown(self, worker: Any) -> None:
        self._limits.restore_original_limits()
