"""The joint likelihood by brute force, from a fit's printed parameters. It shares no code with the kernel."""

import itertools
import re

import numpy as np
from scipy import interpolate, stats


def lines(*markers):
    """The marker formulas of straight lines."""
    return [f"{marker} ~ time + (time | id)" for marker in markers]


def group(fit, title):
    rows = fit.parameters[fit.parameters["group"] == title]
    return dict(zip(rows["name"], rows["estimate"], strict=True))


def random_covariance(fit):
    found = group(fit, "Random effects")
    names = [name.removeprefix("SD of ") for name in found if name.startswith("SD of ")]
    correlation = np.eye(len(names))
    for (i, first), (j, second) in itertools.combinations(enumerate(names), 2):
        correlation[i, j] = correlation[j, i] = found.get(f"correlation of {first} and {second}", 0.0)
    deviation = np.array([found[f"SD of {name}"] for name in names])
    return correlation * np.outer(deviation, deviation)


def weibull(fit, title="Baseline hazard"):
    log_rate, shape = group(fit, title).values()
    return lambda t: log_rate + np.log(shape) + (shape - 1) * np.log(t)


def piecewise(fit, knots, title="Baseline hazard"):
    levels = np.array([value for name, value in group(fit, title).items() if re.match("log hazard", name)])
    return lambda t: levels[np.searchsorted(knots, t)]


def time_rule(start, end, cuts=(), graded=11):
    """Many Gauss-Legendre panels, which narrow towards the start."""
    edges = np.concatenate([np.linspace(start, end, 5), start + (end - start) * 0.25 ** np.arange(1, graded + 1), cuts])
    edges = np.unique(edges[(edges >= start) & (edges <= end)])
    nodes, weights = np.polynomial.legendre.leggauss(6)
    width = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + width * (nodes + 1)).ravel(), (width * weights).ravel()


def normal_points(dimensions, points=21):
    """A Hermite grid or, in more than three dimensions, a quasi-random sample."""
    if dimensions > 3:
        sample = stats.norm.ppf(stats.qmc.Sobol(dimensions, seed=1).random(2**13))
        return sample, np.full(len(sample), 1 / len(sample))
    nodes, weights = np.polynomial.hermite_e.hermegauss(points)
    grid = np.array(list(itertools.product(range(points), repeat=dimensions)))
    return nodes[grid], np.prod(weights[grid] / weights.sum(), axis=1)


def condition(z, residual, noise, covariance):
    """The samples' log density, and the mean and a root of the covariance of b given them."""
    marginal = z @ covariance @ z.T + np.diag(noise**2)
    gain = covariance @ z.T @ np.linalg.inv(marginal)
    values, vectors = np.linalg.eigh(covariance - gain @ z @ covariance)
    density = stats.multivariate_normal(cov=marginal).logpdf(residual) if len(residual) else 0.0
    return density, gain @ residual, vectors * np.sqrt(np.maximum(values, 0))


def polynomial_loglik(fit, cohort, markers, log_hazards, *, degree=1, cuts=(), points=21, graded=11):
    """For markers {name: values} with polynomial fixed and random effects of time.

    Each of `log_hazards`, one a cause, maps (subject's row, times, coefficients) to (draws, times), where the
    coefficients (markers, degree + 1, draws, 1) are of 1, t, t², ...
    """
    covariance = random_covariance(fit)
    own = np.array([list(group(fit, f"Trajectory of {name}").values()) for name in markers])
    beta, sigma = own[:, :-1], own[:, -1]
    draws, weights = normal_points(len(covariance), points)
    total = 0.0
    for i, subject in cohort.subjects.iterrows():
        kept = [(cohort.samples.subject == i) & ~np.isnan(values) for values in markers.values()]
        powers = [cohort.samples.time[rows][:, None] ** np.arange(degree + 1) for rows in kept]
        z = np.vstack([np.kron(np.eye(len(markers))[m], x) for m, x in enumerate(powers)])
        y = np.concatenate([np.asarray(values)[rows] for values, rows in zip(markers.values(), kept, strict=True)])
        noise = np.repeat(sigma, [len(x) for x in powers])
        density, mean, root = condition(z, y - z @ beta.ravel(), noise, covariance)
        b = (beta.ravel() + mean + draws @ root.T).T.reshape(len(markers), degree + 1, -1, 1)
        end, cause = cohort.exit[i], cohort.cause[i]
        t, w = time_rule(cohort.entry[i], end, cuts(subject) if callable(cuts) else cuts, graded)
        with np.errstate(over="ignore"):
            log = -sum(np.exp(each(subject, t, b)) @ w for each in log_hazards)
        log = log + (log_hazards[cause - 1](subject, np.array([end]), b)[:, 0] if cause else 0.0)
        total += density + np.log(weights @ np.exp(log))
    return total


def natural_spline(knots, values):
    """Through these points, and straight beyond them."""
    inside = interpolate.CubicSpline(knots, values, bc_type="natural")

    def curve(s):
        edge = np.clip(s, knots[0], knots[-1])
        return inside(edge) + inside(edge, 1) * (s - edge)

    return curve


def default_model(fit, i, known_by=np.inf):
    """For a default marker model of f0000: subject i's draws of m(t), their weights, and the samples' log density.

    Each subject's mean is a natural spline in the time since entry, so its values at the printed knots fix it.
    """
    cohort, printed = fit.cohort, re.search(r"knots=\[(.*?)\], bounds=\[(.*?)\]", fit.result.markers[0])
    knots, entry = np.sort(np.array(", ".join(printed.groups()).split(", "), dtype=float)), cohort.entry[i]
    mean = natural_spline(knots, fit.trajectories([cohort.ids[i]], entry + knots)["population"])
    own = (cohort.samples.subject == i) & (cohort.samples.time <= known_by)
    since, y = cohort.samples.time[own] - entry, cohort.assay_column("f0000").to_numpy()[own]
    noise = np.full(len(y), group(fit, "Trajectory of f0000")["residual SD"])
    density, centre, root = condition(since[:, None] ** [0, 1], y - mean(since), noise, random_covariance(fit))
    draws, weights = normal_points(2, 15)
    level, slope = (centre + draws @ root.T).T

    def marker(t):
        return mean(t - entry) + np.multiply.outer(slope, t - entry) + level.reshape(-1, *[1] * np.ndim(t))

    return marker, weights, density, entry + knots
