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
        loosest = int(errors.argmax())
        unit = np.zeros(len(apart))
        unit[places[loosest]] = 1.0
        for leap in _leaps(side, errors[loosest]):
            change = leap / deviations[loosest] * unit
            yield from (found.theta + change, found.theta - change)


def _leaps(side: MarkerSide, error: float) -> list[float]:
    """How far from its estimate to start an association with this error. Heavier tails make a smaller one suspect."""
    if error > _LOOSE_ASSOCIATION / 5 and any(marker.dominated for marker in side.markers):
        return [_LONGEST_LEAP, _SHORT_LEAP]
    if error > _LOOSE_ASSOCIATION / 2 and any(marker.kurtosis > EXTREME_TAILS for marker in side.markers):
        return [_LONGEST_LEAP]
    return [min(_LEAP * error, _LONGEST_LEAP)] if error > _LOOSE_ASSOCIATION else []
