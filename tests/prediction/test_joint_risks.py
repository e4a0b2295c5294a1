"""A joint model's predictions against brute force, JM and finite differences."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from joint.brute import lines, piecewise, weibull
from prediction.brute_risks import posterior_draws, risks, survival

import lagmark as lm
from lagmark.models.joint.forecasting.forecaster import JointForecaster

WINDOWS = [(0.0, 2.5), (0.7, 0.1), (3.0, 4.0)]


@pytest.fixture(scope="module")
def training():
    """The marker's mean is 100, so that a wrong centre or a lost nuisance term cannot hide."""
    subjects, assays = lm.datasets.simulate_tables(600, competing_alpha=-0.3, event_rate=0.5, seed=3)
    subjects["age"] -= 58
    subjects["first"] = (subjects["event"] == 1).astype(int)
    return subjects, assays.assign(m=100 + 2 * assays["f0000"], drug=(assays["time"] > 2.5) & (assays["id"] % 2 == 0))


@pytest.fixture(scope="module")
def single(training):
    return lm.Cohort(*training, event="first")


def newcomers():
    subjects = pd.DataFrame({"id": ["high", "low", "unsampled"], "age": [9.0, -6.0, 1.0], "sex": [1, 0, 1]})
    assays = pd.DataFrame(
        {"id": ["high"] * 3 + ["low"] * 2, "time": [0, 1.5, 3, 0, 2.0], "m": [103, 105, 108, 98, 96.5]}
    )
    return subjects, assays


def assert_matches_brute_force(fit, hazards_of, cuts, windows=WINDOWS, degree=1):
    subjects, assays = newcomers()
    new = lm.Cohort(subjects, assays, exit=None)
    for landmark, within in windows:
        found = fit.predict(new, landmark, within)
        for person in subjects.itertuples():
            known = assays[(assays["id"] == person.id) & (assays["time"] <= landmark)]
            b, weights = posterior_draws(
                fit, {"m": known["m"].to_numpy()}, known["time"].to_numpy(), degree, 31 // degree
            )
            expected = risks(hazards_of(person), b, weights, landmark, landmark + within, cuts)
            np.testing.assert_allclose(found.loc[found["id"] == person.id, "risk"], expected, rtol=2e-4, atol=1e-7)


def line(b, s):
    return b[0, 0] + b[0, 1] * s


def area(b, low, high):
    return (high - low) * line(b, (low + high) / 2)


def late(t, lag):
    return np.maximum(t - lag, 0)


def recent_mean(b, t, window):
    """The mean over the window of a line that is constant before 0."""
    return (area(b, late(t, window), t) + b[0, 0] * np.maximum(window - t, 0)) / window


LINKS = {
    "value(m)": line,
    "value(m, lag=1)": lambda b, t: line(b, late(t, 1)),
    "value(m, lag=1, early='zero')": lambda b, t: line(b, t - 1) * (t >= 1),
    "slope(m)": lambda b, t: b[0, 1] + 0 * t,
    "slope(m, lag=1, early='zero')": lambda b, t: b[0, 1] * (t >= 1),
    "area(m)": lambda b, t: area(b, 0, t),
    "area(m, window=2, lag=1)": lambda b, t: area(b, late(t, 3), late(t, 1)),
    "average(m, window=2)": lambda b, t: line(b, (late(t, 2) + t) / 2),
    "change(m, lag=1)": lambda b, t: b[0, 1] * late(t, 1),
    "baseline(m)": lambda b, t: b[0, 0] + 0 * t,
    "weighted(m, window=2, df=1)": lambda b, t: 2 * recent_mean(b, t, 2),
    "weighted(m, window=2, df=1, early='zero')": lambda b, t: area(b, late(t, 2), t),
}
CONSTANT_ONE = np.array([1.0, 0.0]).reshape(1, 2, 1, 1)


@pytest.mark.parametrize("term", LINKS)
def test_every_link_matches_the_integral_of_the_reported_hazard(term, single):
    fit = lm.joint(f"{term} + age", single, markers=lines("m"), baseline_hazard="weibull")
    (alpha, gamma), nuisance = fit.coefficients["estimate"], fit.nuisance["estimate"].sum()
    link, baseline = LINKS[term], weibull(fit)

    def hazards_of(person):
        return [lambda t, b: baseline(t) + gamma * person.age + alpha * link(b, t) + nuisance * link(CONSTANT_ONE, t)]

    assert_matches_brute_force(fit, hazards_of, cuts=(1, 2, 3))


def test_a_weight_curve_on_a_curved_trajectory(single):
    markers = "m ~ time + I(time^2) + (time + I(time^2) | id)"
    fit = lm.joint("weighted(m, window=2, df=2)", single, markers=markers, baseline_hazard="weibull")
    (near, far), baseline = fit.coefficients["estimate"], weibull(fit)
    nodes, weights = np.polynomial.legendre.leggauss(3)

    def log_hazard(t, b):
        total = 0.0
        for low, high in ((0, np.minimum(t, 2)), (np.minimum(t, 2), 2)):
            for node, weight in zip(nodes, weights, strict=True):
                u = low + (high - low) * (node + 1) / 2
                value = line(b, late(t, u)) + b[0, 2] * late(t, u) ** 2
                total = total + weight * (high - low) / 2 * (near * (1 - u / 2) + far * u / 2) * value
        return baseline(t) + total

    assert_matches_brute_force(fit, lambda _: [log_hazard], cuts=(2,), windows=[(3.0, 2.0)], degree=2)


def test_strata_interactions_and_a_piecewise_baseline(single):
    knots = [2, 4, 6]
    fit = lm.joint(
        "value(m) + value(m):age + age + strata(sex)",
        single,
        markers=lines("m"),
        baseline_hazard="piecewise",
        knots=knots,
    )
    alpha, both, gamma = fit.coefficients["estimate"]

    def hazards_of(person):
        baseline = piecewise(fit, knots, f"Baseline hazard, sex={person.sex}")
        return [lambda t, b: baseline(t) + gamma * person.age + (alpha + both * person.age) * line(b, t)]

    assert_matches_brute_force(fit, hazards_of, cuts=knots)


@pytest.fixture(scope="module")
def competing(training):
    return lm.Cohort(*training, event_values={"one": 1, "two": 2})


@pytest.mark.parametrize(
    ("term", "kind"), [("value(m, lag=1)", "weibull"), ("value(m, lag=1, early='zero')", "piecewise")]
)
def test_competing_risks(term, kind, competing):
    knots = [1, 4] if kind == "piecewise" else None
    fit, link = lm.joint(f"{term} + age", competing, markers=lines("m"), baseline_hazard=kind, knots=knots), LINKS[term]

    def log_hazard(cause, person):
        alpha, gamma = fit.coefficients["estimate"].filter(like=f"{cause}: ")
        title = f"Baseline hazard, {cause}"
        baseline = piecewise(fit, knots, title) if knots else weibull(fit, title)
        return lambda t, b: baseline(t) + gamma * person.age + alpha * link(b, t)

    assert_matches_brute_force(fit, lambda person: [log_hazard(c, person) for c in ("one", "two")], cuts=(1, 4))


def test_a_rare_cause_with_a_steep_baseline_gets_its_share(two_causes):
    """A long window's incidence is the sum of short ones', each weighted by the chance of reaching it."""
    fit = lm.joint("value(log(bili)) + age", two_causes)
    few = two_causes.keep_samples(two_causes.samples.time == 0).take(np.arange(8))
    steps = fit.predict(few, np.arange(40) / 40, 1 / 40)["risk"].to_numpy().reshape(8, 40, 2)
    free = 1 - steps.sum(axis=2, keepdims=True)
    expected = (steps * free.cumprod(axis=1) / free).sum(axis=1)
    np.testing.assert_allclose(fit.predict(few, 0, 1)["risk"], expected.ravel(), rtol=1e-3)


def test_an_observed_term_is_held_and_needs_a_value(single):
    fit = lm.joint("value(m) + observed(drug)", single, markers=lines("m"), baseline_hazard="weibull")
    (alpha, gamma), baseline = fit.coefficients["estimate"], weibull(fit)
    subjects, assays = newcomers()
    found = fit.predict(lm.Cohort(subjects, assays.assign(drug=[0, 1, 0, 0, 0]), exit=None), 2, 3)
    b, weights = posterior_draws(fit, {"m": np.array([103.0, 105.0])}, np.array([0, 1.5]))
    expected = risks([lambda t, b: baseline(t) + alpha * line(b, t) + gamma * (t > 1.5)], b, weights, 2, 5, (1.5,))
    assert found["risk"][0] == pytest.approx(expected[0], rel=1e-4)
    assert np.isnan(found["risk"][2])
    assert found["note"][2] == "an observed() term has no value at the landmark"


def test_a_result_with_no_plate_is_unused_and_noted(training):
    subjects, assays = training
    cohort = lm.Cohort(subjects, assays.assign(plate=np.resize(["a", "b"], len(assays))), event="first")
    fit = lm.joint("value(m)", cohort, markers="m ~ time + plate + (time | id)")
    subjects, assays = newcomers()
    assays["plate"] = ["a", None, "b", "a", "b"]
    found = fit.predict(lm.Cohort(subjects, assays, exit=None), 2, 3)
    np.testing.assert_allclose(
        found["risk"], fit.predict(lm.Cohort(subjects, assays.dropna(), exit=None), 2, 3)["risk"]
    )
    assert found["note"][:2].tolist() == ["a result of m is not used, since its plate is missing", ""]


def test_two_markers(pbc):
    fit = lm.joint(
        "value(log(bili)) + value(albumin, lag=1)",
        pbc,
        markers=lines("log(bili)", "albumin"),
        baseline_hazard="weibull",
    )
    (first, second), baseline = fit.coefficients["estimate"], weibull(fit)
    rows = (pbc.samples.subject == 3) & (pbc.samples.time <= 2)
    values = {"log(bili)": np.log(pbc.assay_column("bili")[rows]), "albumin": pbc.assay_column("albumin")[rows]}
    b, weights = posterior_draws(fit, values, pbc.samples.time[rows])
    hazards = [lambda t, b: baseline(t) + first * line(b, t) + second * line(b[1:], late(t, 1))]
    assert fit.predict(pbc, 2, 3)["risk"][3] == pytest.approx(risks(hazards, b, weights, 2, 5, (1,))[0], rel=1e-3)


def test_no_risk_where_the_baseline_is_zero(training):
    subjects, assays = training
    cohort = lm.Cohort(
        subjects.assign(first=subjects["first"] * ~subjects["exit"].between(2, 3)), assays, event="first"
    )
    fit = lm.joint("value(m)", cohort, baseline_hazard="piecewise", knots=[2, 3])
    found = fit.predict(cohort, 2.1, [0.8, 2])
    assert (found.loc[found["within"] < 1, ["risk", "risk_low", "risk_high"]] == 0).all(axis=None)
    assert (found.loc[found["within"] > 1, "risk_low"] > 0).all()
    assert found["note"].str.contains("saw no event in this window").equals(found["within"] < 1)


def test_the_forecast_is_the_posterior_given_survival(single):
    fit = lm.joint("value(m)", single, markers=lines("m"), baseline_hazard="weibull")
    alpha, baseline = fit.coefficients["estimate"].item(), weibull(fit)
    found = fit.forecast(lm.Cohort(*newcomers(), exit=None), 2.5, [0, 2]).query("id == 'high'")
    b, weights = posterior_draws(fit, {"m": np.array([103.0, 105.0])}, np.array([0, 1.5]))
    weights = weights * survival([lambda t, b: baseline(t) + alpha * line(b, t)], b, 2.5)
    paths = line(b, np.array([2.5, 4.5]))
    mean = np.average(paths, axis=0, weights=weights)
    sd = np.sqrt(np.average((paths - mean) ** 2, axis=0, weights=weights))
    np.testing.assert_allclose(found["value"], mean, atol=1e-5)
    np.testing.assert_allclose(found["value_high"], mean + 1.959964 * sd, atol=1e-4)


def principal_steps(fit):
    """One standard error along each principal axis of the parameters."""
    values, vectors = np.linalg.eigh(fit.model.vcov)
    return (vectors * np.sqrt(np.maximum(values, 0))).T


def risks_at(fit, shift, *request):
    forecaster = JointForecaster(fit.result, replace(fit.model, theta=fit.model.theta + shift))
    return replace(fit._predictor, forecaster=forecaster).risk_table(*request)["risk"]


@pytest.mark.parametrize("cohort", ["single", "competing"])
def test_intervals_match_finite_differences(cohort, request):
    fit, new = lm.joint("value(m, lag=1) + age", request.getfixturevalue(cohort)), lm.Cohort(*newcomers(), exit=None)

    def cloglog(shift):
        return np.log(-np.log1p(-risks_at(fit, shift, new, 2, 3)))

    steps = 1e-3 * principal_steps(fit)
    error = np.sqrt(sum(((cloglog(step) - cloglog(-step)) / 2e-3) ** 2 for step in steps))
    high = np.log(-np.log1p(-fit.predict(new, 2, 3)["risk_high"]))
    np.testing.assert_allclose(high - cloglog(0), 1.959964 * error, rtol=1e-3)


@pytest.mark.parametrize("case", [0, 1])
def test_survfitjm_on_pbcseq(case, reference, pbc):
    stored = reference["joint"][case]
    fit = lm.joint(
        f"value(log(bili), lag={stored['lag']}) + trt + age", pbc, markers=lines("log(bili)"), baseline_hazard="weibull"
    )
    found = fit.predict(pbc.take(pbc.ids.isin(stored["id"])), landmark=3, within=[1, 3])
    assert (np.abs(found["risk"] - stored["risk"]) < 3 * np.array(stored["error"])).all()
