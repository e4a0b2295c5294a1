"""Whether the mean of a marker that is modelled as a line bends over time.

Those who leave early see only the start of such a bend, so their fitted trajectories differ from the others' and
a null marker seems to predict the event. At 5,000 subjects that can make half of all null tests significant.
"""

import numpy as np

from lagmark.models.joint.likelihood.measurements import Marker, remainder_rows
from lagmark.numerics.collinearity import independent_columns
from lagmark.numerics.distributions import chi_square_p

CLEAR_BEND_P = 1e-6


def bend_p(marker: Marker) -> float:
    """A robust score test for a square and a cube of time.

    It uses only what each subject's own random effects cannot reach, so neither they nor dropout can sway it.
    """
    trajectory = marker.trajectory
    if len(trajectory.shapes) > 2:
        return 1.0  # What a curve leaves over does little harm.
    rows, p = remainder_rows(marker, trajectory.design_with_bends), len(trajectory.fixed)  # X, the bends and y
    total = rows.T @ rows
    kept = np.array(independent_columns(total[:-1, :-1], floor=1e-10 * len(rows)).kept, dtype=np.int64)
    fixed, tested = kept[kept < p], np.append(kept[kept >= p], len(total) - 1)
    if len(tested) == 1:
        return 1.0
    less_fixed = np.eye(len(total))[:, tested]
    less_fixed[fixed] = -np.linalg.solve(total[np.ix_(fixed, fixed)], total[np.ix_(fixed, tested)])
    adjusted = rows @ less_fixed
    scores = trajectory.by_subject(adjusted[:, :-1] * adjusted[:, -1:])
    score = scores.sum(axis=0)
    return float(chi_square_p(score @ np.linalg.lstsq(scores.T @ scores, score, rcond=1e-12)[0], len(score)))
