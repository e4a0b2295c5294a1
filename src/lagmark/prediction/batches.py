"""Handing subjects to a model: as they were at their landmarks, a few at a time, on every core."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort import Cohort
from lagmark.numerics.blas import one_blas_thread
from lagmark.numerics.cores import allocated_cores
from lagmark.records.forecast import Forecaster, Paths, Risks, Windows

_MOST_THREADS = 8  # Each holds a batch in memory.


def known_by(cohort: Cohort, landmark: Floats, tolerance: float) -> Cohort:
    """The cohort as it was at each subject's landmark: no later result, and no outcome."""
    known = cohort.keep_samples(cohort.samples.available <= landmark[cohort.samples.subject] + tolerance)
    known = known.with_outcome(exit=np.full(cohort.n_subjects, np.inf), cause=np.zeros_like(cohort.cause))
    known.tolerance = tolerance
    return known


def in_batches(
    forecaster: Forecaster,
    forecast: Callable[[Cohort, Windows], Risks | Paths],
    cohort: Cohort,
    windows: Windows,
    usable: Flags,
) -> Iterator[tuple[Ints, Risks | Paths]]:
    """Each batch's subjects and their forecasts. The batches do not depend on the number of cores."""

    @one_blas_thread()
    def one(batch: Ints) -> tuple[Ints, Risks | Paths]:
        with np.errstate(all="ignore"):  # What overflows gets NaN and a note.
            return batch, forecast(cohort.take(batch), replace(windows, landmark=windows.landmark[batch]))

    chosen = np.flatnonzero(usable)
    if not len(chosen):
        return
    size = forecaster.batch_size(cohort.take(chosen[:1]), replace(windows, landmark=windows.landmark[chosen]))
    first, *others = (chosen[start : start + size] for start in range(0, len(chosen), size))
    yield one(first)  # It fills the caches that the threads then share.
    if others:
        with ThreadPoolExecutor(min(allocated_cores(), _MOST_THREADS)) as pool:
            yield from pool.map(one, others)
