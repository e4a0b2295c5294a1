"""Accuracy against riskRegression, counts by hand, the jackknife and simulated truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import lagmark as lm
from lagmark.prediction.censoring import Outcomes
from lagmark.prediction.metrics import METRICS, observed_risk, score
from lagmark.prediction.validation import assign_folds

FORMULA = "value(log(bili), lag=1) + trt + scale(age)"


def scored_case(stored, subjects, assays):
    """The two risk scores of reference.R, with the exits and causes that they are judged on."""
    rows = subjects[subjects["exit"] > 2].join(assays[assays["time"] <= 2].groupby("id")["bili"].last(), on="id")
    exit, risks = rows["exit"].to_numpy(), expit([-2 + 1.2 * np.log(rows["bili"]), -4.5 + 0.06 * rows["age"]])
    if step := stored["step"]:
        exit, risks = np.ceil(exit / step) * step, risks.round(1)
    cause = rows["event"] + 2 * (rows["cause"] == "transplant") * stored["competing"]
    return risks, exit, cause.to_numpy()


@pytest.mark.parametrize("case", range(4))
def test_auc_and_brier_match_riskregression(case, reference, tables):
    stored = reference["scores"][case]
    risks, exit, cause = scored_case(stored, *tables)
    first, second = (score(risk, Outcomes(exit, cause, 6, 1e-10), 1) for risk in risks)
    for name in ("auc", "brier"):
        np.testing.assert_allclose([first[name].estimate, second[name].estimate], stored[name], rtol=1e-8)
        errors = [metric.std_error for metric in (first[name], second[name], first[name].minus(second[name]))]
        if name == "auc" or not stored["step"]:  # The next test has the Brier score's error under ties.
            np.testing.assert_allclose(errors, [*stored[f"{name}_se"], stored[f"{name}_difference_se"]], rtol=1e-3)


@pytest.mark.parametrize("case", [2, 3])
def test_the_brier_scores_error_under_heavy_ties_is_the_exact_derivative(case, reference, tables):
    """riskRegression's is 0.2% to 0.3% below this derivative, which adds each subject to 100 copies of all."""
    (risk, _), exit, cause = scored_case(reference["scores"][case], *tables)

    def brier(rows):
        return score(risk[rows], Outcomes(exit[rows], cause[rows], 6, 1e-10), 1)["brier"]

    everyone = np.arange(len(risk))
    found, copies = brier(everyone), np.tile(everyone, 100)
    some = everyone[::7]
    derivative = [(brier(np.append(copies, one)).estimate - found.estimate) * (len(copies) + 1) for one in some]
    np.testing.assert_allclose(found.influence[some], derivative, atol=1e-4)


def test_every_influence_matches_the_jackknife():
    rng, size = np.random.default_rng(1), 400
    risk = rng.uniform(0.05, 0.7, size)
    times = np.array([rng.exponential(2.0, size), rng.exponential(-1 / np.log1p(-risk)), rng.exponential(4.0, size)])
    exit, cause = times.min(axis=0), times.argmin(axis=0)

    def scored(kept):
        return score(risk[kept], Outcomes(exit[kept], cause[kept], 1.0, 0.0), 1)

    without = [scored(np.arange(size) != left) for left in range(size)]
    for name, metric in scored(slice(None)).items():
        jackknife = (size - 1) * (metric.estimate - np.array([each[name].estimate for each in without]))
        assert np.std(jackknife - metric.influence) < 0.03 * np.std(jackknife), name


def test_the_observed_risk_is_aalen_johansen():
    outcomes = Outcomes(np.array([1.0, 2, 2, 3, 4, 5]), np.array([2, 0, 1, 1, 0, 0]), 4.5, 0.0)
    risk, low, high = observed_risk(outcomes, 1)
    assert risk == pytest.approx(5 / 6 * 1 / 5 + 4 / 6 * 1 / 3)
    assert 0 < low < risk < high < 1


@pytest.fixture
def six(fit):
    """Events exactly at the landmark, 0.1 + 0.2, and at the horizon, 2.4, where follow-up closes for everyone."""
    subjects = pd.DataFrame({"id": range(6), "exit": [0.1 + 0.2, 1, 2.4, 2.4, 2.4, 2.4], "event": [1, 1, 1, 0, 0, 0]})
    assays = pd.DataFrame({"id": range(6), "time": 0.0, "bili": [30, 20, 3, 5, 2, 1]})
    return lm.Cohort(subjects.assign(trt=1, age=50), assays)


def test_every_metric_uses_the_window_open_at_the_landmark_and_closed_at_the_horizon(fit, six):
    found, risk = fit.accuracy(six, 0.3, 2.1), fit.predict(six, 0.3, 2.1)["risk"][1:]
    table = found.table.set_index("metric")
    assert (table[["n_at_risk", "n_events"]] == [5, 2]).all(axis=None)
    assert table.loc[["auc", "observed"], "estimate"].tolist() == pytest.approx([5 / 6, 2 / 5])
    assert table.loc["brier", "estimate"] == pytest.approx(np.mean((risk - [1, 1, 0, 0, 0]) ** 2))
    assert found.calibration[["n_at_risk", "n_events"]].sum().tolist() == [5, 2]
    assert found.risks["outcome"].tolist() == [1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("landmark", "within", "note"),
    [(1, 2, "past this cohort's follow-up"), (3, 1, "nobody at risk"), (1.5, 0.5, "no event in the window")],
)
def test_a_window_that_cannot_be_judged_is_flagged(fit, six, landmark, within, note):
    found = fit.accuracy(six, landmark, within)
    auc = found.table.set_index("metric").loc["auc"]
    assert np.isnan(auc["estimate"])
    assert note in auc["note"]
    assert note in found.summary()
    assert len(found.plot().axes) == 3


def test_late_entrants_and_the_unpredictable_are_left_out(fit, tables):
    subjects, assays = tables
    subjects = subjects[subjects["exit"] > 4].reset_index(drop=True)
    subjects["entry"], subjects.loc[0, "age"] = 3.0 * (subjects.index >= 100), np.nan
    row = fit.accuracy(lm.Cohort(subjects, assays, entry="entry"), 2, 5).table.iloc[0]
    assert (row["n_at_risk"], row["note"]) == (99, "1 at risk are left out for want of a prediction")


def test_in_sample_figures_are_labelled(fit, pbc, tables):
    assert fit.accuracy(landmark=2, within=3).validation == "in-sample"
    assert fit.accuracy(lm.Cohort(*tables), 2, 3).table["validation"].tolist() == ["in-sample"] * len(METRICS)
    assert "optimistic" in fit.accuracy(pbc.take(np.arange(100)), 2, 3).summary()
    half = lm.cox(FORMULA, pbc.take(np.arange(150)))
    assert half.accuracy(pbc, 2, 3).validation == "partly in-sample"
    assert half.accuracy(pbc.take(np.arange(150, 312)), 2, 3).validation == "new data"


@pytest.mark.parametrize("estimator", [lm.cox, lm.joint, lambda *given: lm.landmark_cox(*given, landmark=2, within=3)])
def test_cross_validation_refits_everything_without_the_fold(estimator, two_causes):
    found = estimator(FORMULA, two_causes).accuracy(landmark=2, within=3, folds=3, seed=5)
    assert found.validation == "3-fold cross-validation"
    held_out = assign_folds(two_causes.cause, 3, 5) == 1
    expected = estimator(FORMULA, two_causes.take(~held_out)).predict(two_causes.take(held_out), 2, 3)
    both = found.risks.merge(expected, on=["id", "cause"])
    assert len(both) == 2 * np.count_nonzero(two_causes.exit[held_out] > 2)
    np.testing.assert_allclose(both["risk_x"], both["risk_y"], rtol=1e-5)


def test_cross_validation_removes_the_optimism_of_noise():
    cohort = lm.simulate(250, features=40, alpha=0.0)
    fit = lm.cox("value(feature)", cohort)
    auc = [fit.accuracy(landmark=0, within=8, folds=folds).table["estimate"][0] for folds in (None, 5)]
    assert auc[0] > 0.63 > 0.58 > auc[1]


def test_models_are_compared_on_the_same_subjects(pbc):
    bili, age = (lm.cox(text, pbc).accuracy(landmark=2, within=3) for text in ("log(bili) + log(chol)", "age"))
    auc = bili.compare(age).iloc[0]
    assert auc["n_at_risk"] == bili.table["n_at_risk"][0] < age.table["n_at_risk"][0]
    assert 0 < auc["low"] < auc["difference"] == auc["estimate"] - auc["other"]
    assert auc["p_value"] < 0.001
    with pytest.raises(lm.LagmarkError, match="share no landmark"):
        bili.compare(lm.cox("age", pbc).accuracy(landmark=1, within=3))


@pytest.mark.parametrize("competing_alpha", [None, -0.4])
def test_risks_are_calibrated_on_a_large_unseen_cohort(competing_alpha):
    training, unseen = (lm.simulate(size, seed=size, competing_alpha=competing_alpha) for size in (30_000, 10_000))
    found = lm.joint(training.truth.formula, training).accuracy(unseen, landmark=3, within=4)
    assert found.validation == "new data"
    ones = found.table[found.table["metric"].isin(["observed_to_expected", "calibration_slope"])]
    assert (np.abs(ones["estimate"] - 1) < 3.3 * ones["std_error"]).all()
    assert (ones["std_error"] < 0.09).all()
    groups = found.calibration
    assert (np.abs(groups["observed"] - groups["expected"]) < groups["observed_high"] - groups["observed_low"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"landmark": "last"}, "same landmark for everyone"),
        ({"landmark": "Age"}, "same landmark for everyone"),
        ({"landmark": None}, "Give landmark="),
        ({"within": 0}, "no window"),
        ({"folds": 1}, "folds=1"),
        ({"folds": 2, "seed": -1}, "seed=-1"),
        ({"seed": 2}, "Give folds="),
    ],
)
def test_bad_requests_are_refused(fit, options, message):
    with pytest.raises(lm.LagmarkError, match=message):
        fit.accuracy(**{"landmark": 2, "within": 3} | options)


def test_the_cohort_needs_the_models_outcome(fit, tables, two_causes):
    with pytest.raises(lm.LagmarkError, match="has none"):
        fit.accuracy(lm.Cohort(*tables, exit=None), 2, 3)
    with pytest.raises(lm.LagmarkError, match="causes are death, transplant"):
        fit.accuracy(two_causes, 2, 3)


def test_risks_that_differ_by_rounding_are_tied(pbc, tables, monkeypatch):
    fit, rng = lm.joint("value(log(bili))", pbc), np.random.default_rng(1)
    forecaster = type(fit._predictor.forecaster)
    risks = forecaster.risks

    def rounded(*given):
        found = risks(*given)
        return found._replace(hazard=found.hazard * (1 + 1e-7 * rng.normal(size=found.hazard.shape)))

    monkeypatch.setattr(forecaster, "risks", rounded)
    table = fit.accuracy(lm.Cohort(tables[0], tables[1].query("time > 1")), 0.5, 5).table.set_index("metric")
    assert table.loc["auc", "estimate"] == pytest.approx(0.5)
    assert np.isnan(table.loc["calibration_slope", "estimate"])
    assert table.loc["calibration_slope", "note"] == "all risks are equal"


def test_folds_alone_do_not_rank_subjects(tables):
    cohort = lm.Cohort(tables[0].assign(site="a"), tables[1])
    table = lm.cox("strata(site)", cohort).accuracy(landmark=2, within=3, folds=5).table.set_index("metric")
    assert table.loc["auc", "estimate"] == pytest.approx(0.5)
    assert np.isnan(table.loc["calibration_slope", "estimate"])


@pytest.mark.parametrize("events", [0, 1, 2, 5, 12, 38, 39])
@pytest.mark.parametrize("seed", range(4))
def test_limits_stay_in_range_and_what_is_missing_has_a_reason(fit, tables, events, seed):
    subjects = tables[0].sample(40, random_state=seed).assign(exit=np.where(np.arange(40) < events, 1.0, 9.0), event=1)
    found = fit.accuracy(lm.Cohort(subjects, tables[1].query("time == 0")), 0, 2)
    table = found.table.set_index("metric")
    shares = table.loc[["auc", "brier", "observed", "expected"], ["estimate", "low", "high"]]
    assert not ((shares < 0) | (shares > 1)).any(axis=None)
    assert not table.loc["scaled_brier", "high"] > 1
    assert not table.loc["observed_to_expected", "low"] < 0
    assert not (table["low"] >= table["high"]).any()
    assert table.loc["observed", ["low", "high"]].notna().all()
    missing = table[table[["estimate", "low", "high"]].isna().any(axis=1)]
    assert (missing["note"] != "").all()
    assert ("auc" in missing.index) or 5 <= events <= 35
    assert all(note.rpartition("; ")[2] in " ".join(found.summary().split()) for note in missing["note"])
