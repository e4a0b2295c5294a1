"""Whether the mean of a marker that is modelled as a line bends over time.

Those who leave early see only the start of such a bend, so their fitted trajectories differ from the others' and
a null marker seems to predict the event. At 5,000 subjects that can make half of all null tests significant.
"""

import numpy as np

from lagmark.models.joint.kernel.rotation import rotate_samples
from lagmark.models.joint.kernel.tables import Measurements
from lagmark.models.joint.measurements import Marker
from lagmark.numerics.collinearity import independent_columns
from lagmark.numerics.distributions import chi_square_p
from lagmark.numerics.lanes import WIDTH, lane_zeros

CLEAR_BEND_P = 1e-6
_MOST_SUBJECTS = 20_000


def bend_p(marker: Marker) -> float:
    """A robust score test for a square and a cube of time.

    It uses only what each subject's own random effects cannot reach, so neither they nor dropout can sway it.
    """
    trajectory = marker.trajectory
    if len(trajectory.shapes) > 2:
        return 1.0  # What a curve leaves over does little harm.
    design, q, p = trajectory.design_with_bends, len(trajectory.random), len(trajectory.fixed)
    count, width = len(trajectory.sample_start) - 1, design.shape[1] + 1
    subjects = np.arange(0, count, -(-count // _MOST_SUBJECTS))
    blocks = -(-len(subjects) // WIDTH)
    out = Measurements(lane_zeros(blocks, q, width), lane_zeros(blocks, 1, width - q, width - q), lane_zeros(blocks, 1))
    rotate_samples(design, marker.standard, trajectory.sample_start, subjects, (0, 0, q), np.empty(width), out)
    lower = np.moveaxis(out.rest[:, 0], -1, 1).reshape(-1, width - q, width - q)
    products = lower + np.tril(lower, -1).transpose(0, 2, 1)  # (subjects, columns, columns) of X, the bends and y
    total = products.sum(axis=0)
    kept = np.array(independent_columns(total[:-1, :-1], floor=1e-10 * out.counts.sum()).kept, dtype=np.int64)
    fixed, tested = kept[kept < p], np.append(kept[kept >= p], width - q - 1)
    if len(tested) == 1:
        return 1.0
    adjusted = np.eye(width - q)[:, tested]
    adjusted[fixed] = -np.linalg.solve(total[np.ix_(fixed, fixed)], total[np.ix_(fixed, tested)])
    scores = products @ adjusted[:, -1] @ adjusted[:, :-1]
    score = scores.sum(axis=0)
    return float(chi_square_p(score @ np.linalg.lstsq(scores.T @ scores, score, rcond=1e-12)[0], len(score)))
