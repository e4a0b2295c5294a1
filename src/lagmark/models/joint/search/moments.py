"""Where the search for a mixed model's maximum starts: least squares, and moments of its residuals."""

from collections.abc import Sequence

import numpy as np

from lagmark.arrays import Floats
from lagmark.errors import UnfitError
from lagmark.models.joint.kernel.tables import Measurements
from lagmark.models.joint.likelihood.layout import Layout
from lagmark.models.joint.likelihood.measurements import Marker

NO_NOISE = 1e-14  # σ² of a standardised marker
_LEAST_START = 0.02  # An eigenvalue of D, on that scale


def require_noise(marker: Marker, variance: float) -> None:
    if variance < NO_NOISE:
        raise UnfitError(
            f"{marker.trajectory.name} lies exactly on each subject's own curve, so it has no measurement error and "
            "a joint model has no maximum. Use it as a covariate, through observed(), or in a Cox model.",
            "no_measurement_error",
        )


def starting_values(
    marker: Marker, layout: Layout, measurements: Sequence[Measurements], within: Floats, counts: Floats
) -> tuple[Floats, float]:
    """Least squares, with the noise from the scatter about subjects' own curves; and its likelihood."""
    (q, p), n_samples = layout.sizes[0], counts.sum()
    rows = [np.moveaxis(each.rows[:, :, q:], 2, 0).reshape(p + 1, -1) for each in measurements]
    total = within + sum(each @ each.T for each in rows)
    beta = np.linalg.lstsq(total[:p, :p], total[:p, p], rcond=1e-12)[0]
    residual = np.append(-beta, 1.0)
    variance, freedom = residual @ total @ residual / n_samples, np.maximum(counts - q, 0).sum()
    noise = residual @ within @ residual / freedom if freedom else variance / 2
    require_noise(marker, min(noise, variance))
    noise = min(noise, 0.9 * variance)
    factor = _moment_factor(layout, measurements, residual, noise)
    theta = np.concatenate([beta, factor[layout.pattern], [0.5 * np.log(noise)]])
    return theta, float(-0.5 * n_samples * (np.log(2 * np.pi * variance) + 1))


def _moment_factor(layout: Layout, measurements: Sequence[Measurements], residual: Floats, noise: float) -> Floats:
    """L by least squares on E[r r′] = Z D Z′ + σ² I, for the rotated rows. No variance starts near 0."""
    q = layout.n_effects
    z, r = (
        np.concatenate(each, axis=-1)
        for each in zip(
            *((_by_row(m.rows[:, :, :q]), _by_row(residual @ m.rows[:, :, q:])) for m in measurements), strict=True
        )
    )
    gram, pulled = np.einsum("kin,kjn->ijn", z, z), np.einsum("kin,kn->in", z, r)
    weight = 1 / (noise + np.einsum("iin->n", gram)) ** 2
    flat = gram.reshape(q * q, -1)
    normal = ((flat * weight) @ flat.T).reshape(q, q, q, q).transpose(0, 2, 1, 3).reshape(q * q, q * q)
    target = ((pulled * weight) @ pulled.T).ravel() - noise * flat @ weight
    correlated = np.zeros((q, q))
    correlated[layout.pattern] = correlated.T[layout.pattern] = 1.0
    values, vectors = np.linalg.eigh(np.linalg.lstsq(normal, target, rcond=1e-8)[0].reshape(q, q) * correlated)
    return np.linalg.cholesky((vectors * np.maximum(values, _LEAST_START) @ vectors.T) * correlated)


def _by_row(lanes: Floats) -> Floats:
    """(blocks, ..., W) to (..., subjects)."""
    return np.moveaxis(lanes, 0, -2).reshape(*lanes.shape[1:-1], -1)
