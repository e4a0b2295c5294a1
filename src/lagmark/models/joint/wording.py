"""The conventions behind a joint fit, in sentences."""

from collections.abc import Sequence

from lagmark.errors import first_few
from lagmark.formula.hazard import HazardFormula
from lagmark.formula.links import Link
from lagmark.formula.syntax import label
from lagmark.models.joint.specification.design import Design
from lagmark.models.joint.specification.study import Study
from lagmark.records.protocols import ROBUST_TESTS

_EARLY = {
    "carry": "Until a full lag has passed, a link reads the trajectory at the origin (carry rule).",
    "zero": "Until a full lag has passed, the term is 0; it is active from origin + lag on (zero rule).",
}
_ERRORS = {
    "model": "Standard errors come from the observed information.",
    "sandwich": ROBUST_TESTS,
    "larger": "Standard errors come from the observed information. An association's is widened where the sandwich "
    "estimate, by subject, is larger, and its likelihood ratio is divided by that ratio of variances. The test "
    "therefore does not rest on normal markers.",
}


def conventions(design: Design, formulas: Sequence[HazardFormula]) -> dict[str, str]:
    """`formulas` are the design's own, or those of a scan's lags."""
    study, options = design.study, design.study.options
    links = [link for formula in formulas for link in formula.links]
    lags: dict[str, dict[str, None]] = {}
    for link in links:
        lags.setdefault(f"{link.kind}({label(link.marker)})", {})[_length(link.lag, study.cohort.time_unit)] = None
    stated = (f"{' or '.join(lengths)} for {name}" for name, lengths in lags.items())
    found = {
        "Model": "Markers and hazard are fitted together by full maximum likelihood, with adaptive Gauss-Hermite "
        "quadrature; the hazard reads each marker's latent trajectory, which uses all samples up to exit.",
        "Intervals": f"Follow-up is (entry, exit], and the hazard is integrated from entry. {_origin(study)}",
        "Ties": "The likelihood is in continuous time, so tied event times need no correction.",
        "Lag": f"The lag is {first_few(stated, 8)}.",
        "Early rule": _early_rules(links),
        "Baseline hazard": _baseline(design),
        "Standard errors": _ERRORS[study.errors],
    }
    if study.cohort.delayed_entry:
        found["Delayed entry"] = "The likelihood is conditional on entry: the markers' models describe those who enter."
    if design.n_causes > 1:
        found["Causes"] = "Each cause has its own baseline and coefficients, so hazard ratios are cause-specific."
    elif options.cause is not None:
        found["Causes"] = f"The event is '{options.cause}'; other causes censor, and are taken as uninformative."
    if any(link.kind == "observed" for link in links):
        found["Update rule"] = "An observed() result known at s applies for t > s, until the next."
    if options.ridge:
        found["Penalty"] = (
            f"Associations per standard deviation have a ridge penalty of {options.ridge:g}, so they and their "
            "intervals are shrunk towards 0. The log-likelihood is shown without the penalty."
        )
    return found


def _origin(study: Study) -> str:
    if study.learnt["origin"] is None:
        return "Each subject's origin is their entry or, if it is earlier, their first sample."
    return f"The origin is at {study.learnt['origin']:g}."


def _early_rules(links: Sequence[Link]) -> str:
    zeroed = first_few(dict.fromkeys(link.name for link in links if link.early == "zero"))
    if all(link.early == links[0].early for link in links):
        return _EARLY[links[0].early]
    return f"For {zeroed}: {_EARLY['zero']} For the other links: {_EARLY['carry']}"


def _length(lag: float, unit: str | None) -> str:
    return f"{lag:g} {unit.removesuffix('s') if lag == 1 else unit}" if unit else f"{lag:g}"


def _baseline(design: Design) -> str:
    baselines = [baseline for row in design.baselines for baseline in row]
    shape = {"weibull": "Weibull", "piecewise": "constant on (a, b] pieces", "spline": "a B-spline on the log scale"}
    options = design.study.options
    sentence = f"The baseline hazard is {shape[options.baseline_hazard]}"
    if knots := baselines[0].knots[1:-1] if len(baselines) == 1 else options.knots:
        sentence += f", with knots at {', '.join(f'{knot:.4g}' for knot in knots)}"
    if len(baselines) == 1 and baselines[0].degree:
        sentence += f", level after {baselines[0].knots[-1]:.4g}"
    if len(baselines) > 1:
        sentence += ", with one for each stratum and cause"
    return sentence + "; its parameters are not centred, so they hold for covariates and markers at 0."
