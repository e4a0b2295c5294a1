"""A better first step from the separate fits, which saves a strong association one pass or more.

Newton's step is linear, so it misses that a log hazard which gains the variance v(t) has its mean hazard raised by
exp(v(t) / 2). Taking that off the baseline leaves about a fifth of the distance that the plain step would.
"""

import numpy as np

from lagmark.arrays import Floats
from lagmark.models.joint.search.associations import Associations
from lagmark.models.joint.search.constraints import Constraints
from lagmark.models.joint.specification.design import Design
from lagmark.numerics.newton import Point, newton_step

_LEAST_GAIN = 2.0  # standard errors of the baseline's level
_MOST_VARIANCE = 1.5  # of the log hazard. Beyond it the step itself is not to be trusted.


def first_step(
    design: Design, constraints: Constraints, associations: Associations, apart: Point
) -> tuple[Floats, float] | None:
    """The free parameters after the step, and its length; None where the plain step is as good."""
    if not apart.finite or design.n_causes > 1:
        return None
    step, events = newton_step(apart), np.count_nonzero(design.cause)
    mean = step.length**2 / events  # The information is the variance of the log hazard's change, summed over events.
    if not (step.concave and 2 * _LEAST_GAIN / np.sqrt(events) < mean < _MOST_VARIANCE):
        return None
    variance = associations.variance_over_time(step.change)
    shift = np.zeros(len(constraints.fixed))
    for stratum, (baseline,) in enumerate(design.baselines):
        basis = np.transpose(baseline.basis(design.probe[0]))
        slots = len(shift) - design.size + design.baseline_slots(stratum, 0)
        shift[slots] = np.linalg.lstsq(basis, variance * (mean / variance.mean() / 2), rcond=1e-6)[0]
    return apart.theta + step.change - shift[constraints.free], step.length
