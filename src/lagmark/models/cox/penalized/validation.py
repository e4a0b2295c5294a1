"""Cross-validation by subject."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.errors import LagmarkError
from lagmark.models.cox.partial.likelihood import RiskSets
from lagmark.models.cox.penalized.panel import Panel
from lagmark.models.cox.source import Source


@dataclass(frozen=True)
class Validation:
    """By penalty, the held-out deviance an event, its standard error, and whether every fold converged."""

    deviance: Floats
    std_error: Floats
    converged: Flags

    @classmethod
    def of(cls, deviances: Floats, events: Floats, converged: Flags) -> "Validation":
        """From each fold's deviances (folds, penalties) and its events."""
        mean, n_folds = deviances.sum(axis=0) / events.sum(), len(events)
        squares = ((deviances - events[:, None] * mean) ** 2).sum(axis=0)
        return cls(mean, np.sqrt(squares * n_folds / (n_folds - 1)) / events.sum(), converged)

    @property
    def best(self) -> int:
        return int(self.deviance.argmin())

    @property
    def sparsest(self) -> int:
        """The largest penalty within one standard error of the best."""
        return int(np.argmax(self.deviance <= self.deviance[self.best] + self.std_error[self.best]))


def check_folds(folds: object, seed: object) -> None:
    if not isinstance(folds, str) and not (isinstance(folds, Integral) and int(folds) >= 2):
        raise LagmarkError(f"folds={folds!r} must be a whole number from 2, or the name of a column of fold labels.")
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise LagmarkError(f"seed={seed!r} must be a whole number, 0 or more.")


def assign_folds(source: Source, panel: Panel, folds: int | str, seed: int) -> Ints:
    """Each subject's fold; −1 for one who is never at risk."""
    if source.id_column is None and source.spans.start.any():
        raise LagmarkError("Cross-validation keeps each subject's rows together. Name the subject column with id=.")
    at_risk, has_event = np.zeros((2, len(source.ids)), dtype=bool)
    at_risk[panel.person], has_event[panel.person[panel.ranges.events]] = True, True
    fold = _labelled(source, folds) if isinstance(folds, str) else _dealt(at_risk, has_event, folds, seed)
    if len(np.unique(fold[has_event])) < 2:
        raise LagmarkError("Cross-validation needs events in two folds or more.")
    return np.where(at_risk, fold, -1)


def _dealt(at_risk: Flags, has_event: Flags, n_folds: int, seed: int) -> Ints:
    """Deal out the subjects with events first, so that every fold has its share of them."""
    if n_folds > at_risk.sum():
        raise LagmarkError(f"folds={n_folds} is more than the {at_risk.sum():,} subjects at risk. Give fewer.")
    order = np.lexsort((np.random.default_rng(seed).random(len(at_risk)), ~has_event, ~at_risk))
    return np.argsort(order) % n_folds


def _labelled(source: Source, column: str) -> Ints:
    labels, fold = source.scope.column(column).factorize()[0], np.zeros(len(source.ids), np.int64)
    fold[source.person] = labels
    if (faulty := (labels < 0) | (fold[source.person] != labels)).any():
        place = source.scope.describe(int(faulty.argmax()))
        raise LagmarkError(f"folds='{column}' must give each subject one label, and does not for {place}.")
    return fold


def logliks(panel: Panel, beta: Floats) -> Floats:
    """The log partial likelihood for each row of `beta`."""
    blocks = (panel.block(panel.x[:0], panel.offset + _predictor(panel.x, each)) for each in beta)
    return np.array([RiskSets(block, np.zeros(0), panel.ties).event_logliks.sum() for block in blocks])


def _predictor(x: Floats, beta: Floats) -> Floats:
    used = np.flatnonzero(beta)
    return beta[used] @ x[used] if 4 * len(used) < len(beta) else beta @ x
