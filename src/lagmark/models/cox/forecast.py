"""Prediction from a Cox model, with each marker held at its last known value."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lagmark.arrays import Floats
from lagmark.cohort import Cohort
from lagmark.cohort.intervals import Intervals
from lagmark.disclosure import FEWEST
from lagmark.formula.evaluate import evaluate
from lagmark.formula.scopes import sample_scope, subject_scope
from lagmark.formula.syntax import Node, label
from lagmark.models.cox.fit import FittedCox
from lagmark.models.cox.forecast_hazard import competing_risks, piece_hazards, single_risk
from lagmark.models.cox.landmark_reading import LANDMARK, just_after
from lagmark.models.cox.markers import Markers, as_observed
from lagmark.models.cox.model import CoxModel, HeldModel
from lagmark.models.cox.pooling import Periods, pool
from lagmark.models.cox.readings import Points
from lagmark.models.cox.terms import Terms
from lagmark.models.cox.typical import Typical
from lagmark.records.forecast import Paths, Remarks, Risks, Windows
from lagmark.records.result import Result

_CELLS_AT_ONCE = 1 << 20
_MOST_SHARINGS = 2_000  # Competing causes are shared out at no more event times; the error is of order 1 / this².
_READINGS_A_PERIOD, _ENOUGH_READINGS = 8, 800
_POOLED = (
    "The baseline hazard is pooled over periods of at least ten events. A stratum or cause with fewer takes its "
    "course in time from all the events."
)


@dataclass(frozen=True)
class CoxForecaster:
    """The hazard is the model's jumps plus the `periods`. Both are for terms measured from the `typical` subject's."""

    model: CoxModel
    periods: Periods
    typical: Typical

    origin = 0.0
    precision = 1e-10

    @classmethod
    def of(cls, fitted: FittedCox) -> "CoxForecaster":
        """A fit with too few events to pool keeps its exact baseline, and cannot be saved."""
        if fitted.result.n_events < FEWEST:
            return cls.exact(fitted.model)
        model, typical, design = fitted.model, Typical.of(fitted), fitted.design
        baseline = model.baseline
        if fitted.result.robust and design.weight is not None:  # A weight is then one person, and not so many.
            weight = design.weight[design.ranges.events]
            inflation = design.ranges.over_ties(weight**2) / design.ranges.over_ties(weight)
            baseline = replace(baseline, relative_variance=baseline.relative_variance * inflation)
        if typical:
            x, offset = typical.terms_at(HeldModel(**vars(model)), baseline.time)
            x *= np.array([model.of_cause(each) for each in range(len(model.causes))])[
                baseline.group // len(model.strata)
            ]
            log_jump = baseline.log_jump + x @ model.result.estimate + offset
            baseline = replace(baseline, log_jump=log_jump, mean=baseline.mean - x)
        jumps, periods = pool(baseline, design, model.result)
        return cls(replace(model, baseline=jumps), periods, typical)

    @classmethod
    def exact(cls, model: CoxModel) -> "CoxForecaster":
        none = Periods(**vars(model.baseline.take(slice(0))), start=np.zeros(0), slope=np.zeros(0))
        return cls(model, none, Typical())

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
            *[_POOLED] * bool(len(self.periods.time)),
            "The 95% intervals carry the uncertainty of the coefficients and of the baseline hazard.",
        )

    def state(self) -> dict[str, Any]:
        return self.model.state() | {"periods": self.periods.state(), "typical": asdict(self.typical)}

    @classmethod
    def restore(cls, result: Result, state: dict[str, Any]) -> "CoxForecaster":
        periods = Periods.restore(state["periods"], len(result.effects))
        return cls(CoxModel.restore(result, state), periods, Typical(**state["typical"]))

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
    def _reading_times(self) -> Floats:
        """Every jump, and times within the periods. Many short periods need fewer each."""
        edges = np.union1d(self.periods.start, self.periods.time)
        count = int(np.clip(_ENOUGH_READINGS // max(len(edges), 1), 1, _READINGS_A_PERIOD))
        return np.union1d(self.model.baseline.time, np.linspace(edges[:-1], edges[1:], count + 1))

    def batch_size(self, cohort: Cohort, windows: Windows) -> int:
        times = self._shared_cuts(self._terms(cohort, windows.landmark[:1]))
        inside = np.searchsorted(times, windows.horizon[:, -1]) - np.searchsorted(times, windows.landmark)
        width = len(self.causes) * (len(self.result.effects) + 4)
        return max(1, _CELLS_AT_ONCE // (width * (int(inside.max()) + len(windows.within) + 1)))

    def risks(self, cohort: Cohort, windows: Windows) -> Risks:
        now = self.model.design(cohort, windows.landmark, after=True)
        unvalued = np.isnan(now.x.sum(axis=1) + now.offset) | (now.stratum < 0)
        remarks = Remarks({"a marker term has no value at the landmark": unvalued})
        held = HeldModel(**vars(self.model))
        pieces = self._pieces(cohort, windows)
        pieces = pieces.take(~unvalued[pieces.subject])
        rows = held.design(cohort, pieces.stop, pieces.subject, windows.landmark)
        if self.typical:
            x, offset = self.typical.terms_at(held, pieces.stop)
            rows = replace(rows, x=rows.x - x, offset=rows.offset - offset)
        hazards = piece_hazards(held, self.periods, pieces, rows, windows.tolerance)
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
        """Terms that change all the time are read at all the reading times. Others need few cuts, or none."""
        times = self._reading_times
        if not terms.smooth:
            times = times[:: -(-len(times) // _MOST_SHARINGS)] if len(self.causes) > 1 else times[:0]
        lags = [link.lag for link in terms.formula.links if link.brings_nuisance]  # The typical subject's terms jump.
        return np.union1d(times, [*terms.breaks, *lags])

    def _pieces(self, cohort: Cohort, windows: Windows) -> Intervals:
        """A result that is known at the landmark may still be waiting for its lag."""
        terms = self._terms(cohort, windows.landmark)
        steps = [each for link in terms.links() for each in terms.markers.reading(link).cuts]
        return windows.cut(self._shared_cuts(terms), list(dict.fromkeys(steps)))
