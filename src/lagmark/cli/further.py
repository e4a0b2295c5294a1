"""The tables and pictures that `cox` and `joint` give on request."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from lagmark.cli.inputs import refuse
from lagmark.cli.output import Run
from lagmark.cli.parameters import DURATION, INPUT_FILE, Decorator, Settings, bundle, choice, flag, option
from lagmark.cli.results import show_table
from lagmark.errors import LagmarkError

_TABLES = ("vcov", "standardised", "tests", "baseline-hazard", "weight-curve", "coefficient-curve", "lag-support")
# For each table, the options that adjust it and their names in the library.
_ADJUSTING = {
    "lag_support": {"term": "term", "gap": "gap", "both_rules": "rules"},
    "baseline_hazard": {"centered": "centered"},
    "ph_test": {"transform": "transform"},
    "residuals": {"by": "by"},
    "trajectories": {"ids": "ids"},
}
_PICTURES = {"survival_check": "plot_survival"}  # The others are named after their tables.


def _options(tables: tuple[str, ...], residuals: str, *more: Decorator) -> Decorator:
    return bundle(
        "further",
        "Further tables (those with a row a subject hold ids)",
        option("--write", type=choice(*tables), listed=True, metavar="TABLE,...", help=", ".join(tables) + "."),
        option("--residuals", listed=True, metavar="KIND,...", help=residuals),
        option("--hazard-ratio", nargs=3, metavar="ID ID TIME", help="The hazard ratio between two subjects."),
        *more,
        flag("--plot", help="Draw those that have a picture, as PNG files. They may show single subjects."),
        flag("--centered", help="For baseline-hazard: hold the terms at their means, and not at 0."),
        option("--term", help="For lag-support: the one link to look at."),
        option("--gap", type=DURATION, help="For lag-support: how far from a sample is still supported."),
        flag("--both-rules", help="For lag-support: refit under the carry rule and the zero rule."),
    )


cox_tables = _options(
    (*_TABLES, "ph-test", "concordance", "contributions"),
    "martingale, deviance, score, dfbeta, dfbetas, schoenfeld or scaled_schoenfeld.",
    option("--risk-set", type=DURATION, listed=True, metavar="TIME,...", help="Who is at risk, with which values."),
    option("--functional-form", metavar="TERM", help="Observed against expected events, in bins of a term."),
    option("--survival-curve", type=INPUT_FILE, metavar="FILE", help="Survival along the covariate paths in a table."),
    option("--by", type=choice("subject", "row"), help="For --residuals: their unit."),
    option("--transform", type=choice("km", "rank", "identity", "log"), help="For ph-test: its time scale. [km]"),
)
joint_tables = _options(
    (*_TABLES, "parameters", "survival-check", "trajectories", "random-effects"),
    "subject, marginal, martingale or cox_snell.",
    option("--ids", listed=True, metavar="ID,...", help="For trajectories: whose."),
)


class _Extra(NamedTuple):
    name: str
    table: Any
    draw: Callable[[], Any] | None = None


def check_further(run: Run, further: Settings) -> None:
    """Refuse, before the fit, an option whose table was not asked for."""
    asked = {*_written(further), *further}
    for table in _ADJUSTING.keys() - asked:
        name = table.replace("_", "-")
        refuse(further.keys() & _ADJUSTING[table], f"a run that does not write {name}", f"Ask for {name} too.")
    if run.folder is None:
        refuse(further.keys() & {"plot"}, "a run without --out", "Give a folder for the pictures.")


def add_further(run: Run, fit: Any, further: Settings) -> None:
    extras = [*(_named(run, fit, name, further) for name in _written(further)), *_with_arguments(fit, further)]
    if further.get("plot") and not any(extra.draw for extra in extras):
        raise LagmarkError("--plot needs a table that has a picture, such as --write baseline-hazard.")
    for name, table, draw in extras:
        frame = table.to_frame() if table.ndim == 1 else table
        run.table(name, frame)
        show_table(run, name.replace("_", "-"), frame)
        if draw and further.get("plot"):
            run.figure(name, draw)


def _written(further: Settings) -> list[str]:
    return [name.replace("-", "_") for name in further.get("write", ())]


def _adjustments(table: str, further: Settings) -> Settings:
    return {name: further[given] for given, name in _ADJUSTING.get(table, {}).items() if given in further}


def _named(run: Run, fit: Any, name: str, further: Settings) -> _Extra:
    member, arguments = getattr(fit, name), _adjustments(name, further)
    found = member(**arguments) if callable(member) else member
    if name == "lag_support":
        run.show(found.summary())
        run.table("lag_support_refits", found.refits)
        return _Extra(name, found.table, found.plot)
    plot = getattr(fit, _PICTURES.get(name, f"plot_{name}"), None)
    return _Extra(name, found.to_frame().T if name == "concordance" else found, plot and partial(plot, **arguments))


def _with_arguments(fit: Any, further: Settings) -> Iterator[_Extra]:
    import pandas as pd

    for place, kind in enumerate(further.get("residuals", ())):
        plot = None if place else getattr(fit, "plot_residuals", None)
        yield _Extra(f"residuals_{kind}", fit.residuals(kind, **_adjustments("residuals", further)), plot)
    if "hazard_ratio" in further:
        first, second, time = further["hazard_ratio"]
        yield _Extra("hazard_ratio", fit.hazard_ratio(first, second, time=DURATION(time)))
    if "risk_set" in further:
        sets = {time: fit.risk_set(time) for time in further["risk_set"]}
        yield _Extra("risk_set", pd.concat(sets, names=["at_time"]).droplevel(1))
    for name in sorted(further.keys() & {"functional_form", "survival_curve"}):
        yield _Extra(name, getattr(fit, name)(further[name]), partial(getattr(fit, f"plot_{name}"), further[name]))
