"""Runs the kernel over a model's parts, on threads where that pays."""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.models.joint.kernel.driver import accumulate
from lagmark.models.joint.kernel.tables import Measurements, Program, Rule, Scratch, Timeline, Totals, allocate_scratch
from lagmark.models.joint.likelihood.layout import Layout
from lagmark.models.joint.likelihood.program import mixed_program
from lagmark.models.joint.likelihood.resolution import rule_at
from lagmark.models.joint.likelihood.schedule import Schedule
from lagmark.models.joint.likelihood.timeline import Part, no_timeline
from lagmark.numerics.lanes import WIDTH, lane_zeros
from lagmark.numerics.newton import Point

_WORK_FOR_A_THREAD = 300_000  # blocks × quadrature points × parameters: about a millisecond
_MOST_KEPT = 1 << 23  # Beyond 64 MB, what is wanted by unit is computed again.
_NODES_STEP = 16
_ONES = np.ones(WIDTH)


class ByUnit(NamedTuple):
    """For each unit of one part: the log-likelihood, the scores (units, slots), and the posterior mean (units, K)
    and covariance (units, K, K) of ξ."""

    part: Part
    slots: Ints
    loglik: Floats
    scores: Floats
    mean: Floats
    covariance: Floats


class _Task(NamedTuple):
    """One part at one level. The last three are by subject, from the latest pass; two may be left empty."""

    part: Part
    slots: Ints
    program: Program
    measurements: Measurements
    timeline: Timeline
    loglik: Floats
    scores: Floats
    posterior: Floats

    def rule(self, level: int | None) -> Rule:
        return rule_at(level, min(self.program.n_random, self.program.n_factors))


class _Workspace:
    """One thread's scratch. Parts of like shape share it, so that memory does not grow with the strata."""

    def __init__(self) -> None:
        self._made: dict[tuple[int, ...], tuple[Scratch, Floats, Floats]] = {}

    def run(
        self, task: _Task, theta: Floats, level: int | None, blocks: tuple[int, int, int], with_hessian: bool = True
    ) -> Totals:
        timeline, size = task.timeline, len(task.slots)
        nodes = timeline.shared.shape[1] + int(np.diff(timeline.own_start).max(initial=0))
        key = id(task.program), -(-nodes // _NODES_STEP) * _NODES_STEP + 1
        if key not in self._made:
            self._made[key] = allocate_scratch(task.program, timeline, key[1]), lane_zeros(size), lane_zeros(size, size)
        scratch, score, hessian = self._made[key]
        score.fill(0.0)
        hessian.fill(0.0)
        totals = Totals(task.loglik, task.scores, task.posterior, score, hessian if with_hessian else hessian[:0])
        rule = task.rule(level)
        accumulate(theta[task.slots], task.program, task.measurements, timeline, rule, blocks, scratch, totals)
        return totals


class Likelihood:
    """The likelihood of the standardised markers, the events, or both. One thread at a time may call it.

    `remainders` are each marker's cross-products of the (X, y) that its random effects cannot reach. That plain
    regression has no bearing on a subject's trajectory or hazard, and `by_unit` leaves it out. With
    `keeps_units`, that costs nothing more at the θ of the last pass.
    """

    def __init__(
        self,
        layout: Layout,
        parts: Sequence[Part],
        measurements: Sequence[Measurements],
        schedule: Schedule | None = None,
        threads: int = 1,
        remainders: Sequence[Floats] = (),
        keeps_units: bool = False,
    ) -> None:
        self.layout, self._schedule, self._threads = layout, schedule, threads
        self._parts, self._measurements, self._remainders = parts, measurements, remainders
        self.size = layout.size + (schedule.design.size if schedule else 0)
        count = schedule.design.n_causes * len(schedule.design.associations) if schedule else 0
        self._associations = slice(layout.size, layout.size + count)
        self._keeps_units = (
            keeps_units and sum(len(part.subject) for part in parts) * (self.size + layout.n_factors**2) <= _MOST_KEPT
        )
        self._tasks: dict[int, list[_Task]] = {}
        self._workspaces = [_Workspace() for _ in range(threads)]
        self._latest: dict[int, Point] = {}  # by level
        self.passes = 0

    def __call__(self, theta: Floats, level: int = 0, with_information: bool = True) -> Point:
        """Without the information, which is then 0, a pass takes less than half as long."""
        tasks, rule = self._tasks_at(level), level if theta[self._associations].any() else None
        self.passes += 1
        if not with_information:
            tasks = [task._replace(posterior=task.posterior[:0]) for task in tasks]
        size, points = len(tasks[0].slots), len(tasks[0].rule(level).weights)
        work = sum(part.n_blocks for part in self._parts) * (points * size + size**2) * 8
        shares = max(1, min(self._threads, work // _WORK_FOR_A_THREAD))

        def one_share(share: int) -> tuple[Floats, Floats]:
            score, lower = np.zeros(self.size), np.zeros((self.size, self.size))
            with np.errstate(all="ignore"):  # A trial step may overflow; the search then backs off.
                for index, task in enumerate(tasks):
                    if (first := (share + index) % shares) < task.part.n_blocks:
                        totals = self._workspaces[share].run(
                            task, theta, rule, (first, task.part.n_blocks, shares), with_information
                        )
                        score[task.slots] += totals.score @ _ONES
                        if with_information:
                            lower[task.slots[:, None], task.slots] -= totals.hessian @ _ONES
            return score, lower

        with np.errstate(all="ignore"):
            if shares == 1:
                score, lower = one_share(0)
            else:
                with ThreadPoolExecutor(shares) as pool:
                    score, lower = (
                        np.sum(each, axis=0) for each in zip(*pool.map(one_share, range(shares)), strict=True)
                    )
            loglik = sum(float(task.loglik.sum()) for task in tasks)
            for marker, products in enumerate(self._remainders):
                loglik += _add_regression(theta, self.layout, marker, products, score, lower)
            point = Point(theta, loglik, score, (lower + lower.T - np.diag(lower.diagonal())) * with_information)
        self._latest = {level: point} if with_information else {}
        return point

    def latest(self, theta: Floats, level: int) -> Point | None:
        """The last pass, if it was this one."""
        point = self._latest.get(level)
        return point if point and np.array_equal(theta, point.theta) else None

    def n_points(self, level: int) -> int:
        """The size of the rule for a subject's follow-up."""
        return len(next(iter(self._tasks.values()))[0].rule(level).weights)

    def by_unit(self, theta: Floats, level: int) -> Iterator[ByUnit]:
        kept = self._keeps_units and self.latest(theta, level)
        for task in self._tasks_at(level):
            if not kept:
                task = task._replace(**self._unit_arrays(task.part, len(task.slots), True))
                self._workspaces[0].run(task, theta, level, (0, task.part.n_blocks, 1), with_hessian=False)
            loglik, scores, posterior = (by_subject(lanes, task.part) for lanes in task[-3:])
            yield ByUnit(task.part, task.slots, loglik, scores, posterior[:, -1], posterior[:, :-1])

    def _unit_arrays(self, part: Part, size: int, in_full: bool) -> dict[str, Any]:
        blocks, factors = part.n_blocks * in_full, self.layout.n_factors
        scores, posterior = lane_zeros(blocks, size), lane_zeros(blocks, factors + 1, factors)
        return {"loglik": lane_zeros(part.n_blocks), "scores": scores, "posterior": posterior}

    def _tasks_at(self, level: int) -> list[_Task]:
        if level not in self._tasks:
            self._tasks, self._latest = {level: [self._task(index, level) for index in range(len(self._parts))]}, {}
        return self._tasks[level]

    def _task(self, index: int, level: int) -> _Task:
        part, layout, schedule = self._parts[index], self.layout, self._schedule
        if schedule is None:
            slots, program, timeline = np.arange(layout.size), mixed_program(layout), no_timeline(part)
        else:
            slots, program = schedule.slots(layout, part), schedule.program(layout, part)
            timeline = schedule.timelines(level)[index]
        by_unit = self._unit_arrays(part, len(slots), self._keeps_units)
        return _Task(part, slots, program, self._measurements[index], timeline, **by_unit)


def _add_regression(
    theta: Floats, layout: Layout, marker: int, products: Floats, score: Floats, lower: Floats
) -> float:
    """−½ |y − Xβ|² / σ², with its share of the score and of the information's lower triangle."""
    betas, log_sigma = layout.betas(marker), layout.log_sigma(marker)
    scaled, residual = products * np.exp(-2 * theta[log_sigma]), np.append(-theta[betas], 1.0)
    along = scaled @ residual
    squares = float(along @ residual)
    score[betas] += along[:-1]
    score[log_sigma] += squares
    lower[betas, betas] += scaled[:-1, :-1] * _lower_triangle(len(along) - 1)
    lower[log_sigma, betas] += 2 * along[:-1]
    lower[log_sigma, log_sigma] += 2 * squares
    return -squares / 2


@functools.lru_cache(maxsize=16)
def _lower_triangle(size: int) -> Floats:
    return np.tri(size)


def by_subject(lanes: Floats, part: Part) -> Floats:
    """(blocks, ..., W) to (units, ...)."""
    return np.moveaxis(lanes, -1, 1).reshape(part.n_blocks * WIDTH, *lanes.shape[1:-1])[: len(part.subject)]
