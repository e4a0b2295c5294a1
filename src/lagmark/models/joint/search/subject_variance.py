"""The tests that subjects differ in what a link reads. Without that an association is not identified."""

import numpy as np
from scipy import special

from lagmark.arrays import Floats
from lagmark.errors import UnfitError
from lagmark.models.joint.likelihood.measurements import Marker
from lagmark.numerics.distributions import chi_square_p

NEEDED_P = 1e-3
_CONFIRMING_P = 1e-2
_HEAVY_TAILS = 4.5  # kurtosis; a normal's is 3

_NO_TRAJECTORIES = (
    "Subjects then have no trajectories of their own, and the association is not identified. "
    "It may be noise, or have too few repeated samples; a Cox model can still use it."
)


def require_levels(marker: Marker, statistic: float, df: int, beta: Floats) -> None:
    """`statistic` is the likelihood ratio against no random effects, whose least-squares fit is `beta`."""
    if not (p_value := _boundary_p(statistic, df)) < NEEDED_P:
        _refuse(marker, f"(p = {p_value:.2g} against no random effects; {NEEDED_P} is needed). {_NO_TRAJECTORIES}")
    if not (p_value := _rank_p(marker, beta)) < _CONFIRMING_P:
        _refuse(marker, f"beyond a few outlying samples (p = {p_value:.2g} on ranks). {_NO_TRAJECTORIES}")


def require_slopes(marker: Marker, statistic: float, df: int) -> None:
    """`statistic` is the likelihood ratio against a random intercept alone."""
    if not (p_value := _boundary_p(statistic, df)) < NEEDED_P:
        _refuse(
            marker,
            f"in its slope (p = {p_value:.2g} against a random intercept alone; {NEEDED_P} is needed). "
            "A slope or change link is then the same for everyone, and is not identified. Use value() alone.",
        )


def _boundary_p(statistic: float, df: int) -> float:
    """The null lies on a boundary; an equal mixture of χ² on df and df − 1 is the conservative reference."""
    return float(chi_square_p(statistic, df) + (chi_square_p(statistic, df - 1) if df > 1 else 0.0)) / 2


def _rank_p(marker: Marker, beta: Floats) -> float:
    """Whether one subject's samples have like ranks, given the fixed effects; 0 unless the tails are heavy.

    Random effects can take up single outliers, which lets a fifth of log-normal noise pass the likelihood ratio.
    """
    trajectory, present = marker.trajectory, ~np.isnan(marker.standard)
    fixed = trajectory.design[:, len(trajectory.random) :]
    squares = (marker.standard - trajectory.design @ np.pad(beta, (len(trajectory.random), 0)))[present] ** 2
    if squares @ squares * len(squares) < _HEAVY_TAILS * squares.sum() ** 2:
        return 0.0
    _, place, ties = np.unique(marker.standard[present], return_inverse=True, return_counts=True)
    ranks, fixed, subject = (
        (ties.cumsum() - (ties + len(place)) / 2)[place],
        fixed[present],
        trajectory.subject[present],
    )
    ranks -= fixed @ np.linalg.lstsq(fixed.T @ fixed, ranks @ fixed, rcond=1e-12)[0]
    sums, counts = np.bincount(subject, ranks), np.bincount(subject)
    spread = np.sqrt(2.0 * counts @ (counts - 1)) * (ranks @ ranks) / len(ranks)
    return float(special.ndtr((ranks @ ranks - sums @ sums) / spread)) if spread else 1.0


def _refuse(marker: Marker, how: str) -> None:
    raise UnfitError(f"{marker.trajectory.name} shows no subject-level variance {how}", "no_subject_variance")
