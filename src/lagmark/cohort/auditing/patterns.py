"""Patterns in time that weaken a fit: stale values, thin risk sets, and sampling that foretells the event."""

import numpy as np
from scipy.special import pdtrc

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.auditing.findings import Finding, Source
from lagmark.cohort.auditing.history import History
from lagmark.cohort.runs import paired, run_continues, run_starts
from lagmark.cohort.samples import Samples
from lagmark.errors import first_few

FEW_AT_RISK = 5
FEWEST_SUBJECTS = 20  # with fewer, every risk set is thin and no pattern can be told from chance
BUNCHING_P = 1e-4


def usual_gap(samples: Samples) -> float | None:
    """The median time between a subject's samples, if there are enough to tell."""
    gaps = np.diff(samples.time)[run_continues(samples.subject)[:-1]]
    return float(np.median(gaps[gaps > 0])) if np.count_nonzero(gaps) >= 5 else None


def stale_values(history: History, present: dict[str, Flags], limit: float | None, source: Source) -> list[Finding]:
    """Results carried too long. `present` says, for each name, which samples have a result."""
    stale, limits = np.zeros(len(history.samples), dtype=bool), {}
    for name, has_result in present.items():
        rows = np.flatnonzero(has_result)
        samples = history.samples.take(rows)
        ages = _age_when_replaced(samples, history.exit)
        oldest = _far_beyond_usual(samples, ages) if limit is None else limit
        if np.any(ages > oldest):
            stale[rows[ages > oldest]], limits[name] = True, oldest
    listed = first_few(f"{name} (over {history.span(oldest)})" for name, oldest in limits.items())
    message = f"Results are carried long without a new one: {listed}. A Cox fit tends to understate their effect."
    return source.report("stale values", "warning", stale, message)


def _age_when_replaced(samples: Samples, exit: Floats) -> Floats:
    replaced = np.where(run_continues(samples.subject), np.roll(samples.available, -1), np.inf)
    return np.minimum(replaced, exit[samples.subject]) - samples.time


def _far_beyond_usual(samples: Samples, ages: Floats) -> float:
    """Missed visits are normal. Stale is much follow-up beyond four gaps, or a gap far out in the tail."""
    gap, ages = usual_gap(samples), ages[ages > 0]
    if gap is None or not ages.size:
        return np.inf
    if np.maximum(ages - 4 * gap, 0).sum() > 0.05 * ages.sum():
        return 4 * gap
    return max(4 * gap, 3.5 * float(np.quantile(ages, 0.99, method="lower")))


def sparse_risk_sets(history: History, source: Source) -> list[Finding]:
    """Events with hardly anyone to compare with. `source` describes the spans."""
    events = np.flatnonzero(history.event)
    if len(history.ids) < FEWEST_SUBJECTS or not events.size:
        return []
    times = history.stop[events]
    sparse = history.at_risk(times) < FEW_AT_RISK
    ends = np.unique(history.stop)
    # At the very end follow-up thins out by nature. Before that, the few who are there carry much weight.
    early = times < ends[history.at_risk(ends) >= 2 * FEW_AT_RISK].max(initial=-np.inf)
    thin = f"Fewer than {FEW_AT_RISK} subjects are at risk at these events"
    advice = "Survival curves are unreliable from there on: consider a later start."
    return [
        *source.report("sparse risk sets", "warning", events[sparse & early], f"{thin}, and more come later. {advice}"),
        *source.report("sparse risk sets", "note", events[sparse & ~early], f"{thin}, so the hazard there is rough."),
    ]


def informative_visits(history: History, source: Source) -> list[Finding]:
    """Visits, or first samples, that bunch before events. `source` describes the samples."""
    samples = history.samples
    if len(history.ids) < FEWEST_SUBJECTS or not history.event.any():
        return []
    during = (samples.time > history.entry[samples.subject]) & (samples.time <= history.exit[samples.subject])
    tenth, gap = float(np.median(history.stop - history.entry[history.subject])) / 10, usual_gap(samples)
    kinds = {
        "visits before events": ("a visit", during, tenth if gap is None else gap / 4),
        "first samples before events": ("a first sample", during & run_starts(samples.subject), tenth),
    }
    findings = []
    for check, (what, chosen, window) in kinds.items():
        rows = np.flatnonzero(chosen)
        hits, expected = _recent_at_events(history, samples.take(rows), window)
        if len(hits) >= max(3, 1.25 * expected) and pdtrc(len(hits) - 1, expected) < BUNCHING_P:
            message = (
                f"{len(hits):,} events come within {history.span(window)} of {what}, where {expected:.1f} would by "
                "chance. If falling ill prompts sampling, the association can be overstated: try a lag."
            )
            findings += source.report(check, "warning", rows[hits], message)
    return findings


def _recent_at_events(history: History, samples: Samples, window: float) -> tuple[Ints, float]:
    """The samples just before an event, and the number expected from the others at risk, as in a log-rank test."""
    who, times = history.subject[history.event], history.stop[history.event]
    if not len(samples):
        return np.empty(0, dtype=np.int64), 0.0
    following = np.where(run_continues(samples.subject), np.roll(samples.time, -1), np.inf)
    ends = np.minimum.reduce([samples.time + window, following, np.nextafter(history.exit[samples.subject], np.inf)])
    recent = np.searchsorted(np.sort(samples.time), times, "right") - np.searchsorted(np.sort(ends), times, "right")
    last = np.searchsorted(paired(samples.subject, samples.time), paired(who, times), "right") - 1
    hit = (last >= 0) & (samples.subject[last] == who) & (times < ends[last])
    return last[hit], float(np.minimum(recent / history.at_risk(times), 1).sum())
