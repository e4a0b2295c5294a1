"""The fitted hazard in the data's own units: for given subjects and times, and at the baseline."""

from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Floats, Ints
from lagmark.errors import LagmarkError
from lagmark.io.names import as_list
from lagmark.models.joint.diagnostics.subjects import Posterior
from lagmark.models.joint.likelihood.posterior import linear_form, moments
from lagmark.models.joint.likelihood.resolution import LADDER
from lagmark.models.joint.likelihood.timeline import panel_edges, singularity
from lagmark.models.joint.natural import hazard_parameters
from lagmark.models.joint.search.problem import Problem
from lagmark.models.joint.search.solution import Solution
from lagmark.models.joint.specification.effects import HazardColumn
from lagmark.models.joint.specification.factors import TimedValues, steady_values
from lagmark.numerics.distributions import Z_95
from lagmark.numerics.quadrature import panel_nodes
from lagmark.records.curves import stepped_grid
from lagmark.records.forecast import delta_variance

_FINE = LADDER[3]


class Hazard:
    """`coefficients` (causes, columns) follow the design's columns."""

    def __init__(self, problem: Problem, solution: Solution) -> None:
        design = self.design = problem.design
        self._solution = solution
        self._estimate, self._vcov = hazard_parameters(problem, solution)
        columns = range(len(design.columns))
        self._slots = np.array([[design.slot(cause, each) for each in columns] for cause in range(design.n_causes)])
        self.coefficients = self._estimate[self._slots]

    def columns(self, posterior: Posterior, subject: Ints, time: Floats) -> tuple[Floats, Floats]:
        """Values (n, columns) at the trajectories' posterior means, and each cause's log hazard's variance."""
        design, side, count = self.design, self._solution.side, self.design.study.cohort.n_subjects
        timed, readings = (
            TimedValues(time, subject),
            {link: read(time, subject) for link, read in design.readers.items()},
        )
        values = np.empty((len(design.columns), len(time)))
        loadings = np.zeros((design.n_causes, len(time), side.layout.n_factors))
        for index, column in enumerate(design.columns):
            values[index] = steady_values(column.others.part("steady"), count)[subject] * timed(
                column.others.part("timed")
            )
            if column.link and column.constant:
                values[index] *= readings[column.link][column.component, 0]
            elif column.link:
                marker, shapes = design.marker_of(index), readings[column.link][column.component]
                mean, own = linear_form(
                    side.markers[marker], marker, side.layout, self._solution.theta, shapes, subject
                )
                loadings += self.coefficients[:, index, None, None] * values[index, :, None] * own
                values[index] *= mean + np.einsum("nk,nk->n", own, posterior.mean[subject])
        variance = [moments(each, posterior.mean, posterior.covariance, subject)[1] for each in loadings]
        return values.T, np.transpose(variance)

    def expected(self, posterior: Posterior, stratum: int, subject: Ints, time: Floats) -> Floats:
        """Each cause's hazard (n, causes), averaged over a normal with the posterior's mean and variance."""
        values, variance = self.columns(posterior, subject, time)
        log_hazard, at_risk = values @ self.coefficients.T + variance / 2, self.design.at_risk(time, subject)
        for cause, baseline in enumerate(self.design.baselines[stratum]):
            level = self._estimate[self.design.baseline_slots(stratum, cause)] @ baseline.basis(time)
            log_hazard[:, cause] += np.where(self.design.live(stratum, cause, time, subject) & at_risk, level, -np.inf)
        return np.exp(np.minimum(log_hazard, 700.0))

    def baseline(self, times: Any, centered: bool) -> pd.DataFrame:
        study, tables = self.design.study, []
        given = np.unique([study.cohort.duration(time) for time in as_list(times)])
        if times is not None and not (len(given) and given[0] > study.start and np.isfinite(given[-1])):
            raise LagmarkError(f"The baseline hazard needs finite times after the origin, {study.start:g}.")
        for stratum, row in enumerate(self.design.baselines):
            end = study.cohort.exit[study.stratum == stratum].max()
            for cause, baseline in enumerate(row):
                breaks = np.append(baseline.knots[1:], self.design.kinks())
                time = stepped_grid(study.start, end, breaks) if times is None else given
                time = time[time > study.start + 1e-5 * (study.end - study.start) * (times is None)]
                labels = {"cause": study.causes[cause]} if len(row) > 1 else {}
                labels |= {"stratum": study.strata[stratum]} if study.strata[stratum] else {}
                tables.append(pd.DataFrame(labels | self._baseline_curve(stratum, cause, time, centered)))
        return pd.concat(tables, ignore_index=True).assign(centered=centered)

    def _baseline_curve(self, stratum: int, cause: int, time: Floats, centered: bool) -> dict[str, Any]:
        slots = np.append(self._slots[cause], self.design.baseline_slots(stratum, cause))
        baseline, vcov = self.design.baselines[stratum][cause], self._vcov[slots][:, slots]

        def at(time: Floats) -> tuple[Floats, Floats]:
            rows = np.vstack([self._reference(time, centered), baseline.basis(time)]).T
            with np.errstate(over="ignore"):
                return np.where(baseline.live(time), np.exp(rows @ self._estimate[slots]), 0.0), rows

        edges = np.union1d(panel_edges(self.design, stratum, _FINE), time)
        nodes, weights = panel_nodes(edges[:-1], edges[1:], _FINE.points, singularity(self.design))
        mass = (at(nodes.ravel())[0].reshape(nodes.shape) * weights).sum(axis=0)
        hazard, rows = at(time)
        with np.errstate(over="ignore", invalid="ignore"):
            factor = np.exp(Z_95 * np.sqrt(delta_variance(rows, vcov)))
            columns = {"time": time, "hazard": hazard, "hazard_low": hazard / factor, "hazard_high": hazard * factor}
        return columns | {"cumulative_hazard": mass.cumsum()[np.searchsorted(edges, time) - 1]}

    def _reference(self, time: Floats, centered: bool) -> Floats:
        """The columns (columns, times) for covariates at 0 and markers held at 0, or both at their means."""
        design, anyone = self.design, np.zeros(len(time), dtype=np.int64)
        values = np.array([self._others(column, time, centered) for column in design.columns])
        for index, column in enumerate(design.columns):
            if column.link and column.link.brings_nuisance and design.study.own_origins:
                values[index] *= centered * design.readers[column.link](*design.probe)[column.component, 0].mean()
            elif column.link:
                values[index] *= design.readers[column.link](time, anyone)[column.component, 0]
            if column.link and not column.constant:
                values[index] *= centered * self._solution.side.markers[design.marker_of(index)].centre
        return values

    def _others(self, column: HazardColumn, time: Floats, centered: bool) -> Floats:
        steady, timed = column.others.part("steady"), column.others.part("timed")
        personal = [pick for pick in timed if pick.factor.own_kinks is not None]
        level = steady_values(steady, self.design.study.cohort.n_subjects).mean()
        level *= np.mean(TimedValues(*self.design.probe)(personal)) * (centered or not (steady or personal))
        shared = [pick for pick in timed if pick not in personal]
        return np.full(len(time), level) * TimedValues(time, np.zeros(len(time), dtype=np.int64))(shared)
