"""What an audit found."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Ints
from lagmark.cohort.auditing.history import History
from lagmark.cohort.identifiers import as_ids
from lagmark.errors import LagmarkError, encodable, first_few
from lagmark.io.names import as_list

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Severity = Literal["error", "warning", "note"]
SEVERITIES = ("error", "warning", "note")
SUBJECTS_DRAWN = 40


@dataclass(frozen=True)
class Finding:
    """One kind of fault. `rows` are positions from 0 in the table `source`; `message` names no subject."""

    check: str
    severity: Severity
    count: int
    message: str
    source: str
    rows: tuple[int, ...]
    ids: tuple[str, ...]


@dataclass(frozen=True)
class Source:
    """Where the items under audit came from: a table's name, and each item's row in it and subject's id."""

    name: str
    rows: Ints
    ids: pd.Index

    def report(self, check: str, severity: Severity, faulty: Flags | Ints, message: str) -> list[Finding]:
        """A finding about these items, unless there is none."""
        rows = np.unique(self.rows[faulty])
        if not rows.size:
            return []
        ids = tuple(map(str, self.ids[faulty].dropna().unique()))
        return [Finding(check, severity, len(rows), message, self.name, tuple(rows.tolist()), ids)]


class Audit:
    """The findings, gravest first. An error makes a fit wrong, a warning may, and a note is worth knowing."""

    def __init__(self, findings: Iterable[Finding], history: History) -> None:
        self.findings = tuple(sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)))
        self._history = history

    @property
    def table(self) -> pd.DataFrame:
        """A row a finding: check, severity, count, message, source, rows and ids."""
        return pd.DataFrame(map(vars, self.findings), columns=list(Finding.__annotations__)).astype({"count": int})

    @property
    def passed(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)

    def summary(self, include_ids: bool = True) -> str:
        """The findings as text."""
        lines = [f"Audit of {len(self._history.ids):,} subjects: {self._tally()}."]
        for finding in self.findings:
            lines += ["", f"{finding.severity.upper()}  {finding.check} ({finding.count:,})"]
            lines += textwrap.wrap(finding.message, 110, initial_indent="  ", subsequent_indent="  ")
            if include_ids and (finding.ids or finding.rows):
                rows = f"; {finding.source}, at position {first_few(finding.rows)}" if finding.rows else ""
                lines.append(f"  id {first_few(finding.ids) or 'missing'}{rows}")
        return encodable("\n".join(lines))

    def _tally(self) -> str:
        counts = {severity: sum(each.severity == severity for each in self.findings) for severity in SEVERITIES}
        parts = [f"{count} {severity}{'s' * (count > 1)}" for severity, count in counts.items() if count]
        return ", ".join(parts) or "nothing found"

    def __repr__(self) -> str:
        return self.summary()

    def plot(self, marker: str | None = None, ids: Sequence[Any] | None = None, labels: bool = True) -> "Figure":
        """A timeline of follow-up, samples and events, with the samples coloured by a marker (by default the first).

        Without `ids` it shows 40 subjects, those with findings among them. `labels=False` leaves the ids off.
        """
        from lagmark.plots.timeline import timeline

        history, shown = self._history, self._shown(ids)
        marker = marker or history.default_marker
        names = history.ids[shown].astype(str).tolist() if labels else None
        return timeline(
            history.spans_of(shown), history.samples_of(shown, marker), len(shown), names, marker, history.time_unit
        )

    def _shown(self, ids: Sequence[Any] | None) -> Ints:
        known = self._history.ids.astype(str)
        if ids is not None:
            wanted = as_ids(pd.Index(as_list(ids))).astype(str).unique()
            if wanted.empty or not wanted.isin(known).all():
                raise LagmarkError(
                    f"ids= must name audited subjects, and these are not: {first_few(wanted.difference(known))}."
                )
            return known.get_indexer(wanted)
        flagged = known.get_indexer([label for finding in self.findings for label in finding.ids[:5]])
        spread = np.linspace(0, len(known) - 1, SUBJECTS_DRAWN).round().astype(np.int64)
        shown = pd.unique(np.concatenate([flagged[flagged >= 0], spread]))[:SUBJECTS_DRAWN]
        return shown[np.argsort(self._history.exit[shown], kind="stable")]
