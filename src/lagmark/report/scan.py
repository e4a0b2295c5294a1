"""The report of a scan."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from lagmark.io.names import name_key
from lagmark.report.audit import audit_chapter
from lagmark.report.document import Section, Table
from lagmark.report.finding import LEVEL, length_of_time
from lagmark.report.methods import methods
from lagmark.report.numbers import counted, number, p_clause, p_value, ratio
from lagmark.report.page import Chapter, Page, Picture
from lagmark.report.summary import ASSOCIATION, NOT_A_LEAD_TIME, left_out

_COLUMNS = {
    "feature": "feature",
    "lag": "lag",
    "cause": "cause",
    "hazard_ratio": "HR per unit",
    "hr_per_sd": "HR per SD",
    "hr_per_sd_low": "low",
    "hr_per_sd_high": "high",
    "sd": "SD",
    "p_value": "p",
    "q_value": "q",
    "n_subjects": "subjects",
    "n_events": "events",
    "status": "status",
    "note": "note",
}
_NAMING = ("assay", "target", "protein", "name", "gene", "symbol", "genesymbol")
_INFLATED, _ENOUGH_FOR_INFLATION = 1.25, 200


def write_scan_report(scan: Any, path: str | os.PathLike[str], include_ids: bool = False) -> Path:
    """`scan` is a `lagmark.api.scan_result.Scan`."""
    conventions = scan.conventions | {"Reading": ASSOCIATION + f" {NOT_A_LEAD_TIME}" * (scan.model == "joint")}
    features = counted(len(scan.by_feature), "features")
    scope = f"each of {features} in turn, in {counted(scan.cohort.n_subjects, 'subjects')}"
    chapters = [
        Chapter("Figures", pictures=_pictures(scan), cautions=_cautions(scan)),
        _table_chapter(scan),
        audit_chapter(scan.cohort, left_out(scan.cohort.left_out, include_ids), include_ids),
        Chapter("Conventions", [Section(facts=conventions)]),
    ]
    title = f"{'Cox' if scan.model == 'cox' else 'Joint-model'} scan of {features}"
    paragraph = methods(scan.model, scan.formula, scope, conventions)
    return Page(title, scan.formula, _finding(scan), scan.notes, chapters, paragraph, include_ids).write(path)


def _finding(scan: Any) -> list[str]:
    ranked = scan.ranked()
    if ranked.empty:
        return ["No feature could be tested. The table gives each one's status."]
    found, best = int((ranked["q_value"] < LEVEL).sum()), ranked.iloc[0]
    count = f"{found:,} {'was' if found == 1 else 'were'}" if found else "none was"
    estimate, interval = ratio(best.hr_per_sd, best.hr_per_sd_low, best.hr_per_sd_high)
    lag = (
        f", read {length_of_time(best.lag, scan.time_unit)} earlier"
        if best.lag
        else ", with no lag" * (len(scan.lags) > 1)
    )
    known_as = "".join(f" ({name})" for name in best[_name_column(ranked)].dropna())
    competing = len(scan.causes) > 1
    lead = f"The strongest evidence was for {best.feature}{known_as}{f' and {best.cause}' if competing else ''}{lag}"
    chosen = " The lag was chosen from several, which the p-value allows for and the interval does not."
    return [
        f"Of {counted(len(ranked), 'features')} tested, {count} associated with the hazard of "
        f"{'one of the causes' if competing else 'the event'} at q < {LEVEL}.",
        f"{lead}: a hazard ratio of {estimate} per standard deviation "
        f"({number(best.sd, 3)}) of the feature as the formula reads it (95% interval {interval}; "
        f"{p_clause(best.p_value)}, q-value {p_value(best.q_value)}).{chosen * (len(scan.lags) > 1)}",
        f"{ASSOCIATION} The strongest results of a scan tend to overstate their effects.",
    ]


def _name_column(table: pd.DataFrame) -> list[str]:
    """The annotation, if any, that says what a code such as OID20563 measures."""
    return [column for key in _NAMING for column in table.columns if name_key(column) == key][:1]


def _cautions(scan: Any) -> list[str]:
    cautions = [
        f"{counted(count, 'fits')} with status {status}: no test, and outside the denominator of the q-values."
        for status, count in scan.statuses.items()
        if status != "ok"
    ]
    if scan.inflation > _INFLATED and len(scan.by_feature) >= _ENOUGH_FOR_INFLATION:
        cautions.append(
            f"The test statistics are inflated (λ = {scan.inflation:.2f}). Many features may be associated with the "
            "event, or all may share a confounder such as the batch."
        )
    return cautions


def _pictures(scan: Any) -> list[Picture]:
    if not scan.n_tested:
        return []
    pictures = [
        Picture(scan.plot_top(), "The strongest features, with 95% intervals."),
        Picture(scan.plot_volcano(), "Each feature's association against its evidence."),
        Picture(scan.plot_qq(), "Features with no association follow the diagonal."),
    ]
    if len(scan.lags) > 1:
        pictures.append(Picture(scan.plot_lags(), "The evidence at each lag. A dot marks the best."))
    return pictures


def _table_chapter(scan: Any) -> Chapter:
    table: pd.DataFrame = scan.table.sort_values(["p_value", "chisq"], ascending=[True, False], kind="stable")
    annotations = list(table.columns[table.columns.get_loc("note") + 1 :])
    order = dict.fromkeys(["feature", *_name_column(table), *_COLUMNS, *annotations])
    shown = table.filter(list(order)).rename(columns=_COLUMNS)
    guide = (
        "Choose a heading to sort by it. Low and high are the 95% limits of the hazard ratio per standard deviation."
    )
    if len(scan.lags) > 1:
        guide += " Each feature has a row for each lag, whose p-value is for that lag alone."
    return Chapter("All features", [Section(paragraphs=[guide])], searchable=Table.of(shown))
