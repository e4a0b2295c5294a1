"""Attempts to recover people from the files that are meant to be shared."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest

import lagmark as lm
from lagmark import disclosure
from lagmark.models.cox.forecast import CoxForecaster
from lagmark.report.page import Picture


def study(size=400, **options):
    """No two share a time or a value. One subject lacks a covariate, and two sites have few subjects."""
    subjects, assays = lm.datasets.simulate_tables(size, alpha=0.5, seed=5, **options)
    rng = np.random.default_rng(0)
    subjects["exit"] *= rng.uniform(0.99, 1, size)
    subjects[["age", "bmi"]] += rng.random((size, 2))
    assays["f0000"] += rng.random(len(assays)) / 100
    events = subjects.index[subjects["event"] == 1]
    subjects["site"] = np.select(
        [subjects.index == events[0], subjects.index.isin(events[1:4])], ["one", "few"], "many"
    )
    subjects.loc[events[4], "bmi"] = np.nan
    return subjects, assays[assays["time"] < assays["id"].map(subjects.set_index("id")["exit"])]


def numbers_in(text):
    return np.array(re.findall(r"-?\d+\.\d+(?:e-?\d+)?", text), dtype=float)


def found_among(secrets, numbers, rtol=1e-7):
    secrets = np.asarray(secrets, dtype=float)
    return np.isclose(secrets[secrets != 0, None], numbers, rtol=rtol, atol=0).any(axis=1)


def differenced(path):
    """Each jump is 1 / Σ exp(β′x) and its mean is Σ x exp(β′x) over that sum, so two in a row give whoever left."""
    model, found = json.loads(path.read_text())["content"]["model"], []
    for part in (model["baseline"], model["periods"]):
        if part["time"]:
            total = np.exp(-np.array(part["log_jump"])) / np.array(part["relative_variance"])
            found.append(np.diff(total[:, None] * part["mean"], axis=0) / np.diff(total)[:, None])
    return np.concatenate(found)


@pytest.mark.parametrize("size", [400, 20_000])
def test_differences_of_the_baseline_give_nobody_s_covariates(size, tmp_path, monkeypatch):
    subjects, assays = study(size)
    people = subjects.query("event == 1")[["age", "bmi"]].dropna().to_numpy()[:500]

    def recovered():
        guesses = differenced(lm.cox("age + bmi", lm.Cohort(subjects, assays)).save(tmp_path / "model"))
        return (np.abs(people[:, None] - guesses).max(axis=2).min(axis=1) < 1e-3).mean()

    assert recovered() == 0
    monkeypatch.setattr(CoxForecaster, "of", lambda fitted: CoxForecaster.exact(fitted.model))
    assert recovered() > 0.2


FITS = {
    "strata": lambda cohort: lm.cox("f0000 + age + bmi + strata(site)", cohort),
    "splines": lambda cohort: lm.cox("ns(age, 2) + bs(bmi, 4) + ns(f0000, 2) + f0000:ns(time, 2)", cohort),
    "smooth": lambda cohort: lm.cox("area(f0000) + age + age:log(time) + bmi", cohort),
    "landmark": lambda cohort: lm.landmark_cox("f0000 + ns(age, 2) + bmi", cohort, 1),
    "table": lambda cohort: lm.cox("Surv(start, stop, event) ~ ns(age, 2) + f0000:time", cohort.start_stop(), id="id"),
}


@pytest.mark.parametrize("make", FITS.values(), ids=FITS)
def test_no_number_in_a_model_is_somebody_s_and_no_prediction_steps_at_their_event(make, tmp_path):
    subjects, assays = study()
    cohort = lm.Cohort(subjects, assays)
    fit = make(cohort)
    path = fit.save(tmp_path / "model")
    secrets = [*subjects["exit"], *subjects["age"], *subjects["bmi"], *assays["f0000"]]
    assert not found_among(secrets, numbers_in(path.read_text())).any()
    assert f"{subjects['exit'].max():g}" not in path.read_text()

    loaded, times = lm.load(path), subjects.query("event == 1 and exit > 1.1")["exit"].to_numpy() - 1
    each_site = cohort.take(subjects.dropna().groupby("site").head(1).index.to_numpy())
    before, after = (loaded.predict(each_site, 1, times + shift)["risk"] for shift in (-1e-7, 1e-7))
    assert (after - before).max() < 1e-5
    pd.testing.assert_frame_equal(loaded.predict(cohort, 1, [1, 3]), fit.predict(cohort, 1, [1, 3]), check_exact=True)
    pd.testing.assert_frame_equal(loaded.coefficients, fit.coefficients)


@pytest.mark.parametrize("per_year", [1, 4, 12, 365, 10**9])
def test_every_period_and_jump_has_ten_events(per_year, tmp_path):
    subjects, assays = study()
    subjects["exit"] = np.ceil(subjects["exit"] * per_year) / per_year
    model = json.loads(lm.cox("age", lm.Cohort(subjects, assays)).save(tmp_path / "m").read_text())["content"]["model"]
    times, jumps = subjects.query("event == 1")["exit"], model["baseline"]["time"]
    assert all(np.isclose(times, time).sum() >= 10 for time in jumps)
    for start, stop in zip(model["periods"]["start"], model["periods"]["time"], strict=True):
        assert times[~times.isin(jumps)].between(start, stop, "right").sum() >= 10


def test_a_stratum_of_one_does_not_hold_that_person_s_covariates(tmp_path):
    subjects, assays = study()
    alone = subjects["site"] == "one"

    def stored(age):
        fit = lm.cox("age + strata(site)", lm.Cohort(subjects.assign(age=subjects["age"].mask(alone, age)), assays))
        periods = pd.DataFrame(json.loads(fit.save(tmp_path / "m").read_text())["content"]["model"]["periods"])
        return np.exp(periods["log_jump"][periods["group"] == fit.model.strata.index("site=one")]).sum()

    assert stored(40.0) == pytest.approx(stored(70.0), rel=0.02)


def test_a_model_of_too_few_events_predicts_but_is_not_saved(tmp_path):
    subjects, assays = study()
    cohort = lm.Cohort(subjects.assign(event=subjects["event"] * (subjects["event"].cumsum() < 10)), assays)
    assert lm.cox("age", cohort).predict(cohort, 0, 9)["risk"].gt(0).all()
    with pytest.raises(lm.LagmarkError, match="fewer than 10 events"):
        lm.cox("age", cohort).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("delayed", [False, True])
@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("ns(age, 2)", {}),
        ("strata(site)", {"baseline_hazard": "piecewise"}),
        ("strata(site)", {"baseline_hazard": "weibull"}),
        ("value(f0000):ns(time, 2)", {"knots": [3, 6]}),
        ("age", {"markers": "f0000 ~ ns(time, 3) + ns(age, 2) + (time | id)"}),
    ],
)
def test_a_joint_model_holds_nobody_s_time_or_value(terms, options, delayed, tmp_path):
    subjects, assays = study()
    subjects["entry"] = delayed * (0.5 + np.random.default_rng(1).random(len(subjects)))
    subjects["exit"] += subjects["entry"]
    later = assays["time"] * np.random.default_rng(2).uniform(0.99, 1, len(assays))
    assays = assays.assign(time=later + subjects["entry"].to_numpy()[assays["id"]])
    fit = lm.joint(f"value(f0000) + {terms}", lm.Cohort(subjects, assays, entry="entry"), **options)
    secrets = [*subjects["age"], *subjects["entry"], *subjects["exit"], *assays["f0000"], *assays["time"]]
    assert not found_among(secrets, numbers_in(fit.save(tmp_path / "model").read_text()), rtol=1e-10).any()


@pytest.mark.parametrize("estimator", [lm.cox, lm.joint, lambda *given: lm.landmark_cox(*given, landmark=1)])
def test_a_report_shows_no_one_s_time(estimator, tmp_path, monkeypatch):
    subjects, assays = study()
    figures = []
    monkeypatch.setattr(Picture, "data_url", lambda picture: figures.append(picture.figure))
    fit = estimator("value(f0000, lag=1) + bmi + age + age:cut(time, [3]) + strata(sex)", lm.Cohort(subjects, assays))
    text = html.unescape(fit.report(tmp_path / "report.html").read_text(encoding="utf-8"))
    left_out = subjects.loc[subjects["bmi"].isna(), "exit"].item() - ("Landmark" in fit.result.conventions)
    assert f"{left_out:.3f}" in fit.summary() or fit.result.estimator == "joint"
    assert f"{left_out:.3f} of person-time" not in text
    axes = [axis for figure in figures for axis in figure.axes]
    drawn = np.concatenate([np.asarray(line.get_xdata(), dtype=float) for axis in axes for line in axis.lines])
    assert not found_among(subjects["exit"], drawn, rtol=1e-9).any()
    for axis in axes:
        if axis.get_ylabel() == "Share free of any event":
            own = subjects[subjects["sex"] == int(axis.get_title()[-1])].dropna()
            assert -np.diff(axis.lines[0].get_ydata()).max() >= 10 / len(own) - 1e-12
        if axis.get_ylabel().startswith("Events"):
            bars = [patch.get_data() for patch in axis.patches]
            assert min((bar.values * np.diff(bar.edges)).min() for bar in bars) > 9.99


def test_a_checkpoint_holds_no_one_s_values_even_in_its_notes(tmp_path):
    subjects, assays = study()
    assays = assays.assign(narrow=assays["f0000"] / 1000, flat=assays["f0000"] * 0 + 1.234567)
    hits = lm.scan("ns(feature, knots=[0.5]) + age", lm.Cohort(subjects, assays), checkpoint=tmp_path)
    assert "must lie between" in " ".join(hits.table["note"])
    numbers = numbers_in(" ".join(path.read_text() for path in tmp_path.iterdir()))
    assert not found_among([*subjects["exit"], *assays["narrow"], 1.234567], numbers, rtol=1e-5).any()


@pytest.mark.parametrize("seed", range(20))
def test_stand_ins_enclose_the_values_and_equal_none_that_is_rare(seed):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(rng.normal(0, 5), rng.uniform(0.01, 2), rng.integers(1, 300)) * rng.choice([-1, 1])
    for low, high in (disclosure.round_range(values), disclosure.blurred_range(values)):
        assert low < values.min() <= values.max() < high
    assert disclosure.round_range(np.append(np.abs(values), np.zeros(50)))[0] == 0
