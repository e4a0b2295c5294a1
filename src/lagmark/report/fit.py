"""The report of a fit."""

import os
from pathlib import Path
from typing import Any

from lagmark.plots.forest import forest
from lagmark.records.result import Result
from lagmark.report import summary
from lagmark.report.audit import audit_chapter
from lagmark.report.diagnostics import curves, diagnostics
from lagmark.report.document import Section
from lagmark.report.finding import finding
from lagmark.report.lag_chapters import lag_chapters
from lagmark.report.methods import methods
from lagmark.report.numbers import ratio
from lagmark.report.page import Chapter, Page, Picture

_MOST_IN_FOREST = 30


def write_fit_report(fit: Any, path: str | os.PathLike[str], include_ids: bool = False, profile: Any = None) -> Path:
    """`fit` is a `lagmark.api.fit.Fit`. Each check appears if the fit offers it."""
    result: Result = fit.result
    conventions, unsettled = summary.conventions(result), [summary.NOT_CONVERGED] * (not result.converged)
    model = [summary.overview(result), *summary.details(result), Section("Conventions", facts=conventions)]
    chapters = [
        Chapter("Estimates", summary.estimates(result), [*_forest(result), *curves(fit)], cautions=unsettled),
        *lag_chapters(fit, profile, include_ids),
        diagnostics(fit, include_ids),
        audit_chapter(getattr(fit, "cohort", None), summary.left_out(result.left_out, include_ids), include_ids),
        Chapter("Model", model),
    ]
    paragraph = methods(result.estimator, result.formula, summary.sizes(result), conventions, result.markers)
    title = summary.model_name(result)
    return Page(title, result.formula, finding(result), fit.notes, chapters, paragraph, include_ids).write(path)


def _forest(result: Result) -> list[Picture]:
    """Markers are drawn per standard deviation where they have one, so that their units do not set the scale."""
    table, scaled = result.table("marker", "covariate"), summary.per_deviation(result)
    if table.empty:
        return []
    limits = ["hazard_ratio", "hr_low", "hr_high"]
    table.loc[scaled.index, limits] = scaled[limits]
    table["label"] = [f"{name}, per SD" if name in scaled.index else name for name in table.index]
    table["figures"] = ["{} ({})".format(*ratio(*row)) for row in table[limits].to_numpy()]
    table["marker"] = table.index.isin(result.table("marker").index)
    caption = "Hazard ratios, with markers in blue. Those not per standard deviation (SD) have the units listed below."
    if len(table) > _MOST_IN_FOREST:
        caption += f" These are the {_MOST_IN_FOREST} with the smallest p-values."
        table = table.nsmallest(_MOST_IN_FOREST, "p_value")
    return [Picture(forest(table), caption)]
