"""The kernel's entry point: one pass over a range of blocks."""

import math

from lagmark.arrays import Floats
from lagmark.models.joint.kernel import chain, conditioning, event
from lagmark.models.joint.kernel.tables import Measurements, Program, Rule, Scratch, Timeline, Totals
from lagmark.numerics.compiling import lean_kernel
from lagmark.numerics.lanes import as_lanes


@lean_kernel
def accumulate(
    theta: Floats,
    program: Program,
    measurements: Measurements,
    timeline: Timeline,
    rule: Rule,
    blocks: tuple[int, int, int],
    scratch: Scratch,
    totals: Totals,
) -> None:
    """Add the blocks range(*blocks) to `totals`. An empty lane, with no samples and no follow-up, adds nothing."""
    gaussian, nodes, integral, work = scratch
    multipliers = as_lanes(timeline.multipliers)
    rows, counts = as_lanes(measurements.rows), as_lanes(measurements.counts)
    score, hessian = as_lanes(work.score), as_lanes(totals.hessian)
    second_order = len(hessian) > 0 or len(totals.posterior) > 0
    for block in range(blocks[0], blocks[1], blocks[2]):
        conditioning.lay_out_vectors(theta, program, rows[block], multipliers, block, gaussian)
        loglik = conditioning.condition_on_samples(program.n_factors, gaussian)
        if len(timeline.event):
            conditioning.locate_hazard(theta, program, multipliers, block, gaussian)
            conditioning.spread_hazard(program.n_factors, gaussian)
            at = event.gather_nodes(timeline, block, nodes)
            event.linearise(at, gaussian, nodes)
            height = event.find_mode(at.size, nodes, integral)
            volume = event.orient_rule(integral)
            total = event.integrate(rule, height, at, nodes, integral, second_order)
            if second_order:
                event.add_hazard_curvature(at, nodes, integral)
                event.finish_local_derivatives(total, integral)
            loglik += height + math.log(total * volume)

        chain.project_vectors(gaussian, integral, work)
        chain.start_derivatives(program, gaussian, work)
        chain.add_event_score(theta, program, multipliers, block, integral, work)
        loglik += conditioning.add_constants(theta, program.markers, counts[block], score)
        if len(hessian):
            chain.add_gaussian_hessian(program.atoms, program.n_factors, work, hessian)
            chain.add_event_hessian(program, integral, work, hessian)
            chain.add_product_hessian(program, multipliers, block, integral, work, hessian)

        as_lanes(totals.loglik)[block] = loglik
        for p in range(len(score)):
            as_lanes(totals.score)[p] += score[p]
            if len(totals.scores):
                as_lanes(totals.scores)[block, p] = score[p]
        if len(totals.posterior):
            chain.write_posterior(work, as_lanes(totals.posterior)[block])
