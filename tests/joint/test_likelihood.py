"""The reported log-likelihood is the brute-force one at the reported parameters, for every link and variant."""

import numpy as np
import pytest
from joint import brute
from scipy.interpolate import BSpline

import lagmark as lm

KNOTS = [2, 5]
LINE = brute.lines("f0000")
NODES, WEIGHTS = (each / 2 for each in np.polynomial.legendre.leggauss(8))
NODES = NODES + 0.5


def curve(b, s):
    return sum(coefficient * s**power for power, coefficient in enumerate(b))


def slope(b, s):
    return sum(power * coefficient * s ** max(power - 1, 0) for power, coefficient in enumerate(b)) + 0 * s


def integral(b, start, stop):
    return sum(c * (stop ** (power + 1) - start ** (power + 1)) / (power + 1) for power, c in enumerate(b))


def past(t, lag):
    return np.maximum(t - lag, 0)


def weighted(basis, carry):
    def link(b, t):
        reach = np.minimum(t, 3)
        seen = sum(w * reach * basis(x * reach) * curve(b, t - x * reach) for x, w in zip(NODES, WEIGHTS, strict=True))
        early = sum(w * (3 - reach) * basis(reach + x * (3 - reach)) for x, w in zip(NODES, WEIGHTS, strict=True))
        return seen + carry * early * b[0]

    return link


RAMPS = [lambda u: 1 - u / 3, lambda u: u / 3]
LINKS = {
    "value(f0000)": [curve],
    "value(f0000, lag=1.5)": [lambda b, t: curve(b, past(t, 1.5))],
    "value(f0000, lag=1.5, early='zero')": [lambda b, t: curve(b, t - 1.5) * (t >= 1.5)],
    "slope(f0000, lag=1.5)": [lambda b, t: slope(b, past(t, 1.5))],
    "slope(f0000, lag=1.5, early='zero')": [lambda b, t: slope(b, t - 1.5) * (t >= 1.5)],
    "area(f0000)": [lambda b, t: integral(b, 0, t)],
    "area(f0000, window=1.5, lag=1.5)": [lambda b, t: integral(b, past(t, 3), past(t, 1.5))],
    "average(f0000)": [lambda b, t: integral(b, 0, t) / t],
    "average(f0000, window=3)": [lambda b, t: integral(b, past(t, 3), t) / np.minimum(t, 3)],
    "weighted(f0000, window=3, df=2)": [weighted(ramp, carry=True) for ramp in RAMPS],
    "weighted(f0000, window=3, df=2, early='zero')": [weighted(ramp, carry=False) for ramp in RAMPS],
    "baseline(f0000) + change(f0000)": [lambda b, t: curve(b, 0 * t), lambda b, t: curve(b, t) - b[0]],
}


def marker_values(cohort, names=("f0000",)):
    return {name: cohort.assay_column(name).to_numpy() for name in names}


def linear_predictor(fit, links, prefix=""):
    """Each link times its coefficient, its nuisance term times its value for a marker of 1, and age."""
    estimate, nuisance = fit.coefficients["estimate"], fit.nuisance["estimate"]
    names = [name for name in estimate.index if name.startswith(prefix)]

    def predictor(subject, t, b):
        total = estimate[prefix + "age"] * subject["age"]
        for name, link in zip(names, links, strict=False):
            total = total + estimate[name] * link(b[0], t)
            total = total + nuisance.get(f"{name} for a marker of 1", 0.0) * link([1.0], t)
        return total

    return predictor


def with_baseline(baseline, predictor):
    return lambda subject, t, b: baseline(t) + predictor(subject, t, b)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("term", LINKS)
def test_every_link(term, degree):
    shape = ("linear", "quadratic")[degree - 1]
    cohort = lm.simulate(70, seed=4, trajectory=shape, alpha=0.4, event_rate=0.7, noise_sd=0.3)
    fit = lm.joint(f"{term} + age", cohort, markers=cohort.truth.markers, baseline_hazard="weibull")
    hazard = with_baseline(brute.weibull(fit), linear_predictor(fit, LINKS[term]))
    expected = brute.polynomial_loglik(
        fit, cohort, marker_values(cohort), [hazard], degree=degree, cuts=[1.5, 3], points=(15, 7)[degree - 1]
    )
    assert fit.converged
    assert fit.loglik == pytest.approx(expected, abs=0.01)


@pytest.fixture(scope="module")
def cohort():
    return lm.simulate(90, features=2, seed=5, event_rate=0.6)


LAGGED = "value(f0000, lag=1.5)"


def test_a_spline_baseline_and_a_marker_counted_from_its_mean(cohort):
    fit = lm.joint(f"{LAGGED} + age + {LAGGED}:log(time)", cohort, markers=LINE, knots=KNOTS)
    (alpha, age, trend), (nuisance,) = fit.coefficients["estimate"], fit.nuisance["estimate"]
    assert nuisance == pytest.approx(-trend * cohort.assay_column("f0000").mean())
    knots = [0] * 4 + KNOTS + [cohort.exit.max()] * 4
    spline = BSpline(knots, list(brute.group(fit, "Baseline hazard").values()), 3)

    def hazard(subject, t, b):
        marker = (alpha + trend * np.log(t)) * curve(b[0], past(t, 1.5))
        return spline(t) + age * subject["age"] + marker + nuisance * np.log(t)

    expected = brute.polynomial_loglik(fit, cohort, marker_values(cohort), [hazard], cuts=[1.5, *KNOTS])
    assert fit.loglik == pytest.approx(expected, abs=0.01)


def test_strata_an_offset_interactions_and_an_observed_term(cohort):
    formula = "value(f0000) + value(f0000):log(time) + value(f0000):bmi + observed(f0001) + bmi"
    fit = lm.joint(
        f"{formula} + strata(sex) + offset(age / 25)", cohort, markers=LINE, baseline_hazard="piecewise", knots=KNOTS
    )
    (alpha, trend, by_bmi, seen, bmi), (nuisance,) = fit.coefficients["estimate"], fit.nuisance["estimate"]
    other = cohort.assay_column("f0001").to_numpy()

    def own_times(subject):
        return cohort.samples.time[cohort.samples.subject == subject.name]

    def hazard(subject, t, b):
        baseline = brute.piecewise(fit, KNOTS, f"Baseline hazard, sex={subject['sex']:.0f}")
        last = other[cohort.samples.subject == subject.name][np.searchsorted(own_times(subject), t) - 1]
        marker = (alpha + trend * np.log(t) + by_bmi * subject["bmi"]) * curve(b[0], t) + nuisance * np.log(t)
        return baseline(t) + marker + seen * last + bmi * subject["bmi"] + subject["age"] / 25

    expected = brute.polynomial_loglik(
        fit, cohort, marker_values(cohort), [hazard], cuts=lambda subject: [*KNOTS, *own_times(subject)]
    )
    assert fit.loglik == pytest.approx(expected, abs=0.01)


def test_competing_risks_with_delayed_entry():
    cohort = lm.simulate(90, seed=6, competing_alpha=-0.4, max_entry=4, event_rate=0.5)
    fit = lm.joint(f"{LAGGED} + age", cohort, markers=LINE, baseline_hazard="weibull", origin=0)
    hazards = [
        with_baseline(
            brute.weibull(fit, f"Baseline hazard, {cause}"), linear_predictor(fit, LINKS[LAGGED], f"{cause}: ")
        )
        for cause in cohort.causes
    ]
    expected = brute.polynomial_loglik(fit, cohort, marker_values(cohort), hazards, cuts=[1.5], points=41)
    assert fit.loglik == pytest.approx(expected, abs=0.01)


def test_missing_cells_and_a_subject_with_no_sample():
    subjects, assays = lm.datasets.simulate_tables(90, seed=7, missing=0.3, event_rate=0.6)
    cohort = lm.Cohort(subjects, assays[assays["id"] != subjects["event"].idxmax()])
    fit = lm.joint(f"{LAGGED} + age", cohort, markers=LINE, baseline_hazard="weibull")
    hazard = with_baseline(brute.weibull(fit), linear_predictor(fit, LINKS[LAGGED]))
    expected = brute.polynomial_loglik(fit, cohort, marker_values(cohort), [hazard], cuts=[1.5], points=41)
    assert fit.loglik == pytest.approx(expected, abs=0.01)
    assert (fit.n_subjects, fit.n_events) == (90, subjects["event"].sum())
    assert fit.left_out["reason"].str.contains("no usable sample").any()


@pytest.mark.parametrize("options", [{"covariance": "full"}, {"covariance": "low-rank"}, {"covariance": "diagonal"}])
def test_markers_with_their_own_lags_and_visits(options):
    cohort = lm.simulate(60, seed=8, alpha=[0.4, -0.3], lag=[0, 1.5], correlation=0.5, missing=0.2, event_rate=0.6)
    fit = lm.joint(
        "value(f0000) + value(f0001, lag=1.5)",
        cohort,
        markers=brute.lines("f0000", "f0001"),
        baseline_hazard="weibull",
        **options,
    )
    (first, second), baseline = fit.coefficients["estimate"], brute.weibull(fit)

    def hazard(subject, t, b):
        return baseline(t) + first * curve(b[0], t) + second * curve(b[1], past(t, 1.5))

    expected = brute.polynomial_loglik(fit, cohort, marker_values(cohort, ["f0000", "f0001"]), [hazard], cuts=[1.5])
    assert fit.loglik == pytest.approx(expected, abs=0.02)


def test_three_markers_on_pbcseq_against_an_importance_sample_of_all_six_effects():
    cohort = lm.datasets.pbcseq()
    values = marker_values(cohort, ["bili", "albumin", "protime"])
    markers = {
        "log(bili)": np.log(values["bili"]),
        "albumin": values["albumin"],
        "log(protime)": np.log(values["protime"]),
    }
    formula = " + ".join(f"value({name})" for name in markers) + " + trt + age"
    fit = lm.joint(formula, cohort, markers=brute.lines(*markers), baseline_hazard="piecewise", knots=KNOTS)
    (*alphas, trt, age), baseline = fit.coefficients["estimate"], brute.piecewise(fit, KNOTS)

    def hazard(subject, t, b):
        lines = np.tensordot(alphas, b, 1)
        return baseline(t) + trt * subject["trt"] + age * subject["age"] + curve(lines, t)

    expected = brute.polynomial_loglik(fit, cohort, markers, [hazard], cuts=KNOTS, graded=0)
    assert fit.loglik == pytest.approx(expected, abs=0.1)  # The sample's own error is about 0.03.


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("value(f0000, lag=1) + slope(f0000) + age + strata(sex)", {}),
        ("value(f0000) + value(f0001) + age", {"covariance": "low-rank", "cause": "event"}),
    ],
)
def test_the_score_and_information_are_the_derivatives(formula, options):
    cohort = lm.simulate(120, seed=9, alpha=[0.3, 0.1], competing_alpha=[-0.2, 0.1], max_entry=2, event_rate=0.5)
    fitted = lm.joint(formula, cohort, baseline_hazard="weibull", **options).fitted
    likelihood, rng = fitted.solution.side.likelihood(fitted.problem.schedule), np.random.default_rng(1)
    theta = fitted.solution.theta * rng.uniform(0.9, 1.0, likelihood.size)
    point = likelihood(theta, 4)
    for step in 1e-5 * rng.standard_normal((4, len(theta))):
        up, down = likelihood(theta + step, 4), likelihood(theta - step, 4)
        assert (up.loglik - down.loglik) / 2 == pytest.approx(point.score @ step, rel=2e-3)
        np.testing.assert_allclose((down.score - up.score) / 2, point.information @ step, rtol=2e-3, atol=2e-6)
