"""Each marker's mixed model on its own: the start of a joint fit, and the test that there is anything to join."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lagmark.arrays import Floats
from lagmark.errors import UnfitError
from lagmark.models.joint.kernel.tables import Measurements
from lagmark.models.joint.layout import Layout
from lagmark.models.joint.likelihood import Likelihood
from lagmark.models.joint.measurements import Marker, measure
from lagmark.models.joint.timeline import Part
from lagmark.numerics.distributions import chi_square_p
from lagmark.numerics.newton import Optimum, maximise

SUBJECT_VARIANCE_P = 1e-3


@dataclass(frozen=True, eq=False)
class MixedFit:
    """On the standardised marker. `measurements` follow the parts."""

    marker: Marker
    layout: Layout
    measurements: list[Measurements]
    theta: Floats
    loglik: float
    n_samples: int
    n_subjects: int


def fit_mixed(marker: Marker, parts: Sequence[Part], threads: int) -> MixedFit:
    layout = Layout.independent([marker.trajectory])
    measurements = [measure([marker], part) for part in parts]
    sampled = sum(part.sign > 0 for part in parts)
    counts = np.concatenate([each.counts.ravel() for each in measurements[:sampled]])
    n_samples = int(counts.sum())
    start, plain_loglik = _starting_values(marker, layout, measurements[:sampled], counts)
    found = maximise_mixed(Likelihood(layout, parts[:sampled], measurements, threads=threads), start)
    _require_subject_variance(marker, 2 * (found.peak - plain_loglik), len(layout.entries))
    return MixedFit(marker, layout, measurements, found.theta, found.peak, n_samples, int(np.count_nonzero(counts)))


def maximise_mixed(likelihood: Likelihood, start: Floats) -> Optimum:
    return maximise(likelihood, likelihood(start), tolerance=0.02, max_iter=200, max_change=2.0)


def _starting_values(
    marker: Marker, layout: Layout, measurements: Sequence[Measurements], counts: Floats
) -> tuple[Floats, float]:
    """Least squares, with its variance shared out by the scatter about subjects' own curves; and its likelihood."""
    (q, p), n_samples = layout.sizes[0], counts.sum()
    within = sum(each.rest[:, 0].sum(axis=(0, 3)) for each in measurements)
    within = within + np.tril(within, -1).T
    rows = [each.rows[:, :, q:] for each in measurements]
    total = within + sum(np.einsum("bqiw,bqjw->ij", each, each) for each in rows)
    beta = np.linalg.lstsq(total[:p, :p], total[:p, p], rcond=1e-12)[0]
    residual = np.append(-beta, 1.0)
    variance, freedom = residual @ total @ residual / n_samples, np.maximum(counts - q, 0).sum()
    noise = residual @ within @ residual / freedom if freedom else variance / 2
    if min(noise, variance) < 1e-14:
        raise UnfitError(
            f"{marker.trajectory.name} lies exactly on each subject's own curve, so it has no measurement error and "
            "a joint model has no maximum. Use it as a covariate, through observed(), or in a Cox model.",
            "no_measurement_error",
        )
    noise = min(noise, 0.9 * variance)
    rows_in_factor, columns = layout.pattern
    shares = np.where(rows_in_factor == 0, 1.0, 0.2)
    factor = (rows_in_factor == columns) * np.sqrt((variance - noise) * shares / (0.8 + 0.2 * q))
    theta = np.concatenate([beta, factor, [0.5 * np.log(noise)]])
    return theta, float(-0.5 * n_samples * (np.log(2 * np.pi * variance) + 1))


def _require_subject_variance(marker: Marker, statistic: float, df: int) -> None:
    """The null lies on a boundary; an equal mixture of χ² on df and df − 1 is the conservative reference."""
    p_value = (chi_square_p(statistic, df) + (chi_square_p(statistic, df - 1) if df > 1 else 0.0)) / 2
    if not p_value < SUBJECT_VARIANCE_P:
        raise UnfitError(
            f"{marker.trajectory.name} shows no subject-level variance (p = {p_value:.2g} against no random effects; "
            f"{SUBJECT_VARIANCE_P} is needed). Subjects then have no trajectories of their own, and the association "
            "is not identified. It may be noise, or have too few repeated samples; a Cox model can still use it.",
            "no_subject_variance",
        )
