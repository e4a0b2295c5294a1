"""A fitted Cox model with its data: the result, and what diagnostics and refits need."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.cohort import Cohort
from lagmark.cohort.coverage import Coverage
from lagmark.cohort.steps import Steps
from lagmark.errors import LagmarkError
from lagmark.formula.evaluate import Learnt
from lagmark.formula.hazard import HazardFormula, term_name
from lagmark.formula.links import Link
from lagmark.formula.syntax import label
from lagmark.models.cox.clusters import choose_clusters, cluster_notes
from lagmark.models.cox.describe import conventions, fit_notes
from lagmark.models.cox.design import Design, Options
from lagmark.models.cox.landmark_reading import LANDMARK
from lagmark.models.cox.model import Baseline, CoxModel
from lagmark.models.cox.partial import residuals
from lagmark.models.cox.partial.blocks import Block, mapped
from lagmark.models.cox.partial.estimate import estimate
from lagmark.models.cox.partial.likelihood import RiskSets, risk_sets
from lagmark.models.cox.readings import Points
from lagmark.models.cox.source import Source
from lagmark.numerics.blas import one_blas_thread
from lagmark.records.forecast import leading_cause
from lagmark.records.protocols import SubjectTerms
from lagmark.records.result import ChiSquare, Effect, Result

MAX_COEFFICIENTS = 1_500


class FittedCox:
    """`init` gives the coefficients that are reported, in their order; nuisance terms start at 0."""

    @one_blas_thread()
    def __init__(
        self,
        formula: HazardFormula,
        source: Source,
        options: Options,
        init: Any = None,
        learnt: Learnt | None = None,
        alongside: Sequence[HazardFormula] = (),
        within: Sequence[Steps] = (),
    ) -> None:
        self.formula, self.source, self.options, self._alongside = formula, source, options, alongside
        self._arguments = formula, source, options, init, learnt, alongside, within
        self.learnt = copy.deepcopy(learnt or {})
        self.design = design = Design(formula, source, options, self.learnt, alongside, within)
        if len(design.effects) > MAX_COEFFICIENTS:
            raise LagmarkError(
                f"The model has {len(design.effects):,} coefficients; the limit is {MAX_COEFFICIENTS:,}. For a wide "
                "panel use scan() or penalized_cox(), and put categories with many levels in strata()."
            )
        self._clusters, self._clustered_on = choose_clusters(design)
        names = [effect.name for effect in design.effects]
        nuisance = np.array([effect.role == "nuisance" for effect in design.effects], dtype=bool)
        start = None if init is None else _start(init, names, nuisance)
        self.estimate = estimate(design.blocks, names, options.ties, nuisance, start, options.max_iter)
        self.result = self._result()

    def __reduce__(self) -> tuple[Any, ...]:
        """A design is large and holds closures, so a pickled fit is its data, and is fitted again on arrival."""
        return type(self), self._arguments

    def refit(self, formula: HazardFormula, *, alongside: Sequence[HazardFormula] = ()) -> Self:
        """Fit the same terms with other lags or early rules, on the follow-up that all of `alongside` can use."""
        return type(self)(formula, self.source, self.options, self._reported, self.learnt, alongside)

    def for_lag_profile(self, links: Sequence[Link]) -> "FittedCox":
        return self

    def refit_within(self, follow_up: Sequence[Steps]) -> Self:
        """The same model on only the follow-up where all these steps have a value."""
        return type(self)(
            self.formula, self.source, self.options, self._reported, self.learnt, self._alongside, follow_up
        )

    def refit_afresh(self) -> Self:
        """The same model with its constants learnt again, and beside it every cause that `cause=` left out."""
        source, init = self._with_competing_causes(), None
        if self.options.max_iter == 0:  # The coefficients are the user's, and other causes get none.
            init = np.pad(self._reported, (0, len(self._reported) * (len(source.causes) - len(self.source.causes))))
        kept = {key: value for key, value in self.learnt.items() if key == LANDMARK}
        return type(self)(self.formula, source, self.options, init, kept, *self._arguments[-2:])

    def _with_competing_causes(self) -> Source:
        """This fit's cause first. One with no event in the follow-up that was used has no hazard."""
        whole, rows = self.source.all_causes, self.design.rows
        if whole is None:
            return self.source
        ended = rows.subject[rows.stop >= whole.spans.stop[rows.subject] - whole.tolerance]
        codes, causes = leading_cause(whole.spans.cause, whole.causes, self.source.causes[0], ended)
        return replace(whole, spans=replace(whole.spans, cause=codes), causes=causes)

    @property
    def _reported(self) -> Floats:
        return self.result.estimate[self.result.positions("marker", "covariate")]

    @property
    def cohort(self) -> Cohort | None:
        return self.source.cohort

    def events(self) -> tuple[Ints, Floats]:
        rows = self.design.rows
        ends = np.flatnonzero(rows.cause)
        ends = ends[np.argsort(rows.subject[ends], kind="stable")]
        return rows.subject[ends], rows.stop[ends]

    def coverage(self, link: Link) -> Coverage:
        markers = self.design.terms.markers
        visits = markers.visits
        used = markers.present(link.marker) & self.design.kept[visits.subject]
        return Coverage(visits.subject[used], visits.sampled[used], visits.origin, visits.tolerance, looks_back=True)

    def latent_sd(self, link: Link, subject: Ints, time: Floats) -> Floats:
        return np.full(len(subject), np.nan)

    def terms_at(self, subject: Ints, time: Floats) -> SubjectTerms:
        """A subject whom the fit left out has no value."""
        terms, points, n_causes = self.design.terms, Points(subject, time), len(self.source.causes)
        x, offset = terms.design(points, n_causes)[self.estimate.kept].T, terms.offset(points)
        stratum = terms.strata(points)[0]
        unknown = np.where(self.design.kept[subject] & (stratum >= 0), 0.0, np.nan)
        offset = unknown if offset is None else offset + unknown
        return SubjectTerms(x + unknown[:, None], offset, stratum, np.zeros((len(subject), n_causes)))

    def time_breaks(self) -> tuple[float, float, Sequence[float]]:
        times = self.design.times.time
        return float(times.min()), float(times.max()), self.design.terms.breaks

    def time_profiles(self, time: Floats) -> list[tuple[str, Floats | None]]:
        profiles = self.design.terms.time_profiles(time)
        per_cause = len(self.design.effects) // len(self.source.causes)
        columns = self.estimate.kept % max(per_cause, 1)
        return [profiles[column] if column < len(profiles) else ("", None) for column in columns.tolist()]

    @cached_property
    def blocks(self) -> Iterable[Block]:
        """The design's blocks with the columns of `result.effects`."""
        return mapped(self.design.blocks, np.eye(len(self.design.effects))[self.estimate.kept])

    def risk_sets(self) -> Iterator[RiskSets]:
        """Each block's risk sets at the estimate."""
        return risk_sets(self.blocks, self.estimate.beta, self.options.ties)

    @cached_property
    def model(self) -> CoxModel:
        """The model with its exact baseline hazard, which is not fit to be shared."""
        baseline = Baseline.of(self.risk_sets(), self.design.times, self.estimate.beta)
        return CoxModel(self.result, self.learnt, self.source.causes, tuple(self.design.strata), baseline)

    @property
    def clusters(self) -> Ints:
        """Each row's group of dependent rows."""
        return self.design.person if self._clusters is None else self._clusters

    def _vcov(self) -> Floats:
        if self._clusters is None:
            return self.estimate.vcov
        influence = self.estimate.vcov @ residuals.by_group(self.risk_sets(), residuals.score, self._clusters, True)
        return influence @ influence.T

    def _result(self) -> Result:
        design, found, vcov = self.design, self.estimate, self._vcov()
        effects = tuple(map(self._with_sd, (design.effects[column] for column in found.kept), found.spread))
        at_risk = design.kept if self.source.cohort else np.bincount(self.source.person[design.kept])
        return Result(
            estimator="cox",
            formula=self.formula.text,
            effects=effects,
            estimate=found.beta,
            vcov=vcov,
            loglik=found.loglik,
            n_parameters=len(effects),
            converged=found.converged,
            iterations=found.iterations,
            n_subjects=int(np.count_nonzero(at_risk)),
            n_events=len(design.ranges.events),
            n_samples=design.n_samples,
            data_key=design.data_key,
            conventions=conventions(self.formula, self.source, self.options, self._clustered_on),
            time_unit=self.source.time_unit,
            markers=tuple(dict.fromkeys(label(link.marker) for link in self.formula.links)),
            tests=self._tests(effects, vcov),
            robust=self._clusters is not None,
            left_out=design.left_out,
            notes=(*design.notes, *fit_notes(self.source, self.options, found), *cluster_notes(self._clusters)),
        )

    def _with_sd(self, effect: Effect, within_risk_sets: float) -> Effect:
        if effect.role != "marker":
            return effect
        link = self._plain_values.get(effect.term)
        if link is not None and len(self.design.terms.markers.results(link.marker).names) == 1:
            first = self.design.terms.markers.first_values(link.marker)
            if len(first) > 1 and first.min() < first.max():
                return replace(effect, sd=float(first.std(ddof=1)), sd_of="each subject's first value")
        return replace(effect, sd=float(within_risk_sets), sd_of="the term among those at risk, over the event times")

    @cached_property
    def _plain_values(self) -> dict[str, Link]:
        """The terms that are on their marker's own scale."""
        return {
            term_name(term): term[0]
            for term in self.formula.terms
            if len(term) == 1
            and isinstance(term[0], Link)
            and term[0].kind in ("value", "observed", "baseline", "average")
        }

    def _tests(self, effects: tuple[Effect, ...], vcov: Floats) -> tuple[ChiSquare, ...]:
        found, tested = self.estimate, [place for place, effect in enumerate(effects) if effect.role != "nuisance"]
        if not tested or np.isnan(vcov).any():
            return ()
        scale = np.sqrt(found.vcov.diagonal()[tested])
        z, correlation = found.beta[tested] / scale, vcov[np.ix_(tested, tested)] / scale / scale[:, None]
        return (
            ChiSquare("Likelihood ratio", 2 * (found.loglik - found.null_loglik), len(tested)),
            ChiSquare("Wald", float(z @ np.linalg.lstsq(correlation, z, rcond=1e-14)[0]), len(tested)),
            ChiSquare("Score", found.score_chisq, len(tested)),
        )


def _start(init: Any, names: list[str], nuisance: np.ndarray) -> Floats:
    reported = [name for name, hidden in zip(names, nuisance, strict=True) if not hidden]
    if hasattr(init, "keys") and set(init.keys()) == set(reported):
        init = [init[name] for name in reported]
    start = np.zeros(len(names))
    try:
        start[~nuisance] = np.asarray(init, dtype=float).reshape(len(reported))
    except (TypeError, ValueError):
        start[:] = np.nan
    if not np.isfinite(start).all():
        raise LagmarkError(f"init= needs {len(reported)} finite number(s), for {', '.join(reported)}; got {init!r}.")
    return start
