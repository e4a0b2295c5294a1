"""The commands for many features at once: `scan` and `penalized`."""

import shutil
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import click

import lagmark as lm
from lagmark.cli.analysis import identity
from lagmark.cli.command import command
from lagmark.cli.data_options import data_options, table_options
from lagmark.cli.exits import Exit
from lagmark.cli.inputs import open_cohort, open_cox_data
from lagmark.cli.model_options import cause_option, chosen_model, model_options, ties_option, weights_option
from lagmark.cli.output import Run
from lagmark.cli.parameters import DURATION, Settings, bundle, choice, flag, option
from lagmark.cli.results import add_report, check_outputs, report_options


@command(
    "scan",
    writes=("scan.csv", "report.html"),
    resumes=True,
    examples="""
    lagmark scan "value(feature) + age + sex" --subjects s.csv --assays a.parquet --out hits
    lagmark scan "value(feature) + age" --model joint --lags 0,1,2 --subjects s.csv --assays a.csv --out hits
    lagmark scan "value(feature) + age" --subjects s.csv --shape olink --assays npx.csv --samples manifest.csv""",
)
@click.argument("formula")
@bundle(
    "plan",
    "Options",
    option("--lags", type=DURATION, listed=True, metavar="LAG,...", help="Fit each feature at each of these lags."),
    option("--adjust", type=choice("bh", "bonferroni"), help="What the q-values control. [bh]"),
    option("--n-jobs", "--jobs", type=int, metavar="N", help="How many fits run at once. [all cores]"),
)
@option("--scheduler", metavar="ADDRESS", help="A Dask scheduler, to fit on its cluster.")
@model_options("cox", "joint")
@data_options
@report_options
def scan(
    run: Run, formula: str, plan: Settings, scheduler: str | None, options: Settings, data: Settings, page: Settings
) -> None:
    """Fit one model for each feature of a panel.

    In FORMULA, `feature` stands for each in turn. Writes scan.csv and report.html and, for several lags,
    best_lags.csv. A scan that was stopped resumes when the same command is run again.
    """
    from lagmark.scanning.cluster import connect

    model, options = chosen_model(options, "cox")
    check_outputs(run, page, saving={})
    cohort = open_cohort(run, data)
    run.progress("scanning")
    with connect(scheduler) if scheduler else nullcontext() as client:
        settings: Settings = {"executor": client, "progress": not run.quiet} | plan | options
        hits = _resuming(run, partial(lm.scan, formula, cohort, model, **settings))
    run.table("scan", hits.table)
    if len(hits.lags) > 1:
        run.table("best_lags", hits.by_feature)
    add_report(run, hits, page)
    run.facts(formula=hits.formula, model=model, statuses=hits.statuses, inflation=hits.inflation)
    run.facts(conventions=hits.conventions)
    run.show(hits.summary())


def _resuming(run: Run, scan: Callable[..., Any]) -> Any:
    """Scan from whichever checkpoint in the folder is this scan's. Only --overwrite may discard the others.

    A checkpoint is named after the command that began it, but an older one may need further options to go on.
    """
    from lagmark.scanning.checkpoint import OtherScanError

    if run.folder is None:
        return scan()
    own = run.folder / "checkpoint" / f"scan-{identity(run.analysis)}"
    stored = sorted(own.parent.glob("scan-" + "[0-9a-f]" * 16), key=own.__eq__)
    for folder in stored:
        try:
            return scan(checkpoint=folder)
        except OtherScanError:
            if folder == own and not run.overwrite:
                raise
    run.protect(stored)
    if own in stored:
        shutil.rmtree(own)
    run.superseded = [folder for folder in stored if folder != own]
    return scan(checkpoint=own)


@command(
    "penalized",
    writes=("coefficients.csv", "path.csv", "coefficient_path.csv", "path.png"),
    examples="""
    lagmark penalized "value(feature, lag=1) + age + sex" --subjects s.csv --assays a.csv --out lasso
    lagmark penalized "value(feature) + age" --l1-ratio 0.5 --penalty 1se --subjects s.csv --assays a.csv""",
)
@click.argument("formula")
@option("--penalty", type=DURATION, default="best", metavar="RULE", help="best, 1se or a number: the one shown. [best]")
@bundle(
    "options",
    "Model",
    option("--l1-ratio", type=float, help="1 for the lasso, 0 for ridge, or a mixture. [1]"),
    option("--unpenalized", multiple=True, metavar="TERM", help="A further term to leave out of the penalty."),
    option("--penalties", type=float, listed=True, metavar="X,...", help="The path, in place of the default."),
    option("--n-penalties", type=int, metavar="N", help="The length of the default path. [100]"),
    option("--min-ratio", type=float, help="The default path's last penalty over its first."),
    flag("--standardize/--no-standardize", help="Whether the penalty is per standard deviation. [yes]"),
    option("--folds", metavar="N|COL", help="The number of cross-validation folds, or a column of them. [10]"),
    option("--seed", type=int, metavar="N", help="The seed for dealing subjects into folds. [1]"),
    ties_option,
    weights_option,
    cause_option,
)
@data_options
@table_options
def penalized(run: Run, formula: str, penalty: float | str, options: Settings, data: Settings) -> None:
    """Fit an elastic-net Cox model to a whole panel.

    Terms that hold `feature` are penalised. Writes coefficients.csv at the chosen penalty, path.csv with the
    cross-validated deviance if that chose it, coefficient_path.csv, and pictures of both.
    """
    if options.get("folds", "").isdecimal():
        options["folds"] = int(options["folds"])
    source, table_settings = open_cox_data(run, formula, data)
    run.progress("fitting the path")
    fit = lm.penalized_cox(formula, source, **options, **table_settings)
    path = fit.path
    if isinstance(penalty, str) and len(path) > 1:
        run.progress("cross-validating")
        path = path.assign(deviance=fit.cv["deviance"], std_error=fit.cv["std_error"])
        run.figure("cross_validation", fit.plot_cv)
    run.figure("path", fit.plot_path)
    run.table("coefficients", fit.at(penalty))
    run.table("path", path)
    run.table("coefficient_path", fit.coefficient_path.rename(columns=str), in_json=False)
    run.facts(penalty=fit.penalty(penalty), selected=fit.selected(penalty), converged=fit.converged)
    run.facts(n_subjects=fit.n_subjects, n_events=fit.n_events, left_out=fit.left_out, notes=fit.notes)
    run.show(fit.summary(penalty))
    run.exit_code = Exit.OK if fit.converged else Exit.NO_FIT
