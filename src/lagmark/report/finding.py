"""A fit's finding in plain words."""

import math
import re
from typing import Any

import numpy as np

from lagmark.cohort.times import unit_name
from lagmark.errors import LagmarkError
from lagmark.formula.links import LINK_PARAMETERS
from lagmark.formula.parser import bind, parse
from lagmark.formula.syntax import Call, Column, Literal, Node, label
from lagmark.records.result import ChiSquare, Effect, Result
from lagmark.report.numbers import counted, number, p_clause, ratio
from lagmark.report.summary import ASSOCIATION, per_deviation, sentence_case, sizes

LEVEL = 0.05
MOST_SENTENCES = 5
_LEVELS = ("value", "observed", "average", "baseline")
_DOUBLING = {"log": math.log(2), "log2": 1.0, "log10": math.log10(2)}
_READINGS = {
    "value": "the level of {}",
    "observed": "the recorded value of {}",
    "slope": "the rate of change of {}",
    "area": "the accumulated level of {}",
    "average": "the average level of {}",
    "weighted": "the weighted history of {}",
    "baseline": "the baseline level of {}",
    "change": "the change since baseline in {}",
}


def finding(result: Result) -> list[str]:
    """A paragraph for each marker term or, where there is none, for each covariate."""
    terms: dict[tuple[str, str], list[int]] = {}
    for place in result.positions("marker") or result.positions("covariate"):
        terms.setdefault((result.effects[place].term, result.effects[place].cause), []).append(place)
    tested = [(_wald_test(result, places), places) for places in terms.values()]
    closing = f"The model used {sizes(result)}. {ASSOCIATION}"
    if len(tested) > MOST_SENTENCES:
        closing = f"These are the {MOST_SENTENCES} clearest of {len(tested)} terms. {closing}"
        tested = sorted(tested, key=lambda pair: pair[0].p_value)[:MOST_SENTENCES]
    return [*(_paragraph(result, test, places) for test, places in tested), closing]


def in_words(term: str, time_unit: str | None) -> str:
    """From value(bili, lag=1) to "the level of bili 1 year earlier". What is not one link stays as written."""
    node = _parsed(term)
    if not isinstance(node, Call) or node.function not in LINK_PARAMETERS:
        return f"the term {term}"
    bound = bind(node, LINK_PARAMETERS[node.function])
    words = _READINGS[node.function].format(label(bound["m"]))
    if "window" in bound:
        words += f" over a window of {_duration(bound['window'], time_unit)}"
    if bound.get("lag", Literal(0.0)) != Literal(0.0):
        words += f" {_duration(bound['lag'], time_unit)} earlier"
    return words


def length_of_time(length: float, time_unit: str | None) -> str:
    unit = time_unit or "time units"
    return counted(length, unit) if float(length).is_integer() else f"{length:.3g} {unit}"


def _duration(node: Node, time_unit: str | None) -> str:
    assert isinstance(node, Literal)
    if not isinstance(node.value, str):
        return length_of_time(node.value, time_unit)
    written = re.fullmatch(r"([\d.]+)\s*([a-z]+)", node.value.strip().lower())
    return length_of_time(float(written[1]), unit_name(written[2])) if written else node.value


def _wald_test(result: Result, places: list[int]) -> ChiSquare:
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.sqrt(result.vcov.diagonal()[places])
        z, correlation = (
            result.estimate[places] / errors,
            result.vcov[np.ix_(places, places)] / np.outer(errors, errors),
        )
    chisq = z @ np.linalg.pinv(correlation) @ z if np.isfinite(correlation).all() else np.nan
    return ChiSquare("Wald", float(chisq), len(places))


def _paragraph(result: Result, test: ChiSquare, places: list[int]) -> str:
    effect = result.effects[places[0]]
    is_bare = effect.role == "marker" and effect.term in result.markers and effect.name.endswith(effect.term)
    words = _READINGS["value"].format(effect.term) if is_bare else in_words(effect.term, result.time_unit)
    hazard = f"hazard of {effect.cause}" if effect.cause not in ("", "event") else "hazard of the event"
    clear = test.p_value < LEVEL
    opening = f"{sentence_case(words)} was {'' if clear else 'not clearly '}associated with the {hazard}"
    if len(places) > 1:
        return (
            f"{opening} (Wald test of its {test.df} coefficients, {_p_aloud(test.p_value)}). "
            "No one hazard ratio describes it."
        )
    row = result.table(effect.role).loc[effect.name]
    if clear and effect.name.endswith(effect.term):  # A level of a category is neither high nor low.
        opening += f": the higher it was, the {'higher' if row.estimate > 0 else 'lower'} the hazard"
    estimate, interval = ratio(row.hazard_ratio, row.hr_low, row.hr_high)
    sentence = (
        f"{opening}. The hazard ratio was {estimate} {effect.unit} (95% interval {interval}; {_p_aloud(row.p_value)})."
    )
    scales = [_per_doubling(effect, row), _per_deviation(result, effect.name)]
    return " ".join(filter(None, [sentence, *scales, _caveat(result, effect.term)]))


def _p_aloud(value: float) -> str:
    """The tables have the exact figure."""
    return "p < 0.001" if value < 0.001 else p_clause(value)


def _per_doubling(effect: Effect, row: Any) -> str:
    """A step of 1 in a logarithm means little to a clinician."""
    marker = _parsed(effect.term)
    if isinstance(marker, Call) and marker.function in _LEVELS:
        marker = bind(marker, LINK_PARAMETERS[marker.function])["m"]
    if not (isinstance(marker, Call) and marker.function in _DOUBLING):
        return ""
    if len(marker.arguments) != 1 or marker.options or not isinstance(marker.arguments[0], Column):
        return ""
    estimate, interval = ratio(*np.array([row.hazard_ratio, row.hr_low, row.hr_high]) ** _DOUBLING[marker.function])
    return f"Per doubling of {label(marker.arguments[0])} it was {estimate} ({interval})."


def _parsed(term: str) -> Node | None:
    try:
        return parse(term)
    except LagmarkError:  # Names of terms leave the backticks off bare columns.
        return None


def _per_deviation(result: Result, name: str) -> str:
    scaled = per_deviation(result)
    if name not in scaled.index:
        return ""
    row = scaled.loc[name]
    estimate, interval = ratio(row.hazard_ratio, row.hr_low, row.hr_high)
    return f"Per standard deviation ({number(row.sd, 3)}) it was {estimate} ({interval})."


def _caveat(result: Result, term: str) -> str:
    interacts = any(other.term.startswith(f"{term}:") or other.term.endswith(f":{term}") for other in result.effects)
    return "This holds where the terms that it interacts with are 0, or at their reference level." * interacts
