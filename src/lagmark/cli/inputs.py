"""From the data options to a cohort or a ready-made table."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import lagmark as lm
from lagmark.cli.data_options import FILES
from lagmark.cli.output import Run
from lagmark.cli.parameters import Settings, as_flags, named_lists
from lagmark.errors import LagmarkError

# For each shape of assay file, its options and their names in `lagmark.assays`.
_SHAPES = {
    "wide": {},
    "long": {"feature_column": "feature", "value_column": "value", "samples": "samples", "key": "key"},
    "matrix": {"feature_column": "feature", "samples": "samples", "key": "key"},
    "olink": {"value_column": "value", "samples": "manifest", "key": "key"},
    "anndata": {"layer": "layer"},
}
_SHAPES |= {shape: _SHAPES[shape] | {"annotations": "annotations"} for shape in ("long", "matrix")}
_SHAPE_OPTIONS = {name for options in _SHAPES.values() for name in options}
_FOR_A_COLUMN = re.compile(r"[^<>=]+=")
_NEEDED = {"matrix": ("samples", "key"), "olink": ("samples",)}


def open_cohort(run: Run, data: Settings) -> "lm.Cohort":
    refuse(data.keys() & {"table"}, "a joint model", "It needs --subjects and --assays.")
    if "subjects" not in data:
        raise LagmarkError("Give the subjects' file with --subjects, and the measurements with --assays.")
    run.progress("reading the data")
    options = open_files(_with_hits(data))
    subjects, assays = options.pop("subjects"), take_assays(options)
    return lm.Cohort(subjects, assays, **options)


def _with_hits(data: Settings) -> Settings:
    """The options with --hits and --top turned into features."""
    from lagmark.io.names import Names
    from lagmark.io.writing import undefused

    if "hits" not in data:
        refuse(data.keys() & {"top"}, "a run without --hits", "Give a scan's scan.csv with --hits.")
        return data
    refuse(data.keys() & {"features"}, "--hits")
    data = dict(data)
    path, count = data.pop("hits"), data.pop("top", 10)
    table = lm.read(path, ids="feature")
    names = Names(table.columns, str(path))
    feature, p_value, chisq = map(names.require, ("feature", "p_value", "chisq"))
    ranked = table.dropna(subset=p_value).sort_values([p_value, chisq], ascending=[True, False], kind="stable")
    return data | {"features": [undefused(str(name)) for name in ranked[feature].unique()[:count]]}


def open_cox_data(run: Run, formula: str, data: Settings) -> tuple[Any, Settings]:
    """The cohort or, for a formula with Surv(), the ready-made table and the options that a fit takes with one."""
    from lagmark.formula.parser import parse

    if "table" not in data and getattr(parse(formula), "function", "") != "~":
        return open_cohort(run, data), {}
    run.progress("reading the data")
    options = open_files(data)
    table = options.pop("table" if "table" in options else "subjects", None)
    if table is None:
        raise LagmarkError("A formula that starts with Surv() needs a ready-made table. Give it with --table.")
    refuse(
        options.keys() - {"id", "event_values", "missing", "same_units"},
        "a ready-made table",
        "Surv() names its outcome's columns.",
    )
    return table, options


def open_files(data: Settings) -> Settings:
    """The options with each file that has reading options read. Other files stay paths, which may be read lazily."""
    options, ids = dict(data), [data[name] for name in ("id", "key", "feature_column") if data.get(name)]
    for file in FILES:
        given = [name for name in data if name.startswith(f"{file}_")]
        if file not in data:
            refuse(given, f"a run without --{file}")
        elif given:
            reading = {name.removeprefix(f"{file}_"): options.pop(name) for name in given}
            if reading.get("separator", "").lower() in ("tab", r"\t"):
                reading["separator"] = "\t"
            if "where" in reading:
                reading["where"] = named_lists(reading["where"], f"--{file}-where")
            options[file] = lm.read(data[file], ids=ids, **reading)
    if any(map(_FOR_A_COLUMN.match, options.get("missing", ()))):
        options["missing"] = _marks_by_column(options["missing"])
    if any("=" in value for value in options.get("event_values", ())):
        options["event_values"] = named_lists(options["event_values"], "--event-values")
    return options


def _marks_by_column(items: Sequence[str]) -> dict[str, list[str]]:
    """Marks before the first COL= are for every column."""
    named = items if _FOR_A_COLUMN.match(items[0]) else [f"*={items[0]}", *items[1:]]
    return {name: list(filter(None, marks)) for name, marks in named_lists(named, "--missing").items()}


def take_assays(options: Settings) -> Any:
    """Remove the assays and the options of their shape from `options`, and join them."""
    given = {name: options.pop(name) for name in list(options) if name in _SHAPE_OPTIONS}
    if "assays" not in options:
        refuse([*given, *options.keys() & {"shape"}], "a run without --assays")
        return None
    source, shape = options.pop("assays"), options.pop("shape", "wide")
    refuse(given.keys() - _SHAPES[shape], f"--shape {shape}", "Say how the assays are laid out with --shape.")
    if absent := [name for name in _NEEDED.get(shape, ()) if name not in given]:
        raise LagmarkError(f"--shape {shape} needs {as_flags(absent)}.")
    arguments = {_SHAPES[shape][name]: value for name, value in given.items()}
    return source if shape == "wide" else getattr(lm.assays, shape)(source, **arguments)


def refuse(names: Iterable[str], what: str, mend: str = "Leave that out.") -> None:
    """No option is taken and then ignored."""
    if flags := as_flags(sorted(names)):
        raise LagmarkError(f"{flags} cannot be used with {what}. {mend}")
