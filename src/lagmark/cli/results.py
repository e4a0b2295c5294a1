"""What the fitting commands write: the estimates, the report, the saved model and further tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from lagmark.cli.exits import Exit
from lagmark.cli.inputs import refuse
from lagmark.cli.output import Run
from lagmark.cli.parameters import DURATION, INPUT_FILE, Decorator, Settings, bundle, choice, flag, option

ROWS_SHOWN = 20
_TABLES = ("vcov", "standardised", "tests", "baseline-hazard", "weight-curve", "lag-support")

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


def _further_tables(tables: tuple[str, ...], residuals: str, *more: Decorator) -> Decorator:
    return bundle(
        "further",
        "Further tables (those with a row a subject hold ids)",
        option("--write", type=choice(*tables), listed=True, metavar="TABLE,...", help=", ".join(tables) + "."),
        option("--residuals", listed=True, metavar="KIND,...", help=residuals),
        option("--hazard-ratio", nargs=3, metavar="ID ID TIME", help="The hazard ratio between two subjects."),
        *more,
    )


cox_tables = _further_tables(
    (*_TABLES, "ph-test", "concordance", "contributions", "coefficient-curve"),
    "martingale, deviance, score, dfbeta, dfbetas, schoenfeld or scaled_schoenfeld.",
    option("--risk-set", type=DURATION, listed=True, metavar="TIME,...", help="Who is at risk, with which values."),
    option("--functional-form", metavar="TERM", help="Observed against expected events, in bins of a term."),
    option("--survival-curve", type=INPUT_FILE, metavar="FILE", help="Survival along the covariate paths in a table."),
)
joint_tables = _further_tables(
    (*_TABLES, "parameters", "survival-check", "trajectories", "random-effects"),
    "subject, marginal, martingale or cox_snell.",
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
    run.facts(conventions=result.conventions, left_out=fit.left_out, notes=result.notes)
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


def add_further_tables(run: Run, fit: Any, further: Settings) -> None:
    for name, table in _further(run, fit, further):
        frame = table.to_frame() if table.ndim == 1 else table
        run.table(name, frame)
        show_table(run, name.replace("_", "-"), frame)


def show_table(run: Run, title: str, frame: Any) -> None:
    from lagmark.report.document import Section, Table

    rest = "--out writes them all" if run.folder is None else "the file has them all"
    more = [f"These are the first {ROWS_SHOWN} of {len(frame):,} rows; {rest}."]
    run.show(Section(title, Table.of(frame.head(ROWS_SHOWN)), more * (len(frame) > ROWS_SHOWN)).text())


def _further(run: Run, fit: Any, further: Settings) -> Iterator[tuple[str, Any]]:
    import pandas as pd

    for name in (written.replace("-", "_") for written in further.get("write", ())):
        member = getattr(fit, name)
        table = member() if callable(member) else member
        if name == "lag_support":
            run.show(table.summary())
            table = table.table
        yield name, table.to_frame().T if name == "concordance" else table
    for kind in further.get("residuals", ()):
        yield f"residuals_{kind}", fit.residuals(kind)
    if "hazard_ratio" in further:
        first, second, time = further["hazard_ratio"]
        yield "hazard_ratio", fit.hazard_ratio(first, second, time=DURATION(time))
    if "risk_set" in further:
        sets = {time: fit.risk_set(time) for time in further["risk_set"]}
        yield "risk_set", pd.concat(sets, names=["at_time"]).droplevel(1)
    for name in further.keys() & {"functional_form", "survival_curve"}:
        yield name, getattr(fit, name)(further[name])
