"""The default model conditional on entry, against brute force: its likelihood, each subject's origin, and its risks."""

import numpy as np
import pandas as pd
import pytest
from joint import brute

import lagmark as lm

KNOTS = [55, 62, 68]
NODES, WEIGHTS = np.polynomial.legendre.leggauss(16)


def mean_between(m, start, stop):
    return m(start[:, None] + (stop - start)[:, None] * (NODES + 1) / 2) @ WEIGHTS / 2


# Each reads the marker m at times t, for a subject whose origin is o.
LINKS = {
    "value(f0000)": lambda m, t, o: m(t),
    "value(f0000, lag=1.5)": lambda m, t, o: m(np.maximum(t - 1.5, o)),
    "value(f0000, lag=1.5, early='zero')": lambda m, t, o: m(t - 1.5) * (t >= o + 1.5),
    "slope(f0000)": lambda m, t, o: (m(t + 1e-5) - m(t - 1e-5)) / 2e-5,
    "baseline(f0000)": lambda m, t, o: m(o + 0 * t),
    "change(f0000)": lambda m, t, o: m(t) - m(o + 0 * t),
    "area(f0000)": lambda m, t, o: (t - o) * mean_between(m, o + 0 * t, t),
    "average(f0000, window=1.5)": lambda m, t, o: mean_between(m, np.maximum(t - 1.5, o), t),
    "weighted(f0000, window=1.5, df=1, early='zero')": lambda m, t, o: (
        np.minimum(t - o, 1.5) * mean_between(m, np.maximum(t - 1.5, o), t)
    ),
}


@pytest.fixture(scope="module")
def tables():
    """On the age scale. Every third subject was first sampled a year before entry."""
    subjects, assays = lm.datasets.simulate_tables(140, seed=4, time_scale="age", bend=1, confounding=1, event_rate=0.6)
    subjects["entry"] += (subjects["id"] % 3 == 0) & (subjects["exit"] > subjects["entry"] + 1.5)
    return subjects, assays


@pytest.fixture(scope="module")
def cohort(tables):
    return lm.Cohort(*tables, entry="entry")


def subject_model(fit, link, i, origin, known_by=np.inf):
    """The log hazard (draws, times), the cumulative hazard to a time, the draws' weights and the samples' density."""
    (alpha, sex), nuisance = fit.coefficients["estimate"], fit.nuisance["estimate"].sum()
    marker, weights, density, knots = brute.default_model(fit, i, known_by)

    def log_hazard(t):
        read = alpha * link(marker, t, origin) + nuisance * link(np.ones_like, t, origin)
        return brute.piecewise(fit, KNOTS)(t) + sex * fit.cohort.subjects["sex"][i] + read

    def cumulative(end):
        t, w = brute.time_rule(fit.cohort.entry[i], end, [*KNOTS, origin + 1.5, *knots, *knots + 1.5], graded=0)
        return np.exp(log_hazard(t)) @ w

    return log_hazard, cumulative, weights, density


@pytest.mark.parametrize(("term", "origin"), [*((term, None) for term in LINKS), ("value(f0000, lag=1.5)", 30)])
def test_the_likelihood_and_the_risks_of_every_link(cohort, term, origin):
    fit = lm.joint(f"{term} + sex", cohort, baseline_hazard="piecewise", knots=KNOTS, origin=origin)
    origins, loglik = cohort.subjects["age"] if origin is None else np.full(cohort.n_subjects, origin), 0.0
    for i in range(cohort.n_subjects):
        log_hazard, cumulative, weights, density = subject_model(fit, LINKS[term], i, origins[i])
        at_event = log_hazard(cohort.exit[[i]])[:, 0] if cohort.cause[i] else 0.0
        loglik += density + np.log(weights @ np.exp(at_event - cumulative(cohort.exit[i])))
    assert fit.converged
    assert fit.loglik == pytest.approx(loglik, abs=0.01)

    entered = np.flatnonzero((cohort.entry > 54) & (cohort.entry < 60))[:6]
    for i, risk in zip(entered, fit.predict(cohort.take(entered), 60, 3)["risk"], strict=True):
        _, cumulative, weights, _ = subject_model(fit, LINKS[term], i, origins[i], known_by=60)
        assert risk == pytest.approx(
            1 - weights @ np.exp(-cumulative(63)) / (weights @ np.exp(-cumulative(60))), rel=1e-3
        )


def test_the_default_tracks_time_since_entry_and_the_age_at_entry(cohort):
    (formula,) = lm.joint("value(f0000) + sex", cohort).result.markers
    assert formula.startswith("f0000 ~ ns(since_entry, ")
    assert "+ ns(time - since_entry, " in formula
    assert formula.endswith("+ sex):since_entry + (since_entry | id)")


@pytest.mark.parametrize("term", ["value(f0000, lag=1)", "area(f0000)", "value(f0000) + value(f0000):log(since_entry)"])
def test_neither_the_zero_of_time_nor_that_of_the_marker_matters(tables, term):
    subjects, assays = tables

    def z(year=0.0, shift=0.0):
        moved = subjects.assign(entry=subjects["entry"] + year, exit=subjects["exit"] + year)
        cohort = lm.Cohort(
            moved, assays.assign(time=assays["time"] + year, f0000=assays["f0000"] + shift), entry="entry"
        )
        return lm.joint(f"{term} + sex", cohort).coefficients["z"]

    np.testing.assert_allclose([z(year=1900), z(shift=1000)], [z(), z()], atol=1e-3)


def test_a_common_entry_is_a_shift_of_time():
    subjects, assays = lm.datasets.simulate_tables(300)
    later = lm.Cohort(
        subjects.assign(entry=7, exit=subjects["exit"] + 7), assays.assign(time=assays["time"] + 7), entry="entry"
    )
    fits = [lm.joint("value(f0000, lag=1) + age", cohort) for cohort in (lm.Cohort(subjects, assays), later)]
    np.testing.assert_allclose(fits[0].coefficients["z"], fits[1].coefficients["z"], atol=1e-3)


def test_since_entry_in_the_hazard_finds_a_fading_healthy_volunteer_effect():
    subjects, assays = lm.datasets.simulate_tables(3000, time_scale="age", event_rate=0.5)
    early = (subjects["exit"] - subjects["entry"] <= 2) & (subjects["id"] % 2 == 0)
    cohort = lm.Cohort(subjects.assign(event=subjects["event"] * ~early), assays, entry="entry")
    row = lm.joint("value(f0000, lag=1) + sex + bmi + (since_entry > 2)", cohort).coefficients.iloc[-1]
    assert abs(row["estimate"] - np.log(2)) < 3 * row["std_error"] < 0.4
    with pytest.raises(lm.LagmarkError, match="`since_entry` serves in a joint model"):
        lm.cox("f0000 + sex:since_entry", cohort)


def test_with_no_early_event_each_subject_s_own_stretch_is_dropped(tables):
    subjects, assays = tables
    subjects = subjects.assign(entry=subjects["age"])
    lag = (subjects["exit"] - subjects["entry"])[subjects["event"] == 1].min() / 2
    fit = lm.joint(f"value(f0000, lag={lag}, early='zero')", lm.Cohort(subjects, assays, entry="entry"))
    assert fit.converged
    assert fit.left_out.query("what == 'person-time'")["count"].item() == pytest.approx(140 * lag)


def test_twenty_markers_still_need_two_dimensions():
    cohort = lm.simulate(600, features=20, time_scale="age")
    fitted = lm.joint("value(feature, lag=1)", cohort, covariance="independent").fitted
    schedule = fitted.problem.schedule
    assert schedule.program(fitted.solution.side.layout, schedule.parts[0]).n_random == 2


def test_new_subjects_without_an_entry_enter_at_their_first_sample(cohort, tables):
    fit, (subjects, assays) = lm.joint("value(f0000, lag=1) + sex", cohort), tables
    subjects = subjects.query("entry == age and 55 < age < 59")
    stated = fit.predict(lm.Cohort(subjects, assays, entry="entry"), 60, 3)
    unstated = fit.predict(lm.Cohort(subjects[["id", "sex"]], assays, exit=None), 60, 3)
    np.testing.assert_allclose(unstated["risk"], stated["risk"], rtol=1e-9)
    assert unstated["note"].str.contains("entering at their first sample").all()


def test_an_entry_after_the_landmark_is_not_known_at_it(cohort):
    fit = lm.joint("value(f0000) + sex", cohort)
    people, assays = (
        pd.DataFrame({"id": [1, 2, 3], "sex": 0, "entry": [60, 61, 70]}),
        pd.DataFrame({"id": [3], "time": 70, "f0000": 9}),
    )
    found = fit.predict(lm.Cohort(people, assays, entry="entry", exit=None), 60, 2)
    np.testing.assert_allclose(found["risk"], found["risk"][0], rtol=1e-9)
    assert found["note"].str.contains("before entry").tolist() == [False, True, True]
