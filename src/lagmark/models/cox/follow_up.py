"""Who is at risk when, and the account of the follow-up and samples that a fit cannot use."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats
from lagmark.cohort import Exclusion
from lagmark.cohort.intervals import Intervals, cut_follow_up, losses
from lagmark.cohort.steps import INACTIVE, NO_VALUE, Steps, fixed_steps
from lagmark.formula.hazard import HazardFormula
from lagmark.formula.links import Link
from lagmark.formula.syntax import label
from lagmark.models.cox.readings import Points
from lagmark.models.cox.source import Source
from lagmark.models.cox.terms import Terms

_OTHER_LAGS = "not usable at another lag of the comparison"
_LATE_BASELINE = (
    "Events were left out because the first result came after the origin. If such a sample is the study's baseline "
    "visit, say so with Cohort(baseline_within=)."
)


class FollowUp:
    """The `rows` on which every term has a value. Rows are cut at each new result and at each break in time.

    The links of the formulas `alongside`, and the steps of `within`, must have a value too.
    """

    def __init__(
        self,
        source: Source,
        terms: Terms,
        weight: Floats | None,
        alongside: Sequence[HazardFormula],
        within: Sequence[Steps],
    ) -> None:
        self.source, self.terms = source, terms
        self.left_out: list[Exclusion] = []
        self.notes: list[str] = []
        self.rows = source.spans
        self._drop_empty_spans()
        if weight is not None:
            self._drop(weight == 0, "weight is 0")
        for name in terms.formula.columns:
            if source.cohort is None or source.cohort.role(name) == "subject":
                self._drop(pd.isna(source.scope.column(name).array), f"{name} is missing")
        own = terms.links()
        others = [link for formula in alongside for link in terms.links(formula) if link not in own]
        for link in own:
            self._wait_for(link, f"no value of {label(link.marker)} yet")
        for link in others:
            self._wait_for(link, _OTHER_LAGS)
        self._cut(own, others, within)

    def _drop_empty_spans(self) -> None:
        rows, person = self.rows, self.source.person
        empty = rows.start >= rows.stop - self.source.tolerance
        if empty.any():
            gone, events = np.setdiff1d(person[empty], person[~empty]), person[empty & (rows.cause > 0)]
            self.left_out += losses(self.source.ids, gone, events, gone, 0.0, "no follow-up (stop equals start)")

    def _drop(self, rows: Flags, reason: str) -> None:
        if rows.any():
            self._postpone(np.where(rows, np.inf, self.rows.start), reason)

    def _postpone(self, start: Floats, reason: str) -> Flags:
        """Start each row no earlier than this, count the cost, and return the rows that are lost."""
        rows, tolerance = self.rows, self.source.tolerance
        late = (start > rows.start + tolerance) & (rows.start < rows.stop - tolerance)
        if not late.any():
            return late
        start = np.where(late, np.minimum(start, rows.stop), rows.start)
        person, remains = self.source.person[rows.subject], start < rows.stop - tolerance
        lost, stays = late & ~remains, np.zeros(len(self.source.ids), dtype=bool)
        stays[person[remains]] = True
        gone, events = np.unique(person[lost & ~stays[person]]), person[lost & (rows.cause > 0)]
        self._count(losses(self.source.ids, gone, events, person[late], (start - rows.start).sum(), reason))
        self.rows = replace(rows, start=start)
        return lost

    def _count(self, exclusions: list[Exclusion]) -> None:
        for new in exclusions:
            same = [
                place for place, old in enumerate(self.left_out) if (old.what, old.reason) == (new.what, new.reason)
            ]
            if same:
                self.left_out[same[0]] = replace(self.left_out[same[0]], count=self.left_out[same[0]].count + new.count)
            else:
                self.left_out.append(new)

    def _wait_for(self, link: Link, reason: str) -> None:
        reading = self.terms.markers.reading(link)
        lost = self._postpone(reading.opens, reason) & (self.rows.cause > 0)
        if lost.any() and _LATE_BASELINE not in self.notes:
            visits = reading.visits
            sampled_late = reading.present & (visits.sampled > visits.origin[visits.subject] + visits.tolerance)
            if lost[visits.subject[sampled_late]].any():
                self.notes.append(_LATE_BASELINE)

    def _cut(self, own: list[Link], others: list[Link], within: Sequence[Steps]) -> None:
        spans, tolerance = self.rows, self.source.tolerance
        gaps = [(self._steps(link), f"{label(link.marker)} had expired") for link in own if link.expires]
        gaps += [(self._steps(link).gaps_only(), _OTHER_LAGS) for link in others if link.expires]
        gaps += [(steps, "thinly supported by samples") for steps in within]
        cuts = [steps for link in own for steps in self.terms.markers.reading(link).cuts]
        cuts = list(dict.fromkeys([*cuts, *(steps for steps, _ in gaps)]))
        if self.terms.breaks:
            cuts.append(fixed_steps(self.terms.breaks, len(spans), tolerance))
        self.rows = cut_follow_up(spans.start, spans.stop, spans.cause, cuts, tolerance)
        for steps, reason in gaps:
            self._remove(steps.visit_at(self.rows.subject, self.rows.stop) == NO_VALUE, reason)

    def _steps(self, link: Link) -> Steps:
        return self.terms.markers.reading(link).steps

    def _remove(self, rows: Flags, reason: str) -> None:
        if rows.any():
            self._drop(rows, reason)
            self.rows = self.rows.take(~rows)

    def drop_eventless_start(self) -> None:
        """If no event precedes a zero rule's lag, its nuisance term is infinite: that stretch has no hazard."""
        for link, *others in self.terms.formula.terms:
            if not others and isinstance(link, Link) and link.kind == "value" and link.brings_nuisance:
                ends = self.rows.take(self.rows.cause > 0)
                if not (self._steps(link).visit_at(ends.subject, ends.stop) == INACTIVE).any():
                    inactive = self._steps(link).visit_at(self.rows.subject, self.rows.stop) == INACTIVE
                    self._remove(inactive, "before the lag, where no event occurred")

    def units_kept(self) -> Flags:
        kept = np.zeros(len(self.source.spans), dtype=bool)
        kept[self.rows.subject] = True
        return kept


def sample_account(source: Source, terms: Terms, points: Points, kept: Flags) -> tuple[int, list[Exclusion]]:
    """How many samples inform the fit, and why the others do not."""
    if source.cohort is None:
        return 0, []
    total, links = len(source.cohort.samples), terms.links()
    if not links:
        return 0, [Exclusion("samples", total, "the model reads no marker")] if total else []
    visits = terms.markers.visits
    used, present = np.zeros(len(visits) + 2, dtype=bool), np.zeros(len(visits), dtype=bool)
    for reading in {each.steps: each for each in map(terms.markers.reading, links)}.values():
        used[reading.used(points)] = True  # NO_VALUE and INACTIVE land in the two spare places
        present |= reading.present
    unused = np.flatnonzero(~used[:-2])
    sizes = np.ones(len(unused), np.int64) if visits.sizes is None else visits.sizes[unused]
    at_risk, present = kept[visits.subject[unused]], present[unused]
    counts = {
        "sampled at exit, or not known before it": total - visits.n_samples,
        "no result for the model's markers": sizes[~present].sum(),
        "subject left out": sizes[present & ~at_risk].sum(),
        "never in force while at risk (superseded, or within the lag of exit)": sizes[present & at_risk].sum(),
    }
    left_out = [Exclusion("samples", int(count), reason) for reason, count in counts.items() if count]
    return total - int(sum(counts.values())), left_out


def merged_spans(rows: Intervals, labels: Sequence[np.ndarray], tolerance: float) -> list[np.ndarray]:
    """The follow-up with abutting rows joined where their labels agree, so that it does not show how it was cut."""
    opens = np.ones(len(rows), dtype=bool)
    opens[1:] = (np.abs(rows.start[1:] - rows.stop[:-1]) > tolerance) | (rows.cause[:-1] > 0)
    for column in labels:
        opens[1:] |= column[1:] != column[:-1]
    first = np.flatnonzero(opens)
    last = np.append(first[1:], len(rows)) - 1
    return [rows.start[first], rows.stop[last], rows.cause[last], *(column[first] for column in labels)]
