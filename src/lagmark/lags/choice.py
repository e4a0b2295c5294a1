"""Which of a fit's links a question is about."""

from collections.abc import Sequence

from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError, did_you_mean, first_few
from lagmark.formula.links import Link
from lagmark.formula.syntax import columns_in, label
from lagmark.io.names import as_list
from lagmark.records.protocols import Fitted


def cohort_of(fitted: Fitted, purpose: str) -> Cohort:
    """The cohort of a fit that can be asked further questions."""
    if fitted.cohort is None:
        raise LagmarkError(f"{purpose} needs the samples behind the rows. Fit the model to a Cohort, not to a table.")
    if not fitted.result.converged:
        raise LagmarkError(f"{purpose} needs a fit that has converged, and this one has not.")
    return fitted.cohort


def named_links(links: Sequence[Link], term: str | Sequence[str] | None) -> list[Link]:
    """The links that `term` names: as written, or by their marker or column. By default, all but observed()."""
    if term is None:
        return [link for link in links if link.kind != "observed"] or list(links)
    return list(dict.fromkeys(link for name in as_list(term) for link in _matching(links, str(name))))


def lagged_links(links: Sequence[Link], term: str | Sequence[str] | None) -> list[Link]:
    """The links whose common lag a profile varies."""
    chosen = [link for link in named_links(links, term) if link.takes_lag]
    if not chosen:
        which = "no term" if term is None else f"term={term!r} names no term that"
        raise LagmarkError(f"There is no lag to vary: {which} takes one. Use a link such as value(bili).")
    if term is None and len({(link.marker, link.lag) for link in chosen}) > 1:
        raise LagmarkError(
            f"Several terms have a lag: {first_few(link.name for link in chosen)}. "
            "Name one with term=, or give a list of them to move together."
        )
    return chosen


def _matching(links: Sequence[Link], name: str) -> list[Link]:
    squeezed = name.replace('"', "'").replace(" ", "")
    for names_of in (lambda link: [link.name], lambda link: [label(link.marker), *columns_in(link.marker)]):
        if found := [link for link in links if squeezed in (each.replace(" ", "") for each in names_of(link))]:
            return found
    raise LagmarkError(f"term={name!r} is no link of this fit. {did_you_mean(name, (link.name for link in links))}")
