"""The audit's part of a report."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lagmark.cohort import Cohort
from lagmark.cohort.auditing import Audit
from lagmark.errors import first_few
from lagmark.report.document import Section
from lagmark.report.page import Chapter, Page, Picture

_SCALE = "An error makes a fit wrong, a warning may, and a note is worth knowing."


def audit_chapter(cohort: Cohort | None, left_out: Section, include_ids: bool) -> Chapter:
    if cohort is None:
        return Chapter("Audit", [left_out])
    audit = cohort.audit()
    errors = [f"The audit found an error: {each.message}" for each in audit.findings if each.severity == "error"]
    return replace(_chapter(audit, [left_out], include_ids), cautions=errors)


def write_audit_report(audit: Audit, path: str | os.PathLike[str], include_ids: bool = False) -> Path:
    tally = audit.summary(include_ids=False).partition("\n")[0]
    return Page("Data audit", "", [tally], [], [_chapter(audit, [], include_ids)], "", include_ids).write(path)


def _chapter(audit: Audit, more: Sequence[Section], include_ids: bool) -> Chapter:
    lines = [
        f"{each.severity.capitalize()}: {each.check} ({each.count:,}). {each.message}"
        + (f" Ids: {first_few(each.ids)}." if include_ids and each.ids else "")
        for each in audit.findings
    ]
    checks = Section("Checks of the data", paragraphs=[_SCALE if lines else "No fault was found."], bullets=lines)
    pictures = [Picture(audit.plot(), "Follow-up, samples and events of some subjects.")] if include_ids else []
    return Chapter("Audit", [checks, *more], pictures)
