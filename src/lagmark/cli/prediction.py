"""The commands about risks: `predict` and `accuracy`."""

from pathlib import Path
from typing import Any

import click

import lagmark as lm
from lagmark.cli.command import command
from lagmark.cli.data_options import data_options
from lagmark.cli.inputs import open_cohort, refuse
from lagmark.cli.model_options import chosen_model, model_options
from lagmark.cli.output import Run
from lagmark.cli.parameters import DURATION, INPUT_FILE, Decorator, Settings, bundle, flag, option
from lagmark.cli.results import show_table
from lagmark.errors import LagmarkError


def _window_options(landmark_help: str, required: bool) -> Decorator:
    times: Settings = {"type": DURATION, "listed": True, "metavar": "TIME,...", "required": required}
    return bundle(
        "window",
        "Options",
        option("--landmark", help=landmark_help, **times),
        option("--within", help="How far ahead of the landmark to look.", **times),
    )


@command(
    "predict",
    writes=("predictions.csv",),
    examples="""
    lagmark predict model.lagmark --subjects new.csv --assays new_assays.csv --landmark 5 --within 1,3 --out risks
    lagmark predict model.lagmark --subjects new.csv --assays new_assays.csv --landmark last --within 2y""",
)
@click.argument("saved", type=INPUT_FILE, metavar="MODEL")
@_window_options("Times, a subject column, or last for each subject's last visit.", required=False)
@flag("--forecast", help="Give the markers' forecasts too, in forecast.csv.")
@option("--plot", metavar="ID", help="Draw this subject's trajectory and risk, in prediction.png.")
@data_options
def predict(run: Run, saved: Path, window: Settings, forecast: bool | None, plot: str | None, data: Settings) -> None:
    """Predict new subjects' risks from a saved model.

    Only the results known by the landmark are used, and no outcome is read unless --exit or --event names it.
    Writes predictions.csv, or the .csv, .tsv or .parquet file that --out names.
    """
    from lagmark.report.document import Section

    if plot is not None and run.folder is None:
        refuse(["plot"], "a run without --out", "Give a folder for the picture.")
    model, times = lm.load(saved), _unwrapped(window)
    has_outcome = data.keys() & {"exit", "event", "event_values"}
    cohort = open_cohort(run, data if has_outcome else data | {"exit": None, "event": None})
    run.progress("predicting")
    risks = model.predict(cohort, **times)
    run.table("predictions", risks)
    show_table(run, f"Risks from {model.result.formula}", risks)
    if forecast:
        markers = model.forecast(cohort, **times)
        run.table("forecast", markers)
        show_table(run, "Forecast markers", markers)
    if plot is not None:
        longest = float(risks["within"].max())
        run.figure("prediction", lambda: model.plot_prediction(cohort, plot, times.get("landmark"), longest))
    run.facts(notes=[*model.prediction_notes, *cohort.notes])
    run.show(Section("Notes", bullets=[*model.prediction_notes, *cohort.notes]).text())


@command(
    "accuracy",
    writes=("accuracy.csv", "calibration.csv", "accuracy.png"),
    examples="""
    lagmark accuracy model.lagmark --subjects test.csv --assays test_assays.csv --landmark 2,4 --within 3
    lagmark accuracy --formula "value(bili) + age" --formula "value(bili, lag=1) + age" --folds 5 \\
        --subjects s.csv --assays a.csv --landmark 4 --within 3 --out validation""",
)
@click.argument("saved", type=INPUT_FILE, required=False, metavar="[MODEL]")
@_window_options("The times from which to predict.", required=True)
@option("--formula", "formulas", multiple=True, help="Fit this in place of a saved model. Repeat it to compare.")
@bundle(
    "validation",
    "Options",
    option("--folds", type=int, metavar="N", help="Cross-validate each --formula by subject, in so many folds."),
    option("--seed", type=int, metavar="N", help="The seed for dealing subjects into folds. [1]"),
)
@model_options("joint", "cox", "landmark")
@data_options
def accuracy(
    run: Run,
    saved: Path | None,
    window: Settings,
    formulas: tuple[str, ...],
    validation: Settings,
    options: Settings,
    data: Settings,
) -> None:
    """Measure predictions: AUC, Brier score and calibration.

    Writes accuracy.csv, calibration.csv and the first model's accuracy.png. With several formulas, comparison.csv
    has each later one's difference from the first.
    """
    if bool(saved) == bool(formulas):
        raise LagmarkError("Give either a saved model's file or --formula.")
    if saved:
        refuse(options | validation, "a saved model", "To fit or cross-validate, give --formula in its place.")
    if len(set(formulas)) < len(formulas):
        raise LagmarkError("A --formula is given twice. Give each once.")
    times, cohort = _unwrapped(window), open_cohort(run, data)
    fits = [lm.load(saved)] if saved else _fits(formulas, cohort, options, times)
    run.progress("predicting")
    found = {fit.result.formula: fit.accuracy(cohort, **times, **validation) for fit in fits}
    first, *others = found
    run.table("accuracy", _stacked({name: each.table for name, each in found.items()}))
    run.table("calibration", _stacked({name: each.calibration for name, each in found.items()}))
    run.figure("accuracy", found[first].plot)
    for each in found.values():
        run.show(each.summary())
    if others:
        differences = _stacked({name: found[name].compare(found[first]) for name in others})
        run.table("comparison", differences)
        shown = ["formula", "landmark", "horizon", "cause", "metric", "difference", "low", "high", "p_value"]
        show_table(run, f"Differences from {first}", differences[shown])


def _fits(formulas: tuple[str, ...], cohort: "lm.Cohort", options: Settings, times: Settings) -> list[Any]:
    model, options = chosen_model(options, "joint")
    if model == "landmark":
        return [lm.landmark_cox(formula, cohort, **times, **options) for formula in formulas]
    return [getattr(lm, model)(formula, cohort, **options) for formula in formulas]


def _unwrapped(window: Settings) -> Settings:
    return {name: times[0] if len(times) == 1 else list(times) for name, times in window.items()}


def _stacked(tables: dict[str, Any]) -> Any:
    import pandas as pd

    return pd.concat(tables, names=["formula"]).droplevel(1).reset_index()
