"""The commands that look at the data and fit nothing: `intervals` and `audit`."""

import click

import lagmark as lm
from lagmark.cli.command import command
from lagmark.cli.data_options import data_options, table_options
from lagmark.cli.exits import Exit
from lagmark.cli.inputs import open_cohort, open_files, refuse, take_assays
from lagmark.cli.output import Run
from lagmark.cli.parameters import DURATION, Settings, bundle, choice, flag, named_lists, option
from lagmark.cli.results import show_table
from lagmark.errors import LagmarkError

_TABLE_AUDIT_OPTIONS = {"subjects", "id", "event", "event_values", "entry", "exit", "time", "available", "time_unit"}


@command(
    "intervals",
    writes=("intervals.csv",),
    examples="""
    lagmark intervals --subjects s.csv --assays a.csv --out results
    lagmark intervals bili albumin --lag 6mo --time-unit years --subjects s.csv --assays a.csv --out rows.parquet""",
)
@click.argument("markers", nargs=-1)
@bundle(
    "rule",
    "Options",
    option("--lag", type=DURATION, help="How long after sampling a result takes effect. [0]"),
    option("--early", type=choice("carry", "zero"), help="What holds until a full lag has passed. [carry]"),
)
@data_options
def intervals(run: Run, markers: tuple[str, ...], rule: Settings, data: Settings) -> None:
    """Build the (start, stop] rows of a cohort.

    Each row holds the values of MARKERS, by default all, that were known at its start. Writes intervals.csv, or
    the .csv, .tsv or .parquet file that --out names. With no --out it shows the first rows.
    """
    from lagmark.report.document import Section, Summary
    from lagmark.report.numbers import counted
    from lagmark.report.summary import left_out

    cohort = open_cohort(run, data)
    rows = cohort.start_stop(list(markers) or None, **rule)
    exclusions = rows.attrs.pop("left_out")
    run.table("intervals", rows, in_json=run.folder is None)
    run.facts(n_intervals=len(rows), left_out=[vars(exclusion) for exclusion in exclusions], notes=cohort.notes)
    title = f"{counted(len(rows), 'intervals')} (start, stop], with {counted((rows['event'] > 0).sum(), 'events')}"
    show_table(run, title, rows)
    run.show(Summary([left_out(exclusions, include_ids=True), Section("Notes", bullets=cohort.notes)]))


@command(
    "audit",
    writes=("audit.csv", "report.html"),
    examples="""
    lagmark audit --subjects s.csv --assays a.csv --ranges bili=0.1:50 --out checks
    lagmark audit --table intervals.csv --start tstart --stop tstop --assays a.csv""",
)
@bundle(
    "limits",
    "Options",
    option("--stale-after", type=DURATION, help="The age at which a carried value is stale. [far beyond most gaps]"),
    option(
        "--ranges", listed=True, metavar="COL=LOW:HIGH,...", help="Plausible limits, in place of an outlier search."
    ),
)
@flag("--include-ids", help="Let report.html show ids and a timeline of subjects.")
@table_options
@bundle(
    "built",
    "With --table",
    option("--start", metavar="COL", help="The start of each interval. [start]"),
    option("--stop", metavar="COL", help="The end of each interval. [stop]"),
    flag("--recurrent", help="Follow-up may go on after an event."),
    option("--lag", type=DURATION, help="The lag with which the intervals were built. [0]"),
    option("--markers", listed=True, metavar="COL[=ASSAY],...", help="The columns to trace to --assays. [all shared]"),
)
@data_options
def audit(run: Run, limits: Settings, include_ids: bool | None, built: Settings, data: Settings) -> None:
    """Look for faults in a cohort, or in intervals built elsewhere.

    Given --table and the raw --assays, it finds every row that uses a value from the future. Writes audit.csv, with
    each finding's rows (from 0) and ids, and report.html. The exit code is 5 if any finding is an error.
    """
    from lagmark.report.audit import write_audit_report

    if "ranges" in limits:
        limits["ranges"] = {
            name: _range(name, texts) for name, texts in named_lists(limits["ranges"], "--ranges").items()
        }
    if "table" in data:
        found = lm.audit(**_table_arguments(data, built), **limits)
    else:
        refuse(built, "a cohort", "Give the ready-made intervals with --table.")
        found = open_cohort(run, data).audit(**limits)
    findings = found.table
    joined = {name: [" ".join(map(str, items)) for items in findings[name]] for name in ("rows", "ids")}
    run.table("audit", findings.assign(**joined), in_json=False)
    run.file("report.html", lambda path: write_audit_report(found, path, bool(include_ids)))
    run.facts(passed=found.passed, audit=findings)
    run.show(found.summary())
    run.exit_code = Exit.OK if found.passed else Exit.AUDIT_FAILED


def _table_arguments(data: Settings, built: Settings) -> Settings:
    options = open_files(data)
    arguments = {"data": options.pop("table"), "assays": take_assays(options), **built}
    refuse(options.keys() - _TABLE_AUDIT_OPTIONS, "--table")
    if "markers" in built:
        arguments["markers"] = {text.partition("=")[0]: text.rpartition("=")[2] for text in built["markers"]}
    return arguments | options


def _range(name: str, texts: list[str]) -> tuple[float, float]:
    try:
        low, high = ",".join(texts).split(":")
        return float(low or "-inf"), float(high or "inf")
    except ValueError:
        raise LagmarkError(f"--ranges takes COL=LOW:HIGH, as in {name}=0.1:50 or {name}=0: for one limit.") from None
