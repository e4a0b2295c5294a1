"""The landmark Cox model: those at risk at one time, with their markers as known then."""

from dataclasses import replace

import numpy as np

from lagmark.cohort import Cohort, Exclusion, first_ids
from lagmark.cohort.intervals import Intervals
from lagmark.disclosure import round_end
from lagmark.errors import UnfitError
from lagmark.formula.hazard import HazardFormula
from lagmark.models.cox.design import Options
from lagmark.models.cox.fit import FittedCox
from lagmark.models.cox.landmark_reading import LANDMARK
from lagmark.models.cox.source import Source, cohort_source
from lagmark.records.result import Result


class FittedLandmark(FittedCox):
    """A Cox model whose learnt constants hold a landmark, at which every link is frozen."""

    @classmethod
    def fit(
        cls, formula: HazardFormula, cohort: Cohort, options: Options, window: tuple[float, float], cause: str | None
    ) -> "FittedLandmark":
        source = landmark_source(cohort, *window)
        return cls(formula, source if cause is None else source.for_cause(cause), options, learnt={LANDMARK: window[0]})

    def _result(self) -> Result:
        result = super()._result()
        stated = {
            "Landmark": f"Only subjects at risk just after the landmark, {self.learnt[LANDMARK]:g}, are used, and they "
            f"are followed until {round_end(self.source.spans.stop):g} at most.",
            "Updates": "Each marker term keeps the value that it had at the landmark, from the results known by then.",
        }
        return replace(result, conventions=result.conventions | stated)


def landmark_source(cohort: Cohort, landmark: float, horizon: float) -> Source:
    """Follow-up in (landmark, horizon]. The cohort keeps its own entries, from which links count their origin."""
    whole, tolerance = cohort_source(cohort), cohort.tolerance
    at_risk = (cohort.entry <= landmark + tolerance) & (cohort.exit > landmark + tolerance)
    if not at_risk.any():
        raise UnfitError(
            f"Nobody is at risk at the landmark {landmark:g}: follow-up runs from {cohort.entry.min():g} to "
            f"{cohort.exit.max():g}. Is it on the cohort's time scale?",
            "no_events",
        )
    known = at_risk[cohort.samples.subject] & (cohort.samples.available <= landmark + tolerance)
    late = at_risk & (cohort.exit > horizon + tolerance)
    start, stop = np.maximum(cohort.entry, landmark), np.where(late, horizon, cohort.exit)
    outside = (cohort.exit - cohort.entry).sum() - (stop - start)[at_risk].sum()
    gone, ids = f"not at risk at the landmark {landmark:g}", first_ids(cohort.ids[~at_risk])
    left_out = (
        Exclusion("subjects", int(np.count_nonzero(~at_risk)), gone, ids),
        Exclusion("events", int(np.count_nonzero(cohort.cause[~at_risk])), gone),
        Exclusion("events", int(np.count_nonzero(cohort.cause[late])), f"after the horizon {horizon:g}"),
        Exclusion("person-time", float(outside) * (outside > tolerance * cohort.n_subjects), "outside the window"),
        Exclusion("samples", int(np.count_nonzero(~known)), "not known by the landmark, or subject not at risk then"),
    )
    source = cohort_source(cohort.keep_samples(known).take(at_risk))
    spans = Intervals(source.spans.subject, start[at_risk], stop[at_risk], (cohort.cause * ~late)[at_risk])
    return replace(source, spans=spans, left_out=(*whole.left_out, *(each for each in left_out if each.count)))
