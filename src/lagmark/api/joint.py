"""The joint model of marker trajectories and the hazard."""

from collections.abc import Sequence

from lagmark.api.joint_fit import JointFit
from lagmark.cohort import Cohort
from lagmark.errors import known_options
from lagmark.formula.features import features_meant
from lagmark.models.joint.fit import FittedJoint, marker_columns, markers_for, read_formula
from lagmark.models.joint.specification.options import read_options
from lagmark.numerics.cores import allocated_cores, check_n_jobs, worker_count


@known_options
def joint(
    formula: str,
    cohort: Cohort,
    *,
    markers: Sequence[str] | str | None = None,
    baseline_hazard: str = "spline",
    knots: Sequence[float | str] | None = None,
    features: Sequence[str] | None = None,
    covariance: str = "auto",
    rank: int | None = None,
    ridge: float = 0.0,
    cause: str | None = None,
    origin: float | str | None = None,
    washout: float | str = 0.0,
    robust: bool | None = None,
    invariant: bool = True,
    n_jobs: int = -1,
) -> JointFit:
    """Fit a joint model, in which the hazard reads each marker's latent trajectory.

    Args:
        formula: The hazard terms, such as "value(log(bili), lag=1) + trt + age".
        cohort: The subjects and their assays.
        markers: Mixed models such as "log(bili) ~ time + trt + (time | id)". A marker that has none here gets a
            spline in follow-up time, the hazard's covariates and their products with time, and a random intercept
            and slope. The summary prints it.
        baseline_hazard: "spline", "weibull" or "piecewise".
        knots: The interior knots of a spline or piecewise baseline; by default at quantiles of the event times.
        features: The features for which the keyword `feature` stands; by default all of the cohort's.
        covariance: How random effects are correlated: "full"; "independent" between markers; "low-rank", which
            adds shared factors to that; or "diagonal". "auto" is full up to 16 random effects, and beyond that
            has as many shared factors, up to 4, as stand out from noise.
        rank: The number of shared factors under covariance="low-rank".
        ridge: The penalty ½ ridge Σ (α × SD of its link)² on the associations.
        cause: The one competing cause to fit, with the others as censoring; by default all are fitted together.
        origin: The earliest time at which links read a trajectory. By default 0 or, under delayed entry, each
            subject's entry or earlier first sample.
        washout: Samples closer to exit than this are ignored.
        robust: True for subject-level sandwich errors, False for the model's. By default the model's, and if a marker
            has the default model, the associations' are widened where the sandwich is larger.
        invariant: Whether links bring the nuisance terms that free the fit from where a marker's zero lies.
        n_jobs: The threads for a large fit; -1 means the cores allocated to this process.
    """
    check_n_jobs(n_jobs)
    hazard = read_formula(formula, cohort)
    options = read_options(
        cohort,
        markers=markers,
        baseline_hazard=baseline_hazard,
        knots=knots,
        covariance=covariance,
        rank=rank,
        ridge=ridge,
        cause=cause,
        origin=origin,
        washout=washout,
        robust=robust,
        invariant=invariant,
    )
    if names := features_meant(hazard, cohort, features, marker_columns(options)):
        hazard, options = hazard.with_features(names), markers_for(options, names)
    threads = worker_count(n_jobs, allocated_cores()) if n_jobs < 0 else n_jobs
    return JointFit(FittedJoint.fit(hazard, cohort, options, threads))
