"""How much of a lagged association rests on samples, and how much on extrapolation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from lagmark.arrays import Floats
from lagmark.cohort.coverage import MUCH_EXTRAPOLATION, Coverage
from lagmark.errors import LagmarkError, UnfitError
from lagmark.formula.links import EARLY_RULES, LINK_PARAMETERS, Link
from lagmark.lags.choice import cohort_of, named_links
from lagmark.lags.points import association_place, reported
from lagmark.records.protocols import Fitted
from lagmark.records.result import Result, wald_table

POSITIONS = ("before origin", "between samples", "beyond samples")
AS_FITTED, SUPPORTED = "as fitted", "supported follow-up only"


@dataclass(frozen=True, eq=False, repr=False)
class Support:
    """Where the time that each link reads lies among the subject's samples.

    Attributes:
        table: A row for each link and event: the lagged time, its position, the distance to the nearest sample,
            the posterior standard deviation of the latent marker there, and whether that counts as supported.
        shares: A row a link: the share of events in each position, the share thinly supported, and the gap used.
        refits: Each link's association as fitted, on supported follow-up only and, on request, under each rule.
        notes: What to know about them.
    """

    table: pd.DataFrame
    shares: pd.DataFrame
    refits: pd.DataFrame
    notes: tuple[str, ...]
    result: Result


def lag_support(fitted: Fitted, term: str | Sequence[str] | None, gap: float | str | None, rules: bool) -> Support:
    cohort = cohort_of(fitted, "Lag support")
    links = [link for link in named_links(fitted.formula.links, term) if link.kind != "baseline"]
    if not links:
        raise LagmarkError("No term reads a marker over time, so there is no lag to support. Use one like value(bili).")
    if gap is not None and not cohort.duration(gap) > 0:
        raise LagmarkError(f"gap={gap!r} must be positive: how far from a sample a time still counts as supported.")
    coverages = [fitted.coverage(link) for link in links]
    gaps = [each.usual_gap if gap is None else cohort.duration(gap) for each in coverages]
    table = pd.concat(map(partial(_by_event, fitted, cohort.ids), links, coverages, gaps), ignore_index=True)
    supported = [each.supported(link.reach, width) for link, each, width in zip(links, coverages, gaps, strict=True)]
    variants: dict[str, Callable[[], Fitted]] = {AS_FITTED: lambda: fitted}
    variants[SUPPORTED] = partial(fitted.refit_within, supported)
    refits, failures = _refits(fitted, links, variants | (_by_rule(fitted, links) if rules else {}))
    shares = _shares(table, gaps)
    return Support(table, shares, refits, (*_warnings(shares), *failures), fitted.result)


def _by_event(fitted: Fitted, ids: pd.Index, link: Link, coverage: Coverage, gap: float) -> pd.DataFrame:
    subject, time = fitted.events()
    lagged, origin = time - link.reach, coverage.origin[subject]
    since, until = coverage.neighbours(subject, lagged)
    distance = np.minimum(since, until)
    between = np.isfinite(since + until) | (distance <= coverage.tolerance)
    position = np.select([lagged < origin - coverage.tolerance, between], [0, 1], 2)
    columns = {"term": link.name, "id": ids[subject], "time": time, "lagged_time": lagged}
    columns["position"] = pd.Categorical.from_codes(position, POSITIONS)
    columns["nearest_sample"] = np.where(np.isfinite(distance), distance, np.nan)
    columns["latent_sd"] = fitted.latent_sd(link, subject, np.maximum(lagged, origin))
    return pd.DataFrame(columns | {"supported": ~coverage.thin(subject, time, link.reach, gap)})


def _shares(table: pd.DataFrame, gaps: Sequence[float]) -> pd.DataFrame:
    flags = {name.replace(" ", "_"): table["position"] == name for name in POSITIONS} | {"thin": ~table["supported"]}
    shares = pd.DataFrame(flags).groupby(table["term"], sort=False).mean()
    medians = table.groupby("term", sort=False)[["nearest_sample", "latent_sd"]].median().add_prefix("median_")
    return shares.assign(gap=gaps).join(medians)


def _by_rule(fitted: Fitted, links: Sequence[Link]) -> dict[str, Callable[[], Fitted]]:
    ruled = [link for link in links if "early" in LINK_PARAMETERS[link.kind] and link.reach > 0]
    if not ruled:
        raise LagmarkError("rules=True needs a lagged link that has an early rule, such as value(bili, lag=1).")
    formulas = {rule: fitted.formula.with_link_options(ruled, early=rule) for rule in EARLY_RULES}
    both = list(formulas.values())
    return {f"{rule} rule": partial(fitted.refit, formula, alongside=both) for rule, formula in formulas.items()}


def _refits(
    fitted: Fitted, links: Sequence[Link], variants: dict[str, Callable[[], Fitted]]
) -> tuple[pd.DataFrame, list[str]]:
    places, parts, failures = [association_place(fitted, link) for link in links], [], []
    for name, fit in variants.items():
        try:
            result = fit().result
        except UnfitError as fault:
            failures.append(f"There is no refit for '{name}' ({fault.status.replace('_', ' ')}).")
            continue
        failures += [f"The refit for '{name}' did not converge."] * (not result.converged)
        estimates: Floats = np.array([reported(result, place) for place in places])
        table = wald_table([link.name for link in links], *estimates.T).drop(columns="z").reset_index()
        table.insert(1, "fit", name)
        parts.append(table.assign(n_events=result.n_events))
    return pd.concat(parts, ignore_index=True), failures


def _warnings(shares: pd.DataFrame) -> Iterator[str]:
    for name, share in shares["thin"].items():
        if share > MUCH_EXTRAPOLATION:
            yield f"Much rests on extrapolation: {name} is thinly supported at {share:.0%} of the events."
