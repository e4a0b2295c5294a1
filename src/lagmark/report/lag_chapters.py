"""A report's chapters on the lag: its profile, and how well the samples support it."""

from typing import Any

from lagmark.report.diagnostics import if_possible
from lagmark.report.document import Section
from lagmark.report.finding import length_of_time
from lagmark.report.page import Chapter, Picture

MOST_SUBJECTS = 20_000  # These chapters refit the model a dozen times.


def lag_chapters(fit: Any, profile: Any, include_ids: bool) -> list[Chapter]:
    """The chapters on the first link with a lag. A `profile` that is given is shown in any case."""
    given = [] if profile is None else [_profile(profile, None)]
    links = fit.fitted.formula.links if fit.converged and hasattr(fit, "lag_profile") else ()
    link = next((each for each in links if each.lag), None)
    if link is None:
        return given
    if fit.n_subjects > MOST_SUBJECTS:
        why = (
            f"A report works out the lag's profile and support for up to {MOST_SUBJECTS:,} subjects. For more, use "
            "lagmark lag-profile and --write lag-support."
        )
        return given or [Chapter("Lag", [Section(paragraphs=[why])])]
    profiled = given or if_possible(lambda: _profile(fit.lag_profile(term=link.name), link.lag))
    return profiled + if_possible(lambda: _support(fit.lag_support(link.name), include_ids))


def _profile(profile: Any, fitted_lag: float | None) -> Chapter:
    caption = "The likelihood and the association at each lag. The shaded lags fit about as well as the best."
    (low, high), cautions = profile.interval, []
    if fitted_lag is not None and not profile.descriptive and not low <= fitted_lag <= high:
        best, used = (length_of_time(lag, profile.result.time_unit) for lag in (profile.best, fitted_lag))
        cautions.append(f"A lag of {best} fits these data clearly better than {used}: see the lag profile.")
    return Chapter("Lag profile", profile.summary().sections, [Picture(profile.plot(), caption)], cautions=cautions)


def _support(support: Any, include_ids: bool) -> Chapter:
    caption = "How far each event's lagged time is from that subject's nearest sample."
    return Chapter("Lag support", support.summary().sections, [Picture(support.plot(points=include_ids), caption)])
