"""Risks by brute force from a fit's printed parameters, for markers that are polynomials in time."""

import numpy as np
from joint.brute import condition, group, normal_points, random_covariance, time_rule


def posterior_draws(fit, markers, time, degree=1, points=15):
    """Coefficients (markers, degree + 1, draws, 1) given the samples {name: values}, and their weights."""
    own = np.array([list(group(fit, f"Trajectory of {name}").values()) for name in markers])
    beta, sigma = own[:, :-1].ravel(), own[:, -1]
    z = np.kron(np.eye(len(markers)), time[:, None] ** np.arange(degree + 1))
    residual = np.concatenate(list(markers.values())) - z @ beta
    _, mean, root = condition(z, residual, np.repeat(sigma, len(time)), random_covariance(fit))
    draws, weights = normal_points(len(beta), points)
    return (beta + mean + draws @ root.T).T.reshape(len(markers), degree + 1, -1, 1), weights


def survival(log_hazards, b, end, cuts=(), origin=0.0):
    """Each draw's chance of no event by `end`. A log hazard maps (times, coefficients) to (draws, times)."""
    t, w = time_rule(origin, end, cuts)
    with np.errstate(over="ignore"):
        return np.exp(-sum(np.exp(each(t, b)) @ w for each in log_hazards)) if len(t) else np.ones(b.shape[2])


def risks(log_hazards, b, weights, landmark, horizon, cuts=(), origin=0.0):
    """The risk of each cause in (landmark, horizon]."""
    alive = weights @ survival(log_hazards, b, landmark, cuts, origin)
    if len(log_hazards) == 1:
        return [1 - weights @ survival(log_hazards, b, horizon, cuts, origin) / alive]
    t, w = time_rule(landmark, horizon, cuts)
    surviving = np.column_stack([survival(log_hazards, b, each, cuts, origin) for each in t])
    return [weights @ (np.exp(each(t, b)) * surviving) @ w / alive for each in log_hazards]
