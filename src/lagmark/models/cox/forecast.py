"""Prediction from a Cox model, with each marker held at its last known value."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Floats
from lagmark.cohort import Cohort
from lagmark.cohort.intervals import Intervals
from lagmark.formula.evaluate import evaluate
from lagmark.formula.hazard import Factor, HazardFormula
from lagmark.formula.links import Link
from lagmark.formula.scopes import sample_scope, subject_scope
from lagmark.formula.syntax import Node, label
from lagmark.models.cox.fit import FittedCox
from lagmark.models.cox.forecast_hazard import competing_risks, piece_hazards, single_risk
from lagmark.models.cox.landmark_reading import LANDMARK, just_after
from lagmark.models.cox.markers import Markers, as_observed
from lagmark.models.cox.model import CoxModel
from lagmark.models.cox.readings import Points
from lagmark.models.cox.terms import Terms, time_breaks
from lagmark.records.forecast import Paths, Remarks, Risks, Windows
from lagmark.records.result import Result

_CELLS_AT_ONCE = 1 << 20
_MOST_SHARINGS = 2_000  # Competing causes are shared out at no more event times; the error is of order 1 / this².
_SMALLEST_GROUP = 3


@dataclass(frozen=True)
class CoxForecaster:
    model: CoxModel

    origin = 0.0

    @classmethod
    def of(cls, fitted: FittedCox) -> "CoxForecaster":
        """The mean of a risk set of one or two would be their data, so the last larger set's stands in for it."""
        model, ranges = fitted.model, fitted.design.ranges
        entering, leaving = (np.bincount(ends, minlength=ranges.n_times + 1) for ends in (ranges.first, ranges.last))
        large = np.cumsum(entering - leaving)[:-1] >= _SMALLEST_GROUP
        baseline = model.baseline
        means, cause = pd.DataFrame(baseline.mean), baseline.group // len(model.strata)
        carried = means[large].reindex(means.index).groupby(baseline.group).ffill()
        mean = carried.fillna(means.groupby(cause).transform("mean")).to_numpy(float)
        return cls(replace(model, baseline=replace(baseline, mean=np.ascontiguousarray(mean))))

    @property
    def result(self) -> Result:
        return self.model.result

    @property
    def causes(self) -> tuple[str, ...]:
        return self.model.causes

    @property
    def landmark(self) -> float | None:
        return self.model.learnt.get(LANDMARK)

    @property
    def notes(self) -> tuple[str, ...]:
        held = (
            "Each marker is held at its last value known by the landmark. Where markers drift, a landmark or a joint "
            "model predicts better."
            if self.landmark is None
            else "Each marker term keeps its value at the landmark, as it did in the fit."
        )
        return (
            "Risks are conditional on survival to the landmark.",
            held,
            "The 95% intervals carry the uncertainty of the coefficients and of the baseline hazard.",
        )

    def state(self) -> dict[str, Any]:
        return self.model.state()

    @classmethod
    def restore(cls, result: Result, state: dict[str, Any]) -> "CoxForecaster":
        model = CoxModel.restore(result, state)
        if {len(part) for part in vars(model.baseline).values()} != {len(model.baseline.time)}:
            raise ValueError("the baseline's parts differ in length")
        return cls(model)

    def columns(self, cohort: Cohort) -> list[str]:
        return self.model.formula_for(cohort).columns

    def measured(self, cohort: Cohort) -> dict[str, Floats]:
        scope, learnt = sample_scope(cohort), dict(self.model.learnt)
        return {label(node): evaluate(node, scope, learnt).values[0] for node in self._numeric_markers(cohort)}

    def _numeric_markers(self, cohort: Cohort) -> list[Node]:
        scope, learnt = sample_scope(cohort), dict(self.model.learnt)
        nodes = dict.fromkeys(link.marker for link in self.model.formula_for(cohort).links)
        return [node for node in nodes if evaluate(node, scope, learnt).names == (label(node),)]

    @cached_property
    def _event_times(self) -> Floats:
        return np.unique(self.model.baseline.time)

    def batch_size(self, cohort: Cohort, windows: Windows) -> int:
        times = self._shared_cuts(self._terms(cohort, windows.landmark[:1]))
        inside = np.searchsorted(times, windows.horizon[:, -1]) - np.searchsorted(times, windows.landmark)
        width = len(self.causes) * (len(self.result.effects) + 4)
        return max(1, _CELLS_AT_ONCE // (width * (int(inside.max()) + len(windows.within) + 1)))

    def risks(self, cohort: Cohort, windows: Windows) -> Risks:
        now = self.model.design(cohort, windows.landmark, after=True)
        unvalued = np.isnan(now.x.sum(axis=1) + now.offset) | (now.stratum < 0)
        remarks = Remarks({"a marker term has no value at the landmark": unvalued})
        held = _Held(**vars(self.model))
        pieces = self._pieces(cohort, windows)
        pieces = pieces.take(~unvalued[pieces.subject])
        rows = held.design(cohort, pieces.stop, pieces.subject, windows.landmark)
        hazards = piece_hazards(held, pieces, rows, windows.tolerance)
        add_up = single_risk if len(self.causes) == 1 else competing_risks
        return add_up(windows, pieces, hazards, self.result.vcov, remarks)

    def paths(self, cohort: Cohort, windows: Windows) -> Paths:
        markers, nodes = Markers(cohort, dict(self.model.learnt), windows.landmark), self._numeric_markers(cohort)
        markers.learnt.pop(LANDMARK, None)
        subject = np.repeat(np.arange(cohort.n_subjects), len(windows.within))
        points = Points(subject, just_after(windows.horizon.ravel(), windows.tolerance))
        value = np.array([markers.columns(as_observed(node), points, False).values[0] for node in nodes])
        value = value.T.reshape(*windows.horizon.shape, len(nodes))
        unmeasured = np.isnan(value[:, -1]).any(axis=1)
        cautions = {"the last known value is held": ~unmeasured, "a marker has no result yet": unmeasured}
        return Paths(value, np.full_like(value, np.nan), Remarks(cautions=cautions))

    def _terms(self, cohort: Cohort, landmark: Floats) -> Terms:
        learnt = dict(self.model.learnt)
        markers = Markers(cohort, learnt, landmark)
        return Terms(self.model.formula_for(cohort), subject_scope(cohort), markers, learnt, cohort.tolerance)

    def _shared_cuts(self, terms: Terms) -> Floats:
        """Terms that change all the time are read at every event time. Others need few cuts, or none."""
        times = self._event_times
        if not terms.smooth:
            times = times[:: -(-len(times) // _MOST_SHARINGS)] if len(self.causes) > 1 else times[:0]
        return np.union1d(times, [time for node in terms.time_factors for time in time_breaks(node) or ()])

    def _pieces(self, cohort: Cohort, windows: Windows) -> Intervals:
        """A result that is known at the landmark may still be waiting for its lag."""
        terms = self._terms(cohort, windows.landmark)
        steps = [each for link in terms.links() for each in terms.markers.reading(link).cuts]
        return windows.cut(self._shared_cuts(terms), list(dict.fromkeys(steps)))


class _Held(CoxModel):
    """A value that is in force at the landmark does not expire after it."""

    def formula_for(self, cohort: Cohort) -> HazardFormula:
        def lasting(factor: Factor) -> Factor:
            return replace(factor, expires=None) if isinstance(factor, Link) else factor

        formula = super().formula_for(cohort)
        return replace(formula, terms=tuple(tuple(map(lasting, term)) for term in formula.terms))
