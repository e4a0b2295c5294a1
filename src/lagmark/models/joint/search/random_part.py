"""The random part of a default marker model, chosen for a lag profile.

A straight line holds no information on when things happened. If subjects' courses rise and fall, a lag estimated from
their lines is confidently wrong, so the profile needs each subject's own curve.
"""

import numpy as np

from lagmark.errors import UnfitError
from lagmark.models.joint.likelihood.measurements import Marker
from lagmark.models.joint.search.marker_side import MarkerSide
from lagmark.models.joint.search.mixed import MixedFit, fit_mixed
from lagmark.models.joint.specification.study import Study


def with_best_random_part(study: Study, side: MarkerSide, index: int) -> Study:
    """A line or a spline for one marker, by the BIC of its mixed model alone. The outcome has no say."""
    best, least = study, _bic(side.mixed[index])
    for random in study.random_splines(index):
        try:
            curved = study.with_random_part(index, random)
            marker = Marker.learn(curved.trajectories[index], curved.responses[index])
            bic = _bic(fit_mixed(marker, side.parts, side.threads))
        except UnfitError:  # The samples cannot bear this curve.
            continue
        if bic < least:
            best, least = curved, bic
    return best


def _bic(mixed: MixedFit) -> float:
    return mixed.layout.size * float(np.log(mixed.n_subjects)) - 2 * mixed.loglik
