"""The summary of a fit: its estimates, its conventions and the account of what it left out."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
import pandas as pd

from lagmark.cohort.exclusions import Exclusion
from lagmark.records.result import Result, anonymous, wald_table
from lagmark.report.document import Section, Summary, Table
from lagmark.report.numbers import counted, number, p_value, ratio

MODEL_NAMES = {"cox": "Time-dependent Cox model", "joint": "Joint model"}
ASSOCIATION = "Each hazard ratio is an association, given the other terms. It is not evidence of cause."
NOT_A_LEAD_TIME = "A joint model's lag is not a lead time: later samples also inform the earlier trajectory."
NOT_CONVERGED = "The fit did NOT converge: these numbers are not at the maximum of the likelihood."


def summarise(result: Result, include_ids: bool = True) -> Summary:
    return Summary(
        [
            overview(result),
            *estimates(result),
            *details(result),
            Section("Conventions", facts=conventions(result)),
            left_out(result.left_out, include_ids),
            Section("Notes", bullets=result.notes),
        ]
    )


def model_name(result: Result) -> str:
    return "Landmark Cox model" if "Landmark" in result.conventions else MODEL_NAMES[result.estimator]


def overview(result: Result) -> Section:
    likelihood = "log partial likelihood" if result.estimator == "cox" else "log-likelihood"
    facts = {
        "Formula": result.formula,
        "Markers": "; ".join(result.markers),
        "Data": sizes(result) + (f"; time in {result.time_unit}" if result.time_unit else ""),
        "Fit": f"{likelihood} {result.loglik:.2f}, {counted(result.n_parameters, 'parameters')}, "
        f"AIC {result.aic:.2f}, BIC {result.bic:.2f}",
        "Warning": "" if result.converged else NOT_CONVERGED,
    }
    return Section(model_name(result), facts={name: fact for name, fact in facts.items() if fact})


def sizes(result: Result) -> str:
    samples = f" and {counted(result.n_samples, 'samples')}" if result.n_samples else ""
    return f"{counted(result.n_subjects, 'subjects')} with {counted(result.n_events, 'events')}{samples}"


def estimates(result: Result) -> list[Section]:
    """The hazard ratios per unit and, for markers, per standard deviation."""
    effects = [result.effects[place] for place in result.positions("marker", "covariate")]
    rows = [
        [row.Index, *_ratio_cells(row), p_value(row.p_value), *_estimate_cells(row), f"{row.z:.2f}", effect.unit]
        for row, effect in zip(result.table("marker", "covariate").itertuples(), effects, strict=True)
    ]
    scaled = [[row.Index, *_ratio_cells(row), number(row.sd), row.sd_of] for row in per_deviation(result).itertuples()]
    header = ["term", "HR", "95% CI", "p", "log HR", "std error", "z", "unit"]
    return [
        Section("Hazard ratios", Table(header, rows, (0, 7))),
        Section("Hazard ratios per standard deviation", Table(["term", "HR", "95% CI", "SD", "of"], scaled, (0, 4))),
    ]


def per_deviation(result: Result) -> pd.DataFrame:
    """The marker effects for a step of one standard deviation, with that deviation and what it is of."""
    places = [place for place in result.positions("marker") if result.effects[place].sd > 0]
    effects = [result.effects[place] for place in places]
    sd = np.array([effect.sd for effect in effects])
    errors = np.sqrt(result.vcov.diagonal()[places])
    table = wald_table([effect.name for effect in effects], result.estimate[places] * sd, errors * sd)
    return table.assign(sd=sd, sd_of=[effect.sd_of for effect in effects])


def details(result: Result) -> list[Section]:
    """Nuisance terms, the parameters outside the hazard terms, and the tests."""
    nuisance = [[row.Index, *_estimate_cells(row)] for row in result.table("nuisance").itertuples()]
    why = "These keep the hazard ratios the same wherever the marker's zero lies. They have no meaning of their own."
    sections = [Section("Nuisance terms", Table(["term", "estimate", "std error"], nuisance), [why])] * bool(nuisance)
    for group, members in groupby(result.parameters, key=lambda parameter: parameter.group):
        rows = [[member.name, number(member.estimate), number(member.std_error)] for member in members]
        sections.append(Section(sentence_case(group), Table(["parameter", "estimate", "std error"], rows)))
    tests = [[test.name, f"{test.chisq:.2f}", str(test.df), p_value(test.p_value)] for test in result.tests]
    return [*sections, Section("Tests", Table(["test", "chi-square", "df", "p"], tests))]


def conventions(result: Result) -> dict[str, str]:
    """The estimator's own conventions, and how its hazard ratios are to be read."""
    said = " ".join((*result.conventions.values(), *result.notes))
    lagged = result.estimator == "joint" and "lag" in result.formula and "lead time" not in said
    return {**result.conventions, "Reading": f"{ASSOCIATION} {NOT_A_LEAD_TIME}" if lagged else ASSOCIATION}


def left_out(exclusions: Iterable[Exclusion], include_ids: bool) -> Section:
    lines = list(map(_exclusion, exclusions if include_ids else anonymous(list(exclusions))))
    return Section("Left out", bullets=lines, paragraphs=() if lines else ["No subject, event or sample."])


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def _exclusion(exclusion: Exclusion) -> str:
    what = "of person-time" if exclusion.what == "person-time" else exclusion.what
    amount = f"Some {exclusion.what}" if np.isnan(exclusion.count) else counted(exclusion.count, what)
    named = f" (first ids: {', '.join(exclusion.ids)})" if exclusion.ids else ""
    return f"{amount}: {exclusion.reason}{named}"


def _ratio_cells(row: pd.Series) -> tuple[str, str]:
    return ratio(row.hazard_ratio, row.hr_low, row.hr_high)


def _estimate_cells(row: pd.Series) -> tuple[str, str]:
    return number(row.estimate), number(row.std_error)
