"""The sentences in which a Cox fit states its conventions."""

from lagmark.cohort.events import SINGLE_CAUSE
from lagmark.formula.hazard import HazardFormula
from lagmark.formula.links import Link
from lagmark.formula.syntax import TIME, label, mentions
from lagmark.models.cox.design import Options
from lagmark.models.cox.partial.estimate import Estimate
from lagmark.models.cox.source import Source

_INTERVALS = "Intervals are (start, stop]: a value known at s applies after s, and an event at s sees the one before."
_READINGS = {
    "slope": "A slope comes from the last two results, and is 0 until there are two.",
    "area": "An area integrates the last observed value, from when there is one.",
    "average": "An average is the mean over time of the last observed value.",
    "weighted": "A weighted term integrates the last observed value against an estimated weight curve.",
    "baseline": "A baseline is the latest result sampled by the origin.",
    "change": "A change is the last observed value less the baseline.",
}


def conventions(formula: HazardFormula, source: Source, options: Options, clustered_on: str = "") -> dict[str, str]:
    """A heading and its sentences for each convention that applies."""
    stated = {
        "Intervals": _INTERVALS,
        "Updates": _updates(formula, source),
        "Ties": f"Tied event times are handled by {options.ties.capitalize()}'s method.",
        "Lag": _lags(formula, source.time_unit),
        "Early rule": _early_rules(formula, options.invariant),
        "Coefficients": _time_varying(formula),
    }
    if formula.strata:
        stated["Strata"] = f"Each stratum of {', '.join(map(label, formula.strata))} has its own baseline hazard."
    if source.causes != SINGLE_CAUSE:
        stated["Causes"] = f"Hazards are cause-specific ({', '.join(source.causes)}): other causes censor follow-up."
    if source.cohort and source.cohort.delayed_entry:
        stated["Entry"] = "Subjects are at risk only from their delayed entry."
    if options.weights is not None:
        named = options.weights if isinstance(options.weights, str) else "the given case weights"
        stated["Weights"] = f"The partial likelihood is weighted by {named}."
        stated["Weights"] += " Standard errors take each weight for a count of people." * (options.robust is False)
    if clustered_on:
        stated["Standard errors"] = (
            f"Standard errors and the Wald test are robust (sandwich), {clustered_on}; "
            "the likelihood-ratio and score tests assume independence."
        )
    return {heading: text for heading, text in stated.items() if text}


def _updates(formula: HazardFormula, source: Source) -> str:
    cohort = source.cohort
    if cohort is None:
        return "Covariates are used as the table gives them."
    if not formula.links:
        return ""
    known = "became known" if cohort.has_available else "was sampled"
    sentences = [
        f"Each result is carried forward from when it {known}, and a subject is at risk only while every marker has "
        "a value.",
        *(_READINGS.get(link.kind) for link in formula.links),
    ]
    sentences += [
        f"A result of {label(link.marker)} expires after {_duration(link.expires, cohort.time_unit)}."
        for link in formula.links
        if link.expires
    ]
    if cohort.baseline_within:
        within = _duration(cohort.baseline_within, cohort.time_unit)
        sentences.append(f"A first sample within {within} of the origin is the baseline.")
    if cohort.duplicates:
        sentences.append(f"Of replicates, the {cohort.duplicates} is used.")
    return " ".join(dict.fromkeys(filter(None, sentences)))


def _duration(length: float, time_unit: str | None) -> str:
    unit = time_unit or "time units"
    return f"{length:.4g} {unit.removesuffix('s') if length == 1 else unit}"


def _lags(formula: HazardFormula, time_unit: str | None) -> str:
    if not any(link.lag for link in formula.links):
        return "No lag is applied (lag 0)."
    markers_at: dict[float, dict[str, None]] = {}
    for link in formula.links:
        markers_at.setdefault(link.lag, {})[label(link.marker)] = None
    parts = [f"{_duration(lag, time_unit)} for {', '.join(markers)}" for lag, markers in markers_at.items()]
    return f"The lag, counted from sampling, is {'; '.join(parts)}."


def _early_rules(formula: HazardFormula, invariant: bool) -> str:
    rules = {link.early for link in formula.links}
    sentences = []
    if "carry" in rules:
        sentences.append("Under the carry rule, the baseline value is used until a full lag has passed.")
    if "zero" in rules:
        sentences.append("Under the zero rule, the term is 0 until a full lag has passed.")
    if any(link.brings_nuisance for link in formula.links):
        sentences.append(
            "The link's value for a constant marker is a nuisance term, unless the baseline hazard already spans it, "
            "so the result does not depend on where the marker's zero lies."
            if invariant
            else "The literal model is fitted, which can depend on where the marker's zero lies."
        )
    return " ".join(sentences)


def _time_varying(formula: HazardFormula) -> str:
    varying = any(not isinstance(factor, Link) and mentions(factor, TIME) for term in formula.terms for factor in term)
    return "A product with a function of time is a time-varying coefficient." if varying else ""


def fit_notes(source: Source, options: Options, found: Estimate) -> list[str]:
    notes = []
    if options.max_iter == 0:
        notes.append("The model was evaluated at its initial values, not fitted (max_iter=0).")
    elif not found.converged:
        notes.append(
            f"The fit did not converge within max_iter={options.max_iter} steps; do not rely on its estimates."
        )
    if found.unbounded_nuisance:
        notes.append("A nuisance term has no finite estimate, for want of events; the other terms are at their limit.")
    if source.id_column is None and source.spans.start.any():
        notes.append("Without id=, each row counts as a subject, and overlaps and recurrent events go unseen.")
    return notes
