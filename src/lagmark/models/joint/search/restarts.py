"""Where else to start, if the data leave room for a higher maximum.

Second maxima are of two kinds. With few repeated samples, what is noise at one maximum is the spread of slopes at the
other. And where a few extreme subjects hold an association near 0, the rest may prefer a large one. Both show at the
first maximum as a wide standard error, so a well-determined fit is not searched again.
"""

from collections.abc import Iterator

import numpy as np

from lagmark.arrays import Floats
from lagmark.models.joint.search.associations import Associations
from lagmark.models.joint.search.marker_side import MarkerSide
from lagmark.numerics.newton import Optimum

_LOOSE_ASSOCIATION = 0.5  # Its standard error, as a standard deviation of the log hazard
_EXTREME_TAILS = 20.0  # kurtosis, beyond which most subjects lie within a fraction of that deviation
_LEAP = 2.5  # standard errors
_LONGEST_LEAP = 4.0


def other_starts(side: MarkerSide, associations: Associations, apart: Floats, found: Optimum) -> Iterator[Floats]:
    """In the free parameters, of which the markers' come first. `apart` is the start from the separate fits."""
    for markers in side.other_starts:
        yield np.concatenate([markers, apart[len(markers) :]])
    places, deviations = associations.places, np.sqrt(associations.covariance.diagonal())
    if found.converged and len(places):
        # Given the others, since links that nearly repeat each other are loose without having further maxima.
        precision = np.linalg.pinv(found.step.inverse[places][:, places], hermitian=True).diagonal()
        errors = deviations / np.sqrt(np.maximum(precision, 1e-12))
        extreme = any(marker.kurtosis > _EXTREME_TAILS for marker in side.markers)
        if errors[loosest := int(errors.argmax())] > _LOOSE_ASSOCIATION / (2 if extreme else 1):
            leap = np.zeros(len(apart))
            leap[places[loosest]] = (
                _LONGEST_LEAP if extreme else min(_LEAP * errors[loosest], _LONGEST_LEAP)
            ) / deviations[loosest]
            yield from (found.theta + leap, found.theta - leap)
