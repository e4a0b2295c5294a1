"""A fitted elastic-net path."""

from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lagmark.cohort.auditing.notes import audit_notes
from lagmark.errors import LagmarkError, first_few
from lagmark.formula.hazard import term_name, written
from lagmark.formula.syntax import columns_in
from lagmark.models.cox.describe import conventions
from lagmark.models.cox.penalized.fit import FittedPath
from lagmark.report.document import Section, Summary, Table
from lagmark.report.numbers import counted, number
from lagmark.report.summary import ASSOCIATION, left_out

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN = 25
_NO_TESTS = "The estimates are shrunk and were selected from the data, so they carry no standard errors or p-values."


class PenalizedCoxFit:
    """The coefficients along a path of penalties.

    Wherever a penalty is asked for, it is a number, "best" (the least cross-validated deviance) or "1se" (the
    largest within one standard error of that). Cross-validation refits the path once a fold, when first needed.
    """

    def __init__(self, formula: str, fitted: FittedPath) -> None:
        self.formula, self._fitted = formula, fitted
        panel = fitted.panel
        self._reported = np.array([effect.role != "nuisance" for effect in panel.effects])
        self._candidates = self._reported & panel.penalised
        self._names = pd.Index([effect.name for effect in panel.effects], name="term")
        self.n_subjects, self.n_events = len(np.unique(panel.person)), len(panel.ranges.events)

    @property
    def path(self) -> pd.DataFrame:
        """A row a penalty, from the largest: penalty, n_selected, loglik, objective, converged."""
        path = self._fitted.path
        selected = np.count_nonzero(path.beta[:, self._candidates], axis=1)
        columns = {"penalty": path.strengths, "n_selected": selected, "loglik": path.loglik}
        return pd.DataFrame(columns | {"objective": path.objective, "converged": path.converged})

    @property
    def coefficient_path(self) -> pd.DataFrame:
        """The log hazard ratios per unit, with a row a term and a column a penalty."""
        path = self._fitted.path
        return pd.DataFrame(path.beta.T, self._names, pd.Index(path.strengths, name="penalty"))[self._reported]

    @property
    def cv(self) -> pd.DataFrame:
        """A row a penalty: penalty, n_selected, the held-out deviance an event, its std_error, converged."""
        found = self._fitted.validation
        columns = {"deviance": found.deviance, "std_error": found.std_error, "converged": found.converged}
        return self.path[["penalty", "n_selected"]].assign(**columns)

    @property
    def converged(self) -> bool:
        """Whether the minimum was found at every penalty."""
        return bool(self._fitted.path.converged.all())

    @property
    def coefficients(self) -> pd.DataFrame:
        """`at("best")`."""
        return self.at("best")

    @property
    def left_out(self) -> pd.DataFrame:
        """The subjects, events, samples and person-time that the fit did not use, by reason, with the first ids."""
        return pd.DataFrame(map(vars, self._fitted.left_out), columns=["what", "count", "reason", "ids"])

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know about this fit."""
        fitted, notes = self._fitted, []
        if (constant := self._reported & (fitted.scaled.sd == 0)).any():
            notes.append(f"Constant, and so never selected: {first_few(self._names[constant])}.")
        if not self.converged:
            failed = fitted.path.strengths[~fitted.path.converged]
            notes.append(f"The fit did not converge at the penalties {first_few(map(number, failed))}.")
        source, columns = fitted.request.source, fitted.request.formula.columns
        return (*fitted.notes, *notes, *audit_notes(source.cohort or source.table, columns, carries_values=True))

    def penalty(self, rule: float | str = "best") -> float:
        """The penalty that a rule chooses."""
        strengths = self._fitted.path.strengths
        if isinstance(rule, Real) and 0 <= rule < np.inf:
            return float(rule)
        if rule not in ("best", "1se"):
            raise LagmarkError(f"{rule!r} is not a penalty. Give a number from 0, 'best' or '1se'.")
        if len(strengths) == 1:
            return float(strengths[0])
        found = self._fitted.validation
        return float(strengths[found.best if rule == "best" else found.sparsest])

    def at(self, penalty: float | str) -> pd.DataFrame:
        """A row a term: estimate, hazard_ratio, penalized and, for penalised terms, sd and hr_per_sd."""
        beta, sd = self._fitted.beta_at(self.penalty(penalty)), self._fitted.scaled.sd
        with np.errstate(over="ignore"):
            columns = {"estimate": beta, "hazard_ratio": np.exp(beta), "sd": sd, "hr_per_sd": np.exp(beta * sd)}
        return pd.DataFrame(columns | {"penalized": self._fitted.panel.penalised}, self._names)[self._reported]

    def selected(self, penalty: float | str = "best") -> list[str]:
        """The features in the model, the largest effect per standard deviation first. They suit `features=`."""
        fitted = self._fitted
        size = np.nan_to_num(np.abs(fitted.beta_at(self.penalty(penalty)) * fitted.scaled.sd)) * self._reported
        terms = {term_name(term): term for term in fitted.request.formula.terms}
        chosen = (terms[fitted.panel.effects[column].term] for column in np.argsort(-size)[: np.count_nonzero(size)])
        names = dict.fromkeys(name for term in chosen for factor in term for name in columns_in(written(factor)))
        return [name for name in names if name not in fitted.request.fixed_columns]

    def summary(self, penalty: float | str = "best", include_ids: bool = True) -> Summary:
        """The model at one penalty, the conventions behind it and what was left out."""
        fitted, table = self._fitted, self.at(penalty)
        table = table[table["estimate"] != 0]
        table = table.iloc[
            np.argsort(-np.abs(table["estimate"] * table["sd"]).fillna(np.inf).to_numpy(), kind="stable")
        ]
        chosen = f"{number(self.penalty(penalty))}, with {counted(table['penalized'].sum(), 'terms')} selected"
        more = [f"{len(table) - _SHOWN:,} more are not shown."] if len(table) > _SHOWN else []
        return Summary(
            [
                self._overview({"Penalty": chosen + (f" (rule: {penalty})" if isinstance(penalty, str) else "")}),
                Section("Hazard ratios per unit and per standard deviation", Table.of(table[:_SHOWN]), more),
                Section("Conventions", facts=self._conventions()),
                left_out(fitted.left_out, include_ids),
                Section("Notes", bullets=self.notes),
            ]
        )

    def plot_path(self, labels: int = 8) -> "Figure":
        """Each penalised coefficient per standard deviation along the path, with the first to enter named."""
        from lagmark.plots.penalized import coefficient_paths

        fitted = self._fitted
        columns = np.flatnonzero(self._reported & (fitted.scaled.sd > 0))
        per_sd = pd.DataFrame(fitted.path.beta[:, columns] * fitted.scaled.sd[columns], columns=self._names[columns])
        return coefficient_paths(self.path, per_sd, labels)

    def plot_cv(self) -> "Figure":
        """The cross-validated deviance along the path, with the two chosen penalties."""
        from lagmark.plots.penalized import validation_curve

        return validation_curve(self.cv, self.penalty("best"), self.penalty("1se"))

    def _overview(self, more: dict[str, str]) -> Section:
        fitted, strengths = self._fitted, self._fitted.path.strengths
        facts = {
            "Formula": self.formula,
            "Data": f"{counted(self.n_subjects, 'subjects')}, {counted(self.n_events, 'events')}, "
            f"{counted(self._candidates.sum(), 'penalised terms')}",
            "Path": f"{len(strengths):,} from lambda = {number(strengths[0])} to {number(strengths[-1])}, "
            f"l1_ratio {fitted.settings.l1_ratio:g}",
        }
        return Section("Penalised time-dependent Cox model", facts=facts | more)

    def _conventions(self) -> dict[str, str]:
        fitted = self._fitted
        scale = "per standard deviation over the rows" if fitted.settings.standardize else "per unit"
        stated = conventions(fitted.request.generic, fitted.request.source, fitted.options)
        return stated | {"Penalty": f"The penalty is on coefficients {scale}.", "Reading": f"{ASSOCIATION} {_NO_TESTS}"}

    def _outline(self) -> Summary:
        """What can be shown without cross-validating."""
        path = self.path
        rows = Table.of(path.iloc[np.unique(np.linspace(0, len(path) - 1, 10).round().astype(int))])
        return Summary(
            [
                self._overview({}),
                Section("Along the path", rows, ["summary() chooses a penalty by cross-validation."]),
                left_out(self._fitted.left_out, include_ids=True),
                Section("Notes", bullets=self.notes),
            ]
        )

    def __repr__(self) -> str:
        return str(self._outline())

    def _repr_html_(self) -> str:
        return self._outline()._repr_html_()
