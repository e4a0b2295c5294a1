"""Each marker's mixed model on its own: the start of a joint fit, and the test that there is anything to join."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lagmark.arrays import Floats
from lagmark.models.joint.kernel.tables import Measurements
from lagmark.models.joint.likelihood.evaluation import Likelihood
from lagmark.models.joint.likelihood.layout import Layout
from lagmark.models.joint.likelihood.measurements import Marker, measure
from lagmark.models.joint.likelihood.timeline import Part
from lagmark.models.joint.search.constraints import Constraints
from lagmark.models.joint.search.curvature import bend_p
from lagmark.models.joint.search.moments import NO_NOISE, require_noise, starting_values
from lagmark.models.joint.search.subject_variance import require_levels, require_slopes
from lagmark.numerics.newton import Optimum, Point, maximise

_FEW_SPARE = 0.25  # The share of samples beyond those that each subject's own random effects can fit
_LOOSE_NOISE = 0.05  # The standard error of log σ
_SPIKY = 10.0  # kurtosis. In simulations of early spikes, second maxima began at about 17.
_MOST_NOISE = -0.2  # log σ of a standardised marker
_HIGHER = 0.01


@dataclass(frozen=True, eq=False)
class MixedFit:
    """On the standardised marker. `measurements` follow the parts.

    `others` are θ with much more and much less noise, if the samples hardly tell it from the spread of slopes, and
    the lower maxima of a marker whose spikes may be either.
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
    left = np.zeros((len(marker.standard), layout.n_betas + 1))
    measurements = [measure([marker], part, left) for part in parts]
    remainder = left.T @ left
    counts = np.concatenate([each.counts.ravel() for each in measurements])
    n_samples = int(counts.sum())
    start, plain_loglik = starting_values(marker, layout, measurements, remainder, counts)
    likelihood = Likelihood(layout, parts, measurements, threads=threads, remainders=[remainder])
    found, others = maximise_mixed(likelihood, start), []
    require_noise(marker, np.exp(2 * found.theta[-1]))
    spare = np.maximum(counts - layout.n_effects, 0).sum()
    loose = spare < _FEW_SPARE * n_samples and not 0 < found.step.inverse[-1, -1] < _LOOSE_NOISE**2
    if layout.n_effects > 1 and (loose or marker.kurtosis > _SPIKY):
        starts = _other_noise(likelihood, found.theta, remainder, spare)
        rivals = [maximise_mixed(likelihood, theta) for theta in starts]
        rivals = [each for each in rivals if each.converged and np.exp(2 * each.theta[-1]) > NO_NOISE]
        others = starts if loose else [each.theta for each in rivals if each.peak < found.peak - _HIGHER]
        best = max(rivals, key=lambda each: each.peak, default=found)
        if best.peak > found.peak + _HIGHER:
            found, others = best, [*others, found.theta]
    if screens:
        require_levels(marker, 2 * (found.peak - plain_loglik), len(layout.entries), start[layout.betas(0)])
    if screens and needs_change and not marker.trajectory.random[0].picks:
        parallel = _parallel(likelihood, start).peak
        require_slopes(marker, 2 * (found.peak - parallel), len(layout.entries) - 1)
    sizes = n_samples, int(np.count_nonzero(counts))
    return MixedFit(marker, layout, measurements, remainder, found.theta, found.peak, *sizes, others)


def maximise_mixed(likelihood: Callable[[Floats], Point], start: Floats) -> Optimum:
    return maximise(likelihood, likelihood(start), tolerance=0.02, max_iter=200, max_change=2.0)


def _other_noise(likelihood: Likelihood, theta: Floats, remainder: Floats, spare: float) -> list[Floats]:
    """The best θ with log σ held much higher and much lower.

    Higher is at least what parallel lines leave, and lower at most the scatter about each subject's own curve.
    """
    layout, (rows, columns) = likelihood.layout, likelihood.layout.pattern
    slopes, pivot = np.flatnonzero(rows > 0) + layout.n_betas, (rows == columns)[rows > 0]
    beta, _, rank, _ = np.linalg.lstsq(remainder[:-1, :-1], remainder[:-1, -1], rcond=1e-9)
    scatter = (remainder[-1, -1] - remainder[-1, :-1] @ beta) / (spare - rank) if spare > rank else 0.0
    noisy, wide = theta.copy(), theta.copy()
    noisy[slopes], wide[slopes[pivot]] = 0.05 * pivot, np.hypot(theta[slopes[pivot]], np.exp(theta[-1]))
    noisy[-1] = min(max(theta[-1] + 1.0, _parallel(likelihood, theta).theta[-1]), _MOST_NOISE)
    wide[-1] = min(theta[-1] - 1.5, 0.5 * np.log(scatter) if scatter > NO_NOISE else np.inf)
    found = []
    for start in (noisy, wide):
        held = Constraints.of(np.arange(len(start) - 1), np.append(np.zeros(len(start) - 1), start[-1]), [])
        found.append(held.full(maximise_mixed(held.restrict(likelihood), start[:-1]).theta))
    return found


def _parallel(likelihood: Likelihood, start: Floats) -> Optimum:
    """The maximum with the first random effect alone, which is L's first entry."""
    layout = likelihood.layout
    free = np.append(np.arange(layout.n_betas + 1), layout.log_sigma(0))
    return maximise_mixed(Constraints.of(free, np.zeros(layout.size), []).restrict(likelihood), start[free])
