"""The options of the two estimators, and fitting the one that is chosen."""

from collections.abc import Callable
from typing import Any

import lagmark as lm
from lagmark.cli.inputs import open_cohort, open_cox_data, refuse
from lagmark.cli.output import Run
from lagmark.cli.parameters import DURATION, Decorator, Settings, bundle, choice, flag, option

_COX = {"ties", "weights", "cluster"}

cause_option = option("--cause", metavar="NAME", help="The one competing cause to fit.")
ties_option = option("--ties", type=choice("efron", "breslow"), help="The method for tied event times. [efron]")
weights_option = option("--weights", metavar="COL", help="Case weights.")
robust_option = flag(
    "--robust/--no-robust",
    help="Sandwich errors, or the model's, as for weights that are counts. "
    "[Cox: sandwich if weighted or clustered; joint without --markers: the larger]",
)

shared_options = bundle(
    "options",
    "Model",
    cause_option,
    robust_option,
    flag("--invariant/--no-invariant", help="Whether links add terms that make the marker's zero irrelevant. [yes]"),
)

cox_options = bundle(
    "options",
    "Cox model",
    ties_option,
    weights_option,
    option("--cluster", metavar="COL", help="Groups for robust standard errors; id means the subject."),
)

joint_options = bundle(
    "options",
    "Joint model",
    option(
        "--markers",
        "--marker",
        multiple=True,
        metavar="FORMULA",
        help="A marker's mixed model; repeat it for each marker. [a spline mean with the hazard's covariates]",
    ),
    option("--baseline-hazard", type=choice("spline", "weibull", "piecewise"), help="Its form. [spline]"),
    option("--knots", type=DURATION, listed=True, metavar="TIME,...", help="The baseline hazard's inner knots."),
    option("--origin", type=DURATION, help="The earliest time that a lag reads. [each subject's own]"),
    option("--washout", type=DURATION, help="Ignore samples this close to exit. [0]"),
    option(
        "--covariance",
        type=choice("auto", "full", "independent", "low-rank", "diagonal"),
        metavar="KIND",
        help="Of the random effects: auto, full, independent (by marker), low-rank or diagonal. [auto]",
    ),
    option("--rank", type=int, metavar="N", help="The rank of a low-rank covariance."),
    option("--ridge", type=float, help="A ridge penalty on the associations. [0]"),
)


def model_options(default: str, *others: str) -> Decorator:
    """--model, and the options of all estimators. The command gets `options`, for `chosen_model`."""
    chooser = option("--model", type=choice(default, *others), help=f"The estimator. [{default}]")

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        return bundle("options", "Model", chooser)(shared_options(cox_options(joint_options(function))))

    return decorate


def chosen_model(options: Settings, default: str) -> tuple[str, Settings]:
    """The estimator and its options. Those of another estimator are refused."""
    options = dict(options)
    model = options.pop("model", default)
    landmark = _COX | {"cause", "robust"}
    own = {"cox": landmark | {"invariant"}, "landmark": landmark, "joint": options.keys() - _COX}[model]
    refuse(options.keys() - own, f"--model {model}", "Choose another model, or leave that out.")
    return model, options


def fit_all(run: Run, model: str, formulas: tuple[str, ...], data: Settings, options: Settings) -> list[Any]:
    """Each formula's fit to the same data."""
    source, table_settings = open_cox_data(run, formulas[0], data) if model == "cox" else (open_cohort(run, data), {})
    run.progress(f"fitting the {'Cox' if model == 'cox' else model} model")
    return [getattr(lm, model)(formula, source, **options, **table_settings) for formula in formulas]
