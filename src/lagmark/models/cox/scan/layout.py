"""What all the features of a Cox scan share: the rows, risk sets and adjusters of a feature that lacks no cell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort import Cohort
from lagmark.cohort.intervals import Intervals, cut_follow_up
from lagmark.cohort.runs import owned, run_starts
from lagmark.cohort.steps import INACTIVE, Steps, arrivals, at_baseline
from lagmark.cohort.visits import Visits
from lagmark.formula.hazard import HazardFormula, uses_feature
from lagmark.formula.links import Link
from lagmark.formula.syntax import FEATURE, Call, Node, walk
from lagmark.models.cox.design import Design, Options
from lagmark.models.cox.partial.blocks import Block, mapped
from lagmark.models.cox.partial.estimate import estimate
from lagmark.models.cox.partial.ranges import Ranges, index_rows
from lagmark.models.cox.scan.carry import Arrivals, Timeline
from lagmark.models.cox.scan.kernels import Events, Runs
from lagmark.models.cox.source import cohort_source

_STAND_IN = "any feature"
_STEP_LINKS = ("value", "observed", "baseline")
_MANY_COLUMNS = ("ns", "bs", "poly", "C", "factor", "cut")


@dataclass(frozen=True)
class Layout:
    """`start` is the adjusters' fit without the feature. `visit_rows` are the visits' places among the samples.

    The layout does not serve a feature that lacks one of the `delicate` visits or, where `needs_subjects` is
    above 0, that puts fewer subjects at risk.
    """

    timeline: Timeline
    runs: Runs
    events: Events
    start: Floats
    visit_rows: Ints
    has_replicates: bool
    delicate: Ints
    needs_subjects: int


def plain_link(formula: HazardFormula) -> Link | None:
    """The feature's link, if it makes one column that is a step function and has no gaps."""
    link, *others = (factor for term in formula.terms if uses_feature(term) for factor in term)
    if others or not isinstance(link, Link) or link.kind not in _STEP_LINKS or link.expires:
        return None
    return None if isinstance(link.marker, Call) and link.marker.function in _MANY_COLUMNS else link


def lay_out(formulas: Sequence[HazardFormula], cohort: Cohort, options: Options, cause: str) -> list[Layout] | None:
    """A layout for each formula, or None if an adjuster changes between samples. The formulas differ only in lag."""
    source = cohort_source(cohort.with_features([_STAND_IN], np.ones((1, len(cohort.samples))))).for_cause(cause)
    named, links = zip(*map(_with_stand_in, formulas), strict=True)
    designs = [Design(formula, source, options, {}, named) for formula in named]
    if designs[0].terms.smooth:
        return None
    return [_layout(design, link, max(each.lag for each in links)) for design, link in zip(designs, links, strict=True)]


def _with_stand_in(formula: HazardFormula) -> tuple[HazardFormula, Link]:
    """The formula with the stand-in, untransformed, as its last term."""
    link = plain_link(formula)
    assert link is not None
    bare = replace(link, marker=FEATURE, written=Call(link.kind, (FEATURE,)))
    named = replace(formula, terms=(*formula.without_feature().terms, (bare,))).with_features([_STAND_IN])
    return named, named.links[-1]


def _layout(design: Design, link: Link, longest_lag: float) -> Layout:
    visits, tolerance = design.terms.markers.visits, design.source.tolerance
    every = np.ones(len(visits), dtype=bool)
    readable = at_baseline(visits, every) if link.kind == "baseline" else every
    own, admitting = arrivals(visits, readable, link.lag), arrivals(visits, readable, longest_lag)
    rows, parent = _cut_finer(design, [own, admitting])
    stratum = design.stratum[parent] if len(design.strata) > 1 else None
    ranges, _ = index_rows(rows.start, rows.stop, rows.cause > 0, stratum, tolerance)
    inside = ranges.first < ranges.last
    slot = np.where(inside, np.cumsum(inside) - 1, np.count_nonzero(inside))
    ranges = Ranges(ranges.first[inside], ranges.last[inside], slot[ranges.events], ranges.n_times)
    block, start = _adjusters(design)
    subjects = np.arange(own.n_subjects + 1)
    timeline = Timeline(
        np.searchsorted(visits.subject, subjects),
        np.ones(len(visits)) if visits.sizes is None else visits.sizes.astype(float),
        np.searchsorted(rows.subject, subjects),
        _as_arrivals(own, rows),
        _as_arrivals(admitting, rows),
        design.points.visit(design.terms.markers.reading(link).steps)[parent] != INACTIVE,
        rows.cause > 0,
        slot,
        not design.options.invariant,
    )
    return Layout(
        timeline,
        *_runs_and_events(block, parent[inside], ranges, design.options.ties),
        start,
        np.arange(len(visits)) if visits.rows is None else owned(visits.rows),
        visits.sizes is not None,
        _delicate(visits) if longest_lag > 0 or link.kind == "baseline" else np.zeros(0, np.int64),
        int(design.kept.sum()) if _learns_from_subjects(design.formula) else 0,
    )


def _cut_finer(design: Design, steps: list[Steps]) -> tuple[Intervals, Ints]:
    """The design's rows cut at these steps too, and the row that each comes from."""
    coarse, spans, tolerance = design.rows, design.source.spans, design.source.tolerance
    whole = Steps(coarse.subject, coarse.start, np.arange(len(coarse)), len(spans), tolerance)
    ends = replace(whole, start=coarse.stop)
    rows = cut_follow_up(whole.opens, spans.stop, spans.cause, [whole, ends, *steps], tolerance)
    parent = whole.step_at(rows.subject, rows.stop)
    inside = rows.stop <= coarse.stop[parent] + tolerance  # not in a gap, as when an adjuster has expired
    return rows.take(inside), parent[inside]


def _as_arrivals(steps: Steps, rows: Intervals) -> Arrivals:
    seen = np.maximum(steps.step_at(rows.subject, rows.stop) + 1, steps.bounds[rows.subject])
    return Arrivals(owned(steps.visit), steps.bounds, seen)


def _adjusters(design: Design) -> tuple[Block, Floats]:
    """The columns other than the stand-in's, and their estimates."""
    effects, identity = design.effects, np.eye(len(design.effects))
    stand_in = max(column for column, effect in enumerate(effects) if effect.role != "nuisance")
    others = np.delete(np.arange(len(effects)), stand_in)
    nuisance = np.array([effects[column].role == "nuisance" for column in others], dtype=bool)
    names = [effects[column].name for column in others]
    null = estimate(mapped(design.blocks, identity[others]), names, design.options.ties, nuisance)
    (block,) = mapped(design.blocks, identity[others[null.kept]])
    return block, null.beta


def _runs_and_events(block: Block, parent: Ints, ranges: Ranges, ties: str) -> tuple[Runs, Events]:
    z, first, last = block.x[:, parent], ranges.first, ranges.last
    weight = np.ones(len(parent)) if block.weight is None else block.weight[parent]
    offset = np.log(weight) + (0.0 if block.offset is None else block.offset[parent])
    restarts = ranges.opens_segment[first]
    opens: Flags = restarts.copy()
    opens[1:] |= (first[1:] != last[:-1]) | (offset[1:] != offset[:-1]) | (z[:, 1:] != z[:, :-1]).any(axis=0)
    opens[0] = True
    bounds = np.append(np.flatnonzero(opens), len(parent))
    upper = last.copy()
    upper[ranges.events] += ranges.n_times + 1
    heads = bounds[:-1]
    runs = Runs(bounds, last[bounds[1:] - 1], z.T[heads].copy(), offset[heads], first, first * ~restarts, upper)
    events = Events(
        np.append(ranges.tie_starts, len(ranges.events)),
        ranges.events,
        z.T[ranges.events].copy(),
        weight[ranges.events],
        ranges.opens_segment,
        float(ties == "efron"),
    )
    return runs, events


def _delicate(visits: Visits) -> Ints:
    """First visits that, if a feature lacks them, pass the role of baseline to a later one in `baseline_within`."""
    limit = visits.origin + visits.cohort.baseline_within + visits.tolerance
    deputies = (visits.sampled <= limit[visits.subject]) & ~at_baseline(visits, np.ones(len(visits), dtype=bool))
    return np.flatnonzero(run_starts(visits.subject) & np.isin(visits.subject, visits.subject[deputies]))


def _learns_from_subjects(formula: HazardFormula) -> bool:
    """Whether the adjusters' span depends on who is at risk, as it does through the knots of ns(age)."""
    nodes: list[Node] = [*formula.offsets, *formula.strata]
    for term in formula.terms:
        for factor in term:
            if isinstance(factor, Call):
                keeps_span = len(term) == 1 and factor.function in ("scale", "center", "poly")
                nodes += factor.arguments if keeps_span else [factor]
    calls = (part for node in nodes for part in walk(node) if isinstance(part, Call))
    return any(call.function in ("scale", "center", "ns", "bs", "poly") for call in calls)
