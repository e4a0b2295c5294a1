"""The options that say which files to read, and how."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from lagmark.cli.parameters import DURATION, Decorator, bundle, choice, option

FILES = ("subjects", "assays", "samples", "annotations", "table")
_FILES_HEADING = "Files (CSV, TSV, Excel, Parquet, h5ad, SAS, Stata)"
_READING: dict[str, dict[str, Any]] = {
    "sheet": {"metavar": "NAME", "help": "A workbook's sheet."},
    "where": {"metavar": "COL=VALUE,...", "listed": True, "help": "The rows to keep, as in PARAMCD=OS."},
    "text": {"metavar": "COL,...", "listed": True, "help": "Columns of categories that look like numbers."},
    "decimal": {"metavar": "MARK", "help": "The decimal mark, . or , where the file leaves it in doubt."},
    "separator": {"metavar": "CHAR", "help": "The character between fields, or tab, if it is not found."},
    "skip": {"metavar": "N", "type": int, "help": "The number of rows above the header, if it is not found."},
    "encoding": {"metavar": "NAME", "help": "The encoding, if not UTF-8, UTF-16 or Windows-1252."},
}


def _file(*names: str, help: str, **settings: Any) -> Decorator:
    file_or_parquet_folder = click.Path(exists=True, path_type=Path)
    return option(*names, type=file_or_parquet_folder, metavar="FILE", help=help, **settings)


def _column(name: str, help: str) -> Decorator:
    return option(name, metavar="COL", help=help)


_files = bundle(
    "data",
    _FILES_HEADING,
    _file("--subjects", help="One row a person or, without --assays, one row a visit."),
    _file("--assays", help="The measurements."),
    option(
        "--shape",
        type=choice("wide", "long", "matrix", "olink", "anndata"),
        metavar="SHAPE",
        help="wide (a row a sample), long (a row a result), matrix (a column a sample), olink or anndata. [wide]",
    ),
    _column("--feature-column", "The column that names the feature, in a long table or a matrix."),
    _column("--value-column", "The column with the result, in a long table or an Olink export."),
    _file("--samples", "--manifest", help="The sample sheet, with each sample's id and time."),
    _column("--key", "The sample sheet's column that names the sample."),
    _file("--annotations", help="A table about the features of a long table or a matrix."),
    option("--layer", metavar="NAME", help="The layer of an AnnData file, in place of X."),
)

_cohort = bundle(
    "data",
    "Columns and time",
    _column("--id", "The subject, in both tables. For a ready-made table, '' means none. [id]"),
    _column("--time", "The time of sampling. [time]"),
    _column("--entry", "The start of follow-up, under delayed entry."),
    _column("--available", "When each result became known."),
    _column("--time-zero", "The subject's date, or number, from which time is counted."),
    option("--time-unit", metavar="UNIT", help="days, weeks, months or years. It allows durations such as 6mo."),
    option("--sample-time-unit", metavar="UNIT", help="The unit of --time, which is converted to --time-unit."),
    option("--date-format", metavar="FORMAT", help="dmy, mdy, ymd or a format like %d/%m/%y, for ambiguous dates."),
    option("--baseline-within", type=DURATION, help="How long after the origin a first sample is the baseline. [0]"),
    option(
        "--duplicates",
        type=choice("mean", "median", "min", "max", "first", "last"),
        metavar="RULE",
        help="How Cox combines two results at one time: mean, median, min, max, first or last.",
    ),
    option(
        "--missing",
        listed=True,
        metavar="MARK,...",
        help="Marks for a missing value, as in NDEF,-999. smoker=9 is for one column; ldh= says that it has none.",
    ),
    option("--same-units", listed=True, metavar="NAME,...", help="Features on one scale, whatever their units say."),
    option(
        "--detection-limit",
        type=choice("half", "sqrt2", "limit", "zero", "missing"),
        metavar="RULE",
        help="What stands for a result such as <0.5: half, sqrt2, limit, zero or missing.",
    ),
    option("--features", listed=True, metavar="NAME,...", help="The features to use, if not all."),
    _file("--hits", help="A scan.csv, whose strongest features are used."),
    option("--top", type=click.IntRange(min=1), metavar="N", help="How many of the --hits to use. [10]"),
)

_outcome = bundle(
    "data",
    "Outcome",
    _column("--exit", "The time of the event or censoring. [exit]"),
    _column("--event", "How follow-up ended. [event]"),
    option(
        "--event-values",
        listed=True,
        metavar="VALUE,...",
        help="The values that mean an event, unless it is 0/1. For competing causes: mi=1,death=2,3.",
    ),
)


def _reading_options(file: str) -> list[Decorator]:
    return [option(f"--{file}-{name}", hidden=file != "subjects", **settings) for name, settings in _READING.items()]


_reading = bundle(
    "data",
    "Reading a file (each also for the other files, as in --assays-sheet)",
    *(each for file in FILES if file != "table" for each in _reading_options(file)),
)

table_options = bundle(
    "data",
    _FILES_HEADING,
    _file("--table", "--intervals", help="A ready-made table of intervals."),
    *_reading_options("table"),
)


def data_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """All that describes a cohort. The command gets it as `data`."""
    return _files(_outcome(_cohort(_reading(function))))
