"""The questions about lags and links that both estimators answer."""

from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pandas as pd

from lagmark.errors import known_options
from lagmark.lags.choice import cohort_of, lagged_links
from lagmark.lags.contrast import hazard_ratio
from lagmark.lags.profile import Profile, default_lags, lag_profile
from lagmark.lags.support import Support, lag_support
from lagmark.numerics.distributions import CHI_SQUARE_95
from lagmark.records import curves
from lagmark.records.protocols import Fitted
from lagmark.report.document import ShowsSummary, Summary
from lagmark.report.lags import profile_summary, support_summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plots(name: str) -> ModuleType:
    """Matplotlib is imported only when a figure is asked for."""
    return import_module(f"lagmark.plots.{name}")


class LagProfile(ShowsSummary, Profile):
    __doc__ = Profile.__doc__

    def summary(self) -> Summary:
        """The best lag, its interval and test, the association, and the table."""
        return profile_summary(self)

    def plot(self) -> "Figure":
        """The log-likelihood and the association against the lag, with the interval shaded."""
        curve = self.curve.assign(**curves.band(self.curve["estimate"], self.curve["std_error"]))
        titles = "Descriptive profile" if self.descriptive else "Profile likelihood", self.association_name
        return plots("lags").profile(self.table, curve, self.interval, CHI_SQUARE_95, titles, self.result.time_unit)


class LagSupport(ShowsSummary, Support):
    __doc__ = Support.__doc__

    def summary(self) -> Summary:
        """The shares and the refits. It holds no ids."""
        return support_summary(self)

    def plot(self, points: bool = True) -> "Figure":
        """The events by their distance to the nearest sample and, with `points`, each on its own."""
        return plots("lags").support(self.table, self.shares["gap"], self.result.time_unit, points)


class StudiesLinks:
    """For a fit that still has its data."""

    fitted: Fitted

    @known_options
    def lag_profile(self, lags: Any = None, term: str | Sequence[str] | None = None) -> LagProfile:
        """Refit at each lag on one common set of subjects and events, and estimate the lag from the likelihoods.

        Args:
            lags: The grid, whose range bounds the search; by default `default_lags()`.
            term: The link whose lag varies, named as written or by its marker, or a list that moves together.
                It is needed only if links differ in marker or lag.
        """
        return LagProfile(**vars(lag_profile(self.fitted, lags, term)))

    def default_lags(self, term: str | Sequence[str] | None = None) -> list[float]:
        """Round lags from 0 to about the median time to an event."""
        cohort_of(self.fitted, "A lag profile")
        return default_lags(self.fitted, lagged_links(self.fitted.formula.links, term)).tolist()

    @known_options
    def lag_support(
        self, term: str | Sequence[str] | None = None, gap: float | str | None = None, rules: bool = False
    ) -> LagSupport:
        """Where each event's lagged time lies among that subject's samples, and the fit without thin stretches.

        Args:
            term: The links to look at; by default all but observed().
            gap: How far from a sample a time still counts as supported; by default the median time between samples.
            rules: Whether to refit under the carry rule and the zero rule too.
        """
        return LagSupport(**vars(lag_support(self.fitted, term, gap, rules)))

    def hazard_ratio(self, id_a: object, id_b: object, time: float | str) -> pd.DataFrame:
        """The hazard of one subject over another's at a time: the covariates' part, the markers' and the total.

        The 95% limits carry the uncertainty of the coefficients and, in a joint model, of both trajectories.
        """
        return hazard_ratio(self.fitted, id_a, id_b, time)

    def coefficient_curve(self, term: str | None = None, times: Any = None) -> pd.DataFrame:
        """β(t) with 95% limits, for each covariate or link with a time-varying coefficient, or for one."""
        return curves.coefficient_curve(self.fitted, term, times)

    def weight_curve(self, term: str | None = None) -> pd.DataFrame:
        """The estimated w(u) of each `weighted` link, or of one, with 95% limits."""
        return curves.weight_curve(self.fitted, term)

    def plot_coefficient_curve(self, term: str | None = None) -> "Figure":
        """β(t) with its band."""
        return plots("curves").coefficient_curves(self.coefficient_curve(term), self.fitted.result.time_unit)

    def plot_weight_curve(self, term: str | None = None) -> "Figure":
        """w(u) with its band."""
        return plots("curves").weight_curves(self.weight_curve(term), self.fitted.result.time_unit)
