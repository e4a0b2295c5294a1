"""Runs the kernel over a model's parts, on threads where that pays."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.models.joint.kernel.driver import accumulate
from lagmark.models.joint.kernel.tables import Measurements, Program, Rule, Scratch, Timeline, Totals, allocate_scratch
from lagmark.models.joint.likelihood.layout import Layout
from lagmark.models.joint.likelihood.program import compile_program
from lagmark.models.joint.likelihood.resolution import rule_at
from lagmark.models.joint.likelihood.schedule import Schedule
from lagmark.models.joint.likelihood.timeline import Part, no_timeline
from lagmark.numerics.lanes import WIDTH, lane_zeros
from lagmark.numerics.newton import Point

_WORK_FOR_A_THREAD = 300_000  # blocks × quadrature points × parameters: about a millisecond


class ByUnit(NamedTuple):
    """For each unit of one part: the log-likelihood, the posterior mean of the cumulative hazard, the scores
    (units, slots), and the posterior mean (units, K) and covariance (units, K, K) of ξ."""

    part: Part
    slots: Ints
    loglik: Floats
    expected: Floats
    scores: Floats
    mean: Floats
    covariance: Floats


@dataclass(frozen=True, eq=False)
class _Job:
    """One thread's share of one part, with its own scratch."""

    part: Part
    slots: Ints
    program: Program
    measurements: Measurements
    timeline: Timeline
    blocks: tuple[int, int, int]
    scratch: Scratch
    totals: Totals

    def rule(self, level: int | None) -> Rule:
        return rule_at(level, min(self.program.n_random, self.program.n_factors))

    def run(self, theta: Floats, level: int | None, totals: Totals) -> None:
        totals.score.fill(0.0)
        totals.hessian.fill(0.0)
        rule = self.rule(level)
        accumulate(
            theta[self.slots], self.program, self.measurements, self.timeline, rule, self.blocks, self.scratch, totals
        )


class Likelihood:
    """The likelihood of the standardised markers, the events, or both. One thread at a time may call it.

    `remainders` are each marker's cross-products of the (X, y) that its random effects cannot reach. That plain
    regression has no bearing on a subject's trajectory or hazard, and `by_unit` leaves it out.
    """

    def __init__(
        self,
        layout: Layout,
        parts: Sequence[Part],
        measurements: Sequence[Measurements],
        schedule: Schedule | None = None,
        threads: int = 1,
        remainders: Sequence[Floats] = (),
    ) -> None:
        self.layout, self._schedule, self._threads = layout, schedule, threads
        self._parts, self._measurements, self._remainders = parts, measurements, remainders
        self.size = layout.size + (schedule.design.size if schedule else 0)
        count = schedule.design.n_causes * len(schedule.design.associations) if schedule else 0
        self._associations = slice(layout.size, layout.size + count)
        self._jobs: dict[int, list[_Job]] = {}
        self.passes = 0

    def __call__(self, theta: Floats, level: int = 0) -> Point:
        jobs, rule = self._jobs_at(level), level if theta[self._associations].any() else None
        self.passes += 1
        if len(jobs) > len(self._parts):
            with ThreadPoolExecutor(self._threads) as pool:
                list(pool.map(lambda job: job.run(theta, rule, job.totals), jobs))
        else:
            for job in jobs:
                job.run(theta, rule, job.totals)
        loglik, score, lower = 0.0, np.zeros(self.size), np.zeros((self.size, self.size))
        with np.errstate(all="ignore"):  # A trial step may overflow; the search then backs off.
            for job in jobs:
                loglik += float(job.totals.loglik.sum())
                score[job.slots] += job.totals.score.sum(axis=1)
                lower[job.slots[:, None], job.slots] -= job.totals.hessian.sum(axis=2)
            for marker, products in enumerate(self._remainders):
                loglik += _add_regression(theta, self.layout, marker, products, score, lower)
            return Point(theta, loglik, score, lower + lower.T - np.diag(lower.diagonal()))

    def n_points(self, level: int) -> int:
        """The size of the rule for a subject's follow-up."""
        return len(next(iter(self._jobs.values()))[0].rule(level).weights)

    def by_unit(self, theta: Floats, level: int) -> list[ByUnit]:
        found = []
        for index, part in enumerate(self._parts):
            job, factors = self._job(index, level, 0, 1), self.layout.n_factors
            totals = job.totals._replace(
                scores=lane_zeros(part.n_blocks, len(job.slots)),
                posterior=lane_zeros(part.n_blocks, factors + 1, factors),
                hessian=lane_zeros(0, 0),
            )
            job.run(theta, level, totals)
            loglik, expected, scores, posterior = (_by_unit(lanes, part) for lanes in totals[:4])
            found.append(ByUnit(part, job.slots, loglik, expected, scores, posterior[:, -1], posterior[:, :-1]))
        return found

    def _jobs_at(self, level: int) -> list[_Job]:
        if level not in self._jobs:
            self._jobs = {level: []}
            for index, part in enumerate(self._parts):
                first = self._job(index, level, 0, 1)
                points = len(first.rule(level).weights)
                work = part.n_blocks * (points * len(first.slots) + len(first.slots) ** 2) * 8
                shares = max(1, min(self._threads, work // _WORK_FOR_A_THREAD, part.n_blocks))
                self._jobs[level] += (
                    [first] if shares == 1 else [self._job(index, level, k, shares) for k in range(shares)]
                )
        return self._jobs[level]

    def _job(self, index: int, level: int, share: int, shares: int) -> _Job:
        part, layout, schedule = self._parts[index], self.layout, self._schedule
        if schedule is None:
            slots, program, timeline = np.arange(layout.size), compile_program(layout), no_timeline(part)
        else:
            slots, program = schedule.slots(layout, part), schedule.program(layout, part)
            timeline = schedule.timelines(level)[index]
        size = len(slots)
        shapes = (part.n_blocks,), (part.n_blocks,), (0, 0), (0, 0, 0), (size,), (size, size)
        totals, scratch = Totals(*(lane_zeros(*shape) for shape in shapes)), allocate_scratch(program, timeline)
        blocks = share, part.n_blocks, shares
        return _Job(part, slots, program, self._measurements[index], timeline, blocks, scratch, totals)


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
    lower[betas, betas] += np.tril(scaled[:-1, :-1])
    lower[log_sigma, betas] += 2 * along[:-1]
    lower[log_sigma, log_sigma] += 2 * squares
    return -squares / 2


def _by_unit(lanes: Floats, part: Part) -> Floats:
    """(blocks, ..., W) to (units, ...)."""
    return np.moveaxis(lanes, -1, 1).reshape(part.n_blocks * WIDTH, *lanes.shape[1:-1])[: len(part.subject)]
