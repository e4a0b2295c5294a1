"""What a Dask worker holds for the length of a scan."""

import pickle
from collections.abc import Sequence
from functools import cached_property

from distributed import WorkerPlugin
from distributed.protocol.pickle import dumps

from lagmark.arrays import Floats
from lagmark.numerics.blas import one_blas_thread
from lagmark.scanning.job import Fits, Job


class JobPlugin(WorkerPlugin):
    """The scheduler hands the shared arrays once to each worker, also to one that joins or restarts later."""

    def __init__(self, job: Job) -> None:
        self._pickled = dumps(job)  # It is opened only once the worker's release of lagmark has been checked.

    @cached_property
    def _job(self) -> Job:
        return pickle.loads(self._pickled)

    @one_blas_thread()
    def fit(self, names: Sequence[str], values: Floats) -> Fits:
        return self._job.fit(names, values)
