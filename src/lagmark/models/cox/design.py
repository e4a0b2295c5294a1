"""From a formula and its data to blocks of design rows on which the partial likelihood is summed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.cohort.events import SINGLE_CAUSE
from lagmark.cohort.fingerprints import content_hash
from lagmark.cohort.intervals import Intervals
from lagmark.cohort.steps import Steps
from lagmark.errors import LagmarkError, UnfitError, first_few, require_choice
from lagmark.formula.evaluate import Learnt
from lagmark.formula.hazard import HazardFormula
from lagmark.models.cox.expansion import Expansion
from lagmark.models.cox.follow_up import FollowUp, merged_spans, sample_account
from lagmark.models.cox.markers import Markers
from lagmark.models.cox.partial.blocks import Block
from lagmark.models.cox.partial.likelihood import TIES
from lagmark.models.cox.partial.ranges import Ranges, index_rows
from lagmark.models.cox.readings import Points
from lagmark.models.cox.source import Source
from lagmark.models.cox.terms import Terms
from lagmark.records.result import Effect


@dataclass(frozen=True)
class Options:
    ties: str = "efron"
    weights: Any = None
    cluster: Any = None
    invariant: bool = True
    max_iter: int = 100
    robust: bool | None = None

    def __post_init__(self) -> None:
        require_choice("ties", self.ties, TIES)
        if self.invariant not in (True, False):
            raise LagmarkError(f"invariant={self.invariant!r} must be True or False.")
        if self.robust not in (None, True, False):
            raise LagmarkError(f"robust={self.robust!r} must be True or False.")
        if self.robust not in (None, True) and self.cluster is not None:
            raise LagmarkError("cluster= asks for robust errors, and robust=False declines them. Leave one out.")
        if not isinstance(self.max_iter, int | np.integer) or self.max_iter < 0:
            raise LagmarkError(f"max_iter={self.max_iter!r} must be a whole number, 0 or more.")


class Design:
    """The follow-up `rows` of a fit, their risk sets, and the columns on them.

    With several causes the rows are stacked, one copy a cause, and each cause has its own strata and columns.
    `learnt` gains the constants that it lacks.
    """

    def __init__(
        self,
        formula: HazardFormula,
        source: Source,
        options: Options,
        learnt: Learnt,
        alongside: Sequence[HazardFormula] = (),
        within: Sequence[Steps] = (),
    ) -> None:
        self.formula, self.source, self.options = formula, source, options
        formula.check_lags(float(source.spans.stop.max()))
        markers = Markers(source.cohort, learnt) if source.cohort else None
        self.terms = Terms(formula, source.scope, markers, learnt, source.tolerance)
        self.unit_weight = None if options.weights is None else source.weights(options.weights)
        follow_up = FollowUp(source, self.terms, self.unit_weight, alongside, within)
        _require_events(follow_up)
        self._compared = follow_up.rows
        self.terms.restrict(follow_up.units_kept())
        if options.invariant:
            follow_up.drop_eventless_start()
        self.kept = follow_up.units_kept()
        if options.invariant:
            self.terms.add_nuisance(self.kept)
        self.rows, cause = _stacked(follow_up.rows, len(source.causes))
        self.points = Points(self.rows.subject, self.rows.stop, cause)
        stratum, self.strata = self.terms.strata(self.points)
        self.stratum = stratum if cause is None else stratum + cause * len(self.strata)
        several = len(self.strata) * len(source.causes) > 1
        self.ranges, self.times = index_rows(
            self.rows.start, self.rows.stop, self.rows.cause > 0, self.stratum if several else None, source.tolerance
        )
        self.weight = None if self.unit_weight is None else self.unit_weight[self.rows.subject]
        self.terms.learn(self.points, self.points_at(self.ranges.events, self.times.time[self.ranges.event_time]))
        self.n_samples, samples_left_out = sample_account(source, self.terms, self.points, self.kept)
        self.left_out = (*source.left_out, *follow_up.left_out, *samples_left_out)
        self.notes = (*source.notes, *follow_up.notes)

    @cached_property
    def effects(self) -> list[Effect]:
        return self.terms.effects(self.source.causes)

    @cached_property
    def person(self) -> Ints:
        """Each row's place in the source's ids."""
        return self.rows.subject if self.source.cohort else self.source.person[self.rows.subject]

    def points_at(self, rows: Ints, time: Floats) -> Points:
        return Points(self.rows.subject[rows], time, None if self.points.cause is None else self.points.cause[rows])

    def weights_of(self, rows: Ints | slice) -> Floats | None:
        return None if self.weight is None else self.weight[rows]

    @cached_property
    def blocks(self) -> Iterable[Block]:
        """One block or, if a column changes between samples, an expansion in many."""
        if self.terms.smooth:
            return Expansion(self, interpolates=True)
        return [self.block(self.ranges, self.points, slice(None), slice(0, self.ranges.n_times))]

    @property
    def exact_blocks(self) -> Iterable[Block]:
        """Blocks whose rows are the members of the risk sets, for work that is not a smooth sum."""
        return Expansion(self, interpolates=False) if self.terms.smooth else self.blocks

    def block(self, ranges: Ranges, points: Points, rows: Ints | slice, times: slice) -> Block:
        x, offset = self.terms.design(points, len(self.source.causes)), self.terms.offset(points)
        return Block.centred(ranges, x, offset, self.weights_of(rows), rows, times)

    @cached_property
    def data_key(self) -> str:
        """Equal for fits whose partial likelihoods compare."""
        rows, source = self._compared, self.source
        labels: list[np.ndarray] = [rows.subject if source.cohort else source.person[rows.subject]]
        if self.formula.strata:
            labels.append(self.terms.strata(Points(rows.subject, rows.stop))[0])
        if self.unit_weight is not None and (self.unit_weight != 1).any():
            labels.append(self.unit_weight[rows.subject])
        return content_hash(["cox", self.options.ties, *merged_spans(rows, labels, source.tolerance)])


def _require_events(follow_up: FollowUp) -> None:
    causes = follow_up.source.causes
    counts = np.bincount(follow_up.rows.cause[follow_up.rows.cause > 0], minlength=len(causes) + 1)[1:]
    if counts.all():
        return
    lost = [f"{each.count:g} ({each.reason})" for each in follow_up.left_out if each.what == "events"]
    which = f" of cause '{causes[counts.argmin()]}'" if causes != SINGLE_CAUSE else ""
    mend = f"Left out: {first_few(lost)}." if lost else "Check the event column and event_values=."
    raise UnfitError(
        " ".join(
            [f"There are no events{which}, so {follow_up.terms.formula.text} cannot be fitted.", mend, *follow_up.notes]
        ),
        "no_events",
    )


def _stacked(rows: Intervals, n_causes: int) -> tuple[Intervals, Ints | None]:
    if n_causes == 1:
        return rows, None
    copies, cause = rows.take(np.tile(np.arange(len(rows)), n_causes)), np.repeat(np.arange(n_causes), len(rows))
    return Intervals(copies.subject, copies.start, copies.stop, copies.cause * (copies.cause == cause + 1)), cause
