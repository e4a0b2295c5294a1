"""A report's chapters on the lag: its profile, and how well the samples support it."""

from typing import Any

from lagmark.report.diagnostics import if_possible
from lagmark.report.document import Section
from lagmark.report.page import Chapter, Picture

MOST_PROFILED = 20_000  # subjects: a profile refits the model a dozen times


def lag_chapters(fit: Any, profile: Any, include_ids: bool) -> list[Chapter]:
    """Nothing for a model with no lag, unless a `profile` is given."""
    if not (fit.converged and hasattr(fit, "lag_profile")):
        return []
    lagged = [link.name for link in fit.fitted.formula.links if link.lag]
    if profile is None and not lagged:
        return []
    if profile is not None:
        profiled = [_profile(profile)]
    elif fit.n_subjects <= MOST_PROFILED:
        profiled = if_possible(lambda: _profile(fit.lag_profile(term=lagged[0])))
    else:
        why = f"A report profiles the lag for up to {MOST_PROFILED:,} subjects. For more, use lagmark lag-profile."
        profiled = [Chapter("Lag profile", [Section(paragraphs=[why])])]
    return profiled + (if_possible(lambda: _support(fit.lag_support(lagged[0]), include_ids)) if lagged else [])


def _profile(profile: Any) -> Chapter:
    caption = "The likelihood and the association at each lag. The shaded lags fit about as well as the best."
    return Chapter("Lag profile", profile.summary().sections, [Picture(profile.plot(), caption)])


def _support(support: Any, include_ids: bool) -> Chapter:
    caption = "How far each event's lagged time is from that subject's nearest sample."
    return Chapter("Lag support", support.summary().sections, [Picture(support.plot(points=include_ids), caption)])
