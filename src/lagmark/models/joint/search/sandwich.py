"""Variances that do not rest on the markers' models being true, from the subjects' scores."""

from collections.abc import Iterable

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.models.joint.likelihood.evaluation import ByUnit, Likelihood, by_subject
from lagmark.models.joint.search.constraints import Constraints
from lagmark.models.joint.search.marker_side import MarkerSide
from lagmark.numerics.newton import newton_step
from lagmark.records.protocols import design_effect

# The degrees of freedom that the model's own variance counts for, beside those of a sandwich.
_MODEL_DF = 10.0
_CHANCE, _MOST_BY_CHANCE = 2.0, 0.2  # An excess of up to two of its standard errors, and up to a fifth, is let pass.


def influence(side: MarkerSide, units: Iterable[ByUnit], theta: Floats, directions: Floats) -> Floats:
    """Each subject's score times `directions` (parameters, k): with the inverse information, their influence."""
    found = np.zeros((sum(len(part.subject) for part in side.parts), directions.shape[1]))
    for each in units:
        found[each.part.subject] = each.scores @ directions[each.slots]
    for index, mixed in enumerate(side.mixed):
        # The kernel leaves out the regression of what the random effects cannot reach: all samples less its own rows.
        marker, betas, log_sigma = mixed.marker, side.layout.betas(index), side.layout.log_sigma(index)
        q, along_sigma, precision = len(marker.trajectory.random), directions[log_sigma], np.exp(-2 * theta[log_sigma])
        weights = np.column_stack([-theta[betas], directions[betas] - np.outer(theta[betas], along_sigma)])
        weights = np.vstack([weights, np.append(1.0, along_sigma)])  # on (X, y): the residual, then each direction
        samples = (marker.trajectory.design @ np.pad(weights[:-1], ((q, 0), (0, 0)))).T + np.outer(
            weights[-1], marker.standard
        )
        found += precision * marker.trajectory.by_subject(
            np.where(np.isnan(marker.standard), 0.0, samples[1:] * samples[0]).T
        )
        for part, measurements in zip(side.parts, mixed.measurements, strict=True):
            rows = weights.T @ measurements.rows[:, :, q:]
            found[part.subject] -= precision * by_subject((rows[:, :, 1:] * rows[:, :, :1]).sum(axis=1), part)
    return found


def null_design_effect(
    side: MarkerSide, likelihood: Likelihood, constraints: Constraints, tested: Ints, theta: Floats, level: int
) -> float:
    """The variance of the efficient score over its information, at a θ where `tested` are 0."""
    point = likelihood.latest(theta, level) or likelihood(theta, level)
    if not point.finite:
        return np.inf
    step = newton_step(constraints.restricted(point.theta[constraints.free], point))
    places = np.searchsorted(constraints.free, tested)
    model = step.inverse[places][:, places]
    if not (step.concave and np.linalg.eigvalsh(model)[0] > 0):
        return np.inf
    influences = influence(
        side, likelihood.by_unit(theta, level), theta, constraints.embedding @ step.inverse[:, places]
    )
    return design_effect(model, influences.T @ influences, range(len(places)))


def widened(vcov: Floats, places: Ints, influences: Floats) -> Floats:
    """The model's covariance, with the variance at each of `places` raised where its sandwich is the larger.

    A sandwich that rests on few subjects is erratic, and is smallest when an estimate is most wrong. So it is averaged
    with the model's variance by Satterthwaite's degrees of freedom, and never narrows an interval. An excess that
    chance would give is shrunk away, so that a true model costs nothing.
    """
    own, squares = vcov[places][:, places], influences**2
    sandwich = squares.sum(axis=0)
    df = 2 * sandwich**2 / np.maximum(len(squares) * squares.var(axis=0), 1e-300)
    ratio = sandwich / np.maximum(own.diagonal(), 1e-300)
    chance = np.minimum(_CHANCE * np.sqrt(2 / np.maximum(df, 1.0)), _MOST_BY_CHANCE)
    excess = np.maximum(ratio - 1, chance)
    scale = np.sqrt(1 + (excess - chance**2 / excess) * df / (df + _MODEL_DF))
    regression = vcov[:, places] @ np.linalg.pinv(own, hermitian=True)
    return vcov + regression @ (own * (np.outer(scale, scale) - 1)) @ regression.T
