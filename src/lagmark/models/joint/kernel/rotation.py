"""Reduce each subject's samples, however many, to as many rows as the marker has random effects."""

import math

import numpy as np
from numba import uintp

from lagmark.arrays import Floats, Ints
from lagmark.models.joint.kernel.tables import Measurements
from lagmark.numerics.compiling import kernel
from lagmark.numerics.lanes import WIDTH


@kernel
def rotate_samples(
    design: Floats,
    response: Floats,
    sample_start: Ints,
    subjects: Ints,
    place: tuple[int, int, int],
    out: Measurements,
    left: Floats,
) -> None:
    """Givens rotations of the rows (Z, X, y), which are exact for any number of samples and for replicates.

    `design` is (samples, q + p) and `response` is NaN where a sample is not used. Lane k serves `subjects[k]`.
    `place` is the marker, its first random effect and q. What remains of each sample's row is written to `left`
    (samples, q + p + 1), which may have a single row if that is not wanted.
    """
    marker, first, q = place
    width = design.shape[1] + 1
    kept = np.empty((q, width))
    for unit in range(len(subjects)):
        block, lane, count = unit // WIDTH, unit % WIDTH, 0
        kept.fill(0.0)
        for sample in range(sample_start[subjects[unit]], sample_start[subjects[unit] + 1]):
            if math.isnan(response[sample]):
                continue
            work = left[min(sample, len(left) - 1)]
            for k in range(width - 1):
                work[k] = design[sample, k]
            work[width - 1] = response[sample]
            for i in range(q):
                square = kept[i, i] * kept[i, i] + work[i] * work[i]
                if square > 0.0:
                    scale = 1.0 / math.sqrt(square)
                    cosine, sine = kept[i, i] * scale, work[i] * scale
                    for k in range(uintp(i), uintp(width)):
                        kept[i, k], work[k] = cosine * kept[i, k] + sine * work[k], cosine * work[k] - sine * kept[i, k]
            count += 1
        for i in range(q):
            for k in range(width):
                out.rows[block, first + i, k, lane] = kept[i, k]
        out.counts[block, marker, lane] = count
