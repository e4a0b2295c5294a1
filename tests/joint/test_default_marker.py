"""The default marker model: how it is sized, and that it stays right on markers that misbehave."""

import re

import numpy as np
import pandas as pd
import pytest
from joint import brute
from scipy import stats

import lagmark as lm
from lagmark.models.joint.fit import read_formula
from lagmark.models.joint.specification.options import JointOptions
from lagmark.models.joint.specification.study import Study

FORMULA = "value(f0000, lag=1) + age + sex"
MIXED = {"bend": 2, "confounding": 2, "outliers": 0.02, "serial_sd": 0.5}


def printed(fit):
    return fit.result.markers[0]


def terms(fit):
    """The formula without its knots."""
    return re.sub(r", knots=\[.*?\], bounds=\[.*?\]", "", printed(fit))


def test_its_likelihood_is_the_brute_force_one():
    cohort = lm.simulate(120, seed=3, bend=1, confounding=1, event_rate=0.6)
    fit, total = lm.joint(FORMULA, cohort, baseline_hazard="weibull"), 0.0
    (alpha, age, sex), baseline = fit.coefficients["estimate"], brute.weibull(fit)
    for i, subject in cohort.subjects.iterrows():
        marker, weights, density, knots = brute.default_model(fit, i)
        t, w = brute.time_rule(0, subject["exit"], [1, *knots + 1])
        t = np.append(t, subject["exit"])
        log_hazard = baseline(t) + age * subject["age"] + sex * subject["sex"] + alpha * marker(np.maximum(t - 1, 0))
        total += density + np.log(
            weights @ np.exp(subject["event"] * log_hazard[:, -1] - np.exp(log_hazard[:, :-1]) @ w)
        )
    assert terms(fit) == "f0000 ~ ns(time) + age + sex + (age + sex):time + (time | id)"
    assert fit.loglik == pytest.approx(total, abs=0.01)


@pytest.mark.parametrize("design", [{}, {"time_scale": "age"}, {"max_visits": 2}, {"missing": 0.9}])
def test_the_printed_formula_states_the_same_model(design):
    subjects, assays = lm.datasets.simulate_tables(600, **design)
    subjects = subjects.assign(**{"the site": np.resize(list("abc"), 600)}, arm=np.resize(list("xxyy"), 600))
    cohort = lm.Cohort(subjects, assays, entry="entry" if "entry" in subjects else None)
    formula = "value(f0000):sex + value(f0000) + sex + (bmi > 30) + arm + strata(`the site`) + offset(bmi / 50)"
    default = lm.joint(formula, cohort, robust=False)
    stated = lm.joint(formula, cohort, markers=printed(default))
    assert printed(default) in " ".join(str(default).split())
    assert {"sex", "bmi > 30", "arm[y]", "C(`the site`)[b]", "I(bmi / 50)"} <= set(default.parameters["name"])
    assert not any("cannot estimate" in note for note in default.notes)
    pd.testing.assert_frame_equal(stated.coefficients, default.coefficients, rtol=1e-9)


def test_it_is_sized_from_the_design_and_not_from_the_results():
    subjects, assays = lm.datasets.simulate_tables(300, features=2, bend=2)
    cohort = lm.Cohort(subjects, assays.assign(f0001=np.exp(assays["f0001"])))
    first, second = (printed(lm.joint(f"value({name}) + age", cohort)) for name in ("f0000", "f0001"))
    assert second == first.replace("f0000", "f0001")


def at_exact_times(times, subjects, jitter=0.0):
    cohort, rng = lm.simulate(subjects, seed=2), np.random.default_rng(1)
    time = np.abs(np.array(times) + rng.uniform(-jitter, jitter, (subjects, len(times))))
    lines = cohort.truth.trajectories[0]
    values = lines[:, :1] + lines[:, 1:] * time + rng.normal(0, 0.5, time.shape)
    assays = pd.DataFrame({"id": np.repeat(cohort.ids, len(times)), "time": time.ravel(), "f0000": values.ravel()})
    return lm.Cohort(cohort.subjects, assays)


@pytest.mark.parametrize(
    ("make", "knots"),
    [
        (lambda: at_exact_times([0, 3], 800), 0),
        (lambda: at_exact_times([0, 3], 800, jitter=0.02), 0),
        (lambda: at_exact_times([0, 3, 6], 800), 1),
        (lambda: at_exact_times([0, 3, 6], 800, jitter=0.02), 1),
        (lambda: at_exact_times([0, 2, 4, 6], 800), 2),
        (lambda: lm.simulate(300, visit_spacing=0.25, attendance=1), 4),
        (lambda: lm.simulate(50, seed=2), 4),
        (lambda: lm.simulate(15, seed=2, event_rate=0.7), 0),
    ],
)
def test_the_spline_has_the_knots_that_the_visits_can_bear(make, knots):
    fit = lm.joint(FORMULA, make())
    estimate, error = fit.coefficients.iloc[0][["estimate", "std_error"]]
    assert fit.parameters["name"].str.startswith("ns(").sum() == (knots + 1 if knots else 0)
    assert abs(estimate - 0.5) < 3 * error
    assert fit.converged


def test_a_site_without_the_marker_costs_the_others_nothing():
    subjects, assays = lm.datasets.simulate_tables(400, features=2)
    site = np.resize(list("abcd"), 400)
    cohort = lm.Cohort(subjects.assign(site=site), assays.assign(f0000=assays["f0000"].mask(site[assays["id"]] == "c")))
    fit, row = lm.joint("value(f0000) + site", cohort), lm.scan("value(feature) + site", cohort, "joint").table.iloc[0]
    assert {"site[b]", "site[d]"} <= set(fit.parameters["name"])
    assert "The samples of f0000 cannot estimate site[c], which its mean goes without." in fit.notes
    assert (row["estimate"], row["chisq"]) == pytest.approx((fit.result.estimate[0], fit.tests["chisq"].item()))


def test_small_strata_stay_out_of_the_mean():
    subjects, assays = lm.datasets.simulate_tables(200, event_rate=0.7)
    fit = lm.joint("value(f0000) + sex + strata(pair)", lm.Cohort(subjects.assign(pair=subjects["id"] // 5), assays))
    assert terms(fit) == "f0000 ~ ns(time) + sex + sex:time + (time | id)"
    assert any("too large, for C(pair) in the mean of f0000" in note for note in fit.notes)


@pytest.mark.parametrize(("markers", "covariance"), [(60, "auto"), (20, "full"), (8, "auto")])
def test_the_default_keeps_a_large_model_within_the_limits(markers, covariance):
    cohort = lm.simulate(2000, features=markers)
    formula = read_formula("value(feature) + ns(age, 30) + ns(bmi, 30) + sex", cohort).with_features(cohort.features)
    study = Study(formula, cohort, JointOptions(covariance=covariance))
    variances = markers + (markers * (2 * markers + 1) if markers <= 20 else 3 * markers + 8 * markers)
    assert 6 * markers <= sum(len(each.fixed) for each in study.trajectories) <= 1200 - variances


def test_a_sparse_feature_of_a_scan_gets_the_mean_of_its_single_fit():
    subjects, assays = lm.datasets.simulate_tables(500, features=3)
    assays["f0001"] = assays["f0001"].mask(assays["time"] > 1.5)
    assays["f0002"] = assays["f0002"].mask(assays.index % 5 == 0)
    cohort = lm.Cohort(subjects, assays)
    fits = [lm.joint(f"value({name}) + age", cohort) for name in cohort.features]
    table = lm.scan("value(feature) + age", cohort, "joint").table
    assert ["ns(" in printed(fit) for fit in fits] == [True, False, True]
    np.testing.assert_allclose(table["estimate"], [fit.result.estimate[0] for fit in fits], atol=1e-4)
    np.testing.assert_allclose(table["chisq"], [fit.tests["chisq"].item() for fit in fits], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "design",
    [
        MIXED,
        MIXED | {"time_scale": "age"},
        {"scale": "skewed", "time_scale": "age"},
        {"scale": "counts", "variant": 2},
        {"floored": 0.3, "visit_spacing": 4, "attendance": 0.3},
    ],
)
def test_null_features_that_misbehave_get_uniform_p_values(design):
    cohort = lm.simulate(1500, features=60, alpha=0, event_rate=0.3, **design)
    table = lm.scan("value(feature) + sex + bmi" + " + age" * ("time_scale" not in design), cohort, "joint").table
    assert (table["status"] == "ok").all()
    assert stats.kstest(table["p_value"], "uniform").pvalue > 0.01
    assert table["p_value"].min() > 1e-4


def test_a_straight_line_would_fail_that_test():
    cohort = lm.simulate(1500, features=20, alpha=0, event_rate=0.3, **MIXED)
    table = lm.scan("value(feature) + sex + bmi + age", cohort, "joint", markers="feature ~ time + (time | id)").table
    assert (table["p_value"] < 0.05).mean() > 0.3


@pytest.mark.parametrize("time_scale", ["follow-up", "age"])
def test_an_association_is_recovered_beside_a_bend_and_confounders(time_scale):
    cohort = lm.simulate(8000, lag=0, bend=0.8, confounding=1, outliers=0.02, time_scale=time_scale, event_rate=0.4)
    assert lm.joint(cohort.truth.formula, cohort).result.estimate[0] == pytest.approx(0.5, abs=0.03)


def test_default_errors_lie_between_the_model_s_and_the_sandwich():
    cohort = lm.datasets.pbcseq()
    fits = [lm.joint("value(albumin) + age", cohort, robust=robust) for robust in (False, None, True)]
    model, default, sandwich = (fit.coefficients["std_error"].iloc[0] for fit in fits)
    assert 1.1 * model < default < sandwich
    assert fits[1].tests["chisq"].item() == pytest.approx(fits[0].tests["chisq"].item() * (model / default) ** 2)


def test_default_errors_are_never_below_the_model_s():
    cohort = lm.simulate(400, features=6, scale="skewed")
    model, default, sandwich = (
        lm.scan("value(feature)", cohort, "joint", robust=each).table for each in (False, None, True)
    )
    assert (sandwich["std_error"] < model["std_error"]).any()
    assert (default["std_error"] >= model["std_error"]).all()


def test_a_profile_chooses_each_subject_s_own_curve_when_markers_swing():
    cohort = lm.simulate(1000, lag=1.5, alpha=0.8, serial_sd=0.8, slope_spread=0, seed=2)
    fit = lm.joint("value(f0000) + age + sex", cohort)
    profile = fit.lag_profile([0, 1, 2, 3])
    assert re.search(r"\+ \(ns\(time, .*\) \| id\)$", profile.markers[0])
    assert "their own spline" in " ".join(profile.notes)
    assert profile.interval[0] < 1.5 < profile.interval[1]
    assert profile.p_value < 0.01
    assert not profile.descriptive
    at_best = lm.joint(profile.formula, cohort, markers=profile.markers)
    assert at_best.loglik == pytest.approx(profile.curve["loglik"].max(), abs=0.1)


def test_a_profile_keeps_a_line_that_is_true_and_a_model_that_is_stated():
    straight = lm.joint("value(f0000)", lm.simulate(500, bend=1))
    stated = lm.joint("value(f0000)", lm.simulate(500, serial_sd=1), markers=brute.lines("f0000"))
    for fit in (straight, stated):
        assert fit.lag_profile([0, 1, 2]).markers == fit.result.markers
