"""From the kernel's standardised θ to parameters in the data's own units, with their standard errors."""

from collections.abc import Iterator

import numpy as np

from lagmark.arrays import Floats
from lagmark.models.joint.search.problem import Problem
from lagmark.models.joint.search.solution import Solution
from lagmark.models.joint.specification.baseline import Baseline
from lagmark.records.result import Parameter

_SINGULAR = 1e-5  # An eigenvalue of the whitened D, on the scale on which the marker's variance is 1


def hazard_parameters(problem: Problem, solution: Solution) -> tuple[Floats, Floats]:
    """The hazard's part of θ as coefficients for uncentred markers and covariates, and their covariance."""
    first, transform = solution.side.layout.size, _hazard_transform(problem, solution)
    return transform @ solution.theta[first:], transform @ solution.vcov[first:, first:] @ transform.T


def _hazard_transform(problem: Problem, solution: Solution) -> Floats:
    design, markers = problem.design, solution.side.markers
    transform = np.eye(design.size)
    for twin, alpha, ratio in problem.twin_ratios(markers):
        transform[twin, alpha] -= ratio
    for twin, weights in problem.null.spanned.items():
        transform += weights[:, None] * transform[twin]
        transform[twin] = 0.0
    for cause in range(design.n_causes):
        slots = [design.slot(cause, column) for column in range(len(design.columns))]
        transform[slots] /= design.scales[:, None]
        for index in range(len(design.associations)):
            transform[slots[index]] /= markers[design.marker_of(index)].scale
        for stratum, row in enumerate(design.baselines):
            transform[design.baseline_slots(stratum, cause)] -= np.outer(
                row[cause].level, design.centres @ transform[slots]
            )
    return transform


def baseline_parameters(problem: Problem, solution: Solution) -> Iterator[Parameter]:
    """For covariates and markers at 0."""
    estimate, vcov = hazard_parameters(problem, solution)
    design, study = problem.design, problem.design.study
    for stratum, row in enumerate(design.baselines):
        for cause, baseline in enumerate(row):
            slots = design.baseline_slots(stratum, cause)
            values, jacobian = _baseline_values(baseline, estimate[slots])
            named = ["Baseline hazard", study.causes[cause] * (design.n_causes > 1), study.strata[stratum]]
            yield from _parameters(
                ", ".join(filter(None, named)), baseline.names, values, jacobian, vcov[slots][:, slots]
            )


def _baseline_values(baseline: Baseline, values: Floats) -> tuple[Floats, Floats]:
    if baseline.kind != "weibull":
        values, jacobian = values.copy(), np.eye(len(values))
        values[baseline.empty or []], jacobian[baseline.empty or []] = -np.inf, np.nan
        return values, jacobian
    # exp(λ₀) (t / end)^λ₁ = rate × shape × t^(shape − 1)
    shape, log_end = max(1 + values[1], 1e-12), np.log(baseline.knots[-1] - baseline.zero)
    log_rate = values[0] - values[1] * log_end - np.log(shape)
    return np.array([log_rate, shape]), np.array([[1.0, -log_end - 1 / shape], [0.0, 1.0]])


def fixed_effects(solution: Solution, index: int) -> tuple[Floats, Floats]:
    """One marker's β, and its derivative in the whitened β."""
    marker = solution.side.markers[index]
    jacobian = marker.scale * marker.trajectory.fixed_transform
    values = jacobian @ solution.theta[solution.side.layout.betas(index)]
    values[:1] += marker.centre
    return values, jacobian


def random_transform(solution: Solution) -> Floats:
    """From the kernel's random effects to natural ones."""
    layout = solution.side.layout
    transform = np.zeros((layout.n_effects, layout.n_effects))
    for index, marker in enumerate(solution.side.markers):
        transform[layout.effects(index), layout.effects(index)] = marker.scale * marker.trajectory.random_transform
    return transform


def random_names(solution: Solution) -> list[str]:
    markers = [marker.trajectory for marker in solution.side.markers]
    return [f"{marker.name}: " * (len(markers) > 1) + column.name for marker in markers for column in marker.random]


def marker_parameters(solution: Solution) -> Iterator[Parameter]:
    layout, theta, vcov = solution.side.layout, solution.theta, solution.vcov
    for index, marker in enumerate(solution.side.markers):
        group, betas, log_sigma = (
            f"Trajectory of {marker.trajectory.name}",
            layout.betas(index),
            layout.log_sigma(index),
        )
        names = [column.name for column in marker.trajectory.fixed]
        yield from _parameters(group, names, *fixed_effects(solution, index), vcov[betas, betas])
        sigma = marker.scale * float(np.exp(theta[log_sigma]))
        yield Parameter(group, "residual SD", sigma, sigma * float(np.sqrt(vcov[log_sigma, log_sigma])))
    yield from _random_parameters(solution)


def _random_parameters(solution: Solution) -> Iterator[Parameter]:
    """Standard deviations and correlations, by the delta method from L."""
    layout, transform, names = solution.side.layout, random_transform(solution), random_names(solution)
    factor, (rows, columns) = transform @ layout.factor(solution.theta), layout.pattern
    covariance = factor @ factor.T
    half = transform[:, None, rows] * factor[None, :, columns]
    derivative = half + half.transpose(1, 0, 2)  # of D, in each entry of L
    vcov = solution.vcov[layout.factor_slots, layout.factor_slots]
    deviation = np.sqrt(np.maximum(covariance.diagonal(), 1e-200))
    relative = np.einsum("iie->ie", derivative) / (2 * deviation[:, None] ** 2)
    yield from _parameters(
        "Random effects", [f"SD of {name}" for name in names], deviation, relative * deviation[:, None], vcov
    )
    j, i = np.nonzero(np.triu(covariance, 1))
    scale = deviation[i] * deviation[j]
    correlation = covariance[i, j] / scale
    jacobian = derivative[i, j] / scale[:, None] - correlation[:, None] * (relative[i] + relative[j])
    labels = [f"correlation of {names[b]} and {names[a]}" for a, b in zip(i, j, strict=True)]
    yield from _parameters("Random effects", labels, correlation, jacobian, vcov)


def random_rank(solution: Solution) -> int:
    singular_values = np.linalg.svd(solution.side.layout.factor(solution.theta), compute_uv=False)
    return int(np.count_nonzero(singular_values**2 > _SINGULAR))


def _parameters(group: str, names: list[str], values: Floats, jacobian: Floats, vcov: Floats) -> Iterator[Parameter]:
    errors = np.sqrt(np.abs(np.einsum("ij,ij->i", jacobian @ vcov, jacobian)))
    return map(Parameter, [group] * len(names), names, values.tolist(), errors.tolist())
