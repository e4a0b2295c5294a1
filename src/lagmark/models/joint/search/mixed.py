"""Each marker's mixed model on its own: the start of a joint fit, and the test that there is anything to join."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lagmark.arrays import Floats
from lagmark.errors import UnfitError
from lagmark.models.joint.kernel.tables import Measurements
from lagmark.models.joint.likelihood.evaluation import Likelihood
from lagmark.models.joint.likelihood.layout import Layout
from lagmark.models.joint.likelihood.measurements import Marker, measure
from lagmark.models.joint.likelihood.timeline import Part
from lagmark.models.joint.search.constraints import Constraints
from lagmark.models.joint.search.curvature import bend_p
from lagmark.models.joint.search.subject_variance import require_levels, require_slopes
from lagmark.numerics.newton import Optimum, Point, maximise

_FEW_SPARE = 0.25  # The share of samples beyond those that each subject's own random effects can fit
_LOOSE_NOISE = 0.05  # The standard error of log σ
_NOISE_SHIFTS = (1.0, -1.5)  # in log σ
_MOST_NOISE = -0.2  # log σ of a standardised marker
_HIGHER = 0.01
_LEAST_START = 0.02  # An eigenvalue of D, for a standardised marker
_NO_NOISE = 1e-14  # σ² of a standardised marker


@dataclass(frozen=True, eq=False)
class MixedFit:
    """On the standardised marker. `measurements` follow the parts.

    `others` are θ with much more and much less noise, if the samples hardly tell it from the spread of slopes.
    """

    marker: Marker
    layout: Layout
    measurements: list[Measurements]
    remainder: Floats
    theta: Floats
    loglik: float
    n_samples: int
    n_subjects: int
    others: list[Floats]

    @cached_property
    def bend_p(self) -> float:
        return bend_p(self.marker)


def fit_mixed(
    marker: Marker, parts: Sequence[Part], threads: int, needs_change: bool = False, screens: bool = False
) -> MixedFit:
    """If it `screens`, subjects must differ: in level and, if a link reads only that (`needs_change`), in slope."""
    layout = Layout.independent([marker.trajectory])
    left = np.zeros((len(marker.standard), sum(layout.sizes[0]) + 1))
    measurements = [measure([marker], part, left) for part in parts]
    remainder = (left.T @ left)[layout.n_effects :, layout.n_effects :]
    counts = np.concatenate([each.counts.ravel() for each in measurements])
    n_samples = int(counts.sum())
    start, plain_loglik = _starting_values(marker, layout, measurements, remainder, counts)
    likelihood = Likelihood(layout, parts, measurements, threads=threads, remainders=[remainder])
    found, others = maximise_mixed(likelihood, start), []
    _require_noise(marker, np.exp(2 * found.theta[-1]))
    spare = np.maximum(counts - layout.n_effects, 0).sum() / n_samples
    if layout.n_effects > 1 and spare < _FEW_SPARE and not 0 < found.step.inverse[-1, -1] < _LOOSE_NOISE**2:
        others = [_with_noise_moved(likelihood, found.theta, shift) for shift in _NOISE_SHIFTS]
        rivals = [maximise_mixed(likelihood, theta) for theta in others]
        rivals = [each for each in rivals if each.converged and np.exp(2 * each.theta[-1]) > _NO_NOISE]
        best = max(rivals, key=lambda each: each.peak, default=found)
        if best.peak > found.peak + _HIGHER:
            found, others = best, [*others, found.theta]
    if screens:
        require_levels(marker, 2 * (found.peak - plain_loglik), len(layout.entries), start[layout.betas(0)])
    if screens and needs_change and not marker.trajectory.random[0].picks:
        parallel = _parallel_loglik(likelihood, start)
        require_slopes(marker, 2 * (found.peak - parallel), len(layout.entries) - 1)
    sizes = n_samples, int(np.count_nonzero(counts))
    return MixedFit(marker, layout, measurements, remainder, found.theta, found.peak, *sizes, others)


def maximise_mixed(likelihood: Callable[[Floats], Point], start: Floats) -> Optimum:
    return maximise(likelihood, likelihood(start), tolerance=0.02, max_iter=200, max_change=2.0)


def _require_noise(marker: Marker, variance: float) -> None:
    if variance < _NO_NOISE:
        raise UnfitError(
            f"{marker.trajectory.name} lies exactly on each subject's own curve, so it has no measurement error and "
            "a joint model has no maximum. Use it as a covariate, through observed(), or in a Cox model.",
            "no_measurement_error",
        )


def _with_noise_moved(likelihood: Likelihood, theta: Floats, shift: float) -> Floats:
    """The best θ with log σ held elsewhere, sought from narrow slopes if that is higher and from wide ones if lower."""
    layout, start, held = likelihood.layout, theta.copy(), np.zeros(len(theta))
    rows, columns = layout.pattern
    slopes, held[-1] = np.flatnonzero(rows > 0) + layout.n_betas, min(theta[-1] + shift, _MOST_NOISE)
    pivot = (rows == columns)[rows > 0]
    start[slopes] = (
        0.05 * pivot if shift > 0 else np.where(pivot, np.hypot(start[slopes], np.exp(theta[-1])), start[slopes])
    )
    constraints = Constraints.of(np.arange(len(theta) - 1), held, [])
    return constraints.full(maximise_mixed(constraints.restrict(likelihood), start[:-1]).theta)


def _parallel_loglik(likelihood: Likelihood, start: Floats) -> float:
    """The maximum with a random intercept alone, which is L's first entry."""
    layout = likelihood.layout
    free = np.append(np.arange(layout.n_betas + 1), layout.log_sigma(0))
    return maximise_mixed(Constraints.of(free, np.zeros(layout.size), []).restrict(likelihood), start[free]).peak


def _starting_values(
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
    _require_noise(marker, min(noise, variance))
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
