"""Where else to start, if the data leave room for a higher maximum.

Second maxima are of two kinds. With few repeated samples or with spikes, what is noise at one maximum is the spread of
slopes at the other. And where a few extreme subjects hold an association near 0, the rest may prefer a large one. Both
show as a wide standard error or as extreme tails, and no other fit is searched again.
"""

from collections.abc import Iterator

import numpy as np

from lagmark.arrays import Floats
from lagmark.models.joint.likelihood.measurements import EXTREME_TAILS
from lagmark.models.joint.search.associations import Associations
from lagmark.models.joint.search.marker_side import MarkerSide
from lagmark.numerics.newton import Optimum

_LOOSE_ASSOCIATION = 0.5  # Its standard error, as a standard deviation of the log hazard
_LEAP = 2.5  # standard errors
_SHORT_LEAP, _LONGEST_LEAP = 1.5, 4.0  # standard deviations of the log hazard


def other_starts(side: MarkerSide, associations: Associations, apart: Floats, found: Optimum) -> Iterator[Floats]:
    """In the free parameters, of which the markers' come first. `apart` is the start from the separate fits."""
    for markers in side.other_starts:
        yield np.concatenate([markers, apart[len(markers) :]])
    places, deviations = associations.places, np.sqrt(associations.covariance.diagonal())
    if found.converged and len(places):
        # Given the others, since links that nearly repeat each other are loose without having further maxima.
        precision = np.linalg.pinv(found.step.inverse[places][:, places], hermitian=True).diagonal()
        errors = deviations / np.sqrt(np.maximum(precision, 1e-12))
        extreme = any(marker.kurtosis > EXTREME_TAILS for marker in side.markers)
        loosest, dominated = int(errors.argmax()), any(marker.dominated for marker in side.markers)
        if errors[loosest] > _LOOSE_ASSOCIATION / (5 if dominated else 2 if extreme else 1):
            leaps = [_LONGEST_LEAP if extreme else min(_LEAP * errors[loosest], _LONGEST_LEAP)]
            unit = np.eye(len(apart))[places[loosest]] / deviations[loosest]
            for leap in leaps + [_SHORT_LEAP] * dominated:
                yield from (found.theta + leap * unit, found.theta - leap * unit)
