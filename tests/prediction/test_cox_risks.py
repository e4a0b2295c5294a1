"""Cox and landmark predictions against sums written out by hand, and against R's survival."""

import numpy as np
import pandas as pd
import pytest

import lagmark as lm
from lagmark.models.cox import forecast
from lagmark.models.cox.forecast_hazard import pooled
from lagmark.models.cox.model import Baseline

SAMPLED, VALUES = np.array([0.0, 1.0, 2.5]), np.array([100.0, 102.0, 101.0])


def newcomer():
    """The sample at 4 comes after every landmark here."""
    assays = pd.DataFrame({"id": 1, "time": [*SAMPLED, 4.0], "m": [*VALUES, 150.0]})
    return lm.Cohort(pd.DataFrame({"id": [1], "age": [55.0]}), assays, exit=None)


def held(t, lag=0.0):
    return VALUES[np.maximum(np.searchsorted(SAMPLED + lag, t) - 1, 0)]


def integral(t):
    return np.clip(t[:, None] - SAMPLED, 0, np.diff(SAMPLED, append=np.inf)) @ VALUES


@pytest.fixture
def shifted(tables):
    subjects, assays = tables
    return lm.Cohort(subjects, assays.assign(m=100 + np.log(assays["bili"])))


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("m", lambda t: [held(t)]),
        ("value(m, expires=2)", lambda t: [held(t)]),
        ("value(m, lag=2)", lambda t: [held(t, 2)]),
        ("value(m, lag=4, early='zero')", lambda t: [held(t, 4) * (t > 4)]),
        ("m + slope(m)", lambda t: [held(t), np.full(len(t), -1 / 1.5)]),
        ("change(m)", lambda t: [held(t) - 100]),
        ("area(m)", lambda t: [integral(t)]),
        ("average(m, window=2)", lambda t: [(integral(t) - integral(t - 2)) / 2]),
        ("weighted(m, window=2, df=1)", lambda t: [integral(t) - integral(t - 2)]),
        ("m + m:log(time)", lambda t: [held(t), held(t) * np.log(t)]),
        ("m + m:I(time > 5)", lambda t: [held(t), held(t) * (t > 5)]),
    ],
)
@pytest.mark.usefixtures("unpooled")
def test_every_link_sums_the_baseline_along_the_held_path(terms, columns, shifted):
    fit = lm.cox(f"{terms} + age", shifted)
    found, baseline = fit.predict(newcomer(), 3, [1, 4]), fit.model.baseline
    for row in found.itertuples():
        jumps = baseline.take(np.flatnonzero((baseline.time > 3) & (baseline.time <= row.horizon)))
        x = np.column_stack([*columns(jumps.time), np.full(len(jumps.time), 55.0)])
        hazard, error = (part[-1] for part in jumps.cumulate(fit.result.estimate, fit.result.vcov, x))
        assert row.risk == pytest.approx(1 - np.exp(-hazard), rel=1e-9)
        assert row.risk_low == pytest.approx(1 - np.exp(-hazard * np.exp(-1.959964 * error / hazard)), rel=1e-6)


def test_an_expired_value_gives_no_prediction(shifted):
    found = lm.cox("value(m, expires=1)", shifted).predict(newcomer(), [3.4, 3.6], 1)
    assert found["risk"].isna().tolist() == [False, True]


def test_the_window_is_open_at_the_landmark_and_closed_at_the_horizon():
    subjects = pd.DataFrame({"id": range(6), "exit": [0.1, 0.3, 0.3, 0.5, 0.6, 0.7], "event": [1, 1, 0, 1, 0, 0]})
    cohort = lm.Cohort(subjects.assign(x=[0, 1, 0, 0, 1, 0]), pd.DataFrame({"id": [0], "time": [0.0], "m": [1.0]}))
    fit = lm.cox("x", cohort, init=[0], max_iter=0)
    assert fit.predict(cohort, 0.1, 0.3 - 0.1)["risk"][5] == pytest.approx(1 - np.exp(-1 / 5))
    assert fit.predict(cohort, 0.7 - 0.4, 0.2)["risk"][5] == pytest.approx(1 - np.exp(-1 / 3))


def test_a_ready_made_table_predicts_as_its_cohort_does(pbc):
    table = lm.cox("Surv(start, stop, event) ~ log(bili) + age", pbc.start_stop(["bili"]), id="id")
    pd.testing.assert_frame_equal(table.predict(pbc, 2, 3), lm.cox("log(bili) + age", pbc).predict(pbc, 2, 3))
    assert table.accuracy(pbc, 2, 3).validation == "not known to be new data"
    with pytest.raises(lm.LagmarkError, match="holds no cohort"):
        table.accuracy(landmark=2, within=3)


@pytest.mark.usefixtures("unpooled")
def test_the_landmark_model_matches_r(reference, pbc):
    stored, fit = reference["landmark"], lm.landmark_cox("log(bili) + age + strata(trt)", pbc, landmark=3, within=5)
    np.testing.assert_allclose(fit.coefficients[["estimate", "std_error"]].T, [stored["estimate"], stored["std_error"]])
    found = fit.predict(pbc, within=[2, 5])
    found = found.loc[found["id"].isin(stored["id"]), ["risk", "risk_low", "risk_high"]]
    np.testing.assert_allclose(found.T, [stored["risk"], stored["low"], stored["high"]], rtol=1e-6)


@pytest.mark.usefixtures("unpooled")
def test_competing_risks_match_r(reference, two_causes):
    stored, fit = reference["landmark"], lm.landmark_cox("log(bili) + age", two_causes, landmark=3, ties="breslow")
    found = fit.predict(two_causes, within=[2, 5])
    for cause, rows in found[found["id"].isin(stored["id"])].groupby("cause"):
        np.testing.assert_allclose(rows["risk"], stored[cause], rtol=1e-6)


@pytest.mark.usefixtures("unpooled")
def test_competing_intervals_match_finite_differences(two_causes):
    fit = lm.cox("log(bili) + age", two_causes)
    beta, baseline, x = fit.result.estimate, fit.model.baseline, np.array([np.log(1.9), two_causes.subjects["age"][1]])
    jumps = baseline.take(np.flatnonzero((baseline.time > 2.2) & (baseline.time <= 8)))
    rows, place = np.kron(np.eye(2), x)[jumps.group], np.unique(jumps.time, return_inverse=True)[1]

    def risk(change):
        hazard = np.zeros((place.max() + 1, 2))
        hazard[place, jumps.group] = np.exp(rows @ beta + jumps.log_jump + change)
        events = -np.diff(np.exp(-np.append(0, hazard.sum(axis=1).cumsum())))
        return events @ (hazard / hazard.sum(axis=1, keepdims=True))

    slopes = np.array([(risk(step) - risk(-step)) / 2e-5 for step in 1e-5 * np.eye(len(place))]).T
    in_beta = slopes @ (rows - jumps.mean)
    error = np.sqrt(slopes**2 @ jumps.relative_variance + np.diag(in_beta @ fit.result.vcov @ in_beta.T))
    hazard, found = -np.log1p(-risk(0)), fit.predict(two_causes, 2.2, 5.8).query("id == 2")
    np.testing.assert_allclose(found["risk"], risk(0))
    high = 1 - np.exp(-hazard * np.exp(1.959964 * error / (1 - risk(0)) / hazard))
    np.testing.assert_allclose(found["risk_high"], high, rtol=1e-6)


@pytest.mark.usefixtures("unpooled")
def test_sharing_causes_out_at_fewer_times_changes_nothing_that_matters(monkeypatch):
    cohort = lm.simulate(8_000, competing_alpha=0.2)
    fit, few = lm.cox("f0000 + age", cohort), cohort.take(np.arange(30))
    thinned = fit.predict(few, 1, 8)
    monkeypatch.setattr(forecast, "_MOST_SHARINGS", 10**9)
    assert 0 < np.abs(thinned["risk"] - fit.predict(few, 1, 8)["risk"]).max() < 1e-4


def test_pooled_jumps_survive_any_range():
    rng = np.random.default_rng(1)
    log_jump, zeros = rng.normal(size=50) - 60 * np.arange(50), np.zeros(50, dtype=int)
    baseline = Baseline(np.arange(50.0), zeros, log_jump, rng.random(50), rng.normal(size=(50, 2)))
    first = rng.integers(0, 50, 200)
    count = rng.integers(1, 51 - first)
    for start, size, *found in zip(first, count, *pooled(baseline, first, count), strict=True):
        run = baseline.take(slice(start, start + size))
        total = np.logaddexp.reduce(run.log_jump)
        share = np.exp(run.log_jump - total)
        np.testing.assert_allclose(np.hstack(found), [total, share**2 @ run.relative_variance, *share @ run.mean])


def test_a_landmark_model_freezes_lags_and_histories(pbc):
    fit = lm.landmark_cox("value(log(bili), lag=1) + average(albumin) + age", pbc, landmark=2, within=4)
    lagged = pbc.start_stop(["bili"], lag=1).query("start <= 2 < stop").set_index("id")
    steps = pbc.start_stop(["albumin"]).query("start < 2")
    mean = (steps["albumin"] * (steps["stop"].clip(upper=2) - steps["start"])).groupby(steps["id"]).sum() / 2
    people = pbc.subjects.set_index("id").query("exit > 2")
    table = people.assign(bili=lagged["bili"], mean=mean, stop=people["exit"].clip(upper=6))
    plain = lm.cox(
        "Surv(stop, ended) ~ log(bili) + mean + age", table.assign(ended=table["event"] * (table["exit"] <= 6))
    )
    np.testing.assert_allclose(fit.coefficients["estimate"], plain.coefficients["estimate"], rtol=1e-7)
    left_out = fit.left_out.groupby("what")["count"].sum()
    assert (fit.n_subjects + left_out["subjects"], fit.n_events + left_out["events"]) == (312, 140)


def test_a_landmark_model_knows_its_landmark(pbc):
    fit = lm.landmark_cox("log(bili)", pbc, landmark="24mo", within=3)
    assert "past the model's follow-up, which ends at 5" in fit.predict(pbc, 2, 4)["note"][1]
    with pytest.raises(lm.LagmarkError, match="fitted at the landmark 2"):
        fit.predict(pbc, 3, 1)
    with pytest.raises(lm.LagmarkError, match="Nobody is at risk"):
        lm.landmark_cox("log(bili)", pbc, landmark=365)
    with pytest.raises(lm.LagmarkError, match="one landmark"):
        lm.landmark_cox("log(bili)", pbc, landmark=[1, 2])


def test_cox_says_that_it_holds_the_last_value(pbc):
    fit = lm.cox("log(bili) + age", pbc)
    assert any("held at its last value" in note for note in fit.prediction_notes)
    assert fit.forecast(pbc, 2.2, [0, 5]).query("id == 2")["value"].tolist() == pytest.approx([np.log(1.9)] * 2)
