"""The summaries of a lag profile and of lag support."""

import numpy as np

from lagmark.lags.profile import Profile
from lagmark.lags.support import Support
from lagmark.report.document import Section, Summary, Table
from lagmark.report.numbers import number, p_clause, p_value, ratio
from lagmark.report.summary import ASSOCIATION, MODEL_NAMES, NOT_A_LEAD_TIME


def profile_summary(profile: Profile) -> Summary:
    result, (low, high) = profile.result, profile.interval
    unit = f" {result.time_unit}" if result.time_unit else ""
    kind = "descriptive range" if profile.descriptive else "95% profile interval"
    with np.errstate(over="ignore"):
        estimate, limits = ratio(*np.exp([profile.association, *profile.association_interval]))
    reference = "descriptive" if profile.descriptive else "likelihood ratio, against half χ² on 0 and half on 1 df"
    facts = {
        "Model": f"{MODEL_NAMES[result.estimator]}, {result.formula}",
        "Markers": "; ".join(profile.markers) * (result.estimator == "joint"),
        "Best lag": f"{number(profile.best, 3)}{unit} ({kind} {number(low, 3)} to {number(high, 3)})",
        "Against lag 0": f"{p_clause(profile.p_value)} ({reference})",
        "Hazard ratio": f"{estimate} {profile.association_unit} at the best lag, for {profile.association_name} "
        f"({kind} over all lags {limits})",
        "Early rule": result.conventions.get("Early rule", ""),
        "Reading": " ".join(
            filter(None, [ASSOCIATION, NOT_A_LEAD_TIME * (result.estimator == "joint"), profile.descriptive])
        ),
    }
    rows = [
        [f"{row.lag:g}", f"{row.loglik:.2f}", f"{row.deviance:.2f}", *ratio(row.hazard_ratio, row.hr_low, row.hr_high)]
        for row in profile.table.itertuples()
    ]
    return Summary(
        [
            Section(f"Lag of {profile.term}", facts={name: fact for name, fact in facts.items() if fact}),
            Section(
                "At each lag, taken as known", Table(["lag", "log-likelihood", "deviance", "HR", "95% CI"], rows, ())
            ),
            Section("Notes", bullets=profile.notes),
        ]
    )


def support_summary(support: Support) -> Summary:
    latent = support.result.estimator == "joint"
    header = [
        "term",
        "before origin",
        "between samples",
        "beyond samples",
        "thin",
        "gap",
        "nearest sample",
        "latent SD",
    ]
    shares = [
        [str(name), *(f"{share:.0%}" for share in row.iloc[:4]), *(number(value, 3) for value in row.iloc[4:])]
        for name, row in support.shares.iterrows()
    ]
    width = len(header) - (not latent)
    reading = (
        "Shares of the events, by where the lagged time lies. It is thinly supported if it is before the origin, or "
        f"more than the gap {'from every sample taken before the event' if latent else 'after the latest sample'}. "
        f"The last {'two columns are medians' if latent else 'column is a median'}."
    )
    refits = [
        [
            row.term,
            row.fit,
            *ratio(row.hazard_ratio, row.hr_low, row.hr_high),
            p_value(row.p_value),
            f"{row.n_events:,}",
        ]
        for row in support.refits.itertuples()
    ]
    return Summary(
        [
            Section("Support for the lag", Table(header[:width], [row[:width] for row in shares]), [reading]),
            Section("The association, refitted", Table(["term", "fit", "HR", "95% CI", "p", "events"], refits, (0, 1))),
            Section("Notes", bullets=support.notes),
        ]
    )
