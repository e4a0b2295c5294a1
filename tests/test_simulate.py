"""The simulator against numerical integration and the moments of its stated design."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import lagmark as lm
from lagmark.datasets import simulate_tables
from lagmark.datasets.simulate_design import Design
from lagmark.datasets.simulate_events import Hazard

CURVE = np.polynomial.Polynomial([0.7, 0.3, -0.02])


def mean_of_curve(start, stop):
    return integrate.quad(CURVE, start, stop)[0] / (stop - start) if stop > start else CURVE(0)


def humped(t, reach=3):
    return integrate.quad(lambda u: 6 * u * (3 - u) / 27 * CURVE(max(t - u, 0)), 0, reach, points=[min(t, 3)])[0]


LINKS = [
    ({"lag": 1.2}, lambda t: CURVE(max(t - 1.2, 0))),
    ({"lag": 1.2, "early": "zero"}, lambda t: CURVE(t - 1.2) * (t >= 1.2)),
    ({"link": "slope", "lag": 1.2}, lambda t: CURVE.deriv()(max(t - 1.2, 0))),
    ({"link": "area"}, lambda t: t * mean_of_curve(0, t)),
    ({"link": "area", "lag": 1.2, "window": 3}, lambda t: integrate.quad(CURVE, max(t - 4.2, 0), max(t - 1.2, 0))[0]),
    ({"link": "average", "window": 3}, lambda t: mean_of_curve(max(t - 3, 0), t)),
    ({"link": "weighted", "window": 3, "weights": "humped"}, humped),
    ({"link": "weighted", "window": 3, "weights": "humped", "early": "zero"}, lambda t: humped(t, min(t, 3))),
]


@pytest.mark.parametrize(("options", "link"), LINKS)
def test_event_times_invert_the_cumulative_hazard(options, link):
    times = np.array([0.01, 0.7, 1.21, 3.3, 9.9])

    def cumulative(time):
        def hazard(t):
            return 1.3 * t**0.3 * np.exp(-2 + 0.5 * link(t))

        return integrate.quad(hazard, 0, time, points=[kink for kink in (1.2, 3, 4.2) if kink < time])[0]

    exact = np.array([cumulative(time) for time in (*times, 10.5)])
    hazard = Hazard.of(Design(**options), np.full(6, -2.0), np.array([0.5]), np.tile(CURVE.coef, (1, 6, 1)))
    np.testing.assert_allclose(hazard.invert(exact), [*times, np.inf], rtol=1e-6)


def test_default_design():
    subjects, assays = simulate_tables(20_000, features=2)
    assert list(subjects) == ["id", "exit", "event", "age", "sex", "bmi"]
    assert list(assays) == ["id", "time", "f0000", "f0001"]
    assert len(assays) / len(subjects) == pytest.approx(5.8, abs=0.1)
    assert (assays.time < subjects.exit.to_numpy()[assays.id]).all()
    first = assays[assays.time == 0]
    assert first.f0000.var() == pytest.approx(1.25, abs=0.04)
    assert np.corrcoef(first.f0000, subjects.event)[0, 1] > 0.1
    assert abs(np.corrcoef(first.f0001, subjects.event)[0, 1]) < 0.025


def test_a_seed_fixes_the_cohort_whatever_the_number_of_features():
    few, many = simulate_tables(50, 2, seed=4), simulate_tables(50, 5, seed=4)
    pd.testing.assert_frame_equal(few[0], many[0])
    pd.testing.assert_frame_equal(few[1], many[1].iloc[:, :4])
    assert not few[0].equals(simulate_tables(50, 2, seed=5)[0])


@pytest.mark.parametrize("max_entry", [0, 4])
def test_events_of_each_cause_equal_the_true_cumulative_hazard(max_entry):
    cohort = lm.simulate(20_000, alpha=[0.6, -0.3], lag=[1, 0], competing_alpha=[0, 0.4], max_entry=max_entry)
    truth, people = cohort.truth, cohort.subjects
    width = (cohort.exit - cohort.entry)[:, None] / 100
    t = cohort.entry[:, None] + width * (np.arange(100) + 0.5)
    first, second = (
        c[:, :1] + c[:, 1:] * s for c, s in zip(truth.trajectories, (np.maximum(t - 1, 0), t), strict=True)
    )
    offset = (-4 + 0.04 * (people.age - 58) + 0.3 * people.sex + 0.02 * (people.bmi - 27)).to_numpy()[:, None]
    for cause, effect in ((1, 0.6 * first - 0.3 * second), (2, 0.4 * second)):
        expected = (1.3 * t**0.3 * np.exp(offset + effect) * width).sum(axis=1)
        for group in (first[:, 0] > 0, first[:, 0] <= 0):
            surplus = np.sum(cohort.cause[group] == cause) - expected[group].sum()
            assert abs(surplus) < 3.5 * np.sqrt(expected[group].sum())
    assert cohort.causes == ("event", "competing")
    assert truth.formula == "value(f0000, lag=1) + value(f0001) + age + sex + bmi"


def test_delayed_entry_selects_survivors_and_samples_from_entry():
    cohort = lm.simulate(5000, alpha=1.5, max_entry=8, event_rate=0.7)
    assert cohort.n_subjects == 5000
    assert (cohort.samples.time >= cohort.entry[cohort.samples.subject]).all()
    assert cohort.truth.trajectories[0, cohort.entry > 4, 0].mean() < -0.3


def test_correlated_markers():
    trajectories = lm.simulate(10_000, alpha=[0.5, 0], correlation=0.6).truth.trajectories
    assert np.corrcoef(trajectories[:, :, 1])[0, 1] == pytest.approx(0.6, abs=0.03)


def test_event_rate_ties_and_missing_cells():
    subjects, assays = simulate_tables(20_000, event_rate=0.05, exit_step=0.5, missing=0.2)
    assert subjects.event.mean() == pytest.approx(0.05, abs=0.006)
    assert set(subjects.exit) == set(np.arange(1, 21) / 2)
    assert assays.f0000.isna().mean() == pytest.approx(0.2, abs=0.01)


def test_heavy_tailed_noise_keeps_its_standard_deviation():
    cohort = lm.simulate(20_000, noise_sd=2, noise_df=6, trajectory="quadratic")
    coefficients = cohort.truth.trajectories[0][cohort.samples.subject]
    latent = (coefficients * cohort.samples.time[:, None] ** np.arange(3)).sum(axis=1)
    noise = cohort.assay_column("f0000") - latent
    assert noise.std() == pytest.approx(2, abs=0.04)
    assert noise.kurt() > 1.5


def test_visits():
    def counts(cohort):
        return np.bincount(cohort.samples.subject)

    assert counts(lm.simulate(300, visit_spacing=0.25, attendance=1)).max() == 40
    assert counts(lm.simulate(300, max_visits=2)).max() == 2
    cohort = lm.simulate(3000, alpha=0, informative_visits=1.5)
    assert np.corrcoef(counts(cohort), cohort.truth.trajectories[0, :, 0])[0, 1] > 0.25


def test_the_true_weight_curve_integrates_to_alpha():
    truth = lm.simulate(10, link="weighted", window=2, alpha=0.8).truth
    assert integrate.quad(truth.weight_curve, 0, 2)[0] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subjects": 0}, "subjects=0"),
        ({"subjects": 10**9}, "limits"),
        ({"lag": -1}, "lag=-1"),
        ({"alpha": float("nan")}, "alpha=nan"),
        ({"alpha": [1, 2], "features": 1}, "2 or more"),
        ({"alpha": [1, 2], "lag": [1, 2, 3]}, "3 values"),
        ({"link": "valeu"}, "Did you mean 'value'"),
        ({"link": "weighted"}, "needs window"),
        ({"window": 2}, "takes no window"),
        ({"link": "slope", "bend": 1}, "takes no bend"),
        ({"time_scale": "age", "max_entry": 2}, "takes no max_entry"),
        ({"serial_time": 5}, "serial_sd="),
        ({"noise": 1}, "Did you mean 'noise_"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(lm.LagmarkError, match=message):
        lm.simulate(**options)


@pytest.mark.parametrize("options", [{"lag": 1.5}, {"lag": 1.5, "early": "zero"}, {"lag": 0, "time_scale": "age"}])
def test_events_follow_a_marker_that_bends_and_swings(options):
    cohort = lm.simulate(6000, alpha=0.8, bend=1, serial_sd=0.8, event_rate=0.4, **options)
    people, lag, t = cohort.subjects, options["lag"], (np.arange(500) + 0.5) / 50
    marker = cohort.truth.latent(np.maximum(t - lag, 0))[0] * ("early" not in options or t >= lag)
    offset = (cohort.truth.log_rate + 0.04 * (people.age - 58) + 0.3 * people.sex + 0.02 * (people.bmi - 27)).to_numpy()
    baseline = np.exp(0.04 * t) if "time_scale" in options else 1.3 * t**0.3
    followed = (cohort.exit - cohort.entry)[:, None]
    expected = baseline * np.exp(offset[:, None] + 0.8 * marker) / 50 * (t < followed)
    events = (np.abs(t - followed) <= 0.01) * cohort.cause[:, None]
    swing = marker - cohort.truth.trajectories[0] @ np.maximum(t - lag, 0) ** np.arange(2)[:, None]
    for cells in (swing > 0.5, swing <= 0.5, np.broadcast_to(t < 1, swing.shape)):
        assert abs(events[cells].sum() - expected[cells].sum()) < 3.5 * np.sqrt(expected[cells].sum())


def test_swings_a_bend_confounding_and_a_variant_have_their_stated_sizes():
    cohort = lm.simulate(20_000, bend=0.8, serial_sd=0.7, serial_time=3, slope_spread=0, confounding=2, variant=4)
    lines, (start, later) = cohort.truth.trajectories[0], cohort.truth.latent([0, 3])[0].T
    swings = start - lines[:, 0], later - lines @ [1, 3]
    assert (swings[0].mean(), swings[0].std()) == pytest.approx((0.8, 0.7), abs=0.02)
    assert np.corrcoef(swings)[0, 1] == pytest.approx(np.exp(-1), abs=0.02)
    people = cohort.subjects
    np.testing.assert_allclose(lines[:, 1], 0.1 + 0.016 * (people.age - 58), atol=1e-12)
    level = lines[:, 0] - 0.1 * (people.age - 58) - people.sex - 0.1 * (people.bmi - 27)
    assert (level.mean(), level.var()) == pytest.approx((0.3 * 4, 1 + 0.21 * 16), rel=0.04)


def test_what_the_laboratory_reports():
    def results(**options):
        return simulate_tables(3000, alpha=0, **options)[1]["f0000"]

    plain = results()
    np.testing.assert_allclose(results(scale="skewed"), np.exp(plain / 2), rtol=1e-2)
    np.testing.assert_allclose(results(floored=0.3), plain.clip(lower=plain.quantile(0.3)), atol=1e-4)
    counts = np.expm1(results(scale="counts"))
    np.testing.assert_allclose(counts, counts.round(), rtol=1e-3, atol=1e-3)
    assert (results(outliers=0.1) != plain).mean() == pytest.approx(0.1, abs=0.01)
