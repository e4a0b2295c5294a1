"""Running a scan: what is left to fit goes to the workers in blocks, and what comes back is kept."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from lagmark.cohort import Cohort
from lagmark.scanning.checkpoint import Checkpoint
from lagmark.scanning.cluster import fit_on_cluster
from lagmark.scanning.job import Fits, Job
from lagmark.scanning.progress import progress_display
from lagmark.scanning.threads import fit_on_threads


def run_scan(
    job: Job,
    cohort: Cohort,
    features: Sequence[str],
    *,
    n_jobs: int,
    client: Any,
    checkpoint: Checkpoint | None,
    progress: bool,
) -> Fits:
    """Every feature's fits, in the order of `features`."""
    fits = checkpoint.finished() if checkpoint else {}
    left, size = [name for name in features if name not in fits], job.scanner.block_size
    blocks = [left[first : first + size] for first in range(0, len(left), size)]
    if client is None:
        finished = fit_on_threads(job, cohort, blocks, n_jobs)
    else:
        finished = fit_on_cluster(job, cohort, blocks, n_jobs, client)
    try:
        with closing(finished), progress_display(len(fits), len(features), progress) as advance:
            for block in finished:
                fits |= block
                if checkpoint:
                    checkpoint.add(block)
                advance(len(block))
    finally:
        if checkpoint:
            checkpoint.flush()
    return {name: fits[name] for name in features}
