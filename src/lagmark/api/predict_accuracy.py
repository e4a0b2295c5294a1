"""The accuracy of a model's risks, as tables, a summary and a figure."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lagmark.errors import LagmarkError
from lagmark.numerics.distributions import two_sided_p
from lagmark.prediction.assessment import Assessment, Trial, paired
from lagmark.prediction.metrics import Metric
from lagmark.report.document import Section, ShowsSummary, Summary, Table
from lagmark.report.numbers import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COMPARED = ("auc", "brier")
_CALIBRATION = "landmark horizon cause group n_at_risk n_events expected observed observed_low observed_high"
_METHOD = (
    "Each window is (landmark, horizon], for those at risk at the landmark. Censoring is weighted for by its "
    "Kaplan-Meier estimate, and taken to be unrelated to the risks. Those with a competing event count as controls. "
    "The 95% limits treat the risks as given."
)


class Accuracy(ShowsSummary):
    """How well a model's risks agree with what happened."""

    def __init__(self, assessment: Assessment) -> None:
        self._assessment = assessment

    @property
    def validation(self) -> str:
        """Whether the model had seen these subjects: "in-sample", "new data", "5-fold cross-validation" and so on."""
        return self._assessment.validation

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each landmark, horizon, cause and metric, with its 95% limits `low` and `high`."""
        return pd.DataFrame(row for trial in self._assessment.trials for row in self._rows(trial))

    def _rows(self, trial: Trial) -> Iterator[dict[str, Any]]:
        about = {"n_at_risk": len(trial.risk), "n_events": trial.n_events, "validation": self.validation}
        for name, metric in trial.metrics.items():
            note = "; ".join(filter(None, [trial.note, metric.reason]))
            yield trial.key | {"metric": name} | _figures(metric, "estimate", name) | about | {"note": note}

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """The mean predicted risk (`expected`) and the `observed` one, in up to ten groups of rising risk."""
        rows = [row for trial in self._assessment.trials for row in trial.calibration()]
        return pd.DataFrame(rows, columns=_CALIBRATION.split())

    @property
    def risks(self) -> pd.DataFrame:
        """Each subject's risk, exit, `outcome` in the window (NaN if censored in it) and censoring weight."""
        frames = []
        for trial in self._assessment.trials:
            weight = trial.outcomes.weight
            outcome = np.where(weight > 0, trial.outcomes.status == trial.code, np.nan)
            own = {"risk": trial.risk, "exit": trial.exit, "outcome": outcome, "weight": weight}
            frames.append(pd.DataFrame({"id": trial.ids} | trial.key | own))
        return pd.concat(frames, ignore_index=True)

    def compare(self, other: "Accuracy") -> pd.DataFrame:
        """This model's AUC and Brier score less another's, with paired tests, on the subjects that both predict."""
        if not isinstance(other, Accuracy):
            raise LagmarkError(f"compare() needs the other model's accuracy(), not {type(other).__name__}.")
        pairs = [
            paired(own, theirs)
            for own in self._assessment.trials
            for theirs in other._assessment.trials
            if own.cause == theirs.cause and np.allclose([own.landmark, own.horizon], [theirs.landmark, theirs.horizon])
        ]
        if not pairs:
            raise LagmarkError("The two share no landmark, horizon and cause. Give accuracy() the same for both.")
        validation = " against ".join(dict.fromkeys([self.validation, other.validation]))
        return pd.DataFrame(
            _difference(*pair, name) | {"validation": validation} for pair in pairs for name in _COMPARED
        )

    def summary(self) -> Summary:
        """The metrics of each window, and how they were obtained."""
        found = self._assessment
        sections = [Section(f"Accuracy of {found.formula} ({found.validation})", paragraphs=found.notes[:1])]
        for trial in found.trials:
            table = pd.DataFrame(self._rows(trial))[["metric", "estimate", "low", "high"]]
            counts = f"{len(trial.risk):,} at risk, {counted(trial.n_events, 'events')}"
            title = f"Risk of {trial.cause} in ({trial.landmark:g}, {trial.horizon:g}]: {counts}"
            sections.append(Section(title, Table.of(table), bullets=[*filter(None, [trial.note]), *_reasons(trial)]))
        return Summary([*sections, Section("Method", bullets=[*found.notes[1:], _METHOD])])

    def plot(self) -> "Figure":
        """Calibration, and the AUC and Brier score of each window."""
        from lagmark.plots.accuracy import plot_accuracy

        return plot_accuracy(self.table, self.calibration, self.validation)


def _reasons(trial: Trial) -> list[str]:
    metrics: dict[str, list[str]] = {}
    for name, metric in trial.metrics.items():
        metrics.setdefault(metric.reason, []).append(name)
    return [f"{', '.join(names)}: {reason}" for reason, names in metrics.items() if reason]


def _figures(metric: Metric, heading: str, name: str) -> dict[str, float]:
    low, high = metric.limits(name)
    return {heading: metric.estimate, "low": low, "high": high, "std_error": metric.std_error}


def _difference(own: Trial, other: Trial, name: str) -> dict[str, Any]:
    first, second = own.metrics[name], other.metrics[name]
    difference = first.minus(second)
    p_value = two_sided_p(difference.estimate / difference.std_error) if difference.std_error > 0 else np.nan
    both = {"metric": name, "estimate": first.estimate, "other": second.estimate}
    about = {"p_value": p_value, "n_at_risk": len(own.risk), "note": first.reason or second.reason}
    return own.key | both | _figures(difference, "difference", "difference") | about
