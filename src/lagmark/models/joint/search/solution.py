"""A maximum of the joint likelihood, with its covariance and the subjects' posteriors."""

from dataclasses import dataclass

from lagmark.arrays import Floats
from lagmark.models.joint.likelihood.evaluation import Likelihood
from lagmark.models.joint.likelihood.posterior import Moments, link_deviation
from lagmark.models.joint.search.associations import Associations
from lagmark.models.joint.search.climb import Summit
from lagmark.models.joint.search.constraints import Constraints
from lagmark.models.joint.search.marker_side import MarkerSide
from lagmark.models.joint.search.sandwich import influence, widened
from lagmark.models.joint.specification.design import Design


@dataclass(frozen=True, eq=False)
class Solution:
    """θ and its covariance in the kernel's terms; `loglik` is of the markers as measured.

    `posterior` is that at the last pass, which is a small step short of θ.
    """

    side: MarkerSide
    theta: Floats
    vcov: Floats
    model_vcov: Floats  # the inverse information
    sandwich: Floats  # of the free associations, if `vcov` uses one
    null_design_effect: float  # of the held associations or, with none, of all; infinite where it is not used
    posterior: Moments
    loglik: float
    n_parameters: int
    level: int
    passes: int
    converged: bool

    def link_deviation(self, design: Design, association: int) -> float:
        return link_deviation(design, association, self.side.markers, self.side.layout, self.theta, self.posterior)

    @classmethod
    def at(
        cls,
        summit: Summit,
        side: MarkerSide,
        likelihood: Likelihood,
        constraints: Constraints,
        associations: Associations,
        errors: str,
        null_design_effect: float,
    ) -> "Solution":
        found, alphas = summit.optimum, constraints.free[associations.places]
        theta, last = constraints.full(found.theta), constraints.full(found.point.theta)
        model_vcov: Floats = constraints.embedding @ found.step.inverse @ constraints.embedding.T
        last = theta if errors == "sandwich" else last
        units = list(likelihood.by_unit(last, summit.level))
        vcov, sandwich = model_vcov, model_vcov[alphas][:, alphas]
        if errors == "sandwich":
            influences = influence(side, units, last, vcov)
            vcov = influences.T @ influences
            sandwich = vcov[alphas][:, alphas]
        elif errors == "larger" and len(alphas):
            influences = influence(side, units, last, vcov[:, alphas])
            vcov, sandwich = widened(vcov, alphas, influences), influences.T @ influences
        return cls(
            side=side,
            theta=theta,
            vcov=vcov,
            model_vcov=model_vcov,
            sandwich=sandwich,
            null_design_effect=null_design_effect,
            posterior=Moments.of(units),
            loglik=found.peak + associations.penalty(found.theta) - side.log_jacobian,
            n_parameters=len(constraints.free),
            level=summit.level,
            passes=likelihood.passes,
            converged=summit.checked and found.converged,
        )
