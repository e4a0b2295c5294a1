"""What a scan found."""

import os
from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lagmark.cohort import Cohort
from lagmark.cohort.auditing.notes import audit_notes
from lagmark.errors import LagmarkError, first_few
from lagmark.io.names import Names
from lagmark.records.protocols import Fitted, Scanner
from lagmark.report.document import Section, ShowsSummary, Summary, Table
from lagmark.report.numbers import counted, number
from lagmark.report.summary import ASSOCIATION, MODEL_NAMES, NOT_A_LEAD_TIME, left_out
from lagmark.scanning.job import Fits
from lagmark.scanning.multiplicity import Adjustment, inflation
from lagmark.scanning.table import annotated, best_rows, scan_table, strongest_first

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUMMARY_COLUMNS = ["feature", "lag", "cause", "hazard_ratio", "hr_per_sd", "p_value", "q_value", "n_events", "note"]
_WARNINGS = {
    "strong skew": "a strong skew lets a few values decide the fit. Consider log(feature).",
    "bends over time": "the mean bends over time in a way that the stated model does not, which can make a null "
    "feature look associated. Leave out markers= for the default mean.",
}


class Scan(ShowsSummary):
    """The fits of one model to many features.

    Attributes:
        table: A row for each feature, lag and cause, in the order of the features. `p_value` is the likelihood-ratio
            test's, and `q_value` adjusts it over all the rows whose `status` is "ok".
        by_feature: A row a feature, at its best lag and cause. Its p-values are multiplied by the number of rows
            chosen from, which keeps them valid, and `q_value` adjusts them over the features.
    """

    def __init__(
        self,
        model: str,
        formula: str,
        lags: tuple[float, ...],
        cohort: Cohort,
        fits: Fits,
        adjustment: Adjustment,
        scanner: Scanner,
        as_public_fit: Callable[[Fitted], Any],
        notes: tuple[str, ...] = (),
    ) -> None:
        self._notes = notes
        self.model, self.formula, self.lags, self.cohort = model, formula, lags, cohort
        self.time_unit, self.causes = cohort.time_unit, tuple(scanner.causes)
        self.table = annotated(scan_table(fits, lags, self.causes, adjustment), cohort.feature_annotations)
        self.by_feature = best_rows(self.table, len(lags) * len(self.causes), adjustment)
        self._features = Names(fits, "this scan")
        self._adjustment, self._scanner, self._as_public_fit = adjustment, scanner, as_public_fit

    @property
    def statuses(self) -> dict[str, int]:
        """How many rows of `table` have each status."""
        return {str(status): int(count) for status, count in self.table["status"].value_counts().items()}

    @property
    def n_tested(self) -> int:
        """The number of rows with a p-value: the denominator of the q-values."""
        return self.statuses.get("ok", 0)

    @property
    def inflation(self) -> float:
        """The median χ² over its null expectation. Well above 1 means many true hits, or confounding."""
        return inflation(self.table["p_value"].to_numpy())

    @property
    def conventions(self) -> dict[str, str]:
        """Sentences on how the models were fitted and tested, by heading."""
        tests = {
            "Tests": "Each p-value is a likelihood-ratio test of the feature's terms, on that feature's own follow-up.",
            "Multiplicity": f"q-values control the {self._adjustment.title}. Their denominator is the "
            f"{counted(self.n_tested, 'tests')} with status ok, out of {counted(len(self.table), 'fits')}.",
            "Units": "hazard_ratio is per 1 of the feature as the formula transforms it; hr_per_sd is per its "
            "standard deviation, sd.",
        }
        if choices := [name for name, each in (("lag", self.lags), ("cause", self.causes)) if len(each) > 1]:
            tests[f"Best {' and '.join(choices)}"] = "All lags use one set of events. " * (len(self.lags) > 1) + (
                f"A feature's p-value is its smallest times {len(self.lags) * len(self.causes)}, the number of its "
                f"rows, and its q-value is over the {counted(len(self.ranked()), 'features')} with a test."
            )
        return tests | self._scanner.conventions

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know: how many features carry a warning in `note`, and the cohort's own notes."""
        flagged = ((self.table.loc[self.table["note"].str.contains(flag), "feature"], flag) for flag in _WARNINGS)
        total = len(self.by_feature)
        counts = [
            f"In {rows.nunique():,} of {total:,} features {_WARNINGS[flag]}" for rows, flag in flagged if len(rows)
        ]
        return (*counts, *self._notes, *self.cohort.notes, *audit_notes(self.cohort, (), has_panel=True))

    def ranked(self, n: int | None = None) -> pd.DataFrame:
        """The `n` rows of `by_feature` with the smallest p-values; by default all that have one."""
        if n is not None and (not isinstance(n, Integral) or n < 0):
            raise LagmarkError(f"The number of features must be a whole number from 0, not {n!r}.")
        return strongest_first(self.by_feature).iloc[:n]

    def top(self, n: int = 10) -> list[str]:
        """The names of the `n` features with the smallest p-values."""
        return list(self.ranked(n)["feature"])

    def fit(self, feature: str, lag: float | str | None = None) -> Any:
        """The full fit behind a feature's rows at one lag, by default at the feature's best lag."""
        name = self._features.require(feature)
        if lag is None:
            lag = float(self.by_feature.set_index("feature").loc[name, "lag"])
        matches = np.flatnonzero(np.abs(np.array(self.lags) - self.cohort.duration(lag)) <= self.cohort.tolerance)
        if not matches.size:
            raise LagmarkError(f"This scan has no lag {lag!r}. Its lags are {self._listed_lags()}.")
        return self._as_public_fit(self._scanner.fit_one(self.cohort, name, int(matches[0])))

    def summary(self, n: int = 10, include_ids: bool = True) -> Summary:
        """The strongest features, the count of each status, and the conventions."""
        unit = f" {self.time_unit}" if self.time_unit else ""
        facts = {
            "Formula": self.formula,
            "Lag": self._listed_lags() + unit,
            "Data": f"{counted(len(self.by_feature), 'features')}, {counted(self.cohort.n_subjects, 'subjects')}, "
            f"up to {counted(self.table['n_events'].max(), 'events')}",
            "Status": ", ".join(f"{count:,} {status}" for status, count in self.statuses.items()),
            "Found": f"{counted((self.by_feature['q_value'] < 0.05).sum(), 'features')} with q < 0.05; "
            f"inflation {number(self.inflation, 3)}",
        }
        reading = f"{ASSOCIATION} {NOT_A_LEAD_TIME}" if self.model == "joint" else ASSOCIATION
        return Summary(
            [
                Section(f"{MODEL_NAMES[self.model]}: a scan of features", facts=facts),
                Section("Strongest features", Table.of(self.ranked(n).filter(_SUMMARY_COLUMNS))),
                Section("Conventions", facts=self.conventions | {"Reading": reading}),
                left_out(self.cohort.left_out, include_ids),
                Section("Notes", bullets=self.notes),
            ]
        )

    def report(self, path: str | os.PathLike[str], include_ids: bool = False) -> None:
        """Write one self-contained HTML page."""
        from lagmark.report.scan import write_scan_report

        write_scan_report(self, path, include_ids=include_ids)

    def plot_volcano(self) -> "Figure":
        """Each feature's effect per standard deviation against its p-value."""
        from lagmark.plots.scan import volcano

        return volcano(self._labelled(self.ranked()))

    def plot_qq(self) -> "Figure":
        """The p-values of `table` against uniform ones, with the inflation factor."""
        from lagmark.plots.scan import qq

        return qq(self.table["p_value"].dropna().to_numpy(), self.inflation)

    def plot_top(self, n: int = 20) -> "Figure":
        """The strongest features' hazard ratios per standard deviation."""
        from lagmark.plots.scan import top_hits

        return top_hits(self._labelled(self.ranked(n)), with_lags=len(self.lags) > 1)

    def plot_lags(self, n: int = 30) -> "Figure":
        """A heat map of the strongest features' evidence at each lag."""
        from lagmark.plots.scan import lag_heat_map

        table = self._labelled(self.table)
        signed = table.assign(root=np.sign(table["estimate"]) * np.sqrt(table["chisq"].clip(lower=0)))
        by_lag = signed.pivot(index="feature", columns="lag", values="root")
        return lag_heat_map(by_lag.loc[self._labelled(self.ranked(n))["feature"]], self.time_unit)

    def _labelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """For figures: with several causes, each name says which."""
        return rows.assign(feature=rows["cause"] + ": " + rows["feature"]) if len(self.causes) > 1 else rows

    def _listed_lags(self) -> str:
        return first_few((f"{lag:g}" for lag in self.lags), 12)
