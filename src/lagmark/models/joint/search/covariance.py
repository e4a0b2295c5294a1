"""How the random effects of several markers are correlated, and where the search for that starts."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from lagmark.arrays import Floats
from lagmark.errors import LagmarkError, UnfitError
from lagmark.models.joint.likelihood.evaluation import Likelihood
from lagmark.models.joint.likelihood.layout import Layout
from lagmark.models.joint.likelihood.timeline import Part
from lagmark.models.joint.search.mixed import MixedFit
from lagmark.models.joint.specification.options import JointOptions
from lagmark.models.joint.specification.trajectory import MAX_PARAMETERS

MOST_EFFECTS_FOR_FULL = 16
MOST_AUTOMATIC_FACTORS = 4
SMALLER_MODELS = "Try covariance='low-rank' or 'independent', (1 | id) for some markers, or fewer markers."
_LEAST_PIVOT = 0.05  # Of σ. A zero on L's diagonal is a stationary point, from which Newton's method would not move.


def starting_markers(mixed: Sequence[MixedFit], parts: Sequence[Part], options: JointOptions) -> tuple[Layout, Floats]:
    """The layout that the options and the data call for, and its parameters from the markers' separate fits."""
    layout = Layout.independent([each.marker.trajectory for each in mixed])
    factor = linalg.block_diag(*(each.layout.factor(each.theta) for each in mixed))
    structure = _structure(mixed, options)
    if structure != "independent":
        layout, factor = _correlate(layout, factor, _standard_effects(mixed, parts), structure, options.rank)
    _check_size(layout, mixed)
    pivots = np.diag_indices(layout.n_effects)
    least = _LEAST_PIVOT * np.repeat([np.exp(each.theta[-1]) for each in mixed], [q for q, _ in layout.sizes])
    factor[pivots] = np.copysign(np.maximum(np.abs(factor[pivots]), least), factor[pivots])
    betas = [each.theta[each.layout.betas(0)] for each in mixed]
    return layout, np.concatenate([*betas, factor[layout.pattern], [each.theta[-1] for each in mixed]])


def structure_name(layout: Layout) -> str:
    q = layout.n_effects
    if layout.n_factors > q:
        return f"correlated within each marker, and across markers through {layout.n_factors - q} shared factor(s)"
    if len(layout.entries) == q * (q + 1) // 2:
        return "freely correlated"
    return "uncorrelated" if len(layout.entries) == q else "independent between markers and between brackets"


def _structure(mixed: Sequence[MixedFit], options: JointOptions) -> str:
    restricted = any(len(each.marker.trajectory.blocks) > 1 for each in mixed)
    if options.covariance == "low-rank" and len(mixed) == 1:
        raise LagmarkError("covariance='low-rank' links several markers, and this model has one.")
    if restricted and options.covariance in ("full", "low-rank"):
        raise LagmarkError(f"covariance={options.covariance!r} conflicts with || or split brackets in markers=.")
    if len(mixed) == 1 or restricted or options.covariance in ("independent", "diagonal"):
        return "independent"
    small = sum(each.layout.n_effects for each in mixed) <= MOST_EFFECTS_FOR_FULL
    return "full" if options.covariance == "auto" and small else options.covariance


def _standard_effects(mixed: Sequence[MixedFit], parts: Sequence[Part]) -> Floats:
    """Each subject's posterior mean of ξ from the separate fits: (subjects, q)."""
    found = [Likelihood(each.layout, parts, each.measurements).by_unit(each.theta, 0) for each in mixed]
    return np.hstack([np.vstack([units.mean for units in marker]) for marker in found])


def _correlate(
    layout: Layout, factor: Floats, effects: Floats, structure: str, rank: int | None
) -> tuple[Layout, Floats]:
    """Start from the correlation of the posterior means, which is the true one shrunk towards 0."""
    q = layout.n_effects
    own = linalg.block_diag(*(np.ones((size, size)) for size, _ in layout.sizes))
    gram = effects.T @ effects / len(effects)
    values, vectors = np.linalg.eigh(gram * own)
    whitening = vectors / np.sqrt(np.maximum(values, 1e-4)) @ vectors.T
    correlation = whitening @ gram @ whitening * (1 - own) + np.eye(q)
    if structure == "full":
        entries = tuple((row, column) for row in range(q) for column in range(row + 1))
        return replace(layout, entries=entries), factor @ np.linalg.cholesky(0.95 * correlation + 0.05 * np.eye(q))
    values, vectors = (part[..., ::-1] for part in np.linalg.eigh(correlation))
    if rank is None:
        # Independent markers leave every eigenvalue below the Marchenko-Pastur edge, give or take a margin.
        beyond_noise = np.count_nonzero(values > 1.05 * (1 + np.sqrt(q / len(effects))) ** 2)
        rank = min(max(int(beyond_noise), structure == "low-rank"), MOST_AUTOMATIC_FACTORS)
    if rank > q // 2:
        raise LagmarkError(f"rank={rank} is too high for {q} random effects. Use covariance='full' or a lower rank.")
    return _with_shared_factors(layout, factor, vectors[:, :rank] * np.sqrt(np.maximum(values[:rank] - 1, 0.01)), own)


def _with_shared_factors(layout: Layout, factor: Floats, loadings: Floats, own: Floats) -> tuple[Layout, Floats]:
    q, rank = loadings.shape
    if not rank:
        return layout, factor
    remainder = np.linalg.cholesky(np.eye(q) - 0.95 * loadings @ loadings.T * own)
    # Rotating the factors changes nothing, so each is pinned by zeros in the rows that lead the earlier ones.
    _, triangle, leading = linalg.qr((factor @ loadings).T, pivoting=True)
    pinned = {(int(leading[earlier]), k) for earlier, k in itertools.combinations(range(rank), 2)}
    added = [(row, q + k) for row in range(q) for k in range(rank) if (row, k) not in pinned]
    shared = triangle.T[np.argsort(leading)]
    return replace(layout, entries=(*layout.entries, *added)), np.hstack([factor @ remainder, shared])


def _check_size(layout: Layout, mixed: Sequence[MixedFit]) -> None:
    if layout.size > MAX_PARAMETERS:
        raise LagmarkError(
            f"The markers' models have {layout.size:,} parameters; the limit is {MAX_PARAMETERS:,}. {SMALLER_MODELS}"
        )
    subjects = max(each.n_subjects for each in mixed)
    if len(mixed) > 1 and len(layout.entries) > subjects:
        raise UnfitError(
            f"The covariance of {layout.n_effects} random effects has {len(layout.entries)} parameters, more than "
            f"the {subjects} subjects with samples. {SMALLER_MODELS}",
            "too_large",
        )
