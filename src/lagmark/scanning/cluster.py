"""Blocks of features on a Dask cluster. Dask is optional, so it is imported only here and only when used."""

import uuid
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import Any

from lagmark.arrays import Floats
from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError
from lagmark.numerics.cores import worker_count
from lagmark.numerics.release import release
from lagmark.scanning.job import Fits, Job

# A block of values is meant to travel inside its task: the scheduler can then rerun it when a worker dies.
_LARGE_TASKS = {"distributed.admin.large-graph-warning-threshold": "1TB"}
_SET_UP_ATTEMPTS = 5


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
    name = f"lagmark-scan-{uuid.uuid4().hex}"
    for address, found in client.run(_release_reader(), on_error="ignore").items():
        _require_same_release(address, found)
    waiting, running = deque(blocks), _distributed().as_completed(loop=client.loop)
    try:
        _hand_out(job, client, name)
        while waiting or not running.is_empty():
            for _ in range(min(len(waiting), _room(client, n_jobs) - running.count())):
                names = waiting.popleft()
                running.add(_submit(client, _task(name, names, cohort.read_features(names))))
            address, found, fits = next(running).result()
            _require_same_release(address, found)  # A worker may have joined since the start.
            yield fits
    finally:
        running.clear()
        with suppress(OSError, ValueError):  # A lost worker or plugin must not hide the results, or the first error.
            client.unregister_worker_plugin(name)


def _hand_out(job: Job, client: Any, name: str) -> None:
    """If a worker dies meanwhile, Dask gives up without waiting for the others, so all are asked again."""
    from lagmark.scanning.worker_plugin import JobPlugin

    plugin = JobPlugin(job)
    for _ in range(_SET_UP_ATTEMPTS - 1):
        with suppress(OSError):
            client.register_plugin(plugin, name=name)
            return
    client.register_plugin(plugin, name=name)


def _release_reader() -> Callable[[], str]:
    """A nested function travels as code, so it runs on a worker whatever lagmark that has."""

    def read() -> str:
        try:
            from lagmark.numerics.release import release
        except ImportError:
            return "an older lagmark or none"
        return f"lagmark {release()}"

    return read


def _require_same_release(address: str, found: str) -> None:
    if found != f"lagmark {release()}":
        raise LagmarkError(
            f"The Dask worker at {address} has {found}, and this is lagmark {release()}, so its numbers could differ. "
            "Install the same version on every worker, and restart them."
        )


def _task(plugin: str, names: Sequence[str], values: Floats) -> Callable[[], tuple[str, str, Fits]]:
    """A task that Dask does not look into: as an argument, a feature's name could pass for a task's key."""
    read_release = _release_reader()
    wanted = read_release()

    def fit() -> tuple[str, str, Fits]:
        from distributed import get_worker

        worker, found = get_worker(), read_release()
        return worker.address, found, worker.plugins[plugin].fit(names, values) if found == wanted else {}

    return fit


def _submit(client: Any, block: Callable[[], object]) -> Any:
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
