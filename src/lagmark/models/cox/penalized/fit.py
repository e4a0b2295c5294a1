"""An elastic-net path with its data."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lagmark.arrays import Flags, Floats
from lagmark.cohort import Exclusion
from lagmark.errors import UnfitError
from lagmark.formula.evaluate import Learnt
from lagmark.models.cox.design import Design, Options
from lagmark.models.cox.penalized.panel import Panel, build_panel
from lagmark.models.cox.penalized.scaling import scale_panel
from lagmark.models.cox.penalized.terms import Request
from lagmark.models.cox.penalized.validation import Validation, assign_folds, logliks
from lagmark.models.cox.source import Source, cohort_source
from lagmark.numerics.blas import one_blas_thread


@dataclass(frozen=True)
class Settings:
    """Without `strengths`, there are `n_strengths` from the largest that matters down to `min_ratio` of it."""

    l1_ratio: float
    standardize: bool
    strengths: Floats | None
    n_strengths: int
    min_ratio: float | None
    folds: int | str
    seed: int


class FittedPath:
    @one_blas_thread()
    def __init__(self, request: Request, options: Options, settings: Settings) -> None:
        self.request, self.options, self.settings = request, options, settings
        self._learnt: Learnt = {}
        design = Design(request.formula, request.source, options, self._learnt)
        self.left_out, self.notes = _pooled(design.left_out), design.notes
        self.panel = build_panel(design, request.penalised)
        self.scaled = scale_panel(self.panel, settings.l1_ratio, settings.standardize)
        self.path = self.scaled.solve(self._default_strengths() if settings.strengths is None else settings.strengths)

    def _default_strengths(self) -> Floats:
        ratio = self.settings.min_ratio
        if ratio is None:  # With more columns than events, a small penalty only fits noise, and slowly.
            ratio = 0.01 if len(self.scaled.varying) > len(self.panel.ranges.events) else 0.001
        return self.scaled.problem.largest_strength() * np.geomspace(1.0, ratio, self.settings.n_strengths)

    @one_blas_thread()
    def beta_at(self, strength: float) -> Floats:
        """The solution for any penalty, on the path or off it."""
        strengths = self.path.strengths
        if (strengths == strength).any():
            return self.path.beta[strengths == strength][0]
        found = self.scaled.solve(np.append(strengths[strengths > strength][::3], strength))
        if not found.converged[-1]:
            raise UnfitError(f"The fit does not converge at a penalty of {strength:g}. Use a larger one.")
        return found.beta[-1]

    @cached_property
    @one_blas_thread()
    def validation(self) -> Validation:
        """A fold's deviance is what its subjects add to that of the others (Verweij and van Houwelingen)."""
        fold = assign_folds(self.request.source, self.panel, self.settings.folds, self.settings.seed)
        held_out = [self._hold_out(fold == each) for each in np.unique(fold[fold >= 0])]
        deviances, events, converged = map(np.array, zip(*held_out, strict=True))
        return Validation.of(deviances, events, np.asarray(converged.all(axis=0)))

    def _hold_out(self, held: Flags) -> tuple[Floats, float, Flags]:
        whole = self._relearnt(~held)
        try:
            scaled = scale_panel(whole.of_people(~held), self.settings.l1_ratio, self.settings.standardize)
        except UnfitError as error:
            message = f"With one fold left out: {error} More folds leave more subjects in each fit."
            raise UnfitError(message, error.status) from error
        path, events = scaled.solve(self.path.strengths), whole.ranges.events
        weight = held[whole.person[events]] * (1.0 if whole.weight is None else whole.weight[events])
        return -2 * (logliks(whole, path.beta) - path.loglik), float(weight.sum()), path.converged

    def _relearnt(self, training: Flags) -> Panel:
        """Everyone's columns, with the constants of scale() and of splines learnt from these subjects alone."""
        learnt = {key: value for key, value in self._learnt.items() if key.startswith("levels ")}
        if len(learnt) == len(self._learnt):
            return self.panel
        formula, source = self.request.formula, self.request.source
        taught = Design(formula, _of_people(source, training), self.options, learnt)
        build_panel(taught, ())  # Evaluating the columns fills `learnt`.
        return build_panel(Design(formula, source, self.options, learnt), self.request.penalised)


def _of_people(source: Source, chosen: Flags) -> Source:
    if source.cohort is not None:
        return cohort_source(source.cohort.take(chosen)).for_cause(source.causes[0])
    spans = source.spans
    return replace(source, spans=replace(spans, start=np.where(chosen[source.person], spans.start, spans.stop)))


def _pooled(exclusions: Iterable[Exclusion]) -> tuple[Exclusion, ...]:
    """One account of the waits for a first value, where a plain fit has one a marker."""
    pooled: dict[tuple[str, str], Exclusion] = {}
    for each in exclusions:
        reason = re.sub("^no value of .* yet$", "not every marker has a value yet", each.reason)
        earlier = pooled.get((each.what, reason), replace(each, count=0, reason=reason))
        pooled[each.what, reason] = replace(earlier, count=earlier.count + each.count)
    return tuple(pooled.values())
