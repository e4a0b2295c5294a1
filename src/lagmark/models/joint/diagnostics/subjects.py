"""Each subject's trajectory given their samples and outcome, and the samples' residuals about it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Floats, Ints
from lagmark.cohort.lookup import places_of
from lagmark.errors import LagmarkError
from lagmark.io.names import as_list
from lagmark.models.joint.likelihood.posterior import Moments, latent_values
from lagmark.models.joint.natural import random_names, random_transform
from lagmark.models.joint.search.problem import Problem
from lagmark.models.joint.search.solution import Solution
from lagmark.records.curves import band

MOST_TRAJECTORY_ROWS = 50_000_000


@dataclass(frozen=True, eq=False)
class Posterior:
    """By subject: the `mean` and `covariance` of ξ, and each cause's cumulative hazard from entry to exit."""

    problem: Problem
    solution: Solution
    mean: Floats
    covariance: Floats
    cumulative_hazard: Floats

    @classmethod
    def of(cls, problem: Problem, solution: Solution) -> "Posterior":
        design, layout = problem.design, solution.side.layout
        hazard = design.happened.astype(float)
        found = list(solution.side.likelihood(problem.schedule).by_unit(solution.theta, solution.level))
        for units in found:
            part = units.part
            # The score for the level of a cause's baseline is its event less its expected cumulative hazard.
            for cause, baseline in enumerate(design.baselines[part.stratum]):
                places = np.searchsorted(units.slots, layout.size + design.baseline_slots(part.stratum, cause))
                hazard[part.subject, cause] -= units.scores[:, places] @ baseline.level
        return cls(problem, solution, *Moments.of(found), np.maximum(hazard, 0.0))

    def latent(self, marker: int, subject: Ints, time: Floats) -> tuple[Floats, Floats, Floats]:
        """The trajectory, the population's, and the posterior standard deviation."""
        side, theta = self.solution.side, self.solution.theta
        return latent_values(
            side.markers[marker], marker, side.layout, theta, self.mean, self.covariance, time, subject
        )

    @property
    def effects(self) -> Floats:
        """The posterior means (subjects, q) of the random effects, in the kernel's terms."""
        return self.mean @ self.solution.side.layout.factor(self.solution.theta).T


def random_effects(posterior: Posterior) -> pd.DataFrame:
    ids, solution = posterior.problem.design.study.cohort.ids, posterior.solution
    return pd.DataFrame(posterior.effects @ random_transform(solution).T, ids.rename("id"), random_names(solution))


def trajectories(posterior: Posterior, ids: Any, times: Any) -> pd.DataFrame:
    study = posterior.problem.design.study
    cohort = study.cohort
    chosen = np.arange(cohort.n_subjects) if ids is None else places_of(cohort, ids)
    grid = np.array([cohort.duration(time) for time in as_list(times)])
    if len(chosen) * len(grid) * len(study.trajectories) > MOST_TRAJECTORY_ROWS:
        raise LagmarkError(f"That would be more than {MOST_TRAJECTORY_ROWS:,} rows. Give fewer ids or times.")
    tables = []
    for index, trajectory in enumerate(study.trajectories):
        if times is None:
            rows = trajectory.rows[np.isin(trajectory.subject, chosen)]
            subject, time = cohort.samples.subject[rows], cohort.samples.time[rows]
        else:
            subject, time = np.repeat(chosen, len(grid)), np.tile(grid, len(chosen))
        value, population, deviation = posterior.latent(index, subject, time)
        columns = {"id": cohort.ids[subject], "marker": trajectory.name, "time": time}
        tables.append(pd.DataFrame(columns | band(value, deviation) | {"population": population}))
    return pd.concat(tables, ignore_index=True)


def sample_residuals(posterior: Posterior, marginal: bool) -> pd.DataFrame:
    """About each subject's own curve or the population's. Both include the covariates of the measurement."""
    cohort, solution, effects = posterior.problem.design.study.cohort, posterior.solution, posterior.effects
    layout, theta, tables = solution.side.layout, solution.theta, []
    for index, marker in enumerate(solution.side.markers):
        trajectory, own = marker.trajectory, layout.effects(index)
        subject = trajectory.subject
        z, x = np.hsplit(trajectory.design, [len(trajectory.random)])
        fitted, variance = x @ theta[layout.betas(index)], np.exp(2 * theta[layout.log_sigma(index)])
        if marginal:
            variance = variance + np.square(z @ layout.factor(theta)[own]).sum(axis=1)
        else:
            fitted = fitted + np.einsum("nq,nq->n", z, effects[subject, own])
        residual = marker.standard - fitted
        columns = {"id": cohort.ids[subject], "marker": trajectory.name, "time": cohort.samples.time[trajectory.rows]}
        columns["observed"], columns["fitted"] = (marker.centre + marker.scale * y for y in (marker.standard, fitted))
        columns |= {"residual": marker.scale * residual, "standardised": residual / np.sqrt(variance)}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)
