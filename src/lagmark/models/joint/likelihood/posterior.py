"""What a fit says about each subject's trajectory, from the posterior mean and covariance of ξ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.models.joint.likelihood.evaluation import ByUnit
from lagmark.models.joint.likelihood.layout import Layout
from lagmark.models.joint.likelihood.measurements import Marker
from lagmark.models.joint.specification.design import Design


class Moments(NamedTuple):
    """Of ξ, with a row for each subject."""

    mean: Floats
    covariance: Floats

    @classmethod
    def of(cls, units: Sequence[ByUnit]) -> "Moments":
        count, factors = sum(len(each.mean) for each in units), units[0].mean.shape[1]
        found = cls(np.empty((count, factors)), np.empty((count, factors, factors)))
        for each in units:
            found.mean[each.part.subject], found.covariance[each.part.subject] = each.mean, each.covariance
        return found


def linear_form(
    marker: Marker, index: int, layout: Layout, theta: Floats, shapes: Floats, subject: Ints
) -> tuple[Floats, Floats]:
    """A reading of the trajectory as marginal value (n,) + loadings (n, K) · ξ, in the marker's own units.

    `shapes` (shapes, n) are the trajectory's shapes at some times, or a link's readings of them.
    """
    trajectory = marker.trajectory
    beta = trajectory.fixed_transform @ theta[layout.betas(index)]
    factor = trajectory.random_transform @ layout.factor(theta)[layout.effects(index)]
    marginal = marker.centre * shapes[0] + marker.scale * beta @ trajectory.expand(trajectory.fixed, shapes, subject)
    return marginal, marker.scale * trajectory.expand(trajectory.random, shapes, subject).T @ factor


def moments(loadings: Floats, mean: Floats, covariance: Floats, subject: Ints) -> tuple[Floats, Floats]:
    """The posterior mean and variance of loadings · ξ. `mean` and `covariance` have a row for each subject."""
    used = np.flatnonzero(loadings.any(axis=0))
    loadings, covariance = loadings[:, used], covariance[:, used[:, None], used]
    variance = sum(loadings[:, k] * np.einsum("nj,nj->n", covariance[subject, k], loadings) for k in range(len(used)))
    return np.einsum("nk,nk->n", loadings, mean[:, used][subject]), np.maximum(variance + np.zeros(len(subject)), 0.0)


def link_deviation(
    design: Design, association: int, markers: Sequence[Marker], layout: Layout, theta: Floats, xi: Moments
) -> float:
    """A link's standard deviation within risk sets, pooled over those of the event times at which it is active."""
    column, index, sets = design.associations[association], design.marker_of(association), design.risk_sets
    assert column.link is not None
    shapes, group = sets.readings[column.link][column.component], sets.group
    marginal, loadings = linear_form(markers[index], index, layout, theta, shapes, sets.subject)
    own, variance = moments(loadings, *xi, sets.subject)
    members, value = np.bincount(group), marginal + own
    within = np.bincount(group, (value - (np.bincount(group, value) / members)[group]) ** 2 + variance) / members
    return float(np.sqrt(sets.sizes @ within / max(sets.sizes[within > 0].sum(), 1)))


def latent_values(
    marker: Marker,
    index: int,
    layout: Layout,
    theta: Floats,
    mean: Floats,
    covariance: Floats,
    time: Floats,
    subject: Ints,
) -> tuple[Floats, Floats, Floats]:
    """Each subject's trajectory at these times, the population's, and the posterior standard deviation."""
    marginal, loadings = linear_form(marker, index, layout, theta, marker.trajectory.shapes_at(time, subject), subject)
    deviation, variance = moments(loadings, mean, covariance, subject)
    return marginal + deviation, marginal, np.sqrt(variance)
