"""Reduce each subject's samples, however many, to as many rows as the marker has random effects."""

import math

import numpy as np
from numba import uintp

from lagmark.arrays import Floats, Ints
from lagmark.models.joint.kernel.tables import Measurements
from lagmark.numerics.compiling import kernel, lean_piece
from lagmark.numerics.lanes import WIDTH, Lanes, as_lanes, spread, where_positive


@kernel
def rotate_samples(
    design: Floats,
    response: Floats,
    sample_start: Ints,
    subjects: Ints,
    place: tuple[int, int, int],
    out: Measurements,
    left: Floats,
    scratch: Floats,
) -> None:
    """Givens rotations of the rows (Z, X, y), which are exact for any number of samples and for replicates.

    `design` is (samples, q + p) and `response` is NaN where a sample is not used. Lane k serves `subjects[k]`.
    `place` is the marker, its first random effect and q. What remains of each sample's (X, y) is written to `left`
    (samples, p + 1), which has no rows if that is not wanted. `scratch` is (q + p + 1, W).
    """
    marker, first, q = place
    width, rows = design.shape[1] + 1, as_lanes(out.rows)
    work, places = as_lanes(scratch), np.empty(WIDTH, dtype=np.int64)
    for block in range(len(rows)):
        members = subjects[block * WIDTH : (block + 1) * WIDTH]
        for visit in range(max([sample_start[subject + 1] - sample_start[subject] for subject in members])):
            for k in range(width):
                work[k] = spread(0.0)
            for lane, subject in enumerate(members):
                sample = sample_start[subject] + visit
                places[lane] = -1 if sample >= sample_start[subject + 1] or math.isnan(response[sample]) else sample
                if places[lane] >= 0:
                    for k in range(width - 1):
                        scratch[k, lane] = design[uintp(sample), k]
                    scratch[width - 1, lane] = response[sample]
                    out.counts[block, marker, lane] += 1.0
            for i in range(q):
                _rotate(rows[block, first + i], work, i)
            for lane in range(len(members) if len(left) else 0):
                if places[lane] >= 0:
                    for k in range(width - q):
                        left[uintp(places[lane]), k] = scratch[uintp(q + k), lane]


@lean_piece
def _rotate(kept: Lanes, work: Lanes, pivot: int) -> None:
    """Turn `work` into `kept` until its entry at the pivot is 0."""
    square = kept[pivot] * kept[pivot] + work[pivot] * work[pivot]
    scale = where_positive(square, 1.0 / math.sqrt(square), 0.0)
    cosine, sine = where_positive(square, kept[pivot] * scale, 1.0), work[pivot] * scale
    for k in range(pivot, len(work)):
        kept[k], work[k] = cosine * kept[k] + sine * work[k], cosine * work[k] - sine * kept[k]
