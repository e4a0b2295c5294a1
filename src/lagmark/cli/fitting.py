"""The commands that fit one model: `cox`, `joint` and `landmark`."""

from typing import Any

import click

import lagmark as lm
from lagmark.cli.command import command
from lagmark.cli.data_options import data_options, table_options
from lagmark.cli.further import add_further, check_further, cox_tables, joint_tables
from lagmark.cli.inputs import open_cohort
from lagmark.cli.model_options import cause_option, cox_options, fit_all, joint_options, robust_option, shared_options
from lagmark.cli.output import Run
from lagmark.cli.parameters import DURATION, Settings, bundle, option
from lagmark.cli.results import add_fit, add_report, check_outputs, report_options, save_option

FIT_FILES = ("coefficients.csv", "report.html")


@command(
    "cox",
    writes=FIT_FILES,
    examples="""
    lagmark cox "value(log(bili), lag=1) + trt + age" --subjects s.csv --assays a.csv --out results
    lagmark cox "bili + age" --subjects s.csv --assays a.csv --write ph-test --risk-set 6
    lagmark cox "Surv(start, stop, event) ~ age + transplant" --table intervals.csv --id id""",
)
@click.argument("formula")
@shared_options
@cox_options
@bundle(
    "options",
    "Cox model",
    option("--init", type=float, listed=True, metavar="X,...", help="Starting values, in the order of the terms."),
    option("--max-iter", type=int, metavar="N", help="The most Newton steps; 0 only evaluates at --init. [100]"),
)
@data_options
@table_options
@cox_tables
@report_options
@save_option
def cox(run: Run, **arguments: Any) -> None:
    """Fit a Cox model on markers as last observed.

    Writes coefficients.csv and report.html.
    """
    _fit(run, "cox", **arguments)


@command(
    "joint",
    writes=FIT_FILES,
    examples="""
    lagmark joint "value(log(bili), lag=1) + trt + age" --subjects s.csv --assays a.csv --out results
    lagmark joint "value(cd4) + drug" --markers "cd4 ~ time + drug + (time | id)" --subjects s.csv --assays a.csv
    lagmark joint "value(bili) + age" --subjects s.csv --assays a.csv --write lag-support --save model.lagmark
    lagmark joint "value(feature) + age" --hits hits/scan.csv --top 5 --subjects s.csv --assays a.csv""",
)
@click.argument("formula")
@shared_options
@joint_options
@bundle(
    "options", "Joint model", option("--n-jobs", type=int, metavar="N", help="Threads for a large fit. [all cores]")
)
@data_options
@joint_tables
@report_options
@save_option
def joint(run: Run, **arguments: Any) -> None:
    """Fit a joint model on markers' latent trajectories.

    Writes coefficients.csv and report.html.
    """
    _fit(run, "joint", **arguments)


@command(
    "landmark",
    writes=FIT_FILES,
    examples="""
    lagmark landmark "log(bili) + age" --landmark 5 --subjects s.csv --assays a.csv --save model.lagmark""",
)
@click.argument("formula")
@bundle(
    "options",
    "Model",
    option("--landmark", type=DURATION, required=True, help="The time at which markers are read."),
    option("--within", type=DURATION, help="How long after the landmark follow-up is cut off."),
    cause_option,
    robust_option,
)
@cox_options
@data_options
@report_options
@save_option
def landmark(run: Run, formula: str, options: Settings, data: Settings, page: Settings, saving: Settings) -> None:
    """Fit a landmark Cox model, to compare predictions with.

    It uses those still at risk at the landmark, with the values known then. Writes coefficients.csv and report.html.
    """
    check_outputs(run, page, saving)
    fit = lm.landmark_cox(formula, open_cohort(run, data), **options)
    add_fit(run, fit, saving)
    add_report(run, fit, page)


def _fit(
    run: Run,
    model: str,
    formula: str,
    options: Settings,
    data: Settings,
    further: Settings,
    page: Settings,
    saving: Settings,
) -> None:
    check_outputs(run, page, saving)
    check_further(run, further)
    (fit,) = fit_all(run, model, (formula,), data, options)
    add_fit(run, fit, saving)
    add_further(run, fit, further)
    add_report(run, fit, page)
