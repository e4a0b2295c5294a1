"""What the fitting commands write: the estimates, the report and the saved model."""

from pathlib import Path
from typing import Any

import click

from lagmark.cli.exits import Exit
from lagmark.cli.inputs import refuse
from lagmark.cli.output import Run
from lagmark.cli.parameters import Settings, bundle, flag, option

ROWS_SHOWN = 20

report_options = bundle(
    "page",
    "Output",
    flag("--include-ids", help="Let report.html show ids and the data of single subjects."),
    flag("--no-report", help="Do not write report.html."),
)
save_option = bundle(
    "saving",
    "Output",
    option("--save", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Save the model."),
)


def check_outputs(run: Run, page: Settings, saving: Settings) -> None:
    """Refuse before the fit what could not be written after it."""
    if run.folder is None or page.get("no_report"):
        refuse(page.keys() & {"include_ids"}, "a run that writes no report", "Give --out, and not --no-report.")
    run.protect(saving.values())


def add_fit(run: Run, fit: Any, saving: Settings) -> None:
    result = fit.result
    run.table("coefficients", fit.coefficients)
    sizes = {name: getattr(result, name) for name in ("n_subjects", "n_events", "n_samples", "loglik", "aic", "bic")}
    run.facts(model=result.estimator, formula=result.formula, converged=result.converged, **sizes)
    run.facts(standardised=fit.standardised, nuisance=fit.nuisance, parameters=fit.parameters, tests=fit.tests)
    run.facts(conventions=result.conventions, left_out=fit.left_out, notes=fit.notes)
    run.show(fit.summary())
    if saving:
        run.file_at(saving["save"], fit.save)
    if not result.converged and run.settings.get("max_iter") != 0:
        run.exit_code = Exit.NO_FIT


def add_report(run: Run, reported: Any, page: Settings, **more: Any) -> None:
    def write(path: Path) -> None:
        run.progress("writing the report")
        reported.report(path, include_ids=bool(page.get("include_ids")), **more)

    if not page.get("no_report"):
        run.file("report.html", write)


def show_table(run: Run, title: str, frame: Any) -> None:
    from lagmark.report.document import Section, Table

    rest = "--out writes them all" if run.folder is None else "the file has them all"
    more = [f"These are the first {ROWS_SHOWN} of {len(frame):,} rows; {rest}."]
    run.show(Section(title, Table.of(frame.head(ROWS_SHOWN)), more * (len(frame) > ROWS_SHOWN)).text())
