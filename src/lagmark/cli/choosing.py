"""The commands that choose between models: `lag-profile` and `compare`."""

from pathlib import Path

import click

import lagmark as lm
from lagmark.cli.command import command
from lagmark.cli.data_options import data_options, table_options
from lagmark.cli.inputs import refuse
from lagmark.cli.model_options import chosen_model, fit_all, model_options
from lagmark.cli.output import Run
from lagmark.cli.parameters import DURATION, INPUT_FILE, Settings, option
from lagmark.cli.results import add_report, check_outputs, report_options, show_table


@command(
    "lag-profile",
    writes=("lag_profile.csv", "lag_profile.png", "report.html"),
    examples="""
    lagmark lag-profile "value(log(bili)) + trt + age" --lags 0,0.5,1,2 --subjects s.csv --assays a.csv --out lags""",
)
@click.argument("formula")
@option("--lags", type=DURATION, listed=True, metavar="LAG,...", help="The grid. [0 to about the median event time]")
@option("--term", help="The link whose lag varies, if there are several.")
@model_options("joint", "cox")
@data_options
@report_options
def lag_profile(
    run: Run,
    formula: str,
    lags: tuple[float | str, ...],
    term: str | None,
    options: Settings,
    data: Settings,
    page: Settings,
) -> None:
    """Estimate a lag from the likelihood over a grid.

    Writes lag_profile.csv, lag_profile.png, and the report.html of FORMULA as written, with this profile in it.
    """
    model, options = chosen_model(options, "joint")
    check_outputs(run, page, saving={})
    (fit,) = fit_all(run, model, (formula,), data, options)
    run.progress("profiling the lag")
    profile = fit.lag_profile(list(lags) or None, term=term)
    run.table("lag_profile", profile.table)
    run.figure("lag_profile", profile.plot)
    run.facts(**{name: getattr(profile, name) for name in ("best", "interval", "association_interval", "p_value")})
    run.facts(model=model, notes=profile.notes)
    run.show(profile.summary())
    add_report(run, fit, page, profile=profile)


@command(
    "compare",
    writes=("comparison.csv",),
    examples="""
    lagmark compare "value(bili) + age" "value(bili) + slope(bili) + age" --subjects s.csv --assays a.csv
    lagmark compare --saved weibull.lagmark --saved spline.lagmark""",
)
@click.argument("formulas", nargs=-1)
@option("--saved", type=INPUT_FILE, multiple=True, metavar="FILE", help="A saved model to compare. Repeat it for each.")
@model_options("joint", "cox")
@data_options
@table_options
def compare(run: Run, formulas: tuple[str, ...], saved: tuple[Path, ...], options: Settings, data: Settings) -> None:
    """Compare fits by AIC, BIC and likelihood-ratio tests.

    Fits whose likelihoods do not compare are refused. Writes comparison.csv.
    """
    fits = [lm.load(path) for path in saved]
    if formulas:
        model, options = chosen_model(options, "joint")
        fits += fit_all(run, model, formulas, data, options)
    else:
        refuse(options | data, "a run without formulas", "Give the formulas to fit, or only --saved models.")
    table = lm.compare(*fits)
    run.table("comparison", table)
    show_table(run, "Comparison of fits", table)
