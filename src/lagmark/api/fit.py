"""What every fitted model offers."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from lagmark.records.result import Result
from lagmark.report.document import ShowsSummary, Summary
from lagmark.report.summary import per_deviation, summarise

_REPORTED = ("marker", "covariate")


class Fit(ShowsSummary):
    """A fitted model. Its tables are made on request from the frozen `result`."""

    def __init__(self, result: Result) -> None:
        self._result = result

    @property
    def result(self) -> Result:
        """The frozen record behind every table."""
        return self._result

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row a hazard term: estimate, std_error, z, p_value, hazard_ratio, and its 95% limits hr_low and hr_high."""
        return self.result.table(*_REPORTED)

    @property
    def standardised(self) -> pd.DataFrame:
        """The marker rows of `coefficients` per standard deviation: `sd` is that deviation, `sd_of` says which."""
        return per_deviation(self.result)

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance of the estimates in `coefficients`."""
        places = self.result.positions(*_REPORTED)
        names = pd.Index([self.result.effects[place].name for place in places], name="term")
        return pd.DataFrame(self.result.vcov[places][:, places], index=names, columns=names)

    @property
    def nuisance(self) -> pd.DataFrame:
        """The terms that make the fit independent of where a marker's zero lies."""
        return self.result.table("nuisance")[["estimate", "std_error"]]

    @property
    def parameters(self) -> pd.DataFrame:
        """The estimates outside the hazard terms, such as variances: group, name, estimate, std_error."""
        rows = [(each.group, each.name, each.estimate, each.std_error) for each in self.result.parameters]
        return pd.DataFrame(rows, columns=["group", "name", "estimate", "std_error"])

    @property
    def tests(self) -> pd.DataFrame:
        """A row a test of the model: chisq, df, p_value."""
        rows = [(test.name, test.chisq, test.df, test.p_value) for test in self.result.tests]
        return pd.DataFrame(rows, columns=["test", "chisq", "df", "p_value"]).set_index("test")

    @property
    def left_out(self) -> pd.DataFrame:
        """The subjects, events, samples and person-time that the fit did not use, by reason, with the first ids."""
        rows = [(each.what, each.count, each.reason, each.ids) for each in self.result.left_out]
        return pd.DataFrame(rows, columns=["what", "count", "reason", "ids"])

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know about this fit, with the audit's serious findings about its data."""
        return (*self.result.notes, *self._audit_notes())

    def _audit_notes(self) -> tuple[str, ...]:
        return ()

    @property
    def loglik(self) -> float:
        """A Cox model's log partial likelihood, or a joint model's log-likelihood with all its constants."""
        return self.result.loglik

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return self.result.aic

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, on the events of a Cox model or the subjects of a joint model."""
        return self.result.bic

    @property
    def converged(self) -> bool:
        """Whether the estimates are at the maximum of the likelihood."""
        return self.result.converged

    @property
    def n_subjects(self) -> int:
        """The number of subjects used."""
        return self.result.n_subjects

    @property
    def n_events(self) -> int:
        """The number of events used."""
        return self.result.n_events

    def summary(self, include_ids: bool = True) -> Summary:
        """The estimates, the conventions behind them and what was left out, as text that a notebook shows as HTML."""
        return summarise(replace(self.result, notes=self.notes), include_ids)

    def report(self, path: str | os.PathLike[str], include_ids: bool = False, profile: Any = None) -> Path:
        """Write one self-contained HTML page. It shows no id and no single subject's data unless `include_ids`.

        `profile` is a result of `lag_profile` to show in place of the default one.
        """
        from lagmark.report.fit import write_fit_report

        return write_fit_report(self, path, include_ids, profile)
