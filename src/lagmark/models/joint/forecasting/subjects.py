"""A joint model's risks for some subjects, as ratios of the likelihoods that the fitting kernel computes.

With ℓ(t) the log-likelihood of a subject's known samples and survival to t, P(T > t | T > s, samples) is
exp{ℓ(t) − ℓ(s)}, and the density of cause k at t is exp{ℓ(t, event k) − ℓ(s)}. The scores give the delta method.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.intervals import Intervals
from lagmark.models.joint.likelihood.evaluation import Likelihood
from lagmark.models.joint.likelihood.measurements import Marker, measure
from lagmark.models.joint.likelihood.resolution import LADDER
from lagmark.models.joint.likelihood.schedule import Schedule, split_units
from lagmark.models.joint.likelihood.timeline import panel_edges, singularity
from lagmark.models.joint.model import JointModel
from lagmark.models.joint.specification.design import Design
from lagmark.models.joint.specification.trajectory import response_values
from lagmark.numerics.quadrature import panel_nodes
from lagmark.records.forecast import Remarks, Windows

_LEAST_LEVEL = 3
SHARE_LEVEL = 1  # The causes' shares are ratios of like integrals, whose errors mostly cancel.
SHARE_POINTS = 5  # A rare cause's spline baseline can rise by orders of magnitude within a panel.


class _Units(NamedTuple):
    """Log-likelihoods, their scores in θ, and the posterior mean and covariance of ξ."""

    loglik: Floats
    scores: Floats
    mean: Floats
    covariance: Floats


@dataclass(frozen=True)
class Subjects:
    """A model applied to some subjects."""

    model: JointModel
    design: Design
    markers: list[Marker]
    entry_remarks: dict[str, Flags]

    def evaluate(self, subject: Ints, end: Floats, cause: Ints | None = None) -> _Units:
        """Survival to `end`, and then the event `cause` if there is one."""
        model, count, factors = self.model, len(subject), self.model.layout.n_factors
        level = max(model.level, _LEAST_LEVEL) if cause is None else max(model.level - 1, SHARE_LEVEL)
        parts = split_units(self.design.study, subject, end, np.zeros_like(subject) if cause is None else cause)
        measurements = [measure(self.markers, part) for part in parts]
        likelihood = Likelihood(model.layout, parts, measurements, Schedule(self.design, parts))
        units = _Units(*(np.zeros((count, *shape)) for shape in ((), model.theta.shape, (factors,), (factors,) * 2)))
        for found in likelihood.by_unit(model.theta, level):
            place = found.part.position
            units.loglik[place], units.scores[place[:, None], found.slots] = found.loglik, found.scores
            units.mean[place], units.covariance[place] = found.mean, found.covariance
        return units

    def remarks(self, windows: Windows) -> Remarks:
        unobserved = self.design.opens > windows.landmark + windows.tolerance
        unsampled = {
            f"no result of {each.name} by the landmark, so its trajectory is the population's": (
                np.diff(each.sample_start) == 0
            )
            for each in self.design.study.trajectories
        }
        cautions = unsampled | self._unused() | self.entry_remarks
        return Remarks({"an observed() term has no value at the landmark": unobserved}, cautions)

    def _unused(self) -> dict[str, Flags]:
        """Who has a result that cannot be used, for want of its plate or the like."""
        study, found = self.design.study, {}
        for each, learnt in zip(study.trajectories, study.learnt["markers"], strict=True):
            if needed := [name for name in each.formula.predictors if study.cohort.role(name) == "assay"]:
                unused = ~np.isnan(response_values(each.formula.response, study.cohort, learnt["response_constants"]))
                unused[each.rows] = False
                counts = np.bincount(study.cohort.samples.subject[unused], minlength=study.cohort.n_subjects)
                found[f"a result of {each.name} is not used, since its {' or '.join(needed)} is missing"] = counts > 0
        return found

    def _panels(self, windows: Windows) -> Intervals:
        """Pieces of the windows on which every hazard is smooth."""
        design = self.design
        edges = [panel_edges(design, stratum, LADDER[SHARE_LEVEL]) for stratum in np.unique(design.study.stratum)]
        own = []
        if design.personal:
            subject, time = design.own_kinks
            order = np.lexsort((time, subject))
            own.append(windows.steps(subject[order], time[order]))
        return windows.cut(np.unique(np.concatenate(edges)), own)

    def _live(self, pieces: Intervals) -> Flags:
        """(pieces, causes): where a baseline hazard is not 0."""
        middle, stratum = (pieces.start + pieces.stop) / 2, self.design.study.stratum[pieces.subject]
        live = np.zeros((len(pieces), self.design.n_causes), dtype=bool)
        for each in np.unique(stratum):
            inside = stratum == each
            for cause in range(self.design.n_causes):
                live[inside, cause] = self.design.live(each, cause, middle[inside], pieces.subject[inside])
        return live

    def _possible(self, windows: Windows) -> Flags:
        """(subjects, horizons): where an event can occur."""
        baselines = [baseline for each in self.design.baselines for baseline in each]
        begun = (windows.landmark >= self.design.study.origins + max(self.design.waits)).all()
        if begun and all(not baseline.empty and baseline.live(windows.landmark).all() for baseline in baselines):
            return np.tile(windows.within > windows.tolerance, (len(windows.landmark), 1))
        pieces = self._panels(windows)
        return windows.totals(pieces, self._live(pieces).sum(axis=1, dtype=float)) > 0

    def cumulative_hazard(self, windows: Windows) -> tuple[Floats, Floats]:
        """−log P(no event by each horizon | none by the landmark), and its gradient."""
        ends = np.column_stack([windows.landmark, windows.horizon])
        units = self.evaluate(np.repeat(np.arange(len(ends)), ends.shape[1]), ends.ravel())
        loglik, scores = units.loglik.reshape(ends.shape), units.scores.reshape(*ends.shape, -1)
        # Where no event can occur the difference is only the rounding of two quadratures.
        possible = self._possible(windows)
        hazard = np.maximum.accumulate(np.maximum(loglik[:, :1] - loglik[:, 1:], 0.0), axis=1)
        return hazard * possible, (scores[:, :1] - scores[:, 1:]) * possible[..., None]

    def shares(self, windows: Windows) -> tuple[Floats, Floats]:
        """Each cause's share (subjects, horizons, causes) of the events by each horizon, and its gradient."""
        pieces = self._panels(windows)
        time, weight = panel_nodes(pieces.start, pieces.stop, SHARE_POINTS, singularity(self.design))
        shape = (*time.shape, self.design.n_causes)
        point, piece, cause = np.indices(shape).reshape(3, -1)
        units = self.evaluate(pieces.subject[piece], time[point, piece], cause + 1)
        loglik = np.where(self._live(pieces), units.loglik.reshape(shape), -np.inf)
        # Densities are taken relative to each subject's largest, since a share does not depend on their scale.
        peak = np.full(len(windows.landmark), np.finfo(float).min)
        np.maximum.at(peak, pieces.subject, loglik.max(axis=(0, 2)))
        density = weight[..., None] * np.exp(loglik - peak[pieces.subject, None])
        mass = windows.totals(pieces, density.sum(axis=0))
        scores = units.scores.reshape(*shape, len(self.model.theta))
        slope = windows.totals(pieces, np.einsum("jnk,jnkp->nkp", density, scores))
        total = np.maximum(mass.sum(axis=2, keepdims=True), np.finfo(float).tiny)
        share = mass / total
        return share, (slope - share[..., None] * slope.sum(axis=2, keepdims=True)) / total[..., None]
