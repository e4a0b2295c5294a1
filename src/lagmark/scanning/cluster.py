"""Blocks of features on a Dask cluster. Dask is optional, so it is imported only here and only when used."""

import uuid
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from lagmark.arrays import Floats
from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError
from lagmark.numerics.cores import worker_count
from lagmark.scanning.job import Fits, Job

# A block of values is meant to travel inside its task: the scheduler can then rerun it when a worker dies.
_LARGE_TASKS = {"distributed.admin.large-graph-warning-threshold": "1TB"}


def connect(address: str) -> Any:
    """A Dask client for a scheduler's address, to be used in a `with` statement."""
    client_class = _distributed().Client
    try:
        return client_class(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LagmarkError(
            f"No Dask scheduler answers at '{address}' ({error}). Give its address as tcp://HOST:PORT."
        ) from error


def check_client(executor: object) -> None:
    if not isinstance(executor, _distributed().Client):
        raise LagmarkError(
            f"executor= takes a dask.distributed.Client, not {type(executor).__name__}. "
            "For threads on this machine, leave it out and set n_jobs=."
        )


def fit_on_cluster(
    job: Job, cohort: Cohort, blocks: Sequence[Sequence[str]], n_jobs: int, client: Any
) -> Generator[Fits, None, None]:
    """Each block's fits as they finish. Blocks are read here and sent as workers come free."""
    from lagmark.scanning.worker_plugin import JobPlugin

    name = f"lagmark-scan-{uuid.uuid4().hex}"
    client.register_plugin(JobPlugin(job), name=name)
    waiting, running = deque(blocks), _distributed().as_completed(loop=client.loop)
    try:
        while waiting or not running.is_empty():
            for _ in range(min(len(waiting), _room(client, n_jobs) - running.count())):
                names = waiting.popleft()
                running.add(_submit(client, _Block(name, names, cohort.read_features(names))))
            yield next(running).result()
    finally:
        running.clear()
        with suppress(OSError):  # A lost worker or scheduler must not hide the results, or the first error.
            client.unregister_worker_plugin(name)


@dataclass(frozen=True)
class _Block:
    """A task that Dask does not look into: as an argument, a feature's name could pass for a task's key."""

    plugin: str
    names: Sequence[str]
    values: Floats

    def __call__(self) -> Fits:
        job: Job = _distributed().get_worker().plugins[self.plugin].job
        return job.fit(self.names, self.values)


def _submit(client: Any, block: _Block) -> Any:
    import dask

    with dask.config.set(_LARGE_TASKS):
        return client.submit(block, key=f"lagmark-block-{uuid.uuid4().hex}")


def _room(client: Any, n_jobs: int) -> int:
    """How many blocks may be under way. With all of the cluster, each thread has its next block in transit."""
    threads = max(1, sum(client.nthreads().values()))
    return 2 * threads if n_jobs == -1 else worker_count(n_jobs, threads)


def _distributed() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise LagmarkError("A scan on a cluster needs Dask. Install it with: pip install 'lagmark[dask]'") from error
    return distributed
