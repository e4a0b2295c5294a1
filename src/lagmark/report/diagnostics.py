"""The checks of a fitted model that a report shows. Single subjects are drawn only on request."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from lagmark.errors import LagmarkError, first_few
from lagmark.report import pooled
from lagmark.report.document import Section, Table
from lagmark.report.finding import LEVEL
from lagmark.report.numbers import number
from lagmark.report.page import Chapter, Picture

Part = TypeVar("Part")

_MOST_PANELS = 9
_SUBJECTS_DRAWN = 6
_MOST_PAIRED = 5_000  # subjects: where terms change between samples, concordance reads each at every event time


def if_possible(make: Callable[[], Part]) -> list[Part]:
    """The part, or nothing where it does not apply. The refusal is not quoted, since it may name subjects."""
    try:
        return [make()]
    except LagmarkError:
        return []


def diagnostics(fit: Any, include_ids: bool) -> Chapter:
    if not (fit.converged and hasattr(fit, "residuals")):
        why = "Diagnostics need a converged fit with its data, which a saved model does not keep."
        return Chapter("Diagnostics", [Section(paragraphs=[why])])
    return _cox(fit, include_ids) if fit.result.estimator == "cox" else _joint(fit, include_ids)


def curves(fit: Any) -> list[Picture]:
    """The effects that are curves and not numbers."""
    if not hasattr(fit, "coefficient_curve"):
        return []
    return _pictures(
        {
            "The weight of the marker at each delay, with a 95% band.": fit.plot_weight_curve,
            "Coefficients that vary with time, with 95% bands.": partial(pooled.coefficient_curves, fit),
        }
    )


def _pictures(plots: dict[str, Callable[[], Any]]) -> list[Picture]:
    return [Picture(figure, caption) for caption, plot in plots.items() for figure in if_possible(plot)]


def _cox(fit: Any, include_ids: bool) -> Chapter:
    sections, pictures, cautions = [], [], []
    for tests in if_possible(fit.ph_test):
        reading = "A small p-value suggests that the term's hazard ratio changes with time."
        sections.append(Section("Proportional hazards", Table.of(tests), [reading]))
        terms = tests["p_value"].iloc[:-1]
        if tests["p_value"].iloc[-1] < LEVEL:
            doubtful = first_few(terms.index[terms <= max(LEVEL, terms.min())])
            cautions.append(f"Hazards may not be proportional, above all for {doubtful}: see the diagnostics.")
        if len(fit.result.effects) <= _MOST_PANELS and (include_ids or pooled.can_smooth_residuals(fit)):
            caption = "Each log hazard ratio over time, with a 95% band, against its constant estimate (dashed)."
            pictures += [Picture(each, caption) for each in if_possible(lambda: fit.plot_ph_test(points=include_ids))]
    too_many_pairs = fit.fitted.design.terms.smooth and fit.n_subjects > _MOST_PAIRED
    for found in [] if too_many_pairs else if_possible(fit.concordance):
        text = (
            f"Harrell's C is {number(found['concordance'], 3)} (standard error {number(found['std_error'], 2)}), "
            "on the data that were fitted. Chance gives 0.5."
        )
        sections.append(Section("Concordance", paragraphs=[text]))
    if not sections:
        sections.append(Section(paragraphs=["The usual checks do not apply to this model."]))
    return Chapter("Diagnostics", sections, pictures, cautions=cautions)


def _joint(fit: Any, include_ids: bool) -> Chapter:
    survival = fit.plot_survival if include_ids else partial(pooled.survival, fit)
    plots = {
        "The model's survival against the Kaplan-Meier estimate. They should agree.": survival,
        "The baseline hazard, with a 95% band.": partial(pooled.baseline_hazard, fit),
        "Residuals: means should stay near 0, and curves near the diagonal.": lambda: fit.plot_residuals(
            points=include_ids
        ),
    }
    if include_ids:
        plots["Some subjects' samples and fitted trajectories."] = lambda: fit.plot_trajectories(
            list(fit.cohort.ids[:_SUBJECTS_DRAWN])
        )
    return Chapter("Diagnostics", pictures=_pictures(plots))
