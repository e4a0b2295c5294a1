"""A solution as the frozen result that users see."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lagmark.arrays import Floats
from lagmark.cohort.coverage import MUCH_EXTRAPOLATION, Coverage
from lagmark.cohort.exclusions import Exclusion, first_ids
from lagmark.cohort.fingerprints import content_hash
from lagmark.errors import first_few
from lagmark.formula.links import Link
from lagmark.formula.syntax import label
from lagmark.models.joint.natural import baseline_parameters, hazard_parameters, marker_parameters, random_rank
from lagmark.models.joint.search.covariance import structure_name
from lagmark.models.joint.search.curvature import CLEAR_BEND_P
from lagmark.models.joint.search.problem import Problem
from lagmark.models.joint.search.solution import Solution
from lagmark.models.joint.specification.design import Design
from lagmark.models.joint.specification.effects import HazardColumn
from lagmark.models.joint.specification.study import Study
from lagmark.models.joint.wording import conventions
from lagmark.records.result import ChiSquare, Effect, Result

SD_OF = "the latent link among those at risk at the event times"


def describe(problem: Problem, solution: Solution) -> Result:
    design, study = problem.design, problem.design.study
    stated = conventions(design, [design.formula])
    if len(study.trajectories) > 1:
        stated["Random effects"] = f"The random effects are {structure_name(solution.side.layout)}."
    return replace(
        describe_briefly(problem, solution),
        n_samples=_count_samples(study),
        data_key=_data_key(design),
        conventions=stated,
        markers=tuple(trajectory.formula.text for trajectory in study.trajectories),
        parameters=(*marker_parameters(solution), *baseline_parameters(problem, solution)),
        tests=tuple(_tests(problem, solution)),
        left_out=(*study.left_out, *_unsampled(study), *_follow_up_left_out(design)),
        notes=(
            *study.cohort.notes,
            *fit_notes(problem, solution),
            *_mean_notes(study),
            *_baseline_notes(design),
            *_extrapolation_notes(design),
        ),
    )


def describe_briefly(problem: Problem, solution: Solution) -> Result:
    """The hazard's effects and the likelihood, which is all that a refit is asked for."""
    design, study = problem.design, problem.design.study
    estimate, vcov = hazard_parameters(problem, solution)
    slots, effects = zip(*reported_effects(problem, solution), strict=True)
    return Result(
        estimator="joint",
        formula=design.formula.text,
        effects=effects,
        estimate=estimate[list(slots)],
        vcov=vcov[list(slots)][:, slots],
        loglik=solution.loglik,
        n_parameters=solution.n_parameters,
        converged=solution.converged,
        iterations=solution.passes,
        n_subjects=study.cohort.n_subjects,
        n_events=int(np.count_nonzero(design.cause)),
        n_samples=0,
        data_key="",
        conventions={},
        time_unit=study.cohort.time_unit,
        robust=bool(study.options.robust),
        penalised=study.options.ridge > 0,
    )


def _tests(problem: Problem, solution: Solution) -> Iterator[ChiSquare]:
    if not problem.design.study.options.ridge:
        chisq = problem.likelihood_ratio(solution, range(problem.n_associations))
        yield ChiSquare("Likelihood ratio, no association", np.nan if chisq is None else chisq, problem.n_associations)


def reported_effects(problem: Problem, solution: Solution) -> Iterator[tuple[int, Effect]]:
    """Each effect with its slot: by cause in the order written, and then the nuisance terms."""
    design, time_unit = problem.design, problem.design.study.cohort.time_unit
    deviation = functools.cache(functools.partial(solution.link_deviation, design))
    places = {id(column): index for index, column in enumerate(design.columns)}
    for columns in (design.written, design.twins.values()):
        for cause, cause_name in enumerate(design.study.causes if design.n_causes > 1 else [""]):
            for column in columns:
                index = places[id(column)]
                slot, name = design.slot(cause, index), f"{cause_name}: " * bool(cause_name) + column.name
                unit = _unit(column, time_unit)
                if column.link is None:
                    yield slot, Effect(name, column.term, unit, "covariate", cause=cause_name)
                elif column.constant:
                    if slot in problem.null.free or slot in problem.null.centred:
                        yield slot, Effect(name, column.term, "per 1 of this term", "nuisance", cause=cause_name)
                elif column.others.picks or column.link.df > 1:
                    yield slot, Effect(name, column.term, unit, "marker", cause=cause_name)
                else:
                    yield slot, Effect(name, column.term, unit, "marker", deviation(index), SD_OF, cause_name)


def _unit(column: HazardColumn, time_unit: str | None) -> str:
    units = [factor.columns.units[picked] for factor, picked in column.others.picks]
    units += [column.link.unit(time_unit)] if column.link else []
    return units[0] if len(units) == 1 else "per 1 of this product"


def fit_notes(problem: Problem, solution: Solution) -> Iterator[str]:
    """Those that a scan's rows carry too."""
    if not solution.converged:
        yield "The fit did not converge, or its quadrature did not settle: do not rely on these estimates."
    if (rank := random_rank(solution)) < (q := solution.side.layout.n_effects):
        yield f"The covariance of the random effects is singular, and is fitted at rank {rank} of {q}."
    stated = [
        each for each in solution.side.mixed if problem.design.study.stated[each.marker.trajectory.formula.response]
    ]
    if bent := [each.marker.trajectory.name for each in stated if each.bend_p < CLEAR_BEND_P]:
        yield (
            f"The mean of {first_few(bent)} bends over time in a way that its model does not, which can feign or bias "
            "an association. Leave out markers= for the default mean, or give it a curve such as ns(time, 3)."
        )


def _mean_notes(study: Study) -> Iterator[str]:
    for index, each in enumerate(study.trajectories):
        if omitted := study.omitted_covariates(index):
            yield f"The data are too few, or the model too large, for {first_few(omitted)} in the mean of {each.name}."
        if each.aliased:
            yield f"The samples of {each.name} cannot estimate {first_few(each.aliased)}, which its mean goes without."


def _baseline_notes(design: Design) -> Iterator[str]:
    baselines = [baseline for row in design.baselines for baseline in row]
    if empty := sum(len(baseline.empty or ()) for baseline in baselines):
        yield f"{empty} piece(s) or strata of the baseline hazard hold no event, so the hazard there is 0."
    knots = design.study.options.knots or ()
    if late := [f"{knot:g}" for knot in knots if knot >= design.study.end - design.study.cohort.tolerance]:
        yield f"The knots at {', '.join(late)} are past the end of follow-up, and have no effect."


def marker_coverage(study: Study, link: Link) -> Coverage:
    cohort, rows = study.cohort, study.trajectories[study.marker_index(link.marker)].rows
    return Coverage(cohort.samples.subject[rows], cohort.samples.time[rows], study.origins, cohort.tolerance)


def _extrapolation_notes(design: Design) -> Iterator[str]:
    study, subject = design.study, np.flatnonzero(design.cause)
    shares = {}
    for link in design.readers:
        if link.kind in ("value", "slope"):
            coverage = marker_coverage(study, link)
            thin = coverage.of_subjects(subject).thin(
                subject, study.cohort.exit[subject], link.reach, coverage.usual_gap
            )
            shares[label(link.written)] = thin.mean()
    if shares and shares[worst := max(shares, key=shares.__getitem__)] > MUCH_EXTRAPOLATION:
        yield (
            f"Much rests on extrapolation: for {shares[worst]:.0%} of the events, {worst} looks before the "
            "origin, or further from a sample than the usual time between samples. See lag_support()."
        )


def _count_samples(study: Study) -> int:
    used = np.zeros(len(study.cohort.samples), dtype=bool)
    for trajectory in study.trajectories:
        used[trajectory.rows] = True
    return int(np.count_nonzero(used))


def _unsampled(study: Study) -> Iterator[Exclusion]:
    for trajectory in study.trajectories:
        if (none := np.diff(trajectory.sample_start) == 0).any():
            reason = (
                f"no usable sample of {trajectory.name}; left out of its mixed model only, their outcome still counts"
            )
            yield Exclusion("subjects", int(none.sum()), reason, first_ids(study.cohort.ids[none]))


def _follow_up_left_out(design: Design) -> Iterator[Exclusion]:
    cohort = design.study.cohort

    def person_time_before(time: Floats | float) -> float:
        return float((np.clip(time, cohort.entry, cohort.exit) - cohort.entry).sum())

    if lost := person_time_before(design.opens):
        yield Exclusion("person-time", lost, "before an observed() term has a value")
    if (unseen := design.cause != cohort.cause).any():
        yield Exclusion(
            "events", int(unseen.sum()), "before an observed() term has a value", first_ids(cohort.ids[unseen])
        )
    for cause, wait in zip(design.study.causes, design.waits, strict=True):
        if lost := person_time_before(design.study.origins + wait):
            yield Exclusion(
                "person-time", lost, f"no {cause} precedes a link's lag or window, so that stretch is dropped"
            )


def _data_key(design: Design) -> str:
    """The same events and the same marker values: only then are two full likelihoods of the same thing."""
    study, cohort = design.study, design.study.cohort
    markers = sorted(content_hash([values]) for values in study.responses)
    return content_hash(["joint", cohort.entry, cohort.exit, design.cause, design.opens, markers])
